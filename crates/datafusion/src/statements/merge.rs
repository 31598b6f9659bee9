//! `MERGE [WITH SCHEMA EVOLUTION] INTO table USING source ON condition WHEN …`

use prodelta::{Clause, Error, Result, Schema};

use super::create::storable;
use super::cursor::Cursor;
use super::rows::{Assignment, Target};
use crate::DeltaProvider;
use crate::lowering::{Lowering, Side};

pub(super) struct Merge<'a> {
    evolves_schema: bool,
    /// A table or a subquery, with its alias.
    source: String,
    on: &'a str,
    clauses: Vec<When<'a>>,
}

struct When<'a> {
    rows: Rows,
    condition: Option<&'a str>,
    action: Action<'a>,
}

#[derive(Clone, Copy)]
enum Rows {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

enum Action<'a> {
    Delete,
    UpdateAll,
    InsertAll,
    Update(Vec<Assignment<'a>>),
    /// Without a list of columns, the values fill all of the table's.
    Insert {
        columns: Option<Vec<Vec<String>>>,
        values: Vec<&'a str>,
    },
}

impl<'a> Merge<'a> {
    /// Starts after the target.
    pub(super) fn parse(cursor: &mut Cursor<'a>, evolves_schema: bool) -> Result<Self> {
        cursor.require("USING")?;
        let source = match cursor.sees("(") {
            // A subquery needs a name, so that its columns can be told from the table's.
            true => {
                let (_, query) = cursor.spanning(|it| it.list(|it| it.until("a query", &[])))?;
                let alias =
                    if cursor.sees("ON") { "AS source" } else { cursor.until("ON", &["ON"])? };
                format!("{query} {alias}")
            }
            false => cursor.until("a table or a subquery", &["ON"])?.to_owned(),
        };
        cursor.require("ON")?;
        let (on, mut clauses) = (cursor.until("a condition", &["WHEN"])?, Vec::new());
        while clauses.is_empty() || !cursor.is_at_end() {
            clauses.push(When::parse(cursor)?);
        }
        Ok(Self { evolves_schema, source, on, clauses })
    }

    pub(super) async fn lower(
        &self,
        name: &Target<'_>,
        target: &DeltaProvider,
        lowering: &mut Lowering<'_, '_>,
    ) -> Result<prodelta::Merge> {
        let sides = [
            lowering.side(name.sql, Some("t")).await?,
            lowering.side(&self.source, Some("s")).await?,
        ];
        let on = lowering.condition(self.on, &sides).await?;
        let source = lowering.run(&storable(sides[1].plan.clone())?).await?;
        let (schema, given) = (target.state().schema(), Schema::for_rows_of(&source.schema())?);
        let mut merge = target.writable()?.merge(source, on);
        if self.evolves_schema {
            merge = merge.merge_schema();
        } else if schema.fields.iter().all(|field| given.field(&field.name).is_some()) {
            // As in Spark, `*` ignores other columns. If one is missing, they may be misspelled.
            let others = given.fields.iter().filter(|field| schema.field(&field.name).is_none());
            merge = merge.except(others.map(|field| &field.name));
        }
        for when in &self.clauses {
            let (sides, add): (_, fn(_, _) -> _) = match when.rows {
                Rows::Matched => (&sides[..], prodelta::Merge::when_matched),
                Rows::NotMatched => (&sides[1..], prodelta::Merge::when_not_matched),
                Rows::NotMatchedBySource => {
                    (&sides[..1], prodelta::Merge::when_not_matched_by_source)
                }
            };
            merge = add(merge, when.lower(name, schema, sides, lowering).await?);
        }
        Ok(merge)
    }
}

impl<'a> When<'a> {
    fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        cursor.require("WHEN")?;
        let rows = if cursor.eat("MATCHED") {
            Rows::Matched
        } else if cursor.eat("NOT MATCHED BY SOURCE") {
            Rows::NotMatchedBySource
        } else if cursor.eat("NOT MATCHED BY TARGET") || cursor.eat("NOT MATCHED") {
            Rows::NotMatched
        } else {
            return Err(cursor.expected("MATCHED or NOT MATCHED"));
        };
        let condition =
            cursor.eat("AND").then(|| cursor.until("a condition", &["THEN"])).transpose()?;
        cursor.require("THEN")?;
        let action = if cursor.eat("DELETE") {
            Action::Delete
        } else if cursor.eat("UPDATE SET *") {
            Action::UpdateAll
        } else if cursor.eat("INSERT *") {
            Action::InsertAll
        } else if cursor.eat("UPDATE") {
            Action::Update(Assignment::parse_all(cursor, &[",", "WHEN"])?)
        } else if cursor.eat("INSERT") {
            let columns = cursor.sees("(").then(|| cursor.list(Cursor::path)).transpose()?;
            cursor.require("VALUES")?;
            Action::Insert { columns, values: cursor.list(|it| it.until("a value", &[","]))? }
        } else {
            return Err(cursor.expected("UPDATE, DELETE or INSERT"));
        };
        Ok(Self { rows, condition, action })
    }

    async fn lower(
        &self,
        target: &Target<'_>,
        schema: &Schema,
        sides: &[Side],
        lowering: &mut Lowering<'_, '_>,
    ) -> Result<Clause> {
        let inserted;
        let (mut clause, sets) = match &self.action {
            Action::Delete => (Clause::delete(), &[][..]),
            Action::UpdateAll => (Clause::update_all(), &[][..]),
            Action::InsertAll => (Clause::insert_all(), &[][..]),
            Action::Update(sets) => (Clause::update(), &sets[..]),
            Action::Insert { columns, values } => {
                let all = || schema.fields.iter().map(|field| vec![field.name.clone()]).collect();
                inserted = paired(columns.clone().unwrap_or_else(all), values)?;
                (Clause::insert(), &inserted[..])
            }
        };
        if let Some(condition) = self.condition {
            clause = clause.when(lowering.condition(condition, sides).await?);
        }
        for set in sets {
            let (column, value) = set.lower(target, schema, sides, lowering).await?;
            clause = clause.set(column, value);
        }
        Ok(clause)
    }
}

fn paired<'a>(columns: Vec<Vec<String>>, values: &[&'a str]) -> Result<Vec<Assignment<'a>>> {
    if columns.len() != values.len() {
        let (columns, values) = (columns.len(), values.len());
        return Err(Error::invalid(format!("INSERT has {values} values for {columns} columns")));
    }
    Ok(columns
        .into_iter()
        .zip(values)
        .map(|(column, value)| Assignment { column, value })
        .collect())
}
