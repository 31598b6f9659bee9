//! Reading the commits between two states of one log, each with its configurations.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::{Actions, DataFile, FileKind};
use prodelta_log::checkpoint::Detail;
use prodelta_log::commits::read_each_commit;
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::segment::LogSegment;
use prodelta_snapshot::Snapshot;

use super::Sides;
use super::step::PlannedFile;
use crate::columns::Origin;

#[derive(Debug)]
pub(super) struct Commit {
    pub(super) version: Version,
    pub(super) actions: Actions,
    /// The positions of the origins before and after the commit. For version 0 they are the same.
    pub(super) origins: Sides<usize>,
    /// The commit's remove actions, which [`complete_removes`] may fill in.
    pub(super) removed: Vec<PlannedFile>,
}

/// Reads the commits from `first` up to `until`. Appends to `origins` the configuration before
/// them, and each one that they make.
///
/// `since` is the state before them, if the caller has loaded it.
pub(super) async fn read_commits(
    first: Version,
    since: Option<&Snapshot>,
    until: &Snapshot,
    segment: &LogSegment,
    origins: &mut Vec<Origin>,
) -> Result<Vec<Commit>> {
    let oldest = segment.unbroken_since(until.version());
    if first < oldest && first <= until.version() {
        return Err(Error::not_found(format!("commit {} is no longer in the log", oldest - 1))
            .with_hint(oldest_that_works(oldest - 1)));
    }
    let read = read_each_commit(until.log(), first..=until.version(), until.checksum());
    let read: Vec<_> = read.try_collect().await?;
    let mut config = match since {
        Some(since) => since.config().clone(),
        None => config_before(&read, until).await?,
    };
    let mut push_origin = |config: &Arc<TableConfiguration>| {
        origins.push(Origin::new(until.log().clone(), config.clone()));
        origins.len() - 1
    };
    let mut origin = push_origin(&config);
    let mut commits = Vec::with_capacity(read.len());
    for (version, actions) in read {
        let before = origin;
        if updates_config(&actions) && version > 0 {
            let updated = config.updated(actions.protocol.as_ref(), actions.metadata.as_ref());
            config = Arc::new(updated.map_err(|error| error.with_version(version))?);
            origin = push_origin(&config);
        }
        let removed = actions.files_of(FileKind::Remove);
        let removed = removed.map(|file| PlannedFile::new(before, file)).collect();
        commits.push(Commit {
            version,
            actions,
            origins: Sides { old: before, new: origin },
            removed,
        });
    }
    if since.is_some() && config.metadata().id != until.table_id() {
        return Err(Error::invalid("the table was made anew between the two states"));
    }
    Ok(commits)
}

pub(super) fn oldest_that_works(since: Version) -> String {
    format!("The oldest state that changes can be read since is version {since}.")
}

fn updates_config(actions: &Actions) -> bool {
    actions.protocol.is_some() || actions.metadata.is_some()
}

/// The configuration before `commits`. After log clean-up, the commits may remain while the state
/// before them can no longer be rebuilt.
async fn config_before(
    commits: &[(Version, Actions)],
    until: &Snapshot,
) -> Result<Arc<TableConfiguration>> {
    let (Some((first, actions)), true) =
        (commits.first(), commits.iter().any(|(_, actions)| updates_config(actions)))
    else {
        return Ok(until.config().clone());
    };
    let log = until.log();
    if let (0, Some(protocol), Some(metadata)) = (first, &actions.protocol, &actions.metadata) {
        return TableConfiguration::new(protocol.clone(), metadata.clone()).map(Arc::new);
    }
    match Snapshot::load(log, Some(first.saturating_sub(1))).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        loaded => return Ok(loaded?.config().clone()),
    }
    let oldest = log.segment(0).await?.oldest_readable().unwrap_or(until.version());
    let mut unreadable = commits.iter().filter(|(version, _)| *version <= oldest);
    match unreadable.rfind(|(_, actions)| actions.metadata.is_some()) {
        Some((version, _)) if version > first => {
            let message = format!("the schema before version {version} is no longer in the log");
            Err(Error::not_found(message).with_hint(oldest_that_works(version - 1)))
        }
        // As in Spark, a commit that starts the range is read in its own schema.
        _ => Ok(Snapshot::load(log, Some(oldest)).await?.config().clone()),
    }
}

/// Gives each remove the partition values and row IDs that some writers leave out of it.
pub(super) async fn complete_removes(commits: &mut [Commit], origins: &[Origin]) -> Result<()> {
    let is_incomplete = |planned: &PlannedFile| {
        let (file, config) = (&planned.file, &origins[planned.origin].config);
        (file.partition_values.is_empty() && !config.partition_columns().is_empty())
            || (file.base_row_id.zip(file.default_row_commit_version).is_none()
                && config.tracks_rows())
    };
    let incomplete =
        commits.iter().flat_map(|commit| &commit.removed).filter(|file| is_incomplete(file));
    let mut adds: HashMap<String, Option<DataFile>> =
        incomplete.map(|planned| (planned.file.path.clone(), None)).collect();
    if adds.is_empty() {
        return Ok(());
    }
    let record_add = |adds: &mut HashMap<_, _>, add: DataFile| {
        if let Some(known) = adds.get_mut(&add.path) {
            *known = Some(add);
        }
    };
    for commit in commits {
        let unknown = |planned: &PlannedFile| matches!(adds.get(&planned.file.path), Some(None));
        if commit.version > 0 && commit.removed.iter().any(unknown) {
            let before =
                Snapshot::load(&origins[commit.origins.old].log, Some(commit.version - 1)).await?;
            let mut files = before.data_files(None, Detail::NoStatistics);
            while let Some(add) = files.try_next().await? {
                record_add(&mut adds, add);
            }
        }
        // A remove that is still unknown names a file that was not live, and takes no row away.
        commit.removed.retain_mut(|PlannedFile { file, .. }| match adds.get(&file.path) {
            Some(Some(add)) => {
                let DataFile { data_change, deletion_vector, .. } = std::mem::take(file);
                *file = DataFile { data_change, deletion_vector, stats: None, ..add.clone() };
                true
            }
            incomplete => incomplete.is_none(),
        });
        commit.actions.files_of(FileKind::Add).for_each(|add| record_add(&mut adds, add));
    }
    Ok(())
}
