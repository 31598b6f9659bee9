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
    assert_refused(&table, table.drop_feature("columnMapping"), "cannot drop").await;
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
