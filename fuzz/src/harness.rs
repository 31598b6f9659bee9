//! Tables in memory, and what counts as a finding.

use std::sync::{Arc, LazyLock};

use futures::TryStreamExt;
use prodelta::arrow::array::RecordBatch;
use prodelta::arrow::compute::concat_batches;
use prodelta::object_store::ObjectStoreExt;
use prodelta::object_store::memory::InMemory;
use prodelta::{ErrorKind, Result, Scan, Snapshot, Table, TableOptions};
use prodelta_conformance::model::{Dice, Feature, History};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

pub(crate) const FIRST_COMMIT: &str = "_delta_log/00000000000000000000.json";

/// libFuzzer aborts at every panic. One in a dependency's decoder is no finding if we catch it and
/// name the damaged file. One in our own code always is, and so is one that nobody catches.
pub fn let_caught_panics_pass() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let is_ours = |file: &str| file.starts_with("crates") || file.starts_with("fuzz");
        if panic.location().is_some_and(|place| is_ours(place.file())) {
            abort(panic);
        }
    }));
}

/// Runs `work` on this thread alone, so that an input always covers the same code.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    }
    prodelta_core::tasks::simulate_on_this_thread();
    RUNTIME.with(|runtime| runtime.block_on(work))
}

/// A refusal is fine, but not an error that blames prodelta itself, as a caught panic does.
#[track_caller]
pub(crate) fn unless_refused<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|error| assert_ne!(error.kind(), ErrorKind::Internal, "{error}")).ok()
}

/// A table's folder in memory.
#[derive(Default)]
pub(crate) struct Folder(Arc<InMemory>);

impl Folder {
    pub(crate) async fn with(self, file: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.0.put(&format!("t/{file}").into(), bytes.as_ref().to_vec().into()).await.unwrap();
        self
    }

    /// Its first commit has `actions`, and a protocol that allows all that a schema can ask for.
    pub(crate) async fn with_actions(self, actions: &[Value]) -> Self {
        let features =
            ["columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "variantType"];
        let protocol = json!({"protocol": {
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": features,
            "writerFeatures": features,
        }});
        let lines = [&protocol].into_iter().chain(actions).map(|action| format!("{action}\n"));
        self.with(FIRST_COMMIT, String::from_iter(lines)).await
    }

    pub(crate) fn copy(&self) -> Self {
        Self(Arc::new(self.0.fork()))
    }

    pub(crate) fn table(&self) -> Table {
        let options = TableOptions::new().object_store(self.0.clone()).threads(1);
        Table::with_options("memory://lake/t", options).unwrap()
    }
}

pub(crate) async fn rows_of(scan: Scan) -> Result<RecordBatch> {
    let rows = scan.stream().await?;
    Ok(concat_batches(&rows.schema(), &rows.into_batches().await?)?)
}

/// All that a user could ask of a log, and then a checkpoint and a commit on top of it.
pub(crate) async fn use_log(table: &Table) -> Option<()> {
    let state = unless_refused(table.snapshot().await)?;
    let summary = unless_refused(state.summary().await);
    unless_refused(state.files().try_collect::<Vec<_>>().await);
    for column in state.schema().fields.iter().take(4).map(|field| prodelta::col(&field.name)) {
        let filter = column.clone().is_null().or(column.gt(prodelta::lit("1")));
        unless_refused(rows_of(state.scan().filter(filter)).await);
    }
    unless_refused(async { state.history().await?.try_collect::<Vec<_>>().await }.await);
    unless_refused(async { table.changes().stream().await?.into_batches().await }.await);
    unless_refused(table.verify().deep().await);
    unless_refused(table.vacuum().dry_run().await);
    unless_refused(table.alter().set_property("touched", "yes").await)?;
    unless_refused(table.checkpoint().await)?;
    let after = unless_refused(async { table.snapshot().await?.summary().await }.await);
    assert!(summary.is_none() || after.is_some(), "our own commit and checkpoint broke the table");
    Some(())
}

/// A table of several files with the extreme values of every type, and all its rows.
pub(crate) static EVERY_TYPE: LazyLock<(Snapshot, RecordBatch)> = LazyLock::new(|| {
    block_on(async {
        use Feature::*;
        let (table, script) =
            (Folder::default().table(), Vec::from_iter((0..=255).cycle().take(2000)));
        let features = [PrimitiveTypes, NestedTypes, TimestampNtz, VariantType];
        History::write(&table, &features, &mut Dice::Scripted(&script)).await.unwrap();
        let rows = rows_of(table.at(0).await.unwrap().scan()).await.unwrap();
        let table = Folder::default().table();
        for part in [rows.slice(0, 1), rows.slice(1, 2), rows.slice(3, rows.num_rows() - 3)] {
            table.append(part).await.unwrap();
        }
        (table.snapshot().await.unwrap(), rows)
    })
});
