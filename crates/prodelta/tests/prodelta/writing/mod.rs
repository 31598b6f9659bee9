//! Writing tables: every operation, every table feature, and races between writers.

mod char_columns;
mod commits;
mod conflicts;
mod conversion;
mod copies;
mod expressions;
mod files;
mod foreign_metadata;
mod head_start;
mod manifests;
mod merge;
mod model;
mod overwrite;
mod own_folder;
mod parquet_files;
mod rare_types;
mod row_edits;
mod rules;
mod schema;
mod sparks_leftovers;
mod staged;
mod time_zones;
mod txns;

use arrow::array::RecordBatch;
use prodelta::{Result, Table};
use serde_json::Value;

use crate::support::items::*;
use crate::support::{Folder, Place, batch, longs, rows, scan, strings};

fn stats(add: &Value) -> Value {
    serde_json::from_str(add["stats"].as_str().unwrap()).unwrap()
}
