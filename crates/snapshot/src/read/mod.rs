//! The one reader of data files: scans, feeds and writes all get their rows from it.

mod bloom;
mod cached;
mod conform;
mod decoder;
mod file;
mod layout;
mod mask;
mod pruning;
mod row_group;
mod small_files;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Storage;
use prodelta_core::tasks::{TryStream, deferred, interleave, spawn};
use prodelta_core::{Admission, Result, Runtime};
use prodelta_expr::{BoundExpr, ColumnPath};
use prodelta_log::VectorReader;
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::TableConfiguration;
use roaring::RoaringTreemap;

pub use self::file::{OpenFile, RowGroupRead};
pub use crate::columns::{
    POSITION, ROW_ID, ROW_VERSION, ReadColumn, UNCOMMITTED, bind_filter, filter_schema,
    require_row_ids,
};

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
    /// What the log says of it.
    pub file: DataFile,
    /// Which of its rows.
    pub rows: Rows,
}

impl FileRead {
    /// All rows that the file's deletion vector leaves.
    pub fn live(file: DataFile) -> Self {
        Self { file, rows: Rows::Live }
    }
}

/// Reads data files in one table configuration's types, whatever schema they were written with.
///
/// It is cheap to clone, and returns no empty batch.
#[derive(Debug, Clone)]
pub struct RowReader(Arc<Plan>);

#[derive(Debug)]
struct Plan {
    storage: Storage,
    config: Arc<TableConfiguration>,
    output: Vec<ReadColumn>,
    schema: SchemaRef,
    filter: Option<Filter>,
    vectors: VectorReader,
    is_lossy: bool,
    max_batch_rows: usize,
}

#[derive(Debug)]
struct Filter {
    columns: Vec<ReadColumn>,
    /// Over `columns`.
    expr: BoundExpr,
    /// The columns and struct fields that `expr` reads.
    parts: Vec<ColumnPath>,
}

impl RowReader {
    /// A reader of `output` from the rows that pass `filter`, which comes from [`bind_filter`].
    pub fn new(
        storage: &Storage,
        config: &Arc<TableConfiguration>,
        output: Vec<ReadColumn>,
        filter: Option<BoundExpr>,
    ) -> Self {
        let filter = filter.map(|expr| {
            let used = expr.columns();
            let columns = used.iter().map(|&index| ReadColumn::of_filter(config, index)).collect();
            let expr = expr.reindex(|index| used.partition_point(|&other| other < index));
            Filter { columns, parts: expr.column_paths(), expr }
        });
        let schema = schema_of(config, &output);
        let (storage, config) = (storage.clone(), config.clone());
        let (vectors, is_lossy, max_batch_rows) = (VectorReader::default(), false, usize::MAX);
        Self(Arc::new(Plan {
            storage,
            config,
            output,
            schema,
            filter,
            vectors,
            is_lossy,
            max_batch_rows,
        }))
    }

    /// If `is_lossy`, bytes that are not UTF-8 become U+FFFD in a string, and are no error. That is
    /// for results, never for rows that are stored again. Call it before the reader is cloned.
    #[must_use]
    pub fn lossy(mut self, is_lossy: bool) -> Self {
        Arc::get_mut(&mut self.0).into_iter().for_each(|plan| plan.is_lossy = is_lossy);
        self
    }

    /// Decodes at most `rows` at once. Call it before the reader is cloned.
    #[must_use]
    pub fn max_batch_rows(mut self, rows: usize) -> Self {
        Arc::get_mut(&mut self.0).into_iter().for_each(|plan| plan.max_batch_rows = rows);
        self
    }

    /// The columns of its batches.
    pub fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    /// Reads the footer and the deletion vector, and finds the row groups that are needed.
    pub async fn open(&self, read: FileRead) -> Result<OpenFile> {
        OpenFile::open(self.0.clone(), read).await
    }

    /// Like [`Self::open`], for a file that another reader has opened. Its footer is not read again.
    pub async fn reopen(&self, opened: &OpenFile, rows: Rows) -> Result<OpenFile> {
        let read = FileRead { file: opened.file().clone(), rows };
        OpenFile::open_with(self.0.clone(), read, Some(opened.footer.clone())).await
    }

    /// Opens `reads` several at a time, and gives what `then` makes of each file, in their order.
    ///
    /// For a local file, `then` runs on the thread that parsed the footer, where that is much cheaper
    /// to drop. The streams that it returns must not have been polled.
    pub fn open_all<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        reads: impl Stream<Item = Result<FileRead>> + Send + 'static,
        then: impl Fn(OpenFile) -> F + Clone + Send + Sync + 'static,
    ) -> TryStream<T> {
        let plan = self.0.clone();
        if plan.storage.is_local() {
            return small_files::open_all(plan, reads.boxed(), then);
        }
        let opening = reads.map_ok(move |read| spawn(OpenFile::open(plan.clone(), read)));
        // Many remote files are opened ahead, and what `then` makes of each may be large.
        opening.try_buffered(self.0.storage.concurrency()).and_then(then).boxed()
    }

    /// The row groups of each of `reads`, in their order.
    pub fn row_groups(
        &self,
        reads: impl Stream<Item = Result<FileRead>> + Send + 'static,
    ) -> TryStream<Vec<RowGroupRead>> {
        self.open_all(reads.boxed(), |file| future::ok(file.row_groups()))
    }

    /// The rows of all `reads` in no order, decoded on every core.
    pub fn read_all(
        &self,
        reads: impl Stream<Item = Result<FileRead>> + Send + 'static,
    ) -> TryStream<RecordBatch> {
        let row_groups = self.row_groups(reads).map_ok(|groups| stream::iter(groups).map(Ok));
        interleave(Admission::of_streams(self.runtime(), row_groups.try_flatten()), self.width())
    }

    /// The rows of one file, in its order.
    pub fn read_in_order(&self, read: FileRead) -> TryStream<RecordBatch> {
        let plan = self.0.clone();
        deferred(async move { Ok(OpenFile::open(plan, read).await?.batches()) })
    }

    /// How many row groups to read at once, if memory allows.
    pub fn width(&self) -> usize {
        /// Whole row groups that are downloaded while others are decoded.
        const DOWNLOADS_AHEAD: usize = 3;
        // Downloads of a few columns are small, and mostly wait for their first byte.
        let narrowness = self.0.config.schema().fields.len() / self.0.output.len().max(1);
        let ahead = DOWNLOADS_AHEAD * narrowness.clamp(1, 5);
        // On a local disk, one more keeps a core busy while the next row group is being prepared.
        self.runtime().threads() + if self.0.storage.is_local() { 1 } else { ahead }
    }

    /// The runtime that it decodes on.
    pub fn runtime(&self) -> &Runtime {
        self.0.storage.runtime()
    }
}

fn schema_of(config: &TableConfiguration, columns: &[ReadColumn]) -> SchemaRef {
    let fields = columns.iter().map(|column| column.field(config).to_arrow());
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
