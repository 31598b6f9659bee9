//! The columns that can be read from a table: its own, and those that describe a row.

use std::borrow::Cow;

use arrow::datatypes::Schema as ArrowSchema;
use prodelta_core::{DataType, Error, Field, Result, Schema};
use prodelta_expr::{BoundExpr, Expr, Scope, schema_with_padding};
use prodelta_log::configuration::{TableConfiguration, property};

/// What we call a row's stable ID.
pub const ROW_ID: &str = "_row_id";
/// What we call the version that last changed a row.
pub const ROW_VERSION: &str = "_row_commit_version";
/// What we call a row's position in its file.
pub const POSITION: &str = "_position";
/// The `baseRowId` of a file that an open transaction has written. Its new rows get their IDs with
/// the commit, and have null until then. It never reaches the log.
pub const UNCOMMITTED: i64 = i64::MIN;

/// A column of a read.
#[derive(Debug, Clone, PartialEq)]
pub enum ReadColumn {
    /// The table's column at this position in its schema.
    Table(usize),
    /// The stable row ID.
    RowId,
    /// The version of the commit that last changed the row.
    RowVersion,
    /// The row's position in its file.
    Position,
    /// A column that the schema lacks, found by its physical name: `_change_type` in a `cdc` file,
    /// or a dropped column. It is null in a file without it.
    Stored(Field),
}

impl ReadColumn {
    /// The column at `index` of [`filter_schema`].
    pub fn of_filter(config: &TableConfiguration, index: usize) -> Self {
        match index.checked_sub(config.schema().fields.len()) {
            None => Self::Table(index),
            Some(0) => Self::RowId,
            Some(_) => Self::RowVersion,
        }
    }

    /// Its name and type.
    pub fn field<'a>(&'a self, config: &'a TableConfiguration) -> Cow<'a, Field> {
        let long = |name| Cow::Owned(Field::new(name, DataType::Long));
        match self {
            Self::Table(index) => Cow::Borrowed(&config.schema().fields[*index]),
            Self::Stored(field) => Cow::Borrowed(field),
            Self::RowId => long(ROW_ID),
            Self::RowVersion => long(ROW_VERSION),
            Self::Position => long(POSITION),
        }
    }
}

/// Fails unless the table's rows have IDs that can be shown under our names.
pub fn require_row_ids(config: &TableConfiguration) -> Result<()> {
    if !config.tracks_rows() {
        return Err(Error::invalid("the table has no row IDs")
            .with_hint(format!("Set the table property {}=true first.", property::ROW_TRACKING)));
    }
    match [ROW_ID, ROW_VERSION].into_iter().find(|name| config.schema().field(name).is_some()) {
        Some(name) => Err(Error::invalid(format!("the table has a column `{name}` of its own"))
            .with_column(name)
            .with_hint("Rename it to read row IDs.")),
        None => Ok(()),
    }
}

/// What a filter may use: the table's columns, then the row's ID and commit version if it has them.
pub fn filter_schema(config: &TableConfiguration) -> ArrowSchema {
    let ours = [ReadColumn::RowId, ReadColumn::RowVersion].map(|c| c.field(config).into_owned());
    let ours = ours.into_iter().filter(|_| require_row_ids(config).is_ok());
    schema_with_padding(&Schema::new(config.schema().fields.iter().cloned().chain(ours)))
}

/// Binds a predicate to [`filter_schema`].
pub fn bind_filter(
    config: &TableConfiguration,
    predicate: &Expr,
    now_ms: i64,
) -> Result<BoundExpr> {
    let scope = Scope::new(&filter_schema(config)).with_now(now_ms.saturating_mul(1000));
    predicate.bind_predicate(&scope)
}
