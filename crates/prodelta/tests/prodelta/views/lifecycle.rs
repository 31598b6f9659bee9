//! When a refresh does nothing, applies changes, or rebuilds.

use std::time::Duration;

use prodelta::{Cache, DataType};

use super::*;

#[tokio::test]
async fn a_refresh_commits_once_and_only_if_a_source_has_a_new_version() {
    let (folder, view, source) = view_of(TOTALS, &[]).await;
    let before = folder.files();
    assert!(!view.refresh_view().await.unwrap().committed);
    assert_eq!(folder.files(), before);

    source.delete("id = 1").await.unwrap();
    source.delete("id = 3").await.unwrap();
    let outcome = view.refresh_view().await.unwrap();
    assert_eq!((outcome.version, is_rebuild(&outcome)), (1, false));
    assert_eq!(rows_of(&view).await, [r#"p="a" rows=1 total=20 least=20"#]);

    source.update().set("id", "9").await.unwrap();
    assert_eq!(view.refresh_view().await.unwrap().version, 2);
    assert!(logged(&folder, 2, "add").is_empty() && logged(&folder, 2, "remove").is_empty());
}

#[tokio::test]
async fn a_refresh_reads_no_column_that_the_query_does_not_use() {
    let folder = Folder::empty(Place::Memory);
    let (view, source) = (folder.table(), beside(&folder, "source"));
    let mut random = fastrand::Rng::with_seed(1);
    let noise = Vec::from_iter(
        (0..2000).map(|_| String::from_iter((0..1000).map(|_| random.alphanumeric()))),
    );
    let rows = items(&Vec::from_iter(noise.iter().map(|text| (0, text.as_str(), 1))));
    // The key is neither unique nor needed.
    source.append(rows.slice(0, 1)).property("prodelta.key", "p,id").await.unwrap();
    view.create_view("SELECT sum(n) AS total FROM t").source("t", &source).await.unwrap();
    source.append(rows).await.unwrap();
    folder.spy().take_requests();
    view.refresh_view().await.unwrap();
    let read: u64 = folder.spy().take_requests().iter().map(|request| request.bytes).sum();
    assert!(read < 300_000, "{read} of 2,000,000 bytes");
    assert_eq!(rows_of(&view).await, ["total=2001"]);
}

#[tokio::test]
async fn state_stays_a_few_files_and_a_cache_keeps_it_loaded() {
    let (folder, _, source) = view_of(TOTALS, &[]).await;
    let view = folder.table_with(TableOptions::new().cache(&Cache::new()));
    let mut reads = Vec::new();
    for id in 10..50 {
        source.append(items(&[(id, &format!("p{}", id % 20), id)])).await.unwrap();
        folder.spy().take_requests();
        view.refresh_view().await.unwrap();
        let requests = folder.spy().take_requests().into_iter();
        reads.extend(
            requests.filter(|r| r.kind == Kind::Get && r.path.contains("_view/")).map(|r| r.path),
        );
    }
    assert!(state_files(&folder).len() <= 8, "{:?}", state_files(&folder));
    // A file has at most two runs of each of the 7 arrangements, each with an index and one block.
    let most = reads.iter().map(|file| reads.iter().filter(|other| *other == file).count()).max();
    assert!(most <= Some(2 * 7 * 2), "{most:?}");
    view.vacuum().retain(Duration::ZERO).force().await.unwrap();
    assert_sound(&view).await;
}

#[tokio::test]
async fn vacuumed_history_or_a_new_table_takes_a_full_refresh() {
    let (folder, view, source) = view_of(TOTALS, &[]).await;
    source.delete("id = 1").await.unwrap();
    source.vacuum().retain(Duration::ZERO).force().await.unwrap();
    let error = view.refresh_view().await.unwrap_err();
    assert_error(&error, ErrorKind::NotFound, &["source `t`", "vacuumed", "`full`"]);
    assert!(is_rebuild(&view.refresh_view().full().await.unwrap()));
    assert_sound(&view).await;

    let other = beside(&folder, "other");
    refused(
        view.refresh_view().source("typo", &other).await,
        ErrorKind::Invalid,
        "no source `typo`",
    );
    other.append(items(&START[2..])).await.unwrap();
    refused(view.refresh_view().source("t", &other).await, ErrorKind::NotFound, "not the table");
    refused(view.refresh_view().source("t", &view).full().await, ErrorKind::Invalid, "view itself");
    view.refresh_view().source("t", &other).full().await.unwrap();
    other.append(items(&START[2..])).await.unwrap();
    view.refresh_view().await.unwrap();
    assert_eq!(rows_of(&view).await, [r#"p="b" rows=2 total=60 least=30"#]);
}

#[tokio::test]
async fn a_change_from_elsewhere_is_found_and_rebuilt_but_a_compaction_is_no_change() {
    let (_folder, view, source) = view_of(TOTALS, &[]).await;
    source.append(items(&[(4, "c", 40)])).await.unwrap();
    view.refresh_view().await.unwrap();
    assert!(view.optimize().await.unwrap().committed);
    source.delete("id = 4").await.unwrap();
    assert!(!is_rebuild(&view.refresh_view().await.unwrap()));

    view.update().set("total", "0").filter("p = 'b'").await.unwrap();
    let found = view.verify_view().await.unwrap();
    assert_eq!((found.missing_rows, found.extra_rows, found.is_sound()), (1, 1, false));
    let outcome = view.refresh_view().await.unwrap();
    assert!(is_rebuild(&outcome) && outcome.warnings[0].contains("from elsewhere"));
    assert_sound(&view).await;
}

#[tokio::test]
async fn a_view_is_rebuilt_only_when_a_column_that_it_uses_changes() {
    let (folder, narrow, source) = view_of("SELECT id, n FROM t", &[MAPPING]).await;
    let wide = beside(&folder, "wide");
    wide.create_view("SELECT * FROM t").source("t", &source).await.unwrap();
    source.alter().add_column("x", DataType::Long).await.unwrap();
    assert!(!is_rebuild(&narrow.refresh_view().await.unwrap()));
    assert!(is_rebuild(&wide.refresh_view().await.unwrap()));
    assert_eq!(rows_of(&wide).await, rows_of(&source).await);

    source.alter().drop_column("n").await.unwrap();
    refused(narrow.refresh_view().await, ErrorKind::Invalid, "No field named n");
    source.alter().add_column("n", DataType::Long).await.unwrap();
    assert!(is_rebuild(&narrow.refresh_view().await.unwrap()));
    assert_eq!(rows_of(&narrow).await, ["id=1 n=null", "id=2 n=null", "id=3 n=null"]);
}

#[tokio::test]
async fn damaged_or_missing_state_is_an_error_until_a_full_refresh() {
    for is_deleted in [false, true] {
        let (folder, view, source) = view_of(TOTALS, &[]).await;
        let file = &state_files(&folder)[0];
        match is_deleted {
            true => folder.delete(file),
            false => {
                folder.write(file, Vec::from_iter(folder.read(file).iter().map(|byte| byte ^ 1)))
            }
        }
        source.delete("id = 1").await.unwrap();
        assert_error(
            &view.refresh_view().await.unwrap_err(),
            ErrorKind::Corrupt,
            &[file, "`full`"],
        );
        assert!(view.verify_view().await.unwrap().damage.is_some());
        view.refresh_view().full().await.unwrap();
        assert_sound(&view).await;
    }
}

#[tokio::test]
async fn the_explanation_shows_what_each_operator_keeps() {
    let (_folder, view, _) =
        view_of("SELECT a.id FROM t a JOIN t b ON a.n = b.id WHERE a.p = 'a'", &[]).await;
    let text = view.explain_view().await.unwrap();
    for part in [
        "Inner join on a.n = b.id",
        "keeps left rows: 2 stored",
        "Source t (id)",
        "t: version 0 of 0",
    ] {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

#[tokio::test]
async fn another_table_is_no_source_even_if_its_types_would_cause_a_rebuild() {
    let (folder, view, _) = view_of("SELECT n FROM t", &[]).await;
    let other = beside(&folder, "other");
    other.create(prodelta::parse_schema("n double").unwrap()).await.unwrap();
    let error = view.refresh_view().source("t", &other).await.unwrap_err();
    assert_error(&error, ErrorKind::NotFound, &["not the table", "`full`"]);
}

#[tokio::test]
async fn a_source_that_came_back_from_a_backup_is_not_taken_for_the_same() {
    for appends in [1, 2] {
        let folder = Folder::empty(Place::Memory);
        let (source, view) = (folder.table(), beside(&folder, "view"));
        source.append(items(&[(1, "a", 3)])).await.unwrap();
        let backup = folder.files();
        source.append(items(&[(2, "a", 1000)])).await.unwrap();
        view.create_view("SELECT sum(n) AS s FROM t").source("t", &source).await.unwrap();
        folder
            .files()
            .iter()
            .filter(|file| !backup.contains(file))
            .for_each(|file| folder.delete(file));
        for _ in 0..appends {
            source.append(items(&[(3, "a", 10)])).await.unwrap();
        }
        let error = view.refresh_view().await.unwrap_err();
        assert_error(&error, ErrorKind::NotFound, &["commit 1", "backup", "`full`"]);
        view.refresh_view().full().await.unwrap();
        assert_eq!(rows_of(&view).await, [format!("s={}", 3 + 10 * appends)]);
    }
}

#[tokio::test]
async fn a_filter_prunes_the_files_of_a_source() {
    let (folder, view, source) = view_of("SELECT id FROM t WHERE n > 100", &[]).await;
    source.append(items(&[(4, "a", 40)])).await.unwrap();
    for refresh in [view.refresh_view(), view.refresh_view().full()] {
        folder.spy().take_requests();
        assert!(refresh.await.unwrap().committed);
        assert!(folder.spy().take_requests().iter().all(|it| !it.path.contains("source/part-")));
    }
    source.update().set("n", "101").filter("id = 4").await.unwrap();
    view.refresh_view().await.unwrap();
    assert_eq!(rows_of(&view).await, ["id=4"]);
}

#[tokio::test]
async fn small_files_are_compacted_unless_the_view_forbids_it() {
    let (folder, view, source) = view_of("SELECT id FROM t", &[]).await;
    let plain = beside(&folder, "plain");
    let create = plain.create_view("SELECT id FROM t").source("t", &source);
    create.property("delta.autoOptimize.autoCompact", "false").await.unwrap();
    for id in 4..16 {
        source.append(items(&[(id, "a", 1)])).await.unwrap();
        let outcome = view.refresh_view().after(&plain).await.unwrap();
        assert_eq!(RefreshMode::of(&outcome), RefreshMode::Incremental);
    }
    let files = async |of: &Table| of.snapshot().await.unwrap().summary().await.unwrap().num_files;
    assert_eq!((files(&view).await, files(&plain).await), (4, 13));
    assert_sound(&view).await;
}
