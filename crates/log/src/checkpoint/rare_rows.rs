//! Finds the few actions that are no files among a checkpoint's many rows.

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::nullif;
use arrow::json::writer::{LineDelimited, WriterBuilder};
use parquet::arrow::arrow_reader::RowSelection;
use prodelta_core::tasks::compute;
use prodelta_core::{Error, Result};
use prodelta_parquet::{ParquetFile, RowGroupReader};

use super::leaves::ActionLeaves;
use crate::actions::Actions;

const PROBED_ROWS_PER_BATCH: usize = 65_536;
const ACTIONS_PER_BATCH: usize = 1024;

/// A kind of action, and a field that it always has.
#[derive(Debug, Clone, Copy)]
pub(super) struct RareAction {
    name: &'static str,
    key: &'static str,
}

pub(super) const TABLE_ACTIONS: &[RareAction] = &[
    RareAction { name: "protocol", key: "minReaderVersion" },
    RareAction { name: "metaData", key: "id" },
    RareAction { name: "txn", key: "appId" },
    RareAction { name: "domainMetadata", key: "domain" },
];
pub(super) const SIDECARS: &[RareAction] = &[RareAction { name: "sidecar", key: "path" }];

/// The `wanted` actions of a row group. They are found by their keys, and only their rows are
/// decoded in full.
pub(super) async fn read(
    file: ParquetFile,
    row_group: usize,
    wanted: &'static [RareAction],
) -> Result<Actions> {
    let (mut keys, mut fields) = (Vec::new(), Vec::new());
    for action in wanted {
        let group = file.metadata().row_group(row_group);
        let leaves = ActionLeaves { group, action: action.name };
        if let Some(&key) = leaves.of(action.key).first() {
            keys.push(key);
            fields.extend(leaves.all());
        }
    }
    if keys.is_empty() {
        return Ok(Actions::default());
    }
    let probe = file.fetch(row_group, &keys, None).await?;
    let selection = compute(move || rows_with_keys(probe, wanted)).await?;
    let rows = file.fetch(row_group, &fields, Some(selection)).await?;
    let parsed = compute(move || Actions::parse(&as_json(rows, wanted)?)).await;
    parsed.map_err(Error::into_corrupt).map_err(file.location().with_context())
}

fn rows_with_keys(probe: RowGroupReader, wanted: &[RareAction]) -> Result<RowSelection> {
    let mut filters = Vec::new();
    for batch in probe.batches(PROBED_ROWS_PER_BATCH) {
        let batch = batch?;
        let mut found = BooleanBuffer::new_unset(batch.num_rows());
        for rows in wanted.iter().filter_map(|action| action.rows_in(&batch)) {
            found = &found | &rows;
        }
        filters.push(BooleanArray::from(found));
    }
    Ok(RowSelection::from_filters(&filters))
}

/// Going through JSON lets commits and checkpoints share one parser.
fn as_json(rows: RowGroupReader, wanted: &[RareAction]) -> Result<Vec<u8>> {
    // Without explicit nulls, a property whose value is null would be lost.
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    for batch in rows.batches(ACTIONS_PER_BATCH) {
        let batch = batch?;
        for action in wanted {
            let Some(present) = action.rows_in(&batch) else { continue };
            let column = nullif(&batch[action.name], &BooleanArray::from(!&present))?;
            writer.write(&RecordBatch::try_from_iter([(action.name, column)])?)?;
        }
    }
    Ok(writer.into_inner())
}

impl RareAction {
    /// Some writers fill the other actions of a row with structs of nulls, so the key decides.
    fn rows_in(&self, batch: &RecordBatch) -> Option<BooleanBuffer> {
        let column = batch.column_by_name(self.name)?.as_struct_opt()?;
        let present = NullBuffer::union(column.nulls(), column.column_by_name(self.key)?.nulls());
        Some(present.map_or_else(|| BooleanBuffer::new_set(column.len()), NullBuffer::into_inner))
    }
}
