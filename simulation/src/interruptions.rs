//! Stops each kind of edit at each of its requests in turn, with no other actor about.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::actors::{Auditor, Writer, create_table};
use crate::client::Fates;
use crate::model::{Edit, Filter, PARTS};
use crate::oracle::MAIN;
use crate::process::Process;
use crate::rows::{from_batches, scan};
use crate::weather::{Access, Fate};
use crate::world::World;
use crate::{Run, Store, Verdict, Violation, promise, simulate};

const MAX_REQUESTS: u32 = 200;

/// What stops an edit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interruption {
    /// Nothing more can be stored.
    FullDisk,
    /// Its future is dropped, and the same handle is used again.
    Cancel,
}

/// Checks that an interrupted edit leaves the table as it was, unless its commit had been stored.
/// `seed` picks the table's features.
pub fn interrupt_every_request(seed: u64, interruption: Interruption) -> Run {
    simulate(seed, Store::Sound, false, async |world| {
        create_table(world).await?;
        let mut helper = Writer::new(Process::sheltered("helper", world)?);
        let some = Filter::Some(PARTS[0], 1);
        helper.process.tables().main.create_branch("work").await?;
        helper.commit("work", Edit::Scramble(Filter::Part(PARTS[1]), 5)).await?;
        let edits = [
            Edit::Append(helper.new_rows(6, &PARTS)),
            Edit::Scramble(some, 1),
            Edit::Delete(some),
            Edit::Upsert(
                helper.new_rows(2, &PARTS).into_iter().chain([(2, (PARTS[0], 0))]).collect(),
            ),
            Edit::Merge { branch: "work".to_owned(), version: 1, source_wins: true },
            Edit::Optimize,
            Edit::ReplacePart(PARTS[1], helper.new_rows(2, &PARTS[1..])),
            Edit::Restore(1),
        ];
        for edit in edits {
            push_through(world, &edit, interruption).await?;
        }
        Auditor::new(world).audit_all().await
    })
}

/// Lets `edit` get one request further each time, until it lands.
async fn push_through(world: &World, edit: &Edit, interruption: Interruption) -> Verdict {
    let left = Arc::new(AtomicU32::new(0));
    let mut writer = Writer::new(Process::with_fates("writer", world, fates(interruption, &left))?);
    let before = world.oracle.lock().latest(MAIN);
    let planned = world.oracle.lock().plan(MAIN, edit.clone());
    for allowed in 0..MAX_REQUESTS {
        left.store(allowed, Ordering::Relaxed);
        let told = writer.send(MAIN, edit, planned).await?;
        left.store(u32::MAX, Ordering::Relaxed);
        let state = writer.process.tables().main.snapshot().await?;
        let rows = from_batches(&scan(&state, false).await?)?;
        world.oracle.lock().check_rows(MAIN, state.version(), &rows)?;
        if state.version() > before {
            return Ok(());
        }
        promise!(!matches!(told, Some(Ok(_))), "{edit:?} had nothing to do");
        world.diary.count("edits interrupted", 1);
    }
    Err(Violation(format!("{edit:?} never landed")))
}

/// Serves as many requests as are `left`. A full disk counts only writes.
fn fates(interruption: Interruption, left: &Arc<AtomicU32>) -> Fates {
    let left = left.clone();
    let is_served = move || {
        left.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    };
    Arc::new(move |access, path, _| match (interruption, access) {
        // Each cancelled merge leaves a pin more to read, and would never let the next get further.
        (_, Access::Read) if path.as_ref().starts_with("t/_pins") => Fate::Served,
        (Interruption::FullDisk, Access::Read | Access::Delete) => Fate::Served,
        _ if is_served() => Fate::Served,
        (Interruption::FullDisk, _) => Fate::DiskFull,
        (Interruption::Cancel, _) => Fate::Cancelled { lands: false },
    })
}
