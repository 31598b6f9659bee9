//! Tables and views that are created and dropped in a lake.

use super::*;
use crate::support::ids;

#[tokio::test]
async fn a_table_that_a_branch_created_is_an_ordinary_one_once_merged() -> Result<()> {
    for features in [&[][..], &[VECTORS, TRACKING, TIMESTAMPS], &[FEED, MAPPING]] {
        let (lake, _) = keyed_lake().await;
        lake.create_branch("load").await?;
        let notes = lake.branch("load")?.table("notes")?;
        let write = notes.append(items(&[(1, "a", 0), (2, "b", 0)])).partition_by(["p"]);
        features.iter().fold(write, |write, (key, value)| write.property(*key, *value)).await?;
        refused(
            lake.delete_branch("load").await,
            ErrorKind::Invalid,
            "1 commit that is not merged",
        );
        notes.delete("id = 2").await?;
        assert!(!lake.table("notes")?.exists().await?);

        lake.merge_branch(Ref::named("load")).await?;
        notes.append(items(&[(3, "a", 0)])).await?;
        lake.table("notes")?.append(items(&[(4, "a", 0)])).await?;
        lake.merge_branch(Ref::named("load")).await?;
        lake.delete_branch("load").await?;
        assert_eq!(at(&lake, "main").await, "lines 0; notes 1 3 4; orders 0");
        let main = lake.table("notes")?;
        assert!(!main.snapshot().await?.features().contains(&"prodeltaBranch".to_owned()));
        let problems = main.verify().deep().await?.problems;
        assert!(problems.is_empty(), "{problems:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_dropped_table_can_be_created_anew_with_other_columns() -> Result<()> {
    let (lake, _) = lake_with(&[("prodelta.key", "p"), MAPPING]).await;
    lake.table("lines")?.append(items(&[(1, "b", 0)])).txn("job", 5).await?;
    lake.create_tag("before", Ref::latest()).await?;
    lake.create_branch("work").await?;
    let work = lake.branch("work")?;
    for name in TABLES {
        work.drop_table(name)?.await?;
    }
    refused(work.drop_table("lines")?.await, ErrorKind::NotFound, "no such table");
    refused(work.table("Orders")?.append(ids([7])).await, ErrorKind::Invalid, "only in case");
    work.table("orders")?.append(ids([7])).await?;
    lake.merge_branch(Ref::named("work")).await?;
    assert_eq!(at(&lake, "main").await, "orders 7");
    assert_eq!(at(&lake, "before").await, "lines 0 1; orders 0");

    assert!(lake.table("lines")?.upsert(ids([8]), ["id"]).txn("job", 0).await?.committed);
    assert_eq!(at(&lake, "main").await, "lines 8; orders 7");
    assert_eq!(lake.table("lines")?.snapshot().await?.schema().fields.len(), 1);
    Ok(())
}

#[tokio::test]
async fn dropping_or_creating_conflicts_with_the_other_sides_change() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    let work = load(&lake, "work", 1).await?;
    work.drop_table("lines")?.await?;
    lake.table("lines")?.append(items(&[(2, "a", 0)])).await?;
    lake.drop_table("orders")?.await?;
    for side in [&work, &lake] {
        side.table("notes")?.append(ids([1])).await?;
    }
    let report = lake.merge_branch(Ref::named("work")).strategy(Strategy::Source).attempt().await?;
    let reasons = report.tables.values().map(|it| it.schema_conflicts[0].reason.as_str());
    assert_eq!(
        Vec::from_iter(reasons),
        [
            "the source dropped the table, and the target changed it",
            "both sides created a table of this name",
            "the target dropped the table, and the source changed it"
        ]
    );
    assert_eq!(at(&lake, "main").await, "lines 0 2; notes 1");
    Ok(())
}

#[cfg(feature = "sql")]
#[tokio::test]
async fn a_view_reads_its_branch_and_goes_live_with_its_sources() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    let (total, orders) = (lake.table("total")?, lake.table("orders")?);
    total.create_view("SELECT sum(id) AS id FROM orders").source("orders", &orders).await?;
    let work = load(&lake, "work", 1).await?;
    // The source is given on `main`, and is read on the branch.
    work.table("twice")?
        .create_view("SELECT 2 * id AS id FROM total")
        .source("total", &total)
        .await?;
    assert_eq!(at(&lake, "work").await, "lines 0 1; orders 0 1; total 1; twice 2");
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0; total 0");

    lake.merge_branch(Ref::named("work")).await?;
    lake.delete_branch("work").await?;
    assert_eq!(at(&lake, "main").await, "lines 0 1; orders 0 1; total 1; twice 2");
    assert!(lake.table("twice")?.verify_view().await?.is_sound());

    let next = load(&lake, "next", 10).await?;
    next.table("twice")?.refresh_view().await?;
    orders.append(items(&[(100, "a", 0)])).await?;
    lake.table("twice")?.refresh_view().await?;
    let report = lake.merge_branch(Ref::named("next")).await?;
    assert!(report.tables["total"].outcome.warnings[0].contains("until it is refreshed"));
    assert_eq!(at(&lake, "main").await, "lines 0 1 10; orders 0 1 10 100; total 101; twice 202");
    let refreshed = lake.table("twice")?.refresh_view().await?;
    assert_eq!(prodelta::RefreshMode::of(&refreshed), prodelta::RefreshMode::Incremental);
    assert_eq!(at(&lake, "main").await, "lines 0 1 10; orders 0 1 10 100; total 111; twice 222");
    Ok(())
}

#[cfg(feature = "sql")]
#[tokio::test]
async fn a_views_query_is_replaced_and_dropped_by_a_merge() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    let (view, orders) = (lake.table("view")?, lake.table("orders")?);
    view.create_view("SELECT id + 1 AS id FROM orders").source("orders", &orders).await?;
    lake.create_branch("work").await?;
    let work = lake.branch("work")?;
    work.table("view")?.create_view("SELECT id + 2 AS id FROM orders").replace().await?;
    orders.append(items(&[(10, "a", 0)])).await?;
    view.refresh_view().await?;
    lake.merge_branch(Ref::named("work")).await?;
    view.refresh_view().await?;
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0 10; view 2 12");

    work.drop_table("view")?.await?;
    lake.merge_branch(Ref::named("work")).await?;
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0 10");
    view.create_view("SELECT id, n FROM orders").source("orders", &orders).await?;
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0 10; view 0 10");
    lake.drop_table("orders")?.await?;
    refused(view.refresh_view().await, ErrorKind::NotFound, "source `orders` was dropped");
    Ok(())
}
