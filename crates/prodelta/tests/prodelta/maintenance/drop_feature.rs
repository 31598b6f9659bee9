//! Dropping a feature, and the protection of the checkpoints that this leaves.

use serde_json::json;

use super::*;
use crate::support::actions::log_file;

const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";

/// Rows 1 to 4, once a deletion vector has masked row 0 in version 1.
async fn masked() -> (Folder, Table) {
    let (folder, table) = table_of(numbers(0..5), &[VECTORS]).await;
    table.delete("id = 0").await.unwrap();
    (folder, table)
}

fn checkpoints(folder: &Folder) -> Vec<u64> {
    (0..20).filter(|it| folder.files().contains(&log_file(*it, "checkpoint.parquet"))).collect()
}

#[tokio::test]
async fn deletion_vectors_go_and_the_rows_and_their_history_stay() {
    let (folder, table) = masked().await;
    let before = rows_of(&table).await;
    assert_eq!(table.drop_feature("deletionVectors").txn("job", 1).await.unwrap().version, 7);
    let features = ["appendOnly", "invariants", "checkpointProtection"];
    let protocol =
        json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": features});
    assert_eq!(logged(&folder, 7, "protocol"), [protocol]);
    assert_eq!(logged(&folder, 7, "metaData")[0]["configuration"], json!({PROTECTED_BEFORE: "7"}));
    assert_eq!(checkpoints(&folder), [4, 5, 6, 7]);
    let vectors = folder.files().into_iter().find(|file| file.ends_with(".bin")).unwrap();
    assert_eq!(logged(&folder, 4, "remove")[0]["path"], vectors);

    assert_eq!(rows_of(&folder.table()).await, before);
    for changes in [table.changes().since(1), table.changes().since(1).net()] {
        assert_eq!(rows(&changes.stream().await.unwrap().into_batches().await.unwrap()), [""; 0]);
    }
    assert!(!table.drop_feature("deletionVectors").txn("job", 1).await.unwrap().committed);
    table.delete("id = 1").await.unwrap();
    assert!(logged(&folder, 8, "add")[0].get("deletionVector").is_none());

    table.restore(1).await.unwrap();
    assert_eq!(rows_of(&table).await, before);
    assert_eq!(logged(&folder, 9, "metaData")[0]["configuration"][PROTECTED_BEFORE], "7");
    assert_sound(&table, "after a restore").await;
}

#[tokio::test]
async fn only_a_readers_feature_needs_checkpoints() {
    for (name, on, checkpoint_count) in [
        ("v2Checkpoint", ("delta.checkpointPolicy", "v2"), 4),
        ("vacuumProtocolCheck", ("delta.feature.vacuumProtocolCheck", "supported"), 4),
        ("inCommitTimestamp", ("delta.enableInCommitTimestamps", "true"), 0),
        ("checkConstraints", ("delta.minWriterVersion", "3"), 0),
        (
            "materializePartitionColumns",
            ("delta.enableMaterializePartitionColumnsFeature", "true"),
            0,
        ),
    ] {
        let (folder, table) = table_of(numbers(0..5), &[on]).await;
        let version = table.drop_feature(name).await.unwrap().version;
        let protocol = &logged(&folder, version, "protocol")[0];
        let writer = if checkpoint_count > 0 { 7 } else { 2 };
        assert_eq!(
            [&protocol["minReaderVersion"], &protocol["minWriterVersion"]],
            [1, writer],
            "{name}"
        );
        assert_eq!(checkpoints(&folder).len(), checkpoint_count, "{name}");
        table.append(numbers(5..6)).await.unwrap();
        assert_sound(&table, name).await;
    }
}

#[tokio::test]
async fn what_cannot_be_dropped_is_refused_before_any_commit() {
    let (_, table) =
        table_of(numbers(0..5), &[VECTORS, MAPPING, ("delta.constraints.small", "id < 9")]).await;
    assert_refused(&table, table.drop_feature("v2Checkpoint"), "has no feature").await;
    assert_refused(&table, table.drop_feature("appendOnly"), "cannot drop").await;
    table.alter().rename_column("n", "n 2").await.unwrap();
    assert_refused(&table, table.drop_feature("columnMapping"), "need column mapping: n 2").await;
    assert_refused(&table, table.drop_feature("checkConstraints"), "constraints: small").await;
    assert_refused(&table, table.drop_feature("deletionVectors").if_version(3), "version 3").await;
    table.create_branch("b").await.unwrap();
    let branch = table.branch("b").unwrap();
    assert_refused(&branch, branch.drop_feature("deletionVectors"), "on a branch").await;
}

#[tokio::test]
async fn a_writer_that_uses_the_feature_meanwhile_stops_the_drop() {
    let (folder, table) = masked().await;
    let rival = folder.table();
    folder.spy().on_next(When::Before, Kind::Put, &log_file(7, "json"), async move {
        rival.alter().set_property(VECTORS.0, VECTORS.1).await.unwrap();
        rival.delete("id = 1").await.unwrap();
        rival.alter().unset_property(VECTORS.0).await.unwrap();
        Ok(())
    });
    let error = table.drop_feature("deletionVectors").await.unwrap_err();
    assert!(error.message().contains("meanwhile"), "{error}");
    table.drop_feature("deletionVectors").await.unwrap();
    assert_eq!(rows_of(&table).await.len(), 3);
    assert_sound(&table, "after the second try").await;
}

#[tokio::test]
async fn without_column_mapping_the_files_have_the_columns_own_names() {
    let folder = Folder::empty(Place::Memory);
    let table = folder.table();
    let write = table.append(numbers(0..3)).partition_by(["n"]);
    write.property(MAPPING.0, MAPPING.1).property(TRACKING.0, TRACKING.1).await.unwrap();
    table.alter().rename_column("id", "key").await.unwrap();
    let before = tracked_rows(&table).await;
    table.drop_feature("columnMapping").await.unwrap();
    let file = &logged(&folder, 2, "add")[0];
    assert_eq!(file["partitionValues"], json!({"n": "0"}));
    assert_eq!(
        read_parquet(&folder, file["path"].as_str().unwrap()).schema().field(0).name(),
        "key"
    );
    assert_eq!(tracked_rows(&folder.table()).await, before);
    for changes in [table.changes().since(1), table.changes().since(1).net()] {
        assert_eq!(rows(&changes.stream().await.unwrap().into_batches().await.unwrap()), [""; 0]);
    }
    assert_sound(&table, "without mapping").await;
}

#[tokio::test]
async fn without_type_widening_the_files_have_the_wider_type() {
    let narrow = arrow::compute::cast(&longs([7]), &arrow::datatypes::DataType::Int32).unwrap();
    let (folder, table) = table_of(batch([("id", narrow)]), &[WIDENING]).await;
    table.alter().widen_column("id", prodelta::DataType::Long).await.unwrap();
    let version = table.drop_feature("typeWidening").await.unwrap().version;
    let file = &logged(&folder, 3, "add")[0];
    assert_eq!(&read_parquet(&folder, file["path"].as_str().unwrap())["id"], &longs([7]));
    assert!(!logged(&folder, version, "metaData")[0].to_string().contains("typeChanges"));
    assert_refused(&table, table.drop_feature("checkpointProtection"), "protected versions").await;
    assert_sound(&table, "without widening").await;
}

#[tokio::test]
async fn row_ids_go_before_the_domains_and_cannot_be_restored() {
    let (folder, table) = table_of(numbers(0..3), &[TRACKING]).await;
    assert_refused(&table, table.drop_feature("domainMetadata"), "need it: rowTracking").await;
    let version = table.drop_feature("rowTracking").await.unwrap().version;
    assert!(logged(&folder, version, "add")[0].get("baseRowId").is_none());
    let version = table.drop_feature("domainMetadata").await.unwrap().version;
    assert_eq!(logged(&folder, version, "protocol")[0]["minWriterVersion"], 2);
    assert_refused(&table, table.restore(0), "the feature was dropped").await;
    assert_eq!(rows_of(&folder.table()).await, rows(&[numbers(0..3)]));
    assert_sound(&table, "without row IDs").await;
}
