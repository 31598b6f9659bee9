//! Small tables and short questions that the tests of reading share.

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use parquet::file::properties::WriterProperties;
use prodelta::{Error, Result, Scan, Snapshot, Version};
use serde_json::Value;

use crate::support::actions::{add, metadata, protocol};
pub(super) use crate::support::assert_error;
use crate::support::{Folder, Place, ids, int64s, parquet_bytes, scan};

/// A table of the column `id`, in which each commit up to `last` adds its own number.
pub(super) fn counting_table(place: Place, last: Version) -> Folder {
    let folder = Folder::empty(place);
    folder.commit(0, &[protocol(), id_column(), numbered_file(&folder, 0)]);
    (1..=last).for_each(|version| folder.commit(version, &[numbered_file(&folder, version)]));
    folder
}

pub(super) fn id_column() -> Value {
    metadata(&[("id", "long")])
}

pub(super) fn numbered_file(folder: &Folder, number: u64) -> Value {
    folder.data_file(&format!("{number}.parquet"), &ids([number.cast_signed()]))
}

/// Writes a data file with `properties`, and returns the action that adds it.
pub(super) fn file_with(
    folder: &Folder,
    name: &str,
    rows: &RecordBatch,
    properties: WriterProperties,
) -> Value {
    let bytes = parquet_bytes(rows, properties);
    let action = add(name, bytes.len());
    folder.write(name, bytes);
    action
}

/// Row groups and pages of these many rows.
pub(super) fn split(group_rows: usize, page_rows: usize) -> WriterProperties {
    WriterProperties::builder()
        .set_max_row_group_row_count(Some(group_rows))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
        .build()
}

pub(super) async fn latest(folder: &Folder) -> Snapshot {
    folder.table().snapshot().await.unwrap()
}

pub(super) async fn read(scan: Scan) -> Result<Vec<RecordBatch>> {
    scan.stream().await?.into_batches().await
}

pub(super) async fn ids_of(scan: Scan) -> Vec<i64> {
    int64s(&read(scan).await.unwrap(), "id")
}

pub(super) async fn all_ids(folder: &Folder) -> Vec<i64> {
    ids_of(latest(folder).await.scan()).await
}

pub(super) async fn ids_where(folder: &Folder, filter: &str) -> Vec<i64> {
    ids_of(latest(folder).await.scan().filter(filter)).await
}

/// The paths of the files that the log cannot rule out, sorted.
pub(super) async fn files_where(folder: &Folder, filter: &str) -> Vec<String> {
    let files = latest(folder).await.files_matching(filter).unwrap();
    let mut paths: Vec<_> = files.map_ok(|file| file.path).try_collect().await.unwrap();
    paths.sort();
    paths
}

/// The error that ends a scan of the latest state.
pub(super) async fn failure(folder: &Folder) -> Error {
    scan(&folder.table()).await.unwrap_err()
}
