//! Whether a transaction still holds after the commits that beat it. The rules are Spark's.

use std::collections::HashSet;

use futures::TryStreamExt;
use prodelta_core::schema::keys;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::{Actions, CommitInfo, FileKind, FileList, Metadata};
use prodelta_log::commits::read_each_commit;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::bind_filter;
use prodelta_snapshot::skipping::FileFilter;

use super::{Operation, TransactionState};

/// Which rows added by another commit are a conflict. `Debug` gives the name in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Isolation {
    /// Any in a partition that was read.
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
            !self.reads.partitions.is_empty() || self.file_actions().any(|file| file.data_change);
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
    pub(super) async fn stage(&mut self, operation: impl Operation) -> Result<()> {
        let latest = self.base.clone();
        if let Some(base) = self.request.base.take() {
            self.base = Some(self.own_state(base).await?);
        }
        for predicate in std::mem::take(&mut self.request.reads) {
            let filter = bind_filter(self.base()?.config(), &predicate, self.context().now_ms())?;
            self.read_files(Some(&filter)).await?;
        }
        operation.stage(self).await?;
        let id = |state: &Snapshot| (state.version(), state.table_id().to_owned());
        match latest.filter(|latest| self.base.as_ref().map(id) != Some(id(latest))) {
            Some(latest) => self.rebase(latest).await,
            None => Ok(()),
        }
    }

    /// The caller's `state`, if a commit to this table can be staged on it.
    async fn own_state(&self, state: Snapshot) -> Result<Snapshot> {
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
        latest.config().protocol().check_writable()?;
        let has_our_config = self.appends_under(latest.config());
        let versions = self.next_version()..=latest.version();
        let mut winners = read_each_commit(self.log(), versions, latest.checksum());
        while let Some((version, winner)) = winners.try_next().await? {
            let conflict = match self.conflict_over_table(&winner, has_our_config) {
                Some(conflict) => Some(conflict),
                None => self.conflict_over_files(&winner)?,
            };
            if let Some(conflict) = conflict {
                let info = winner.commit_info.as_ref();
                let operation = info.and_then(CommitInfo::operation).unwrap_or("commit");
                let message = format!("a concurrent {operation} {conflict}");
                return Err(Error::new(ErrorKind::Conflict, message).with_version(version));
            }
        }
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
        let fields = ours.schema().all_fields();
        // Equal high-water marks would mean that both gave out the same values.
        let numbers_rows = fields.iter().any(|f| f.metadata.contains_key(keys::IDENTITY_START));
        self.is_blind_append()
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
        if let Some(app) = self.transactions.keys().find(|id| winner.transactions.contains_key(*id))
        {
            return Some(format!("wrote for application `{app}` too"));
        }
        let mut domains = self.domains.iter();
        let differs = |name, ours| winner.domains.get(name).is_some_and(|theirs| theirs != ours);
        let (domain, _) = domains.find(|(name, ours)| differs(*name, *ours))?;
        Some(format!("changed the metadata domain `{domain}`"))
    }

    fn conflict_over_files(&self, winner: &Actions) -> Result<Option<String>> {
        let ours: HashSet<&str> = self.file_actions().map(|file| file.path.as_str()).collect();
        let appended = winner.commit_info.as_ref().is_some_and(CommitInfo::is_blind_append);
        let minds_new_rows = match self.isolation()? {
            Isolation::Serializable => true,
            Isolation::WriteSerializable => !appended,
            Isolation::SnapshotIsolation => false,
        };
        for list in &winner.files {
            for row in 0..list.len() {
                let path = list.path(row);
                let was_read =
                    list.kind(row) == FileKind::Remove && self.reads.paths.contains(path);
                if was_read || ours.contains(path) {
                    return Ok(Some(format!("changed file {path}, which this operation used")));
                }
            }
            if minds_new_rows && self.adds_to_partitions_read(list)? {
                return Ok(Some("added rows where this operation looked for them".to_owned()));
            }
        }
        Ok(None)
    }

    fn adds_to_partitions_read(&self, list: &FileList) -> Result<bool> {
        for partitions in &self.reads.partitions {
            let inside = FileFilter::new(self.base()?.config(), partitions).may_match(list)?;
            let added = &inside & &list.rows_of(FileKind::Add);
            if added.set_indices().any(|row| list.data_change(row)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// `metadata` without what is drawn at random for each new table.
fn essentials(metadata: &Metadata) -> Metadata {
    let mut metadata = Metadata { id: String::new(), created_time: None, ..metadata.clone() };
    metadata.configuration.remove(property::ROW_ID_COLUMN);
    metadata.configuration.remove(property::ROW_VERSION_COLUMN);
    metadata
}
