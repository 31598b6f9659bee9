//! A program that uses the table. When it is killed, it starts again with nothing in memory.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use prodelta::object_store::path::Path;
use prodelta::{Cache, ErrorKind, Lake, Result, Table, TableOptions};
use tokio::time::sleep;

use crate::bucket::LAKE_FOLDER;
use crate::catalog::TABLE_NAME;
use crate::client::{Client, Fates};
use crate::oracle::commit_at;
use crate::weather::{Access, Fate};
use crate::world::{Shared, World};
use crate::{Verdict, Violation};

pub(crate) struct Process {
    pub(crate) name: String,
    pub(crate) world: World,
    pub(crate) rng: Rng,
    fates: Fates,
    life: Life,
}

struct Life {
    client: Client,
    tables: Tables,
}

/// Handles that remember what they last saw, for as long as the process lives.
pub(crate) struct Tables {
    pub(crate) main: Table,
    pub(crate) view: Table,
    pub(crate) lake: Lake,
}

impl Process {
    /// A process whose requests meet the world's weather.
    pub(crate) fn new(name: &str, world: &World) -> Verdict<Self> {
        Self::with_fates(name, world, weather_of(world))
    }

    /// Like [`Self::new`], and whatever the weather it is killed at one commit to a table in eight.
    pub(crate) fn frail(name: &str, world: &World) -> Verdict<Self> {
        let weather = weather_of(world);
        let fate = move |access, path: &Path, rng: &mut Rng| match access == Access::Commit
            && commit_at(path.as_ref()).is_some()
            && rng.u8(..8) == 0
        {
            true => Fate::Killed { lands: rng.bool() },
            false => weather(access, path, rng),
        };
        Self::with_fates(name, world, Arc::new(fate))
    }

    /// A process whose requests never fail.
    pub(crate) fn sheltered(name: &str, world: &World) -> Verdict<Self> {
        Self::with_fates(name, world, Arc::new(|_, _, _| Fate::Served))
    }

    pub(crate) fn with_fates(name: &str, world: &World, fates: Fates) -> Verdict<Self> {
        let life = Life::start(name, world, &fates)?;
        Ok(Self { name: name.to_owned(), world: world.clone(), rng: world.new_rng(), fates, life })
    }

    pub(crate) fn tables(&self) -> &Tables {
        &self.life.tables
    }

    pub(crate) fn restart(&mut self) -> Verdict {
        self.life = Life::start(&self.name, &self.world, &self.fates)?;
        Ok(())
    }

    /// What `work` gives, or `None` if it was cancelled or the process was killed.
    pub(crate) async fn run<T>(
        &mut self,
        work: impl AsyncFnOnce(&Tables) -> Result<T>,
    ) -> Verdict<Option<Result<T>>> {
        let result = tokio::select! {
            biased;
            () = self.life.client.interrupted() => None,
            result = work(&self.life.tables) => Some(result),
        };
        if let Some(Err(error)) = &result {
            self.note(|| format!("failed: {error}"));
        }
        if self.life.client.is_dead() {
            self.restart()?;
        }
        Ok(result)
    }

    /// What `work` gives, or `None` if a fault got in its way. Any other error is a violation.
    pub(crate) async fn attempt<T>(
        &mut self,
        work: impl AsyncFnOnce(&Tables) -> Result<T>,
    ) -> Verdict<Option<T>> {
        match self.run(work).await?.transpose() {
            Err(error) if error.kind() == ErrorKind::Unavailable && !self.world.is_calm() => {
                Ok(None)
            }
            result => result.map_err(|error| self.with_context(error.into())),
        }
    }

    /// Attempts `work` until it succeeds.
    pub(crate) async fn insist<T>(
        &mut self,
        work: impl AsyncFn(&Tables) -> Result<T>,
    ) -> Verdict<T> {
        loop {
            match self.attempt(&work).await? {
                Some(result) => return Ok(result),
                None => self.dawdle().await,
            }
        }
    }

    /// Waits for about as long as an operation takes.
    pub(crate) async fn dawdle(&mut self) {
        sleep(Duration::from_millis(self.rng.u64(..250))).await;
    }

    pub(crate) fn note(&self, line: impl FnOnce() -> String) {
        self.world.diary.note(|| format!("{} {}", self.name, line()));
    }

    pub(crate) fn count(&self, what: &'static str) {
        self.world.diary.count(what, 1);
    }

    pub(crate) fn with_context(&self, Violation(what): Violation) -> Violation {
        Violation(format!("{} met {what}", self.name))
    }
}

fn weather_of(world: &World) -> Fates {
    let (outside, outage) = (world.clone(), Shared::new(0));
    Arc::new(move |access, _: &Path, rng: &mut Rng| match outside.is_calm() {
        true => Fate::Served,
        false => {
            let time = outside.clock.elapsed();
            outside.setting.weather.fate(access, time, &mut outage.lock(), rng)
        }
    })
}

impl Life {
    fn start(name: &str, world: &World, fates: &Fates) -> Verdict<Self> {
        let (client, clock, mut rng) =
            (Client::new(name, world, fates.clone()), world.clock, world.new_rng());
        let mut options = TableOptions::new()
            .object_store(Arc::new(client.clone()))
            .catalog_transport(Arc::new(client.clone()))
            .allow_path(TABLE_NAME)
            .threads(rng.usize(1..=3))
            .clock(move || clock.now_ms())
            .seed_ids(rng.u64(..));
        if rng.u8(..4) == 0 {
            options = options.cache(&Cache::new());
        }
        let open = |location| Table::with_options(location, options.clone());
        let main = open(if world.setting.is_managed { TABLE_NAME } else { "memory://lake/t" })?;
        let lake = Lake::with_options(format!("memory://lake/{LAKE_FOLDER}"), options.clone())?;
        Ok(Self { client, tables: Tables { main, view: open("memory://lake/view")?, lake } })
    }
}
