//! Reading a checkpoint: classic, multi-part or V2, as JSON or Parquet, with or without sidecars.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::RowSelection;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use crate::actions::{ActionParser, Actions, FileKind, FileList};
use crate::listing::{CheckpointFiles, SIDECAR_FOLDER};
use crate::parquet_file::{ParquetFile, Strings};
use crate::storage::{Location, Storage, encode_path};
use crate::tasks::{TryStream, compute, deferred, interleave, pump};
use crate::{Error, Result, Version};

const FILES_PER_LIST: usize = 4096;

/// The actions besides files, each with a field that it always has.
const TABLE_ACTIONS: [[&str; 2]; 4] = [
    ["protocol", "minReaderVersion"],
    ["metaData", "id"],
    ["txn", "appId"],
    ["domainMetadata", "domain"],
];
const SIDECAR_ACTION: [[&str; 2]; 1] = [["sidecar", "path"]];

/// How much of each file action a job needs. The rest of a checkpoint is never read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Detail {
    /// Enough to read the file.
    NoStatistics,
    /// Also the row count, and the statistics of these columns, given as physical paths.
    Statistics(Vec<Vec<String>>),
    /// Enough to write the action again.
    Everything,
}

/// A checkpoint whose files have been opened.
#[derive(Debug, Clone)]
pub struct Checkpoint {
    storage: Storage,
    version: Version,
    json: Option<Arc<Actions>>,
    parts: Vec<ParquetFile>,
    sidecars: Vec<(Location, u64)>,
}

impl Checkpoint {
    pub async fn open(storage: &Storage, files: &CheckpointFiles) -> Result<Self> {
        let (mut json, mut opening) = (None, Vec::new());
        for (path, size) in &files.files {
            let location = storage.file(path)?;
            if path.ends_with(".json") {
                let fetched = location.fetch().await?;
                let parsed = compute(|| Actions::parse(&fetched.read()?)).await;
                json = Some(Arc::new(parsed.map_err(location.blame())?));
            } else {
                opening.push(ParquetFile::open(location, *size, Strings::Packed));
            }
        }
        let parts = stream::iter(opening).buffered(storage.concurrency()).try_collect().await?;
        let mut checkpoint = Self {
            storage: storage.clone(),
            version: files.version,
            json,
            parts,
            sidecars: vec![],
        };
        for sidecar in &checkpoint.other_actions(&SIDECAR_ACTION).await?.sidecars {
            // Sidecars always lie in their folder, even where a moved table's path says otherwise.
            let name = sidecar.path.rsplit('/').next().unwrap_or_default();
            let location = storage.resolve(&format!("{}/{name}", encode_path(SIDECAR_FOLDER)))?;
            checkpoint.sidecars.push((location, sidecar.size_in_bytes));
        }
        Ok(checkpoint)
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn sidecars(&self) -> impl Iterator<Item = &Location> {
        self.sidecars.iter().map(|(location, _)| location)
    }

    /// The protocol, metadata, application transactions and domains.
    pub async fn table_actions(&self) -> Result<Arc<Actions>> {
        self.other_actions(&TABLE_ACTIONS).await
    }

    /// Lists that hold every action of `kind`, and maybe others, in no order.
    pub fn files(&self, kind: FileKind, detail: Detail) -> TryStream<FileList> {
        let inline = self.json.iter().flat_map(|actions| actions.files.clone()).map(Ok);
        let inline = stream::iter(inline.collect::<Vec<_>>());
        let sidecars = stream::iter(self.sidecars.clone())
            .map(|(location, size)| ParquetFile::open(location, size, Strings::Packed))
            .buffered(self.storage.concurrency());
        let files = stream::iter(self.parts.clone()).map(Ok).chain(sidecars);
        let row_groups = files.map_ok(move |file| {
            let detail = detail.clone();
            stream::iter(0..file.metadata().num_row_groups()).map(move |row_group| {
                Ok::<_, Error>(read_files(file.clone(), row_group, kind, &detail))
            })
        });
        inline.chain(interleave(row_groups.try_flatten(), self.storage.context().threads)).boxed()
    }

    async fn other_actions(&self, wanted: &[[&str; 2]]) -> Result<Arc<Actions>> {
        if let Some(actions) = &self.json {
            return Ok(actions.clone());
        }
        let mut reads = Vec::new();
        for file in &self.parts {
            let row_groups = 0..file.metadata().num_row_groups();
            reads.extend(row_groups.map(|row_group| rare_rows_as_json(file, row_group, wanted)));
        }
        let mut lines = stream::iter(reads).buffered(self.storage.concurrency());
        let mut parser = ActionParser::default();
        while let Some((location, json)) = lines.try_next().await? {
            parser.push(&json).map_err(location.blame())?;
        }
        Ok(Arc::new(parser.finish()))
    }
}

/// Finds the few rows with `wanted` actions by one field each, and decodes only those in full.
async fn rare_rows_as_json<'a>(
    file: &'a ParquetFile,
    row_group: usize,
    wanted: &[[&str; 2]],
) -> Result<(&'a Location, Vec<u8>)> {
    let group = file.metadata().row_group(row_group);
    let probes =
        leaves(group, |path, chunk| wanted.iter().any(|w| path == w) && !is_all_null(chunk));
    if probes.is_empty() {
        return Ok((file.location(), Vec::new()));
    }
    let present = |action: &String| probes.iter().any(|&p| path_of(group.column(p))[0] == *action);
    let columns = leaves(group, |path, _| present(&path[0]));
    let probe = file.fetch(row_group, &probes, None).await?;
    let selection = compute(move || {
        let found = probe.batches(FILES_PER_LIST * 16).map(|batch| Ok(any_present(&batch?).into()));
        Ok(RowSelection::from_filters(&found.collect::<Result<Vec<_>>>()?))
    });
    let rows = file.fetch(row_group, &columns, Some(selection.await?)).await?;
    let json = compute(move || {
        let mut writer = arrow::json::LineDelimitedWriter::new(Vec::new());
        rows.batches(FILES_PER_LIST)
            .try_for_each(|batch| Ok::<_, Error>(writer.write(&batch?)?))?;
        Ok(writer.into_inner())
    });
    Ok((file.location(), json.await.map_err(Error::into_corrupt).map_err(file.location().blame())?))
}

fn any_present(batch: &RecordBatch) -> arrow::buffer::BooleanBuffer {
    use arrow::buffer::BooleanBuffer;
    let rows = batch.num_rows();
    batch.columns().iter().fold(BooleanBuffer::new_unset(rows), |found, column| {
        column.nulls().map_or_else(|| BooleanBuffer::new_set(rows), |valid| &found | valid.inner())
    })
}

fn read_files(
    file: ParquetFile,
    row_group: usize,
    kind: FileKind,
    detail: &Detail,
) -> TryStream<FileList> {
    let action = if kind == FileKind::Add { "add" } else { "remove" };
    let columns = file_leaves(file.metadata().row_group(row_group), action, detail);
    if columns.is_empty() {
        return stream::empty().boxed();
    }
    deferred(async move {
        let blame = file.location().blame::<Error>();
        let batches = file.fetch(row_group, &columns, None).await?.batches(FILES_PER_LIST);
        let lists = batches.map(move |batch| {
            let batch = batch?;
            let not_struct = || Error::corrupt(format!("the checkpoint's `{action}` is no struct"));
            let column = batch.column(0).as_struct_opt().ok_or_else(not_struct);
            column.and_then(|column| FileList::from_checkpoint(column, kind)).map_err(&blame)
        });
        Ok(pump(lists, 2))
    })
}

/// The leaves to read for `action`, or none if the row group has no such action.
fn file_leaves(group: &RowGroupMetaData, action: &str, detail: &Detail) -> Vec<usize> {
    let of_field = |field: &str| {
        leaves(group, |path, _| path[0] == action && path.get(1).is_some_and(|f| f == field))
    };
    let used = |field: &str| {
        let leaves = of_field(field);
        if leaves.iter().all(|&leaf| is_all_null(group.column(leaf))) { Vec::new() } else { leaves }
    };
    let nulls = |field| group.column(*of_field(field).first()?).statistics()?.null_count_opt();
    if used("path").is_empty() {
        return Vec::new();
    }
    let mut fields = vec!["path", "partitionValues", "size", "deletionVector", "baseRowId"];
    fields.extend(["defaultRowCommitVersion", "modificationTime", "deletionTimestamp"]);
    let mut chosen = Vec::new();
    match detail {
        Detail::NoStatistics => {}
        Detail::Statistics(columns) => {
            chosen = used("stats_parsed");
            chosen.retain(|&leaf| match &path_of(group.column(leaf))[2..] {
                [_] => true,
                [_, column @ ..] => columns.iter().any(|wanted| wanted == column),
                [] => false,
            });
            if chosen.is_empty() {
                fields.push("stats");
            }
        }
        Detail::Everything => {
            fields.extend(["dataChange", "stats", "tags", "clusteringProvider"]);
            if nulls("stats").is_none_or(|missing| Some(missing) != nulls("path")) {
                fields.push("stats_parsed");
            }
        }
    }
    chosen.extend(fields.into_iter().flat_map(used));
    chosen
}

fn leaves(
    group: &RowGroupMetaData,
    keep: impl Fn(&[String], &ColumnChunkMetaData) -> bool,
) -> Vec<usize> {
    let chunks = group.columns().iter().enumerate();
    chunks.filter(|(_, chunk)| keep(path_of(chunk), chunk)).map(|(leaf, _)| leaf).collect()
}

fn path_of(chunk: &ColumnChunkMetaData) -> &[String] {
    chunk.column_path().parts()
}

fn is_all_null(chunk: &ColumnChunkMetaData) -> bool {
    let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
    nulls.is_some_and(|nulls| nulls.cast_signed() == chunk.num_values())
}
