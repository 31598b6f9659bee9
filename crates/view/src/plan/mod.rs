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
use prodelta_core::schema::keys;
use prodelta_core::tasks::compute;
use prodelta_core::{DataType, Error, Result, Schema};
use prodelta_expr::{Padding, schema_with_padding};
use prodelta_snapshot::Snapshot;
use prodelta_sql::{Dialect, from_datafusion};

use self::builder::Builder;
use crate::graph::Node;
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
    session: SessionState,
    statement: Statement,
    sql: String,
    dialect: Dialect,
}

pub(crate) struct Plan {
    pub(crate) root: Arc<Node>,
    /// The view's columns.
    pub(crate) schema: Schema,
    /// The arrangements that the operators keep, in the order of their `number`.
    pub(crate) layouts: Vec<ArrangementLayout>,
}

impl Query {
    pub(crate) fn parse(sql: &str, dialect: Dialect) -> Result<Self> {
        let mut config = prodelta_sql::config();
        config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = false;
        let session =
            SessionStateBuilder::new().with_config(config).with_default_features().build();
        let session = dialect.set_up(session, &RULES_LEFT_OUT);
        match dialect.parse(&session, sql)? {
            Statement::Statement(query) if matches!(*query, ast::Statement::Query(_)) => {
                let statement = Statement::Statement(query);
                Ok(Self { session, statement, sql: sql.to_owned(), dialect })
            }
            _ => Err(Error::invalid("a view's SQL must be a query")),
        }
    }

    /// The tables that the query names, spelled as in the query.
    pub(crate) fn tables(&self) -> Result<Vec<String>> {
        let tables =
            prodelta_sql::with_room(|| self.session.resolve_table_references(&self.statement))
                .map_err(from_datafusion)?;
        Ok(tables.iter().map(ToString::to_string).collect())
    }

    /// Builds the graph. `sources` has a snapshot of each of the [tables](Self::tables).
    pub(crate) async fn plan(self, sources: &BTreeMap<String, Snapshot>) -> Result<Plan> {
        let context = SessionContext::new_with_state(self.session);
        for (name, source) in sources {
            let columns = Arc::new(EmptyTable::new(schema_with_padding(source.schema()).into()));
            let name = TableReference::bare(name.as_str());
            context.register_table(name, columns).map_err(from_datafusion)?;
        }
        let (session, sources) = (context.state(), sources.clone());
        let written = prodelta_sql::planned(session.statement_to_plan(self.statement))
            .await
            .map_err(from_datafusion)?;
        let lower = move || {
            self.dialect.check_plan(&written, &self.sql)?;
            // This check comes before the optimizer, which would replace `now()` by a constant.
            refusals::check(&written)?;
            let written = self.dialect.typed_view(written)?;
            let optimised = session.optimize(&written).map_err(from_datafusion)?;
            let mut builder = Builder::new(&session, &sources);
            let root = builder.lower(&optimised)?;
            let mut schema = Schema::from_arrow(optimised.schema().as_arrow())?;
            for (field, as_written) in schema.fields.iter_mut().zip(written.schema().fields()) {
                field.name.clone_from(as_written.name());
                // A filter on the view must see a `char(n)` as the query does.
                if let Some(padding @ Padding::Char(_)) = Padding::of_marked(as_written)
                    && field.data_type == DataType::String
                {
                    field.metadata.insert(keys::CHAR_VARCHAR.into(), padding.to_string().into());
                }
            }
            schema.check_unique_names().map_err(|error| error.with_hint("Rename one with AS."))?;
            Ok(Plan { root, schema, layouts: builder.into_layouts() })
        };
        compute(|| prodelta_sql::with_room(lower)).await
    }
}
