use prodelta::{DataType, ErrorKind, Field, Schema, Table};

use super::{
    MAPPING, TRACKING, VECTORS, assert_refused, assert_sound, days_later, logged, numbers, race,
    rows_of, table_of, test_tables, tracked_rows,
};
use crate::support::{
    Folder, Kind, Place, When, assert_error, assert_same_rows, batch, int64s, longs, scan,
};

#[tokio::test]
async fn any_table_goes_back_one_version_and_forward_again() {
    for name in test_tables() {
        let folder = Folder::copy_of(&name, Place::Memory);
        let table = folder.table();
        let (latest, rows) =
            (table.snapshot().await.unwrap().version(), tracked_rows(&table).await);
        let Ok(earlier) = table.at(latest.saturating_sub(1)).await else { continue };
        let expected = earlier.scan().stream().await.unwrap().into_batches().await.unwrap();
        table.restore(earlier.version()).await.unwrap();
        assert_same_rows(&scan(&table).await.unwrap(), &expected, &name);
        table.restore(latest).await.unwrap();
        assert_eq!(tracked_rows(&table).await, rows, "{name}");
        assert_sound(&table, &name).await;
    }
}

#[tokio::test]
async fn the_rows_and_the_schema_return_but_the_protocol_stays() {
    let (folder, table) = table_of(numbers(0..3), &[]).await;
    table.append(numbers(3..4)).await.unwrap();
    let before = rows_of(&table).await;
    let alter = table.alter().set_property(VECTORS.0, VECTORS.1);
    alter.add_column("extra", DataType::String).await.unwrap();
    table.delete("id = 1").await.unwrap();
    assert_eq!(table.restore(1).await.unwrap().version, 4);

    assert_eq!(rows_of(&table).await, before);
    assert_eq!(table.snapshot().await.unwrap().protocol_versions(), (3, 7));
    let (added, removed) = (logged(&folder, 4, "add"), logged(&folder, 4, "remove"));
    assert_eq!((added.len(), removed.len(), &added[0]["path"]), (1, 1, &removed[0]["path"]));
    assert!(added[0].get("deletionVector").is_none() && removed[0]["deletionVector"].is_object());
    assert!(!table.restore(1).await.unwrap().committed);
}

#[tokio::test]
async fn a_restored_row_has_its_old_commit_version_and_new_rows_get_new_ids() {
    let (_folder, table) = table_of(numbers(0..2), &[TRACKING]).await;
    let before = tracked_rows(&table).await;
    table.update().set("n", "9").filter("id = 1").await.unwrap();
    assert_eq!(tracked_rows(&table).await[1], "id=1 n=9 _row_id=1 _row_commit_version=1");
    table.restore(0).await.unwrap();
    assert_eq!(tracked_rows(&table).await, before);
    table.append(numbers(2..3)).await.unwrap();
    assert_eq!(tracked_rows(&table).await[2], "id=2 n=2 _row_id=4 _row_commit_version=3");
}

#[tokio::test]
async fn identity_values_and_column_ids_are_not_given_out_twice() {
    let table = Folder::empty(Place::Memory).table();
    let id = Field::new("id", DataType::Long).always_identity(-1, -1);
    let create = table.create(Schema::new([id, Field::new("n", DataType::Long)]));
    create.property(MAPPING.0, MAPPING.1).await.unwrap();
    table.append(batch([("n", longs([0, 0]))])).await.unwrap();
    table.alter().add_column("extra", DataType::Long).await.unwrap();
    table.restore(0).await.unwrap();
    table.append(batch([("n", longs([0]))])).await.unwrap();
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [-3]);
    let snapshot = table.snapshot().await.unwrap();
    assert_eq!(snapshot.properties()["delta.columnMapping.maxColumnId"], "3");
}

#[tokio::test]
async fn clustering_returns_too() {
    let (folder, table) = table_of(numbers(0..2), &[]).await;
    table.alter().cluster_by(["n"]).await.unwrap();
    for (to, columns) in [(0, "[]"), (1, r#"[["n"]]"#)] {
        let domains = logged(&folder, table.restore(to).await.unwrap().version, "domainMetadata");
        assert_eq!(domains[0]["configuration"], format!(r#"{{"clusteringColumns":{columns}}}"#));
    }
}

#[tokio::test]
async fn a_version_whose_files_were_vacuumed_is_refused() {
    for lost in [".parquet", ".bin"] {
        let (folder, table) = table_of(numbers(0..3), &[VECTORS]).await;
        table.delete("id = 1").await.unwrap();
        table.delete("true").await.unwrap();
        folder.delete_matching(lost);
        assert_refused(&table, table.restore(1), "is gone").await;
        assert_refused(&table, table.restore(99), "version 99 does not exist").await;
    }
}

#[tokio::test]
async fn a_write_that_races_with_a_restore_is_a_conflict() {
    let (folder, table) = table_of(numbers(0..1), &[]).await;
    table.append(numbers(1..2)).await.unwrap();
    race(&folder, folder.table().append(numbers(2..3)));
    assert_eq!(table.restore(0).await.unwrap_err().kind(), ErrorKind::Conflict);
}

/// Version 0's only file has expired, and the second table is for vacuum.
async fn with_an_expired_version() -> (Folder, Table, Table) {
    let (folder, table) = table_of(numbers(0..3), &[]).await;
    table.overwrite(numbers(3..4)).await.unwrap();
    let retention = table.alter().set_property("delta.deletedFileRetentionDuration", "1 hour");
    retention.await.unwrap();
    let later = days_later(&folder, 1);
    (folder, table, later)
}

#[tokio::test]
async fn a_vacuum_spares_the_files_that_a_restore_is_about_to_commit() {
    let (folder, table, later) = with_an_expired_version().await;
    folder.spy().on_next(When::Before, Kind::Put, "00003.json", async move {
        assert_eq!(later.vacuum().await.unwrap().files, [""; 0]);
        Ok(())
    });
    table.restore(0).await.unwrap();
    assert!(folder.spy().all_hooks_ran());
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [0, 1, 2]);
    assert!(folder.files().iter().all(|file| !file.starts_with("_pins")));
}

#[tokio::test]
async fn a_restore_is_refused_once_a_vacuum_has_decided_even_if_its_deletion_fails() {
    let (folder, table, later) = with_an_expired_version().await;
    folder.spy().fail_next(When::Before, Kind::Delete, ".parquet");
    assert_eq!(later.vacuum().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_error(&table.restore(0).await.unwrap_err(), ErrorKind::NotFound, &["is being deleted"]);
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), [3]);
}
