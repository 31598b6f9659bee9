//! How DataFusion is set up, for views and for queries alike.

mod mends;
mod text;

use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use prodelta_log::{Error, ErrorKind, Result};

pub fn config() -> SessionConfig {
    let mut config = SessionConfig::new();
    let parser = &mut config.options_mut().sql_parser;
    // A column `OrderId` needs no quotes, and `price * 0.9` is exact, as in Spark.
    parser.enable_ident_normalization = false;
    parser.parse_float_as_decimal = true;
    config
}

/// `state` with our mends, and without the optimizer rules named in `left_out`.
pub fn mended(state: SessionState, left_out: &[&str]) -> SessionState {
    let rules = state.optimizers().iter().filter(|rule| !left_out.contains(&rule.name()));
    let rules = rules.cloned().map(mends::guarded).collect();
    let mut state =
        SessionStateBuilder::new_from_existing(state).with_optimizer_rules(rules).build();
    let _never_fails = state.register_function_rewrite(Arc::new(mends::MapKeys));
    state
}

/// The tokens of `sql`, without white space and comments.
pub fn tokens(sql: &str) -> Result<Vec<Token>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize();
    let mut tokens = tokens.map_err(|error| Error::invalid(format!("in the SQL: {error}")))?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    text::check_depth(&tokens).map(|()| tokens)
}

/// Parses one statement, and refuses what DataFusion would answer wrongly.
pub fn parse(state: &SessionState, sql: &str) -> Result<Statement> {
    text::check_words(&tokens(sql)?)?;
    let dialect = &state.config_options().sql_parser.dialect;
    with_room(|| state.sql_to_statement(sql, dialect)).map_err(from_datafusion)
}

/// Refuses the `plan` of `sql` if DataFusion would answer it wrongly.
pub fn check_plan(plan: &LogicalPlan, sql: &str) -> Result<()> {
    mends::check_using(plan, text::selects_all(&tokens(sql)?))
}

/// Runs `work` on a stack on which the longest chain can be planned, even in a debug build.
pub fn with_room<T>(work: impl FnOnce() -> T) -> T {
    const STACK_BYTES: usize = 16 << 20;
    stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, work)
}

/// Polls `planning` [with room](with_room).
pub async fn planned<T>(planning: impl Future<Output = T>) -> T {
    let mut planning = Box::pin(planning);
    std::future::poll_fn(|context| with_room(|| planning.as_mut().poll(context))).await
}

pub fn from_datafusion(error: DataFusionError) -> Error {
    let kind = match error.find_root() {
        DataFusionError::External(inner) if let Some(ours) = inner.downcast_ref::<Error>() => {
            let copy = Error::new(ours.kind(), ours.to_string());
            return ours.hint().into_iter().fold(copy, Error::with_hint);
        }
        DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
        DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Unavailable,
        DataFusionError::Internal(_) => ErrorKind::Internal,
        _ => ErrorKind::Invalid,
    };
    let message = error.find_root().strip_backtrace();
    // Its advice on names is about a setting that is ours.
    let lines = message.lines().filter(|line| !line.contains("enable_ident_normalization"));
    Error::new(kind, Vec::from_iter(lines.map(str::trim)).join(" "))
}
