//! Those who delete what has expired.

use async_trait::async_trait;

use super::Actor;
use crate::Verdict;
use crate::process::Process;

pub(super) struct Checkpointer(pub(super) Process);

#[async_trait(?Send)]
impl Actor for Checkpointer {
    async fn work(&mut self) -> Verdict {
        self.0.dawdle().await;
        if self.0.rng.u8(..3) == 0 {
            return self.0.attempt(async |tables| tables.main.compact_log().await).await.map(drop);
        }
        if let Some(done) = self.0.attempt(async |tables| tables.main.checkpoint().await).await? {
            self.0.world.diary.count("log files cleaned up", done.log_files_deleted);
        }
        Ok(())
    }
}

pub(super) struct Vacuum(pub(super) Process);

#[async_trait(?Send)]
impl Actor for Vacuum {
    async fn work(&mut self) -> Verdict {
        self.0.dawdle().await;
        if let Some(done) = self.0.attempt(async |tables| tables.main.vacuum().await).await? {
            self.0.world.diary.count("files vacuumed", done.files.len() as u64);
        }
        Ok(())
    }
}
