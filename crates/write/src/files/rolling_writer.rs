//! Putting encoded row groups into files, and the files into the store.

use std::sync::Arc;

use prodelta_core::Result;
use prodelta_core::storage::{NewFile, encode_path};
use prodelta_core::tasks::compute;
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
    open: Option<OpenFile>,
}

struct OpenFile {
    path: String,
    parquet: FileEncoder,
    stored: NewFile,
}

impl RollingWriter {
    pub(super) fn new(shared: &Arc<WriterState>, partition: StringPairs) -> Self {
        Self { shared: shared.clone(), partition, finished: Vec::new(), open: None }
    }

    pub(super) async fn append(mut self, row_group: Vec<Chunk>) -> Result<Self> {
        let mut file = self.open.take().map_or_else(|| self.start(), Ok)?;
        let appended = compute(move || file.parquet.append(row_group).map(|bytes| (bytes, file)));
        let (bytes, mut file) = appended.await?;
        file.stored = file.stored.push(bytes).await?;
        if file.parquet.size() >= self.shared.format.target_size {
            return self.complete(file).await;
        }
        Ok(Self { open: Some(file), ..self })
    }

    pub(super) async fn finish(mut self) -> Result<Vec<DataFile>> {
        match self.open.take() {
            Some(file) => Ok(self.complete(file).await?.finished),
            None => Ok(self.finished),
        }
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

    async fn complete(mut self, mut file: OpenFile) -> Result<Self> {
        let WriterState { storage, format, .. } = &*self.shared;
        let (footer, rest) = file.parquet.finish()?;
        file.stored.finish(rest).await?;
        let is_data = format.content != Content::Changes;
        self.finished.push(DataFile {
            path: encode_path(&file.path),
            partition_values: self.partition.clone(),
            size: file.parquet.size(),
            time_ms: storage.context().now_ms(),
            stats: is_data.then(|| format.statistics.of_footer(&footer)),
            ..DataFile::default()
        });
        Ok(self)
    }
}
