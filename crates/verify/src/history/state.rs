//! The replay: what is known of the table before each commit.

use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_core::storage::Storage;
use prodelta_core::{ErrorKind, Result, Version};
use prodelta_log::actions::{Actions, FileKind, Metadata, Protocol};
use prodelta_log::checkpoint::{Checkpoint, Detail};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Feature;
use prodelta_log::segment::CheckpointFiles;

use super::changes::ChangeCheck;
use super::commit::Commit;
use super::domains::Domains;
use super::evolution::{self, DroppedColumns};
use super::files::Files;
use super::lines::Outline;
use super::new_file::NewFileCheck;
use super::row_ids::{self, RowIds};
use super::{DataCheck, file_actions, timestamps};
use crate::clause::{Clause, Findings};
use crate::configuration::{self, require_feature};
use crate::contents::{Rules, file_name, partitions};

pub(super) struct State {
    storage: Storage,
    /// The commit that follows this state.
    next: Version,
    protocol: Option<Protocol>,
    metadata: Option<Metadata>,
    /// `None` while we cannot read the protocol and the metadata.
    config: Option<Arc<TableConfiguration>>,
    /// The messages of the faults in `config`. A commit that inherits one is not blamed for it.
    config_faults: Vec<String>,
    rules: Arc<Rules>,
    files: Files,
    row_ids: RowIds,
    domains: Domains,
    dropped: DroppedColumns,
    /// The in-commit timestamp of the commit before `next`.
    timestamp: Option<i64>,
}

impl State {
    /// The state before commit 0.
    pub(super) fn new(storage: &Storage) -> Self {
        Self {
            storage: storage.clone(),
            next: 0,
            protocol: None,
            metadata: None,
            config: None,
            config_faults: Vec::new(),
            rules: Arc::default(),
            files: Files::default(),
            row_ids: RowIds::default(),
            domains: Domains::default(),
            dropped: DroppedColumns::default(),
            timestamp: None,
        }
    }

    /// Makes a new state that of a checkpoint, and checks its configuration.
    pub(super) async fn load(&mut self, files: &CheckpointFiles) -> Result<Findings> {
        let checkpoint = Checkpoint::open(&self.storage, files).await?;
        let (actions, mut found) = (checkpoint.table_actions().await?, Findings::default());
        self.next = files.version + 1;
        self.configure(files.version, &actions, &mut found);
        self.row_ids.update_mark(&actions, &mut found);
        if let Some(config) = &self.config {
            self.domains.update(&actions, config, &mut found);
        }
        let mut lists = checkpoint.files(FileKind::Add, Detail::Statistics(Vec::new()));
        while let Some(list) = lists.try_next().await? {
            for file in list.rows_of(FileKind::Add).set_indices().map(|row| list.get(row)) {
                self.row_ids.claim(&file);
                self.files.add(&file);
            }
        }
        found.extend(self.check_checkpoint(files));
        Ok(found.map(|problem| problem.with_file(&files.files[0].0).with_version(files.version)))
    }

    /// Checks and applies commit `version`, and returns its checks that read data files. A commit
    /// that does not follow this state is passed over.
    pub(super) fn advance(
        &mut self,
        version: Version,
        actions: &Actions,
        outline: Outline,
        found: &mut Findings,
    ) -> Vec<DataCheck> {
        let mut previous = timestamps::timestamp_of(actions);
        if version + 1 == self.next || version == self.next {
            std::mem::swap(&mut previous, &mut self.timestamp);
        }
        if version != self.next {
            return Vec::new();
        }
        self.next += 1;
        if version == 0 && (actions.protocol.is_none() || actions.metadata.is_none()) {
            found.add(Clause::CHANGE_METADATA, "the first commit lacks `protocol` or `metaData`");
        }
        let before = self.config.clone();
        self.configure(version, actions, found);
        let [added, removed, change_files] = [FileKind::Add, FileKind::Remove, FileKind::Cdc]
            .map(|kind| Vec::from_iter(actions.files_of(kind)));
        let mut checks = Vec::new();
        if let Some(after) = &self.config {
            let commit = Commit {
                version,
                actions,
                added: &added,
                removed: &removed,
                change_files: &change_files,
                files: &self.files,
                before: before.as_deref(),
                after,
            };
            evolution::check(&commit, &mut self.dropped, found);
            timestamps::check(&commit, outline, previous, found);
            file_actions::check(&commit, found);
            self.row_ids.check(&commit, found);
            self.domains.update(actions, after, found);
            self.domains.check_files(&commit, found);
            checks = self.data_checks(&commit, found);
        }
        removed.iter().for_each(|file| self.files.remove(file));
        added.iter().for_each(|file| self.files.add(file));
        if let Some(after) = &self.config {
            row_ids::check_backfill(before.as_deref(), after, &self.files, found);
        }
        checks
    }

    /// Checks that the protocol allows this kind of checkpoint, if it is one of this state.
    pub(super) fn check_checkpoint(&self, files: &CheckpointFiles) -> Findings {
        let (mut found, (path, _)) = (Findings::default(), &files.files[0]);
        let Some(config) = self.config.as_ref().filter(|_| files.version + 1 == self.next) else {
            return found;
        };
        let is_multi_part = files.files.len() > 1;
        if is_multi_part && config.protocol().has(Feature::V2_CHECKPOINT) {
            found.add(Clause::CHECKPOINTS, "a table with V2 checkpoints has a multi-part one");
        } else if !is_multi_part && !path.ends_with(".checkpoint.parquet") {
            let needed = (Feature::V2_CHECKPOINT, Clause::V2_CHECKPOINT);
            require_feature(config, needed, "a checkpoint that is named by a UUID", &mut found);
        }
        found.map(|problem| problem.with_file(path))
    }

    fn configure(&mut self, version: Version, actions: &Actions, found: &mut Findings) {
        if actions.protocol.is_none() && actions.metadata.is_none() {
            return;
        }
        self.protocol = actions.protocol.clone().or(self.protocol.take());
        self.metadata = actions.metadata.clone().or(self.metadata.take());
        let Some((protocol, metadata)) = self.protocol.clone().zip(self.metadata.clone()) else {
            return;
        };
        let mut faults = Findings::default();
        self.config = match TableConfiguration::new(protocol, metadata) {
            Ok(config) => {
                self.rules = Arc::new(Rules::new(&config));
                faults = configuration::check(&config);
                faults.extend(self.rules.unbound.clone());
                Some(Arc::new(config))
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                faults.unchecked.push(format!("version {version}: {}", error.message()));
                None
            }
            Err(error) => {
                faults.add(Clause::CHANGE_METADATA, error.message());
                None
            }
        };
        let messages = faults.problems.iter().map(|fault| fault.message().to_owned()).collect();
        let inherited = std::mem::replace(&mut self.config_faults, messages);
        faults.problems.retain(|fault| inherited.iter().all(|old| old != fault.message()));
        found.extend(faults);
    }

    fn data_checks(&self, commit: &Commit<'_>, found: &mut Findings) -> Vec<DataCheck> {
        let mut is_placed = |file| {
            let faults = partitions::check(commit.after, file);
            let is_placed = faults.problems.is_empty();
            found.extend(faults.map(|fault| fault.with_file(file_name(&self.storage, &file.path))));
            is_placed
        };
        commit.change_files.iter().for_each(|file| _ = is_placed(file));
        let new = commit.added.iter().filter(|f| is_placed(f) && self.files.last_add(f).is_none());
        let new = new.map(|file| NewFileCheck::new(&self.storage, commit, &self.rules, file));
        let changes = ChangeCheck::of(&self.storage, commit).map(DataCheck::Changes);
        new.map(DataCheck::NewFile).chain(changes).collect()
    }
}
