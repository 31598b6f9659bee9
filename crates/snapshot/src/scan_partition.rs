//! A scan in parts, for an engine that reads them side by side.

use std::cmp::Reverse;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::TryStream;
use prodelta_log::actions::DataFile;

use crate::read::{FileRead, RowReader};
use crate::{RowStream, Snapshot};

/// Some files of a [`Scan`](crate::Scan). It can be read any number of times.
#[derive(Debug, Clone)]
pub struct ScanPartition {
    snapshot: Snapshot,
    reader: RowReader,
    limit: Option<usize>,
    files: Vec<DataFile>,
    size: u64,
    num_rows: Option<u64>,
}

impl ScanPartition {
    pub(crate) fn empty(snapshot: Snapshot, reader: RowReader, limit: Option<usize>) -> Self {
        Self { snapshot, reader, limit, files: Vec::new(), size: 0, num_rows: Some(0) }
    }

    /// Up to `count` copies of this empty partition. Each file, largest first, goes to the smallest.
    pub(crate) async fn share_out(
        self,
        files: TryStream<DataFile>,
        count: usize,
    ) -> Result<Vec<Self>> {
        // A plan holds every file, and needs no more of its statistics than the rows.
        let counted = files.map_ok(|file| (file.num_live(), DataFile { stats: None, ..file }));
        let mut files: Vec<_> = counted.try_collect().await?;
        files.sort_by_key(|(_, file)| Reverse(file.size));
        let mut partitions = vec![self; count.min(files.len()).max(1)];
        for (rows, file) in files {
            if let Some(smallest) = partitions.iter_mut().min_by_key(|partition| partition.size) {
                smallest.size = smallest.size.saturating_add(file.size);
                smallest.num_rows = smallest.num_rows.zip(rows).and_then(|(a, b)| a.checked_add(b));
                smallest.files.push(file);
            }
        }
        Ok(partitions)
    }

    /// The columns of its rows.
    pub fn schema(&self) -> SchemaRef {
        self.reader.schema()
    }

    /// The number of its files.
    pub fn num_files(&self) -> usize {
        self.files.len()
    }

    /// The size of its files in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The live rows of its files, before any filter or limit, if every file has statistics.
    pub fn num_rows(&self) -> Option<u64> {
        self.num_rows
    }

    /// The rows, in no order.
    pub fn stream(&self) -> RowStream {
        let reads = stream::iter(self.files.clone()).map(|file| Ok(FileRead::live(file)));
        let batches = self.reader.read_all(reads).map_err(self.snapshot.with_context());
        RowStream::new(self.schema(), batches).limit(self.limit.unwrap_or(usize::MAX))
    }
}
