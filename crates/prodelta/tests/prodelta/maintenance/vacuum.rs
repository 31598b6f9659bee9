use std::time::Duration;

use prodelta::{ErrorKind, Table, Vacuumed};
use serde_json::{Value, json};

use super::{DAY_MS, assert_sound, days_later, now_ms, test_tables, with_properties};
use crate::support::actions::{Edit, add, features, lines, log_file, metadata, protocol, remove};
use crate::support::{Folder, Kind, Place, When, assert_same_rows, scan};

async fn vacuum_all(table: &Table) -> Vacuumed {
    table.vacuum().retain(Duration::ZERO).force().await.unwrap()
}

fn with_files(place: Place, files: &[&str]) -> Folder {
    let folder = Folder::empty(place);
    files.iter().for_each(|file| folder.write(file, "x"));
    folder
}

fn removed_in(days: i64, file: &Value) -> Value {
    remove(file).with("deletionTimestamp", (now_ms() + days * DAY_MS).into())
}

fn with_vector(file: &str, vector: &str) -> Value {
    let vector = json!({"storageType": "p", "pathOrInlineDv": vector, "offset": 1, "sizeInBytes": 4, "cardinality": 1});
    add(file, 1).with("deletionVector", vector)
}

#[tokio::test]
async fn vacuum_leaves_the_latest_state_of_any_table_whole() {
    let mut deleted = 0;
    for name in test_tables() {
        let folder = Folder::copy_of(&name, Place::Disk);
        let (table, before) = (days_later(&folder, 9999), scan(&folder.table()).await.unwrap());
        deleted += table.vacuum().await.unwrap().files.len();
        assert_same_rows(&scan(&table).await.unwrap(), &before, &name);
        let left =
            folder.files().into_iter().filter(|f| !f.starts_with("_d") && f.ends_with(".parquet"));
        let live = table.snapshot().await.unwrap().summary().await.unwrap().num_files;
        assert_eq!(left.count() as u64, live, "{name}");
    }
    assert!(deleted > 0);
}

#[tokio::test]
async fn a_tombstone_goes_by_its_own_time_and_an_untracked_file_by_the_files() {
    for place in Place::ALL {
        let files = ["live", "live.bin", "recent", "recent.bin", "old", "old.bin", "untracked"];
        let folder = with_files(place, &files);
        let [live, recent, old] = ["live", "recent", "old"]
            .map(|name| with_vector(name, &format!("{}{name}.bin", folder.url())));
        folder.commit(0, &[features(&["deletionVectors"], &[]), with_properties(json!({})), live]);
        folder.commit(1, &[removed_in(365, &recent), removed_in(0, &old)]);

        assert_eq!(days_later(&folder, 6).vacuum().await.unwrap().files, [""; 0]);
        let planned = days_later(&folder, 365).vacuum().dry_run().await.unwrap();
        assert_eq!(
            (&planned.files, planned.size),
            (&["old", "old.bin", "untracked"].map(String::from).into(), 3)
        );
        assert_eq!(folder.files().len(), 9);
        assert_eq!(days_later(&folder, 365).vacuum().await.unwrap(), planned);
        assert_eq!(folder.files()[2..], files[..4]);
    }
}

#[tokio::test]
async fn hidden_files_and_other_tables_stay_but_feed_and_partition_folders_are_cleaned() {
    for place in Place::ALL {
        let kept = [
            "_x/f",
            ".x/f",
            "_f",
            "a/.f",
            "a/_b/f",
            "_branches/b/f",
            "_tags/t",
            "_view/m",
            "inner/f",
            "inner/_delta_log/0",
        ];
        let swept = ["_change_data/_p=1/f", "_change_data/f", "_p=1/f", "a/b c%20/f"];
        let folder = with_files(place, &[&kept[..], &swept].concat());
        let table =
            metadata(&[("id", "long"), ("_p", "long")]).with("partitionColumns", json!(["_p"]));
        folder.commit(0, &[protocol(), table]);
        assert_eq!(vacuum_all(&days_later(&folder, 1)).await.files, swept);
        assert_eq!(folder.files().len(), kept.len() + 1);
    }
}

#[tokio::test]
async fn a_short_retention_needs_force_and_an_unknown_feature_refuses() {
    let folder = with_files(Place::Disk, &["untracked"]);
    folder.commit(0, &[protocol(), with_properties(json!({}))]);
    let error = folder.table().vacuum().retain(Duration::from_secs(3600)).await.unwrap_err();
    assert_eq!(error.message(), "a retention of 1 hours is shorter than the table's 168 hours");
    folder.commit(1, &[features(&[], &["hologram"])]);
    let error = days_later(&folder, 99).vacuum().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert_eq!(folder.read("untracked"), b"x");
}

#[tokio::test]
async fn a_long_retention_holds_after_a_checkpoint_let_the_tombstone_go() {
    let folder = with_files(Place::Disk, &["f"]);
    let file = std::fs::File::options().write(true).open(folder.path_of("f")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    folder.commit(0, &[protocol(), with_properties(json!({})), add("f", 1)]);
    folder.commit(1, &[removed_in(0, &add("f", 1))]);
    let table = days_later(&folder, 10);
    table.checkpoint().await.unwrap();
    let vacuum = |days: u64| table.vacuum().retain(Duration::from_secs(days * 86_400));
    assert_eq!(vacuum(20).await.unwrap().files, [""; 0]);
    assert_eq!(vacuum(8).await.unwrap().files, ["f"]);
}

#[tokio::test]
async fn a_file_that_returns_while_the_folder_is_listed_stays() {
    let folder = with_files(Place::Memory, &["p/f"]);
    folder.commit(0, &[protocol(), with_properties(json!({}))]);
    let store = folder.spy().clone();
    folder.spy().on_next(When::Before, Kind::List, "table/p", async move {
        use object_store::ObjectStoreExt;
        let commit = format!("table/{}", log_file(1, "json"));
        store.put(&commit.into(), lines(&[add("p/f", 1)]).into()).await.map(drop)
    });
    let done = vacuum_all(&days_later(&folder, 1)).await;
    assert_eq!((done.version, done.files.len()), (1, 0));
}

#[cfg(unix)]
#[tokio::test]
async fn links_lead_vacuum_neither_out_of_the_table_nor_to_a_live_file() {
    use std::os::unix::fs::symlink;
    let folder =
        with_files(Place::Disk, &["../outside/f", "p/live", "by-alias", "staged#1", "q/dead"]);
    symlink(folder.path_of("../outside"), folder.path_of("out")).unwrap();
    symlink(folder.path_of("p"), folder.path_of("twin")).unwrap();
    symlink(folder.path_of(""), folder.path_of("../alias")).unwrap();
    let by_alias = add(&format!("{}../alias/by-alias", folder.url()), 1);
    let outside = removed_in(-9, &add("../outside/f", 1));
    folder
        .commit(0, &[protocol(), with_properties(json!({})), add("p/live", 1), by_alias, outside]);
    assert_eq!(vacuum_all(&days_later(&folder, 1)).await.files, ["q/dead", "staged#1"]);
    assert!(folder.path_of("../outside/f").exists() && !folder.path_of("q").exists());
}

#[tokio::test]
async fn the_vectors_of_live_files_stay() {
    let folder = Folder::copy_of("deletion_vectors", Place::Memory);
    let done = vacuum_all(&days_later(&folder, 9999)).await;
    assert!(done.files.iter().any(|file| file.ends_with(".bin")));
    assert_sound(&folder.table(), "vacuumed").await;
}

#[tokio::test]
async fn a_live_file_stays_under_any_case_and_normalisation() {
    let folder =
        with_files(Place::Disk, &["c=US/live", "c=e\u{301}/live", "c=US/dead", "c=FR/live"]);
    let live = [add("c=us/live", 1), add("c=%C3%89/live", 1)];
    folder.commit(0, &[&[protocol(), with_properties(json!({}))], &live[..]].concat());
    assert_eq!(vacuum_all(&days_later(&folder, 1)).await.files, ["c=FR/live", "c=US/dead"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_stays_that_the_log_names_through_links() {
    use std::os::unix::fs::symlink;
    let folder = with_files(Place::Disk, &["real/live", "real/dead", "real/target"]);
    symlink("real", folder.path_of("p=1")).unwrap();
    symlink("p=1/target", folder.path_of("second")).unwrap();
    symlink("second", folder.path_of("first")).unwrap();
    folder
        .commit(0, &[protocol(), with_properties(json!({})), add("p=1/live", 1), add("first", 1)]);
    assert_eq!(vacuum_all(&days_later(&folder, 1)).await.files, ["real/dead"]);
}

#[tokio::test]
async fn a_raised_retention_keeps_the_files_vectors_and_change_files_of_its_versions() {
    let files = ["_change_data/c", "f", "f.bin", "timeless", "untracked"];
    let folder = with_files(Place::Disk, &files);
    for file in files {
        let file = std::fs::File::options().write(true).open(folder.path_of(file)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let (masked, timeless) =
        (with_vector("f", &format!("{}f.bin", folder.url())), add("timeless", 1));
    let table = [features(&["deletionVectors"], &[]), with_properties(json!({}))];
    folder.commit(0, &[&table[..], &[masked.clone(), timeless]].concat());
    let change =
        json!({"cdc": {"path": files[0], "partitionValues": {}, "size": 1, "dataChange": false}});
    let timeless = json!({"remove": {"path": "timeless", "dataChange": true}});
    folder.commit(1, &[removed_in(0, &masked), timeless, change]);
    days_later(&folder, 10).checkpoint().await.unwrap();
    let raised = json!({"delta.deletedFileRetentionDuration": "interval 20 days"});
    folder.commit(2, &[with_properties(raised)]);
    assert_eq!(days_later(&folder, 10).vacuum().await.unwrap().files, ["untracked"]);
    assert_eq!(days_later(&folder, 21).vacuum().await.unwrap().files, files[..4]);
}
