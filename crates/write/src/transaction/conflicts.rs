//! Whether a transaction still holds after the commits that beat it.
//!
//! It does if it would have read the same rows after them, and if the files that it removes are
//! still there. The rules for the table's metadata are Spark's.

use std::collections::{BTreeMap, HashSet};

use futures::TryStreamExt;
use prodelta_core::schema::keys;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::{Actions, CommitInfo, FileKind, Metadata};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::queue::QueuePlace;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::bind_filter;

use super::vectors::CombinedMasks;
use super::{Operation, TransactionState};

/// Which rows added by another commit are a conflict. `Debug` gives the name in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Isolation {
    /// Any that the transaction would have read.
    Serializable,
    /// The same, except those of a blind append.
    WriteSerializable,
    /// None.
    #[expect(clippy::enum_variant_names, reason = "Spark's name")]
    SnapshotIsolation,
}

impl TransactionState {
    pub(super) fn isolation(&self) -> Result<Isolation> {
        let level = self.config()?.property(property::ISOLATION_LEVEL).unwrap_or_default();
        let involves_rows =
            !self.reads.rows.is_empty() || self.file_actions().any(|file| file.data_change);
        Ok(match self.new_config {
            Some(_) => Isolation::Serializable,
            None if !involves_rows => Isolation::SnapshotIsolation,
            None if level.eq_ignore_ascii_case("WriteSerializable") => Isolation::WriteSerializable,
            None => Isolation::Serializable,
        })
    }

    /// Fails unless the transaction would still hold had it been staged on `version`.
    pub(crate) async fn check_since(&mut self, version: Version) -> Result<()> {
        if version == self.base()?.version() {
            return Ok(());
        }
        // The transaction stays on its own base, on which its application versions were checked.
        let base = self.base()?.clone();
        self.base = Some(Snapshot::load(self.log(), Some(version)).await?);
        self.rebase(base).await
    }

    /// Stages `operation` on the state that the request begins at. Each commit since then is
    /// checked as a rival.
    pub(crate) async fn stage(&mut self, operation: impl Operation) -> Result<()> {
        let latest = self.base.clone();
        if let Some(base) = self.request.base.take() {
            self.base = Some(self.own_state(base).await?);
        }
        for predicate in std::mem::take(&mut self.request.reads) {
            let filter = bind_filter(self.base()?.config(), &predicate, self.context().now_ms())?;
            self.read_files(Some(&filter)).await?;
        }
        // An operation's future is large, and unboxed would add to every caller's frame.
        Box::pin(operation.stage(self)).await?;
        let id = |state: &Snapshot| (state.version(), state.table_id().to_owned());
        match latest.filter(|latest| self.base.as_ref().map(id) != Some(id(latest))) {
            Some(latest) => self.rebase(latest).await,
            None => Ok(()),
        }
    }

    /// The caller's `state`, if a commit to this table can be staged on it.
    pub(super) async fn own_state(&self, state: Snapshot) -> Result<Snapshot> {
        self.base()?;
        if !state.storage().is_same_folder(self.storage()) {
            let message = format!("the operation is based on a state of {}", state.storage());
            return Err(
                Error::invalid(message).with_hint("Take the snapshot from this table or branch.")
            );
        }
        state.config().protocol().check_writable()?;
        match state.is_pinned() {
            // A tag may name its files by other paths than the log does.
            true => Snapshot::load(self.log(), Some(state.version())).await,
            false => Ok(state),
        }
    }

    /// Moves the transaction on to the state `latest`, or fails with a conflict.
    pub(super) async fn rebase(&mut self, latest: Snapshot) -> Result<()> {
        let replaced = |base: &Snapshot| base.table_id() != latest.table_id();
        if latest.version() < self.next_version() || self.base.as_ref().is_some_and(replaced) {
            return Err(Error::new(ErrorKind::Conflict, "the table was replaced meanwhile"));
        }
        self.check_expected_version(Some(&latest))?;
        latest.config().protocol().check_writable()?;
        let has_our_config = self.appends_under(latest.config());
        let versions = self.next_version()..=latest.version();
        let place = self.place.get_or_insert_with(|| QueuePlace::new(latest.log()));
        let mut winners = place.read(latest.table_id(), versions, latest.checksum());
        let mut combined = CombinedMasks::new();
        while let Some((version, winner)) = winners.try_next().await? {
            let conflict = match self.conflict_over_table(&winner, has_our_config) {
                Some(conflict) => Some(conflict),
                None => self.conflict_over_files(&winner, &mut combined).await?,
            };
            if let Some(conflict) = conflict {
                let info = winner.commit_info.as_ref();
                let operation = info.and_then(CommitInfo::operation).unwrap_or("commit");
                let message = format!("a concurrent {operation} {conflict}");
                return Err(Error::new(ErrorKind::Conflict, message).with_version(version));
            }
        }
        self.write_combined(combined).await?;
        self.new_config = match self.new_config.take().filter(|_| !has_our_config) {
            Some(ours) if ours.protocol() == self.base()?.config().protocol() => {
                Some(ours.updated(Some(latest.config().protocol()), None)?.into())
            }
            other => other,
        };
        self.base = Some(latest);
        Ok(())
    }

    /// Whether this is an append that set out to give the table what is now its configuration, as
    /// when two jobs create the same table.
    fn appends_under(&self, latest: &TableConfiguration) -> bool {
        let Some(ours) = &self.new_config else { return false };
        // Equal high-water marks would mean that both gave out the same values.
        let numbers_rows = has_identities(ours);
        // The files for a catalog's new table may lie in a folder that the winner did not get.
        self.required.is_empty()
            && self.is_blind_append()
            && !self.added.is_empty()
            && !numbers_rows
            && ours.protocol().is_equivalent(latest.protocol())
            && essentials(ours.metadata()) == essentials(latest.metadata())
    }

    fn conflict_over_table(&self, winner: &Actions, has_our_config: bool) -> Option<String> {
        let upgrades = match (&self.new_config, &self.base) {
            (Some(ours), Some(base)) => ours.protocol() != base.config().protocol(),
            (ours, _) => ours.is_some(),
        };
        if self.reads.everything {
            return Some("changed the table".to_owned());
        }
        if !has_our_config && winner.metadata.is_some() {
            return Some(match self.base {
                Some(_) => "changed the schema or the properties".to_owned(),
                None => "created the table".to_owned(),
            });
        }
        if !has_our_config && upgrades && winner.protocol.is_some() {
            return Some("changed the protocol".to_owned());
        }
        let mut apps = self.transactions.keys().chain(&self.reads.apps);
        if let Some(app) = apps.find(|id| winner.transactions.contains_key(*id)) {
            return Some(format!("wrote for application `{app}` too"));
        }
        let mut domains = self.domains.iter();
        let differs = |name, ours| winner.domains.get(name).is_some_and(|theirs| theirs != ours);
        let (domain, _) = domains.find(|(name, ours)| differs(*name, *ours))?;
        Some(format!("changed the metadata domain `{domain}`"))
    }

    async fn conflict_over_files(
        &mut self,
        winner: &Actions,
        combined: &mut CombinedMasks,
    ) -> Result<Option<String>> {
        let ours: HashSet<&str> = self.file_actions().map(|file| file.path.as_str()).collect();
        // By path, each file that both use, as the winner left it.
        let mut shared = BTreeMap::new();
        for list in &winner.files {
            for (row, path) in (0..list.len()).map(|row| (row, list.path(row))) {
                if ours.contains(path) || self.reads.whole_files.contains(path) {
                    let after = shared.entry(path).or_insert(None);
                    if list.kind(row) == FileKind::Add {
                        *after = Some(list.get(row));
                    }
                }
            }
        }
        for (path, after) in shared {
            let is_combined = match after.filter(|_| !self.reads.whole_files.contains(path)) {
                Some(after) => self.combine_masks(after, combined).await?,
                None => false,
            };
            if !is_combined {
                return Ok(Some(format!("changed file {path}, which this operation used")));
            }
        }
        let appended = winner.commit_info.as_ref().is_some_and(CommitInfo::is_blind_append);
        if appended && self.isolation()? == Isolation::WriteSerializable {
            return Ok(None);
        }
        let is_changed = self.reads.are_changed_by(winner, self.request.table.storage()).await?;
        Ok(is_changed.then(|| "changed or added rows that this operation looked for".to_owned()))
    }
}

pub(super) fn has_identities(config: &TableConfiguration) -> bool {
    config.schema().all_fields().iter().any(|it| it.metadata.contains_key(keys::IDENTITY_START))
}

/// `metadata` without what is drawn at random for each new table.
fn essentials(metadata: &Metadata) -> Metadata {
    let mut metadata = Metadata { id: String::new(), created_time: None, ..metadata.clone() };
    metadata.configuration.remove(property::ROW_ID_COLUMN);
    metadata.configuration.remove(property::ROW_VERSION_COLUMN);
    metadata
}
