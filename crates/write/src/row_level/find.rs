//! Finding the rows that an operation touches, from as few columns as possible.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Storage;
use prodelta_core::tasks::TryStream;
use prodelta_core::{Admission, Error, Result};
use prodelta_expr::BoundExpr;
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, OpenFile, ReadColumn, RowReader};
use roaring::RoaringTreemap;

/// A live file of the table.
#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) file: DataFile,
    /// The number of rows in the Parquet file, deleted ones included.
    pub(crate) num_rows: u64,
    /// The positions that the file's deletion vector masks.
    pub(crate) deleted: Arc<RoaringTreemap>,
}

impl Target {
    fn of(open: &OpenFile) -> Self {
        Self {
            file: open.file().clone(),
            num_rows: open.num_rows(),
            deleted: open.listed_rows().clone(),
        }
    }
}

/// The rows of one file that an operation touches.
#[derive(Debug, Default)]
pub(crate) struct TouchedRows {
    pub(crate) positions: RoaringTreemap,
    /// In a merge, each row's *partner*: the index of its matching source row. In position order.
    pub(crate) partners: Vec<u32>,
}

impl TouchedRows {
    /// The rows at `positions`, which ascend.
    pub(crate) fn at(positions: impl IntoIterator<Item = i64>) -> Result<Self> {
        let positions =
            RoaringTreemap::from_sorted_iter(positions.into_iter().map(i64::cast_unsigned));
        let positions = positions.map_err(|_| Error::internal("rows were read out of order"))?;
        Ok(Self { positions, partners: Vec::new() })
    }

    fn append(&mut self, later: Self) {
        self.positions |= later.positions;
        self.partners.extend(later.partners);
    }
}

/// A file together with its [`TouchedRows`].
#[derive(Debug)]
pub(crate) struct Found {
    pub(crate) target: Arc<Target>,
    pub(crate) positions: Arc<RoaringTreemap>,
    pub(crate) partners: Vec<u32>,
    /// The file, if the search has opened it.
    pub(crate) opened: Option<OpenFile>,
}

impl Found {
    /// Every live row of `file`. It is opened only if it has a deletion vector or no row count.
    pub(super) async fn whole(reader: RowReader, file: DataFile) -> Result<Self> {
        let target = match (file.num_records(), &file.deletion_vector) {
            (Some(num_rows), None) => Target { file, num_rows, deleted: Arc::default() },
            _ => Target::of(&reader.open(FileRead::live(file)).await?),
        };
        let mut positions = RoaringTreemap::new();
        positions.insert_range(0..target.num_rows);
        positions -= &*target.deleted;
        Ok(Self {
            target: Arc::new(target),
            positions: Arc::new(positions),
            partners: Vec::new(),
            opened: None,
        })
    }

    /// The partners of the rows at `positions`, which must be a contiguous run of the found rows.
    pub(crate) fn partners_of(&self, positions: &[i64]) -> UInt32Array {
        let rank = |first: &i64| self.positions.rank(first.cast_unsigned()).saturating_sub(1);
        let start = positions.first().map_or(0, rank) as usize;
        self.partners[start..start + positions.len()].to_vec().into()
    }
}

/// The last column of `batch`, which must be [`ReadColumn::Position`].
pub(crate) fn positions(batch: &RecordBatch) -> &[i64] {
    batch.columns().last().map_or(&[], |column| column.as_primitive::<Int64Type>().values())
}

/// The live rows of `files` for which `predicate` is true.
pub(crate) fn find_where(
    storage: &Storage,
    config: &Arc<TableConfiguration>,
    files: Vec<DataFile>,
    predicate: BoundExpr,
) -> TryStream<Found> {
    let reader = RowReader::new(storage, config, vec![ReadColumn::Position], Some(predicate));
    find(&reader, files, |batch| TouchedRows::at(positions(batch).iter().copied()))
}

/// Runs `search` on the rows that `reader` reads from `files`. Yields each file with touched rows.
pub(crate) fn find(
    reader: &RowReader,
    files: Vec<DataFile>,
    search: impl Fn(&RecordBatch) -> Result<TouchedRows> + Send + Sync + 'static,
) -> TryStream<Found> {
    let search = Arc::new(search);
    let reads = stream::iter(files).map(|file| Ok(FileRead::live(file)));
    let opened = reader.open_all(reads, future::ok);
    let row_groups = opened.map_ok(|open| {
        let row_groups = open.row_groups();
        let count = row_groups.len();
        stream::iter(row_groups.into_iter().enumerate()).map(move |(index, (bytes, batches))| {
            // Only a file's last row group carries the file, which signals that it is done.
            Ok::<_, Error>((bytes, (batches, (index + 1 == count).then(|| open.clone()))))
        })
    });
    let runtime = reader.runtime().clone();
    let admitted = Admission::of_each(&runtime, row_groups.try_flatten());
    let searches = admitted.map_ok(move |(admission, (mut batches, finished))| {
        let search = search.clone();
        runtime.eagerly(async move {
            let (mut touched, _memory) = (TouchedRows::default(), admission);
            while let Some(batch) = batches.try_next().await? {
                touched.append(search(&batch)?);
            }
            Ok((touched, finished))
        })
    });
    let mut so_far = TouchedRows::default();
    let found = searches.try_buffered(reader.width() + 1);
    let found = found.try_filter_map(move |(touched, finished)| {
        so_far.append(touched);
        future::ok(finished.filter(|_| !so_far.positions.is_empty()).map(|open| {
            let TouchedRows { positions, partners } = std::mem::take(&mut so_far);
            let target = Arc::new(Target::of(&open));
            Found { target, positions: Arc::new(positions), partners, opened: Some(open) }
        }))
    });
    found.boxed()
}
