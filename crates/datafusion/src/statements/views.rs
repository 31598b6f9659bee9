//! `CREATE [OR REPLACE] MATERIALIZED VIEW` and `REFRESH MATERIALIZED VIEW`.

use prodelta::{Error, ErrorKind, Result};
use prodelta_sql::Dialect;

use super::create::Definition;
use super::cursor::Cursor;
use crate::Answer;
use crate::planner::Planner;

pub(super) async fn create(
    cursor: &mut Cursor<'_>,
    planner: &mut Planner<'_>,
    replaces: bool,
) -> Result<Answer> {
    let definition = Definition::parse(cursor, replaces)?;
    let query = definition.query.ok_or_else(|| cursor.expected("AS and a query"))?;
    let Definition { columns, partition_by, cluster_by, properties, .. } = &definition;
    if columns.is_some() || !partition_by.is_empty() || !cluster_by.is_empty() {
        return Err(Error::unsupported("a view takes no columns, partitioning or clustering"));
    }
    let view = definition.table(planner)?;
    let create = view.create_view(query);
    let create = if replaces { create.replace() } else { create };
    let mut create = properties.iter().fold(create, |it, (key, value)| it.property(key, value));
    for (reference, name) in
        planner.tables_of(&Dialect::Spark.parse(planner.state.config(), query)?)?
    {
        let (table, state) = planner.catalog.table(&name)?;
        let source = table.head_of(state).await?.filter(|_| reference.schema().is_none());
        let past = || {
            Error::new(
                ErrorKind::Unsupported,
                format!("a view cannot follow a past state of `{name}`"),
            )
        };
        create = create.source(reference.to_string(), &source.ok_or_else(past)?);
    }
    definition.conclude(view, create.await, planner).await
}

/// `name [FULL]`
pub(super) async fn refresh(cursor: &mut Cursor<'_>, planner: &mut Planner<'_>) -> Result<Answer> {
    let (name, is_full) = (cursor.table()?, cursor.eat("FULL"));
    cursor.end()?;
    let refresh = planner.provider(&name, None).await?.writable()?.refresh_view();
    let outcome = if is_full { refresh.full() } else { refresh }.await?;
    planner.number("version", outcome.version, Some(outcome))
}
