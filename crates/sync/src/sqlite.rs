//! SQLite.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType as ArrowType, Float64Type, Int32Type, Int64Type, IntervalYearMonthType,
};
use async_trait::async_trait;
use futures::TryStreamExt;
use prodelta::connector::{Cells, compute};
use prodelta::{DataType, Error, ErrorKind, Result, RowStream};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Statement, ffi, params_from_iter};

use crate::database::{
    Database, Dialect, MARK, Names, Occupant, RECORDS, check_any_name, quoted, repeated_key,
};
use crate::record::create_records;

/// How long to wait for another writer, or for the readers when committing.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Sqlite {
    connection: Arc<Mutex<Connection>>,
    names: Names,
}

impl Sqlite {
    pub(crate) async fn begin(path: &Path, into: &str) -> Result<Self> {
        check_any_name(into)?;
        let names = Names {
            schema: "main".to_owned(),
            copy: quoted(into),
            records: format!("main.{RECORDS}"),
            staged: "temp._prodelta_changes",
            // SQLite ignores the case of ASCII letters in names.
            entry: into.to_ascii_lowercase(),
        };
        let (path, records) = (path.to_owned(), create_records(&names.records));
        let connection = compute(move || {
            let open = || {
                let connection = Connection::open(&path)?;
                connection.busy_timeout(PATIENCE)?;
                // With foreign keys in force, a reload could cascade into the user's own tables.
                connection.execute_batch(&format!(
                    "PRAGMA foreign_keys = OFF; BEGIN IMMEDIATE; {records}"
                ))?;
                Ok(connection)
            };
            open().map_err(|error| failure(error).with_file(path.display()))
        });
        Ok(Self { connection: Arc::new(Mutex::new(connection.await?)), names })
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone();
        compute(move || work(&connection.lock().unwrap_or_else(PoisonError::into_inner))).await
    }
}

#[async_trait]
impl Database for Sqlite {
    fn names(&self) -> &Names {
        &self.names
    }

    async fn occupant(&self) -> Result<Occupant> {
        let query = "SELECT sql FROM main.sqlite_schema WHERE name = $1 COLLATE NOCASE AND type <> 'trigger'";
        Ok(match self.query(query, &[&self.names.entry]).await? {
            None => Occupant::Nothing,
            Some(definition) if definition.contains(MARK) => Occupant::Copy,
            Some(_) => Occupant::Other,
        })
    }

    /// This connection has foreign keys off.
    async fn cascades(&self) -> Result<bool> {
        Ok(false)
    }

    async fn execute(&self, sql: &str, parameters: &[&str]) -> Result<u64> {
        let (sql, parameters) = (sql.to_owned(), owned(parameters));
        let changed =
            self.with(move |it| it.execute(&sql, params_from_iter(parameters)).map_err(failure));
        Ok(changed.await? as u64)
    }

    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Option<String>> {
        let (sql, parameters) = (sql.to_owned(), owned(parameters));
        self.with(move |connection| {
            let first = connection.query_row(&sql, params_from_iter(parameters), |row| row.get(0));
            first.optional().map_err(failure)
        })
        .await
    }

    async fn load(&self, table: &str, columns: &[String], mut rows: RowStream) -> Result<u64> {
        let slots = vec!["?"; columns.len()].join(", ");
        let sql: Arc<str> =
            format!("INSERT INTO {table} ({}) VALUES ({slots})", columns.join(", ")).into();
        let mut count = 0;
        while let Some(batch) = rows.try_next().await? {
            count += batch.num_rows() as u64;
            let sql = sql.clone();
            self.with(move |it| insert(&mut it.prepare(&sql).map_err(failure)?, &batch)).await?;
        }
        Ok(count)
    }
}

impl Dialect for Sqlite {
    fn check_name(&self, name: &str) -> Result<()> {
        check_any_name(name)
    }

    fn column_type(&self, data_type: &DataType) -> Option<String> {
        use DataType::*;
        let name = match data_type {
            Boolean | Byte | Short | Integer | Long | YearMonthInterval | DayTimeInterval => {
                "INTEGER"
            }
            Float | Double => "REAL",
            Binary | Geometry { .. } | Geography { .. } => "BLOB",
            Decimal { .. } | String | Date | Timestamp | TimestampNtz | Void => "TEXT",
            Variant | Struct(_) | Array { .. } | Map { .. } => "TEXT",
            _ => return None,
        };
        Some(name.to_owned())
    }

    fn retypes_columns(&self) -> bool {
        false
    }

    fn truncate(&self, table: &str) -> String {
        format!("DELETE FROM {table}")
    }

    fn row_address(&self, columns: &[&str]) -> Result<&'static str> {
        let is_free = |name: &&str| !columns.iter().any(|column| column.eq_ignore_ascii_case(name));
        ["_rowid_", "rowid", "oid"].into_iter().find(is_free).ok_or_else(|| {
            Error::unsupported("the columns `_rowid_`, `rowid` and `oid` hide SQLite's own row ID")
        })
    }

    fn null_safe_equal(&self, left: &str, right: &str) -> String {
        format!("({left}) IS ({right})")
    }
}

fn owned(parameters: &[&str]) -> Vec<String> {
    parameters.iter().map(|text| (*text).to_owned()).collect()
}

fn insert(statement: &mut Statement<'_>, batch: &RecordBatch) -> Result<()> {
    let columns = batch.columns().iter().map(widened).collect::<Result<Vec<_>>>()?;
    let cells = columns.iter().map(|it| Cells::new(it)).collect::<Result<Vec<_>>>()?;
    let mut text = Vec::new();
    for row in 0..batch.num_rows() {
        for (slot, (values, cells)) in (1_usize..).zip(columns.iter().zip(&cells)) {
            let value = value(values, cells, row, &mut text)?;
            statement.raw_bind_parameter(slot, value).map_err(failure)?;
        }
        statement.raw_execute().map_err(failure)?;
    }
    Ok(())
}

/// Numbers, booleans and intervals in one of SQLite's two kinds of number.
fn widened(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        ArrowType::Float32 => cast(values, &ArrowType::Float64)?,
        ArrowType::Interval(_) => {
            let months =
                values.as_primitive::<IntervalYearMonthType>().reinterpret_cast::<Int32Type>();
            cast(&months, &ArrowType::Int64)?
        }
        ArrowType::Boolean | ArrowType::Duration(_) => cast(values, &ArrowType::Int64)?,
        whole if whole.is_integer() => cast(values, &ArrowType::Int64)?,
        _ => values.clone(),
    })
}

fn value<'a>(
    values: &'a ArrayRef,
    cells: &Cells<'_>,
    row: usize,
    text: &'a mut Vec<u8>,
) -> Result<ValueRef<'a>> {
    text.clear();
    Ok(match values.data_type() {
        _ if cells.is_null(row) => ValueRef::Null,
        ArrowType::Int64 => ValueRef::Integer(values.as_primitive::<Int64Type>().value(row)),
        ArrowType::Float64 => match values.as_primitive::<Float64Type>().value(row) {
            // SQLite would store NaN as null.
            number if number.is_nan() => ValueRef::Text(b"NaN"),
            number => ValueRef::Real(number),
        },
        ArrowType::Utf8View => ValueRef::Text(values.as_string_view().value(row).as_bytes()),
        ArrowType::BinaryView => ValueRef::Blob(values.as_binary_view().value(row)),
        other => {
            cells.write_text(row, text)?;
            if matches!(other, ArrowType::Timestamp(..)) {
                // This is how SQLite's own functions spell a time, and it sorts as text.
                text.retain(|byte| *byte != b'Z');
                text.iter_mut().filter(|byte| **byte == b'T').for_each(|byte| *byte = b' ');
            }
            ValueRef::Text(text)
        }
    })
}

fn failure(error: rusqlite::Error) -> Error {
    let code = error.sqlite_error_code();
    let is_repeated = error.sqlite_extended_error_code() == Some(ffi::SQLITE_CONSTRAINT_UNIQUE);
    let kind = match code {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::DiskFull) => {
            ErrorKind::Unavailable
        }
        Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => ErrorKind::Refused,
        _ => ErrorKind::Invalid,
    };
    let error = Error::wrap(kind, error).prefixed("SQLite");
    if is_repeated { repeated_key(error) } else { error }
}
