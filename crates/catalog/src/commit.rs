//! Having a commit ratified, and publishing it (spec/catalog.md).

use bytes::Bytes;
use prodelta_core::storage::{Location, Storage};
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::Actions;
use prodelta_log::segment::commit_name;
use prodelta_log::{CommitOutcome, FileLogStore, LogStore, PreparedCommit};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::{Api, Entry, LoadedTable};
use crate::client::{Failure, MAX_SENDS};
use crate::table::{UnityTable, is_main, lock, replaced, staged_file};
use crate::{Request, updates};

impl UnityTable {
    pub(crate) async fn store_commit(
        &self,
        table: &Storage,
        commit: &PreparedCommit,
    ) -> Result<CommitOutcome> {
        if !is_main(table) {
            return FileLogStore.commit(table, commit).await;
        }
        let actions = Actions::parse(&commit.bytes)?;
        if commit.version == 0 {
            return self.create(table, commit, &actions).await;
        }
        let entry = self.known_or_loaded(table).await?;
        if entry.tail.is_some() {
            return self.propose(table, &entry, commit, &actions).await;
        }
        let report = report_of_external(&entry, commit, &actions)?;
        let outcome = FileLogStore.commit(table, commit).await?;
        lock(&self.unreported)
            .extend(report.filter(|_| matches!(outcome, CommitOutcome::Committed)));
        Ok(outcome)
    }

    async fn propose(
        &self,
        table: &Storage,
        entry: &Entry,
        commit: &PreparedCommit,
        actions: &Actions,
    ) -> Result<CommitOutcome> {
        let context = &self.client.context;
        let name = format!("{:020}.{}.json", commit.version, context.new_id());
        let mut changes = updates::of_commit(actions, commit.base.as_deref())?;
        changes.push(json!({"action": "add-commit", "commit": {
            "version": commit.version,
            "timestamp": updates::timestamp(actions)?,
            "file-name": name,
            "file-size": commit.bytes.len(),
            "file-modification-timestamp": context.now_ms(),
        }}));
        let file = staged_file(table, &name)?;
        file.write(commit.bytes.clone()).await?;
        let request =
            Request { path: self.name.path(), body: Some(updates::request(&entry.id, changes)) };
        let outcome = self.ratify(table, commit, &name, request).await;
        match outcome {
            Ok(CommitOutcome::Committed) => {
                let (path, body) =
                    (format!("{}/metrics", self.name.path()), updates::metrics(&entry.id, actions));
                let _only_advice =
                    self.client.send_once::<IgnoredAny>(Request { path, body: Some(body) }).await;
            }
            Ok(CommitOutcome::Unknown(_)) => {}
            Ok(CommitOutcome::Conflict) | Err(_) => drop(file.delete().await),
        }
        outcome
    }

    /// Sends `request` until the catalog has some commit for the version. A refusal proves nothing
    /// by itself, as it may answer the second sending of a request whose first was accepted.
    async fn ratify(
        &self,
        table: &Storage,
        commit: &PreparedCommit,
        name: &str,
        request: Request,
    ) -> Result<CommitOutcome> {
        let (mut is_in_doubt, mut sends) = (false, 0);
        loop {
            let Err(failure) = self.send_change(table, &request).await else {
                return Ok(CommitOutcome::Committed);
            };
            is_in_doubt |= failure.leaves_doubt();
            let is_taken = failure.name == "CommitVersionConflictException";
            if is_in_doubt || failure.status == 409 {
                match self.is_ratified(table, commit, name).await {
                    Ok(Some(true)) => return Ok(CommitOutcome::Committed),
                    Ok(Some(false)) => return Ok(CommitOutcome::Conflict),
                    Err(error) if is_taken => return Ok(CommitOutcome::Unknown(error)),
                    Ok(None) | Err(_) => {}
                }
            }
            sends += 1;
            if sends == MAX_SENDS || !(failure.may_pass() || is_taken) {
                return give_up(failure, is_in_doubt || is_taken);
            }
            // The catalog keeps only so many commits that nobody has published.
            if failure.name == "ResourceExhaustedException" && self.load(table).await.is_ok() {
                let _shows_in_the_next_reply = self.publish_up_to(table, commit.version - 1).await;
            }
            self.client.pause(sends).await;
        }
    }

    /// Sends `request` once, and keeps the entry that the reply has.
    pub(crate) async fn send_change(
        &self,
        table: &Storage,
        request: &Request,
    ) -> Result<(), Failure> {
        let reply: LoadedTable = self.client.send_once(request.clone()).await?;
        let _loaded_again_when_needed = reply.into_entry().and_then(|it| self.learn(table, it));
        Ok(())
    }

    /// Whether the version is `commit`, which is staged as `name`. `None` if it is still free.
    async fn is_ratified(
        &self,
        table: &Storage,
        commit: &PreparedCommit,
        name: &str,
    ) -> Result<Option<bool>> {
        let tail = self.load(table).await?.and_then(|entry| entry.tail).ok_or_else(replaced)?;
        Ok(match tail.staged.get(&commit.version) {
            _ if tail.latest < commit.version => None,
            Some(staged) => Some(staged.file_name == name),
            None => Some(table.file(&commit_name(commit.version))?.read().await? == commit.bytes),
        })
    }

    /// Publishes a managed table's commits, or reports the changes to an external table.
    pub(crate) async fn follow_up(&self, table: &Storage, version: Version) -> Result<()> {
        let reports = std::mem::take(&mut *lock(&self.unreported));
        for report in reports {
            self.client.post::<IgnoredAny>(self.name.path(), report).await?;
        }
        if is_main(table) { self.publish_up_to(table, version).await } else { Ok(()) }
    }

    async fn publish_up_to(&self, table: &Storage, version: Version) -> Result<()> {
        let entry = match self.known().filter(|entry| entry.covers(version)) {
            Some(entry) => entry,
            None => self.load(table).await?.ok_or_else(replaced)?,
        };
        let mut published = None;
        for (&version, commit) in entry.tail.iter().flat_map(|tail| tail.staged.range(..=version)) {
            let bytes = staged_file(table, &commit.file_name)?.read().await?;
            publish(&table.file(&commit_name(version))?, bytes).await?;
            published = Some(version);
        }
        // The catalog now forgets these commits, so each must be in `_delta_log` for certain.
        let Some(published) = published else { return Ok(()) };
        let report = json!({"action": "set-latest-backfilled-version", "latest-published-version": published});
        let body = updates::request(&entry.id, vec![report]);
        let reply: LoadedTable = self.client.post(self.name.path(), body).await?;
        self.learn(table, reply.into_entry()?).map(drop)
    }
}

pub(crate) fn give_up(failure: Failure, is_in_doubt: bool) -> Result<CommitOutcome> {
    if is_in_doubt { Ok(CommitOutcome::Unknown(failure.into())) } else { Err(failure.into()) }
}

/// Puts a ratified commit into `_delta_log`, where another client may have put it already.
pub(crate) async fn publish(file: &Location, bytes: Bytes) -> Result<()> {
    match file.create(bytes.clone()).await {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        done => return done,
    }
    match file.read().await? == bytes {
        true => Ok(()),
        false => Err(Error::corrupt("it is not the commit that the catalog has ratified")
            .with_file(file)
            .with_hint("Something has written to the table by its path. Move the file away.")),
    }
}

/// The request that tells the catalog of a new definition of an external table.
fn report_of_external(
    entry: &Entry,
    commit: &PreparedCommit,
    actions: &Actions,
) -> Result<Option<serde_json::Value>> {
    if entry.api != Api::Delta
        || entry.is_managed
        || (actions.metadata.is_none() && actions.protocol.is_none())
    {
        return Ok(None);
    }
    let mut changes = updates::of_commit(actions, commit.base.as_deref())?;
    changes.push(json!({
        "action": "update-metadata-snapshot-version",
        "last-commit-version": commit.version,
        "last-commit-timestamp-ms": updates::timestamp(actions)?,
    }));
    Ok(Some(updates::request(&entry.id, changes)))
}
