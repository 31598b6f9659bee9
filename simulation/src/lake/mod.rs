//! The story of a lake: rival publishers, a writer of single tables, readers, tags and vacuum.

mod actors;
mod ledger;
mod publisher;

use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use prodelta::{LakeCommitStatus, LakeSnapshot, Result};
use tokio::time::sleep;

use self::actors::{Keeper, Outsider, Reader};
use self::ledger::{Contents, HOT_ROW, Ledger};
use self::publisher::Publisher;
use crate::actors::Actor;
use crate::model::Rows;
use crate::process::Process;
use crate::rows::{from_batches, scan, to_batch};
use crate::world::{Shared, World};
use crate::{Verdict, Violation, promise};

/// The tables that the lake starts with.
const TABLES: [&str; 3] = ["a", "b", "c"];

pub(crate) async fn story(world: &World) -> Verdict {
    let (mut auditor, ledger) =
        (Process::sheltered("auditor", world)?, Shared::new(Ledger::default()));
    create(&auditor).await?;
    let (mut actors, mut rng) = (Vec::<Box<dyn Actor>>::new(), world.new_rng());
    for number in 0..rng.u8(1..=2) {
        actors.push(Box::new(Publisher::new(&format!("publisher {number}"), world, &ledger)?));
    }
    actors.push(Box::new(Reader(Process::new("reader", world)?, ledger.clone())));
    actors.push(Box::new(Outsider::new(world, &ledger)?));
    actors.push(Box::new(Keeper::new(world, &ledger)?));
    let mut first_of_last_day = 0;
    for day in 0..world.setting.days {
        world.clock.wait_for_day(day).await;
        // The logs are cleaned while nobody reads. After an idle day that deletes the very commits which a
        // state has just been read from, and such a reader fails, as it does on a single table.
        for name in TABLES.into_iter().filter(|_| rng.bool()) {
            let cleaned = auditor.tables().lake.table(name)?.checkpoint().await?;
            world.diary.count("log files cleaned up", cleaned.log_files_deleted);
        }
        first_of_last_day = auditor.tables().lake.snapshot().only(|_| false).await?.commit() + 2;
        try_join_all(actors.iter_mut().map(|actor| actor.work())).await?;
        read(&mut auditor, &ledger).await?;
    }
    world.calm_down();
    // Requests that were given up may still be on their way.
    sleep(Duration::from_secs(60)).await;
    auditor.tables().lake.recover().await?;
    try_join_all(actors.iter_mut().map(|actor| actor.finish())).await?;
    audit(&mut auditor, &ledger, first_of_last_day).await
}

async fn create(process: &Process) -> Verdict {
    let (lake, setting) = (&process.tables().lake, &process.world.setting);
    for name in TABLES {
        let write = lake.table(name)?.append(to_batch(&Rows::from([(HOT_ROW, ("a", 0))]))?);
        let write = write
            .partition_by(setting.is_partitioned.then_some("part"))
            .property("prodelta.key", "id");
        // Undoing a commit takes three there.
        let write = write.property("delta.appendOnly", (name == ledger::APPEND_ONLY).to_string());
        setting
            .properties
            .iter()
            .fold(write, |write, (key, value)| write.property(*key, value))
            .await?;
    }
    Ok(lake.create().await.map(drop)?)
}

async fn contents(state: &LakeSnapshot) -> Result<Verdict<Contents>> {
    let mut contents = Contents::new();
    for (name, table) in state.tables() {
        match from_batches(&scan(table, false).await?) {
            Ok(rows) => contents.insert(name.to_owned(), rows),
            Err(Violation(what)) => return Ok(Err(Violation(format!("in `{name}`, {what}")))),
        };
    }
    Ok(Ok(contents))
}

/// Reads the lake's latest state, and holds it against the ledger.
async fn read(process: &mut Process, ledger: &Shared<Ledger>) -> Verdict<Option<Contents>> {
    let owed = ledger.lock().published();
    let read = process.attempt(async |tables| {
        let state = tables.lake.snapshot().await?;
        Ok((state.unfinished(), contents(&state).await?))
    });
    let Some((unfinished, found)) = read.await? else { return Ok(None) };
    process.count(if unfinished.is_some() {
        "reads beside an unfinished lake commit"
    } else {
        "reads"
    });
    let found = found?;
    ledger.lock().observe(&found, &owed).map_err(|it| process.with_context(it))?;
    Ok(Some(found))
}

/// The last checks. The states from the lake commit `first` on cannot have been vacuumed.
async fn audit(auditor: &mut Process, ledger: &Shared<Ledger>, first: u64) -> Verdict {
    let found = read(auditor, ledger).await?.unwrap_or_default();
    ledger.lock().require_outside_rows(&found)?;
    let lake = &auditor.tables().lake;
    for (name, rows) in &found {
        let own = lake.table(name)?.snapshot().await?;
        promise!(
            from_batches(&scan(&own, false).await?)? == *rows,
            "the lake and `{name}` itself differ"
        );
        let is_locked = own.properties().get("delta.appendOnly").is_some_and(|it| it == "true");
        promise!(
            is_locked == (name == ledger::APPEND_ONLY),
            "`{name}` has another `delta.appendOnly`"
        );
    }
    let mut commits: Vec<_> = lake.history().await?.try_collect().await?;
    commits.reverse();
    let mut expected = Vec::new();
    for commit in commits.iter().skip(1) {
        let is_committed = commit.status == LakeCommitStatus::Committed;
        auditor.count(if is_committed { "lake commits" } else { "lake commits undone" });
        expected.extend(
            commit.message.iter().filter(|_| is_committed).flat_map(|it| it.parse::<i64>()),
        );
        if commit.commit >= first {
            let past = contents(&lake.at(commit.commit).await?).await??;
            ledger.lock().require_exactly(
                &past,
                &expected,
                &format!("lake commit {}", commit.commit),
            )?;
        }
    }
    ledger.lock().require_exactly(&found, &expected, "the last state")
}
