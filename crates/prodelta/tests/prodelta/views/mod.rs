//! Views as tables: their commits, their state, and what goes wrong.
//!
//! The operators are compared with DataFusion in `crates/datafusion/tests`.

mod exactness;
mod graph;
mod lifecycle;
mod migration;
mod music;
mod races;
mod recomputed;
mod refusals;

use std::sync::Arc;

use prodelta::{ErrorKind, Outcome, RefreshMode, Table, TableOptions};

use crate::support::items::*;
use crate::support::{Folder, Kind, Place, When, assert_error};

const TOTALS: &str =
    "SELECT p, count(*) AS rows, sum(n) AS total, min(n) AS least FROM t GROUP BY p";
const START: [(i64, &str, i64); 3] = [(1, "a", 10), (2, "a", 20), (3, "b", 30)];

/// Another table in the store of `folder`.
fn beside(folder: &Folder, name: &str) -> Table {
    let options = TableOptions::new().object_store(Arc::new(folder.spy().clone()));
    Table::with_options(format!("memory://lake/{name}"), options).unwrap()
}

/// The folder of a view of `sql`, the view, and its source `t`, which has [`START`].
async fn view_of(sql: &str, properties: &[(&str, &str)]) -> (Folder, Table, Table) {
    let folder = Folder::empty(Place::Memory);
    let (view, source) = (folder.table(), beside(&folder, "source"));
    let write = source.append(items(&START));
    properties
        .iter()
        .fold(write, |write, (key, value)| write.property(*key, *value))
        .await
        .unwrap();
    view.create_view(sql).source("t", &source).await.unwrap();
    (folder, view, source)
}

fn is_rebuild(outcome: &Outcome) -> bool {
    outcome.metrics.contains_key("numOutputRows")
}

fn state_files(folder: &Folder) -> Vec<String> {
    folder.files().into_iter().filter(|file| file.starts_with("_view/")).collect()
}

async fn assert_sound(view: &Table) {
    let found = view.verify_view().await.unwrap();
    assert!(found.is_sound() && found.newer_sources.is_empty(), "{found:#?}");
}
