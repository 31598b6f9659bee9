//! Giving the copy the table's columns.

use prodelta::connector::find_name;
use prodelta::{DataType, Error, Result};

use crate::database::{Database, MARK, quoted};
use crate::record::{CopiedColumn, Record};

/// How the columns of a copy become those of a later state.
pub(crate) struct Evolution<'a> {
    old: &'a Record,
    new: &'a Record,
    /// For each new column, the old one that becomes it.
    sources: Vec<Option<&'a CopiedColumn>>,
}

impl<'a> Evolution<'a> {
    /// A column continues the one with its physical name, or else a leftover one with its name.
    pub(crate) fn new(old: &'a Record, new: &'a Record) -> Self {
        let stored_as = |column: &CopiedColumn, among: &'a Record| {
            let names = among.columns.iter().map(|it| it.physical_name.as_str());
            find_name(names, &column.physical_name).map(|at| &among.columns[at])
        };
        let sources = new.columns.iter().map(|column| {
            let is_leftover =
                |it: &&CopiedColumn| it.name == column.name && stored_as(it, new).is_none();
            stored_as(column, old).or_else(|| old.columns.iter().find(is_leftover))
        });
        Self { old, new, sources: sources.collect() }
    }

    fn pairs(&self) -> impl Iterator<Item = (&'a CopiedColumn, &'a CopiedColumn)> + use<'a, '_> {
        self.sources.iter().zip(&self.new.columns).filter_map(|(old, new)| Some(((*old)?, new)))
    }

    fn dropped(&self) -> impl Iterator<Item = &'a CopiedColumn> + use<'a, '_> {
        self.old.columns.iter().filter(|old| !self.sources.contains(&Some(old)))
    }

    /// The positions of the new columns that continue the old key, if all of it is left.
    pub(crate) fn old_key(&self) -> Option<Vec<usize>> {
        self.old.key().map(|old| self.sources.iter().position(|it| *it == Some(old))).collect()
    }

    /// Why the table must be dropped and made anew, if it must.
    pub(crate) fn reason_to_rebuild(&self, database: &dyn Database) -> Result<Option<String>> {
        let keeps_key = self.pairs().all(|(old, new)| old.is_key == new.is_key)
            && self.pairs().filter(|(old, _)| old.is_key).count() == self.old.key().count()
            && self.old.key().count() == self.new.key().count();
        if !keeps_key {
            return Ok(Some("the key changed".to_owned()));
        }
        for (old, new) in self.pairs().filter(|_| !database.alters_freely()) {
            if column_type(old, database)? != column_type(new, database)? {
                return Ok(Some(retyped(new)));
            }
        }
        Ok(None)
    }

    /// Why the stored values would be wrong after [`Self::alter`], if they would.
    pub(crate) fn reason_to_reload(&self, database: &dyn Database) -> Result<Option<String>> {
        // A feed may match such columns by name, and would then not give their values again.
        let is_added = self.sources.contains(&None) && self.dropped().next().is_some();
        let is_moved = |(old, new): (&CopiedColumn, &CopiedColumn)| {
            old.physical_name.to_lowercase() != new.physical_name.to_lowercase()
        };
        if is_added
            || self.pairs().any(is_moved)
            || self.old.column_mapping != self.new.column_mapping
        {
            return Ok(Some("columns were replaced".to_owned()));
        }
        for (old, new) in self.pairs() {
            let (from, to) = (old.data_type()?, new.data_type()?);
            let is_converted = database.alters_freely() || is_spelled_alike(&from, &to);
            if from != to && !(from.widens_to(&to) && is_converted) {
                return Ok(Some(retyped(new)));
            }
        }
        Ok(None)
    }

    /// Alters the copy. If it `is_empty`, a column can take any type.
    pub(crate) async fn alter(&self, database: &dyn Database, is_empty: bool) -> Result<()> {
        // Columns step aside first, as another may take their name.
        let renamed = Vec::from_iter(self.pairs().filter(|(old, new)| old.name != new.name));
        let leaving = renamed.iter().map(|(old, _)| *old).chain(self.dropped());
        let aside = |number: usize| format!("_prodelta_{number}");
        let (mut clauses, mut count) = (Vec::new(), 0);
        for old in leaving {
            clauses.push(format!("RENAME COLUMN {} TO {}", quoted(&old.name), aside(count)));
            count += 1;
        }
        for (number, (_, new)) in renamed.iter().enumerate() {
            clauses.push(format!("RENAME COLUMN {} TO {}", aside(number), quoted(&new.name)));
        }
        for (_, new) in self.sources.iter().zip(&self.new.columns).filter(|(old, _)| old.is_none())
        {
            clauses.push(format!("ADD COLUMN {}", definition(new, database)?));
        }
        clauses
            .extend((renamed.len()..count).map(|number| format!("DROP COLUMN {}", aside(number))));
        for (old, new) in self.pairs() {
            let (name, wanted) = (quoted(&new.name), column_type(new, database)?);
            if column_type(old, database)? != wanted {
                let value = if is_empty { "NULL" } else { &name };
                clauses.push(format!("ALTER COLUMN {name} TYPE {wanted} USING {value}::{wanted}"));
            }
        }
        for clause in clauses {
            database
                .execute(&format!("ALTER TABLE {} {clause}", database.names().copy), &[])
                .await?;
        }
        Ok(())
    }
}

fn retyped(column: &CopiedColumn) -> String {
    format!("the type of column `{}` changed", column.name)
}

/// Whether SQLite holds a value of the type `from` just as it does the same value of the wider `to`.
fn is_spelled_alike(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date, Decimal};
    match (from, to) {
        (Decimal { scale: old, .. }, Decimal { scale: new, .. }) => old == new,
        _ => *from != Date,
    }
}

pub(crate) fn column_type(column: &CopiedColumn, database: &dyn Database) -> Result<String> {
    let data_type = column.data_type()?;
    database.column_type(&data_type).ok_or_else(|| {
        let message = format!("column `{}` is {data_type}, which a database lacks", column.name);
        Error::unsupported(message).with_column(&column.name)
    })
}

fn definition(column: &CopiedColumn, database: &dyn Database) -> Result<String> {
    Ok(format!("{} {}", quoted(&column.name), column_type(column, database)?))
}

/// Creates the copy. It gives the statement that must follow the load, if there is one.
///
/// The key is unique and not primary, as a Delta table's key may hold nulls.
pub(crate) async fn create(record: &Record, database: &dyn Database) -> Result<Option<String>> {
    let (copy, columns) = (&database.names().copy, record.columns.iter());
    let mut parts = columns.map(|it| definition(it, database)).collect::<Result<Vec<_>>>()?;
    parts.push(format!("CONSTRAINT {MARK} CHECK (1 = 1)"));
    let key = Vec::from_iter(record.key().map(|column| quoted(&column.name)));
    let mut unique = (!key.is_empty()).then(|| format!("UNIQUE ({})", key.join(", ")));
    // An index is built faster after the load than during it.
    parts.extend(unique.take_if(|_| !database.alters_freely()));
    database.execute(&format!("CREATE TABLE {copy} ({})", parts.join(", ")), &[]).await?;
    Ok(unique.map(|unique| format!("ALTER TABLE {copy} ADD {unique}")))
}
