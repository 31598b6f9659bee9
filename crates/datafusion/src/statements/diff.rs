//! `DIFF table [KEY (columns)] [WHERE predicate] FROM state TO state`

use datafusion::prelude::SessionContext;
use prodelta::{Diff, Ref, Result};
use prodelta_sql::from_datafusion;

use super::cursor::Cursor;
use crate::Answer;
use crate::catalog::Name;
use crate::feed::{Feed, Request};
use crate::planner::{Planner, parse_time};

struct DiffStatement {
    table: Name,
    key: Option<Vec<String>>,
    /// In Spark SQL.
    filter: Option<String>,
    from: Ref,
    to: Ref,
}

pub(super) async fn run(cursor: &mut Cursor<'_>, planner: &mut Planner<'_>) -> Result<Answer> {
    let DiffStatement { table, key, filter, from, to } =
        DiffStatement::parse(cursor).map_err(|error| {
            error.with_hint(
                "Write DIFF table [KEY (a, b)] [WHERE ...] FROM state TO state, where a state is \
             [BRANCH name] [AT VERSION 7 | AT TIME '2026-03-01'].",
            )
        })?;
    let (table, _) = planner.catalog.table(&table)?;
    let request = |from, to| {
        let diff = key.into_iter().fold(table.diff(from, to), Diff::key);
        Request::Diff(filter.into_iter().fold(diff, Diff::filter))
    };
    let rows = Feed::between(&mut planner.heads, &table, [from, to], request).await?;
    let context = SessionContext::new_with_state(planner.state.clone());
    context.read_table(rows).map(Answer::from).map_err(from_datafusion)
}

impl DiffStatement {
    fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let table = cursor.table()?;
        let key = cursor.eat("KEY").then(|| cursor.list(Cursor::name)).transpose()?;
        let filter = cursor.eat("WHERE").then(|| cursor.filter_until(&["FROM"])).transpose()?;
        let from = cursor.require("FROM").and_then(|()| state(cursor))?;
        let to = cursor.require("TO").and_then(|()| state(cursor))?;
        cursor.end().map(|()| Self { table, key, filter, from, to })
    }
}

fn state(cursor: &mut Cursor<'_>) -> Result<Ref> {
    let is_named = cursor.eat("BRANCH") || cursor.eat("TAG");
    let name = is_named.then(|| cursor.string().or_else(|_| cursor.name())).transpose()?;
    let has_at = cursor.eat("AT");
    let point = if cursor.eat("VERSION") {
        Ref::version(cursor.number()?)
    } else if cursor.eat("TIME") {
        parse_time(&cursor.string()?)?
    } else if has_at || name.is_none() {
        return Err(cursor.expected("BRANCH, VERSION or TIME"));
    } else {
        Ref::latest()
    };
    Ok(point.on(name.unwrap_or("main".to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(sql: &str) -> Result<DiffStatement> {
        DiffStatement::parse(&mut Cursor::new(sql)?)
    }

    fn states(rest: &str) -> Result<String> {
        let statement = parse(&format!("t {rest}"))?;
        Ok(format!("{} {}", statement.from, statement.to))
    }

    #[test]
    fn every_way_to_name_a_state_parses() {
        assert_eq!(states("FROM AT VERSION 1 TO BRANCH b").unwrap(), "main@1 b");
        assert_eq!(states("from tag \"v1.2\" to branch b at version 7").unwrap(), "v1.2 b@7");
        assert_eq!(
            states("FROM TIME '2026-03-01' TO BRANCH b AT TIME '2026-03-02 10:00'").unwrap(),
            "main@2026-03-01T00:00:00.000Z b@2026-03-02T10:00:00.000Z"
        );
        for bad in [
            "",
            "FROM TO",
            "FROM TIME '7' TO VERSION 1",
            "FROM VERSION 1 TO BRANCH b AT",
            "FROM VERSION 1 TO VERSION 2 x",
        ] {
            assert!(states(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_filter_keeps_its_meaning_and_its_own_from() {
        let sql = r#"t WHERE "a b" IS DISTINCT FROM 'c\\' FROM VERSION 0 TO VERSION 1"#;
        let filter = parse(sql).unwrap().filter;
        assert_eq!(filter.unwrap(), r"`a b` IS DISTINCT FROM 'c\\'");
    }
}
