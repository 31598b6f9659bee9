//! What the names in an expression can refer to.

use std::sync::Arc;

use arrow::datatypes::{Field, Fields, Schema};
use prodelta_core::schema::{DataType, NameIndex, find_name, keys, unknown_column};
use prodelta_core::{Error, Result};

use crate::types::struct_fields;
use crate::{BoundExpr, Padding, parse_column_path};

/// The columns of one or more tables, numbered across the tables in order.
///
/// A `char(n)` is known by its field's [mark](Padding::mark).
#[derive(Debug, Clone, Default)]
pub struct Scope {
    tables: Vec<Table>,
    now_micros: Option<i64>,
    is_stored: bool,
    /// What `_0`, `_1` and so on stand for in a template.
    operands: Vec<BoundExpr>,
}

#[derive(Debug, Clone)]
struct Table {
    alias: Option<String>,
    fields: Fields,
    names: Arc<NameIndex>,
    first_column: usize,
}

/// Fails if `field` is [marked](crate::schema_with_padding) as having a collation. We compare text
/// by its bytes, which would give other answers than Spark does.
pub fn check_comparable(field: &Field) -> Result<()> {
    if !field.metadata().contains_key(keys::COLLATIONS) {
        return Ok(());
    }
    Err(Error::unsupported(format!("column `{}` has a collation", field.name()))
        .with_column(field.name())
        .with_hint("It can be read and written, but not compared or used in an expression."))
}

impl Table {
    fn new(alias: Option<&str>, schema: &Schema, first_column: usize) -> Self {
        let names = Arc::new(NameIndex::new(schema.fields().iter().map(|field| field.name())));
        Self {
            alias: alias.map(str::to_owned),
            fields: schema.fields().clone(),
            names,
            first_column,
        }
    }

    fn column(&self, name: &str) -> Option<Result<BoundExpr>> {
        let index = self.names.find(name)?;
        let field = &self.fields[index];
        let data_type =
            check_comparable(field).and_then(|()| DataType::from_arrow(field.data_type()));
        let (number, padding) = (self.first_column + index, Padding::of_marked(field));
        Some(data_type.map(|t| BoundExpr::operand(number, t.to_arrow(), padding.as_ref())))
    }

    /// Whether `path` leads to a column or to a field within one, with or without the alias.
    fn has_path(&self, path: &[String]) -> bool {
        let leads = |path: &[String]| {
            let end = path.iter().try_fold(Some(&self.fields), |fields, name| {
                let fields = fields?;
                let at = find_name(fields.iter().map(|field| field.name().as_str()), name)?;
                Some(struct_fields(fields[at].data_type()))
            });
            end.is_some()
        };
        let is_alias = |name: &str| find_name(self.alias.as_deref().into_iter(), name).is_some();
        leads(path) || (path.len() > 1 && is_alias(&path[0]) && leads(&path[1..]))
    }

    fn full_name(&self, column: &str) -> String {
        self.alias.as_ref().map_or_else(|| column.to_owned(), |alias| format!("{alias}.{column}"))
    }
}

impl Scope {
    /// The columns of one table.
    pub fn new(schema: &Schema) -> Self {
        Self { tables: vec![Table::new(None, schema, 0)], ..Self::default() }
    }

    /// Tables with aliases. A column is `alias.name`, or just `name` if only one table has it.
    pub fn qualified(tables: &[(&str, &Schema)]) -> Self {
        let mut next_column = 0;
        let tables = tables.iter().map(|(alias, schema)| {
            let first_column = next_column;
            next_column += schema.fields().len();
            Table::new(Some(alias), schema, first_column)
        });
        Self { tables: tables.collect(), ..Self::default() }
    }

    pub(crate) fn of_operands(operands: Vec<BoundExpr>) -> Self {
        Self { operands, ..Self::default() }
    }

    /// Makes double quotes a string even if they spell a column's name. This is for expressions
    /// stored in a table's metadata, such as constraints.
    #[must_use]
    pub fn stored(self) -> Self {
        Self { is_stored: true, ..self }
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
        Self { tables: tables.cloned().collect(), ..self.clone() }
    }

    pub(crate) fn now_micros(&self) -> Option<i64> {
        self.now_micros
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.is_stored
    }

    /// Whether `text` is the name of a column, or a path such as `t.address.city`.
    pub(crate) fn spells_column(&self, text: &str) -> bool {
        let split = Vec::from_iter(text.split('.').map(str::to_owned));
        let paths = [vec![text.to_owned()], split].into_iter().chain(parse_column_path(text).ok());
        paths.into_iter().any(|path| self.tables.iter().any(|table| table.has_path(&path)))
    }

    /// The column called `name`, if any table has one.
    pub(crate) fn column(&self, name: &str) -> Option<Result<BoundExpr>> {
        let number = name.strip_prefix('_').and_then(|digits| digits.parse::<usize>().ok());
        if let Some(operand) = number.and_then(|number| self.operands.get(number)) {
            return Some(Ok(operand.clone()));
        }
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
