//! Writing a table's state down, so that readers need not replay its commits.

mod parsed;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use futures::future::{self, BoxFuture};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::storage::Location;
use prodelta_core::tasks::{TryStream, ahead, deferred};
use prodelta_log::Maintenance;
use prodelta_log::actions::{Action, FileKind, FileList};
use prodelta_log::checkpoint::{
    CheckpointContent, CheckpointLayout, Detail, write_checkpoint, write_standalone,
};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_snapshot::Snapshot;

use self::parsed::TypedStatistics;
use super::{Committed, PostCommitHook};

const DEFAULT_INTERVAL: u64 = 10;
const BATCHES_AHEAD: usize = 2;

/// Checkpoints a version that falls on the table's interval.
#[derive(Debug)]
pub(super) struct CheckpointOnInterval;

impl PostCommitHook for CheckpointOnInterval {
    fn failure(&self) -> &'static str {
        "the checkpoint was not written"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let state = &commit.after;
            let positive = |text: &str| text.trim().parse().ok().filter(|interval| *interval > 0);
            let interval = state.config().parsed(
                property::CHECKPOINT_INTERVAL,
                "a positive number",
                positive,
            )?;
            let is_due = state.version() > 0
                && state.version().is_multiple_of(interval.unwrap_or(DEFAULT_INTERVAL));
            if is_due && state.log().allows(Maintenance::Checkpoints) {
                checkpoint(state).await.map_err(state.with_context())?;
                commit.is_checkpointed = true;
            }
            Ok(())
        })
    }
}

/// Gives `state` a checkpoint. Returns false if it has one already.
#[tracing::instrument(skip_all, fields(table = %state.storage(), version = state.version()))]
pub(crate) async fn checkpoint(state: &Snapshot) -> Result<bool> {
    if state.checkpoint_version() == Some(state.version()) {
        return Ok(false);
    }
    let config = state.config();
    let policy = config.property(property::CHECKPOINT_POLICY).unwrap_or_default();
    let is_v2 = policy.eq_ignore_ascii_case("v2") && config.protocol().has(Feature::V2_CHECKPOINT);
    let layout = file_layout(config)?;
    let layout = Arc::new(if is_v2 { layout } else { layout.with_table_actions() });
    let content = CheckpointContent {
        table_actions: table_actions(state).await?,
        adds: file_rows(state, &layout, FileKind::Add)?,
        removes: file_rows(state, &layout, FileKind::Remove)?,
        layout,
    };
    write_checkpoint(state.log(), state.version(), content).await
}

/// Writes a classic checkpoint without tombstones to the new file `location`, and gives its size.
/// A pin has such a checkpoint, and a branch starts with one.
///
/// `table_actions` are lines of JSON, and `files` are lists with their live rows.
pub async fn write_standalone_checkpoint(
    location: Location,
    config: &TableConfiguration,
    table_actions: &[u8],
    files: TryStream<(FileList, BooleanBuffer)>,
) -> Result<u64> {
    let layout = Arc::new(file_layout(config)?.with_table_actions());
    let for_rows = layout.clone();
    let as_rows = move |(list, rows)| for_rows.file_rows(&list, rows, FileKind::Add);
    let (adds, removes) = (location.runtime().map(files, as_rows), stream::empty().boxed());
    let table_actions = table_actions.to_vec();
    write_standalone(location, CheckpointContent { layout, table_actions, adds, removes }).await
}

fn file_layout(config: &TableConfiguration) -> Result<CheckpointLayout> {
    // An unknown feature may keep fields in its actions that we would lose.
    config.protocol().check_writable()?;
    CheckpointLayout::of_files(config, || TypedStatistics::new(config))
}

/// The protocol, metadata, unexpired transactions and live domains, as lines of JSON.
async fn table_actions(state: &Snapshot) -> Result<Vec<u8>> {
    let config = state.config();
    let (transactions, domains) = futures::try_join!(state.transactions(), state.domains())?;
    let retention_ms = config.duration_ms(property::TRANSACTION_RETENTION)?;
    let horizon_ms = retention_ms.map(|ms| state.storage().context().now_ms() - ms);
    // As in Spark, one without a time expires as soon as any does.
    let unexpired =
        transactions.values().filter(|txn| horizon_ms.is_none() || txn.last_updated > horizon_ms);
    let mut lines = Vec::new();
    [Action::Protocol(config.protocol()), Action::MetaData(config.metadata())]
        .into_iter()
        .chain(unexpired.map(Action::Txn))
        .chain(domains.values().map(Action::DomainMetadata))
        .try_for_each(|action| action.write_line(&mut lines))?;
    Ok(lines)
}

/// The live files or the unexpired tombstones, in batches that are not empty.
fn file_rows(
    state: &Snapshot,
    layout: &Arc<CheckpointLayout>,
    kind: FileKind,
) -> Result<TryStream<RecordBatch>> {
    let horizon_ms = state.storage().context().now_ms() - state.config().file_retention_ms()?;
    let detail = if kind == FileKind::Add { Detail::Everything } else { Detail::NoStatistics };
    let layout = layout.clone();
    let batches = state.replay(kind, detail, move |list, mut rows| {
        if kind == FileKind::Remove {
            let recent = |row| list.time_ms(row) > horizon_ms;
            rows = &rows & &BooleanBuffer::collect_bool(list.len(), recent);
        }
        layout.file_rows(list, rows, kind)
    });
    let filled = batches.try_filter(|batch| future::ready(batch.num_rows() > 0));
    Ok(deferred(async { Ok(ahead(filled.boxed(), BATCHES_AHEAD)) }))
}
