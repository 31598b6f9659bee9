//! The task behind a stream writer, which gathers messages and commits them.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Either, pending, select};
use prodelta_core::tasks::{pause, spawn};
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::TableHandle;
use tokio::sync::{mpsc, oneshot, watch};

use super::buffer::{Buffer, Message, MessageStart, inputs};
use super::{Ingested, RejectSink};
use crate::create::TableLayout;
use crate::hooks::Committed;
use crate::rows::{Rejected, Rejects};
use crate::transaction::Outcome;
use crate::write::write;

/// The pauses before a commit is tried again after storage failed. Together they last 25 seconds.
const PAUSES_MS: [u64; 8] = [100, 200, 400, 800, 1600, 3200, 6400, 12_800];
const MAX_WARNINGS: usize = 100;

#[derive(Debug)]
pub(super) struct Settings {
    pub(super) table: TableHandle,
    pub(super) app_id: String,
    pub(super) max_rows: usize,
    pub(super) max_bytes: usize,
    pub(super) max_delay: Duration,
    pub(super) merge_schema: bool,
    pub(super) rejects: Option<RejectSink>,
}

#[derive(Debug)]
pub(super) enum Command {
    Write(Message),
    Flush(oneshot::Sender<()>),
}

type Offsets = BTreeMap<String, i64>;

pub(super) struct Worker {
    settings: Settings,
    layout: TableLayout,
    committed: watch::Sender<Offsets>,
    buffer: Buffer,
    done: Ingested,
}

impl Worker {
    /// Also gives the committed offsets, which it keeps up to date.
    pub(super) async fn new(
        settings: Settings,
        layout: TableLayout,
    ) -> Result<(Self, watch::Receiver<Offsets>)> {
        if settings.app_id.is_empty() || settings.app_id.contains('/') {
            return Err(Error::invalid("a stream writer needs a name, without a `/`"));
        }
        let logged = match settings.table.latest_if_exists().await? {
            Some(state) => state.transactions().await?,
            None => BTreeMap::new(),
        };
        let prefix = settings.app_id_of("");
        let ours = logged.into_iter().filter_map(|(app_id, txn)| {
            Some((app_id.strip_prefix(&prefix)?.to_owned(), txn.version))
        });
        let (committed, offsets) = watch::channel(ours.collect());
        let buffer = Buffer::new(settings.table.storage().runtime());
        Ok((Self { settings, layout, committed, buffer, done: Ingested::default() }, offsets))
    }

    pub(super) async fn run(mut self, mut commands: mpsc::Receiver<Command>) -> Result<Ingested> {
        let (upkeep, landed) = mpsc::unbounded_channel();
        let background = spawn(keep_up(landed));
        let mut due: BoxFuture<'static, ()> = pending().boxed();
        loop {
            // The timer is polled first, so that a steady flow of messages cannot starve it.
            let next = match select(&mut due, pin!(commands.recv())).await {
                Either::Left(_) => None,
                Either::Right((None, _)) => break,
                Either::Right((command, _)) => command,
            };
            let reply = match next {
                Some(Command::Write(message)) => {
                    let was_empty = self.buffer.offsets.is_empty();
                    if !self.push(message) {
                        if was_empty {
                            due = pause(self.settings.max_delay).boxed();
                        }
                        continue;
                    }
                    None
                }
                Some(Command::Flush(reply)) => Some(reply),
                None => None,
            };
            self.flush(&upkeep).await?;
            due = pending().boxed();
            reply.map(|reply| reply.send(()));
        }
        self.flush(&upkeep).await?;
        drop(upkeep);
        note(&mut self.done.warnings, background.await?);
        Ok(self.done)
    }

    /// Buffers `message` unless it is an old one, and says whether the buffer is full.
    fn push(&mut self, message: Message) -> bool {
        let buffered = self.buffer.offsets.get(&message.partition).copied();
        let last = buffered.or_else(|| self.committed.borrow().get(&message.partition).copied());
        if last >= Some(message.offset) {
            return false;
        }
        !self.buffer.push(message)
            || self.buffer.rows >= self.settings.max_rows
            || self.buffer.memory.bytes() >= self.settings.max_bytes
    }

    async fn flush(&mut self, upkeep: &mpsc::UnboundedSender<Committed>) -> Result<()> {
        if self.buffer.offsets.is_empty() {
            return Ok(());
        }
        let runtime = self.settings.table.storage().runtime().clone();
        let mut buffer = replace(&mut self.buffer, Buffer::new(&runtime));
        let joined = runtime.compute(move || Ok((buffer.take_runs()?, buffer)));
        let (runs, mut buffer) = joined.await?;
        let sink = self.settings.rejects.clone().unwrap_or_else(RejectSink::failing);
        let rejects = Some(sink.at(take(&mut buffer.starts)));
        let mut pauses = PAUSES_MS.into_iter();
        let outcome = loop {
            let mut write = write(&self.settings.table, Vec::new().into());
            (write.inputs, write.rejects) = (inputs(&runs), rejects.clone());
            (write.layout, write.request.upkeep) = (self.layout.clone(), Some(upkeep.clone()));
            for (partition, offset) in &buffer.offsets {
                let app_id = self.settings.app_id_of(partition);
                let known = self.committed.borrow().get(partition).copied();
                write = write.txn(&app_id, *offset).if_txn(app_id, known);
            }
            let write = if self.settings.merge_schema { write.merge_schema() } else { write };
            // The offsets make another attempt safe, even if this one may have landed.
            match (write.await, pauses.next()) {
                (Err(error), Some(ms)) if error.kind() == ErrorKind::Unavailable => {
                    tracing::warn!(%error, "trying the commit again");
                    pause(Duration::from_millis(ms)).await;
                }
                (outcome, _) => break outcome?,
            }
        };
        self.committed.send_modify(|committed| committed.append(&mut buffer.offsets));
        self.count(outcome);
        Ok(())
    }

    fn count(&mut self, outcome: Outcome) {
        let metric = |name| outcome.metrics.get(name).copied().unwrap_or(0);
        self.done.commits += u64::from(outcome.committed);
        self.done.rows += metric("numOutputRows");
        self.done.rejected_rows += metric("numRejectedRows");
        note(&mut self.done.warnings, outcome.warnings);
    }
}

impl Settings {
    fn app_id_of(&self, partition: &str) -> String {
        format!("{}/{partition}", self.app_id)
    }
}

impl RejectSink {
    /// Ends the writer at the first bad row, with an error that names its message.
    fn failing() -> Self {
        Self(Arc::new(|partition, offset, row| {
            Err(row.error.prefixed(format!("partition `{partition}`, offset {offset}")))
        }))
    }

    /// The sink for a commit whose messages have these `starts`.
    fn at(self, starts: Vec<MessageStart>) -> Rejects {
        Rejects::new(move |row| {
            let start = &starts[starts.partition_point(|it| it.position <= row.position) - 1];
            let position = row.position - start.position;
            (self.0)(&start.partition, start.offset, Rejected { position, ..row })
        })
    }
}

/// Checkpoints and compacts after each commit, and gives the warnings.
async fn keep_up(mut landed: mpsc::UnboundedReceiver<Committed>) -> Result<Vec<String>> {
    let mut all = Vec::new();
    while let Some(commit) = landed.recv().await {
        let warnings = commit.run_upkeep().await;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        note(&mut all, warnings);
    }
    Ok(all)
}

fn note(all: &mut Vec<String>, warnings: Vec<String>) {
    all.extend(warnings);
    all.truncate(MAX_WARNINGS);
}
