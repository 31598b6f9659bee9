//! What a caller can record with a commit, and the conditions that it can set.

use futures::TryStreamExt;
use prodelta::TableOptions;

use super::*;
use crate::support::ids;

#[tokio::test]
async fn a_commit_can_insist_on_the_tables_version() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let append = |id| table.append(ids([id])).if_version(0);
    let lost = race(&folder, folder.table().append(ids([1])), append(2)).await;
    refused(lost, ErrorKind::Conflict, "is at version 1, and not at version 0");
    refused(table.delete("false").if_version(0).await, ErrorKind::Conflict, "version 1");
    assert!(table.append(ids([3])).if_version(1).txn("job", 1).await.unwrap().committed);
    assert!(!table.append(ids([3])).if_version(1).txn("job", 1).await.unwrap().committed);
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [0, 1, 3]);
}

#[tokio::test]
async fn an_offset_is_compared_and_set() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let advance = |table: &Table, from, to| table.transaction().if_txn("p0", from).txn("p0", to);
    assert_eq!(advance(&table, None, 5).await.unwrap().version, 1);
    refused(advance(&table, None, 9).await, ErrorKind::Conflict, "`p0` is at version 5");
    let append = table.append(ids([1])).if_txn("p0", Some(5)).txn("p0", 9);
    let lost = race(&folder, advance(&folder.table(), Some(5), 7), append).await;
    refused(lost, ErrorKind::Conflict, "`p0` is at version 7");
    assert!(!advance(&table, Some(5), 7).await.unwrap().committed);
    assert_eq!(rows_of(&table).await, ["id=0"]);
}

#[tokio::test]
async fn a_commit_records_its_user_and_the_callers_fields() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table_with(TableOptions::new().user("service"));
    table.append(ids([0])).metadata("run", "42").message("first").await.unwrap();
    table.append(ids([1])).user("loader").await.unwrap();
    refused(
        table.append(ids([2])).metadata("Timestamp", "x").await,
        ErrorKind::Invalid,
        "Timestamp",
    );

    let history = table.snapshot().await.unwrap().history().await.unwrap();
    let history: Vec<_> = history.map_ok(|it| (it.user, it.metadata)).try_collect().await.unwrap();
    let first = (Some("service".to_owned()), [("run".to_owned(), "42".into())].into());
    assert_eq!(history, [(Some("loader".to_owned()), [].into()), first]);

    let feed = table.changes().audit().stream().await.unwrap().into_batches().await.unwrap();
    let feed = rows(&feed);
    assert!(feed[0].ends_with(r#"_commit_user="service" _commit_message="first""#), "{feed:?}");
}
