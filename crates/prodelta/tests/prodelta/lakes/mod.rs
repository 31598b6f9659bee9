//! Lakes: branches, merges and transactions over several tables.

mod recovery;
mod states;
mod tables;
mod transactions;

use std::sync::Arc;

use futures::TryStreamExt;
use prodelta::object_store::memory::InMemory;
use prodelta::{
    ErrorKind, Lake, LakeCommitStatus, LakeSnapshot, Ref, Result, Snapshot, Strategy, TableOptions,
};

use crate::support::items::*;
use crate::support::{Kind, SpyStore, When, assert_error, int64s};

const TABLES: [&str; 2] = ["lines", "orders"];

/// A lake in memory whose two tables have the row 0.
async fn lake_with(properties: &[(&str, &str)]) -> (Lake, Arc<SpyStore>) {
    let spy = SpyStore::new(Arc::new(InMemory::new()));
    let lake =
        Lake::with_options("memory://bucket/lake", TableOptions::new().object_store(spy.clone()))
            .unwrap();
    for name in TABLES {
        let write = lake.table(name).unwrap().append(items(&[(0, "a", 0)]));
        properties
            .iter()
            .fold(write, |write, (key, value)| write.property(*key, *value))
            .await
            .unwrap();
    }
    lake.create().await.unwrap();
    (lake, spy)
}

async fn keyed_lake() -> (Lake, Arc<SpyStore>) {
    lake_with(&[("prodelta.key", "id")]).await
}

/// Creates the branch `name`, on which both tables get the row `id`.
async fn load(lake: &Lake, name: &str, id: i64) -> Result<Lake> {
    lake.create_branch(name).await?;
    let branch = lake.branch(name)?;
    for table in TABLES {
        branch.table(table)?.append(items(&[(id, "a", 0)])).await?;
    }
    Ok(branch)
}

async fn column(table: &Snapshot, name: &str) -> Vec<i64> {
    int64s(&table.scan().stream().await.unwrap().into_batches().await.unwrap(), name)
}

/// Each table's name with its IDs, such as `lines 0 1; orders 0 1`.
async fn described(state: LakeSnapshot) -> String {
    let mut tables = Vec::new();
    for (name, table) in state.tables() {
        tables.push(
            column(table, "id").await.iter().fold(name.to_owned(), |all, id| format!("{all} {id}")),
        );
    }
    tables.join("; ")
}

async fn at(lake: &Lake, state: &str) -> String {
    described(lake.at(state.parse::<Ref>().unwrap()).await.unwrap()).await
}

async fn statuses(lake: &Lake) -> Vec<LakeCommitStatus> {
    lake.history().await.unwrap().map_ok(|commit| commit.status).try_collect().await.unwrap()
}

async fn set_n(lake: &Lake, table: &str, id: i64, n: i64) -> Result<()> {
    lake.table(table)?.update().set("n", n.to_string()).filter(format!("id = {id}")).await.map(drop)
}

#[tokio::test]
async fn creating_a_lake_changes_no_table() -> Result<()> {
    let (lake, spy) = lake_with(&[]).await;
    let mut written = spy.take_requests();
    written.retain(|it| it.kind == Kind::Put);
    assert_eq!(written.last().unwrap().path, "lake/_lake/log/00000000000000000000.json");
    assert_eq!(written.len(), 2 * 3 + 1, "a data file, a commit and a checksum for each table");
    refused(lake.create().await, ErrorKind::AlreadyExists, "is a lake already");

    let options = TableOptions::new().object_store(spy);
    let table = Lake::with_options("memory://bucket/lake/orders", options)?;
    refused(table.create().await, ErrorKind::Invalid, "is a table");
    refused(table.snapshot().await, ErrorKind::NotFound, "there is no lake");
    Ok(())
}

#[tokio::test]
async fn a_conflict_in_one_table_keeps_all_from_landing() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    let branch = load(&lake, "load", 1).await?;
    for table in TABLES {
        set_n(&branch, table, 0, 1).await?;
    }
    set_n(&lake, "orders", 0, 2).await?;
    let report = lake.merge_branch(Ref::named("load")).attempt().await?;
    assert_eq!(Vec::from_iter(report.tables.values().map(|it| it.num_conflicts)), [0, 1]);
    refused(report.check(), ErrorKind::MergeConflict, "1 row is in conflict");
    assert_eq!(lake.table("lines")?.snapshot().await?.version(), 0);
    assert!(
        lake.table("lines")?.vacuum().retain(Default::default()).force().await?.files.is_empty()
    );

    let report = lake.merge_branch(Ref::named("load")).strategy(Strategy::Source).await?;
    assert_eq!(
        (report.outcome.commit, Vec::from_iter(report.outcome.tables.into_values())),
        (1, vec![1, 2])
    );
    assert_eq!(column(&lake.table("orders")?.snapshot().await?, "n").await, [0, 1]);
    assert!(!lake.merge_branch(Ref::named("load")).await?.outcome.committed);
    Ok(())
}

#[tokio::test]
async fn tables_without_a_key_merge_while_one_side_only_appends() -> Result<()> {
    let (lake, _) = lake_with(&[]).await;
    let (_, second) = (load(&lake, "first", 1).await?, load(&lake, "second", 2).await?);
    lake.merge_branch(Ref::named("first")).await?;
    lake.merge_branch(Ref::named("second")).await?;
    assert_eq!(at(&lake, "main").await, "lines 0 1 2; orders 0 1 2");

    set_n(&second, "orders", 0, 1).await?;
    lake.table("orders")?.update().set("p", "'b'").filter("id = 0").await?;
    refused(lake.merge_branch(Ref::named("second")).await, ErrorKind::MergeConflict, "needs a key");
    lake.merge_branch(Ref::named("second")).key("orders", ["id"]).await?;
    assert_items(&lake.table("orders")?, &[(0, "b", 1), (1, "a", 0), (2, "a", 0)]).await;
    refused(
        lake.merge_branch(Ref::named("second")).key("order", ["id"]).await,
        ErrorKind::Invalid,
        "no such table",
    );
    Ok(())
}

#[tokio::test]
async fn two_upserts_of_one_new_key_need_that_key() -> Result<()> {
    let (lake, _) = lake_with(&[]).await;
    lake.create_branch("parent").await?;
    for (side, n) in [(lake.branch("parent")?, 1), (lake.clone(), 2)] {
        side.table("orders")?.upsert(items(&[(5, "a", n)]), ["id"]).await?;
    }
    lake.create_branch("child").from(Ref::named("parent")).await?;
    lake.branch("child")?.table("orders")?.append(items(&[(6, "a", 0)])).await?;
    for name in ["parent", "child"] {
        refused(lake.merge_branch(Ref::named(name)).await, ErrorKind::MergeConflict, "needs a key");
    }
    Ok(())
}

#[tokio::test]
async fn a_check_sees_what_the_merge_would_leave_and_runs_again_after_a_rival() -> Result<()> {
    let (lake, spy) = keyed_lake().await;
    load(&lake, "load", 1).await?;
    load(&lake, "rival", 2).await?;
    let at_most_two = |state: LakeSnapshot| async move {
        let found = described(state).await;
        Ok((found != "lines 0 1; orders 0 1").then_some(found))
    };
    let report = lake.merge_branch(Ref::named("load")).check(at_most_two).dry_run().await?;
    assert_eq!((report.failed_checks.len(), report.tables["lines"].counts.unwrap().added), (0, 1));

    let rival = lake.merge_branch(Ref::named("rival"));
    spy.on_next(When::Before, Kind::Put, "_lake/log/", async move {
        rival.await.unwrap();
        Ok(())
    });
    let error = lake.merge_branch(Ref::named("load")).check(at_most_two).await.unwrap_err();
    assert_error(&error, ErrorKind::Invalid, &["a check failed: lines 0 1 2; orders 0 1 2"]);
    assert_eq!(at(&lake, "main").await, "lines 0 2; orders 0 2");
    Ok(())
}

#[tokio::test]
async fn a_merge_asks_for_no_table_that_the_branch_left_alone() -> Result<()> {
    let (lake, spy) = keyed_lake().await;
    lake.table("idle")?.append(items(&[(0, "a", 0)])).await?;
    load(&lake, "load", 1).await?;
    lake.create_branch("child").from(Ref::named("load")).await?;
    spy.take_requests();
    lake.merge_branch(Ref::named("child")).await?;
    assert!(!spy.take_requests().iter().any(|it| it.path.contains("idle") || it.path == "lake"));
    assert_eq!(at(&lake, "main").await, "idle 0; lines 0 1; orders 0 1");
    Ok(())
}

#[tokio::test]
async fn a_branch_takes_in_main_and_other_branches() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    lake.table("idle")?.append(items(&[(0, "a", 0)])).await?;
    let (work, _) = (load(&lake, "work", 1).await?, load(&lake, "other", 2).await?);
    lake.table("late")?.append(items(&[(9, "a", 0)])).await?;
    refused(
        work.table("late")?.append(items(&[])).await,
        ErrorKind::NotFound,
        "created after this branch",
    );

    assert_eq!(
        Vec::from_iter(work.merge_branch(Ref::named("other")).await?.outcome.tables.into_keys()),
        TABLES
    );
    work.merge_branch(Ref::named("main")).await?;
    work.table("late")?.append(items(&[(10, "a", 0)])).await?;
    assert_eq!(at(&lake, "main").await, "idle 0; late 9; lines 0; orders 0");
    lake.merge_branch(Ref::named("work")).await?;
    assert_eq!(at(&lake, "main").await, "idle 0; late 9 10; lines 0 1 2; orders 0 1 2");
    for name in ["work", "other"] {
        lake.delete_branch(name).await?;
    }
    assert!(
        lake.branches().await?.is_empty() && lake.table("orders")?.branches().await?.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn a_branch_is_created_and_deleted_in_every_table_or_in_none() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    let (lines, orders) = (lake.table("lines")?, lake.table("orders")?);
    orders.create_branch("taken").await?;
    refused(
        lake.create_branch("taken").await,
        ErrorKind::AlreadyExists,
        "branch `taken` already exists",
    );
    assert!(lake.branches().await?.is_empty() && lines.branches().await?.is_empty());
    assert_eq!(orders.branches().await?.len(), 1);

    lake.create_branch("work").await?;
    set_n(&lake.branch("work")?, "orders", 0, 1).await?;
    refused(lake.create_tag("WORK", Ref::latest()).await, ErrorKind::AlreadyExists, "`work`");
    refused(lines.delete_branch("work").await, ErrorKind::Invalid, "a part of the lake's branch");
    refused(lake.delete_branch("work").await, ErrorKind::Invalid, "1 commit that is not merged");
    assert_eq!(at(&lake, "work").await, "lines 0; orders 0");
    lake.delete_branch("work").force().await?;
    refused(lake.at(Ref::named("work")).await, ErrorKind::NotFound, "no branch or tag `work`");
    Ok(())
}
