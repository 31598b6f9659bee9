//! What the names in an expression can refer to.

use arrow::datatypes::{Fields, Schema};
use prodelta_log::schema::{DataType, find_name, unknown_column};
use prodelta_log::{Error, Result};

use crate::BoundExpr;

/// The columns of one or more tables, numbered across the tables in order.
#[derive(Debug, Clone)]
pub struct Scope {
    tables: Vec<Table>,
    now_micros: Option<i64>,
}

#[derive(Debug, Clone)]
struct Table {
    alias: Option<String>,
    fields: Fields,
    first_column: usize,
}

impl Table {
    fn column(&self, name: &str) -> Option<Result<BoundExpr>> {
        let index = find_name(self.fields.iter().map(|field| field.name().as_str()), name)?;
        let data_type = DataType::from_arrow(self.fields[index].data_type());
        Some(data_type.map(|t| BoundExpr::column(self.first_column + index, t.to_arrow())))
    }

    fn full_name(&self, column: &str) -> String {
        self.alias.as_ref().map_or_else(|| column.to_owned(), |alias| format!("{alias}.{column}"))
    }
}

impl Scope {
    /// The columns of one table.
    pub fn new(schema: &Schema) -> Self {
        let table = Table { alias: None, fields: schema.fields().clone(), first_column: 0 };
        Self { tables: vec![table], now_micros: None }
    }

    /// Tables with aliases. A column is `alias.name`, or just `name` if only one table has it.
    pub fn qualified(tables: &[(&str, &Schema)]) -> Self {
        let mut next_column = 0;
        let tables = tables.iter().map(|(alias, schema)| {
            let first_column = next_column;
            next_column += schema.fields().len();
            Table {
                alias: Some((*alias).to_owned()),
                fields: schema.fields().clone(),
                first_column,
            }
        });
        Self { tables: tables.collect(), now_micros: None }
    }

    /// Fixes the value of `current_timestamp()`, which is refused without it.
    #[must_use]
    pub fn with_now(self, micros: i64) -> Self {
        Self { now_micros: Some(micros), ..self }
    }

    /// The columns of the table `alias` alone, which keep their numbers.
    #[must_use]
    pub fn only(&self, alias: &str) -> Self {
        let tables = self.tables.iter().filter(|table| table.alias.as_deref() == Some(alias));
        Self { tables: tables.cloned().collect(), ..*self }
    }

    pub(crate) fn now_micros(&self) -> Option<i64> {
        self.now_micros
    }

    /// The column called `name`, if any table has one.
    pub(crate) fn column(&self, name: &str) -> Option<Result<BoundExpr>> {
        let mut found = self.tables.iter().filter_map(|table| Some((table, table.column(name)?)));
        let (first, column) = found.next()?;
        let Some((second, _)) = found.next() else { return Some(column) };
        let hint = format!("Write `{}` or `{}`.", first.full_name(name), second.full_name(name));
        let error = Error::invalid(format!("column `{name}` is ambiguous"));
        Some(Err(error.with_column(name).with_hint(hint)))
    }

    /// The column `alias.name`, or nothing if `alias` should be read as a column instead.
    pub(crate) fn qualified_column(&self, alias: &str, name: &str) -> Option<Result<BoundExpr>> {
        let aliases = self.tables.iter().map_while(|table| table.alias.as_deref());
        let table = &self.tables[find_name(aliases, alias)?];
        table.column(name).or_else(|| {
            self.column(alias).is_none().then(|| Err(self.unknown(&table.full_name(name))))
        })
    }

    pub(crate) fn unknown(&self, name: &str) -> Error {
        let known: Vec<String> = (self.tables.iter())
            .flat_map(|table| table.fields.iter().map(|field| table.full_name(field.name())))
            .collect();
        unknown_column(name, known.iter().map(String::as_str))
    }
}
