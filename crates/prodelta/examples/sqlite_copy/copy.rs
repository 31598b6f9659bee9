//! The rows of a commit and the cursor after it go into one SQLite transaction. Whenever the program
//! stops, the database therefore holds a whole version, and knows which.

use futures::TryStreamExt;
use prodelta::arrow::array::{Array, AsArray, RecordBatch};
use prodelta::arrow::compute::cast;
use prodelta::arrow::datatypes::{DataType, Float64Type, Int64Type};
use prodelta::arrow::util::display::array_value_to_string;
use prodelta::{Subscription, Table, Version};
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The SQLite table `copy`, with the columns that the Delta table had when it was first copied.
pub(crate) struct SqliteCopy {
    database: Connection,
    subscription: Subscription,
    columns: Vec<String>,
    key: Vec<String>,
}

impl SqliteCopy {
    pub(crate) async fn open(table: &Table, database: Connection, key: &[String]) -> Result<Self> {
        // Planning a feed checks the key before anything is created.
        let schema = table.changes().net().key(key).plan().await?.schema();
        let names = schema.fields().iter().map(|field| field.name().clone());
        let names: Vec<_> = names.filter(|name| name != "_change_type").collect();
        database.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS copy ({}, PRIMARY KEY ({}));
             CREATE TABLE IF NOT EXISTS position (id INTEGER PRIMARY KEY, cursor TEXT);",
            quoted(&names).join(", "),
            quoted(key).join(", "),
        ))?;
        let columns = (database.prepare("SELECT name FROM pragma_table_info('copy')")?)
            .query_map([], |row| row.get(0))?
            .collect::<rusqlite::Result<Vec<String>>>()?;

        let subscribe = table.changes().key(key).columns(&columns).subscribe();
        let cursor = database.query_row("SELECT cursor FROM position", [], |row| row.get(0));
        let subscribe = match cursor.optional()? {
            Some::<String>(cursor) => subscribe.resume(cursor.parse()?),
            None => subscribe.snapshot(),
        };
        Ok(Self { database, subscription: subscribe.start().await?, columns, key: key.to_vec() })
    }

    /// Waits for the next version and applies it. After an error, open the copy again.
    pub(crate) async fn apply_next(&mut self) -> Result<Option<Version>> {
        let Some(mut delivery) = self.subscription.next().await? else { return Ok(None) };
        let transaction = self.database.unchecked_transaction()?;
        while let Some(changes) = delivery.rows.try_next().await? {
            self.apply(&changes)?;
        }
        transaction
            .execute("REPLACE INTO position VALUES (1, ?)", [delivery.cursor.to_string()])?;
        transaction.commit()?;
        Ok(Some(delivery.cursor.version()))
    }

    /// With a key, a row before an update comes just ahead of the row after it.
    fn apply(&self, changes: &RecordBatch) -> Result<()> {
        let (same_key, slots) =
            (quoted(&self.key).join(" IS ? AND "), vec!["?"; self.columns.len()]);
        let mut delete =
            self.database.prepare(&format!("DELETE FROM copy WHERE {same_key} IS ?"))?;
        let mut insert =
            self.database.prepare(&format!("INSERT INTO copy VALUES ({})", slots.join(", ")))?;
        for (row, change) in changes["_change_type"].as_string_view().iter().enumerate() {
            let (statement, columns) = match change {
                Some("delete" | "update_preimage") => (&mut delete, &self.key),
                _ => (&mut insert, &self.columns),
            };
            let values = columns.iter().map(|name| value(changes, name, row));
            statement.execute(params_from_iter(values.collect::<Result<Vec<_>>>()?))?;
        }
        Ok(())
    }
}

fn quoted(names: &[String]) -> Vec<String> {
    names.iter().map(|name| format!("\"{}\"", name.replace('"', "\"\""))).collect()
}

/// Numbers and bytes as they are, and anything else as text.
fn value(rows: &RecordBatch, name: &str, row: usize) -> Result<Value> {
    let column =
        rows.column_by_name(name).ok_or_else(|| format!("no column is spelled `{name}`"))?;
    let cell = column.slice(row, 1);
    Ok(match cell.data_type() {
        _ if cell.logical_null_count() > 0 => Value::Null,
        DataType::BinaryView => Value::Blob(cell.as_binary_view().value(0).to_vec()),
        number if number.is_integer() => {
            Value::Integer(cast(&cell, &DataType::Int64)?.as_primitive::<Int64Type>().value(0))
        }
        number if number.is_floating() => {
            Value::Real(cast(&cell, &DataType::Float64)?.as_primitive::<Float64Type>().value(0))
        }
        _ => Value::Text(array_value_to_string(&cell, 0)?),
    })
}
