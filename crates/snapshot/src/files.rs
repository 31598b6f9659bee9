//! The data files of a state: listing, pruning and counting them.

use std::collections::BTreeMap;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prodelta_core::storage::{Location, Storage};
use prodelta_core::tasks::TryStream;
use prodelta_core::{Error, Result};
use prodelta_expr::{BoundExpr, Expr};
use prodelta_log::actions::{DataFile, FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::checksum::Totals;
use roaring::RoaringTreemap;

use crate::Snapshot;
use crate::columns::bind_filter;
use crate::skipping::{FileFilter, row_counts};

/// A live data file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct FileEntry {
    /// As the log spells it: a URI, most often relative to the table.
    pub path: String,
    /// The size in bytes.
    pub size: u64,
    /// The live rows, if the file has statistics.
    pub num_rows: Option<u64>,
    /// The rows that its deletion vector masks.
    pub num_deleted_rows: u64,
    /// The value of each partition column, as text.
    pub partition_values: BTreeMap<String, Option<String>>,
    add: DataFile,
    storage: Storage,
}

impl FileEntry {
    /// Its statistics as JSON, by physical column name (PROTOCOL.md, "Per-file Statistics"). They
    /// cover the deleted rows too.
    pub fn statistics(&self) -> Option<&str> {
        self.add.stats.as_deref()
    }

    /// What its writer noted of it, in the log's order.
    pub fn tags(&self) -> &[(String, Option<String>)] {
        &self.add.tags
    }

    /// Where the file is. Fails if the log points outside the table's store and the allowed paths.
    pub fn location(&self) -> Result<Location> {
        self.storage.resolve(&self.add.path)
    }

    /// The positions of the rows that a reader must leave out, counted from the file's first.
    pub async fn deleted_rows(&self) -> Result<RoaringTreemap> {
        match &self.add.deletion_vector {
            Some(vector) => vector.read(&self.storage).await,
            None => Ok(RoaringTreemap::new()),
        }
    }

    /// The `add` action that made it live.
    pub fn action(&self) -> &DataFile {
        &self.add
    }
}

impl PartialEq for FileEntry {
    fn eq(&self, other: &Self) -> bool {
        let facts = |file: &Self| (file.size, file.num_rows, file.num_deleted_rows);
        (&self.path, &self.partition_values) == (&other.path, &other.partition_values)
            && facts(self) == facts(other)
    }
}

/// Sums over the live files of a state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The data files.
    pub num_files: u64,
    /// Their size in bytes.
    pub size: u64,
    /// The live rows, if every file has statistics.
    pub num_rows: Option<u64>,
    /// The files that have a deletion vector.
    pub num_deletion_vectors: u64,
    /// The rows that deletion vectors mask.
    pub num_deleted_rows: u64,
}

impl Snapshot {
    /// Counts the files, bytes and rows. No data file is opened.
    pub async fn summary(&self) -> Result<Summary> {
        let mut lists = self.replay(FileKind::Add, Detail::Statistics(Vec::new()), |list, rows| {
            let counts = row_counts(list)?;
            let records = rows.set_indices().try_fold(0_u64, |sum, row| {
                let count = counts.is_valid(row).then(|| counts.value(row))?;
                sum.checked_add(count.try_into().ok()?)
            });
            Ok((Totals::of(list, &rows), records))
        });
        let (mut totals, mut rows) = (Totals::default(), Some(0_u64));
        while let Some((more, records)) = lists.try_next().await? {
            totals += more;
            rows = rows.zip(records).and_then(|(rows, records)| rows.checked_add(records));
        }
        Ok(Summary {
            num_files: totals.files,
            size: totals.bytes,
            num_rows: rows.and_then(|rows| rows.checked_sub(totals.deleted_rows)),
            num_deletion_vectors: totals.deletion_vectors,
            num_deleted_rows: totals.deleted_rows,
        })
    }

    /// The live files, in no order.
    pub fn files(&self) -> BoxStream<'static, Result<FileEntry>> {
        self.entries(None)
    }

    /// The live files that may hold rows for which `filter` is true, in no order.
    pub fn files_matching(
        &self,
        filter: impl Into<Expr>,
    ) -> Result<BoxStream<'static, Result<FileEntry>>> {
        let now_ms = self.storage().context().now_ms();
        let filter = bind_filter(self.config(), &filter.into(), now_ms);
        Ok(self.entries(Some(&filter.map_err(self.with_context())?)))
    }

    fn entries(&self, filter: Option<&BoundExpr>) -> TryStream<FileEntry> {
        let (config, storage) = (self.config().clone(), self.storage().clone());
        let entries = self.data_files(filter, Detail::Everything).map_ok(move |file| {
            let values = config.partition_columns().iter().map(|&column| {
                let field = &config.schema().fields[column];
                let value = file.partition_value(field.physical_name(config.mapping()));
                (field.name.clone(), value.map(str::to_owned))
            });
            FileEntry {
                size: file.size,
                num_rows: file.num_live(),
                num_deleted_rows: file.num_deleted(),
                partition_values: values.collect(),
                path: file.path.clone(),
                add: file,
                storage: storage.clone(),
            }
        });
        entries.boxed()
    }

    /// The live files that may hold rows for which `filter` is true, with at least `detail`.
    #[doc(hidden)]
    pub fn data_files(&self, filter: Option<&BoundExpr>, detail: Detail) -> TryStream<DataFile> {
        let filter = filter.map(|filter| FileFilter::new(self.config(), filter));
        let detail = detail.and(filter.as_ref().map_or(Detail::NoStatistics, FileFilter::detail));
        let select = move |list: &FileList| match &filter {
            Some(filter) => filter.may_match(list),
            None => Ok(BooleanBuffer::new_set(list.len())),
        };
        let lists = self.replay_where(FileKind::Add, detail, select, |list, rows| {
            let (list, rows) = (list.clone(), rows.set_indices().collect::<Vec<_>>());
            Ok(stream::iter(rows).map(move |row| Ok::<_, Error>(list.get(row))))
        });
        lists.try_flatten().boxed()
    }
}
