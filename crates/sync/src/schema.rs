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

    fn keeps_key(&self) -> bool {
        let new_key = (0..self.new.columns.len()).filter(|&at| self.new.columns[at].is_key);
        self.old_key().is_some_and(|mut old_key| {
            old_key.sort_unstable();
            old_key.into_iter().eq(new_key)
        })
    }

    /// Why the stored values would be wrong after [`Self::alter`], if they would.
    pub(crate) fn reason_to_reload(&self, database: &dyn Database) -> Result<Option<String>> {
        if !self.keeps_key() {
            return Ok(Some("the key changed".to_owned()));
        }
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
            let is_converted = database.retypes_columns()
                || (column_type(old, database)? == column_type(new, database)?
                    && is_spelled_alike(&from, &to));
            if from != to && !(from.widens_to(&to) && is_converted) {
                return Ok(Some(format!("the type of column `{}` changed", new.name)));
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
            if column_type(old, database)? == wanted {
                continue;
            }
            if database.retypes_columns() {
                let value = if is_empty { "NULL" } else { &name };
                clauses.push(format!("ALTER COLUMN {name} TYPE {wanted} USING {value}::{wanted}"));
            } else {
                clauses.push(format!("RENAME COLUMN {name} TO {}", aside(0)));
                clauses.push(format!("ADD COLUMN {name} {wanted}"));
                clauses.push(format!("DROP COLUMN {}", aside(0)));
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

/// Creates the copy, without the index of its key.
pub(crate) async fn create(record: &Record, database: &dyn Database) -> Result<()> {
    let columns = record.columns.iter().map(|column| definition(column, database));
    let (copy, columns) = (&database.names().copy, columns.collect::<Result<Vec<_>>>()?.join(", "));
    let create = format!("CREATE TABLE {copy} ({columns}, CONSTRAINT {MARK} CHECK (1 = 1))");
    database.execute(&create, &[]).await.map(drop)
}

/// Indexes the key, if there is one. It is no primary key, as a Delta table's may hold nulls.
pub(crate) async fn create_index(record: &Record, database: &dyn Database) -> Result<()> {
    let key = Vec::from_iter(record.key().map(|column| quoted(&column.name))).join(", ");
    if !key.is_empty() {
        let (index, copy) = (quoted(&record.key_index), &database.names().copy);
        database.execute(&format!("CREATE UNIQUE INDEX {index} ON {copy} ({key})"), &[]).await?;
    }
    Ok(())
}

/// Removes the copy's rows, and the index of its key, which is built faster after a load.
pub(crate) async fn empty(record: &Record, database: &dyn Database) -> Result<()> {
    let (names, index) = (database.names(), quoted(&record.key_index));
    database.execute(&database.truncate(&names.copy), &[]).await?;
    database.execute(&format!("DROP INDEX IF EXISTS {}.{index}", names.schema), &[]).await.map(drop)
}
