//! `RESTORE`: committing an earlier snapshot as the latest version.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_core::storage::{Location, link_all};
use prodelta_core::{Error, Field, Result, Schema};
use prodelta_log::actions::{DataFile, FileKey, Metadata};
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_refs::{CommitId, FileIntent, Ref, RefStore, TableHandle};
use prodelta_snapshot::Snapshot;

use super::originals::Originals;
use crate::configuration::{clustering_columns, clustering_domain};
use crate::transaction::{Operation, Request, TransactionState};

/// Commits the rows, schema and properties of an earlier state. Await it to run it.
///
/// History stays, so a restore can itself be undone. The protocol, application transactions and
/// the high-water marks of identity columns, row IDs and column IDs never go back.
#[derive(Debug, Clone)]
#[must_use = "nothing is restored until this is awaited"]
pub struct Restore {
    request: Request,
    state: Ref,
}

/// The work of `Table::restore`.
pub fn restore(table: &TableHandle, state: Ref) -> Restore {
    Restore { request: Request::new(table), state }
}

crate::awaitable!(Restore);

impl Operation for Restore {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        transaction.base()?;
        let target = self.request.table.at(&self.state).await?;
        transaction.name("RESTORE");
        transaction.parameter("version", target.version());
        if target.table_id() != transaction.base()?.table_id() {
            transaction.parameter("source", CommitId::of(&target).to_string());
        }
        restore_state(transaction, &target).await
    }
}

/// Makes `transaction` restore the rows and configuration of `target`, which may be a snapshot of
/// another branch.
pub async fn restore_state(transaction: &mut TransactionState, target: &Snapshot) -> Result<()> {
    let latest = transaction.base()?.clone();
    target.config().protocol().check_writable().map_err(target.with_context())?;
    let has_row_ids = |state: &Snapshot| state.config().protocol().has(Feature::ROW_TRACKING);
    // The high-water mark went with the feature, so new rows would get the IDs of restored ones.
    if has_row_ids(target) && !has_row_ids(&latest) && target.table_id() == latest.table_id() {
        return Err(Error::unsupported(
            "that version tracks rows, and the feature was dropped since",
        )
        .with_hint("Overwrite the table with that version's rows."));
    }
    transaction.update_metadata(restored_config(latest.config(), target.config())?);
    restore_clustering(transaction, &latest, target).await?;
    match target.table_id() == latest.table_id() {
        true => restore_files(transaction, target).await,
        false => super::take_over::take_files(transaction, target).await,
    }
}

async fn restore_files(transaction: &mut TransactionState, target: &Snapshot) -> Result<()> {
    let mut originals = Originals::of(transaction.storage());
    let wanted = target
        .data_files(None, Detail::Everything)
        .map(|file| originals.with_original_paths(file?));
    let wanted: Vec<DataFile> = wanted.try_collect().await?;
    let live = transaction.read_files(None).await?;
    let live_by_path: HashMap<&str, &DataFile> =
        live.iter().map(|f| (f.path.as_str(), f)).collect();
    let mut unwanted: HashMap<FileKey<'_>, &DataFile> =
        live.iter().map(|file| (FileKey::of(file), file)).collect();
    let mut returning = Vec::new();
    for file in &wanted {
        let renumbered =
            |live: &DataFile| file.base_row_id.is_some() && file.base_row_id != live.base_row_id;
        match unwanted.remove(&FileKey::of(file)) {
            Some(live) if renumbered(live) => transaction.amend(file.clone()),
            Some(_) => {}
            None => returning.push(with_row_ids(file, live_by_path.get(file.path.as_str()))),
        }
    }
    protect_from_vacuum(transaction, &returning, &originals)
        .await
        .map_err(target.with_context())?;

    let removed: Vec<_> = live.iter().filter(|f| unwanted.contains_key(&FileKey::of(f))).collect();
    transaction.metric("numRestoredFiles", returning.len() as u64);
    transaction.metric("restoredFilesSize", returning.iter().map(|file| file.size).sum());
    transaction.metric("numRemovedFiles", removed.len() as u64);
    transaction.metric("removedFilesSize", removed.iter().map(|file| file.size).sum());
    transaction.metric("numOfFilesAfterRestore", wanted.len() as u64);
    transaction.metric("tableSizeAfterRestore", wanted.iter().map(|file| file.size).sum());
    removed.into_iter().try_for_each(|file| transaction.remove(file.clone(), true))?;
    if transaction.config()?.assigns_row_ids() {
        returning = super::with_row_counts(transaction, returning).await?;
    }
    returning.into_iter().for_each(|file| transaction.add(file, true));
    Ok(())
}

/// `file` with its row IDs. If it predates row tracking, it takes those of its `live` entry.
fn with_row_ids(file: &DataFile, live: Option<&&DataFile>) -> DataFile {
    let numbered = live.filter(|_| file.base_row_id.is_none()).map_or(file, |live| live);
    DataFile {
        base_row_id: numbered.base_row_id,
        default_row_commit_version: numbered.default_row_commit_version,
        ..file.clone()
    }
}

/// Protects `files` from vacuum until the commit has landed, or fails if vacuum got there first. A
/// deleted file is recreated from a tag's kept file, if there is one.
async fn protect_from_vacuum(
    transaction: &mut TransactionState,
    files: &[DataFile],
    originals: &Originals,
) -> Result<()> {
    let (storage, mut needed, mut seen) =
        (transaction.storage().clone(), Vec::new(), HashSet::new());
    for file in files {
        needed.push(storage.resolve(&file.path)?);
        let vector = file.deletion_vector.as_ref().map(|vector| vector.location(&storage));
        needed.extend(vector.transpose()?.flatten().filter(|shared| seen.insert(shared.clone())));
    }
    if needed.is_empty() {
        return Ok(());
    }
    // Post our intent first, then read vacuum's. Vacuum does the same in its turn, so at least one
    // side sees the other. If both read first, each could miss the other's intent.
    transaction.withdraw_at_end(FileIntent::of_restore(transaction.log(), &needed).await?);
    let lost = |file: &Location, how: &str| {
        Error::not_found(format!("a file that the restored version needs {how}"))
            .with_file(file)
            .with_hint("Vacuum deletes the files that only old versions use. Restore a newer one.")
    };
    let pending_deletes = RefStore::of(transaction.log()).pending_deletes().await?;
    if let Some(file) = needed.iter().find(|file| pending_deletes.contains(file)) {
        return Err(lost(file, "is being deleted"));
    }
    let checks = stream::iter(needed).map(|file| async move {
        match (file.head().await?, originals.kept(&file)) {
            (Some(_), _) => Ok(None),
            (None, Some(kept)) => Ok(Some((kept.clone(), file))),
            (None, None) => Err(lost(&file, "is gone")),
        }
    });
    let gone = checks.buffer_unordered(storage.concurrency()).try_filter_map(future::ok);
    link_all(&storage, gone.boxed().try_collect().await?).await
}

async fn restore_clustering(
    transaction: &mut TransactionState,
    latest: &Snapshot,
    target: &Snapshot,
) -> Result<()> {
    if clustering_columns(latest).await? == clustering_columns(target).await? {
        return Ok(());
    }
    let none = clustering_domain(transaction.config()?, &[])?;
    let restored = target.domains().await?.remove(&none.domain);
    transaction.set_domain(restored.unwrap_or(none));
    Ok(())
}

fn restored_config(
    latest: &TableConfiguration,
    target: &TableConfiguration,
) -> Result<TableConfiguration> {
    let mut protocol = latest.protocol().clone();
    // A feature that `target` needs may have been dropped since.
    protocol.add_features_of(target.protocol());

    let mut metadata = Metadata { id: latest.metadata().id.clone(), ..target.metadata().clone() };
    let schema = with_identity_marks(target, latest);
    if schema != *target.schema() {
        metadata.schema_string = schema.to_json_string();
    }
    if target.metadata().id != metadata.id {
        // `target` is of another log. The files that stay store their row IDs and commit versions
        // under this log's column names, so those names must stay too.
        for key in [property::ROW_ID_COLUMN, property::ROW_VERSION_COLUMN] {
            metadata
                .configuration
                .extend(latest.property(key).map(|name| (key.into(), name.into())));
        }
        metadata.created_time = latest.metadata().created_time;
    }
    // It speaks of this log's history, which a restore does not undo.
    let key = property::PROTECTED_BEFORE;
    metadata.configuration.remove(key);
    metadata.configuration.extend(latest.property(key).map(|version| (key.into(), version.into())));
    let key = property::MAX_COLUMN_ID;
    let last_column_id = latest.integer(key)?.max(target.integer(key)?);
    if let Some(id) = last_column_id.filter(|_| target.mapping() != ColumnMapping::None) {
        metadata.configuration.insert(key.to_owned(), id.to_string());
    }
    TableConfiguration::new(protocol, metadata)
}

/// The schema of `target`, with each identity high-water mark advanced to that of `latest`, so that
/// no value is generated twice.
fn with_identity_marks(target: &TableConfiguration, latest: &TableConfiguration) -> Schema {
    let number = |field: &Field, key| field.metadata.get(key)?.as_i64();
    let mut schema = target.schema().clone();
    for field in &mut schema.fields {
        let Some(step) = number(field, keys::IDENTITY_STEP) else { continue };
        let name = field.physical_name(target.mapping());
        let mut later = latest.schema().fields.iter();
        let later = later.find(|other| other.physical_name(latest.mapping()) == name);
        let marks = later.into_iter().chain([&*field]);
        let marks = marks.filter_map(|field| number(field, keys::IDENTITY_HIGH_WATER_MARK));
        if let Some(furthest) = if step > 0 { marks.max() } else { marks.min() } {
            field.metadata.insert(keys::IDENTITY_HIGH_WATER_MARK.to_owned(), furthest.into());
        }
    }
    schema
}
