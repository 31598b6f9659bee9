//! Judging a table that a writer has changed: by the model, and by `verify`.

use std::path::Path;

use arrow::array::RecordBatch;
use prodelta::{Algorithm, Result, Schema, Snapshot, Table, Version};

use crate::compare::difference;
use crate::model::{Planned, Script};
use crate::operation::Operation;
use crate::question::Question;

/// The table's new version, or what is wrong with it.
pub(crate) type Judgement = Result<Version, String>;

/// Judges the table at `folder` after the writer said that it had done `planned`.
pub(crate) async fn after_done(
    folder: &Path,
    script: &Script<'_, '_>,
    planned: &Planned,
) -> Judgement {
    let judged = async {
        let table = Table::new(folder)?;
        let found = table.verify().deep().await?;
        if let Some(problem) = found.problems.first() {
            let place = problem.file().map(|file| format!("{file}: ")).unwrap_or_default();
            return Ok(Err(format!("{place}{}", problem.message())));
        }
        let latest = table.snapshot().await?;
        let version = latest.version();
        let fault = configuration_fault(&latest, planned)
            .or(log_file_fault(folder, version, &planned.operation)?)
            .or(difference(&rows_at(&table, version).await?, &planned.rows()?))
            .or(feed_fault(&table, script.version(), version, planned).await?)
            .or(past_fault(&table, script).await?);
        Ok(fault.map_or(Ok(version), Err))
    };
    judged.await.unwrap_or_else(unreadable)
}

/// What is wrong with the table at `folder` after the writer declined an operation, if anything.
pub(crate) async fn after_declined(folder: &Path, script: &Script<'_, '_>) -> Option<String> {
    let (_, expected) = script.past().next_back()?;
    let judged = async {
        let table = Table::new(folder)?;
        let version = table.snapshot().await?.version();
        let fault = difference(&rows_at(&table, version).await?, &expected?);
        Ok(fault.map_or(Ok(version), |fault| Err(format!("it declined, but left {fault}"))))
    };
    judged.await.unwrap_or_else(unreadable).err()
}

fn unreadable(error: prodelta::Error) -> Judgement {
    Err(format!("the table cannot be read: {}", error.message()))
}

async fn rows_at(table: &Table, version: Version) -> Result<RecordBatch> {
    Question::Rows { version }.put_to(table, Algorithm::Auto).await
}

/// The comparison of rows ignores the widths of numbers, so types are compared here.
fn configuration_fault(table: &Snapshot, planned: &Planned) -> Option<String> {
    let columns = |schema: &Schema| {
        Vec::from_iter(schema.fields.iter().map(|f| format!("{} {}", f.name, f.data_type)))
    };
    let (found, wanted) = (columns(table.schema()), columns(&planned.schema()));
    if found != wanted {
        return Some(format!("the columns are {found:?}, and not {wanted:?}"));
    }
    let (found, wanted) = (table.partition_columns(), planned.partition_columns());
    if found != wanted {
        return Some(format!("the partition columns are {found:?}, and not {wanted:?}"));
    }
    let Operation::Create { properties, cluster_by, .. } = &planned.operation else { return None };
    if !cluster_by.is_empty() && !table.features().iter().any(|name| name == "clustering") {
        return Some("the table is not clustered".to_owned());
    }
    let lost = properties.iter().find(|(key, value)| table.properties().get(*key) != Some(value));
    lost.map(|(key, value)| format!("the property `{key}` is not `{value}`"))
}

/// `verify` checks the content of a checkpoint or a compaction, but not that there is one.
fn log_file_fault(folder: &Path, version: Version, done: &Operation) -> Result<Option<String>> {
    let start = match done {
        Operation::Checkpoint => format!("{version:020}.checkpoint."),
        Operation::CompactLog { first, last } => format!("{first:020}.{last:020}.compacted."),
        _ => return Ok(None),
    };
    for file in std::fs::read_dir(folder.join("_delta_log"))? {
        if file?.file_name().to_string_lossy().starts_with(&start) {
            return Ok(None);
        }
    }
    Ok(Some(format!("the log has no file `{start}*`")))
}

async fn feed_fault(
    table: &Table,
    before: Option<Version>,
    last: Version,
    planned: &Planned,
) -> Result<Option<String>> {
    let first = before.map_or(0, |version| version + 1);
    let Some([all, effective]) = planned.feeds()?.filter(|_| first <= last) else {
        return Ok(None);
    };
    let mut feed = Question::ChangeDataFeed { first, last }.put_to(table, Algorithm::Auto).await?;
    feed.remove_column(feed.schema().index_of("_commit_version")?);
    let fault = difference(&feed, &effective).and(difference(&feed, &all));
    Ok(fault.map(|fault| format!("in the change data feed, {fault}")))
}

/// A writer must not change what earlier versions hold.
async fn past_fault(table: &Table, script: &Script<'_, '_>) -> Result<Option<String>> {
    for (version, expected) in script.past() {
        if let Some(fault) = difference(&rows_at(table, version).await?, &expected?) {
            return Ok(Some(format!("version {version} now has {fault}")));
        }
    }
    Ok(None)
}
