//! The tables of a lake by their names, and a query as the check of a merge.

use std::collections::BTreeMap;

use datafusion::arrow::array::{RecordBatch, StructArray};
use futures::TryStreamExt;
use futures::future::BoxFuture;
use prodelta::connector::Cells;
use prodelta::{Error, Lake, LakeCheck, LakeSnapshot, Ref, Result, Snapshot, Table};

use crate::catalog::{Catalog, Entry};
use crate::planner::Planner;
use crate::{Session, answer};

/// Whether `sql` may name `table`. A lake has too many tables to open those that it cannot.
pub(crate) fn mentions(sql: &str, table: &str) -> bool {
    sql.to_lowercase().contains(&table.to_lowercase())
}

impl Catalog {
    /// This catalog with the tables of its lake for which `is_wanted` holds, all in one state.
    pub(crate) async fn with_lake_tables(
        &self,
        is_wanted: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let Some((lake, at)) = &self.lake else { return Ok(self.clone()) };
        let state = lake.at(at.clone()).only(is_wanted).await?;
        let branch = state.branch().map(|name| lake.branch(name)).transpose()?;
        let mut catalog = self.with_state(&state, |name, table| {
            Ok(match (&branch, state.tag()) {
                (Some(branch), _) => Entry::Table(branch.table(name)?, Ref::latest()),
                (_, Some(tag)) => Entry::Table(lake.branch("main")?.table(name)?, Ref::named(tag)),
                _ => Entry::Table(Table::of(table), Ref::version(table.version())),
            })
        })?;
        catalog.lake_branch = branch;
        Ok(catalog)
    }

    fn with_state(
        &self,
        state: &LakeSnapshot,
        entry: impl Fn(&str, &Snapshot) -> Result<Entry>,
    ) -> Result<Self> {
        let mut catalog = self.clone();
        let mut seen = BTreeMap::new();
        for (name, table) in state.tables().filter(|(name, _)| !self.has(name)) {
            if let Some(other) = seen.insert(name.to_lowercase(), name) {
                let message = format!(
                    "the lake's tables `{other}` and `{name}` differ only in case, which SQL ignores"
                );
                return Err(Error::invalid(message));
            }
            catalog.entries.push((name.to_owned(), entry(name, table)?));
            catalog.heads.extend(state.branch().map(|_| table.clone()));
        }
        Ok(catalog)
    }

    /// The branch of the session's lake on which a statement creates or drops a table.
    pub(crate) fn writable_lake(&self) -> Result<Option<&Lake>> {
        match (&self.lake, &self.lake_branch) {
            (Some((_, at)), None) => Err(Error::invalid(format!(
                "`{at}` is a past state of the lake, which cannot be changed"
            ))),
            (_, branch) => Ok(branch.as_ref()),
        }
    }
}

/// A query that must give no row on the lake that a merge would leave. [`Session::check`] makes one.
#[derive(Debug, Clone)]
pub struct SqlCheck {
    pub(crate) session: Session,
    pub(crate) sql: String,
}

impl SqlCheck {
    async fn findings(&self, state: LakeSnapshot) -> Result<Option<String>> {
        let catalog = (self.session.catalog)
            .with_state(&state, |_, table| Ok(Entry::Table(Table::of(table), Ref::latest())))?;
        let [query] = &prodelta_sql::statements(&self.sql)?[..] else {
            return Err(Error::invalid("it must be one query"));
        };
        let mut planner = Planner::new(&self.session.state, &catalog);
        let plan = prodelta_sql::planned(planner.query(query)).await?;
        let (mut rows, mut count, mut first) =
            (answer::stream(planner.frame(plan)).await?, 0, None);
        while let Some(batch) = rows.try_next().await? {
            count += batch.num_rows();
            if first.is_none() && count > 0 {
                first = Some(as_json(batch)?);
            }
        }
        Ok(first.map(|first| match count {
            1 => format!("`{}` gives the row {first}", self.sql.trim()),
            _ => format!("`{}` gives {count} rows, such as {first}", self.sql.trim()),
        }))
    }
}

/// The first row of `batch`, cut short if it is long.
fn as_json(batch: RecordBatch) -> Result<String> {
    const MAX_BYTES: usize = 300;
    let mut json = Vec::new();
    Cells::of_struct(&StructArray::from(batch))?.write_json(0, &mut json)?;
    let json = String::from_utf8_lossy(&json);
    let shown = &json[..json.floor_char_boundary(MAX_BYTES)];
    Ok(format!("{shown}{}", if shown.len() < json.len() { "…" } else { "" }))
}

impl LakeCheck for SqlCheck {
    fn run(&self, state: LakeSnapshot) -> BoxFuture<'_, Result<Option<String>>> {
        let add_context = |error: Error| error.prefixed(format!("the check `{}`", self.sql.trim()));
        Box::pin(async move { self.findings(state).await.map_err(add_context) })
    }

    fn reads(&self, name: &str) -> bool {
        mentions(&self.sql, name)
    }
}
