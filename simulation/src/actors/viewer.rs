//! Refreshes a view of the table, maybe beside a rival.

use async_trait::async_trait;

use super::Actor;
use crate::model::{VIEW_SQL, view_of};
use crate::oracle::MAIN;
use crate::process::Process;
use crate::rows::{from_batches, scan};
use crate::world::World;
use crate::{Verdict, promise};

pub(super) struct Viewer(pub(super) Process);

pub(super) async fn create_view(world: &World) -> Verdict {
    let founder = Process::sheltered("founder", world)?;
    let tables = founder.tables();
    Ok(tables.view.create_view(VIEW_SQL).source("t", &tables.main).await.map(drop)?)
}

#[async_trait(?Send)]
impl Actor for Viewer {
    async fn work(&mut self) -> Verdict {
        self.0.dawdle().await;
        self.refresh().await
    }

    async fn finish(&mut self) -> Verdict {
        self.refresh().await
    }
}

impl Viewer {
    async fn refresh(&mut self) -> Verdict {
        let oldest = self.0.world.oracle.lock().latest(MAIN);
        let outcome = self.0.insist(async |tables| tables.view.refresh_view().await).await?;
        let is_rebuilt = outcome.metrics.contains_key("numOutputRows");
        promise!(!is_rebuilt, "the view was rebuilt: {:?}", outcome.warnings);
        let newest = self.0.world.oracle.lock().latest(MAIN);
        let read = self.0.insist(async |t| scan(&t.view.at(outcome.version).await?, false).await);
        let found = from_batches(&read.await?)?;
        self.0.world.diary.count("view refreshes", outcome.committed.into());
        let oracle = self.0.world.oracle.lock();
        let is_of = |version| oracle.state(MAIN, version).is_ok_and(|rows| view_of(rows) == found);
        let fits = (oldest..=newest).any(is_of);
        promise!(fits, "the view has {found:?}, which fits no version from {oldest} to {newest}");
        Ok(())
    }
}
