//! How DataFusion is set up, for views and for queries alike.

use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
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

/// The tokens of `sql`, without white space and comments.
pub fn tokens(sql: &str) -> Result<Vec<Token>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize();
    let mut tokens = tokens.map_err(|error| Error::invalid(format!("in the SQL: {error}")))?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    Ok(tokens)
}

/// Parses one statement, and refuses what DataFusion would answer wrongly.
pub fn parse(state: &SessionState, sql: &str) -> Result<Statement> {
    for pair in tokens(sql)?.windows(2) {
        if let [Token::Word(operator), Token::Word(all)] = pair
            && matches!(operator.keyword, Keyword::INTERSECT | Keyword::EXCEPT)
            && all.keyword == Keyword::ALL
        {
            let name = operator.value.to_uppercase();
            return Err(Error::unsupported(format!("{name} ALL is not supported"))
                .with_hint("DataFusion would not count the copies of a row. Leave out ALL."));
        }
    }
    let dialect = &state.config_options().sql_parser.dialect;
    state.sql_to_statement(sql, dialect).map_err(from_datafusion)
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
    Error::new(kind, Vec::from_iter(message.lines().map(str::trim)).join(" "))
}
