//! What a table's branch owes to the lake whose branch it is a part of.

use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::DeltaLog;
use prodelta_snapshot::Snapshot;

use crate::lake::{LakeRef, LakeStore};
use crate::{RefEntry, RefKind, RefStatus, RefStore, check_name};

/// The ready branch of a lake in whose folder `log` lies, whether or not the table exists on it.
pub async fn lake_branch_around(log: &DeltaLog) -> Result<Option<LakeRef>> {
    let name = RefStore::name_of(log.storage());
    match LakeStore::around(log.storage()).filter(|_| check_name(&name).is_ok()) {
        Some((lake, _)) => lake.ready_branch(&name).await,
        None => Ok(None),
    }
}

/// Whether `log` is a branch that was made as a part of a lake's.
pub async fn is_on_lake_branch(log: &DeltaLog) -> Result<bool> {
    Ok(crate::located::branch_entry(log).await?.is_some_and(|entry| entry.lake.is_some()))
}

/// Tells the lake that `log` is about to get a commit after `base`, if that is its first on a
/// branch of the lake. A table that is created on the branch also gets its entry.
pub async fn announce_commit(log: &DeltaLog, base: Option<&Snapshot>) -> Result<()> {
    let entry = crate::located::branch_entry(log).await?;
    let is_first = match &entry {
        Some(RefEntry { lake: Some(_), from, .. }) => {
            from.as_ref().map(|fork| fork.version) == base.map(Snapshot::version)
        }
        Some(_) => false,
        None => base.is_none(),
    };
    if !is_first {
        return Ok(());
    }
    let branch = lake_branch_around(log).await?;
    let is_its = |branch: &LakeRef| entry.iter().all(|it| it.lake.as_ref() == Some(&branch.id));
    match (branch.filter(is_its), LakeStore::around(log.storage()), &entry) {
        (Some(branch), Some((lake, name)), entry) => {
            lake.mark_changed(&branch, &name).await?;
            if entry.is_none() { claim_new_table(log, branch).await } else { Ok(()) }
        }
        (.., Some(entry)) => Err(Error::not_found(format!("{entry} belongs to a lake that does not have it ready"))
            .with_hint("The lake is creating or deleting it, or the table was not opened in its lake's folder.")),
        (.., None) => Ok(()),
    }
}

async fn claim_new_table(log: &DeltaLog, branch: LakeRef) -> Result<()> {
    let (refs, context) = (RefStore::of(log), log.storage().context());
    let entry = RefEntry {
        name: branch.name,
        kind: RefKind::Branch,
        id: context.new_id().to_string(),
        status: RefStatus::Ready,
        from: None,
        deep: false,
        kept: log.storage().is_local(),
        created_time: context.now_ms(),
        lake: Some(branch.id),
    };
    match refs.claim(&entry).await {
        // A rival creator has made the same entry.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let found = refs.entry(&entry.name).await?;
            if found.is_some_and(|found| found.lake == entry.lake) { Ok(()) } else { Err(error) }
        }
        claimed => claimed,
    }
}
