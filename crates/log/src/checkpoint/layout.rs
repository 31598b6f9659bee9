//! The columns of a checkpoint, and actions as its rows (PROTOCOL.md, "Checkpoint Schema").

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, StructArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use prodelta_core::Result;
use prodelta_core::schema::{list_of, map_of};

use crate::actions::{FileKind, FileList};
use crate::configuration::{TableConfiguration, property};

/// Makes `stats_parsed` and `partitionValues_parsed`. That takes Spark's casts from text, which
/// this crate does not have.
pub trait ParsedColumns: Debug + Send + Sync {
    /// Those of the two columns that the table has, by name, for the files of `list`.
    fn read(&self, list: &FileList) -> Result<Vec<(&'static str, ArrayRef)>>;
}

/// Which columns the checkpoint of one table has.
#[derive(Debug)]
pub struct CheckpointLayout {
    stats_as_json: bool,
    parsed: Option<Box<dyn ParsedColumns>>,
    schema: SchemaRef,
}

impl CheckpointLayout {
    /// The layout of a sidecar, which holds only file actions.
    pub fn of_files<P: ParsedColumns + 'static>(
        config: &TableConfiguration,
        parsed: impl FnOnce() -> Result<P>,
    ) -> Result<Self> {
        let is_on = |key| config.flag(key).unwrap_or(true);
        let parsed = is_on(property::STATS_AS_STRUCT).then(parsed).transpose()?;
        let mut layout = Self {
            stats_as_json: is_on(property::STATS_AS_JSON),
            parsed: parsed.map(|parsed| Box::new(parsed) as _),
            schema: Arc::new(Schema::empty()),
        };
        let field = |kind| -> Result<_> {
            let column = layout.file_column(&FileList::empty(), kind)?;
            Ok(Field::new_struct(action_name(kind), column.fields().clone(), true))
        };
        layout.schema =
            Arc::new(Schema::new(vec![field(FileKind::Add)?, field(FileKind::Remove)?]));
        Ok(layout)
    }

    /// The layout of a checkpoint that is one file.
    #[must_use]
    pub fn with_table_actions(self) -> Self {
        let files = self.schema.fields().iter().map(|field| field.as_ref().clone());
        let fields: Vec<_> = files.chain(table_action_fields()).collect();
        Self { schema: Arc::new(Schema::new(fields)), ..self }
    }

    pub(super) fn has_table_actions(&self) -> bool {
        self.schema.field_with_name("protocol").is_ok()
    }

    pub(super) fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The `rows` of `list`, which are actions of `kind`.
    pub fn file_rows(
        &self,
        list: &FileList,
        rows: BooleanBuffer,
        kind: FileKind,
    ) -> Result<RecordBatch> {
        if rows.count_set_bits() == 0 {
            return Ok(RecordBatch::new_empty(self.schema()));
        }
        let actions = filter(&self.file_column(list, kind)?, &BooleanArray::from(rows))?;
        let columns = self.schema.fields().iter().map(|field| match field.name().as_str() {
            name if name == action_name(kind) => actions.clone(),
            _ => new_null_array(field.data_type(), actions.len()),
        });
        Ok(RecordBatch::try_new(self.schema(), columns.collect())?)
    }

    /// The actions in `lines` of JSON, none of which is a file's.
    pub(super) fn table_rows(&self, lines: &[u8]) -> Result<Vec<RecordBatch>> {
        let schema = Arc::new(Schema::new(table_action_fields().to_vec()));
        let widened = ReaderBuilder::new(schema).build(lines)?.map(|batch| {
            let batch = batch?;
            let columns = self.schema.fields().iter().map(|field| {
                let absent = || new_null_array(field.data_type(), batch.num_rows());
                batch.column_by_name(field.name()).cloned().unwrap_or_else(absent)
            });
            Ok(RecordBatch::try_new(self.schema(), columns.collect())?)
        });
        widened.collect()
    }

    fn file_column(&self, list: &FileList, kind: FileKind) -> Result<StructArray> {
        let mut columns = list.to_checkpoint(kind)?;
        if kind == FileKind::Add {
            if self.stats_as_json {
                columns.push(("stats", Arc::new(list.stats_as_json()) as ArrayRef));
            }
            if let Some(parsed) = &self.parsed {
                columns.extend(parsed.read(list)?);
            }
        }
        struct_of(columns, None)
    }
}

fn action_name(kind: FileKind) -> &'static str {
    if kind == FileKind::Add { "add" } else { "remove" }
}

fn table_action_fields() -> [Field; 4] {
    use DataType::{Boolean, Int32, Int64, Utf8};
    fn record<const N: usize>(fields: [(&str, DataType); N]) -> DataType {
        let fields = fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true));
        DataType::Struct(fields.collect())
    }
    let metadata = record([
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", record([("provider", Utf8), ("options", map_of(Utf8, Utf8))])),
        ("schemaString", Utf8),
        ("partitionColumns", list_of(Utf8)),
        ("configuration", map_of(Utf8, Utf8)),
        ("createdTime", Int64),
    ]);
    let protocol = record([
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", list_of(Utf8)),
        ("writerFeatures", list_of(Utf8)),
    ]);
    let txn = record([("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)]);
    let domain = record([("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)]);
    [("metaData", metadata), ("protocol", protocol), ("txn", txn), ("domainMetadata", domain)]
        .map(|(name, data_type)| Field::new(name, data_type, true))
}

/// A struct of nullable `columns`.
pub fn struct_of(columns: Vec<(&str, ArrayRef)>, nulls: Option<NullBuffer>) -> Result<StructArray> {
    let (fields, columns): (Vec<_>, _) = (columns.into_iter())
        .map(|(name, values)| (Field::new(name, values.data_type().clone(), true), values))
        .unzip();
    Ok(StructArray::try_new(fields.into(), columns, nulls)?)
}
