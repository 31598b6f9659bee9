//! The one reader of data files: scans, feeds and writes all get their rows from it.

mod cached;
mod calendar;
mod columns;
mod conform;
mod decoder;
mod file;
mod footer;
mod layout;
mod mask;
mod row_group;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use prodelta_expr::BoundExpr;
use prodelta_log::actions::DataFile;
use prodelta_log::definition::Definition;
use prodelta_log::storage::Storage;
use prodelta_log::tasks::{TryStream, concatenate, deferred, interleave, spawn};
use prodelta_log::{Error, Result};
use roaring::RoaringTreemap;

pub use self::calendar::Calendar;
pub use self::calendar::uses_hybrid_calendar;
pub use self::columns::{
    Column, POSITION, ROW_ID, ROW_VERSION, bind_filter, filter_schema, require_row_ids,
};
pub use self::conform::{convert_primitive, struct_child};
pub use self::file::OpenFile;

/// Which rows of a file to read, by position from its start.
#[derive(Debug, Clone)]
pub enum Rows {
    /// All that the file's deletion vector leaves.
    Live,
    /// Exactly these. The deletion vector is not read.
    Only(Arc<RoaringTreemap>),
    /// All but these. The deletion vector is not read.
    Except(Arc<RoaringTreemap>),
}

/// Some rows of one file.
#[derive(Debug, Clone)]
pub struct FileRead {
    pub file: DataFile,
    pub rows: Rows,
}

impl FileRead {
    pub fn live(file: DataFile) -> Self {
        Self { file, rows: Rows::Live }
    }
}

/// Reads data files in one table definition's types, whatever schema they were written with.
///
/// It is cheap to clone, and returns no empty batch.
#[derive(Debug, Clone)]
pub struct RowReader(Arc<Plan>);

#[derive(Debug)]
struct Plan {
    storage: Storage,
    definition: Arc<Definition>,
    output: Vec<Column>,
    schema: SchemaRef,
    filter: Option<Filter>,
}

#[derive(Debug)]
struct Filter {
    columns: Vec<Column>,
    /// Over `columns`.
    expr: BoundExpr,
}

impl RowReader {
    /// A reader of `output` from the rows that pass `filter`, which comes from [`bind_filter`].
    pub fn new(
        storage: &Storage,
        definition: &Arc<Definition>,
        output: Vec<Column>,
        filter: Option<BoundExpr>,
    ) -> Self {
        let filter = filter.map(|expr| {
            let used = expr.columns();
            Filter {
                columns: used.iter().map(|&index| Column::of_filter(definition, index)).collect(),
                expr: expr.reindex(|index| used.partition_point(|&other| other < index)),
            }
        });
        let schema = schema_of(definition, &output);
        let (storage, definition) = (storage.clone(), definition.clone());
        Self(Arc::new(Plan { storage, definition, output, schema, filter }))
    }

    pub fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// Reads the footer and the deletion vector, and finds the row groups that are needed.
    pub async fn open(&self, read: FileRead) -> Result<OpenFile> {
        OpenFile::open(self.0.clone(), read).await
    }

    /// Opens `reads` several at a time, keeping their order.
    pub fn open_all(
        &self,
        reads: impl Stream<Item = Result<FileRead>> + Send + 'static,
    ) -> TryStream<OpenFile> {
        let plan = self.0.clone();
        let opening = reads.map_ok(move |read| spawn(OpenFile::open(plan.clone(), read)));
        opening.try_buffered(self.0.storage.concurrency()).boxed()
    }

    /// The rows of all `reads` in no order, decoded on every core.
    pub fn read_all(
        &self,
        reads: impl Stream<Item = Result<FileRead>> + Send + 'static,
    ) -> TryStream<RecordBatch> {
        let row_groups =
            self.open_all(reads).map_ok(|file| stream::iter(file.row_groups()).map(Ok));
        interleave(row_groups.try_flatten(), self.width())
    }

    /// The rows of one file, in its order.
    pub fn read_in_order(&self, read: FileRead) -> TryStream<RecordBatch> {
        let plan = self.0.clone();
        deferred(async move {
            let row_groups = OpenFile::open(plan, read).await?.row_groups();
            Ok(concatenate(stream::iter(row_groups).map(Ok::<_, Error>), 1, 1))
        })
    }

    /// How many row groups to read at once. From a remote store, half are being downloaded.
    pub fn width(&self) -> usize {
        let storage = &self.0.storage;
        storage.context().threads * if storage.is_local() { 1 } else { 2 }
    }
}

fn schema_of(definition: &Definition, columns: &[Column]) -> SchemaRef {
    let fields = columns.iter().map(|column| column.field(definition).to_arrow());
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
