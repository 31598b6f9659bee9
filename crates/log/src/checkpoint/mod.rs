//! Checkpoints. All kinds are read: classic, multi-part or V2, as JSON or Parquet, with or without
//! sidecars.

mod file;
mod layout;
mod leaves;
mod rare_rows;
mod write;

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::storage::{Location, Storage};
use prodelta_core::tasks::{TryStream, compute, deferred, interleave};
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_parquet::{ParquetFile, Strings};

pub use self::layout::{CheckpointLayout, ParsedColumns, struct_of};
use self::leaves::ActionLeaves;
pub use self::leaves::Detail;
use self::rare_rows::{RareAction, SIDECARS, TABLE_ACTIONS};
pub use self::write::{CheckpointContent, write_checkpoint, write_standalone};
use crate::actions::{Actions, FileKind, FileList};
use crate::segment::{CheckpointFiles, SIDECAR_FOLDER};

const FILES_PER_LIST: usize = 4096;
const LISTS_AHEAD: usize = 2;

/// A checkpoint whose files have been opened.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    storage: Storage,
    version: Version,
    /// The content of a V2 checkpoint in JSON, which has no `parts`.
    json: Option<Arc<Actions>>,
    parts: Vec<ParquetFile>,
    sidecars: Vec<(Location, u64)>,
}

impl Checkpoint {
    /// Reads the footers of `files`, and the list of sidecars.
    pub async fn open(storage: &Storage, files: &CheckpointFiles) -> Result<Self> {
        let (mut json, mut opening) = (None, Vec::new());
        for (path, size) in &files.files {
            let location = storage.file(path)?;
            if path.ends_with(".json") {
                let fetched = location.fetch().await?;
                let parsed = compute(|| Actions::parse(&fetched.read()?)).await;
                json = Some(Arc::new(parsed.map_err(location.with_context())?));
            } else {
                opening.push(ParquetFile::open(location, *size, Strings::Packed));
            }
        }
        let mut checkpoint = Self {
            storage: storage.clone(),
            version: files.version,
            json,
            parts: stream::iter(opening).buffered(storage.concurrency()).try_collect().await?,
            sidecars: Vec::new(),
        };
        for sidecar in &checkpoint.rare_actions(SIDECARS).await?.sidecars {
            // Sidecars always lie in their folder, even where a moved table's path says otherwise.
            let name = sidecar.path.rsplit('/').next().unwrap_or_default();
            let location = storage.resolve(&format!("{SIDECAR_FOLDER}/{name}"))?;
            checkpoint.sidecars.push((location, sidecar.size_in_bytes));
        }
        Ok(checkpoint)
    }

    /// The version whose state it holds.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The sidecars of a V2 checkpoint.
    pub fn sidecars(&self) -> impl Iterator<Item = &Location> {
        self.sidecars.iter().map(|(location, _)| location)
    }

    /// The protocol, metadata, application transactions and domains.
    pub async fn table_actions(&self) -> Result<Arc<Actions>> {
        self.rare_actions(TABLE_ACTIONS).await
    }

    /// Lists that hold every action of `kind`, and maybe others, in no order.
    pub fn files(&self, kind: FileKind, detail: Detail) -> TryStream<FileList> {
        let inline = self.json.as_ref().map(|actions| actions.files.clone()).unwrap_or_default();
        let sidecars = stream::iter(self.sidecars.clone())
            .map(|(location, size)| ParquetFile::open(location, size, Strings::Packed))
            .buffered(self.storage.concurrency())
            .map_err(explain_missing_sidecar);
        let files = stream::iter(self.parts.clone()).map(Ok).chain(sidecars);
        let row_groups = files.map_ok(move |file| {
            let detail = detail.clone();
            stream::iter(0..file.metadata().num_row_groups()).map(move |row_group| {
                Ok::<_, Error>(read_files(file.clone(), row_group, kind, &detail))
            })
        });
        let stored = interleave(row_groups.try_flatten(), self.storage.runtime().threads());
        stream::iter(inline).map(Ok).chain(stored).boxed()
    }

    async fn rare_actions(&self, wanted: &'static [RareAction]) -> Result<Arc<Actions>> {
        if let Some(actions) = &self.json {
            return Ok(actions.clone());
        }
        let mut reads = Vec::new();
        for file in &self.parts {
            let row_groups = 0..file.metadata().num_row_groups();
            reads.extend(row_groups.map(|group| rare_rows::read(file.clone(), group, wanted)));
        }
        let mut found = stream::iter(reads).buffered(self.storage.concurrency());
        let mut all = Actions::default();
        while let Some(actions) = found.try_next().await? {
            all.protocol = actions.protocol.or(all.protocol);
            all.metadata = actions.metadata.or(all.metadata);
            all.transactions.extend(actions.transactions);
            all.domains.extend(actions.domains);
            all.sidecars.extend(actions.sidecars);
        }
        Ok(Arc::new(all))
    }
}

fn read_files(
    file: ParquetFile,
    row_group: usize,
    kind: FileKind,
    detail: &Detail,
) -> TryStream<FileList> {
    let action = if kind == FileKind::Add { "add" } else { "remove" };
    let group = file.metadata().row_group(row_group);
    let leaves = ActionLeaves { group, action }.of_files(detail);
    if leaves.is_empty() {
        return stream::empty().boxed();
    }
    let as_list = move |batch: RecordBatch| match batch.column(0).as_struct_opt() {
        Some(column) => FileList::from_checkpoint(column, kind),
        None => Err(Error::corrupt(format!("the checkpoint's `{action}` is no struct"))),
    };
    deferred(async move {
        let in_context = file.location().with_context::<Error>();
        let batches = file.fetch(row_group, &leaves, None).await?.batches(FILES_PER_LIST);
        let lists = batches.map(move |batch| batch.and_then(as_list).map_err(&in_context));
        Ok(file.location().runtime().pump(lists, LISTS_AHEAD))
    })
}

fn explain_missing_sidecar(error: Error) -> Error {
    match (error.kind(), error.file()) {
        (ErrorKind::NotFound, Some(file)) => {
            Error::not_found("a checkpoint's sidecar is missing").with_file(file).with_hint(
                "Unless this version has just expired, restore the file. If the commits before the \
                 checkpoint exist, delete that.",
            )
        }
        _ => error,
    }
}
