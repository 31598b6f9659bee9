//! Applying a net change: its rows go to a temporary table, and a few statements do the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, AsArray, Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use futures::StreamExt;
use prodelta::{Error, Result, RowStream};

use crate::Synced;
use crate::database::{Database, quoted};
use crate::record::Record;
use crate::schema::column_type;

/// What a staged row asks for. Those with a null in their key are apart, as only a slower join
/// finds them.
#[derive(Debug, Clone, Copy)]
enum Action {
    Insert,
    Update,
    UpdateByNull,
    Delete,
    DeleteByNull,
}

type Counts = [AtomicU64; 5];

/// Applies `feed`, a net change, and counts its rows in `synced`. With a key, it has no preimages.
///
/// False if the copy lacks a row that is to change, which then needs a load.
pub(crate) async fn apply(
    feed: RowStream,
    record: &Record,
    database: &dyn Database,
    synced: &mut Synced,
) -> Result<bool> {
    let counts = stage(feed, record, database).await?;
    let count = |action: Action| counts[action as usize].load(Ordering::Relaxed);
    let may_update = count(Action::Delete) > 0 && count(Action::Insert) > 0;
    if may_update && record.key().next().is_none() && database.cascades().await? {
        return Err(Error::invalid(
            "without a key, an update is a delete, which a foreign key would pass on to another table",
        )
        .with_hint("Drop the foreign key, sync with a key (`key`), and add it again.")
        .with_option("key"));
    }
    let statements = Statements { record, database };
    for action in
        [Action::Delete, Action::DeleteByNull, Action::Update, Action::UpdateByNull, Action::Insert]
    {
        let (sql, total) = match action {
            _ if count(action) == 0 => continue,
            Action::Delete | Action::DeleteByNull => {
                (statements.delete(action)?, &mut synced.deleted)
            }
            Action::Update | Action::UpdateByNull => {
                (statements.update(action), &mut synced.updated)
            }
            Action::Insert => (statements.insert(), &mut synced.inserted),
        };
        if database.execute(&sql, &[]).await? != count(action) {
            return Ok(false);
        }
        *total += count(action);
    }
    Ok(true)
}

/// Loads `feed` into the staged table, as `c0`, `c1` and so on, and `action`.
async fn stage(feed: RowStream, record: &Record, database: &dyn Database) -> Result<Arc<Counts>> {
    let (staged, width) = (database.names().staged, record.columns.len());
    let mut columns = Vec::from_iter((0..width).map(|at| format!("c{at}")));
    let mut definitions = Vec::new();
    for (name, column) in columns.iter().zip(&record.columns) {
        definitions.push(format!("{name} {}", column_type(column, database)?));
    }
    columns.push("action".to_owned());
    let create =
        format!("CREATE TEMPORARY TABLE {staged} ({}, action integer)", definitions.join(", "));
    database.execute(&create, &[]).await?;

    let mut fields = feed.schema().fields()[..width].to_vec();
    fields.push(Arc::new(Field::new("action", DataType::Int32, false)));
    let (schema, counts) = (Arc::new(Schema::new(fields)), Arc::<Counts>::default());
    let key = Vec::from_iter((0..width).filter(|&at| record.columns[at].is_key));
    let (labelled, counted) = (schema.clone(), counts.clone());
    let batches = feed.map(move |batch| {
        let (_, mut columns, _) = batch?.into_parts();
        let nulls = Vec::from_iter(key.iter().filter_map(|&at| columns[at].logical_nulls()));
        let changes = columns[width].as_string_view().iter().enumerate();
        let actions = changes.map(|(row, change)| {
            let action = match (change, nulls.iter().any(|nulls| nulls.is_null(row))) {
                (Some("insert"), _) => Action::Insert,
                // A feed may pair rows by their IDs, which the copy does not have.
                (Some("update_preimage"), _) if key.is_empty() => Action::Delete,
                (Some("update_postimage"), _) if key.is_empty() => Action::Insert,
                (Some("update_postimage"), false) => Action::Update,
                (Some("update_postimage"), true) => Action::UpdateByNull,
                (Some("delete"), false) => Action::Delete,
                (Some("delete"), true) => Action::DeleteByNull,
                _ => return Err(Error::internal("a net change has an unknown change type")),
            };
            counted[action as usize].fetch_add(1, Ordering::Relaxed);
            Ok(action as i32)
        });
        columns[width] = Arc::new(Int32Array::from(actions.collect::<Result<Vec<_>>>()?));
        Ok(RecordBatch::try_new(labelled.clone(), columns)?)
    });
    database.load(staged, &columns, RowStream::new(schema, batches)).await?;
    database.execute(&format!("ANALYZE {staged}"), &[]).await?;
    Ok(counts)
}

/// In these, the copy is `t` and the staged table is `s`.
struct Statements<'a> {
    record: &'a Record,
    database: &'a dyn Database,
}

impl Statements<'_> {
    /// The names of the columns at `positions`, in the copy and in the staged table.
    fn columns(&self, positions: impl Iterator<Item = usize>) -> (Vec<String>, Vec<String>) {
        positions.map(|at| (quoted(&self.record.columns[at].name), format!("s.c{at}"))).unzip()
    }

    fn all(&self) -> std::ops::Range<usize> {
        0..self.record.columns.len()
    }

    /// The condition that a row of the copy is the one that a staged row with `action` means.
    fn same_key(&self, action: Action) -> String {
        let (ours, theirs) = self.columns(self.all().filter(|&at| self.record.columns[at].is_key));
        let (ours, theirs) = (format!("t.{}", ours.join(", t.")), theirs.join(", "));
        let equal = match action {
            Action::UpdateByNull | Action::DeleteByNull => {
                self.database.null_safe_equal(&ours, &theirs)
            }
            _ => format!("({ours}) = ({theirs})"),
        };
        format!("s.action = {} AND {equal}", action as i32)
    }

    fn insert(&self) -> String {
        let (names, (ours, theirs)) = (self.database.names(), self.columns(self.all()));
        format!(
            "INSERT INTO {} ({}) SELECT {} FROM {} AS s WHERE s.action = {}",
            names.copy,
            ours.join(", "),
            theirs.join(", "),
            names.staged,
            Action::Insert as i32
        )
    }

    fn update(&self, action: Action) -> String {
        let (ours, theirs) = self.columns(self.all().filter(|&at| !self.record.columns[at].is_key));
        let values =
            Vec::from_iter(ours.iter().zip(theirs).map(|(to, from)| format!("{to} = {from}")));
        let (names, same_key) = (self.database.names(), self.same_key(action));
        let (copy, staged, values) = (&names.copy, names.staged, values.join(", "));
        format!("UPDATE {copy} AS t SET {values} FROM {staged} AS s WHERE {same_key}")
    }

    fn delete(&self, action: Action) -> Result<String> {
        let names = Vec::from_iter(self.record.columns.iter().map(|column| column.name.as_str()));
        let address = self.database.row_address(&names)?;
        let (copy, staged) = (&self.database.names().copy, self.database.names().staged);
        let found = if self.record.key().next().is_some() {
            format!(
                "SELECT t.{address} FROM {staged} AS s JOIN {copy} AS t ON {}",
                self.same_key(action)
            )
        } else {
            // Of equal rows, as many go as the change has.
            let (ours, theirs) = self.columns(self.all());
            let (ours, theirs) = (format!("t.{}", ours.join(", t.")), theirs.join(", "));
            let (equal, action) = (self.database.null_safe_equal(&ours, &theirs), action as i32);
            format!(
                "SELECT address FROM (\
                   SELECT t.{address} AS address, s.copies, row_number() OVER (PARTITION BY s.id) AS nth \
                   FROM (SELECT {theirs}, count(*) AS copies, row_number() OVER () AS id \
                         FROM {staged} AS s WHERE s.action = {action} GROUP BY {theirs}) AS s \
                   JOIN {copy} AS t ON {equal}\
                 ) AS found WHERE nth <= copies"
            )
        };
        Ok(format!("DELETE FROM {copy} WHERE {address} IN ({found})"))
    }
}
