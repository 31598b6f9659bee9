//! Reads each new version and the oldest retained one after a day's work, and at last may verify the table.

use std::time::Duration;

use prodelta::Version;

use super::Writer;
use super::reader::{check_state, has_row_ids, read_latest};
use crate::model::Edit;
use crate::oracle::MAIN;
use crate::process::Process;
use crate::rows::scan;
use crate::world::World;
use crate::{Verdict, promise};

/// By then, every request that lands late has landed.
const SETTLING_TIME: Duration = Duration::from_secs(60);

pub(crate) struct Auditor {
    world: World,
    next: Version,
}

impl Auditor {
    pub(crate) fn new(world: &World) -> Self {
        Self { world: world.clone(), next: 0 }
    }

    pub(crate) async fn audit_day(&mut self) -> Verdict {
        tokio::time::sleep(SETTLING_TIME).await;
        if self.world.oracle.lock().latest(MAIN) < self.next {
            // On an idle table, a new checkpoint lets clean-up take files from under a reader.
            let mut writer = Writer::new(Process::sheltered("auditor", &self.world)?);
            writer.commit(MAIN, Edit::SetProperty).await?;
        }
        self.audit_versions().await?;
        self.world.oracle.lock().end_day();
        Ok(())
    }

    async fn audit_versions(&mut self) -> Verdict {
        let (world, process) = (&self.world, Process::sheltered("auditor", &self.world)?);
        let latest = world.oracle.lock().latest(MAIN);
        let oldest = Some(world.oracle.lock().oldest_kept()).filter(|oldest| *oldest < self.next);
        for version in oldest.into_iter().chain(self.next..=latest) {
            let read = async {
                scan(&process.tables().main.at(version).await?, has_row_ids(world, MAIN)).await
            };
            let batches = read.await.map_err(|error| process.with_context(error.into()))?;
            check_state(world, MAIN, version, &batches)?;
            process.count("versions audited");
        }
        self.next = latest + 1;
        world.oracle.lock().require_sound()
    }

    pub(crate) async fn audit_all(&mut self) -> Verdict {
        self.audit_versions().await?;
        let mut process = Process::sheltered("auditor", &self.world)?;
        promise!(read_latest(&mut process, MAIN).await?.is_some(), "the table cannot be read");
        // This costs as much as a day's work.
        if process.rng.u8(..3) > 0 {
            return Ok(());
        }
        let problems = process.tables().main.verify().deep().await?.problems;
        promise!(problems.is_empty(), "verify found: {}", problems[0]);
        Ok(())
    }
}
