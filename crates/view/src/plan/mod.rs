//! From SQL to a graph: DataFusion plans the query, and its plan is lowered to our operators. If that
//! fails, the graph is one operator that has DataFusion run the whole query.

mod aggregate;
mod builder;
mod calls;
mod grouping_sets;
mod join;
mod lower;
mod obstacles;
mod source_table;
mod window;

use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use chrono::DateTime;
use datafusion::common::TableReference;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, Volatility};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::resolve::resolve_table_references;
use datafusion::sql::sqlparser::ast;
use futures::future::{FutureExt, Shared};
use prodelta_core::schema::keys;
use prodelta_core::tasks::{Task, compute, compute_beside};
use prodelta_core::{DataType, Error, Result, Schema};
use prodelta_expr::Padding;
use prodelta_sql::{Dialect, Relation, from_datafusion};

use self::builder::{Builder, node};
use self::lower::types_of;
use self::obstacles::{Survey, survey};
use self::source_table::SourceTable;
use crate::graph::Node;
use crate::operators::Recompute;
use crate::sources::Snapshots;
use crate::state::ArrangementLayout;

/// DataFusion's optimizer rules that views run without. They would split up an operator that we
/// maintain as a whole, or compute a value before the condition that guards it.
const RULES_LEFT_OUT: [&str; 3] = [
    "push_down_limit",
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
];

/// A query that has been parsed.
pub(crate) struct Query {
    /// Registering DataFusion's functions takes about as long as opening the sources, which goes
    /// on meanwhile.
    session: Shared<Task<SessionState>>,
    statement: Statement,
    sql: String,
    dialect: Dialect,
}

/// Turns a query's logical plan into a graph.
struct Planner {
    /// It has the query's sources as tables.
    session: SessionState,
    dialect: Dialect,
}

pub(crate) struct Plan {
    pub(crate) root: Arc<Node>,
    /// The view's columns.
    pub(crate) schema: Schema,
    /// The arrangements that the operators keep, in the order of their `number`.
    pub(crate) layouts: Vec<ArrangementLayout>,
    /// Set if `root` gives all the view's rows at each refresh, and not their change.
    pub(crate) why_recomputed: Option<String>,
    /// Whether the result depends on the time (`Stable`) or on chance (`Volatile`).
    pub(crate) volatility: Volatility,
}

impl Query {
    pub(crate) fn parse(sql: &str, dialect: Dialect) -> Result<Self> {
        let mut config = prodelta_sql::config();
        config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = false;
        let for_session = config.clone();
        let session =
            compute_beside(move || Ok(session(dialect, for_session, &RULES_LEFT_OUT))).shared();
        let statement = dialect.parse(&config, sql)?;
        match &statement {
            Statement::Statement(query) if matches!(**query, ast::Statement::Query(_)) => {
                Ok(Self { session, statement, sql: sql.to_owned(), dialect })
            }
            _ => Err(Error::invalid("a view's SQL must be a query")),
        }
    }

    /// The tables that the query names, spelled as in the query.
    pub(crate) fn tables(&self) -> Result<Vec<String>> {
        let resolve = || resolve_table_references(&self.statement, prodelta_sql::LOWERCASES_NAMES);
        let (tables, _of_with_queries) =
            prodelta_sql::with_room(resolve).map_err(from_datafusion)?;
        Ok(tables.iter().map(ToString::to_string).collect())
    }

    /// Builds the graph, for the time `now_ms`. `sources` has a snapshot of each of the
    /// [tables](Self::tables).
    pub(crate) async fn plan(&self, sources: &Snapshots, now_ms: i64) -> Result<Plan> {
        let session = self.session.clone().await?;
        let is_function = |name: &String| session.table_functions().contains_key(name);
        if let Some(name) =
            self.tables()?.iter().find(|it| !sources.contains_key(*it) && !is_function(it))
        {
            return Err(Error::invalid(format!(
                "the query reads `{name}`, which is none of its sources"
            ))
            .with_hint("Give each table a name with `source`, and use that name in the query.")
            .with_option("source"));
        }
        let context = SessionContext::new_with_state(session);
        for (name, source) in sources {
            let table = Arc::new(SourceTable::new(name, source));
            context
                .deregister_table(TableReference::bare(name.as_str()))
                .map_err(from_datafusion)?;
            context
                .register_table(TableReference::bare(name.as_str()), table)
                .map_err(from_datafusion)?;
        }
        let planner = Planner { session: context.state(), dialect: self.dialect };
        let mut statement = prodelta_sql::with_room(|| Statement::clone(&self.statement));
        let (sources, sql) = (sources.clone(), self.sql.clone());
        self.dialect.respell_names(&mut statement, &|relation| match relation {
            Relation::Table(name) => {
                let fields = &sources.get(&name.to_string())?.schema().fields;
                Some(fields.iter().map(|field| field.name.clone()).collect())
            }
            Relation::Function(_) => None,
        });
        let written = prodelta_sql::planned(planner.session.statement_to_plan(statement))
            .await
            .map_err(from_datafusion)?;
        let lower = move || {
            planner.dialect.check_plan(&written, &sql)?;
            let Survey { volatility, obstacle } = survey(&written)?;
            let plan = obstacle.map_or_else(|| planner.incremental(written.clone(), &sources), Err);
            let plan = plan.or_else(|why| planner.recomputed(written, now_ms, &why))?;
            plan.schema
                .check_unique_names()
                .map_err(|error| error.with_hint("Rename one with AS."))?;
            Ok(Plan { volatility, ..plan })
        };
        compute(|| prodelta_sql::with_room(lower)).await
    }
}

impl Planner {
    fn incremental(&self, written: LogicalPlan, sources: &Snapshots) -> Result<Plan> {
        let typed = self.dialect.typed_view(written)?;
        let optimised =
            window::without_distinct_on(typed.clone()).and_then(|it| self.session.optimize(&it));
        let (optimised, mut builder) =
            (optimised.map_err(from_datafusion)?, Builder::new(&self.session, sources));
        let (root, schema) = (builder.lower(&optimised)?, self.columns(&typed, &optimised)?);
        let (layouts, volatility) = (builder.into_layouts(), Volatility::Immutable);
        Ok(Plan { root, schema, layouts, why_recomputed: None, volatility })
    }

    fn recomputed(&self, written: LogicalPlan, now_ms: i64, why: &Error) -> Result<Plan> {
        // One partition adds floats and breaks ties in the same order each time.
        let config = prodelta_sql::config().with_target_partitions(1);
        let (mut session, plan) =
            (session(self.dialect, config, &[]), self.dialect.typed_query(written)?);
        session.mark_start_execution();
        session.execution_props_mut().query_execution_start_time =
            DateTime::from_timestamp_millis(now_ms);
        let optimised = session.optimize(&plan).map_err(from_datafusion)?;
        let (schema, types) = (self.columns(&plan, &optimised)?, types_of(optimised.schema()));
        let root = node(
            "Recompute".to_owned(),
            &types,
            Recompute { session, plan, schema: types.clone() },
            [],
        );
        let (why_recomputed, volatility) = (Some(why.message().to_owned()), Volatility::Immutable);
        Ok(Plan { root, schema, layouts: Vec::new(), why_recomputed, volatility })
    }

    /// The view's columns, with the names of `typed` and the types of `optimised`.
    fn columns(&self, typed: &LogicalPlan, optimised: &LogicalPlan) -> Result<Schema> {
        let mut schema = Schema::from_arrow(optimised.schema().as_arrow())?;
        for (field, as_written) in schema.fields.iter_mut().zip(typed.schema().fields()) {
            field.name.clone_from(as_written.name());
            // Delta has DataFusion's unsigned counts, such as a rank, only as decimals.
            if *as_written.data_type() == ArrowType::UInt64 && self.dialect == Dialect::Spark {
                field.data_type = DataType::Long;
            }
            // A filter on the view must see a `char(n)` as the query does.
            if let Some(padding @ Padding::Char(_)) = Padding::of_marked(as_written)
                && field.data_type == DataType::String
            {
                field.metadata.insert(keys::CHAR_VARCHAR.into(), padding.to_string().into());
            }
        }
        Ok(schema)
    }
}

fn session(dialect: Dialect, config: SessionConfig, rules_left_out: &[&str]) -> SessionState {
    let session = SessionStateBuilder::new().with_config(config).with_default_features().build();
    dialect.set_up(session, rules_left_out)
}
