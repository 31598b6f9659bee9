//! Publishes a token to several tables, by merging a branch or in a transaction.

use async_trait::async_trait;
use prodelta::arrow::array::RecordBatch;
use prodelta::{ErrorKind, Lake, Ref, Result, Table, Update};

use super::TABLES;
use super::ledger::{APPEND_ONLY, HOT_ROW, Ledger};
use crate::Verdict;
use crate::actors::{Actor, yields_to_vacuum};
use crate::model::Rows;
use crate::process::Process;
use crate::rows::to_batch;
use crate::world::{Shared, World};

pub(super) struct Publisher {
    process: Process,
    /// Fills and deletes the branches, so that the faults all go to the lake commits.
    loader: Process,
    ledger: Shared<Ledger>,
}

/// What one lake commit is to do.
struct Load {
    token: i64,
    tables: Vec<String>,
    /// The table whose hot row gets the token too.
    hot: Option<String>,
    is_merge: bool,
}

pub(super) fn set_hot_row(table: &Table, value: i64) -> Update {
    table.update().set("n", value.to_string()).filter(format!("id = {HOT_ROW}"))
}

#[async_trait(?Send)]
impl Actor for Publisher {
    async fn work(&mut self) -> Verdict {
        // On a day without a publisher, an abandoned commit grows old.
        for _ in 0..self.process.rng.u8(..3) {
            let load = self.draw();
            match load.fill_branch(&self.loader.tables().lake).await {
                Err(error) if yields_to_vacuum(&error) => continue,
                filled => filled?,
            }
            self.publish(&load).await?;
            if load.is_merge && self.process.rng.u8(..4) == 0 {
                self.loader.tables().lake.delete_branch(load.branch()).force().await?;
            }
        }
        Ok(())
    }
}

impl Publisher {
    pub(super) fn new(name: &str, world: &World, ledger: &Shared<Ledger>) -> Verdict<Self> {
        let loader = Process::sheltered(&format!("loader of {name}"), world)?;
        Ok(Self { process: Process::frail(name, world)?, loader, ledger: ledger.clone() })
    }

    fn draw(&mut self) -> Load {
        let rng = &mut self.process.rng;
        let (is_merge, left_out, creates) =
            (rng.bool(), rng.usize(..=TABLES.len()), rng.u8(..3) == 0);
        let (token, tables) = self.ledger.lock().new_token(|token| {
            let old = TABLES.iter().enumerate().filter(|(at, _)| *at != left_out);
            let new = (is_merge && creates).then(|| format!("new-{token}"));
            old.map(|(_, name)| (*name).to_owned()).chain(new).collect()
        });
        let hot = Some(tables[rng.usize(..2)].clone())
            .filter(|name| name != APPEND_ONLY && rng.u8(..3) > 0);
        Load { token, tables, hot, is_merge }
    }

    /// Tries `load` until the answer is certain, or gives up on it.
    async fn publish(&mut self, load: &Load) -> Verdict {
        let mut may_have_landed = false;
        self.ledger.lock().contested.clone_from(&load.hot);
        loop {
            match self.process.run(async |tables| load.commit(&tables.lake).await).await? {
                Some(Ok(())) => {
                    self.ledger.lock().acknowledge(load.token);
                    return Ok(());
                }
                None => may_have_landed = true,
                Some(Err(error)) if error.is_in_doubt() => may_have_landed = true,
                Some(Err(error))
                    if error.kind() == ErrorKind::Unavailable || yields_to_vacuum(&error) => {}
                Some(Err(error))
                    if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::MergeConflict) =>
                {
                    self.process.count("conflicts");
                    break;
                }
                Some(Err(error)) => return Err(self.process.with_context(error.into())),
            }
            self.process.dawdle().await;
            if self.process.rng.bool() {
                break;
            }
        }
        if may_have_landed {
            self.process.count("lake commits abandoned");
            return Ok(());
        }
        self.ledger.lock().deny(load.token)
    }
}

impl Load {
    fn branch(&self) -> String {
        format!("load-{}", self.token)
    }

    fn row(&self) -> Result<RecordBatch> {
        to_batch(&Rows::from([(self.token, ("b", self.token))]))
    }

    async fn fill_branch(&self, lake: &Lake) -> Result<()> {
        if !self.is_merge {
            return Ok(());
        }
        lake.create_branch(self.branch()).shallow().await?;
        let branch = lake.branch(self.branch())?;
        for name in &self.tables {
            branch.table(name)?.append(self.row()?).await?;
        }
        if let Some(name) = &self.hot {
            set_hot_row(&branch.table(name)?, self.token).await?;
        }
        Ok(())
    }

    async fn commit(&self, lake: &Lake) -> Result<()> {
        let message = self.token.to_string();
        if self.is_merge {
            return lake.merge_branch(Ref::named(self.branch())).message(message).await.map(drop);
        }
        let mut transaction = lake.transaction().await?;
        for name in &self.tables {
            transaction.run(lake.table(name)?.append(self.row()?)).await?;
        }
        if let Some(name) = &self.hot {
            transaction.run(set_hot_row(&lake.table(name)?, self.token)).await?;
        }
        transaction.txn(self.branch(), 1).message(message).await.map(drop)
    }
}
