//! Proposing prepared commits as the lake's next commit.

use std::collections::BTreeMap;

use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::lake::{Intent, LakeRecord, LakeRef, Marker, Redo, TableChange};
use prodelta_write::{CommitOptions, Prepared};

use crate::LakeHandle;

/// The branch to commit to, and the caller's settings for the lake commit.
#[derive(Debug, Clone)]
pub(crate) struct LakeRequest {
    pub(crate) lake: LakeHandle,
    pub(crate) options: CommitOptions,
}

/// One table's prepared commit.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) prepared: Prepared,
    /// `None` if it can be redone only from its own actions.
    pub(crate) redo: Option<Redo>,
}

/// By table name.
pub(crate) type Parts = BTreeMap<String, Part>;

/// Deletes the files of `parts`, which no intent may name.
pub(crate) async fn discard(lake: &LakeHandle, parts: Parts) {
    lake.each(parts.into_values().map(|part| part.prepared.discard())).await;
}

impl LakeRequest {
    pub(crate) fn new(lake: &LakeHandle) -> Self {
        Self { lake: lake.for_committing(), options: CommitOptions::default() }
    }

    /// What each table's commit records. The conditions and `txn`s are the lake's own.
    pub(crate) fn table_options(&self) -> CommitOptions {
        let CommitOptions { message, user, metadata, .. } = self.options.clone();
        CommitOptions { message, user, metadata, ..CommitOptions::default() }
    }

    /// Whether the lake has all of the caller's `txn`s after `last`. If not, its conditions must hold.
    pub(crate) fn is_replay(&self, last: &LakeRecord) -> Result<bool> {
        let (options, logged) = (&self.options, last.applications());
        options.check()?;
        let replayed =
            options.app_versions.iter().filter(|(app, version)| logged.get(app) >= Some(version));
        match replayed.count() {
            0 => {}
            count if count == options.app_versions.len() => return Ok(true),
            _ => {
                return Err(Error::invalid(
                    "the operation is partly a replay: only some of its txns are committed",
                )
                .with_hint("Leave out the work that is committed, together with its txn."));
            }
        }
        let conflict = |message| {
            Err(Error::new(ErrorKind::Conflict, message)
                .with_hint("Read the lake again before you change it."))
        };
        if let Some(wanted) = options.expected_version.filter(|wanted| *wanted != last.number) {
            return conflict(format!(
                "the lake is at commit {}, and not at commit {wanted}",
                last.number
            ));
        }
        match options
            .expected_app_versions
            .iter()
            .find(|(app, wanted)| logged.get(app) != wanted.as_ref())
        {
            Some((app, _)) => {
                conflict(format!("application `{app}` is not at the expected version in the lake"))
            }
            None => Ok(false),
        }
    }

    /// Waits for a moment after the race `round` was lost, or fails if it was the last.
    pub(crate) async fn lose_race(&self, round: u32) -> Result<()> {
        if round > self.options.retry_limit() {
            let message = format!("other writers got to the lake first {round} times");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        self.lake.root().storage().context().back_off(round).await;
        Ok(())
    }

    /// Proposes the `parts` that change something as the commit after `last`. `None` if a rival has
    /// that number.
    ///
    /// Once it is proposed, or may be, any writer can land it. So `parts` then keep their files.
    pub(crate) async fn propose(
        &self,
        (operation, source): (&str, Option<String>),
        branch: Option<&LakeRef>,
        last: &LakeRecord,
        parts: &mut Parts,
    ) -> Result<Option<LakeRecord>> {
        let (lake, options, number) = (&self.lake, &self.options, last.number + 1);
        let changing = Vec::from_iter(parts.iter().filter(|(_, part)| !part.prepared.is_empty()));
        let changes = lake.each(changing.iter().map(|(_, part)| self.change_of(part, last))).await;
        let (context, mut tables, mut txn) =
            (lake.root().storage().context(), BTreeMap::new(), BTreeMap::new());
        for ((name, _), change) in changing.into_iter().zip(changes) {
            let Some(change) = change? else { return Ok(None) };
            tables.insert(name.clone(), change);
        }
        for (app_id, version) in &options.app_versions {
            let highest = txn.entry(app_id.clone()).or_insert(*version);
            *highest = *version.max(highest);
        }
        let intent = Intent {
            lake: last.intent.lake.clone(),
            id: context.new_id().to_string(),
            time: context.now_ms(),
            operation: operation.to_owned(),
            branch: lake.branch.clone(),
            branch_id: branch.map(|branch| branch.id.clone()),
            source,
            user: options.user.clone().or_else(|| context.user()),
            message: options.message.clone(),
            metadata: options.metadata.clone(),
            applications: last.applications(),
            txn,
            tables,
            adopted: BTreeMap::new(),
        };
        let is_ours = lake.store.propose(number, &intent).await;
        if is_ours.as_ref().map_or_else(Error::is_in_doubt, |is_ours| *is_ours) {
            let shared = parts.values_mut().filter(|part| part.redo.is_none());
            shared.for_each(|part| part.prepared.share_files());
        }
        let is_ours = is_ours.map_err(|error| match error.is_in_doubt() {
            true => error.prefixed("the lake commit may or may not have begun").with_new_hint(
                "If it has, the lake's next writer finishes it. Look at the lake's history.",
            ),
            false => error,
        })?;
        Ok(is_ours.then_some(LakeRecord { number, intent, decision: None, undone: None }))
    }

    /// What the intent says of `part`. `None` if it was prepared on a part of a commit after `last`.
    async fn change_of(
        &self,
        Part { prepared, redo }: &Part,
        last: &LakeRecord,
    ) -> Result<Option<TableChange>> {
        let base = prepared.base();
        if let Some(base) = base
            && Marker::of(Some(base), &last.intent.lake).await?.number > last.number
        {
            let behind = Error::corrupt("the table has a lake commit that the lake's log lacks");
            let behind =
                behind.with_hint("Restore the folder `_lake` and the tables from one backup.");
            return if self.lake.has_moved(last).await? {
                Ok(None)
            } else {
                Err(base.with_context()(behind))
            };
        }
        let redo = match redo {
            Some(redo) => redo.clone(),
            None => Redo::Actions {
                id: self.lake.store.stage_actions(last.number + 1, prepared.to_actions()?).await?,
                version: base.map_or(0, |base| base.version()),
            },
        };
        Ok(Some(TableChange { table_id: base.map(|base| base.table_id().to_owned()), redo }))
    }
}

impl LakeHandle {
    /// Whether a lake commit has begun after `last`.
    pub(crate) async fn has_moved(&self, last: &LakeRecord) -> Result<bool> {
        Ok(self.store.last_number(last.number + 1).await?.is_some())
    }
}
