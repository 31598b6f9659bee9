//! A Delta table beside an empty database.

use std::env;

use prodelta::connector::Cells;
use prodelta::{Input, Table};
use prodelta_sync::{DatabaseSync, Synced};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tempfile::TempDir;
use tokio_postgres::{NoTls, SimpleQueryMessage};

pub(crate) struct Site {
    pub(crate) folder: TempDir,
    pub(crate) table: Table,
    pub(crate) url: String,
    /// The name of the database in PostgreSQL.
    database: Option<String>,
}

impl Site {
    pub(crate) fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite://{}", folder.path().join("copy.db").display());
        Self { table: Table::new(folder.path().join("t")).unwrap(), folder, url, database: None }
    }

    pub(crate) async fn postgres(database: &str) -> Self {
        in_postgres("postgres", &format!("DROP DATABASE IF EXISTS {database}")).await;
        in_postgres("postgres", &format!("CREATE DATABASE {database}")).await;
        let url = format!("{}/{database}", env::var("PRODELTA_TEST_POSTGRES").unwrap());
        Self { url, database: Some(database.to_owned()), ..Self::sqlite() }
    }

    pub(crate) fn is_postgres(&self) -> bool {
        self.database.is_some()
    }

    pub(crate) async fn append(&self, rows: &[&str]) {
        self.table.append(Input::from_json(rows)).merge_schema().await.unwrap();
    }

    pub(crate) fn sync(&self, into: &str) -> DatabaseSync {
        DatabaseSync::new(&self.table, &self.url, into).unwrap()
    }

    /// The rows of a statement, sorted, with `|` between their values.
    pub(crate) async fn run(&self, sql: &str) -> Vec<String> {
        let mut rows = match &self.database {
            Some(database) => in_postgres(database, sql).await,
            None => in_sqlite(&self.url["sqlite://".len()..], sql),
        };
        rows.sort();
        rows
    }

    /// Syncs `copy`, and asserts that it then has the table's columns and rows.
    pub(crate) async fn synced(&self, copy: &str, key: &[&str]) -> Synced {
        let mut sync = self.sync(copy);
        if !key.is_empty() {
            sync = sync.key(key.iter().copied());
        }
        let synced = sync.catch_up().await.unwrap();
        let (state, mut expected) = (self.table.snapshot().await.unwrap(), Vec::new());
        for batch in state.scan().stream().await.unwrap().into_batches().await.unwrap() {
            let cells = Cells::of_batch(&batch).unwrap();
            let row =
                |row| Vec::from_iter(cells.iter().map(|it| it.display(row).unwrap())).join("|");
            expected.extend((0..batch.num_rows()).map(row));
        }
        expected.sort();
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let names = Vec::from_iter(
            state.schema().fields.iter().map(|it| format!("t.{}", quoted(&it.name))),
        );
        let from = format!("FROM {} AS t", quoted(copy));
        assert_eq!(self.run(&format!("SELECT {} {from}", names.join(", "))).await, expected);
        let width = |row: &String| row.matches('|').count();
        assert_eq!(
            self.run(&format!("SELECT * {from}")).await.first().map(width),
            expected.first().map(width)
        );
        assert_eq!(synced.version, state.version());
        synced
    }
}

async fn in_postgres(database: &str, sql: &str) -> Vec<String> {
    let server = env::var("PRODELTA_TEST_POSTGRES_ADMIN").unwrap();
    let (client, connection) =
        tokio_postgres::connect(&format!("{server}/{database}"), NoTls).await.unwrap();
    tokio::spawn(connection);
    let rows = client.simple_query(sql).await.unwrap().into_iter().filter_map(|message| {
        let SimpleQueryMessage::Row(row) = message else { return None };
        Some(Vec::from_iter((0..row.len()).map(|at| row.get(at).unwrap_or("NULL"))).join("|"))
    });
    rows.collect()
}

fn in_sqlite(path: &str, sql: &str) -> Vec<String> {
    let connection = Connection::open(path).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    let width = statement.column_count();
    let rows = statement.query_map([], |row| {
        let values = (0..width).map(|at| match row.get_ref_unwrap(at) {
            ValueRef::Null => "NULL".to_owned(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
            ValueRef::Blob(bytes) => format!("{bytes:?}"),
        });
        Ok(Vec::from_iter(values).join("|"))
    });
    rows.unwrap().map(Result::unwrap).collect()
}
