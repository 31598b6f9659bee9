//! Those who work on the table.

mod auditor;
mod brancher;
mod follower;
mod keepers;
mod reader;
mod viewer;
mod writer;

use async_trait::async_trait;

pub(crate) use self::auditor::Auditor;
pub(crate) use self::writer::{Writer, create_table, yields_to_vacuum};
use crate::Verdict;
use crate::process::Process;
use crate::world::World;

#[async_trait(?Send)]
pub(crate) trait Actor {
    /// One day's work, beside that of the others.
    async fn work(&mut self) -> Verdict;

    /// The last checks, once nobody writes and no request fails.
    async fn finish(&mut self) -> Verdict {
        Ok(())
    }
}

/// Creates the table, and picks the actors. Leaving some out lets the others meet more often.
pub(crate) async fn cast(world: &World) -> Verdict<Vec<Box<dyn Actor>>> {
    create_table(world).await?;
    let (mut actors, mut rng) = (Vec::<Box<dyn Actor>>::new(), world.new_rng());
    let process = |name: &str| Process::new(name, world);
    for number in 0..rng.u8(..=3).max(2) {
        actors.push(Box::new(Writer::new(process(&format!("writer {number}"))?)));
    }
    let mut one_in = |count: u8| rng.u8(..count) == 0;
    if one_in(2) {
        actors.push(Box::new(reader::Reader(process("reader")?)));
    }
    if one_in(2) {
        actors.push(Box::new(follower::Follower::new(process("follower")?)));
    }
    if one_in(2) {
        actors.push(Box::new(keepers::Checkpointer(process("checkpointer")?)));
    }
    if !one_in(3) && !world.setting.is_managed {
        actors.push(Box::new(keepers::Vacuum(process("vacuum")?)));
    }
    if one_in(3) && !world.setting.is_managed {
        actors.push(Box::new(brancher::Brancher::new(process("brancher")?)));
    }
    if one_in(8) {
        viewer::create_view(world).await?;
        for number in 0..1 + u8::from(one_in(2)) {
            actors.push(Box::new(viewer::Viewer(process(&format!("viewer {number}"))?)));
        }
    }
    Ok(actors)
}
