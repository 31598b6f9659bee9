//! Pinning a state, so that vacuum and log clean-up cannot take it away.

use arrow::buffer::BooleanBuffer;
use prodelta_log::actions::{Action, AppTransaction, DomainMetadata, FileKind, FileList};
use prodelta_log::checkpoint::Detail;
use prodelta_log::definition::Definition;
use prodelta_log::tasks::TryStream;
use prodelta_log::{Error, Result};
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::family::{Family, Lineage, Pin, Place};
use prodelta_write::maintenance::write_checkpoint_copy;

/// Lists of files, each with its live rows.
pub(crate) type Files = TryStream<(FileList, BooleanBuffer)>;

pub(crate) fn files_of(state: &Snapshot) -> Files {
    state.replay(FileKind::Add, Detail::Everything, |list, rows| Ok((list.clone(), rows)))
}

/// What a checkpoint has besides files, as lines of JSON.
pub(crate) fn table_actions<'a>(
    definition: &'a Definition,
    transactions: impl Iterator<Item = &'a AppTransaction>,
    domains: impl Iterator<Item = &'a DomainMetadata>,
) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    [Action::Protocol(definition.protocol()), Action::MetaData(definition.metadata())]
        .into_iter()
        .chain(transactions.map(Action::Txn))
        .chain(domains.map(Action::DomainMetadata))
        .try_for_each(|action| action.write_line(&mut lines))?;
    Ok(lines)
}

/// Pins `state` for `holder`, or fails if vacuum got there first. The caller takes it back then.
pub(crate) async fn pin(state: &Snapshot, id: &str, holder: &str) -> Result<()> {
    publish(state, state, id, holder).await?;
    Family::of(state.storage()).check_kept(state).await
}

/// Releases a pin whose operation failed with `error`, or else leaves that to vacuum.
pub(crate) async fn take_back(family: &Family, id: &str, error: &Error) {
    // If the pin's own write failed, it may yet land, and must then find its checkpoint.
    let is_on_its_way = error.file().is_some_and(|file| file.ends_with(&format!("{id}.json")));
    let _released =
        if is_on_its_way { family.unpublish(id).await } else { family.release(id).await };
}

/// Pins `state` by the files of `copy`, which has the same version and rows.
pub(crate) async fn publish(
    state: &Snapshot,
    copy: &Snapshot,
    id: &str,
    holder: &str,
) -> Result<()> {
    let family = Family::of(state.storage());
    let (transactions, domains) = futures::try_join!(state.transactions(), state.domains())?;
    let actions = table_actions(state.definition(), transactions.values(), domains.values())?;
    let file = family.pin_checkpoint(id)?;
    let pin = Pin {
        size: write_checkpoint_copy(file, state.definition(), &actions, files_of(copy)).await?,
        id: id.to_owned(),
        holder: holder.to_owned(),
        state: Place::of(state),
        lineage: Lineage::of(state).await?,
        home: Family::name_of(copy.storage()),
    };
    family.publish(&pin).await
}
