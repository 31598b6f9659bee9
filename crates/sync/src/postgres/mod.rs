//! PostgreSQL.

mod copy;
mod server;
mod tls;

use std::error::Error as _;
use std::pin::pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use prodelta::{DataType, Error, ErrorKind, Result, RowStream, Runtime};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

pub(crate) use self::server::Server;
use crate::database::{
    Database, Dialect, MARK, Names, Occupant, RECORDS, check_any_name, quoted, repeated_key,
};
use crate::record::create_records;

/// PostgreSQL cuts a longer name short, without an error.
const MAX_NAME_BYTES: usize = 63;
const LOCK: &str =
    "SELECT pg_advisory_xact_lock(hashtextextended('prodelta sync ' || $1, 0))::text";

pub(crate) struct Postgres {
    client: Client,
    names: Names,
    runtime: Runtime,
}

impl Postgres {
    pub(crate) async fn begin(server: &Server, into: &str, runtime: &Runtime) -> Result<Self> {
        let (schema, table) = into.split_once('.').map_or((None, into), |(a, b)| (Some(a), b));
        schema.into_iter().chain([table]).try_for_each(check_name)?;
        let client = server.connect().await?;
        // A statement must see what a rival committed while this one waited for the lock. Floats
        // are compared as text, which must have all their digits.
        let start = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL extra_float_digits = 3";
        client.batch_execute(start).await.map_err(failure)?;
        let schema = match schema {
            Some(schema) => Some(schema.to_owned()),
            None => first_text(&client, "SELECT current_schema()::text", &[]).await?,
        };
        let schema = quoted(&schema.ok_or_else(|| {
            Error::not_found("PostgreSQL's search path has no schema")
                .with_hint("Name the copy SCHEMA.TABLE.")
        })?);
        let names = Names {
            copy: format!("{schema}.{}", quoted(table)),
            records: format!("{schema}.{RECORDS}"),
            staged: "pg_temp._prodelta_changes",
            entry: table.to_owned(),
            schema,
        };
        let database = Self { client, names, runtime: runtime.clone() };
        let Names { copy, records, .. } = &database.names;
        database.query(LOCK, &[copy]).await?;
        if database.query("SELECT to_regclass($1)::text", &[records]).await?.is_none() {
            // Two transactions that create one table collide, even with IF NOT EXISTS.
            database.query(LOCK, &[records]).await?;
            database.execute(&create_records(records), &[]).await?;
        }
        Ok(database)
    }
}

#[async_trait]
impl Database for Postgres {
    fn names(&self) -> &Names {
        &self.names
    }

    async fn occupant(&self) -> Result<Occupant> {
        let query = "SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = found AND conname = $2)::text \
                     FROM to_regclass($1) AS found WHERE found IS NOT NULL";
        Ok(match self.query(query, &[&self.names.copy, MARK]).await?.as_deref() {
            None => Occupant::Nothing,
            Some("true") => Occupant::Copy,
            Some(_) => Occupant::Other,
        })
    }

    async fn cascades(&self) -> Result<bool> {
        let query = "SELECT conname::text FROM pg_constraint \
                     WHERE confrelid = to_regclass($1) AND confdeltype IN ('c', 'n', 'd')";
        Ok(self.query(query, &[&self.names.copy]).await?.is_some())
    }

    async fn execute(&self, sql: &str, parameters: &[&str]) -> Result<u64> {
        self.client.execute_typed(sql, &as_text(parameters)).await.map_err(failure)
    }

    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Option<String>> {
        first_text(&self.client, sql, parameters).await
    }

    async fn load(&self, table: &str, columns: &[String], rows: RowStream) -> Result<u64> {
        let sql = format!("COPY {table} ({}) FROM STDIN (FORMAT binary)", columns.join(", "));
        let mut sink = pin!(self.client.copy_in::<_, Bytes>(&sql).await.map_err(failure)?);
        let mut chunks = self.runtime.map(rows, |batch| copy::encode(&batch));
        sink.send(Bytes::from_static(copy::HEADER)).await.map_err(failure)?;
        while let Some(chunk) = chunks.try_next().await? {
            sink.send(chunk.into()).await.map_err(failure)?;
        }
        sink.send(Bytes::from_static(copy::TRAILER)).await.map_err(failure)?;
        sink.finish().await.map_err(failure)
    }
}

impl Dialect for Postgres {
    fn check_name(&self, name: &str) -> Result<()> {
        check_name(name)
    }

    fn column_type(&self, data_type: &DataType) -> Option<String> {
        use DataType::*;
        let name = match data_type {
            Boolean => "boolean",
            Byte | Short => "smallint",
            Integer => "integer",
            Long => "bigint",
            Float => "real",
            Double => "double precision",
            Decimal { precision, scale } => return Some(format!("numeric({precision}, {scale})")),
            String | Void => "text",
            Binary | Geometry { .. } | Geography { .. } => "bytea",
            Date => "date",
            Timestamp => "timestamptz",
            TimestampNtz => "timestamp",
            YearMonthInterval | DayTimeInterval => "interval",
            Variant | Struct(_) | Array { .. } | Map { .. } => "jsonb",
            _ => return None,
        };
        Some(name.to_owned())
    }

    fn retypes_columns(&self) -> bool {
        true
    }

    /// Unlike `DELETE`, it cannot cascade into the user's own tables.
    fn truncate(&self, table: &str) -> String {
        format!("TRUNCATE {table}")
    }

    fn row_address(&self, _: &[&str]) -> Result<&'static str> {
        Ok("ctid")
    }

    /// PostgreSQL cannot hash a join on `IS NOT DISTINCT FROM`.
    fn null_safe_equal(&self, left: &str, right: &str) -> String {
        format!("ROW({left})::text = ROW({right})::text")
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        let message =
            format!("`{name}` is longer than the {MAX_NAME_BYTES} bytes that PostgreSQL allows");
        return Err(Error::invalid(message));
    }
    check_any_name(name)
}

fn as_text<'a>(parameters: &'a [&'a str]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    parameters.iter().map(|text| (text as _, Type::TEXT)).collect()
}

async fn first_text(client: &Client, sql: &str, parameters: &[&str]) -> Result<Option<String>> {
    let rows = client.query_typed(sql, &as_text(parameters)).await.map_err(failure)?;
    rows.first().map_or(Ok(None), |row| row.try_get(0).map_err(failure))
}

/// The client's and the server's words, neither of which has the password.
fn failure(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        let said = format!("PostgreSQL: {error}{cause}");
        return match tls::is_refusal(&error) {
            true => Error::new(ErrorKind::Refused, said).with_hint(tls::HINT),
            false if cause.ends_with("password missing") => {
                Error::new(ErrorKind::Refused, said).with_hint("Set PGPASSWORD.")
            }
            false => Error::new(ErrorKind::Unavailable, said),
        };
    };
    let kind = match &refusal.code().code()[..2] {
        // The connection, a deadlock, resources, and an operator's intervention.
        "08" | "40" | "53" | "57" => ErrorKind::Unavailable,
        "28" => ErrorKind::Refused,
        _ if *refusal.code() == SqlState::INSUFFICIENT_PRIVILEGE => ErrorKind::Refused,
        _ => ErrorKind::Invalid,
    };
    let details = refusal.detail().into_iter().chain(refusal.where_());
    let details = String::from_iter(details.map(|detail| format!(" ({detail})")));
    let error = Error::new(kind, format!("PostgreSQL: {}{details}", refusal.message()));
    if *refusal.code() == SqlState::UNIQUE_VIOLATION { repeated_key(error) } else { error }
}
