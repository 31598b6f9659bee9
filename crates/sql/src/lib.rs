//! Spark's SQL dialect on DataFusion, for views and for queries alike.
//!
//! DataFusion parses and plans a statement. Module `typing` then rewrites the plan, so that
//! literals, operators and conversions mean what they mean in Spark. It takes that meaning from
//! `prodelta-expr`, which also evaluates the filters of scans and writes.
//!
//! This crate is a part of `prodelta` and `prodelta-datafusion`, which are the ones to depend on.

mod collations;
mod embedded;
mod errors;
mod exists;
pub mod filters;
mod floats;
mod guards;
mod kernel;
mod memory;
mod names;
mod planners;
mod synonyms;
mod syntax;
mod tables;
mod text;
mod tokens;
mod typing;
mod workarounds;

use std::sync::Arc;

use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::{GenericDialect, dialect_from_str};
use datafusion::sql::sqlparser::tokenizer::Token;
use prodelta_core::{Error, Result};
pub use prodelta_expr::{Padding, schema_with_padding};
use serde::{Deserialize, Serialize};

pub use self::errors::{external, from_datafusion};
pub use self::floats::{normalised, with_one_nan};
pub use self::guards::guarded_terms;
pub use self::memory::SharedPool;
pub use self::names::Relation;
pub use self::tables::AsOf;
pub use self::tokens::{Lexeme, statements};
use self::typing::Typing;

/// What the literals, operators and conversions of a query mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// What they mean in Spark.
    Spark,
    /// What they mean in DataFusion, unless that gives wrong results. Only views that were created
    /// in format version 1 use it.
    DataFusion,
}

/// DataFusion's `enable_ident_normalization`. Without it a column `OrderId` needs no quotes.
pub const LOWERCASES_NAMES: bool = false;

/// DataFusion's default settings, with the parser options that both dialects need.
pub fn config() -> SessionConfig {
    let mut config = SessionConfig::new();
    let parser = &mut config.options_mut().sql_parser;
    parser.enable_ident_normalization = LOWERCASES_NAMES;
    // `price * 0.9` is exact, as in Spark.
    parser.parse_float_as_decimal = true;
    // Up to this size, sharing one hash table costs less than repartitioning both sides of a join.
    config.options_mut().optimizer.hash_join_single_partition_threshold = 32 << 20;
    config
}

/// Runs `work` with a stack large enough to plan the deepest statement that we accept, even in a
/// debug build.
pub fn with_room<T>(work: impl FnOnce() -> T) -> T {
    const STACK_BYTES: usize = 16 << 20;
    stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, work)
}

/// Awaits `planning` on the large stack of [`with_room`].
pub async fn planned<T>(planning: impl Future<Output = T>) -> T {
    let mut planning = Box::pin(planning);
    std::future::poll_fn(|context| with_room(|| planning.as_mut().poll(context))).await
}

impl Dialect {
    /// Adds this dialect's functions, planners and workarounds to `state`, and removes the
    /// optimizer rules named in `left_out`.
    pub fn set_up(self, state: SessionState, left_out: &[&str]) -> SessionState {
        let rules = state.optimizers().iter().filter(|rule| !left_out.contains(&rule.name()));
        let rules = rules.cloned().map(workarounds::guarded).collect();
        let planner = Arc::new(guards::Guarding(state.query_planner().clone()));
        let functions = planners::functions(self, &state);
        let mut builder = SessionStateBuilder::new_from_existing(state)
            .with_optimizer_rules(rules)
            .with_query_planner(planner);
        builder.scalar_functions().get_or_insert_default().extend(functions);
        if self == Self::Spark {
            builder.expr_planners().get_or_insert_default().insert(0, Arc::new(planners::Spark));
            builder.type_planner().get_or_insert_with(|| Arc::new(planners::Spark));
        }
        let mut state = builder.build();
        let _never_fails = state.register_function_rewrite(Arc::new(workarounds::MapKeys));
        state
    }

    /// The tokens of `sql`, without white space and comments.
    pub fn lexemes(self, sql: &str) -> Result<Vec<Lexeme>> {
        Ok(tokens::located(sql, tokens::tokenize(sql, self)?))
    }

    fn tokens(self, sql: &str) -> Result<Vec<Token>> {
        let tokens = Vec::from_iter(self.lexemes(sql)?.into_iter().map(|lexeme| lexeme.token));
        text::check_depth(&tokens).map(|()| tokens)
    }

    /// Parses one statement, and refuses what DataFusion would answer wrongly.
    pub fn parse(self, config: &SessionConfig, sql: &str) -> Result<Statement> {
        text::check_words(&self.tokens(sql)?)?;
        let options = &config.options().sql_parser;
        let grammar = dialect_from_str(options.dialect).unwrap_or(Box::new(GenericDialect));
        let mut tokens = tokens::tokenize(sql, self)?;
        if self == Self::Spark {
            tables::qualify_states(&mut tokens)?;
        }
        let parser = DFParserBuilder::new(tokens)
            .with_dialect(grammar.as_ref())
            .with_recursion_limit(options.recursion_limit.get());
        with_room(|| {
            let parsed = parser.build().and_then(|mut parser| parser.parse_statements());
            let mut statements = parsed.map_err(from_datafusion)?;
            match (statements.pop_front(), statements.is_empty()) {
                (Some(mut only), true) => {
                    syntax::adapt(&mut only, self)?;
                    // This tells the uses of `WITH` queries from those of tables.
                    self.respell_names(&mut only, &|_| None);
                    Ok(only)
                }
                (Some(_), false) => Err(Error::unsupported("only one statement is run at a time")),
                (None, _) => Err(Error::invalid("the SQL has no statement")),
            }
        })
    }

    /// Spells each name in `statement` as it is defined, so that case does not count.
    pub fn respell_names(
        self,
        statement: &mut Statement,
        columns_of: &dyn Fn(Relation) -> Option<Vec<String>>,
    ) {
        if self == Self::Spark {
            with_room(|| names::respell(statement, columns_of));
        }
    }

    /// Refuses the `plan` of `sql` if DataFusion would answer it wrongly.
    pub fn check_plan(self, plan: &LogicalPlan, sql: &str) -> Result<()> {
        collations::check(plan)?;
        workarounds::check_using(plan, text::selects_all(&self.tokens(sql)?))
    }

    /// Rewrites an unoptimized plan to have this dialect's meaning when DataFusion runs it.
    pub fn typed_query(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Typing::new(self, false).plan(plan).map_err(from_datafusion)
    }

    /// Rewrites an unoptimized plan to have this dialect's meaning when a view's operators run it.
    pub fn typed_view(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Typing::new(self, true).plan(plan).map_err(from_datafusion)
    }
}
