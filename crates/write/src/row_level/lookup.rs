//! Checking whether a table contains any of a set of keys.

use arrow::array::{ArrayRef, RecordBatch};
use futures::{StreamExt, TryStreamExt, future};
use prodelta_core::Result;
use prodelta_core::tasks::compute;
use prodelta_expr::{BoundExpr, Scope, col};
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, filter_schema};
use prodelta_zset::KeyIndex;

use super::among;

/// The index of a row of `keys` that also occurs in the columns `key` of `state`, if any does.
///
/// Only those columns are read, and only from the files whose statistics allow a match.
pub async fn find_any_key(
    state: &Snapshot,
    key: &[usize],
    keys: RecordBatch,
) -> Result<Option<u32>> {
    let config = state.config();
    let bounds = key_filter(config, key, keys.columns())?;
    let files = state.data_files(Some(&bounds), Detail::NoStatistics).map_ok(FileRead::live);
    let columns = key.iter().copied().map(ReadColumn::Table).collect();
    let reader = RowReader::new(state.storage(), config, columns, Some(bounds));
    let index = compute(move || KeyIndex::new(keys.columns().to_vec())).await?;
    let found = reader.runtime().map(reader.read_all(files), move |rows| {
        Ok(index.probe(rows.columns())?.build_rows.first().copied())
    });
    found.try_filter_map(future::ok).boxed().try_next().await
}

/// A filter that holds wherever the columns `key` have one of the rows of `keys`, and perhaps
/// elsewhere too.
pub fn key_filter(
    config: &TableConfiguration,
    key: &[usize],
    keys: &[ArrayRef],
) -> Result<BoundExpr> {
    let (scope, mut bounds) = (Scope::new(&filter_schema(config)), Vec::new());
    for (&column, values) in key.iter().zip(keys) {
        let column = col(&config.schema().fields[column].name).bind(&scope)?;
        bounds.extend(among(&column, values, true)?);
    }
    Ok(BoundExpr::all(bounds))
}
