//! From SQL to a graph: DataFusion plans the query, and its plan is lowered to our operators.

mod aggregate;
mod builder;
mod join;
mod lower;
mod refusals;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use prodelta_log::tasks::compute;
use prodelta_log::{Error, Result, Schema};
use prodelta_snapshot::Snapshot;

use self::builder::Builder;
use crate::dialect::{self, from_datafusion};
use crate::graph::Node;
use crate::memory::Layout;

/// These would split an operator that we maintain as a whole, or compute a value before its guard.
const RULES_LEFT_OUT: [&str; 3] = [
    "push_down_limit",
    "single_distinct_aggregation_to_group_by",
    "common_sub_expression_eliminate",
];

/// A query that has been parsed.
pub(crate) struct Query {
    state: SessionState,
    statement: Statement,
    sql: String,
}

pub(crate) struct Plan {
    pub(crate) root: Arc<Node>,
    /// The view's columns.
    pub(crate) schema: Schema,
    /// By number.
    pub(crate) layouts: Vec<Layout>,
}

impl Query {
    pub(crate) fn parse(sql: &str) -> Result<Self> {
        let mut config = dialect::config();
        config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = false;
        let state = SessionStateBuilder::new().with_config(config).with_default_features().build();
        let state = dialect::mended(state, &RULES_LEFT_OUT);
        match dialect::parse(&state, sql)? {
            Statement::Statement(query) if matches!(*query, ast::Statement::Query(_)) => {
                Ok(Self { state, statement: Statement::Statement(query), sql: sql.to_owned() })
            }
            _ => Err(Error::invalid("a view's SQL must be a query")),
        }
    }

    /// The tables that it names, as it spells them.
    pub(crate) fn tables(&self) -> Result<Vec<String>> {
        let tables = dialect::with_room(|| self.state.resolve_table_references(&self.statement))
            .map_err(from_datafusion)?;
        Ok(tables.iter().map(ToString::to_string).collect())
    }

    /// `sources` has a state for each of the [tables](Self::tables).
    pub(crate) async fn plan(self, sources: &BTreeMap<String, Snapshot>) -> Result<Plan> {
        let session = SessionContext::new_with_state(self.state);
        for (name, source) in sources {
            let columns = Arc::new(EmptyTable::new(source.schema().to_arrow().into()));
            let name = TableReference::bare(name.as_str());
            session.register_table(name, columns).map_err(from_datafusion)?;
        }
        let (state, sources) = (session.state(), sources.clone());
        let written = dialect::planned(state.statement_to_plan(self.statement))
            .await
            .map_err(from_datafusion)?;
        let lower = move || {
            dialect::check_plan(&written, &self.sql)?;
            // Optimising would replace `now()` by its value.
            refusals::check(&written)?;
            let optimised = state.optimize(&written).map_err(from_datafusion)?;
            let mut builder = Builder::new(&state, &sources);
            let root = builder.lower(&optimised)?;
            let mut schema = Schema::from_arrow(optimised.schema().as_arrow())?;
            for (field, as_written) in schema.fields.iter_mut().zip(written.schema().fields()) {
                field.name.clone_from(as_written.name());
            }
            schema.check_unique_names().map_err(|error| error.with_hint("Rename one with AS."))?;
            Ok(Plan { root, schema, layouts: builder.into_layouts() })
        };
        compute(|| dialect::with_room(lower)).await
    }
}
