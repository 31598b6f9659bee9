//! Putting encoded row groups into files, and the files into the store.

use std::sync::Arc;

use prodelta_core::Result;
use prodelta_core::storage::{NewFile, encode_path};
use prodelta_core::tasks::{Task, compute, spawn};
use prodelta_log::actions::{DataFile, StringPairs};
use prodelta_parquet::{Chunk, FileEncoder};

use super::format::Content;
use super::partition::folders;
use super::shared::WriterState;

/// The files of one partition, of which the last may be open.
pub(super) struct RollingWriter {
    shared: Arc<WriterState>,
    partition: StringPairs,
    finished: Vec<DataFile>,
    /// The last full file, whose end is stored while the next begins.
    closing: Option<Task<DataFile>>,
    open: Option<OpenFile>,
}

struct OpenFile {
    path: String,
    parquet: FileEncoder,
    stored: NewFile,
}

impl RollingWriter {
    pub(super) fn new(shared: &Arc<WriterState>, partition: StringPairs) -> Self {
        Self { shared: shared.clone(), partition, finished: Vec::new(), closing: None, open: None }
    }

    pub(super) async fn append(mut self, row_group: Vec<Chunk>) -> Result<Self> {
        let mut file = self.open.take().map_or_else(|| self.start(), Ok)?;
        let appended = compute(move || file.parquet.append(row_group).map(|bytes| (bytes, file)));
        let (bytes, mut file) = appended.await?;
        file.stored = file.stored.push(bytes).await?;
        if file.parquet.size() >= self.shared.format.target_size {
            self.wait_for_closing().await?;
            let closing = spawn(file.complete(self.shared.clone(), self.partition.clone()));
            return Ok(Self { closing: Some(closing), ..self });
        }
        Ok(Self { open: Some(file), ..self })
    }

    pub(super) async fn finish(mut self) -> Result<Vec<DataFile>> {
        self.wait_for_closing().await?;
        if let Some(file) = self.open {
            self.finished.push(file.complete(self.shared, self.partition).await?);
        }
        Ok(self.finished)
    }

    async fn wait_for_closing(&mut self) -> Result<()> {
        if let Some(closing) = self.closing.take() {
            self.finished.push(closing.await?);
        }
        Ok(())
    }

    fn start(&self) -> Result<OpenFile> {
        let WriterState { storage, format, new_files, file_set, .. } = &*self.shared;
        let (root, stem) = match format.content {
            Content::Changes => ("_change_data/", "cdc"),
            _ => ("", "part"),
        };
        format.is_storable.clone()?;
        let extension = format.parquet.extension();
        let id = storage.context().new_id();
        let path = format!("{root}{}{stem}-{id}{extension}", folders(&self.partition));
        let location = storage.file(&path)?;
        new_files.note(&location);
        let parquet = format.parquet.start_file()?;
        Ok(OpenFile { path, parquet, stored: file_set.start(location) })
    }
}

impl OpenFile {
    async fn complete(
        mut self,
        shared: Arc<WriterState>,
        partition: StringPairs,
    ) -> Result<DataFile> {
        let WriterState { storage, format, .. } = &*shared;
        let (footer, rest) = self.parquet.finish()?;
        self.stored.finish(rest).await?;
        let is_data = format.content != Content::Changes;
        Ok(DataFile {
            path: encode_path(&self.path),
            partition_values: partition,
            size: self.parquet.size(),
            time_ms: storage.context().now_ms(),
            stats: is_data.then(|| format.statistics.of_footer(&footer)),
            ..DataFile::default()
        })
    }
}
