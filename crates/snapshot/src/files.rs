//! The data files of a state: listing, pruning and counting them.

use std::collections::BTreeMap;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prodelta_expr::{BoundExpr, Expr};
use prodelta_log::actions::{DataFile, FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::checksum::Totals;
use prodelta_log::tasks::TryStream;
use prodelta_log::{Error, Result};

use crate::Snapshot;
use crate::read::bind_filter;
use crate::skipping::{FileFilter, row_counts};

/// A live data file.
#[derive(Debug, Clone, PartialEq)]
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
        let filter = bind_filter(self.definition(), &filter.into(), now_ms);
        Ok(self.entries(Some(&filter.map_err(self.blame())?)))
    }

    fn entries(&self, filter: Option<&BoundExpr>) -> TryStream<FileEntry> {
        let definition = self.definition().clone();
        let entries = self.data_files(filter, Detail::Statistics(Vec::new())).map_ok(move |file| {
            let values = definition.partition_columns().iter().map(|&column| {
                let field = &definition.schema().fields[column];
                let value = file.partition_value(field.physical_name(definition.mapping()));
                (field.name.clone(), value.map(str::to_owned))
            });
            FileEntry {
                size: file.size,
                num_rows: file.num_live(),
                num_deleted_rows: file.num_deleted(),
                partition_values: values.collect(),
                path: file.path,
            }
        });
        entries.boxed()
    }

    /// The live files that may hold rows for which `filter` is true, with at least `detail`.
    #[doc(hidden)]
    pub fn data_files(&self, filter: Option<&BoundExpr>, detail: Detail) -> TryStream<DataFile> {
        let filter = filter.map(|filter| FileFilter::new(self.definition(), filter));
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
