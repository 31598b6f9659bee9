//! Two writers, of which one commits just before the other tries to. The loser is not run again.

use prodelta::{ErrorKind, WriteMode};
use serde_json::json;

use super::*;
use crate::support::{Kind, When, actions, ids, int64s};

const START: [(i64, &str, i64); 2] = [(1, "a", 0), (2, "b", 0)];

#[tokio::test]
async fn the_losing_append_gets_the_next_row_ids() {
    let (folder, table) = table_of(ids(0..10), &[], &[TRACKING]).await;
    race(&folder, folder.table().append(ids(10..13)), table.append(ids(13..16))).await.unwrap();
    let add = &logged(&folder, 2, "add")[0];
    assert_eq!((&add["baseRowId"], &add["defaultRowCommitVersion"]), (&json!(13), &json!(2)));
    let domain = &logged(&folder, 2, "domainMetadata")[0];
    assert_eq!(domain["configuration"], r#"{"rowIdHighWaterMark":15}"#);
}

#[tokio::test]
async fn a_delete_conflicts_with_an_append_only_of_a_row_that_it_would_delete() {
    let relaxed = [("delta.isolationLevel", "WriteSerializable")];
    let cases = [
        (&["p"][..], &[][..], (1, "b", 0), true),
        (&["p"], &[], (1, "a", 0), false),
        (&[], &[], (9, "a", 0), true),
        (&[], &[], (1, "a", 0), false),
        (&[], &relaxed, (1, "a", 0), true),
    ];
    for (partition_by, properties, appended, lands) in cases {
        let (folder, table) = table_of(items(&START), partition_by, properties).await;
        let append = folder.table().append(items(&[appended, (0, "a", 0), (5, "b", 0)]));
        let outcome = race(&folder, append, table.delete("p = 'a' AND id = 1").retries(0)).await;
        let expected = if lands { Ok(2) } else { Err(ErrorKind::Conflict) };
        assert_eq!(outcome.map(|done| done.version).map_err(|error| error.kind()), expected);
    }
}

#[tokio::test]
async fn two_edits_of_one_row_conflict_and_the_loser_leaves_no_file() {
    let (folder, table) = table_of(items(&START), &[], &[VECTORS]).await;
    let update = table.update().set("n", "1").filter("id <= 2").retries(0);
    let error = refused(
        race(&folder, folder.table().delete("id = 1"), update).await,
        ErrorKind::Conflict,
        "DELETE",
    );
    assert_eq!(error.version(), Some(1));
    assert_eq!(folder.files().iter().filter(|file| !file.starts_with("_delta_log")).count(), 2);
    assert_items(&table, &START[1..]).await;
}

#[tokio::test]
async fn merges_into_different_partitions_both_land() {
    let (folder, table) = table_of(items(&START), &["p"], &[]).await;
    let upsert = |table: &Table, row| table.upsert(items(&[row]), ["p", "id"]);
    race(&folder, upsert(&folder.table(), (1, "a", 5)), upsert(&table, (2, "b", 6))).await.unwrap();
    assert_items(&table, &[(1, "a", 5), (2, "b", 6)]).await;
}

#[tokio::test]
async fn two_upserts_cannot_both_insert_a_key() {
    let (folder, table) = table_of(items(&START), &[], &[]).await;
    let upsert = |table: &Table| table.upsert(items(&[(7, "a", 0)]), ["id"]).retries(0);
    refused(
        race(&folder, upsert(&folder.table()), upsert(&table)).await,
        ErrorKind::Conflict,
        "added rows",
    );
}

#[tokio::test]
async fn an_append_loses_to_a_new_column_but_not_to_a_new_protocol() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let wider = folder.table().append(items(&START)).merge_schema();
    let append = table.append(ids([5])).retries(0);
    refused(race(&folder, wider, append).await, ErrorKind::Conflict, "schema");

    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let upgrade = actions::lines(&[actions::features(&[], &["domainMetadata", "rowTracking"])]);
    let Folder::Memory { files, .. } = &folder else { panic!("the folder is in memory") };
    let (files, path) = (files.clone(), format!("table/{}", actions::log_file(1, "json")));
    folder.spy().on_next(When::Before, Kind::Put, ".json", async move {
        object_store::ObjectStoreExt::put(&files, &path.into(), upgrade.into()).await.map(drop)
    });
    assert_eq!(table.append(ids([5])).await.unwrap().version, 2);
    assert_eq!(logged(&folder, 2, "add")[0]["baseRowId"], 0);
}

#[tokio::test]
async fn a_racing_commit_of_the_same_application_is_a_conflict() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let append = |table: &Table| table.append(ids([1])).txn("job", 1).retries(0);
    refused(
        race(&folder, append(&folder.table()), append(&table)).await,
        ErrorKind::Conflict,
        "`job`",
    );
    assert!(!append(&table).await.unwrap().committed);
}

#[tokio::test]
async fn appends_that_create_the_same_table_both_land() {
    let create = |folder: &Folder, id| {
        let write = folder.table().append(ids([id]));
        [MAPPING, TRACKING, TIMESTAMPS]
            .iter()
            .fold(write, |write, (k, v)| write.property(*k, *v))
            .retries(0)
    };
    let folder = Folder::empty(Place::Memory);
    assert_eq!(race(&folder, create(&folder, 1), create(&folder, 2)).await.unwrap().version, 1);
    assert_eq!(int64s(&scan(&folder.table()).await.unwrap(), "id"), [1, 2]);
    assert!(logged(&folder, 1, "metaData").is_empty());

    for mode in [WriteMode::Create, WriteMode::Overwrite] {
        let folder = Folder::empty(Place::Memory);
        let lost = race(&folder, create(&folder, 1), create(&folder, 2).mode(mode)).await;
        assert_eq!(lost.unwrap_err().kind(), ErrorKind::Conflict);
    }
    let folder = Folder::empty(Place::Memory);
    let other = folder.table().append(items(&START)).retries(0);
    refused(
        race(&folder, create(&folder, 1), other).await,
        ErrorKind::Conflict,
        "created the table",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn many_appends_at_once_all_land_on_disk() {
    let folder = Folder::empty(Place::Disk);
    let appends =
        (0..12).map(|id| folder.table().append(ids([id])).property(TRACKING.0, TRACKING.1));
    futures::future::try_join_all(appends.map(IntoFuture::into_future)).await.unwrap();
    let rows = folder.table().snapshot().await.unwrap().scan().row_ids().stream().await.unwrap();
    let rows = rows.into_batches().await.unwrap();
    assert_eq!(int64s(&rows, "id"), Vec::from_iter(0..12));
    assert_eq!(int64s(&rows, "_row_id"), Vec::from_iter(0..12));
}

#[tokio::test]
async fn a_write_based_on_a_state_conflicts_with_what_changed_its_reads() {
    let (_folder, table) = table_of(items(&[(1, "a", 10), (2, "b", 20)]), &["p"], &[]).await;
    let read = table.snapshot().await.unwrap();
    table.update().set("n", "11").filter("id = 1").await.unwrap();

    let append = || table.append(items(&[(3, "c", 30)])).based_on(&read);
    refused(append().depends_on("p = 'a'").await, ErrorKind::Conflict, "concurrent UPDATE");
    let upsert = table.upsert(items(&[(1, "a", 12)]), ["id"]).based_on(&read);
    refused(upsert.await, ErrorKind::Conflict, "concurrent UPDATE");
    refused(table.overwrite(items(&[])).based_on(&read).await, ErrorKind::Conflict, "UPDATE");
    append().depends_on("p = 'b'").await.unwrap();
    table.delete("p = 'b'").based_on(&read).await.unwrap();
    assert_items(&table, &[(1, "a", 11), (3, "c", 30)]).await;

    table.create_branch("side").await.unwrap();
    let side = table.branch("side").unwrap().snapshot().await.unwrap();
    refused(table.delete("true").based_on(&side).await, ErrorKind::Invalid, "based on a state of");
}
