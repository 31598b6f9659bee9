//! Small configurations, origins and files for unit tests. Nothing here touches storage.

use std::sync::Arc;

use prodelta_core::storage::{Storage, StorageConfig};
use prodelta_core::{DataType, Field, Schema};
use prodelta_log::actions::{DataFile, Metadata, Protocol};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::deletion_vector::DeletionVector;
use prodelta_log::protocol::Feature;
use prodelta_log::{DeltaLog, FileLogStore};

use crate::columns::{Origin, Pairing, Shape, Target};
use crate::options::Request;
use crate::plan::{FileDelta, PlannedFile};

/// A table with `columns`, such as `id, n:int`. The default type is `long`. If they have physical
/// names, as in `id=c1, n=c2:int`, the table has column mapping.
pub(crate) fn config(columns: &str) -> Arc<TableConfiguration> {
    let fields = columns.split(", ").map(|column| {
        let (names, sql) = column.split_once(':').unwrap_or((column, "long"));
        match names.split_once('=') {
            Some((name, physical)) => Field::new(name, data_type(sql))
                .with_metadata("delta.columnMapping.physicalName", physical),
            None => Field::new(names, data_type(sql)),
        }
    });
    let schema_string = Schema::new(fields).to_json_string();
    let mut metadata = Metadata { schema_string, ..Metadata::default() };
    if columns.contains('=') {
        metadata.configuration.extend([(property::COLUMN_MAPPING_MODE.into(), "name".into())]);
    }
    let protocol = Protocol::lowest(&[Feature::COLUMN_MAPPING]);
    Arc::new(TableConfiguration::new(protocol, metadata).unwrap())
}

pub(crate) fn data_type(sql: &str) -> DataType {
    prodelta_expr::parse_type(sql).unwrap()
}

/// The origins of a table at `/table` whose configuration never changes.
pub(crate) fn origins() -> Vec<Origin> {
    let storage = Storage::open("/table", StorageConfig::default()).unwrap();
    vec![Origin::new(DeltaLog::new(storage, Arc::new(FileLogStore)), config("id"))]
}

/// The working columns of the table of [`origins`].
pub(crate) fn shape(pairing: Pairing) -> Shape {
    Target::new(Request::default(), config("id"), 0).unwrap().shape(pairing).unwrap()
}

/// The file `a`, or `a#1` for the same with the inline deletion vector `1`.
pub(crate) fn file(name: &str) -> PlannedFile {
    let (path, vector) = name.rsplit_once('#').map_or((name, None), |(a, b)| (a, Some(b)));
    let deletion_vector = vector.map(|vector| DeletionVector {
        storage_type: "i".to_owned(),
        path_or_inline_dv: vector.to_owned(),
        offset: None,
        size_in_bytes: 1,
        cardinality: 1,
    });
    PlannedFile::new(0, DataFile { path: path.to_owned(), deletion_vector, ..DataFile::default() })
}

/// The files as `-a` if removed, `+a` if added and `~a` if masked, between spaces.
pub(crate) fn describe(files: &[FileDelta]) -> String {
    let described = files.iter().map(|delta| {
        let sign = match delta {
            FileDelta::Removed(_) => '-',
            FileDelta::Added(_) => '+',
            FileDelta::Masked { .. } => '~',
        };
        format!("{sign}{}", delta.planned().file.path)
    });
    described.collect::<Vec<_>>().join(" ")
}
