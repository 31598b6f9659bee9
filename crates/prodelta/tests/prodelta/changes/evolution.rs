//! Changes across added, dropped, renamed and retyped columns.

use std::sync::Arc;

use arrow::array::Int32Array;
use prodelta::{Algorithm, DataType, ErrorKind};

use super::common::*;
use crate::support::{Folder, Place, assert_error, batch, longs, strings};

#[tokio::test]
async fn a_change_of_schema_alone_changes_no_row() {
    for (name, since, until) in [("type_widening", 0, 1), ("column_mapping_name", 2, 6)] {
        let table = Folder::copy_of(name, Place::Memory).table();
        let changes = table.changes().since(since).until(until).key(["id"]);
        assert!(agreed(changes.clone().net()).await.is_empty(), "{name}");
        assert!(agreed(changes).await.is_empty(), "{name}");
    }
}

#[tokio::test]
async fn old_rows_take_the_later_schema_at_any_depth() {
    for name in ["type_widening", "column_mapping_name", "column_mapping_id"] {
        let table = Folder::copy_of(name, Place::Memory).table();
        let state = table.snapshot().await.unwrap();
        let kept = sorted(state.scan().filter("id = 0").stream().await.unwrap()).await;
        // The row was inserted by commit 0, before any column changed.
        let inserted = feed(table.changes().filter("id = 0").key(["id"])).await;
        assert_eq!(inserted, [format!("{} insert 0", kept[0])], "{name}");
    }
}

#[tokio::test]
async fn a_rename_keeps_a_column_and_a_new_column_of_the_old_name_starts_null() {
    let (_folder, table) = three_rows(&[MAPPING, FEED]).await;
    table.alter().rename_column("n", "m").await.unwrap();
    table.alter().add_column("n", DataType::Long).await.unwrap();
    set(&table, "5", "id = 1").await;
    let changes = table.changes().since(0).net().key(["id"]).filter("m = 10");
    assert_eq!(agreed(changes).await, ["1 10 5 update_postimage", "1 10 null update_preimage"]);
}

#[tokio::test]
async fn a_column_that_a_restore_revives_changes_every_row() {
    let (_folder, table) = table_of(pairs([(1, 10)]), &[MAPPING]).await;
    table.alter().drop_column("n").await.unwrap();
    table.restore(0).await.unwrap();
    let changes = table.changes().since(1).key(["id"]);
    assert_eq!(changes.clone().net().plan().await.unwrap().algorithm(), Algorithm::Full);
    assert_eq!(
        feed(changes.clone().net()).await,
        ["1 10 update_postimage", "1 null update_preimage"]
    );
    assert_eq!(
        feed(changes.clone()).await,
        ["1 10 update_postimage 2", "1 null update_preimage 2"]
    );
    for algorithm in [Algorithm::Files, Algorithm::Log] {
        let error = refusal(changes.clone().net().algorithm(algorithm)).await;
        assert_error(&error, ErrorKind::Invalid, &["came back", "`full`"]);
    }
    assert!(agreed(changes.clone().net().columns(["id"])).await.is_empty());
    assert!(feed(changes.since(0).net()).await.is_empty());
}

#[tokio::test]
async fn a_column_that_a_restore_narrows_keeps_its_wider_type() {
    let rows = batch([("id", longs([1])), ("n", Arc::new(Int32Array::from(vec![10])) as _)]);
    let (_folder, table) = table_of(rows, &["delta.enableTypeWidening=true"]).await;
    table.alter().widen_column("n", DataType::Long).await.unwrap();
    set(&table, "5000000000", "id = 1").await;
    let plan = table.changes().since(0).net().plan().await.unwrap();
    let retyped = &plan.report().await.unwrap().retyped_columns[0];
    assert_eq!(
        (&*retyped.name, &retyped.from, &retyped.to),
        ("n", &DataType::Integer, &DataType::Long)
    );
    table.restore(0).await.unwrap();
    let changes = table.changes().since(2).net().key(["id"]);
    assert_eq!(agreed(changes).await, ["1 10 update_postimage", "1 5000000000 update_preimage"]);
}

#[tokio::test]
async fn incompatible_types_are_refused_unless_the_column_is_left_out() {
    let (_folder, table) = table_of(pairs([(1, 10)]), &[]).await;
    let text = batch([("id", longs([2])), ("n", strings(["ten"]))]);
    table.overwrite(text).overwrite_schema().await.unwrap();
    for changes in [table.changes().since(0), table.changes().since(0).net()] {
        let error = refusal(changes.clone()).await;
        assert_error(&error, ErrorKind::Invalid, &["`n`", "bigint to string", "Leave it out"]);
        assert_eq!(agreed(changes.columns(["id"])).await.len(), 2);
    }
}
