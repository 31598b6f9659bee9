//! What a round needs of a database, and the little in which their SQL differs.

use std::path::PathBuf;

use async_trait::async_trait;
use prodelta::{DataType, Error, Result, RowStream, Runtime};

use crate::{postgres, sqlite};

/// The table with a [record](crate::record) for each copy, in the copies' own schema.
pub(crate) const RECORDS: &str = "_prodelta_sync";
/// The name of a constraint that always holds. It marks a table as one that a sync has made.
pub(crate) const MARK: &str = "made_by_prodelta_sync";

#[derive(Debug)]
pub(crate) enum Address {
    Postgres(Box<postgres::Server>),
    Sqlite(PathBuf),
}

impl Address {
    /// No error quotes `url`, which may have a password.
    pub(crate) fn parse(url: &str) -> Result<Self> {
        match url.split_once("://") {
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self::Postgres(Box::new(postgres::Server::parse(url)?)))
            }
            Some(("sqlite", path)) if !path.is_empty() => {
                Ok(Self::Sqlite(std::path::absolute(path)?))
            }
            _ => Err(Error::invalid("the database's URL is of no known kind")
                .with_hint("Write postgres://USER@HOST/DATABASE or sqlite://PATH.")),
        }
    }

    /// Connects, and begins a transaction beside which no other can sync the table `into`.
    pub(crate) async fn begin(&self, into: &str, runtime: &Runtime) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Postgres(server) => {
                Box::new(postgres::Postgres::begin(server, into, runtime).await?)
            }
            Self::Sqlite(path) => Box::new(sqlite::Sqlite::begin(path, into).await?),
        })
    }
}

/// What stands under the copy's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occupant {
    Nothing,
    /// A table with our [`MARK`].
    Copy,
    Other,
}

/// The tables of a round, as a statement spells them.
#[derive(Debug)]
pub(crate) struct Names {
    pub(crate) schema: String,
    pub(crate) copy: String,
    pub(crate) records: String,
    /// A temporary table.
    pub(crate) staged: &'static str,
    /// The copy's own name, under which its record is kept.
    pub(crate) entry: String,
}

/// An open transaction on one copy. Dropping it rolls it back.
#[async_trait]
pub(crate) trait Database: Dialect + Send + Sync {
    fn names(&self) -> &Names;

    async fn occupant(&self) -> Result<Occupant>;

    /// Whether a foreign key would pass the deletion of a row of the copy on to another table.
    async fn cascades(&self) -> Result<bool>;

    /// Runs a statement with the parameters `$1` and so on, and counts the rows that it changed.
    async fn execute(&self, sql: &str, parameters: &[&str]) -> Result<u64>;

    /// The first value of a query's first row, which is text.
    async fn query(&self, sql: &str, parameters: &[&str]) -> Result<Option<String>>;

    /// Adds `rows` to the quoted `table`, into the quoted `columns`, and counts them.
    async fn load(&self, table: &str, columns: &[String], rows: RowStream) -> Result<u64>;
}

pub(crate) trait Dialect {
    /// Fails if the database could not keep a table's or a column's `name` as it is.
    fn check_name(&self, name: &str) -> Result<()>;

    /// The column type for values of `data_type`, if there is one.
    fn column_type(&self, data_type: &DataType) -> Option<String>;

    /// Whether `ALTER TABLE` can change a column's type.
    fn retypes_columns(&self) -> bool;

    /// The statement that removes all rows of the quoted `table`.
    fn truncate(&self, table: &str) -> String;

    /// The pseudo-column that locates a row, in a table with these `columns`.
    fn row_address(&self, columns: &[&str]) -> Result<&'static str>;

    /// A condition that two lists of values are equal, nulls too, by which the database can join.
    fn null_safe_equal(&self, left: &str, right: &str) -> String;
}

/// `name` as an identifier. Both databases read it so.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Fails for a name that no database takes.
pub(crate) fn check_any_name(name: &str) -> Result<()> {
    match name.is_empty() || name.contains('\0') {
        true => Err(Error::invalid(format!("a database cannot have the name {name:?}"))),
        false => Ok(()),
    }
}

/// Explains the refusal of a row by a unique index.
pub(crate) fn repeated_key(error: Error) -> Error {
    error.prefixed("the key, or a unique index of your own, has a value twice").with_hint(
        "A key must not repeat in the Delta table. An index of your own is checked row by row, so \
         it can also refuse values that only move between rows.",
    )
}
