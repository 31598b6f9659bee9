//! Reading a lake by tag, commit and time, and comparing its states.

use std::time::Duration;

use prodelta::TableDiffKind::{Added, Dropped, Modified};
use prodelta::object_store::{ObjectStore, ObjectStoreExt};

use super::*;

/// Lets the clock move on, so that the order of commits shows in their times.
async fn tick() {
    tokio::time::sleep(Duration::from_millis(5)).await;
}

#[tokio::test]
async fn a_past_state_has_the_tables_of_its_time_and_whole_commits() -> Result<()> {
    let (lake, spy) = keyed_lake().await;
    tick().await;
    lake.table("early")?.append(items(&[(5, "a", 0)])).await?;
    load(&lake, "first", 1).await?;
    tick().await;
    lake.merge_branch(Ref::named("first")).await?;
    tick().await;
    lake.table("early")?.append(items(&[(6, "a", 0)])).await?;
    load(&lake, "second", 2).await?.table("late")?.append(items(&[(9, "a", 0)])).await?;
    tick().await;
    lake.merge_branch(Ref::named("second")).await?;

    assert_eq!(at(&lake, "empty").await, "");
    assert_eq!(at(&lake, "0").await, "lines 0; orders 0");
    for first in ["1", "main@1", "main~1"] {
        assert_eq!(at(&lake, first).await, "early 5; lines 0 1; orders 0 1");
    }
    assert_eq!(at(&lake, "2").await, at(&lake, "main").await);
    let began = lake.history().await?.try_next().await?.unwrap().time;
    assert_eq!(described(lake.at(began).await?).await, at(&lake, "2").await);
    let just_before = began - prodelta::chrono::Duration::milliseconds(1);
    assert_eq!(described(lake.at(just_before).await?).await, "early 5 6; lines 0 1; orders 0 1");
    // A copy of the folder gives every file a new time.
    for file in spy.list(None).try_collect::<Vec<_>>().await? {
        spy.copy(&file.location, &file.location).await?;
    }
    assert_eq!(at(&lake, "1").await, "early 5; lines 0 1; orders 0 1");
    assert_eq!(at(&lake, "second@1").await, "early 5 6; lines 0 1; orders 0 1");
    for none in ["3", "main~3", "2001-01-01", "second@0"] {
        refused(
            lake.at(none.parse::<Ref>()?).await,
            ErrorKind::NotFound,
            "names no state of the lake",
        );
    }
    Ok(())
}

#[tokio::test]
async fn tags_and_branches_outlive_every_tables_vacuum() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    lake.create_tag("v1", Ref::latest()).await?;
    load(&lake, "load", 1).await?;
    lake.table("late")?.append(items(&[(9, "a", 0)])).await?;
    for name in TABLES {
        lake.table(name)?.overwrite(items(&[(8, "a", 0)])).await?;
        lake.table(name)?.vacuum().retain(Duration::ZERO).force().await?;
    }
    assert_eq!(at(&lake, "v1").await, "lines 0; orders 0");
    assert_eq!(at(&lake, "load").await, "lines 0 1; orders 0 1");
    lake.create_branch("old").from(Ref::named("v1")).await?;
    lake.delete_tag("v1").await?;
    assert_eq!(at(&lake, "old").await, "lines 0; orders 0");
    assert!(lake.tags().await?.is_empty() && lake.table("lines")?.tags().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_diff_lists_the_tables_that_differ() -> Result<()> {
    let (lake, _) = keyed_lake().await;
    lake.table("idle")?.append(items(&[(0, "a", 0)])).await?;
    let branch = load(&lake, "load", 1).await?;
    branch.drop_table("lines")?.await?;
    branch.table("<b>")?.append(items(&[(5, "<script>", 0)])).await?;
    branch.table("orders")?.alter().add_column("note", prodelta::DataType::String).await?;

    let diff = lake.diff(Ref::latest(), Ref::named("load")).await?;
    let found = diff.tables.iter().map(|it| {
        (
            it.table.as_str(),
            it.change,
            it.report.counts.added,
            it.report.counts.deleted,
            it.report.schema_changes.len(),
        )
    });
    assert_eq!(
        Vec::from_iter(found),
        [("<b>", Added, 1, 0, 0), ("lines", Dropped, 0, 1, 0), ("orders", Modified, 1, 0, 1)]
    );
    let page = diff.to_html();
    assert!(
        page.contains("&lt;b&gt;") && page.contains("&lt;script&gt;") && !page.contains("<script")
    );
    Ok(())
}

#[tokio::test]
async fn no_name_leads_out_of_the_lake() -> Result<()> {
    let (lake, spy) = keyed_lake().await;
    for name in ["../other", "a/b", "_lake", ""] {
        refused(lake.table(name), ErrorKind::Invalid, "cannot name a table");
    }
    refused(lake.create_branch("../b").await, ErrorKind::Invalid, "cannot name a branch");

    let path = |number: u8| format!("lake/_lake/log/{number:020}.json").into();
    let mut intent: serde_json::Value =
        serde_json::from_slice(&spy.get(&path(0)).await?.bytes().await?).unwrap();
    intent["tables"]["../other"] =
        serde_json::json!({"redo": {"kind": "actions", "id": "x", "version": 0}});
    spy.put(&path(1), intent.to_string().into()).await?;
    refused(lake.recover().await, ErrorKind::Corrupt, "cannot name a table");
    Ok(())
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_is_no_table_of_the_lake() -> Result<()> {
    let folder = tempfile::tempdir()?;
    prodelta::Table::new(folder.path().join("outside"))?.append(items(&[(0, "a", 0)])).await?;
    std::fs::create_dir_all(folder.path().join("lake/notes"))?;
    std::os::unix::fs::symlink("../outside", folder.path().join("lake/linked"))?;
    let lake = Lake::new(folder.path().join("lake"))?;
    let created = lake.create().await?;
    assert!(created.tables.is_empty() && created.warnings[0].contains("`notes` is no table"));
    refused(lake.table("linked"), ErrorKind::Invalid, "is a link");
    Ok(())
}
