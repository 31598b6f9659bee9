//! Which branches, tags and merge bases get kept files.

use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::{ErrorKind, Result};
use prodelta_log::DeltaLog;
use prodelta_log::commits::read_commit;
use prodelta_refs::{MAIN, RefEntry, RefStore};
use prodelta_snapshot::Snapshot;

/// Whether a new branch or tag of `state` gets kept files, unless the caller says otherwise.
///
/// On a local disk they are hard links, which cost nothing. On an object store they are copies, so
/// they are made only if another engine is likely to vacuum the table.
pub(crate) async fn is_wanted(state: &Snapshot) -> Result<bool> {
    Ok(state.storage().is_local()
        || branch_of(state.log()).await?.is_some_and(|branch| branch.kept || branch.deep)
        || has_other_writers(&RefStore::of(state.log()).log(MAIN)?).await?)
}

/// A merge base gets kept files if either side of the merge has them.
pub(crate) async fn is_wanted_for_base(source: &DeltaLog, target: &DeltaLog) -> Result<bool> {
    let (source, target) = futures::try_join!(branch_of(source), branch_of(target))?;
    Ok(source.into_iter().chain(target).any(|branch| branch.kept))
}

async fn branch_of(log: &DeltaLog) -> Result<Option<RefEntry>> {
    match RefStore::name_of(log.storage()).as_str() {
        MAIN => Ok(None),
        name => RefStore::of(log).entry(name).await,
    }
}

/// Whether any commit that the log still has was made by another engine.
async fn has_other_writers(table: &DeltaLog) -> Result<bool> {
    let versions = Vec::from_iter(table.segment(0).await?.commits.into_keys().rev());
    let answers = stream::iter(versions).map(|version| async move {
        let info = match read_commit(table, version, None).await {
            // Log clean-up has deleted the commit since the listing.
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            commit => commit?.commit_info,
        };
        let engine = info.as_ref().and_then(|info| info.text("engineInfo"));
        Ok(!engine.is_some_and(|engine| engine.starts_with("prodelta ")))
    });
    answers.buffered(table.storage().concurrency()).boxed().try_any(future::ready).await
}
