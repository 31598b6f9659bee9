//! The table properties for Parquet files: compression, row groups, sorting and bloom filters.

mod bloom_filters;
mod foreign_filters;
mod properties;
mod sorting;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::TryStreamExt;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use prodelta::{Result, Table};

use crate::support::items::*;
use crate::support::{Folder, Place, batch, int64s, longs, strings};

const BLOOM: &str = "prodelta.bloomFilterColumns";
const COMPRESSION: &str = "prodelta.compression";
const ROWS: &str = "prodelta.rowGroupRows";
const SORT: &str = "prodelta.sortColumns";

/// The paths of the files that the commit of `version` adds.
fn added(folder: &Folder, version: u64) -> Vec<String> {
    let adds = logged(folder, version, "add");
    adds.iter().map(|add| add["path"].as_str().unwrap().to_owned()).collect()
}

fn footer(folder: &Folder, file: &str) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&Bytes::from(folder.read(file))).unwrap()
}

/// The rows of `file` in their order, as the `parquet` crate reads them.
fn stored(folder: &Folder, file: &str) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(folder.read(file))).unwrap();
    reader.with_batch_size(usize::MAX).build().unwrap().next().unwrap().unwrap()
}

/// The values of the column `name` in `file`, in their order.
fn stored_longs(folder: &Folder, file: &str, name: &str) -> Vec<i64> {
    use arrow::array::AsArray;
    stored(folder, file)[name].as_primitive::<arrow::datatypes::Int64Type>().values().to_vec()
}

/// Destroys the pages of all row groups but `kept`, so that a read succeeds only by skipping them.
fn destroy_pages(folder: &Folder, file: &str, kept: &[usize]) {
    let mut bytes = folder.read(file);
    for (index, group) in footer(folder, file).row_groups().iter().enumerate() {
        for chunk in group.columns().iter().filter(|_| !kept.contains(&index)) {
            let (start, length) = chunk.byte_range();
            bytes[start as usize..][..length as usize].fill(0xff);
        }
    }
    folder.write(file, bytes);
}

async fn ids_where(table: &Table, filter: &str) -> Result<Vec<i64>> {
    let rows = table.snapshot().await?.scan().columns(["id"]).filter(filter).stream().await?;
    Ok(int64s(&rows.try_collect::<Vec<_>>().await?, "id"))
}

/// The numbers below `count` in a scattered order. `count` must not be a multiple of 7919.
fn scattered(count: i64) -> impl Iterator<Item = i64> + Clone {
    (0..count).map(move |row| row * 7919 % count)
}
