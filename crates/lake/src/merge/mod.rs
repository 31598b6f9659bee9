//! Merging a branch of a lake: one prepared merge for each table that it changed, as one lake commit.

mod stage;

use std::collections::BTreeMap;
use std::fmt;
use std::mem::take;
use std::sync::Arc;

use prodelta_branch::{MergeReport, Strategy};
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::lake::LakeRecord;
use prodelta_refs::{MAIN, Ref};

use self::stage::Staged;
use crate::commit::{LakeRequest, discard};
use crate::state::Selection;
use crate::{LakeCheck, LakeHandle, LakeOutcome, read};

/// The strategies, by their names in an intent.
const STRATEGIES: [(&str, Strategy); 5] = [
    ("property", Strategy::Property),
    ("source", Strategy::Source),
    ("target", Strategy::Target),
    ("latest", Strategy::Latest),
    ("manual", Strategy::Manual),
];

/// A merge of all tables of a branch, which lands in all of them or in none.
///
/// Awaiting it fails if conflicts are left or a check fails. To see them, call
/// [`attempt`](Self::attempt) or [`dry_run`](Self::dry_run) instead.
#[must_use = "nothing is merged until this is awaited"]
pub struct MergeLake {
    request: LakeRequest,
    source: Ref,
    keys: BTreeMap<String, Vec<String>>,
    strategy: Strategy,
    checks: Vec<Arc<dyn LakeCheck>>,
    dry_run: bool,
}

/// What the merge of a lake did or, with conflicts or in a dry run, would do.
#[derive(Debug)]
#[non_exhaustive]
pub struct LakeMergeReport {
    /// The lake's commit afterwards, and whether there was a new one.
    pub outcome: LakeOutcome,
    /// The report of each table that has something to merge, by name.
    pub tables: BTreeMap<String, MergeReport>,
    /// What each check that failed has found. No check runs while there are conflicts.
    pub failed_checks: Vec<String>,
}

impl LakeMergeReport {
    /// Whether any table has rows or definitions in conflict, so that nothing was committed.
    pub fn has_conflicts(&self) -> bool {
        self.tables.values().any(MergeReport::has_conflicts)
    }

    /// Fails with [`ErrorKind::MergeConflict`] if there are conflicts, and with
    /// [`ErrorKind::Invalid`] if a check has failed.
    pub fn check(&self) -> Result<()> {
        self.tables.values().try_for_each(MergeReport::check)?;
        match self.failed_checks.first() {
            Some(found) => Err(Error::invalid(format!("a check failed: {found}"))
                .with_hint("Nothing was committed.")),
            None => Ok(()),
        }
    }
}

/// The work of `Lake::merge_branch`.
pub fn merge(lake: &LakeHandle, source: Ref) -> MergeLake {
    let (keys, strategy, checks) = Default::default();
    MergeLake { request: LakeRequest::new(lake), source, keys, strategy, checks, dry_run: false }
}

pub(crate) fn strategy_named(name: &str) -> Result<Strategy> {
    let found = STRATEGIES.into_iter().find(|(known, _)| *known == name);
    found
        .map(|(_, strategy)| strategy)
        .ok_or_else(|| Error::internal(format!("there is no strategy `{name}`")))
}

impl MergeLake {
    /// The columns that identify a row of `table`. The default is its property `prodelta.key`. No key
    /// is needed if one side has only appended rows.
    pub fn key(
        mut self,
        table: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.keys.insert(table.into(), columns.into_iter().map(Into::into).collect());
        self
    }

    /// Says what combines, and settles the conflicts that are left to it, in every table.
    pub fn strategy(self, strategy: Strategy) -> Self {
        Self { strategy, ..self }
    }

    /// Commits only if the lake would pass `check` afterwards. It runs again if another lake commit
    /// gets in first. Several calls add up.
    pub fn check(mut self, check: impl LakeCheck + 'static) -> Self {
        self.checks.push(Arc::new(check));
        self
    }

    /// Reports what would change, what conflicts and which checks fail, and commits nothing.
    pub async fn dry_run(self) -> Result<LakeMergeReport> {
        Self { dry_run: true, ..self }.attempt().await
    }

    /// Commits the merge unless conflicts are left or a check fails, and reports either way.
    #[tracing::instrument(name = "merge_lake", skip_all, fields(lake = %self.request.lake.root()))]
    pub async fn attempt(self) -> Result<LakeMergeReport> {
        let mut staged = Staged::default();
        let outcome = self.rounds(&mut staged).await;
        let Staged { parts, reports: mut tables, failed_checks } = staged;
        discard(&self.request.lake, parts).await;
        let mut outcome = outcome?;
        // A table's report has the warnings of its merge already.
        let said = tables.iter().flat_map(|(name, it)| {
            it.outcome.warnings.iter().map(move |text| format!("{name}: {text}"))
        });
        let said = Vec::from_iter(said);
        outcome.warnings.retain(|warning| !said.contains(warning));
        tables.retain(|_, it| {
            it.base.is_some() || it.has_conflicts() || !it.schema_changes.is_empty()
        });
        for (name, report) in &mut tables {
            if let Some(version) = outcome.tables.get(name) {
                (report.outcome.version, report.outcome.committed) = (*version, true);
            }
        }
        Ok(LakeMergeReport { outcome, tables, failed_checks })
    }

    async fn run(self) -> Result<LakeMergeReport> {
        let report = self.attempt().await?;
        report.check().map(|()| report)
    }

    async fn rounds(&self, staged: &mut Staged) -> Result<LakeOutcome> {
        let lake = &self.request.lake;
        let mut reading = read(lake, self.source.clone());
        if lake.branch == MAIN {
            reading.selection = Selection::ChangedFromMain;
        }
        let (origin, target) = futures::try_join!(reading.origin(), lake.target())?;
        let mut last = self.last_record().await?;
        let (source, ()) =
            futures::try_join!(reading.as_of(origin, &last), self.check_key_names())?;
        let (mut round, mut was_undone) = (0, false);
        loop {
            if self.request.is_replay(&last)? {
                staged.reports.clear();
                return Ok(LakeOutcome::unchanged(&last));
            }
            match self.stage(&source, target.as_ref(), &last, staged).await {
                Ok(true) => {
                    let naming = ("MERGE BRANCH", Some(self.source.to_string()));
                    let proposed = self
                        .request
                        .propose(naming, target.as_ref(), &last, &mut staged.parts)
                        .await?;
                    if let Some(record) = proposed {
                        match lake.complete(record, take(&mut staged.parts)).await {
                            // One more round finds the conflicts, and reports them row by row.
                            Err(error)
                                if error.kind() == ErrorKind::Conflict
                                    && !error.is_in_doubt()
                                    && !was_undone =>
                            {
                                was_undone = true
                            }
                            done => return done,
                        }
                    }
                }
                Err(error) if error.is_from_storage() => return Err(error),
                // What was found may be a part of a rival's lake commit, which may yet be undone.
                _ if lake.has_moved(&last).await? => {}
                ended => return ended.map(|_| LakeOutcome::unchanged(&last)),
            }
            round += 1;
            self.request.lose_race(round).await?;
            last = self.last_record().await?;
        }
    }

    /// The commit to build on. A dry run finishes no other, so it refuses to run beside one.
    async fn last_record(&self) -> Result<LakeRecord> {
        if !self.dry_run {
            return self.request.lake.settle().await;
        }
        let last = self.request.lake.last_record().await?;
        match last.is_finished() {
            true => Ok(last),
            false => Err(Error::new(
                ErrorKind::Conflict,
                format!("lake commit {} is unfinished", last.number),
            )
            .with_hint(
                "Try again. If it was abandoned, recover the lake, or merge without a dry run.",
            )),
        }
    }

    async fn check_key_names(&self) -> Result<()> {
        if self.keys.is_empty() {
            return Ok(());
        }
        let folders = self.request.lake.folders().await?;
        match self.keys.keys().find(|name| !folders.contains(*name)) {
            Some(name) => Err(Error::invalid(format!(
                "a key is given for `{name}`, and the lake has no such table"
            ))),
            None => Ok(()),
        }
    }
}

prodelta_write::recordable!(MergeLake);
prodelta_write::runnable!(MergeLake => LakeMergeReport);

impl fmt::Debug for MergeLake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MergeLake")
            .field("request", &self.request)
            .field("source", &self.source)
            .finish_non_exhaustive()
    }
}
