//! The columns of a checkpoint, and actions as its rows (PROTOCOL.md, "Checkpoint Schema").

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StructArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::json::ReaderBuilder;
use prodelta_log::Result;
use prodelta_log::actions::{FileKind, FileList};
use prodelta_log::definition::{Definition, property};
use prodelta_log::schema::{list_of, map_of};

use super::parsed::{ParsedColumns, struct_of};

/// Which columns the checkpoint of one table has.
#[derive(Debug)]
pub(super) struct Layout {
    stats_as_json: bool,
    parsed: Option<ParsedColumns>,
    schema: SchemaRef,
}

impl Layout {
    /// The layout of a sidecar, which holds only file actions.
    pub(super) fn of_files(definition: &Definition) -> Result<Self> {
        let is_on = |key| definition.flag(key).unwrap_or(true);
        let parsed = is_on(property::STATS_AS_STRUCT).then(|| ParsedColumns::new(definition));
        let mut layout = Self {
            stats_as_json: is_on(property::STATS_AS_JSON),
            parsed: parsed.transpose()?,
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
    pub(super) fn with_table_actions(self) -> Self {
        let files = self.schema.fields().iter().map(|field| field.as_ref().clone());
        let fields: Vec<_> = files.chain(table_action_fields()).collect();
        Self { schema: Arc::new(Schema::new(fields)), ..self }
    }

    pub(super) fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The `rows` of `list`, which are actions of `kind`.
    pub(super) fn file_rows(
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
