//! Identities, columns, filters and images.

use futures::TryStreamExt;
use prodelta::{Identity, Images};
use serde_json::json;

use super::common::*;
use crate::support::actions::{Edit, metadata, protocol};
use crate::support::{Folder, Place, batch, doubles, ids, longs};

#[tokio::test]
async fn the_identity_is_the_key_then_the_property_then_row_ids_then_the_whole_row() {
    let update = ["2 20 update_preimage", "2 21 update_postimage"];
    for (properties, identity, expected) in [
        (&[][..], Identity::WholeRow, ["2 20 delete", "2 21 insert"]),
        (&[TRACKING], Identity::RowId, update),
        (&[TRACKING, "prodelta.key=id"], Identity::Key(vec!["id".into()]), update),
    ] {
        let (_folder, table) = three_rows(properties).await;
        set(&table, "n + 1", "id = 2").await;
        let changes = table.changes().since(0).net();
        assert_eq!(changes.clone().plan().await.unwrap().identity(), identity);
        assert_eq!(agreed(changes.clone()).await, expected);
        assert_eq!(agreed(changes.key(["n"])).await, ["2 20 delete", "2 21 insert"]);
    }
}

#[tokio::test]
async fn an_overwrite_renews_every_row_id_but_changes_no_key() {
    let (_folder, table) = table_of(pairs([(1, 10), (2, 20)]), &[TRACKING]).await;
    table.overwrite(pairs([(1, 10), (2, 21)])).await.unwrap();
    let changes = table.changes().since(0).net().row_ids();
    let renewed = ["1 10 delete 0", "1 10 insert 2", "2 20 delete 1", "2 21 insert 3"];
    assert_eq!(agreed(changes.clone()).await, renewed);
    let by_key = ["2 20 update_preimage 1", "2 21 update_postimage 3"];
    assert_eq!(agreed(changes.key(["id"])).await, by_key);
}

#[tokio::test]
async fn whole_rows_form_a_multiset_under_the_equality_of_values() {
    let rows = |values: &[f64]| batch([("x", doubles(values.iter().copied()))]);
    let (_folder, table) = table_of(rows(&[f64::NAN, 0.0, 1.0, 1.0, 1.0]), &[]).await;
    table.overwrite(rows(&[1.0, -0.0, -f64::NAN])).await.unwrap();
    assert_eq!(agreed(table.changes().since(0).net()).await, ["1.0 delete", "1.0 delete"]);
}

#[tokio::test]
async fn a_row_that_changed_back_is_no_net_change() {
    let (_folder, table) = three_rows(&[VECTORS, FEED]).await;
    set(&table, "n + 1", "id = 2").await;
    set(&table, "n - 1", "id = 2").await;
    assert_eq!(feed(table.changes().since(0)).await.len(), 4);
    assert!(agreed(table.changes().since(0).net().key(["id"])).await.is_empty());
}

#[tokio::test]
async fn an_update_passes_a_filter_whole_and_the_filters_columns_are_compared() {
    let (_folder, table) = three_rows(&[]).await;
    set(&table, "1", "id <> 2").await;
    let changes = table.changes().since(0).net().key(["id"]);
    let whole = ["3 1 update_postimage", "3 30 update_preimage"];
    assert_eq!(agreed(changes.clone().filter("n >= 25")).await, whole);
    assert_eq!(agreed(changes.clone().filter("id > 1").filter("n = 1")).await, whole);
    assert!(agreed(changes.clone().columns(["id"])).await.is_empty());
    let narrow = changes.columns(["id"]).filter("n >= 25");
    assert_eq!(agreed(narrow).await, ["3 update_postimage", "3 update_preimage"]);
}

#[tokio::test]
async fn rows_of_change_data_files_pass_a_filter_one_by_one() {
    let (_folder, table) = three_rows(&[FEED]).await;
    set(&table, "1", "id = 3").await;
    assert_eq!(feed(table.changes().since(0).filter("n >= 25")).await, ["3 30 update_preimage 1"]);
}

#[tokio::test]
async fn images_leave_out_one_side_of_an_update() {
    let (_folder, table) = three_rows(&[TRACKING, FEED]).await;
    set(&table, "0", "id = 2").await;
    table.delete("id = 3").await.unwrap();
    let keyed = |images| feed(table.changes().since(0).net().key(["id"]).images(images));
    assert_eq!(keyed(Images::After).await, ["2 0 update_postimage", "3 30 delete"]);
    assert_eq!(keyed(Images::Before).await, ["2 20 update_preimage", "3 30 delete"]);
    assert_eq!(keyed(Images::Keys).await, ["2 update_postimage", "3 delete"]);
    let by_row_id = table.changes().since(0).images(Images::Keys);
    assert_eq!(feed(by_row_id.clone()).await, ["delete 2 2", "update_postimage 1 1"]);
    assert_eq!(feed(by_row_id.net()).await, ["delete 2", "update_postimage 1"]);
}

#[tokio::test]
async fn an_audit_names_the_operation_user_and_message_of_each_commit() {
    let folder = Folder::empty(Place::Memory);
    let info =
        json!({"commitInfo": {"operation": "WRITE", "userName": "etl", "userMetadata": "why"}});
    let first = folder.data_file("a.parquet", &ids([1]));
    folder.commit(0, &[info, protocol(), metadata(&[("id", "long")]), first]);
    folder.commit(1, &[folder.data_file("b.parquet", &ids([2]))]);
    let plan = folder.table().changes().audit().plan().await.unwrap();
    assert_eq!(
        sorted(plan.stream()).await,
        ["1 insert 0 WRITE etl why", "2 insert 1 null null null"]
    );
    let users: Vec<_> = plan.commits().map(|each| each.commit.unwrap().user).collect();
    assert_eq!(users, [Some("etl".to_owned()), None]);
}

#[tokio::test]
async fn a_remove_without_partition_values_takes_those_of_its_add() {
    let folder = Folder::empty(Place::Memory);
    let table = metadata(&[("id", "long"), ("p", "long")]).with("partitionColumns", json!(["p"]));
    let add = folder.data_file("a.parquet", &ids([1])).with("partitionValues", json!({"p": "7"}));
    folder.commit(0, &[protocol(), table, add]);
    folder.commit(1, &[json!({"remove": {"path": "a.parquet", "dataChange": true}})]);
    assert_eq!(agreed(folder.table().changes().since(0)).await, ["1 7 delete 1"]);
    assert_eq!(agreed(folder.table().changes()).await, ["1 7 delete 1", "1 7 insert 0"]);
    assert_eq!(agreed(folder.table().changes().since(0).net()).await, ["1 7 delete"]);
}

#[tokio::test]
async fn changes_come_as_weighted_rows() {
    let (_folder, table) = three_rows(&[]).await;
    set(&table, "21", "id = 2").await;
    let plan = table.changes().since(0).key(["id"]).images(Images::After).plan().await.unwrap();
    let sets: Vec<_> = plan.zsets().try_collect().await.unwrap();
    let [set] = sets.as_slice() else { panic!("{sets:?}") };
    assert_eq!(set.rows().columns(), [longs([2, 2]), longs([20, 21])]);
    assert_eq!(set.weights(), [-1, 1]);
}

#[tokio::test]
async fn chosen_columns_come_in_the_order_given_after_the_rest_of_the_key() {
    let rows = crate::support::items::items(&[(1, "a", 10)]);
    let (_folder, table) = table_of(rows, &[]).await;
    let scan = table.snapshot().await.unwrap().scan().columns(["n", "id", "N"]).filter("p = 'a'");
    assert_eq!(sorted(scan.stream().await.unwrap()).await, ["10 1"]);
    let changes = table.changes().net().key(["p"]);
    assert_eq!(
        sorted(changes.clone().columns(["n", "id"]).stream().await.unwrap()).await,
        ["a 10 1 insert"]
    );
    assert_eq!(sorted(changes.columns(["n", "p"]).stream().await.unwrap()).await, ["10 a insert"]);
    let diff = table.diff(prodelta::Ref::empty(), 0).key(["p"]).columns(["n", "id"]);
    assert_eq!(
        sorted(diff.stream().await.unwrap()).await,
        ["added a [] null {p: a, n: 10, id: 1}"]
    );
}
