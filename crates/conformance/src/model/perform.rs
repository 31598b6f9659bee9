//! Making prodelta write what the model does.

use prodelta::{Outcome, Result, Table, col, lit};

use super::Feature;
use super::state::{KEY, Rows, State};
use super::step::Step;

pub(super) async fn create(table: &Table, state: &State, features: &[Feature]) -> Result<()> {
    let mut write = table.append(state.batch(state.rows.iter(), Vec::new())?);
    // Checkpoints are made only where a case is about them.
    write = write.property("delta.checkpointInterval", "1000");
    for (key, value) in features.iter().filter_map(|feature| feature.property()) {
        write = write.property(key, value);
    }
    if features.contains(&Feature::Clustering) {
        write = write.cluster_by([&state.columns[0].name]);
    }
    let partitions = state.columns.iter().filter(|column| column.is_partition);
    write.partition_by(partitions.map(|column| &column.name)).await.map(drop)
}

/// `state` is the one before the step.
pub(super) async fn perform(table: &Table, state: &State, step: &Step) -> Result<Outcome> {
    let batch = |rows: &Rows| state.batch(rows.iter(), Vec::new());
    let among = |keys: &[i64]| col(KEY).is_in(keys.iter().map(|key| lit(*key)));
    let quoted = |name: &str| format!("`{name}`");
    match step {
        Step::Append(rows) => table.append(batch(rows)?).await,
        Step::Upsert(rows) => table.upsert(batch(rows)?, [KEY]).await,
        Step::Overwrite(rows) => table.overwrite(batch(rows)?).await,
        Step::Delete(keys) => table.delete(among(keys)).await,
        Step::Clear(column, keys) => {
            table.update().set(quoted(&column.name), "NULL").filter(among(keys)).await
        }
        Step::Optimize => table.optimize().full().await,
        Step::Restore(version) => table.restore(*version).await,
        Step::Add(column) => table.alter().add_column(&column.name, column.data_type.clone()).await,
        Step::Drop(column) => table.alter().drop_column(quoted(&column.name)).await,
        Step::Rename(column, name) => table.alter().rename_column(quoted(&column.name), name).await,
        Step::Widen(column) => {
            table.alter().widen_column(quoted(&column.name), column.widened()?.data_type).await
        }
    }
}
