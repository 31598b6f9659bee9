//! A merge as a commit: what it needs, writes and records.

use super::*;
use crate::support::{batch, longs, strings};

#[tokio::test]
async fn a_merge_is_one_commit_and_does_nothing_when_repeated() {
    let (folder, main, work) = forked(&[VECTORS]).await;
    set(&work, 1, "n", "11").await;
    work.delete("id = 2").await.unwrap();
    work.append(items(&[(4, "c", 40)])).await.unwrap();
    set(&main, 1, "p", "'z'").await;
    let report = merge(&main, "work").await.unwrap();
    let counts = report.counts.map(|rows| (rows.added, rows.modified, rows.deleted));
    assert_eq!((report.outcome.version, counts), (2, Some((1, 1, 1))));
    assert!(logged(&folder, 2, "protocol").is_empty());
    assert!(!merge(&main, "work").await.unwrap().outcome.committed);
    main.delete_branch("work").await.unwrap();
    assert_items(&main, &[(1, "z", 11), (3, "b", 30), (4, "c", 40)]).await;
    assert_sound(&main).await;
}

#[tokio::test]
async fn a_key_is_needed_only_if_both_sides_changed_rows() {
    for properties in [&[][..], &[VECTORS], &[FEED], &[VECTORS, TRACKING]] {
        let (_folder, main) = table_of(items(&[START, START].concat()), &[], properties).await;
        main.append(items(&[(4, "c", 40)])).await.unwrap();
        let work = fork(&main, "work").await;
        set(&work, 1, "n", "11").await;
        work.delete("id = 2").await.unwrap();
        work.append(items(&[START[2]])).await.unwrap();
        for compacts in [false, true] {
            if compacts {
                assert!(main.optimize().await.unwrap().committed);
                work.delete("id = 1").await.unwrap();
            }
            main.merge_branch(at("work")).await.unwrap();
            assert_eq!(rows_of(&main).await, rows_of(&work).await, "{properties:?}");
        }
        set(&work, 3, "n", "31").await;
        set(&main, 4, "n", "41").await;
        refused(main.merge_branch(at("work")).await, ErrorKind::Invalid, "needs a key");
        refused(merge(&main, "work").await, ErrorKind::Invalid, "id");
    }
}

#[tokio::test]
async fn main_is_merged_into_a_branch_and_the_branch_back() {
    let (_folder, main, work) = forked(&[]).await;
    set(&main, 1, "n", "11").await;
    set(&work, 2, "n", "21").await;
    merge(&work, "main").await.unwrap();
    // From the fork, these would be conflicts.
    set(&main, 1, "n", "12").await;
    set(&work, 2, "n", "22").await;
    assert_eq!(merge(&main, "work").await.unwrap().base, Some(at("main@1")));
    assert_items(&main, &[(1, "a", 12), (2, "a", 22), START[2]]).await;
}

#[tokio::test]
async fn a_criss_cross_has_no_one_base() {
    let (_folder, main, work) = forked(&[]).await;
    set(&main, 1, "n", "11").await;
    set(&work, 2, "n", "21").await;
    merge(&main, "work@1").await.unwrap();
    merge(&work, "main@1").await.unwrap();
    set(&work, 3, "n", "31").await;
    refused(merge(&main, "work").await, ErrorKind::Invalid, "ambiguous");
    merge(&main, "work").base(0).await.unwrap();
    assert_items(&main, &[(1, "a", 11), (2, "a", 21), (3, "b", 31)]).await;
}

#[tokio::test]
async fn the_feed_and_row_ids_show_a_merge_as_any_other_write() {
    let (_folder, main, work) = forked(&[VECTORS, TRACKING, FEED]).await;
    set(&work, 1, "n", "11").await;
    work.append(items(&[(4, "c", 40)])).await.unwrap();
    // Both sides give out row ID 3.
    main.append(items(&[(5, "c", 50)])).await.unwrap();
    merge(&main, "work").await.unwrap();
    let feed = main.changes().since(1).columns(["n"]).stream().await.unwrap();
    let feed = feed.into_batches().await.unwrap();
    let feed = Vec::from_iter(feed.iter().map(|rows| rows.project(&[0, 1]).unwrap()));
    let kinds = strings(["update_preimage", "update_postimage", "insert"]);
    assert_eq!(rows(&feed), rows(&[batch([("n", longs([10, 11, 40])), ("_change_type", kinds)])]));
    let scan = main.snapshot().await.unwrap().scan().columns(["id"]).row_ids().filter("id = 1");
    let updated = scan.stream().await.unwrap().into_batches().await.unwrap();
    assert_eq!(rows(&updated), ["id=1 _row_id=0 _row_commit_version=2"]);
    assert_sound(&main).await;
}

#[tokio::test]
async fn the_rules_of_both_sides_hold_for_the_merged_rows() {
    for constrains_source in [false, true] {
        let (folder, main, work) = forked(&[]).await;
        let (strict, lax) = if constrains_source { (&work, &main) } else { (&main, &work) };
        strict.alter().add_constraint("small", "n < 100").await.unwrap();
        set(lax, 1, "n", "100").await;
        let before = folder.files();
        refused(merge(&main, "work").await, ErrorKind::Invalid, "small");
        assert_eq!(folder.files(), before);
    }
    let (_folder, main, work) = forked(&[]).await;
    main.alter().set_property("delta.appendOnly", "true").await.unwrap();
    work.delete("id = 1").await.unwrap();
    refused(merge(&main, "work").await, ErrorKind::Invalid, "append-only");
}

#[tokio::test]
async fn a_merge_starts_over_if_the_target_moves() {
    for (winners_n, expected) in [(40, Ok(2)), (41, Err(ErrorKind::MergeConflict))] {
        let (folder, main, work) = forked(&[]).await;
        work.append(items(&[(4, "c", 40), (5, "c", 50)])).await.unwrap();
        let winner = folder.table().append(items(&[(4, "c", winners_n)]));
        folder.spy().on_next(When::Before, Kind::Put, "0001.json", async move {
            winner.await.unwrap();
            Ok(())
        });
        let merged = merge(&main, "work").await;
        assert_eq!(merged.map(|done| done.outcome.version).map_err(|e| e.kind()), expected);
        assert_eq!(rows_of(&main).await.len(), if expected.is_ok() { 5 } else { 4 });
    }
}

#[tokio::test]
async fn a_dry_run_shows_the_changes_and_writes_nothing() {
    let (folder, main, work) = forked(&[]).await;
    work.delete("id = 2").await.unwrap();
    let before = folder.files();
    let report = merge(&main, "work").dry_run().await.unwrap();
    let changes = report.changes().unwrap().into_batches().await.unwrap();
    assert_eq!(rows(&changes), [r#"id=2 p="a" n=20 _change_type="delete""#]);
    assert_eq!(folder.files(), before);
}

#[tokio::test]
async fn a_job_that_wrote_to_the_source_does_not_write_again_after_the_merge() {
    let (_folder, main, work) = forked(&[]).await;
    work.append(items(&[(4, "c", 40)])).txn("job", 7).await.unwrap();
    merge(&main, "work").await.unwrap();
    assert!(!main.append(items(&[(4, "c", 40)])).txn("job", 7).await.unwrap().committed);
}

#[tokio::test]
async fn the_dry_run_of_a_fast_forward_ends_as_the_merge_does() {
    let deleted = |report: prodelta::MergeReport| report.counts.map(|rows| rows.deleted);
    let (_folder, main, work) = forked(&[]).await;
    work.alter().set_property(TRACKING.0, TRACKING.1).await.unwrap();
    work.delete("id > 1").await.unwrap();
    work.append(items(&[(7, "a", 0), (7, "b", 0)])).await.unwrap();
    assert_eq!(merge(&main, "work").dry_run().await.map(deleted).unwrap(), Some(2));
    assert_eq!(merge(&main, "work").await.map(deleted).unwrap(), None);
    assert_eq!(rows_of(&main).await, rows_of(&work).await);

    let (_folder, main, work) = forked(&[("delta.appendOnly", "true")]).await;
    let alter = work.alter().set_property("delta.appendOnly", "false");
    alter.set_property(TRACKING.0, TRACKING.1).await.unwrap();
    work.delete("id > 1").await.unwrap();
    refused(merge(&main, "work").dry_run().await, ErrorKind::Invalid, "append-only");
    refused(merge(&main, "work").await, ErrorKind::Invalid, "append-only");
}
