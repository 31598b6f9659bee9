//! `SHOW TABLES`, `DESCRIBE` and `DESCRIBE HISTORY`.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int64Array, MapBuilder, RecordBatch, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use prodelta::{DataType, Error, HistoryEntry, Result, Snapshot};

use super::create::storable;
use super::cursor::Cursor;
use crate::catalog::Entry;
use crate::planner::Planner;
use crate::{Answer, DeltaProvider};

pub(super) fn tables(planner: &Planner<'_>) -> Result<Answer> {
    let all = Vec::from_iter(planner.catalog.all().into_values());
    let locations = all.iter().map(|(_, entry)| match entry {
        Entry::Table(table, _) => Some(table.location()),
        Entry::Rows(_) => None,
    });
    let names = texts(all.iter().map(|(name, _)| Some(name)));
    planner.answer(RecordBatch::try_from_iter([
        ("table_name", names),
        ("location", texts(locations)),
    ])?)
}

pub(super) async fn run(cursor: &mut Cursor<'_>, planner: &mut Planner<'_>) -> Result<Answer> {
    // A table may be called `history`.
    let mut after = cursor.clone();
    if after.eat("HISTORY") && !after.is_at_end() {
        return history(&mut after, planner).await;
    }
    let _is_optional = cursor.eat("TABLE") || cursor.eat("QUERY");
    let is_query = ["SELECT", "WITH", "VALUES", "FROM", "("].iter().any(|start| cursor.sees(start));
    let subject = cursor.until("a table or a query", &[])?;
    cursor.end()?;
    let query = if is_query { subject.to_owned() } else { format!("SELECT * FROM {subject}") };
    let plan = planner.query(&query).await?;
    let (state, plan) = (state_of(&plan).filter(|_| !is_query), storable(plan)?);
    let columns = Vec::from_iter(plan.schema().fields().iter().map(|column| {
        let stored = state.as_ref().and_then(|state| state.schema().field(column.name()));
        let data_type = match stored {
            Some(field) => Ok(field.data_type.clone()),
            None => DataType::from_arrow(column.data_type()),
        };
        let data_type = data_type.map_or(column.data_type().to_string(), |it| it.to_string());
        let is_nullable = stored.map_or(column.is_nullable(), |field| field.nullable);
        let is_nullable = if is_nullable { "YES" } else { "NO" };
        [
            Some(column.name().as_str()),
            Some(&data_type),
            Some(is_nullable),
            stored.and_then(|it| it.comment()),
        ]
        .map(|text| text.map(str::to_owned))
    }));
    let names = ["column_name", "data_type", "is_nullable", "comment"].into_iter().enumerate();
    let answer = names.map(|(at, name)| (name, texts(columns.iter().map(|it| it[at].as_ref()))));
    planner.answer(RecordBatch::try_from_iter(answer)?)
}

/// `table [LIMIT count]`
async fn history(cursor: &mut Cursor<'_>, planner: &mut Planner<'_>) -> Result<Answer> {
    let table = cursor.until("a table", &["LIMIT"])?;
    let limit = if cursor.eat("LIMIT") { cursor.number()? } else { usize::MAX };
    cursor.end()?;
    let state = state_of(&planner.query(&format!("SELECT * FROM {table}")).await?);
    let state = state.ok_or_else(|| Error::invalid(format!("{table} is not a Delta table")))?;
    let entries: Vec<HistoryEntry> =
        futures::StreamExt::take(state.history().await?, limit).try_collect().await?;
    let versions = Int64Array::from_iter_values(entries.iter().map(|it| it.version.cast_signed()));
    let times = entries.iter().map(|entry| entry.time.timestamp_micros());
    let times = TimestampMicrosecondArray::from_iter_values(times)
        .with_data_type(DataType::Timestamp.to_arrow());
    planner.answer(RecordBatch::try_from_iter([
        ("version", Arc::new(versions) as ArrayRef),
        ("timestamp", Arc::new(times)),
        ("userName", texts(entries.iter().map(|entry| entry.user.as_ref()))),
        ("operation", texts(entries.iter().map(|entry| entry.operation.as_ref()))),
        ("operationParameters", maps(entries.iter().map(|entry| &entry.parameters))?),
        ("operationMetrics", maps(entries.iter().map(|entry| &entry.metrics))?),
        ("userMetadata", texts(entries.iter().map(|entry| entry.message.as_ref()))),
        ("engineInfo", texts(entries.iter().map(|entry| entry.engine.as_ref()))),
    ])?)
}

/// The state that `SELECT * FROM table` reads.
fn state_of(plan: &LogicalPlan) -> Option<Snapshot> {
    let LogicalPlan::TableScan(scan) = plan.inputs().first()? else { return None };
    let provider = source_as_provider(&scan.source).ok()?;
    provider.downcast_ref::<DeltaProvider>().map(|provider| provider.state().clone())
}

fn texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

fn maps<'a>(values: impl Iterator<Item = &'a BTreeMap<String, String>>) -> Result<ArrayRef> {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for map in values {
        maps.keys().extend(map.keys().map(Some));
        maps.values().extend(map.values().map(Some));
        maps.append(true)?;
    }
    Ok(Arc::new(maps.finish()))
}
