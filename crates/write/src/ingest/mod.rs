//! Writing an endless stream of messages exactly once.
//!
//! Each commit records, as `txn` actions, the offsets up to which it has the rows. It lands only if
//! the table still has the offsets that the writer started from, so two writers of one partition
//! cannot both write it.

mod buffer;
mod worker;

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use prodelta_core::tasks::{Task, spawn};
use prodelta_core::{Error, Result};
use prodelta_refs::TableHandle;
use tokio::sync::{mpsc, oneshot, watch};

use self::buffer::Message;
use self::worker::{Command, Settings, Worker};
use crate::create::{TableLayout, layout_methods};
use crate::rows::{Input, Rejected};

/// The messages that may wait while a commit is made, beyond those in it.
const MESSAGES_AHEAD: usize = 16;

/// The settings of a [`StreamWriter`]. Await it to start one.
#[derive(Debug)]
#[must_use = "no writer starts until this is awaited"]
pub struct Ingest {
    settings: Settings,
    layout: TableLayout,
}

/// The work of `Table::ingest`.
pub fn ingest(table: &TableHandle, app_id: String) -> Ingest {
    let settings = Settings {
        table: table.clone(),
        app_id,
        max_rows: usize::MAX,
        max_bytes: 64 << 20,
        max_delay: Duration::from_secs(10),
        merge_schema: false,
        rejects: None,
    };
    Ingest { settings, layout: TableLayout::default() }
}

impl Ingest {
    /// Commits once this many rows wait. By default their number does not matter.
    pub fn max_rows(mut self, rows: usize) -> Self {
        self.settings.max_rows = rows;
        self
    }

    /// Commits once the waiting rows take this much memory, and not 64 MiB.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_bytes = bytes;
        self
    }

    /// Commits once a message has waited this long, and not 10 seconds.
    pub fn max_delay(mut self, delay: Duration) -> Self {
        self.settings.max_delay = delay;
        self
    }

    /// Adds new columns and struct fields to the table as they appear.
    pub fn merge_schema(mut self) -> Self {
        self.settings.merge_schema = true;
        self
    }

    /// Hands each bad row to `sink` with its message's partition and offset, and goes on. Without
    /// this, a bad row ends the writer.
    ///
    /// `sink` is called before the commit, and may block. After a crash it can get a row again.
    pub fn rejects(
        mut self,
        sink: impl Fn(&str, i64, Rejected) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.settings.rejects = Some(RejectSink(Arc::new(sink)));
        self
    }

    layout_methods!();

    async fn start(self) -> Result<StreamWriter> {
        let (worker, offsets) = Worker::new(self.settings, self.layout).await?;
        let (commands, receiver) = mpsc::channel(MESSAGES_AHEAD);
        Ok(StreamWriter { commands, offsets, worker: Ok(spawn(worker.run(receiver))) })
    }
}

impl IntoFuture for Ingest {
    type Output = Result<StreamWriter>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.start())
    }
}

type RejectFn = dyn Fn(&str, i64, Rejected) -> Result<()> + Send + Sync;

#[derive(Clone)]
struct RejectSink(Arc<RejectFn>);

impl fmt::Debug for RejectSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RejectSink")
    }
}

/// Appends the messages of a partitioned source, and commits their offsets with their rows.
///
/// It commits in the background. After an error it has stopped, and every call gives that error:
/// start a new one, which goes on from the committed [offsets](Self::offsets). Dropping it forgets
/// the messages that wait.
#[derive(Debug)]
pub struct StreamWriter {
    commands: mpsc::Sender<Command>,
    offsets: watch::Receiver<BTreeMap<String, i64>>,
    /// The error once the worker has ended with one.
    worker: Result<Task<Ingested>>,
}

/// What a [`StreamWriter`] has done.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ingested {
    /// The commits that it made, without those of compactions.
    pub commits: u64,
    /// The rows in those commits.
    pub rows: u64,
    /// The rows that it set aside.
    pub rejected_rows: u64,
    /// The first hundred warnings, such as a failed checkpoint.
    pub warnings: Vec<String>,
}

impl StreamWriter {
    /// For each partition, the offset of the last message that is in the table.
    pub fn offsets(&self) -> BTreeMap<String, i64> {
        self.offsets.borrow().clone()
    }

    /// Takes the `rows` of one message. It is skipped unless `offset` is greater than all that
    /// `partition` had before. Waits while a commit holds up too many messages.
    pub async fn write(
        &mut self,
        partition: impl ToString,
        offset: i64,
        rows: impl Into<Input>,
    ) -> Result<()> {
        let (partition, rows): (_, Input) = (partition.to_string(), rows.into());
        let encoding = rows.encoding();
        let batches = rows.into_rows().into_batches().await?;
        self.send(Command::Write(Message { partition, offset, encoding, batches })).await
    }

    /// Commits the messages so far, and waits for that.
    pub async fn flush(&mut self) -> Result<()> {
        let (reply, done) = oneshot::channel();
        self.send(Command::Flush(reply)).await?;
        match done.await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    /// Commits the messages so far, and waits for any checkpoint and compaction.
    pub async fn close(self) -> Result<Ingested> {
        drop(self.commands);
        self.worker?.await
    }

    async fn send(&mut self, command: Command) -> Result<()> {
        match self.commands.send(command).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.failure().await),
        }
    }

    /// Why the worker has ended.
    async fn failure(&mut self) -> Error {
        let error = match &mut self.worker {
            Ok(worker) => worker.await.err().unwrap_or_else(|| Error::internal("the writer ended")),
            Err(error) => error.clone(),
        };
        self.worker = Err(error.clone());
        error
    }
}
