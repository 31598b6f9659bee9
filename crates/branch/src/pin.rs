//! Pinning a state, so that vacuum and log clean-up cannot take it away.

use arrow::buffer::BooleanBuffer;
use prodelta_core::tasks::TryStream;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::actions::{Action, AppTransaction, DomainMetadata, FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::TableConfiguration;
use prodelta_refs::{CommitId, Lineage, Pin, RefStore};
use prodelta_snapshot::Snapshot;
use prodelta_write::maintenance::free_kept_files;
use prodelta_write::write_standalone_checkpoint;

use crate::keep::Keeper;

/// Lists of files, each with its live rows.
pub(crate) type Files = TryStream<(FileList, BooleanBuffer)>;

pub(crate) fn files_of(state: &Snapshot) -> Files {
    state.replay(FileKind::Add, Detail::Everything, |list, rows| Ok((list.clone(), rows)))
}

/// What a checkpoint has besides files, as lines of JSON.
pub(crate) fn table_actions<'a>(
    config: &'a TableConfiguration,
    transactions: impl Iterator<Item = &'a AppTransaction>,
    domains: impl Iterator<Item = &'a DomainMetadata>,
) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    [Action::Protocol(config.protocol()), Action::MetaData(config.metadata())]
        .into_iter()
        .chain(transactions.map(Action::Txn))
        .chain(domains.map(Action::DomainMetadata))
        .try_for_each(|action| action.write_line(&mut lines))?;
    Ok(lines)
}

/// Pins `state` for `holder`, or fails if vacuum has deleted one of its files. After a failure, the
/// caller must call [`roll_back`].
///
/// Returns the state with the paths that the pin protects.
pub(crate) async fn pin(state: &Snapshot, id: &str, holder: &str, kept: bool) -> Result<Snapshot> {
    pin_copy(state, state, id, holder, kept).await
}

/// Releases a pin whose operation failed with `error`, or else leaves that to vacuum.
pub(crate) async fn roll_back(refs: &RefStore, id: &str, error: &Error) {
    // If writing the pin's record failed, that write may still land. The record would then need its
    // checkpoint, so the checkpoint stays.
    let is_on_its_way = error.file().is_some_and(|file| file.ends_with(&format!("{id}.json")));
    let _released = if is_on_its_way { refs.unpublish(id).await } else { refs.release(id).await };
    let _or_left_to_vacuum = free_kept_files(refs).await;
}

/// Like [`pin`], but pins the files of `copy`, which has the same version and rows as `state`.
pub(crate) async fn pin_copy(
    state: &Snapshot,
    copy: &Snapshot,
    id: &str,
    holder: &str,
    kept: bool,
) -> Result<Snapshot> {
    let refs = RefStore::of(state.log());
    let (transactions, domains) = futures::try_join!(state.transactions(), state.domains())?;
    let actions = table_actions(state.config(), transactions.values(), domains.values())?;
    let keeper = if kept { Keeper::new(copy.log(), id).await? } else { None };
    let files = keeper.clone().map_or_else(|| files_of(copy), |keeper| keeper.files(copy));
    let file = refs.pin_checkpoint(id)?;
    let pin = Pin {
        size: write_standalone_checkpoint(file, state.config(), &actions, files).await?,
        id: id.to_owned(),
        holder: holder.to_owned(),
        state: CommitId::of(state),
        lineage: Lineage::of(state).await?,
        home: RefStore::name_of(copy.storage()),
        kept,
    };
    let Some(keeper) = keeper else {
        refs.publish(&pin).await?;
        return refs.check_kept(copy).await.map(|()| copy.clone());
    };
    // Create the files before publishing: a merge may take any published pin as its base.
    let pinned = refs.pinned(&pin).await?;
    keeper.make_files(&pinned).await.map_err(explain_lost_file)?;
    refs.publish(&pin).await?;
    match refs.check_kept(&pinned).await {
        // A kept file shared with another pin may have been freed before this pin was published.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            keeper.replace_missing(&pinned).await.map_err(explain_lost_file)?;
            refs.check_kept(&pinned).await?;
        }
        checked => checked?,
    }
    Ok(pinned)
}

fn explain_lost_file(error: Error) -> Error {
    match error.file().filter(|_| error.kind() == ErrorKind::NotFound) {
        Some(file) => Error::not_found("a file of this state is gone")
            .with_file(file)
            .with_hint("Vacuum deletes the files that only old versions use. Take a newer one.")
            .with_source(error),
        None => error,
    }
}
