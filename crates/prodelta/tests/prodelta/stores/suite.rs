//! What must work on every store.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::BinaryArray;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::{ErrorKind, Ref, Result, Table};
use serde_json::Value;

use super::Lake;
use crate::support::actions::{Edit, add, lines, log_file, remove};
use crate::support::items::*;
use crate::support::{Folder, Place, assert_same_rows, batch, ids, int64s, scan};

const START: [(i64, &str, i64); 3] = [(1, "a", 10), (2, "a", 20), (3, "b", 30)];

pub(super) async fn start(table: &Table) -> Result<()> {
    let write = table.append(items(&START)).partition_by(["p"]);
    [VECTORS, TRACKING, FEED]
        .into_iter()
        .fold(write, |write, (key, on)| write.property(key, on))
        .await
        .map(drop)
}

/// Vacuums all that may go, checks what is left, and gives the number of files deleted.
async fn vacuum_and_verify(table: &Table) -> Result<usize> {
    let deleted = table.vacuum().retain(Duration::ZERO).force().await?.files.len();
    let problems = table.verify().deep().await?.problems;
    assert!(problems.is_empty(), "{problems:#?}");
    Ok(deleted)
}

pub(super) async fn racing_writers_lose_no_commit(lake: &Lake) -> Result<()> {
    race_from_version(0, lake).await
}

/// Races writers on a table without rows, whose next version is `first`.
pub(super) async fn race_from_version(first: u64, lake: &Lake) -> Result<()> {
    let writers = (0..6).map(|writer| {
        let table = lake.table("t");
        tokio::spawn(async move {
            let appends =
                stream::iter(0..4).then(|n| table.append(ids([4 * writer + n])).into_future());
            appends.map_ok(|outcome| outcome.version).try_collect::<Vec<_>>().await
        })
    });
    let mut versions = Vec::new();
    for writer in Vec::from_iter(writers) {
        versions.extend(writer.await.unwrap()?);
    }
    versions.sort_unstable();
    assert_eq!(versions, Vec::from_iter(first..first + 24));
    assert_eq!(int64s(&scan(&lake.table("t")).await?, "id"), Vec::from_iter(0..24));
    Ok(())
}

pub(super) async fn rows_are_changed_and_the_table_kept_up(lake: &Lake) -> Result<()> {
    let table = lake.table("t");
    start(&table).await?;
    table.delete("id = 1").await?;
    table.update().set("p", "'c'").filter("id = 3").await?;
    table.upsert(items(&[(2, "a", 21), (4, "c", 40)]), ["id"]).await?;
    table.checkpoint().await?;
    let feed = lake.table("t").changes().since(0).stream().await?.into_batches().await?;
    assert_eq!(int64s(&feed, "n"), [10, 20, 21, 30, 30, 40]);
    assert!(table.optimize().await?.committed);
    assert!(vacuum_and_verify(&table).await? >= 4);
    assert_items(&lake.table("t"), &[(2, "a", 21), (3, "c", 30), (4, "c", 40)]).await;
    refused(table.restore(0).await, ErrorKind::NotFound, "is gone");
    Ok(())
}

pub(super) async fn odd_characters_in_paths_survive(lake: &Lake) -> Result<()> {
    let table = lake.table("a%20b%25%2B%23%3F=%C3%A9");
    let values = ["a b", "50%", "%20", "a+b&c", "#?*", "é/雪", "a\\b:c", "..", "<\"'>"];
    let rows = Vec::from_iter((0..).zip(values).flat_map(|(id, p)| [(id, p, 0), (id, p, 1)]));
    table.append(items(&rows)).partition_by(["p"]).property(VECTORS.0, VECTORS.1).await?;
    table.create_branch("work").await?;
    table.delete("n = 1").await?;
    table.optimize().await?;
    table.checkpoint().await?;
    assert_eq!(vacuum_and_verify(&table).await?, 1, "the branch keeps all but the vector");
    assert_items(&table.branch("work")?, &rows).await;
    table.delete_branch("work").await?;
    assert_eq!(vacuum_and_verify(&table).await?, values.len());
    assert_items(&table, &Vec::from_iter(rows.into_iter().step_by(2))).await;
    Ok(())
}

/// A log is data from elsewhere, and may name any file.
pub(super) async fn a_log_leads_vacuum_and_readers_no_further_than_they_may_go(
    lake: &Lake,
) -> Result<()> {
    let (table, neighbour) = (lake.table("t"), lake.table("t2"));
    table.append(ids([1])).await?;
    neighbour.append(ids([2])).await?;
    let theirs = neighbour.snapshot().await?.files().try_next().await?.unwrap().path;
    let storage = table.log().storage().clone();
    let commit = async |version, actions: &[Value]| {
        storage.file(&log_file(version, "json"))?.write(lines(actions)).await
    };
    let spellings = [format!("../t2/{theirs}"), format!("{}/t2/{theirs}", lake.url)];
    commit(1, &spellings.map(|path| remove(&add(&path, 1)).with("deletionTimestamp", 0.into())))
        .await?;
    assert_eq!(table.vacuum().retain(Duration::ZERO).force().await?.files, [""; 0]);
    assert_eq!(int64s(&scan(&neighbour).await?, "id"), [2]);

    let local = Folder::empty(Place::Disk);
    let size = local.data_file("f", &ids([3]))["add"]["size"].as_u64().unwrap();
    commit(2, &[add(&format!("{}f", local.url()), size as usize)]).await?;
    match lake.url.starts_with("file:") {
        true => assert_eq!(int64s(&scan(&table).await?, "id"), [1, 3]),
        false => drop(refused(scan(&table).await, ErrorKind::Invalid, "outside the table's store")),
    }
    Ok(())
}

/// S3 lists 1,000 names at a time. Each commit adds two.
pub(super) async fn a_log_of_more_than_one_page_is_read(lake: &Lake) -> Result<()> {
    let table = lake.table("t");
    table.append(ids([0])).property("delta.checkpointInterval", "100000").await?;
    for version in 1..510 {
        table.alter().set_property("step", version.to_string()).await?;
    }
    assert_eq!(lake.table("t").append(ids([1])).await?.version, 510);
    assert_eq!(int64s(&scan(&lake.table("t")).await?, "id"), [0, 1]);
    assert_eq!(lake.table("t").at(505).await?.properties()["step"], "505");
    Ok(())
}

pub(super) async fn a_large_file_is_uploaded_in_parts(lake: &Lake) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(0);
    let noise = (0..40).map(|_| {
        let mut bytes = vec![0; 1 << 19];
        random.fill(&mut bytes);
        bytes
    });
    let rows = batch([("noise", Arc::new(BinaryArray::from_iter_values(noise)) as _)]);
    let options = lake.options.clone().memory_limit(32 << 20);
    let table = Lake { options, ..lake.clone() }.table("t");
    table.append(rows.clone()).property("delta.parquet.compression.codec", "none").await?;
    let summary = table.snapshot().await?.summary().await?;
    assert!(summary.num_files == 1 && summary.size > 20 << 20, "{summary:?}");
    let read = scan(&table).await?;
    let read = arrow::compute::concat_batches(read[0].schema_ref(), &read)?;
    let read = arrow::compute::cast(read.column(0), rows.column(0).data_type())?;
    let sorted = |values| arrow::compute::sort(values, None);
    assert!(sorted(&read)? == sorted(rows.column(0))?);
    Ok(())
}

pub(super) async fn branches_are_created_merged_and_deleted(lake: &Lake) -> Result<()> {
    let table = lake.table("t");
    start(&table).await?;
    let rivals = futures::future::join_all(
        (0..4).map(|_| lake.table("t").create_branch("work").into_future()),
    );
    assert_eq!(rivals.await.iter().filter(|created| created.is_ok()).count(), 1);
    table.create_branch("copy").deep().await?;
    table.branch("work")?.update().set("n", "n + 1").filter("id = 1").await?;
    table.delete("id = 3").await?;
    vacuum_and_verify(&table).await?;
    table.merge_branch(Ref::named("work")).key(["id"]).await?;
    table.delete_branch("work").await?;
    vacuum_and_verify(&table).await?;
    assert_items(&table, &[(1, "a", 11), (2, "a", 20)]).await;
    assert_same_rows(&scan(&table.branch("copy")?).await?, &[items(&START)], "the deep branch");
    Ok(())
}

#[cfg(feature = "sql")]
pub(super) async fn a_view_is_refreshed(lake: &Lake) -> Result<()> {
    let odd_name = if lake.url.starts_with("uc:") { "a-b" } else { "a%20%25%C3%A9" };
    let (source, view) = (lake.table(odd_name), lake.table("view"));
    start(&source).await?;
    view.create_view("SELECT p, min(n) AS least FROM t GROUP BY p").source("t", &source).await?;
    source.delete("id = 1").await?;
    let (one, other) = tokio::try_join!(view.refresh_view(), lake.table("view").refresh_view())?;
    assert_ne!(one.committed, other.committed);
    assert_eq!(rows_of(&view).await, [r#"p="a" least=20"#, r#"p="b" least=30"#]);
    assert!(view.verify_view().await?.is_sound());
    Ok(())
}

pub(super) async fn rivals_publish_to_a_lake(folder: &Lake) -> Result<()> {
    let lake = prodelta::Lake::with_options(&folder.url, folder.options.clone())?;
    start(&lake.table("old")?).await?;
    lake.create().await?;
    let publishers = (4..7).map(async |id| {
        let name = format!("load{id}");
        lake.create_branch(&name).await?;
        for table in ["old".to_owned(), format!("new {id}")] {
            lake.branch(&name)?.table(table)?.append(items(&[(id, "a", 0)])).await?;
        }
        lake.merge_branch(Ref::named(&name)).await
    });
    futures::future::try_join_all(publishers).await?;
    for id in 4..7 {
        lake.delete_branch(format!("load{id}")).await?;
    }
    assert_eq!(int64s(&scan(&lake.table("old")?).await?, "id"), [1, 2, 3, 4, 5, 6]);
    assert_eq!(
        (lake.snapshot().await?.tables().count(), lake.at(1).await?.tables().count()),
        (4, 2)
    );
    vacuum_and_verify(&lake.table("old")?).await.map(drop)
}
