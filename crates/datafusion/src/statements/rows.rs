//! `UPDATE` and `DELETE`, and what they share with `MERGE`.

use prodelta::connector::find_name;
use prodelta::{Expr, Literal, Outcome, Result, Schema, Update, lit};

use super::cursor::{Cursor, column_path};
use super::merge::Merge;
use crate::catalog::Name;
use crate::lowering::{Lowering, Side};
use crate::planner::Planner;
use crate::{Answer, DeltaProvider};

/// A statement that changes rows.
pub(super) struct Change<'a> {
    with: &'a str,
    pub(super) target: Target<'a>,
    kind: Kind<'a>,
}

enum Kind<'a> {
    Update { sets: Vec<Assignment<'a>>, filter: Option<&'a str> },
    Delete { filter: Option<&'a str> },
    Merge(Merge<'a>),
}

pub(super) struct Target<'a> {
    pub(super) name: Name,
    alias: Option<String>,
    /// The name and the alias.
    pub(super) sql: &'a str,
}

pub(super) struct Assignment<'a> {
    pub(super) column: Vec<String>,
    pub(super) value: &'a str,
}

impl<'a> Change<'a> {
    /// `None` if it is another kind of statement.
    pub(super) fn parse(mut cursor: Cursor<'a>) -> Result<Option<Self>> {
        let cursor = &mut cursor;
        let starts = ["UPDATE", "DELETE FROM", "MERGE INTO", "MERGE WITH", "SELECT", "INSERT"];
        let with = if cursor.sees("WITH") { cursor.until("a query", &starts)? } else { "" };
        let filter = |cursor: &mut Cursor<'a>| {
            cursor.eat("WHERE").then(|| cursor.until("a condition", &[])).transpose()
        };
        let (target, kind) = if cursor.eat("UPDATE") {
            let target = Target::parse(cursor, &["SET"])?;
            let sets = Assignment::parse_all(cursor, &[",", "WHERE", "FROM"])?;
            refuse_join(cursor, "FROM")?;
            (target, Kind::Update { sets, filter: filter(cursor)? })
        } else if cursor.eat("DELETE") {
            cursor.require("FROM")?;
            let target = Target::parse(cursor, &["WHERE", "USING"])?;
            refuse_join(cursor, "USING")?;
            (target, Kind::Delete { filter: filter(cursor)? })
        } else if cursor.eat("TRUNCATE") {
            cursor.eat("TABLE");
            (Target::parse(cursor, &["PARTITION"])?, Kind::Delete { filter: None })
        } else if cursor.eat("MERGE") {
            let evolves_schema = cursor.eat("WITH SCHEMA EVOLUTION");
            cursor.require("INTO")?;
            (Target::parse(cursor, &["USING"])?, Kind::Merge(Merge::parse(cursor, evolves_schema)?))
        } else {
            return Ok(None);
        };
        cursor.end().map(|()| Some(Self { with, target, kind }))
    }

    pub(super) async fn run(
        &self,
        target: &DeltaProvider,
        planner: &mut Planner<'_>,
    ) -> Result<Answer> {
        let (table, state) = (target.writable()?, target.state());
        let lowering = &mut Lowering::new(planner, self.with, state.clone());
        let (outcome, metrics): (Outcome, &[&str]) = match &self.kind {
            Kind::Update { sets, filter } => {
                let sides = [lowering.side(self.target.sql, None).await?];
                let mut update = table.update().based_on(state);
                if let Some(filter) = filter {
                    update = update.filter(lowering.filter(filter, &sides).await?);
                }
                for set in sets {
                    let (column, value) =
                        set.lower(&self.target, state.schema(), &sides, lowering).await?;
                    update = update.set(column, value);
                }
                (lowering.rows_read().fold(update, Update::depends_on).await?, &["numUpdatedRows"])
            }
            Kind::Delete { filter } => {
                let sides = [lowering.side(self.target.sql, None).await?];
                let delete = table.delete(lowering.filter(filter.unwrap_or("true"), &sides).await?);
                let delete = lowering.rows_read().fold(delete, prodelta::Delete::depends_on);
                (delete.based_on(state).await?, &["numDeletedRows"])
            }
            Kind::Merge(merge) => {
                let merge = merge.lower(&self.target, target, lowering).await?;
                let merge = lowering.rows_read().fold(merge, prodelta::Merge::depends_on);
                let metrics =
                    &["numTargetRowsInserted", "numTargetRowsUpdated", "numTargetRowsDeleted"];
                (merge.based_on(state).await?, metrics)
            }
        };
        let count = metrics.iter().filter_map(|name| outcome.metrics.get(*name)).sum();
        planner.number("count", count, Some(outcome))
    }
}

fn refuse_join(cursor: &Cursor<'_>, keyword: &str) -> Result<()> {
    match cursor.sees(keyword) {
        true => Err(cursor.expected("WHERE").with_hint("To join, use MERGE or a subquery.")),
        false => Ok(()),
    }
}

impl<'a> Target<'a> {
    /// A table, and perhaps its alias, before one of the keywords `next`.
    fn parse(cursor: &mut Cursor<'a>, next: &[&str]) -> Result<Self> {
        let ((name, alias), sql) = cursor.spanning(|cursor| {
            let name = cursor.table()?;
            let is_over = cursor.is_at_end() || next.iter().any(|keyword| cursor.sees(keyword));
            let has_alias = cursor.eat("AS") || !is_over;
            Ok((name, has_alias.then(|| cursor.name()).transpose()?))
        })?;
        Ok(Self { name, alias, sql })
    }
}

impl<'a> Assignment<'a> {
    /// `SET a = value, …`, in which `stops` end a value.
    pub(super) fn parse_all(cursor: &mut Cursor<'a>, stops: &[&str]) -> Result<Vec<Self>> {
        cursor.require("SET")?;
        cursor.separated(",", |cursor| {
            let column = cursor.path()?;
            cursor.require("=")?;
            Ok(Self { column, value: cursor.until("a value", stops)? })
        })
    }

    /// The column and its value, as the library takes them.
    pub(super) async fn lower(
        &self,
        target: &Target<'_>,
        schema: &Schema,
        sides: &[Side],
        lowering: &mut Lowering<'_, '_>,
    ) -> Result<(String, Expr)> {
        let table = target.alias.as_deref().unwrap_or(target.name.as_str());
        let path = match self.column.as_slice() {
            [first, rest @ ..]
                if !rest.is_empty() && find_name([table].into_iter(), first).is_some() =>
            {
                rest
            }
            whole => whole,
        };
        let value = match self.value.eq_ignore_ascii_case("DEFAULT") {
            true => {
                let default = schema.resolve(path)?.last().and_then(|field| field.default_sql());
                default.map_or(lit(Literal::null()), Expr::from)
            }
            false => lowering.value(self.value, sides).await?,
        };
        Ok((column_path(path), value))
    }
}
