//! Comparing any two states, which diffs and merges build on.

use futures::TryStreamExt;
use prodelta::{Identity, Table, TableOptions};
use prodelta_cdf::Compare;

use super::common::*;
use crate::support::Folder;
use crate::support::actions::{lines, log_file};

/// The deleted rows, the inserted ones, and the rows before and after updates.
async fn compared(compare: Compare) -> [Vec<String>; 4] {
    let mut all: [Vec<String>; 4] = Default::default();
    let mut chunks = compare.start().await.unwrap().chunks;
    while let Some(chunk) = chunks.try_next().await.unwrap() {
        let parts = [chunk.deleted, chunk.inserted, chunk.before, chunk.after];
        all.iter_mut().zip(parts).for_each(|(lines, rows)| lines.extend(words(&[rows])));
    }
    all
}

async fn between(table: &Table, old: u64, new: u64) -> Compare {
    Compare::new(table.at(old).await.ok(), table.at(new).await.ok())
}

#[tokio::test]
async fn states_compare_backwards_by_every_algorithm() {
    let (_folder, table) = three_rows(&[FEED, VECTORS]).await;
    set(&table, "21", "id = 2").await;
    table.delete("id = 3").await.unwrap();
    table.append(pairs([(4, 40)])).await.unwrap();
    for algorithm in ALGORITHMS {
        let backwards = between(&table, 3, 0).await.key(["id"]).algorithm(algorithm);
        assert_eq!(compared(backwards).await, [["4 40"], ["3 30"], ["2 21"], ["2 20"]]);
        let to_empty = Compare::new(table.at(0).await.ok(), None).algorithm(algorithm);
        assert_eq!(compared(to_empty).await.map(|rows| rows.len()), [3, 0, 0, 0]);
    }
}

#[tokio::test]
async fn dropped_columns_ride_along_without_being_compared() {
    let (_folder, table) = three_rows(&[MAPPING]).await;
    table.alter().drop_column("n").await.unwrap();
    table.delete("id = 2").await.unwrap();
    let compare = between(&table, 0, 2).await.dropped_columns();
    let comparison = compare.clone().start().await.unwrap();
    assert_eq!((comparison.identity, comparison.dropped), (Identity::WholeRow, 1..2));
    assert_eq!(compared(compare.clone()).await, [vec!["2 20"], vec![], vec![], vec![]]);
    assert_eq!(compared(compare.key(["id"])).await, [vec!["2 20"], vec![], vec![], vec![]]);
}

/// A table within `folder` that shares the files of its version 0.
fn fork(folder: &Folder) -> Table {
    let mut actions = folder.actions(0);
    for add in actions.iter_mut().filter_map(|action| action.get_mut("add")) {
        add["path"] = format!("../../{}", add["path"].as_str().unwrap()).into();
    }
    folder.write(&format!("_branches/b/{}", log_file(0, "json")), lines(&actions));
    let options = TableOptions::new().object_store(std::sync::Arc::new(folder.spy().clone()));
    Table::with_options(format!("{}_branches/b", folder.url()), options).unwrap()
}

#[tokio::test]
async fn two_logs_share_a_file_under_different_spellings() {
    let (folder, main) = three_rows(&[VECTORS, TRACKING]).await;
    let branch = fork(&folder);
    let compare = async || Compare::new(main.snapshot().await.ok(), branch.snapshot().await.ok());
    data_reads(&folder);
    assert!(compared(compare().await).await.iter().all(Vec::is_empty));
    assert_eq!(data_reads(&folder), []);

    main.delete("id = 1").await.unwrap();
    branch.delete("id = 3").await.unwrap();
    assert_eq!(compare().await.start().await.unwrap().identity, Identity::WholeRow);
    assert_eq!(compared(compare().await).await, [vec!["3 30"], vec!["1 10"], vec![], vec![]]);
}
