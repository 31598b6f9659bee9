//! Lake commits that are abandoned, or meet a writer of single tables.

use std::time::Duration;

use LakeCommitStatus::{Committed, Undone, Unfinished};
use prodelta::Table;

use super::*;

/// Runs `publish` until `lines` has its commit, and then stops it as a kill would.
pub(super) async fn abandon<T>(spy: &SpyStore, publish: impl IntoFuture<Output = Result<T>>) {
    let (landed, has_landed) = futures::channel::oneshot::channel();
    spy.on_next(When::Before, Kind::Put, "orders/_delta_log/", futures::future::pending());
    spy.on_next(When::After, Kind::Put, "lines/_delta_log/", async {
        landed.send(()).unwrap();
        Ok(())
    });
    let stopped = async {
        has_landed.await.unwrap();
        while !spy.all_hooks_ran() {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        _ = publish.into_future() => panic!("the commit was not stopped"),
        () = stopped => {}
    }
}

/// The table as another engine writes it, which finishes no lake commit.
pub(super) async fn foreign(lake: &Lake, name: &str) -> Table {
    let log = lake.table(name).unwrap().log().clone().with_lake_recovery(None);
    Table::of(&Snapshot::load(&log, None).await.unwrap())
}

async fn vacuum_all(lake: &Lake) -> Result<usize> {
    let mut deleted = 0;
    for name in TABLES {
        deleted += lake.table(name)?.vacuum().retain(Duration::ZERO).force().await?.files.len();
    }
    Ok(deleted)
}

#[tokio::test]
async fn a_reader_sees_nothing_of_an_abandoned_merge_and_writes_nothing() -> Result<()> {
    let (lake, spy) = keyed_lake().await;
    let branch = load(&lake, "load", 1).await?;
    branch.table("lines")?.delete("id = 0").await?;
    abandon(&spy, lake.merge_branch(Ref::named("load"))).await;
    assert_eq!(column(&lake.table("lines")?.snapshot().await?, "id").await, [1]);
    foreign(&lake, "orders").await.append(items(&[(7, "a", 0)])).await?;
    assert_eq!(vacuum_all(&lake).await?, 0);

    spy.take_requests();
    assert_eq!(lake.snapshot().await?.unfinished(), Some(1));
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0 7");
    assert_eq!(statuses(&lake).await, [Unfinished, Committed]);
    assert!(
        spy.take_requests().iter().all(|it| matches!(it.kind, Kind::Get | Kind::Head | Kind::List))
    );

    assert_eq!(lake.recover().await?.unwrap().status, Committed);
    assert_eq!(at(&lake, "main").await, "lines 1; orders 0 1 7");
    assert!(lake.recover().await?.is_none() && vacuum_all(&lake).await? > 0);
    Ok(())
}

#[tokio::test]
async fn a_write_to_a_single_table_finishes_the_commit_that_would_hide_it() -> Result<()> {
    let (lake, spy) = keyed_lake().await;
    load(&lake, "load", 1).await?;
    abandon(&spy, lake.merge_branch(Ref::named("load"))).await;
    lake.table("lines")?.append(items(&[(7, "a", 0)])).await?;
    assert_eq!(at(&lake, "main").await, "lines 0 1 7; orders 0 1");
    Ok(())
}

#[tokio::test]
async fn a_real_conflict_undoes_the_whole_and_the_branch_can_be_merged_again() -> Result<()> {
    let features = [&[][..], &[VECTORS, TRACKING], &[FEED, MAPPING, TIMESTAMPS]];
    for (features, is_written_since) in
        features.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let (lake, spy) = lake_with(&[features, &[("prodelta.key", "id")]].concat()).await;
        let branch = load(&lake, "load", 1).await?;
        set_n(&branch, "orders", 0, 1).await?;
        branch.table("notes")?.append(items(&[(5, "a", 0)])).txn("job", 1).await?;
        abandon(&spy, lake.merge_branch(Ref::named("load"))).await;
        foreign(&lake, "orders").await.update().set("n", "2").await?;
        let seven = if is_written_since { " 7" } else { "" };
        if is_written_since {
            foreign(&lake, "lines").await.append(items(&[(7, "a", 0)])).await?;
        }

        assert_eq!(
            lake.recover().await?.unwrap().reason.unwrap(),
            "in `orders`, 1 row is in conflict"
        );
        assert_eq!(at(&lake, "main").await, format!("lines 0{seven}; orders 0"));
        assert!(!lake.table("notes")?.exists().await?);
        lake.merge_branch(Ref::named("load")).strategy(Strategy::Target).await?;
        assert_eq!(at(&lake, "main").await, format!("lines 0 1{seven}; notes 5; orders 0 1"));
        assert_eq!(at(&lake, "1").await, format!("lines 0{seven}; orders 0"));
        assert_eq!(statuses(&lake).await, [Committed, Undone, Committed]);
        for name in ["lines", "notes", "orders"] {
            let problems = lake.table(name)?.verify().deep().await?.problems;
            assert!(problems.is_empty(), "{problems:#?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_publisher_rebases_over_another_engines_commit_or_reports_its_conflict() -> Result<()> {
    for (id, conflicts) in [(7, 0), (1, 1)] {
        let (lake, spy) = keyed_lake().await;
        load(&lake, "load", 1).await?;
        let outside = foreign(&lake, "orders").await.append(items(&[(id, "b", 0)]));
        spy.on_next(When::After, Kind::Put, "_lake/log/", async {
            outside.await.unwrap();
            Ok(())
        });
        let report = lake.merge_branch(Ref::named("load")).attempt().await?;
        assert_eq!(
            (report.outcome.committed, report.tables["orders"].num_conflicts),
            (conflicts == 0, conflicts)
        );
        assert_eq!(
            at(&lake, "main").await,
            ["lines 0 1; orders 0 1 7", "lines 0; orders 0 1"][conflicts as usize]
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_append_only_table_is_undone_within_the_protocol() -> Result<()> {
    let (lake, spy) = lake_with(&[("prodelta.key", "id"), ("delta.appendOnly", "true")]).await;
    let before = lake.table("lines")?.snapshot().await?;
    load(&lake, "load", 1).await?;
    abandon(&spy, lake.merge_branch(Ref::named("load"))).await;
    foreign(&lake, "orders").await.append(items(&[(1, "b", 0)])).await?;
    lake.recover().await?;
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0 1");
    assert_eq!(lake.table("lines")?.snapshot().await?.properties(), before.properties());
    assert!(lake.table("lines")?.verify().await?.problems.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_part_that_cannot_be_undone_stops_writers_until_it_is_given_up() -> Result<()> {
    let (lake, spy) = lake_with(&[]).await;
    set_n(&load(&lake, "load", 1).await?, "orders", 0, 1).await?;
    abandon(&spy, lake.merge_branch(Ref::named("load"))).await;
    for name in TABLES {
        foreign(&lake, name).await.update().set("n", "2").await?;
    }
    let error = lake.create_branch("next").await.unwrap_err();
    assert_error(
        &error,
        ErrorKind::Invalid,
        &["lake commit 1 must be finished", "`lines` cannot be undone", "force"],
    );
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0");
    assert!(
        lake.recover()
            .force()
            .await?
            .unwrap()
            .reason
            .unwrap()
            .ends_with("`lines` was forced to keep its part")
    );
    assert_eq!(at(&lake, "main").await, "lines 0 1; orders 0");
    Ok(())
}

#[tokio::test]
async fn an_undo_knows_rows_by_the_key_of_its_merge_and_spares_those_changed_since() -> Result<()> {
    let (lake, spy) = lake_with(&[]).await;
    let branch = load(&lake, "load", 1).await?;
    branch.table("lines")?.append(items(&[(2, "a", 0)])).await?;
    set_n(&branch, "orders", 0, 1).await?;
    abandon(&spy, lake.merge_branch(Ref::named("load")).key("lines", ["id"])).await;
    for name in TABLES {
        foreign(&lake, name).await.update().set("n", "2").filter("id < 2").await?;
    }
    assert_eq!(lake.recover().await?.unwrap().status, Undone);
    assert_items(&lake.table("lines")?, &[(0, "a", 2), (1, "a", 2)]).await;
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_costs_no_commit() -> Result<()> {
    for path in ["01.json", "decision.json", "orders/_delta_log/"] {
        let (lake, spy) = keyed_lake().await;
        load(&lake, "load", 1).await?;
        spy.fail_next(When::After, Kind::Put, path);
        assert_eq!(lake.merge_branch(Ref::named("load")).await?.outcome.commit, 1);
        assert!(spy.all_hooks_ran());
        assert_eq!(at(&lake, "main").await, "lines 0 1; orders 0 1");
    }
    Ok(())
}
