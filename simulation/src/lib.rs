//! Runs prodelta on a fake clock, over a store that fails, and holds it against a plain model.
//!
//! A seed decides the table's features, who works on it, and the fate of every request. A run lasts
//! some days, so that vacuum and log clean-up find work. On each day all actors start at once.

mod actors;
mod bucket;
mod catalog;
mod client;
mod interruptions;
mod lake;
mod model;
mod oracle;
mod process;
mod rows;
mod weather;
mod world;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::future::try_join_all;
use tokio::time::timeout;

pub use self::interruptions::{Interruption, interrupt_every_request};
use self::world::{DAY, World};

/// How often each thing happened, such as `conflicts`.
pub type Tally = BTreeMap<&'static str, u64>;

/// A broken promise, in words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation(String);

type Verdict<T = ()> = Result<T, Violation>;

/// What decides which writer gets a version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Store {
    /// A store that refuses to create a file that exists, as prodelta needs.
    Sound,
    /// One that overwrites the file. This shows that a run can fail.
    WithoutPutIfAbsent,
    /// Unity Catalog, over a sound store.
    Catalog,
    /// A catalog that ratifies a version twice. This too shows that a run can fail.
    CatalogWithoutOrder,
    /// A sound store that keeps a lake commit's intent only together with its decision, as if none
    /// were recorded beforehand. It shows that a lake needs the intent.
    WithoutIntents,
}

/// What happened in one run.
#[derive(Debug)]
pub struct Run {
    /// The first broken promise, if there was one.
    pub violation: Option<Violation>,
    /// What the run exercised.
    pub tally: Tally,
    /// Every request and every outcome with its time, if that was asked for.
    pub trace: Vec<String>,
}

/// Runs `seed` on this thread. The same seed always does the same.
pub fn run(seed: u64, store: Store, keeps_trace: bool) -> Run {
    simulate(seed, store, keeps_trace, async |world| {
        let mut actors = actors::cast(world).await?;
        let mut auditor = actors::Auditor::new(world);
        for day in 0..world.setting.days {
            world.clock.wait_for_day(day).await;
            try_join_all(actors.iter_mut().map(|actor| actor.work())).await?;
            auditor.audit_day().await?;
        }
        world.calm_down();
        try_join_all(actors.iter_mut().map(|actor| actor.finish())).await?;
        auditor.audit_all().await
    })
}

/// Like [`run`], for a lake of several tables.
pub fn run_lake(seed: u64, store: Store, keeps_trace: bool) -> Run {
    simulate(seed, store, keeps_trace, lake::story)
}

fn simulate(
    seed: u64,
    store: Store,
    keeps_trace: bool,
    story: impl AsyncFnOnce(&World) -> Verdict,
) -> Run {
    prodelta_core::tasks::simulate_on_this_thread();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = match builder.enable_time().start_paused(true).build() {
        Ok(runtime) => runtime,
        Err(error) => {
            let violation = Some(Violation(format!("there is no runtime: {error}")));
            return Run { violation, tally: Tally::new(), trace: Vec::new() };
        }
    };
    let _inside = runtime.enter();
    let world = World::new(seed, store, keeps_trace);
    let told = || runtime.block_on(timeout(100 * DAY, story(&world)));
    let violation = match catch_unwind(AssertUnwindSafe(told)) {
        Ok(Ok(verdict)) => verdict.err(),
        Ok(Err(_)) => Some(Violation("an operation never ended".to_owned())),
        Err(_) => Some(Violation("something panicked".to_owned())),
    };
    let (tally, trace) = world.diary.take();
    Run { violation, tally, trace }
}

/// Fails with a [`Violation`] unless the condition holds.
macro_rules! promise {
    ($holds:expr, $($otherwise:tt)+) => {
        if !$holds {
            return Err($crate::Violation(format!($($otherwise)+)));
        }
    };
}
use promise;

impl From<prodelta::Error> for Violation {
    fn from(error: prodelta::Error) -> Self {
        Self(format!("an error of kind {:?}: {error}", error.kind()))
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
