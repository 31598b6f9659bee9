//! Actions as JSON, for assembling a log by hand.

use prodelta::Version;
use serde_json::{Value, json};

/// The path of a file of the log, such as `log_file(3, "json")`.
pub(crate) fn log_file(version: Version, suffix: &str) -> String {
    format!("_delta_log/{version:020}.{suffix}")
}

pub(crate) fn lines(actions: &[Value]) -> String {
    actions.iter().map(|action| format!("{action}\n")).collect()
}

/// Reader version 1 and writer version 2.
pub(crate) fn protocol() -> Value {
    json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}})
}

/// A protocol with features that both readers and writers need, and features for writers alone.
pub(crate) fn features(for_both: &[&str], for_writers: &[&str]) -> Value {
    json!({"protocol": {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": for_both,
        "writerFeatures": ([for_both, for_writers].concat()),
    }})
}

/// The metadata of a table with these columns, as (name, type in the log).
pub(crate) fn metadata(columns: &[(&str, &str)]) -> Value {
    let fields = columns.iter().map(|(name, data_type)| field(name, json!(data_type), json!({})));
    metadata_of(fields.collect())
}

pub(crate) fn field(name: &str, data_type: Value, metadata: Value) -> Value {
    json!({"name": name, "type": data_type, "nullable": true, "metadata": metadata})
}

pub(crate) fn metadata_of(fields: Vec<Value>) -> Value {
    json!({"metaData": {
        "id": "5e1f0000-0000-4000-8000-000000000001",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json!({"type": "struct", "fields": fields}).to_string(),
        "partitionColumns": [],
        "configuration": {},
        "createdTime": 0,
    }})
}

pub(crate) fn add(path: &str, size: usize) -> Value {
    json!({"add": {
        "path": path,
        "partitionValues": {},
        "size": size,
        "modificationTime": 0,
        "dataChange": true,
    }})
}

/// The action that undoes `add`.
pub(crate) fn remove(add: &Value) -> Value {
    let mut file = add["add"].clone();
    file["deletionTimestamp"] = json!(0);
    file["extendedFileMetadata"] = json!(true);
    file.as_object_mut().unwrap().remove("modificationTime");
    json!({"remove": file})
}

/// Changes the fields of an action.
pub(crate) trait Edit: Sized {
    /// Sets one field, such as `configuration` of a `metaData` action.
    fn with(self, key: &str, value: Value) -> Self;

    fn with_stats(self, stats: Value) -> Self {
        self.with("stats", stats.to_string().into())
    }
}

impl Edit for Value {
    fn with(mut self, key: &str, value: Value) -> Self {
        let body = self.as_object_mut().unwrap().values_mut().next().unwrap();
        body[key] = value;
        self
    }
}
