//! Those who work on the lake beside its publishers.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use prodelta::{ErrorKind, Ref, Snapshot, Table};
use tokio::time::timeout;

use super::ledger::{APPEND_ONLY, Ledger};
use super::publisher::set_hot_row;
use super::{TABLES, contents, read};
use crate::actors::{Actor, yields_to_vacuum};
use crate::model::Rows;
use crate::process::Process;
use crate::rows::to_batch;
use crate::world::{Shared, World};
use crate::{Verdict, promise};

/// Waits until a lake commit begins, or for a while if none does.
async fn wait_for_intent(process: &mut Process) {
    let intents = process.world.bucket.lock().lake_intents.clone();
    let _or_none_came =
        timeout(Duration::from_millis(process.rng.u64(..4000)), intents.notified()).await;
}

/// Reads the whole lake now and then.
pub(super) struct Reader(pub(super) Process, pub(super) Shared<Ledger>);

#[async_trait(?Send)]
impl Actor for Reader {
    async fn work(&mut self) -> Verdict {
        for _ in 0..2 {
            wait_for_intent(&mut self.0).await;
            read(&mut self.0, &self.1).await?;
        }
        Ok(())
    }
}

/// Appends to single tables, updates their hot rows and compacts them.
pub(super) struct Outsider {
    process: Process,
    ledger: Shared<Ledger>,
    /// Like another engine, it may know nothing of lakes.
    knows_lakes: bool,
    last_id: i64,
}

impl Outsider {
    pub(super) fn new(world: &World, ledger: &Shared<Ledger>) -> Verdict<Self> {
        let mut process = Process::new("outside writer", world)?;
        Ok(Self {
            knows_lakes: process.rng.u8(..4) == 0,
            process,
            ledger: ledger.clone(),
            last_id: 0,
        })
    }
}

#[async_trait(?Send)]
impl Actor for Outsider {
    async fn work(&mut self) -> Verdict {
        for _ in 0..self.process.rng.u8(..7) {
            if self.process.rng.u8(..4) > 0 {
                wait_for_intent(&mut self.process).await;
            }
            self.last_id -= 1;
            let contested = self.ledger.lock().contested.take();
            let contested = TABLES.into_iter().find(|name| contested.as_deref() == Some(name));
            let name = contested.unwrap_or(TABLES[self.process.rng.usize(..TABLES.len())]);
            let (id, knows_lakes) = (self.last_id, self.knows_lakes);
            let kind = self.process.rng.u8(..5);
            let appended = self.process.attempt(async |tables| {
                let mut table = tables.lake.table(name)?;
                if !knows_lakes {
                    table = Table::of(
                        &Snapshot::load(&table.log().clone().with_lake_recovery(None), None)
                            .await?,
                    );
                }
                let (is_append, done) = match kind {
                    0 => (false, table.optimize().await),
                    1..=3 if name != APPEND_ONLY => (false, set_hot_row(&table, id).await),
                    _ => (true, table.append(to_batch(&Rows::from([(id, ("a", 0))]))?).await),
                };
                match done {
                    Err(error) if error.kind() == ErrorKind::Conflict => Ok(false),
                    done => done.map(|_| is_append),
                }
            });
            if appended.await? == Some(true) {
                self.ledger.lock().acknowledge_outside(name, id);
            }
        }
        Ok(())
    }
}

/// Vacuums the tables, and makes tags that must outlive that.
pub(super) struct Keeper {
    process: Process,
    ledger: Shared<Ledger>,
    /// Each tag, with the tokens that were published before it was begun.
    tags: Vec<(String, BTreeSet<i64>)>,
    creations: u32,
}

impl Keeper {
    pub(super) fn new(world: &World, ledger: &Shared<Ledger>) -> Verdict<Self> {
        Ok(Self {
            process: Process::new("keeper", world)?,
            ledger: ledger.clone(),
            tags: Vec::new(),
            creations: 0,
        })
    }
}

#[async_trait(?Send)]
impl Actor for Keeper {
    async fn work(&mut self) -> Verdict {
        for name in TABLES {
            if self.process.rng.bool() {
                continue;
            }
            let cleaned =
                self.process.attempt(async |tables| tables.lake.table(name)?.vacuum().await);
            let files = cleaned.await?.map_or(0, |done| done.files.len() as u64);
            self.process.world.diary.count("files vacuumed", files);
        }
        if self.process.rng.u8(..6) > 0 {
            return Ok(());
        }
        self.creations += 1;
        let (name, owed) = (format!("tag-{}", self.creations), self.ledger.lock().published());
        let created = self.process.attempt(async |tables| {
            match tables.lake.create_tag(&name, Ref::latest()).await {
                Err(error) if yields_to_vacuum(&error) => Ok(false),
                created => created.map(|_| true),
            }
        });
        self.tags.extend((created.await? == Some(true)).then_some((name, owed)));
        Ok(())
    }

    async fn finish(&mut self) -> Verdict {
        for (name, owed) in &self.tags {
            let found = contents(&self.process.tables().lake.at(Ref::named(name)).await?).await??;
            promise!(
                self.ledger.lock().whole_tokens(&found)?.is_superset(owed),
                "`{name}` lacks a token"
            );
            self.process.count("tags read");
        }
        Ok(())
    }
}
