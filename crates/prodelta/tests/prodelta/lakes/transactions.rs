//! Transactions over several tables.

use prodelta::LakeTransaction;

use super::recovery::{abandon, foreign};
use super::*;

/// Adds the row `id` to both tables, and sets `n` in row 0 of `orders`.
async fn begin(lake: &Lake, id: i64) -> Result<LakeTransaction> {
    let mut transaction = lake.transaction().await?;
    for name in TABLES {
        transaction.run(lake.table(name)?.append(items(&[(id, "a", 0)]))).await?;
    }
    transaction
        .run(lake.table("orders")?.update().set("n", id.to_string()).filter("id = 0"))
        .await?;
    Ok(transaction)
}

#[tokio::test]
async fn a_transaction_lands_once_in_all_tables_or_in_none() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    let (first, second) = (begin(&lake, 1).await?, begin(&lake, 2).await?);
    assert_eq!(at(&lake, "main").await, "lines 0; orders 0");
    assert_eq!(first.txn("job", 1).message("one").await?.commit, 1);
    refused(second.await, ErrorKind::Conflict, "a concurrent");
    assert!(!begin(&lake, 3).await?.txn("job", 1).await?.committed);
    refused(
        begin(&lake, 4).await?.if_version(0).await,
        ErrorKind::Conflict,
        "the lake is at commit 1",
    );
    assert_eq!(at(&lake, "main").await, "lines 0 1; orders 0 1");
    assert!(
        lake.table("lines")?.vacuum().retain(Default::default()).force().await?.files.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn a_table_that_was_only_read_is_checked_too() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    for (id, is_conflict) in [(5, false), (0, true)] {
        let mut transaction = lake.transaction().await?;
        drop(transaction.scan("orders", "id = 0").await?);
        transaction.run(lake.table("lines")?.append(items(&[(id + 1, "a", 0)]))).await?;
        lake.table("orders")?.upsert(items(&[(id, "b", 1)]), ["id"]).await?;
        assert_eq!(
            transaction.await.map_err(|it| it.kind()).err(),
            is_conflict.then_some(ErrorKind::Conflict)
        );
    }
    assert_eq!(at(&lake, "main").await, "lines 0 6; orders 0 5");
    Ok(())
}

#[tokio::test]
async fn another_writer_finishes_or_undoes_an_abandoned_transaction() -> Result<()> {
    for (is_overtaken, expected) in [(false, "lines 0 1; orders 0 1"), (true, "lines 0; orders 0")]
    {
        let (lake, spy) = lake_with(&[VECTORS, TRACKING, FEED, TIMESTAMPS]).await;
        abandon(&spy, begin(&lake, 1).await?.txn("job", 1).message("one")).await;
        if is_overtaken {
            foreign(&lake, "orders").await.update().set("n", "9").await?;
        }
        lake.recover().await?;
        assert_eq!(at(&lake, "main").await, expected);
        for name in TABLES {
            let problems = lake.table(name)?.verify().deep().await?.problems;
            assert!(problems.is_empty(), "{problems:#?}");
        }
        assert_eq!(begin(&lake, 1).await?.txn("job", 1).await?.committed, is_overtaken);
        assert_eq!(at(&lake, "main").await, "lines 0 1; orders 0 1");
    }
    Ok(())
}

#[tokio::test]
async fn a_transaction_keeps_to_its_lake_and_branch() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    let work = load(&lake, "work", 1).await?;
    let mut transaction = begin(&work, 2).await?;
    refused(
        transaction.run(lake.table("lines")?.delete("true")).await,
        ErrorKind::Invalid,
        "is no table of the lake",
    );
    refused(
        transaction.run(work.table("new")?.append(items(&[]))).await,
        ErrorKind::NotFound,
        "no table `new`",
    );
    transaction.await?;
    lake.merge_branch(Ref::named("work")).await?;
    assert_eq!(at(&lake, "main").await, "lines 0 1 2; orders 0 1 2");
    Ok(())
}
