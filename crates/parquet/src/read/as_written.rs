//! What a file's writer meant by its columns, where Parquet's own types do not tell.
//!
//! Parquet stores a duration or a pandas period as a bare number. Only the schema that the writer
//! left in the footer has the unit.

use parquet::arrow::parquet_to_arrow_schema;
use prodelta_core::pandas::{self, RangeIndex};
use prodelta_core::panics::in_decoder;
use prodelta_core::{DataType, Error, Result, Schema};
use serde_json::Value;

use super::ParquetFile;

const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

impl ParquetFile {
    /// Fails if a column would lose its meaning when read by its Parquet type.
    pub fn check_writers_types(&self) -> Result<()> {
        let footer = self.metadata().file_metadata();
        let embedded =
            || parquet_to_arrow_schema(footer.schema_descr(), footer.key_value_metadata());
        if let Ok(as_written) = in_decoder(embedded) {
            let stored = Schema::from_arrow(self.schema())?;
            for (meant, stored) in Schema::from_arrow(&as_written)?.fields.iter().zip(stored.fields)
            {
                if count_times(&meant.data_type) > count_times(&stored.data_type) {
                    return Err(bare_number(&meant.name, &meant.data_type.to_string()));
                }
            }
        }
        let spark = self.entry(SPARK_SCHEMA_KEY).and_then(|text| serde_json::from_str(text).ok());
        let spark: Value = spark.unwrap_or_default();
        for field in spark["fields"].as_array().into_iter().flatten() {
            if let Some(interval) = interval_in(&field["type"]) {
                return Err(bare_number(field["name"].as_str().unwrap_or_default(), interval));
            }
        }
        Ok(())
    }

    /// The named index that pandas left out of the columns.
    pub fn range_index(&self) -> Option<RangeIndex> {
        RangeIndex::of(self.entry(pandas::METADATA_KEY), self.schema())
    }

    /// Fails unless the file can join a table as it is, without a value being lost or changed.
    pub fn check_self_contained(&self) -> Result<()> {
        self.check_writers_types()?;
        self.range_index().map_or(Ok(()), |index| Err(index.not_stored()))
    }

    fn entry(&self, key: &str) -> Option<&str> {
        let entries = self.metadata().file_metadata().key_value_metadata()?;
        entries.iter().find(|entry| entry.key == key)?.value.as_deref()
    }
}

/// The times and intervals at any depth. Writers store some as bare numbers.
fn count_times(data_type: &DataType) -> usize {
    data_type.leaves().iter().filter(|leaf| leaf.to_arrow().is_temporal()).count()
}

/// An interval at any depth of a type in Spark's JSON.
fn interval_in(data_type: &Value) -> Option<&str> {
    match data_type {
        Value::String(name) => name.starts_with("interval ").then_some(name),
        Value::Array(fields) => fields.iter().find_map(interval_in),
        Value::Object(parts) => ["type", "fields", "elementType", "keyType", "valueType"]
            .iter()
            .find_map(|part| interval_in(parts.get(*part)?)),
        _ => None,
    }
}

fn bare_number(column: &str, meant: &str) -> Error {
    Error::unsupported(format!("column `{column}`: the file stores {meant} as a bare number"))
        .with_column(column)
        .with_hint("Cast the column to a timestamp in microseconds, a number or text.")
}
