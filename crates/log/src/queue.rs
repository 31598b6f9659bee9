//! The queue in which the clones of one log wait to commit.
//!
//! Racing each other through storage, n writers would make about n² requests. In the queue each
//! takes its turn, and learns from memory what those before it committed. It only saves requests:
//! the log store still decides who gets a version.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::{Either, select};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Version;
use prodelta_core::tasks::{TryStream, pause};
use tokio::sync::broadcast::{self, error::TryRecvError};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::DeltaLog;
use crate::actions::Actions;
use crate::checksum::{Checksum, Digest};
use crate::commits::read_each_commit;

/// A writer that falls further behind reads the older commits from storage.
const MAX_REMEMBERED: usize = 1024;
/// If no commit lands for this long, a writer goes out of turn. The one before it may be a future
/// that nobody polls.
const MAX_IDLE_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct CommitQueue {
    turn: Arc<Mutex<()>>,
    landed: OnceLock<broadcast::Sender<Arc<Landed>>>,
}

/// A commit that a writer in the queue has made.
#[derive(Debug)]
pub struct Landed {
    /// The ID of the table that it was made to.
    pub table_id: String,
    /// The version that it made.
    pub version: Version,
    /// What it did.
    pub actions: Arc<Actions>,
    /// Of its bytes.
    pub digest: Digest,
    /// The newest `.crc` file after it.
    pub checksum: Option<Arc<Checksum>>,
}

/// One writer's place in the queue. It hears of the commits that land after it was made.
#[derive(Debug)]
pub struct QueuePlace {
    log: DeltaLog,
    sender: broadcast::Sender<Arc<Landed>>,
    receiver: broadcast::Receiver<Arc<Landed>>,
    heard: BTreeMap<Version, Arc<Landed>>,
    turn: Option<OwnedMutexGuard<()>>,
}

impl QueuePlace {
    /// Joins the queue of `log` and its clones.
    pub fn new(log: &DeltaLog) -> Self {
        let sender = log.queue.landed.get_or_init(|| broadcast::Sender::new(MAX_REMEMBERED));
        Self {
            log: log.clone(),
            sender: sender.clone(),
            receiver: sender.subscribe(),
            heard: BTreeMap::new(),
            turn: None,
        }
    }

    /// Waits until the writers before this one are done. The turn lasts until this is dropped.
    pub async fn wait_for_turn(&mut self) {
        let mut turn = pin!(self.log.queue.turn.clone().lock_owned());
        while self.turn.is_none() {
            let unheard = self.receiver.len();
            match select(&mut turn, pin!(pause(MAX_IDLE_WAIT))).await {
                Either::Left((turn, _)) => self.turn = Some(turn),
                Either::Right(_) if self.receiver.len() == unheard => return,
                Either::Right(_) => {}
            }
        }
    }

    /// Whether another writer is in the queue.
    pub fn has_company(&self) -> bool {
        self.sender.receiver_count() > 1
    }

    /// Tells the other writers of a commit.
    pub fn announce(&self, commit: Landed) {
        let _heard_by_none = self.sender.send(Arc::new(commit));
    }

    /// The commits from version `first` on that were heard of, up to the first gap.
    pub fn heard_since(&mut self, first: Version) -> Vec<Arc<Landed>> {
        self.listen();
        (first..).map_while(|version| self.heard.get(&version).cloned()).collect()
    }

    /// The commits of `versions` in the table `table_id`. Only those not heard of are requested.
    pub fn read(
        &mut self,
        table_id: &str,
        versions: RangeInclusive<Version>,
        known: Option<Arc<Checksum>>,
    ) -> TryStream<(Version, Arc<Actions>)> {
        self.listen();
        let heard = versions.map(|version| {
            let commit = self.heard.get(&version).filter(|commit| commit.table_id == table_id);
            (version, commit.map(|commit| commit.actions.clone()))
        });
        let heard: Vec<_> = heard.collect();
        let runs = heard.chunk_by(|a, b| a.1.is_some() == b.1.is_some()).map(|run| {
            let (versions, actions): (Vec<_>, Vec<_>) = run.iter().cloned().unzip();
            match actions.into_iter().collect::<Option<Vec<_>>>() {
                Some(actions) => stream::iter(versions.into_iter().zip(actions)).map(Ok).boxed(),
                None => read_each_commit(&self.log, versions.into_iter(), known.clone())
                    .map_ok(|(version, actions)| (version, Arc::new(actions)))
                    .boxed(),
            }
        });
        stream::iter(runs.collect::<Vec<_>>()).flatten().boxed()
    }

    fn listen(&mut self) {
        loop {
            match self.receiver.try_recv() {
                Ok(commit) => drop(self.heard.insert(commit.version, commit)),
                Err(TryRecvError::Lagged(_)) => {}
                Err(TryRecvError::Empty | TryRecvError::Closed) => return,
            }
        }
    }
}
