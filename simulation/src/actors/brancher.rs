//! Edits a branch and merges it, on the same day or days later, and at some point deletes it.

use async_trait::async_trait;
use prodelta::ErrorKind;

use super::reader::read_latest;
use super::writer::yields_to_vacuum;
use super::{Actor, Writer};
use crate::Verdict;
use crate::model::Edit;
use crate::oracle::MAIN;
use crate::process::Process;

pub(super) struct Brancher {
    writer: Writer,
    branch: Option<String>,
    /// Each creation takes a new name, since a request for an old one may still be on its way.
    creations: u32,
}

#[async_trait(?Send)]
impl Actor for Brancher {
    async fn work(&mut self) -> Verdict {
        self.writer.process.dawdle().await;
        if self.branch.is_none() {
            self.branch = self.create().await?;
        }
        let Some(branch) = self.branch.clone() else { return Ok(()) };
        let edit = self.writer.draw_edit();
        self.writer.commit(&branch, edit).await?;
        let Some(version) = read_latest(&mut self.writer.process, &branch).await? else {
            return Ok(());
        };
        let rng = &mut self.writer.process.rng;
        let (source_wins, plan) = (rng.bool(), rng.u8(..4));
        if plan > 0 {
            self.writer
                .commit(MAIN, Edit::Merge { branch: branch.clone(), version, source_wins })
                .await?;
        }
        if plan > 2 {
            self.branch = None;
            self.delete(&branch).await?;
        }
        Ok(())
    }

    async fn finish(&mut self) -> Verdict {
        let Some(branch) = &self.branch else { return Ok(()) };
        read_latest(&mut self.writer.process, branch).await.map(drop)
    }
}

impl Brancher {
    pub(super) fn new(process: Process) -> Self {
        Self { writer: Writer::new(process), branch: None, creations: 0 }
    }

    async fn create(&mut self) -> Verdict<Option<String>> {
        self.creations += 1;
        let (name, process) = (format!("work-{}", self.creations), &mut self.writer.process);
        let is_deep = process.rng.u8(..5) == 0;
        let created = process.attempt(async |tables| {
            let create = tables.main.create_branch(&name);
            match if is_deep { create.deep() } else { create }.await {
                Err(error) if yields_to_vacuum(&error) => Ok(false),
                created => created.map(|_| true),
            }
        });
        Ok((created.await? == Some(true)).then_some(name))
    }

    async fn delete(&mut self, name: &str) -> Verdict {
        self.writer.process.world.oracle.lock().delete_branch(name);
        let deleted = self.writer.process.insist(async |tables| {
            // A merge that was killed has left its pin.
            match tables.main.delete_branch(name).force().await {
                // An attempt that seemed to fail has got that far.
                Err(error) if error.kind() == ErrorKind::NotFound && error.file().is_none() => {
                    Ok(())
                }
                deleted => deleted,
            }
        });
        deleted.await
    }
}
