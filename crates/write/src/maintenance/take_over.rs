//! Replacing a table's rows with those of a snapshot of another log, such as a branch's.
//!
//! Files that both share stay. The others are copied or rewritten into the table's folder, so that
//! the table never depends on the other log's files.

use std::collections::HashMap;
use std::mem::replace;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::storage::{Location, Storage, encode_path};
use prodelta_log::actions::{DataFile, Metadata};
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::deletion_vector::DeletionVectorFile;
use prodelta_log::protocol::Feature;
use prodelta_refs::original_of;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader};

use crate::files::Content;
use crate::transaction::{ROW_TRACKING_DOMAIN, TransactionState, VECTOR_FILE_BYTES};

/// Identifies a file's deletion vector, even across logs that spell its path differently.
#[derive(PartialEq)]
enum DeletionVectorId {
    None,
    Inline(String),
    Stored(Location, Option<u32>),
}

impl DeletionVectorId {
    fn of(file: &DataFile, storage: &Storage) -> Result<Self> {
        let Some(vector) = &file.deletion_vector else { return Ok(Self::None) };
        Ok(match vector.location(storage)? {
            Some(location) => Self::Stored(original_of(storage, location), vector.offset),
            None => Self::Inline(vector.path_or_inline_dv.clone()),
        })
    }
}

/// Whether two snapshots, even of different logs, have the same files and deletion vectors.
pub async fn have_same_files(a: &Snapshot, b: &Snapshot) -> Result<bool> {
    let masks = async |state: &Snapshot| -> Result<HashMap<Location, DeletionVectorId>> {
        let storage = state.storage().clone();
        let placed = state.data_files(None, Detail::NoStatistics).map(move |file| {
            let file = file?;
            Ok((
                original_of(&storage, storage.resolve(&file.path)?),
                DeletionVectorId::of(&file, &storage)?,
            ))
        });
        placed.try_collect().await
    };
    Ok(masks(a).await? == masks(b).await?)
}

/// Creates the table as a copy of `state`, which is of one of its branches.
pub async fn copy_table(transaction: &mut TransactionState, state: &Snapshot) -> Result<()> {
    transaction.require_free_folder().await?;
    let (config, context) = (state.config(), transaction.context());
    let (id, created_time) = (context.new_id().to_string(), Some(context.now_ms()));
    let mut metadata = Metadata { id, created_time, ..config.metadata().clone() };
    // These speak of the versions of the other log.
    for key in [
        property::IN_COMMIT_TIMESTAMPS_VERSION,
        property::IN_COMMIT_TIMESTAMPS_TIME,
        property::PROTECTED_BEFORE,
    ] {
        metadata.configuration.remove(key);
    }
    let mut protocol = config.protocol().without(Feature::BRANCH);
    protocol.add_all(&transaction.place_features);
    transaction.update_metadata(TableConfiguration::new(protocol, metadata)?);
    for (name, domain) in state.domains().await? {
        if name != ROW_TRACKING_DOMAIN && !name.starts_with("prodelta.") {
            transaction.set_domain(domain);
        }
    }
    take_files(transaction, state).await
}

/// Makes the files of `state` the table's live files. The transaction's configuration must have the
/// columns of `state` already.
pub(super) async fn take_files(transaction: &mut TransactionState, state: &Snapshot) -> Result<()> {
    let (ours, theirs) = (transaction.storage().clone(), state.storage());
    let numbers_rows = transaction.config()?.assigns_row_ids();
    let live = transaction.read_files(None).await?.into_iter();
    let live = live.map(|file| Ok((original_of(&ours, ours.resolve(&file.path)?), file)));
    let mut unwanted: HashMap<Location, DataFile> = live.collect::<Result<_>>()?;
    let [mut removed, mut added, mut foreign, mut unnumbered] = [const { Vec::new() }; 4];
    let mut wanted = state.data_files(None, Detail::Everything);
    while let Some(file) = wanted.try_next().await? {
        match unwanted.remove(&original_of(&ours, theirs.resolve(&file.path)?)) {
            None => foreign.push(file),
            Some(live)
                if DeletionVectorId::of(&live, &ours)? != DeletionVectorId::of(&file, theirs)? =>
            {
                let DataFile { deletion_vector, stats, .. } = file;
                added.push(DataFile { deletion_vector, stats, ..live.clone() });
                removed.push(live);
            }
            Some(live) if numbers_rows && live.base_row_id.is_none() => unnumbered.push(live),
            Some(_) => {}
        }
    }
    removed.extend(unwanted.into_values());
    removed.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    transaction.metric("numRemovedFiles", removed.len() as u64);
    removed.into_iter().try_for_each(|file| transaction.remove(file, true))?;

    if numbers_rows {
        // Rewrite rather than copy: a copy would keep the other log's row IDs, which this log may
        // have given to other rows.
        added.extend(rewrite(transaction, state, foreign).await?);
        for file in super::with_row_counts(transaction, unnumbered).await? {
            transaction.amend(file);
        }
        added = super::with_row_counts(transaction, added).await?;
    } else {
        added.extend(copy(transaction, theirs, foreign).await?);
    }
    bring_vectors(transaction, theirs, &mut added).await?;
    transaction.metric("numAddedFiles", added.len() as u64);
    added.into_iter().for_each(|file| transaction.add(file, true));
    Ok(())
}

async fn copy(
    transaction: &TransactionState,
    theirs: &Storage,
    files: Vec<DataFile>,
) -> Result<Vec<DataFile>> {
    let depth = transaction.config()?.partition_columns().len();
    let copies = stream::iter(files).map(|file| async move {
        let original = theirs.resolve(&file.path)?;
        let folders = original.path().as_ref().rsplit('/').skip(1).take(depth);
        let partition = folders.take_while(|folder| folder.contains('='));
        let name = format!("part-{}.parquet", transaction.context().new_id());
        let path = partition.fold(name, |path, folder| format!("{folder}/{path}"));
        original.copy_to(&transaction.new_file(&path)?).await?;
        Ok(DataFile {
            path: encode_path(&path),
            time_ms: transaction.context().now_ms(),
            base_row_id: None,
            default_row_commit_version: None,
            ..file
        })
    });
    // No early return on an error: cleanup would miss a copy that is still in flight.
    let copies: Vec<_> = copies.buffered(theirs.concurrency()).boxed().collect().await;
    copies.into_iter().collect()
}

async fn rewrite(
    transaction: &TransactionState,
    state: &Snapshot,
    files: Vec<DataFile>,
) -> Result<Vec<DataFile>> {
    let config = transaction.config()?;
    let columns = (0..config.schema().fields.len()).map(ReadColumn::Table).collect();
    let reader = RowReader::new(state.storage(), config, columns, None);
    let mut batches = reader.read_all(stream::iter(files).map(|file| Ok(FileRead::live(file))));
    let mut writer = transaction.file_writer(Content::NewRows)?;
    while let Some(rows) = batches.try_next().await? {
        writer.push(rows).await?;
    }
    writer.finish().await
}

/// Copies the deletion vectors of `files` from the other log's folder into the table's.
async fn bring_vectors(
    transaction: &TransactionState,
    theirs: &Storage,
    files: &mut [DataFile],
) -> Result<()> {
    let wanted: Vec<_> = files.iter().filter_map(|file| file.deletion_vector.clone()).collect();
    let mut left = wanted.len();
    let reads = stream::iter(wanted).map(|vector| async move { vector.read(theirs).await });
    let mut bitmaps = reads.buffered(theirs.concurrency()).boxed();
    let start = || DeletionVectorFile::new(transaction.context().new_id());
    let mut vectors = start();
    for file in files {
        let Some(vector) = &mut file.deletion_vector else { continue };
        *vector = vectors.push(bitmaps.try_next().await?.unwrap_or_default())?;
        left -= 1;
        if vectors.size() >= VECTOR_FILE_BYTES || left == 0 {
            let (path, bytes) = replace(&mut vectors, start()).finish();
            transaction.new_file(&path)?.write(bytes).await?;
        }
    }
    Ok(())
}
