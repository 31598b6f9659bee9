//! Changes the table, and tries again where that is said to be safe.

use std::sync::Arc;

use async_trait::async_trait;
use fastrand::Rng;
use futures::future::join_all;
use prodelta::object_store::path::Path;
use prodelta::{ErrorKind, Outcome};

use super::Actor;
use crate::Verdict;
use crate::model::{Edit, Filter, PARTS, Rows};
use crate::oracle::MAIN;
use crate::process::Process;
use crate::rows::{Label, perform, to_batch};
use crate::weather::{Access, Fate};
use crate::world::World;

const MAX_ATTEMPTS: u32 = 3;

pub(crate) struct Writer {
    pub(crate) process: Process,
    /// Whether it numbers its edits as application transactions, and so may repeat any of them.
    uses_txn: bool,
}

pub(crate) async fn create_table(world: &World) -> Verdict {
    let fates = |access, path: &Path, rng: &mut Rng| {
        let registers = access == Access::Commit && path.as_ref().starts_with("catalog/");
        let odd = [Fate::ReplyLost, Fate::SentTwice, Fate::Served];
        if registers { odd[rng.usize(..odd.len())] } else { Fate::Served }
    };
    let mut founder = Writer::new(Process::with_fates("founder", world, Arc::new(fates))?);
    let rows = founder.new_rows(6, &PARTS);
    let edit = world.oracle.lock().plan(MAIN, Edit::Append(rows.clone()));
    let attempt = world.oracle.lock().begin(edit);
    let write = founder.process.tables().main.append(to_batch(&rows)?).message(attempt.to_string());
    let write = write.partition_by(world.setting.is_partitioned.then_some("part"));
    let properties = world.setting.properties.iter();
    let outcome = properties.fold(write, |write, (key, value)| write.property(*key, value)).await?;
    world.oracle.lock().end(attempt, Ok(&outcome))
}

/// A vacuum's notice can name files that a restore has since brought back. Until it is withdrawn,
/// prodelta refuses to pin them again.
pub(crate) fn yields_to_vacuum(error: &prodelta::Error) -> bool {
    error.kind() == ErrorKind::NotFound && error.message().ends_with("is being deleted")
}

#[async_trait(?Send)]
impl Actor for Writer {
    async fn work(&mut self) -> Verdict {
        for _ in 0..self.process.rng.u8(..=2).max(1) {
            self.process.dawdle().await;
            let edit = match self.process.rng.u8(..24) {
                0 => Edit::SetProperty,
                1 | 2 => Edit::Restore(self.process.rng.u64(..=self.latest())),
                3..=8 => self.draw_transaction(),
                9..=11 => {
                    self.commit_side_by_side().await?;
                    continue;
                }
                _ => self.draw_edit(),
            };
            self.commit(MAIN, edit).await?;
        }
        Ok(())
    }
}

impl Writer {
    pub(crate) fn new(mut process: Process) -> Self {
        Self { uses_txn: process.rng.bool(), process }
    }

    fn draw_filter(&mut self) -> (&'static str, Filter) {
        let rng = &mut self.process.rng;
        let (part, remainder) = (PARTS[rng.usize(..PARTS.len())], rng.i64(0..3));
        match rng.u8(..4) {
            0 => (part, Filter::Part(part)),
            1 => (part, Filter::Value(remainder)),
            _ => (part, Filter::Some(part, remainder)),
        }
    }

    fn draw_transaction(&mut self) -> Edit {
        let steps = (0..self.process.rng.u8(1..=4)).map(|_| match self.draw_edit() {
            edit if !matches!(edit, Edit::Optimize) && self.process.rng.u8(..4) > 0 => edit,
            _ => Edit::Sum(self.draw_filter().1, self.process.rng.i64(1..=6)),
        });
        Edit::Transaction(steps.collect())
    }

    pub(crate) fn draw_edit(&mut self) -> Edit {
        let ((part, filter), rng) = (self.draw_filter(), &mut self.process.rng);
        match rng.u8(..14) {
            0..=3 => Edit::Append(self.new_rows(3, &[part])),
            4 | 5 => Edit::Delete(filter),
            6..=8 => Edit::Scramble(filter, rng.i64(1..1000)),
            9 => Edit::Move(filter, PARTS[rng.usize(..PARTS.len())]),
            10 => Edit::ReplacePart(part, self.new_rows(2, &[part])),
            11 if !self.process.world.setting.is_managed => Edit::Optimize,
            _ => {
                // Only the first rows: a later ID may be on its way in with a blind append.
                let known = (rng.i64(1..=6), (part, rng.i64(0..1000)));
                Edit::Upsert(self.new_rows(1, &PARTS).into_iter().chain([known]).collect())
            }
        }
    }

    /// Gives the outcome, unless the writer gave up.
    pub(crate) async fn commit(&mut self, log: &str, edit: Edit) -> Verdict<Option<Outcome>> {
        let planned = self.process.world.oracle.lock().plan(log, edit.clone());
        for _ in 0..MAX_ATTEMPTS {
            let is_in_doubt = match self.send(log, &edit, planned).await? {
                Some(Ok(outcome)) => return Ok(Some(outcome)),
                Some(Err(error)) if error.kind() == ErrorKind::NotFound => break,
                told => told.is_none_or(|told| told.is_err_and(|error| error.is_in_doubt())),
            };
            if is_in_doubt && !self.uses_txn {
                break;
            }
        }
        Ok(None)
    }

    /// Attempts three edits at once through one `Table`, where they queue.
    async fn commit_side_by_side(&mut self) -> Verdict {
        let edits = [(); 3].map(|()| self.draw_edit());
        let attempts = edits.each_ref().map(|edit| {
            let mut oracle = self.process.world.oracle.lock();
            let planned = oracle.plan(MAIN, edit.clone());
            oracle.begin(planned)
        });
        self.process.note(|| format!("starts attempts {attempts:?} at once: {edits:?}"));
        let told = self.process.run(async |tables| {
            let labels = attempts.map(|attempt| Label { attempt, txn: None });
            let all = edits.iter().zip(labels).map(|(edit, it)| perform(&tables.main, edit, it));
            Ok(join_all(all).await)
        });
        let Some(told) = told.await? else { return Ok(()) };
        self.process.count("edits side by side");
        for ((attempt, edit), told) in attempts.into_iter().zip(&edits).zip(told?) {
            self.judge(attempt, edit, &told)?;
        }
        Ok(())
    }

    /// One attempt. `None` if it was interrupted.
    pub(crate) async fn send(
        &mut self,
        log: &str,
        edit: &Edit,
        planned: usize,
    ) -> Verdict<Option<prodelta::Result<Outcome>>> {
        let process = &mut self.process;
        let attempt = process.world.oracle.lock().begin(planned);
        process.note(|| format!("starts attempt {attempt} on {log}: {edit:?}"));
        let txn = self.uses_txn.then(|| (format!("{} on {log}", process.name), planned as i64));
        let label = Label { attempt, txn };
        let told =
            process.run(async |tables| perform(&tables.main.branch(log)?, edit, label).await);
        let Some(told) = told.await? else { return Ok(None) };
        self.judge(attempt, edit, &told)?;
        Ok(Some(told))
    }

    /// Holds what the writer was `told` against the oracle, and counts it.
    fn judge(&mut self, attempt: usize, edit: &Edit, told: &prodelta::Result<Outcome>) -> Verdict {
        let process = &mut self.process;
        process.world.oracle.lock().end(attempt, told.as_ref())?;
        let oldest_kept = process.world.oracle.lock().oldest_kept();
        process.count(match (told, edit) {
            (Ok(Outcome { committed: false, .. }), _) => "edits with nothing to do",
            (Ok(_), Edit::Merge { .. }) => "branch merges",
            (Ok(_), Edit::Restore(_)) => "restores",
            (Ok(_), Edit::Transaction(_)) => "transactions",
            (Ok(_), _) => "edits committed",
            (Err(error), _) if error.is_in_doubt() => "commits in doubt",
            (Err(error), _) => match (error.kind(), edit) {
                (ErrorKind::Conflict, _) => "conflicts",
                (ErrorKind::Unavailable, _) => "edits failed",
                (ErrorKind::NotFound, Edit::Restore(version)) if *version < oldest_kept => {
                    "restores refused"
                }
                (_, Edit::Restore(_) | Edit::Merge { .. }) if yields_to_vacuum(error) => {
                    "refusals for a vacuum's notice"
                }
                _ => return Err(process.with_context(error.clone().into())),
            },
        });
        Ok(())
    }

    pub(crate) fn new_rows(&mut self, count: usize, parts: &[&'static str]) -> Rows {
        let Process { world, rng, .. } = &mut self.process;
        let row = |part: &&'static str| (world.oracle.lock().new_id(), (*part, rng.i64(0..1000)));
        parts.iter().cycle().take(count).map(row).collect()
    }

    fn latest(&self) -> prodelta::Version {
        self.process.world.oracle.lock().latest(MAIN)
    }
}
