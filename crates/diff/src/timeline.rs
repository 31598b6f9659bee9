//! The way from one state to the other, as a few smaller diffs.

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_cdf::{Identity, RowCounts};
use prodelta_core::{ErrorKind, Result, Version};
use prodelta_log::commits::read_commit;
use prodelta_snapshot::{HistoryEntry, Snapshot, Timeline};

use crate::choices::Choices;
use crate::comparison::Comparison;
use crate::report::{ColumnChanges, Extent, TimelineStep};
use crate::rows::Pass;
use crate::schema_change::renaming;

/// At most `most` steps, or `None` between two logs. `whole` is what the diff itself counted.
pub(crate) async fn steps(
    diff: &Comparison,
    identity: &Identity,
    whole: (RowCounts, &[ColumnChanges]),
    most: usize,
) -> Result<Option<Vec<TimelineStep>>> {
    let ends = diff.old.as_ref().zip(diff.new.as_ref());
    if diff.choices.unrelated || ends.is_some_and(|(old, new)| old.table_id() != new.table_id()) {
        return Ok(None);
    }
    let backwards = next_commit(&diff.old) > next_commit(&diff.new);
    let (earlier, later) = if backwards { (&diff.new, &diff.old) } else { (&diff.old, &diff.new) };
    let Some(last) =
        later.as_ref().filter(|_| most > 0 && next_commit(earlier) < next_commit(later))
    else {
        return Ok(Some(Vec::new()));
    };
    let mut stops = vec![earlier.clone()];
    stops.extend(states_between(next_commit(earlier), last, most).await?);
    stops.push(later.clone());
    // Listing from the start dates each commit exactly as `history` does.
    let dates = if_possible(Timeline::load(last, 0).await)?;

    let mut steps = Vec::new();
    for (start, end) in stops.iter().zip(&stops[1..]) {
        let (first_version, version) = (next_commit(start), next_commit(end) - 1);
        let (old, new) = if backwards { (end, start) } else { (start, end) };
        let counted = match stops.len() {
            2 => Some((whole.0, whole.1.to_vec())),
            _ => if_possible(count(diff, identity, old, new).await)?.flatten(),
        };
        let entry = match &dates {
            Some(dates) => if_possible(describe(last, dates, version).await)?,
            None => None,
        };
        let (counts, columns) = counted.unzip();
        steps.push(TimelineStep {
            first_version,
            version,
            time: entry.as_ref().map(|entry| entry.time),
            operation: entry.and_then(|entry| entry.operation).filter(|_| first_version == version),
            counts,
            columns: columns.unwrap_or_default(),
        });
    }
    if backwards {
        steps.reverse();
    }
    Ok(Some(steps))
}

/// The version of the commit that follows `state`.
fn next_commit(state: &Option<Snapshot>) -> Version {
    state.as_ref().map_or(0, |state| state.version() + 1)
}

/// The states that divide the commits from `first` to `last` evenly, less those that the log lost.
async fn states_between(
    first: Version,
    last: &Snapshot,
    steps: usize,
) -> Result<Vec<Option<Snapshot>>> {
    let commits = u128::from(last.version() - first) + 1;
    let steps = commits.min(steps as u128);
    let loads = stream::iter(1..steps).map(|step| async move {
        let version = first + (commits * step / steps) as Version - 1;
        if_possible(Snapshot::load(last.log(), Some(version)).await)
    });
    let mut states: Vec<_> = loads.buffered(last.storage().concurrency()).try_collect().await?;
    states.retain(Option::is_some);
    Ok(states)
}

async fn describe(last: &Snapshot, dates: &Timeline, version: Version) -> Result<HistoryEntry> {
    let commit = read_commit(last.log(), version, last.checksum()).await?;
    dates.entry(version, commit.commit_info.as_ref())
}

/// Compares `old` and `new` as `diff` does its own states, if they have the columns for that.
async fn count(
    diff: &Comparison,
    identity: &Identity,
    old: &Option<Snapshot>,
    new: &Option<Snapshot>,
) -> Result<Option<(RowCounts, Vec<ColumnChanges>)>> {
    let Some(then) = new.as_ref().or(old.as_ref()) else { return Ok(None) };
    let (backwards, forwards) =
        (renaming(&diff.columns_of, then), renaming(then, &diff.columns_of));
    let name_then = |name: &String| backwards(name).map(str::to_owned);
    let key = match identity {
        Identity::Key(key) => key.iter().map(name_then).collect::<Option<_>>().map(Some),
        _ => Some(None),
    };
    let filter_fits = diff.filtered.iter().all(|name| name_then(name).as_ref() == Some(name));
    let (Some(key), true) = (key, filter_fits) else { return Ok(None) };
    let columns = diff.chosen.as_ref().map(|chosen| chosen.iter().filter_map(name_then).collect());
    let ignored = diff.choices.ignored.iter().filter_map(name_then).collect();
    let [absolute, relative] =
        [&diff.choices.absolute, &diff.choices.relative].map(|it| it.renamed(name_then));
    let choices = Choices { key, columns, ignored, absolute, relative, ..diff.choices.clone() };

    let mut step = Comparison::new(old.clone(), new.clone(), then.clone(), &choices).await?;
    step.dropped.clear();
    let pass = Pass::counted(step, Extent::default()).await?;
    let columns = pass.tally.columns(&pass.layout).into_iter().filter_map(|column| {
        let name = forwards(&column.name)?.to_owned();
        Some(ColumnChanges { name, ..column })
    });
    Ok(Some((pass.tally.counts, columns.collect())))
}

/// Turns the failures that only mean "this step cannot be compared" into `None`, since the diff
/// itself can still succeed. Corruption and failing storage stay errors.
fn if_possible<T>(result: Result<T>) -> Result<Option<T>> {
    use ErrorKind::{Invalid, NotFound, Unsupported};
    match result {
        Err(error) if matches!(error.kind(), NotFound | Invalid | Unsupported) => Ok(None),
        result => result.map(Some),
    }
}
