//! Planning the queries of one statement, on one state of each table.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList,
    MemorySchemaProvider, TableProvider,
};
use datafusion::common::TableReference;
use datafusion::common::tree_node::TreeNode;
use datafusion::dataframe::DataFrame;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::visit_relations;
use futures::TryStreamExt;
use prodelta::{Error, ErrorKind, Outcome, Ref, Result, RowStream, Snapshot};
use prodelta_sql::{AsOf, Dialect, Relation, from_datafusion};

use crate::catalog::{Catalog, Entry, Name};
use crate::feed::Feed;
use crate::functions::Functions;
use crate::heads::Heads;
use crate::insert::{Inserted, state_read};
use crate::{Answer, DeltaProvider};

pub(crate) struct Planner<'a> {
    pub(crate) catalog: &'a Catalog,
    /// Its catalog has just the tables that the statement has named so far.
    pub(crate) state: SessionState,
    pub(crate) heads: Heads,
    pub(crate) inserted: Inserted,
    schemas: Arc<MemoryCatalogProvider>,
    providers: HashMap<TableReference, Arc<dyn TableProvider>>,
    functions: Functions,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(state: &SessionState, catalog: &'a Catalog) -> Self {
        let (mut state, schemas) = (state.clone(), Arc::new(MemoryCatalogProvider::new()));
        let catalogs = MemoryCatalogProviderList::new();
        let default = state.config_options().catalog.default_catalog.clone();
        catalogs.register_catalog(default, schemas.clone());
        state.register_catalog_list(Arc::new(catalogs));
        state.mark_start_execution();
        let functions = Functions::register(&mut state);
        let (heads, (inserted, providers)) = (Heads::new(&catalog.heads), Default::default());
        Self { catalog, state, heads, inserted, schemas, providers, functions }
    }

    /// The plan of a query, an `INSERT` or an `EXPLAIN`, with Spark's meaning and not yet optimized.
    pub(crate) async fn plan(&mut self, sql: &str) -> Result<LogicalPlan> {
        let written = Dialect::Spark.parse(self.state.config(), sql)?;
        for (reference, name) in self.tables_of(&written)? {
            self.register(reference, &name).await?;
        }
        let plan = loop {
            let mut statement = written.clone();
            Dialect::Spark.respell_names(&mut statement, &|relation| self.columns_of(relation));
            match (self.state.statement_to_plan(statement).await, self.functions.take_unknown()) {
                (_, Some(call)) => {
                    self.functions.learn(call, self.catalog, &mut self.heads).await?
                }
                (plan, None) => break plan.map_err(from_datafusion)?,
            }
        };
        Dialect::Spark.check_plan(&plan, sql)?;
        refuse_others(&plan)?;
        Dialect::Spark.typed_query(plan)
    }

    /// Like [`Self::plan`], where nothing but a query may stand.
    pub(crate) async fn query(&mut self, sql: &str) -> Result<LogicalPlan> {
        let plan = self.plan(sql).await?;
        let verdict = SQLOptions::new().with_allow_dml(false).verify_plan(&plan);
        verdict.map(|()| plan).map_err(|_| Error::invalid(format!("`{sql}` is not a query")))
    }

    /// The tables that `statement` names, without its table functions and `WITH` queries.
    pub(crate) fn tables_of(&self, statement: &Statement) -> Result<Vec<(TableReference, Name)>> {
        let paths = quoted_paths(statement);
        let references = self.state.resolve_table_references(statement).map_err(from_datafusion)?;
        let tables = references.into_iter().filter_map(|reference| {
            let text = reference.table().to_owned();
            let is_function = self.state.table_functions().contains_key(&text);
            let name = match paths.contains(&text) {
                true => Name::Path(text),
                false if is_function && !self.catalog.has(&text) => return None,
                false => Name::Given(text),
            };
            Some((reference, name))
        });
        Ok(tables.collect())
    }

    async fn register(&mut self, reference: TableReference, name: &Name) -> Result<()> {
        if self.providers.contains_key(&reference) {
            return Ok(());
        }
        let as_of = reference.schema().and_then(AsOf::of_schema);
        let provider: Arc<dyn TableProvider> = match (self.catalog.find(name)?, as_of) {
            (Some(Entry::Rows(open)), None) => Feed::of_rows(name.to_string(), open).await?,
            _ => Arc::new(self.provider(name, as_of).await?),
        };
        let default = &self.state.config_options().catalog.default_schema;
        let schema = reference.schema().unwrap_or(default);
        if schema == default || as_of.is_some() {
            self.add(schema, reference.table(), &provider).map_err(from_datafusion)?;
        }
        self.providers.insert(reference, provider);
        Ok(())
    }

    fn add(
        &self,
        schema: &str,
        name: &str,
        table: &Arc<dyn TableProvider>,
    ) -> DataFusionResult<()> {
        let tables = self.schemas.schema(schema);
        let tables = tables.unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
        tables.deregister_table(name)?;
        tables.register_table(name.to_owned(), table.clone())?;
        self.schemas.register_schema(schema, tables).map(drop)
    }

    /// The table `name`, at the state that the session gives it unless `as_of` names another.
    pub(crate) async fn provider(
        &mut self,
        name: &Name,
        as_of: Option<AsOf<'_>>,
    ) -> Result<DeltaProvider> {
        let (mut table, mut state) = self.catalog.table(name)?;
        if let Some(as_of) = as_of {
            // A version is one of the branch that the name stands for.
            let branch = state.name().map_or(Ref::latest(), Ref::named);
            table = table.head_of(branch).await?.unwrap_or(table);
            state = match as_of {
                AsOf::Version(text) => text.parse()?,
                AsOf::Timestamp(text) => parse_time(text)?,
            };
        }
        let provider = DeltaProvider::among(&mut self.heads, &table, &state).await?;
        Ok(provider.for_one_statement(&self.inserted))
    }

    fn columns_of(&self, relation: Relation) -> Option<Vec<String>> {
        let providers = match relation {
            Relation::Table(reference) => vec![self.providers.get(&reference)?.clone()],
            Relation::Function(name) => self.functions.known(&name),
        };
        let schemas = Vec::from_iter(providers.iter().map(|provider| provider.schema()));
        let fields = schemas.iter().flat_map(|schema| schema.fields());
        (!schemas.is_empty()).then(|| fields.map(|field| field.name().clone()).collect())
    }

    pub(crate) fn frame(&self, plan: LogicalPlan) -> DataFrame {
        DataFrame::new(self.state.clone(), plan)
    }

    /// Starts `plan`, and says whether its rows depend on those of the table of `target`.
    pub(crate) async fn run(
        &self,
        plan: &LogicalPlan,
        target: &Snapshot,
    ) -> Result<(RowStream, bool)> {
        let start = async {
            let plan = self.state.create_physical_plan(plan).await?;
            let reads_target = state_read(&plan, target)?.is_some();
            Ok((execute_stream(plan, self.state.task_ctx())?, reads_target))
        };
        let (batches, reads_target) = start.await.map_err(from_datafusion)?;
        Ok((RowStream::new(batches.schema(), batches.map_err(from_datafusion)), reads_target))
    }

    /// An answer with rows that are at hand.
    pub(crate) fn answer(&self, rows: RecordBatch) -> Result<Answer> {
        let context = SessionContext::new_with_state(self.state.clone());
        context.read_batch(rows).map(Answer::from).map_err(from_datafusion)
    }

    /// An answer of one number in the column `name`.
    pub(crate) fn number(
        &self,
        name: &str,
        value: u64,
        outcome: Option<Outcome>,
    ) -> Result<Answer> {
        let column: ArrayRef = Arc::new(UInt64Array::from(vec![value]));
        Ok(Answer { outcome, ..self.answer(RecordBatch::try_from_iter([(name, column)])?)? })
    }
}

pub(crate) fn parse_time(text: &str) -> Result<Ref> {
    let time = text.parse().ok().filter(|it: &Ref| it.name().is_none() && it.as_time().is_some());
    time.ok_or_else(|| Error::invalid(format!("`{text}` is not a time")))
}

/// The tables that are written in single quotes.
fn quoted_paths(statement: &Statement) -> HashSet<String> {
    let mut paths = HashSet::new();
    match statement {
        Statement::Explain(explain) => return quoted_paths(&explain.statement),
        Statement::Statement(statement) => {
            let _never_breaks = visit_relations(statement, |name| {
                let last = name.0.last().and_then(|part| part.as_ident());
                paths.extend(
                    last.filter(|it| it.quote_style == Some('\'')).map(|it| it.value.clone()),
                );
                ControlFlow::<()>::Continue(())
            });
        }
        _ => {}
    }
    paths
}

/// What these would define or set would be gone with the statement.
fn refuse_others(plan: &LogicalPlan) -> Result<()> {
    let is_copy = |plan: &LogicalPlan| Ok(matches!(plan, LogicalPlan::Copy(_)));
    let allowed = SQLOptions::new().with_allow_ddl(false).with_allow_statements(false);
    let allowed = allowed.with_allow_dml(!plan.exists(is_copy).map_err(from_datafusion)?);
    allowed.verify_plan(plan).map_err(|error| {
        from_datafusion(error).with_kind(ErrorKind::Unsupported).with_new_hint(
            "A session runs queries, INSERT, UPDATE, DELETE, MERGE, CREATE TABLE, CREATE and \
             REFRESH MATERIALIZED VIEW, ALTER TABLE, COPY, SHOW TABLES, DESCRIBE, EXPLAIN and DIFF.",
        )
    })
}
