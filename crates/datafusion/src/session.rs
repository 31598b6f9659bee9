//! Running SQL on named tables.

use std::fmt;
use std::sync::Arc;

use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, SchemaProvider,
};
use datafusion::dataframe::DataFrame;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{FairSpillPool, MemoryPool};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use futures::TryStreamExt;
use prodelta::{Error, ErrorKind, Ref, Result, RowStream, Runtime, Table};
use prodelta_sql::{Dialect, from_datafusion};

use crate::DeltaProvider;
use crate::diff_statement::DiffStatement;
use crate::functions::Functions;
use crate::heads::Heads;
use crate::memory::SharedPool;

/// Tables by name, and SQL on them: queries, `INSERT`, `EXPLAIN` and `DIFF`.
///
/// Each statement sees the latest state of a table, and the same one wherever it names it. An
/// `INSERT` starts from that state, and fails with a conflict rather than undo a later commit.
#[derive(Clone)]
#[must_use]
pub struct Session {
    state: SessionState,
    tables: Vec<(String, Table, Ref)>,
}

impl Session {
    /// A session without tables, which uses all cores.
    pub fn new() -> Self {
        Self::from_state(SessionContext::new_with_config(prodelta_sql::config()).state())
    }

    /// A session with the settings and functions of `state`, but not its tables.
    pub fn from_state(state: SessionState) -> Self {
        Self { state: Dialect::Spark.set_up(state, &[]), tables: Vec::new() }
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
        self.tables.push((name.into(), table.clone(), state.into()));
        self
    }

    /// Runs one statement. An `INSERT` commits as its one row, the count, is read.
    pub async fn rows(&self, sql: &str) -> Result<RowStream> {
        let batches = prodelta_sql::planned(self.sql(sql).await?.execute_stream())
            .await
            .map_err(from_datafusion)?;
        Ok(RowStream::new(batches.schema(), batches.map_err(from_datafusion)))
    }

    /// Plans one statement.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        prodelta_sql::planned(self.plan(sql)).await
    }

    async fn plan(&self, sql: &str) -> Result<DataFrame> {
        if let Some(statement) = DiffStatement::parse(sql)? {
            let (table, _) = self.named(&statement.table)?;
            let rows = statement.open(table).await?;
            return SessionContext::new_with_state(self.state.clone())
                .read_table(rows)
                .map_err(from_datafusion);
        }
        let statement = Dialect::Spark.parse(&self.state, sql)?;
        let mut heads = Heads::default();
        let mut state = self.with_tables_of(&statement, &mut heads).await?;
        let functions = Functions::register(&mut state);
        let plan = loop {
            match (state.statement_to_plan(statement.clone()).await, functions.take_unknown()) {
                (_, Some(call)) => {
                    functions.learn(call.clone(), self.named(&call.table)?.0, &mut heads).await?
                }
                (plan, None) => break plan.map_err(from_datafusion)?,
            }
        };
        Dialect::Spark.check_plan(&plan, sql)?;
        refuse_others(&plan)?;
        Ok(DataFrame::new(state, Dialect::Spark.typed_query(plan)?))
    }

    /// The session's state, with a catalog of just the tables that `statement` names.
    async fn with_tables_of(
        &self,
        statement: &Statement,
        heads: &mut Heads,
    ) -> Result<SessionState> {
        let (tables, mut opened) =
            (MemorySchemaProvider::new(), Vec::<(String, Arc<DeltaProvider>)>::new());
        for reference in self.state.resolve_table_references(statement).map_err(from_datafusion)? {
            let (name, folded) = (reference.table(), reference.table().to_lowercase());
            // The planner reports a table that is missing.
            let Ok((table, state)) = self.named(name) else { continue };
            let provider = match opened.iter().find(|(known, _)| *known == folded) {
                Some((_, provider)) => provider.clone(),
                None => {
                    let provider = DeltaProvider::among(heads, table, state).await?;
                    Arc::new(provider.for_one_statement())
                }
            };
            opened.push((folded, provider.clone()));
            if !tables.table_exist(name) {
                tables.register_table(name.to_owned(), provider).map_err(from_datafusion)?;
            }
        }
        let defaults = &self.state.config_options().catalog;
        let (catalog, catalogs) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
        catalog
            .register_schema(&defaults.default_schema, Arc::new(tables))
            .map_err(from_datafusion)?;
        catalogs.register_catalog(defaults.default_catalog.clone(), Arc::new(catalog));
        let mut state = self.state.clone();
        state.register_catalog_list(Arc::new(catalogs));
        state.mark_start_execution();
        Ok(state)
    }

    fn named(&self, name: &str) -> Result<(&Table, &Ref)> {
        let found =
            self.tables.iter().rfind(|(known, ..)| known.to_lowercase() == name.to_lowercase());
        let unknown = || Error::not_found(format!("the session has no table `{name}`"));
        found.map(|(_, table, state)| (table, state)).ok_or_else(unknown)
    }
}

/// What these would define or set would be gone with the statement.
fn refuse_others(plan: &LogicalPlan) -> Result<()> {
    let allowed = SQLOptions::new().with_allow_ddl(false).with_allow_statements(false);
    let allowed = allowed.with_allow_dml(!matches!(plan, LogicalPlan::Copy(_)));
    allowed.verify_plan(plan).map_err(|error| {
        from_datafusion(error)
            .with_kind(ErrorKind::Unsupported)
            .with_new_hint("A session runs queries, INSERT, EXPLAIN and DIFF.")
    })
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("tables", &self.tables).finish_non_exhaustive()
    }
}
