//! Replays every commit, and compares each `.crc` file, checkpoint and compaction with the result.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use futures::TryStreamExt;
use prodelta_core::storage::Storage;
use prodelta_core::tasks::compute;
use prodelta_core::{Error, Result, Schema, Version};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{Actions, FileKind, FileList, Metadata, Protocol};
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::checksum::{Checksum, Totals};
use prodelta_log::commits::read_each_commit;
use prodelta_log::configuration::property;
use prodelta_log::segment::{CheckpointFiles, LogSegment, checksum_path, compaction_path};

use super::Verification;
use crate::clause::Clause;

pub(super) async fn check(log: &DeltaLog, report: &mut Verification) -> Result<()> {
    let segment = log.segment(0).await?;
    let replayed = check_states(log, &segment, report).await;
    report.note(replayed)?;
    for &(first, last) in segment.compactions.keys() {
        if segment.unbroken_since(last) <= first {
            report.note(check_compaction(log, first, last).await)?;
        }
    }
    Ok(())
}

/// The checkpoint that a replay starts from, unless the log has every commit.
pub(super) fn starting_checkpoint(segment: &LogSegment) -> Option<&CheckpointFiles> {
    let (oldest, latest) = segment.oldest_readable().zip(segment.latest())?;
    let checkpoint = segment.checkpoints.iter().find(|files| files.version == oldest);
    checkpoint.filter(|_| segment.unbroken_since(latest) > 0)
}

async fn check_states(
    log: &DeltaLog,
    segment: &LogSegment,
    report: &mut Verification,
) -> Result<()> {
    let Some(latest) = segment.oldest_readable().and(segment.latest()) else { return Ok(()) };
    let checkpoints_of = |version| segment.checkpoints.iter().filter(move |c| c.version == version);
    let (mut state, mut first) = (ReplayedState::default(), 0);
    if let Some(files) = starting_checkpoint(segment) {
        let oldest = files.version;
        (state, first) = (ReplayedState::of_checkpoint(log.storage(), files).await?, oldest + 1);
        report.note(check_checksum(log.storage(), segment, oldest, &state).await)?;
    }
    let mut commits = read_each_commit(log, first..=latest, None);
    while let Some((version, actions)) = commits.try_next().await? {
        state = compute(move || Ok(state.after(&actions))).await?;
        report.note(check_checksum(log.storage(), segment, version, &state).await)?;
        for files in checkpoints_of(version).collect::<Vec<_>>() {
            let stored = ReplayedState::of_checkpoint(log.storage(), files).await;
            let compared = stored.and_then(|stored| stored.check_against(&state, "checkpoint"));
            report.note(compared.map_err(|error| error.with_file(&files.files[0].0)))?;
        }
    }
    Ok(())
}

async fn check_checksum(
    storage: &Storage,
    segment: &LogSegment,
    version: Version,
    state: &ReplayedState,
) -> Result<()> {
    if !segment.checksums.contains(&version) {
        return Ok(());
    }
    let bytes = storage.file(&checksum_path(version))?.read().await?;
    let Some(checksum) = Checksum::parse(version, &bytes)? else { return Ok(()) };
    checksum.check_totals(state.totals)?;
    checksum.check_configuration(state.protocol.as_ref(), state.metadata.as_ref())?;
    let domains = checksum.domain_metadata.map(|all| {
        all.into_iter().filter(|d| !d.removed).map(|d| (d.domain, d.configuration)).collect()
    });
    let transactions = checksum.set_transactions;
    let transactions =
        transactions.map(|all| all.into_iter().map(|t| (t.app_id, t.version)).collect());
    let times = checksum.in_commit_timestamp_opt.zip(state.in_commit_timestamp);
    let what = if domains.is_some_and(|domains: BTreeMap<_, _>| domains != state.domains) {
        "other domain metadata"
    } else if transactions.is_some_and(|stored| !state.has_transactions(&stored)) {
        "other `txn` actions"
    } else if times.is_some_and(|(stored, logged)| stored != logged) {
        "another in-commit timestamp"
    } else {
        return Ok(());
    };
    Err((Clause::VERSION_CHECKSUM.broken(format!("the checksum file has {what} than the log")))
        .with_file(checksum_path(version))
        .with_hint("Delete it: the table does not need it."))
}

async fn check_compaction(log: &DeltaLog, first: Version, last: Version) -> Result<()> {
    let location = log.storage().file(&compaction_path(first, last))?;
    let fetched = location.fetch().await?;
    let stored =
        compute(|| Ok(ReplayedState::for_commit_range().after(&Actions::parse(&fetched.read()?)?)));
    let stored = stored.await.map_err(location.with_context())?;
    let replayed = read_each_commit(log, first..=last, None)
        .try_fold(ReplayedState::for_commit_range(), |state, (_, actions)| {
            compute(move || Ok(state.after(&actions)))
        });
    stored.check_against(&replayed.await?, "compaction").map_err(location.with_context())
}

/// What is compared of a live file.
#[derive(Debug, Clone, Copy, PartialEq)]
struct FileFacts {
    size: u64,
    deleted_rows: Option<u64>,
    base_row_id: Option<i64>,
}

/// A table's state, in which a hash stands for each file's path and deletion vector.
#[derive(Debug, Default)]
struct ReplayedState {
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    /// The configuration of each live domain.
    domains: BTreeMap<String, String>,
    /// The version of each application.
    transactions: BTreeMap<String, i64>,
    /// Whether the table has ever let `txn` actions expire.
    expires_transactions: bool,
    /// That of the last commit.
    in_commit_timestamp: Option<i64>,
    /// `None` is a tombstone.
    files: HashMap<u64, Option<FileFacts>>,
    keeps_tombstones: bool,
    totals: Totals,
}

impl ReplayedState {
    /// An empty state for replaying a range of commits, as a compaction covers. It keeps
    /// tombstones, as they may remove files from before the range.
    fn for_commit_range() -> Self {
        Self { keeps_tombstones: true, ..Self::default() }
    }

    async fn of_checkpoint(storage: &Storage, files: &CheckpointFiles) -> Result<Self> {
        let checkpoint = Checkpoint::open(storage, files).await?;
        let mut state = Self::default();
        state.apply_table_actions(&*checkpoint.table_actions().await?);
        let lists = checkpoint.files(FileKind::Add, Detail::NoStatistics);
        let read = lists.try_fold(state, |mut state, list| {
            compute(move || {
                list.rows_of(FileKind::Add).set_indices().for_each(|row| state.apply(&list, row));
                Ok(state)
            })
        });
        read.await
    }

    fn after(mut self, actions: &Actions) -> Self {
        self.apply_table_actions(actions);
        for list in &actions.files {
            (0..list.len()).for_each(|row| self.apply(list, row));
        }
        self
    }

    fn apply_table_actions(&mut self, actions: &Actions) {
        self.protocol = actions.protocol.clone().or(self.protocol.take());
        self.metadata = actions.metadata.clone().or(self.metadata.take());
        let mut properties = actions.metadata.iter().map(|metadata| &metadata.configuration);
        self.expires_transactions |=
            properties.any(|all| all.contains_key(property::TRANSACTION_RETENTION));
        self.transactions
            .extend(actions.transactions.iter().map(|(id, t)| (id.clone(), t.version)));
        self.in_commit_timestamp =
            actions.commit_info.as_ref().and_then(|i| i.in_commit_timestamp());
        for (name, domain) in &actions.domains {
            match domain.removed {
                true => self.domains.remove(name),
                false => self.domains.insert(name.clone(), domain.configuration.clone()),
            };
        }
    }

    fn apply(&mut self, list: &FileList, row: usize) {
        let key = FixedState::default().hash_one(list.key(row));
        let replaced = match list.kind(row) {
            FileKind::Cdc => None,
            FileKind::Remove if self.keeps_tombstones => self.files.insert(key, None),
            FileKind::Remove => self.files.remove(&key),
            FileKind::Add => {
                let (size, deleted_rows) = (list.size(row), list.num_deleted(row));
                self.totals.add(size, deleted_rows);
                let facts = FileFacts { size, deleted_rows, base_row_id: list.base_row_id(row) };
                self.files.insert(key, Some(facts))
            }
        };
        if let Some(FileFacts { size, deleted_rows, .. }) = replaced.flatten() {
            let totals = &mut self.totals;
            totals.files -= 1;
            totals.bytes = totals.bytes.saturating_sub(size);
            totals.deletion_vectors -= u64::from(deleted_rows.is_some());
            totals.deleted_rows = totals.deleted_rows.saturating_sub(deleted_rows.unwrap_or(0));
        }
    }

    /// Whether `stored` are this state's `txn` actions. Once those can expire, the result depends
    /// on when it was computed, so only the applications that both have are compared.
    fn has_transactions(&self, stored: &BTreeMap<String, i64>) -> bool {
        let agrees = |(id, version)| self.transactions.get(id).is_none_or(|ours| ours == version);
        if self.expires_transactions {
            stored.iter().all(agrees)
        } else {
            *stored == self.transactions
        }
    }

    /// Fails if this state, which a file of kind `what` holds, is not the `replayed` one.
    fn check_against(&self, replayed: &Self, what: &str) -> Result<()> {
        let only_in = |one: &Self, other: &Self| {
            one.files.iter().filter(|(key, facts)| other.files.get(key) != Some(facts)).count()
        };
        let same_protocol = match (&self.protocol, &replayed.protocol) {
            (Some(stored), Some(replayed)) => stored.is_equivalent(replayed),
            (stored, replayed) => stored == replayed,
        };
        let compared_metadata = |state: &Self| {
            let Metadata { id, schema_string, partition_columns, configuration, .. } =
                state.metadata.clone()?;
            Some((
                id,
                Schema::from_json_string(&schema_string).ok(),
                partition_columns,
                BTreeMap::clone(&configuration),
            ))
        };
        let fault = match (only_in(replayed, self), only_in(self, replayed)) {
            _ if !same_protocol => "it has another protocol".to_owned(),
            _ if compared_metadata(self) != compared_metadata(replayed) => {
                "it has other metadata".to_owned()
            }
            _ if self.domains != replayed.domains => "it has other domain metadata".to_owned(),
            _ if !replayed.has_transactions(&self.transactions) => {
                "it has other `txn` actions".to_owned()
            }
            (0, 0) => return Ok(()),
            (lacking, extra) => {
                format!("it lacks {lacking} of their files, and has {extra} others")
            }
        };
        Err(Error::corrupt(format!("the {what} disagrees with the commits: {fault}"))
            .with_hint("Delete it: the commits that it stands for still exist."))
    }
}
