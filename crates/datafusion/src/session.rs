//! Running SQL on named tables.

use std::fmt;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::dataframe::DataFrame;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionContext;
use futures::FutureExt;
use prodelta::{Error, Lake, Ref, Result, RowStream, Runtime, Table};
use prodelta_sql::{Dialect, SharedPool, from_datafusion};

use crate::catalog::{Catalog, Entry};
use crate::feed::Feed;
use crate::heads::Heads;
use crate::statements::{Inserts, run};
use crate::{Answer, DeltaProvider, Paths, SqlCheck, answer, functions};

/// Tables by name, and SQL that reads, changes and defines them.
///
/// Each statement sees the latest state of a table, and the same one wherever it names it. A change
/// starts from that state, is one commit, and never undoes a later one.
#[derive(Clone)]
#[must_use]
pub struct Session {
    pub(crate) state: SessionState,
    pub(crate) catalog: Catalog,
}

impl Session {
    /// A session without tables, which uses all cores.
    pub fn new() -> Self {
        Self::from_state(SessionContext::new_with_config(prodelta_sql::config()).state())
    }

    /// A session with the settings and functions of `state`, but not its tables.
    pub fn from_state(state: SessionState) -> Self {
        Self { state: Dialect::Spark.set_up(state, &[]), catalog: Catalog::default() }
    }

    /// Lets a query run on this many threads at once.
    pub fn threads(mut self, threads: usize) -> Self {
        self.state.config_mut().options_mut().execution.target_partitions = threads.max(1);
        self
    }

    /// Makes a query spill to disk, or fail where DataFusion cannot, rather than hold more.
    pub fn memory_limit(self, bytes: usize) -> Self {
        self.with_pool(Arc::new(FairSpillPool::new(bytes)))
    }

    /// Runs queries on as many threads as `runtime` has, and counts their memory against its limit.
    /// Give the tables the same runtime, and one limit holds for a statement and its scans.
    pub fn runtime(self, runtime: &Runtime) -> Self {
        self.threads(runtime.threads()).with_pool(Arc::new(SharedPool::new(runtime)))
    }

    fn with_pool(self, memory_pool: Arc<dyn MemoryPool>) -> Self {
        let runtime = RuntimeEnv { memory_pool, ..RuntimeEnv::clone(self.state.runtime_env()) };
        let state = SessionContext::new_with_state(self.state).into_state_builder();
        Self { state: state.with_runtime_env(runtime.into()).build(), ..self }
    }

    /// Calls the latest state of `table` by `name`, in which case does not count.
    pub fn table(self, name: impl Into<String>, table: &Table) -> Self {
        self.table_at(name, table, Ref::latest())
    }

    /// Calls a `state` of `table` by `name`. A table that had that name loses it.
    pub fn table_at(
        mut self,
        name: impl Into<String>,
        table: &Table,
        state: impl Into<Ref>,
    ) -> Self {
        self.catalog.entries.push((name.into(), Entry::Table(table.clone(), state.into())));
        self
    }

    /// Calls each table of `lake` by its name, unless the session has another of that name. A
    /// statement sees all or nothing of each lake commit, and can create and drop tables there.
    pub fn lake(self, lake: &Lake) -> Self {
        self.lake_at(lake, Ref::latest())
    }

    /// Like [`lake`](Self::lake), at a branch, a tag, a lake commit or a time.
    pub fn lake_at(mut self, lake: &Lake, state: impl Into<Ref>) -> Self {
        self.catalog.lake = Some((lake.clone(), state.into()));
        self
    }

    /// A [check](prodelta::MergeLake::check) for the merge of a lake: `query` must give no row. It
    /// names the tables as they would be afterwards, and any of this session's.
    pub fn check(&self, query: impl Into<String>) -> SqlCheck {
        SqlCheck { session: self.clone(), sql: query.into() }
    }

    /// Calls the rows that `open` gives by `name`. A statement opens them each time that it reads
    /// them, and they must always have the same columns.
    pub fn source<Opening>(
        mut self,
        name: impl Into<String>,
        open: impl Fn() -> Opening + Send + Sync + 'static,
    ) -> Self
    where
        Opening: Future<Output = Result<RowStream>> + Send + 'static,
    {
        self.catalog.entries.push((name.into(), Entry::Rows(Arc::new(move || open().boxed()))));
        self
    }

    /// Lets statements name what `paths` opens. Without this, they reach only the session's tables.
    pub fn paths(mut self, paths: impl Paths + 'static) -> Self {
        self.catalog.paths = Some(Arc::new(paths));
        self
    }

    /// Runs the statements of `sql` in turn, and gives the last one's answer. Every change is
    /// committed when this returns. If one fails, those before it stay.
    pub async fn execute(&self, sql: &str) -> Result<Answer> {
        self.script(sql, Inserts::Run).await
    }

    /// The rows of [`execute`](Self::execute). A last `INSERT` commits only as its count is read.
    pub async fn rows(&self, sql: &str) -> Result<RowStream> {
        answer::stream(self.sql(sql).await?).await
    }

    /// Like [`rows`](Self::rows), as a plan that has yet to run.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        Ok(self.script(sql, Inserts::Plan).await?.frame)
    }

    async fn script(&self, sql: &str, last_insert: Inserts) -> Result<Answer> {
        let statements = prodelta_sql::statements(sql)?;
        let mut answer = Err(Error::invalid("the SQL has no statement"));
        for (number, statement) in (1..).zip(&statements) {
            let inserts = if number == statements.len() { last_insert } else { Inserts::Run };
            let running = run(&self.state, &self.catalog, statement, inserts);
            answer = Ok(prodelta_sql::planned(running).await.map_err(|error| {
                match (statements.len(), number) {
                    (1, _) => error,
                    (_, 1) => error.prefixed("statement 1"),
                    _ => error.prefixed(format!("statement {number} (those before it have run)")),
                }
            })?);
        }
        answer
    }

    /// Gives `context` the session's tables, and the functions `table_at`, `changes`, `net_changes`
    /// and `diff` on them. A table at its latest state [follows](DeltaProvider::follow) its commits.
    /// The tables of a lake stay at the state that it has now.
    ///
    /// DataFusion plans a table function without waiting, so these block their thread while they
    /// read the log. That needs Tokio's multi-threaded runtime.
    pub async fn register(&self, context: &SessionContext) -> Result<()> {
        let catalog = self.catalog.with_lake_tables(|_| true).await?;
        let mut heads = Heads::new(&catalog.heads);
        for (name, entry) in catalog.all().into_values() {
            let provider = match entry {
                Entry::Table(table, state) if !self.catalog.has(&name) => {
                    Arc::new(DeltaProvider::among(&mut heads, &table, &state).await?)
                }
                Entry::Rows(open) => Feed::of_rows(name.clone(), open).await?,
                Entry::Table(table, state) => {
                    Arc::new(match table.head_of(state.clone()).await? {
                        Some(branch) => DeltaProvider::follow(&branch).await?,
                        None => DeltaProvider::open(&table, state).await?,
                    })
                }
            };
            context
                .register_table(TableReference::bare(name), provider)
                .map_err(from_datafusion)?;
        }
        functions::register_blocking(context, &catalog);
        Ok(())
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("tables", &self.catalog).finish_non_exhaustive()
    }
}
