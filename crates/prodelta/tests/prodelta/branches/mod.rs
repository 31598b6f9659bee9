//! Branches, tags, and merging them.

mod conflicts;
mod definitions;
mod keeping;
mod merging;
mod model;
mod names;
mod other_engines;
mod picks;
mod reading;
mod released;

use std::time::Duration;

use prodelta::{ErrorKind, MergeBranch, Ref, Result, Table};

use crate::support::items::*;
use crate::support::{Folder, Kind, Place, When, assert_error, rows};

const START: [(i64, &str, i64); 3] = [(1, "a", 10), (2, "a", 20), (3, "b", 30)];

/// A table of [`START`], and its branch `work`.
async fn forked(properties: &[(&str, &str)]) -> (Folder, Table, Table) {
    let (folder, main) = table_of(items(&START), &[], properties).await;
    let work = fork(&main, "work").await;
    (folder, main, work)
}

async fn fork(parent: &Table, name: &str) -> Table {
    parent.create_branch(name).await.unwrap();
    parent.branch(name).unwrap()
}

fn at(reference: &str) -> Ref {
    reference.parse().unwrap()
}

fn merge(target: &Table, source: &str) -> MergeBranch {
    target.merge_branch(at(source)).key(["id"])
}

async fn set(table: &Table, id: i64, column: &str, value: &str) {
    let update = table.update().set(column, value).filter(format!("id = {id}"));
    assert!(update.await.unwrap().committed);
}

async fn rows_at(table: &Table, reference: &str) -> Result<Vec<String>> {
    Ok(rows(&table.at(at(reference)).await?.scan().stream().await?.into_batches().await?))
}

/// Deletes all that vacuum may, and gives the paths.
async fn vacuum(table: &Table) -> Vec<String> {
    table.vacuum().retain(Duration::ZERO).force().await.unwrap().files
}

/// Deletes the visible files that the latest version of the table at `prefix` does not need.
async fn vacuum_as_another_engine(folder: &Folder, prefix: &str) {
    let alone = Folder::empty(Place::Memory);
    for file in folder.files() {
        let path = file.strip_prefix(prefix);
        if let Some(path) = path.filter(|p| p.starts_with("_delta_log") || !p.starts_with('_')) {
            alone.write(path, folder.read(&file));
        }
    }
    let unneeded = alone.table().vacuum().retain(Duration::ZERO).force().dry_run().await.unwrap();
    unneeded.files.iter().for_each(|path| folder.delete(&format!("{prefix}{path}")));
}

async fn assert_sound(table: &Table) {
    let problems = table.verify().deep().await.unwrap().problems;
    assert!(problems.is_empty(), "{problems:#?}");
}
