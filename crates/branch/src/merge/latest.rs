//! Settling conflicts by which side's commit last changed the row.

use std::cmp::Ordering;
use std::mem::take;

use futures::TryStreamExt;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::commits::read_commit;
use prodelta_refs::CommitId;
use prodelta_snapshot::{Snapshot, Timeline};
use prodelta_zset::{KeyIndex, Paired};

use super::base::MergeBase;
use super::decide::MergeResult;
use super::rows::MergeShape;
use super::three_way::ThreeWay;

/// Resolves each conflict for the side that changed its row last. A tie stays a conflict.
pub(super) async fn settle_by_time(
    result: &mut MergeResult,
    base: &MergeBase,
    states: ThreeWay<&Snapshot>,
    shape: &MergeShape,
) -> Result<()> {
    let count = result.conflicts.len();
    if count == 0 {
        return Ok(());
    }
    let keys = result
        .taken(result.conflicts.iter().map(|conflict| conflict.key_row))?
        .project(&shape.key)?;
    let search = Search { base, shape, keys: KeyIndex::new(keys.columns().to_vec())?, count };
    let mut ours = search.last_changed(states.target).await.map_err(explain)?;
    let theirs = match base.picked_ms {
        None => search.last_changed(states.source).await.map_err(explain)?,
        Some(time_ms) => {
            // The target may differ from a picked commit's base without having changed the row.
            ours.iter_mut().for_each(|time| *time = time.or(Some(i64::MIN)));
            vec![Some(time_ms); count]
        }
    };
    for (conflict, (theirs, ours)) in
        take(&mut result.conflicts).into_iter().zip(theirs.into_iter().zip(ours))
    {
        match theirs.zip(ours).map(|(theirs, ours)| theirs.cmp(&ours)) {
            Some(Ordering::Greater) => result.settle(&conflict, conflict.rows.source)?,
            Some(Ordering::Less) => result.settle(&conflict, conflict.rows.target)?,
            _ => result.conflicts.push(conflict),
        }
    }
    Ok(())
}

/// Walks a side's commits backwards, to date the changes of `keys`.
struct Search<'a> {
    base: &'a MergeBase,
    shape: &'a MergeShape,
    keys: KeyIndex,
    count: usize,
}

impl Search<'_> {
    /// For each key, the time of the newest commit since the base that changed its row.
    async fn last_changed(&self, side: &Snapshot) -> Result<Vec<Option<i64>>> {
        let (mut times, mut state) = (vec![None; self.count], side.clone());
        let (mut fork, mut timeline) =
            (CommitId::fork_of(state.log()).await?, Timeline::load(&state, 0).await?);
        while times.contains(&None) && !self.base.lineage.contains(&CommitId::of(&state)) {
            let (log, version) = (state.log().clone(), state.version());
            if let Some(parent) = fork.take_if(|fork| fork.version == version) {
                state = parent.load(&log).await?;
                (fork, timeline) =
                    (CommitId::fork_of(state.log()).await?, Timeline::load(&state, 0).await?);
                continue;
            }
            let Some(before) = version.checked_sub(1) else { break };
            let info = read_commit(&log, version, None).await?.commit_info;
            let time_ms = timeline.time_of(version, info.as_ref())?;
            let before = Snapshot::load(&log, Some(before)).await?;
            let mut changes = self.shape.compare(&before, &state).await?;
            while let Some(Paired { deleted, inserted, after, .. }) = changes.try_next().await? {
                for rows in [deleted, inserted, after] {
                    for key in self.keys.probe(rows.project(&self.shape.key)?.columns())?.build_rows
                    {
                        times[key as usize].get_or_insert(time_ms);
                    }
                }
            }
            state = before;
        }
        Ok(times)
    }
}

fn explain(error: Error) -> Error {
    if error.kind() != ErrorKind::NotFound {
        return error;
    }
    error
        .prefixed("the history cannot say which side is later")
        .with_new_hint("Use another strategy.")
}
