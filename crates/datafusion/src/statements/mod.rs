//! Running one statement. DataFusion parses queries and `INSERT`, and the modules here the rest.

mod alter;
mod copy;
mod create;
mod cursor;
mod describe;
mod diff;
mod drop;
mod merge;
mod rows;
mod views;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use prodelta::{Error, ErrorKind, Result};

use self::cursor::Cursor;
use self::rows::Change;
use crate::Answer;
use crate::catalog::Catalog;
use crate::lake::mentions;
use crate::planner::Planner;

/// Of writers that all conflict, at least one lands in each round. So this many can race.
const MAX_RERUNS: usize = 32;

/// Statements of Spark's whose work is done in another way.
const ELSEWHERE: [(&str, &str); 8] = [
    ("OPTIMIZE", "the command or method `optimize`"),
    ("VACUUM", "the command or method `vacuum`"),
    ("RESTORE", "the command or method `restore`"),
    ("SHOW TBLPROPERTIES", "`prodelta info`, or a snapshot's `properties`"),
    ("SHOW PARTITIONS", "SELECT DISTINCT on the partition columns"),
    ("SHOW COLUMNS", "DESCRIBE"),
    ("SHOW CREATE TABLE", "DESCRIBE"),
    ("DESCRIBE DETAIL", "`prodelta info`, or a snapshot's `summary`"),
];

/// When an `INSERT` commits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Inserts {
    Run,
    /// As its answer is read.
    Plan,
}

pub(crate) async fn run(
    state: &SessionState,
    catalog: &Catalog,
    sql: &str,
    inserts: Inserts,
) -> Result<Answer> {
    let mut cursor = Cursor::new(sql)?;
    if let Some(change) = Change::parse(cursor.clone())? {
        return change_rows(sql, &change, state, catalog).await;
    }
    let catalog = match cursor.sees("SHOW TABLES") {
        true => catalog.with_lake_tables(|_| true).await?,
        false => for_statement(catalog, sql).await?,
    };
    let (cursor, planner) = (&mut cursor, &mut Planner::new(state, &catalog));
    if let Some((phrase, instead)) = ELSEWHERE.iter().find(|(phrase, _)| cursor.sees(phrase)) {
        Err(Error::unsupported(format!("there is no statement {phrase}"))
            .with_hint(format!("Use {instead}.")))
    } else if cursor.eat("DIFF") {
        diff::run(cursor, planner).await
    } else if cursor.eat("CREATE TABLE") {
        create::run(cursor, planner, false).await
    } else if cursor.eat("CREATE OR REPLACE TABLE") {
        create::run(cursor, planner, true).await
    } else if cursor.eat("CREATE MATERIALIZED VIEW") {
        views::create(cursor, planner, false).await
    } else if cursor.eat("CREATE OR REPLACE MATERIALIZED VIEW") {
        views::create(cursor, planner, true).await
    } else if cursor.eat("REFRESH MATERIALIZED VIEW") {
        views::refresh(cursor, planner).await
    } else if cursor.eat("DROP TABLE") || cursor.eat("DROP MATERIALIZED VIEW") {
        drop::run(cursor, planner).await
    } else if cursor.eat("ALTER TABLE") {
        alter::run(cursor, planner).await
    } else if cursor.eat("COPY") {
        copy::run(cursor, planner).await
    } else if cursor.eat("SHOW TABLES") {
        cursor.end().and_then(|()| describe::tables(planner))
    } else if cursor.eat("DESCRIBE") || cursor.eat("DESC") {
        describe::run(cursor, planner).await
    } else {
        query_or_insert(sql, planner, inserts).await
    }
}

async fn for_statement(catalog: &Catalog, sql: &str) -> Result<Catalog> {
    let sql = catalog.lake.as_ref().map(|_| sql.to_owned()).unwrap_or_default();
    catalog.with_lake_tables(move |table| mentions(&sql, table)).await
}

async fn query_or_insert(sql: &str, planner: &mut Planner<'_>, inserts: Inserts) -> Result<Answer> {
    let plan = planner.plan(sql).await?;
    let runs_now = inserts == Inserts::Run && matches!(plan, LogicalPlan::Dml(_));
    let answer = Answer::from(planner.frame(plan));
    if !runs_now {
        return Ok(answer);
    }
    let count = answer.rows().await?.into_batches().await?.remove(0);
    Ok(Answer { outcome: planner.inserted.get().cloned(), ..planner.answer(count)? })
}

/// Runs `change`, and after a conflict plans and runs it again on the latest states.
async fn change_rows(
    sql: &str,
    change: &Change<'_>,
    state: &SessionState,
    catalog: &Catalog,
) -> Result<Answer> {
    let (mut reruns, mut conflict) = (0, None);
    loop {
        // The conflict may be with a part of an abandoned lake commit, which the statement cannot see.
        if let Some((lake, _)) = catalog.lake.as_ref().filter(|_| reruns > 0) {
            lake.recover().await?;
        }
        let catalog = for_statement(catalog, sql).await?;
        let mut planner = Planner::new(state, &catalog);
        let target = planner.provider(&change.target.name, None).await?;
        let table_id = target.state().table_id().to_owned();
        // A table that has replaced the first is not the one that the statement meant.
        if let Some((_, error)) = conflict.filter(|(first, _)| *first != table_id) {
            return Err(error);
        }
        match change.run(&target, &mut planner).await {
            Err(error) if error.kind() == ErrorKind::Conflict && reruns < MAX_RERUNS => {
                (reruns, conflict) = (reruns + 1, Some((table_id, error)));
            }
            result => return result,
        }
    }
}
