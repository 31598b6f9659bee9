//! `DIFF table [KEY (columns)] [WHERE predicate] FROM state TO state`

use std::sync::Arc;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use prodelta::{Diff, Error, ErrorKind, Ref, Result, Table, col, lit};
use prodelta_sql::Dialect;

use crate::feed::{Feed, Request};
use crate::heads::Heads;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct DiffStatement {
    pub(crate) table: String,
    key: Option<Vec<String>>,
    /// In Spark SQL.
    filter: Option<String>,
    from: Ref,
    to: Ref,
}

impl DiffStatement {
    /// `None` if `sql` is another kind of statement.
    pub(crate) fn parse(sql: &str) -> Result<Option<Self>> {
        let tokens = Dialect::Spark.tokens(sql)?;
        let mut parser = Parser::new(&GenericDialect).with_tokens(tokens.clone());
        if !skip(&mut parser, "DIFF") {
            return Ok(None);
        }
        Self::after_keyword(&mut parser, &tokens).map(Some).map_err(|error| {
            Error::wrap(ErrorKind::Invalid, error).with_hint(
                "Write DIFF table [KEY (a, b)] [WHERE ...] FROM state TO state, where a state is \
                 [BRANCH name] [AT VERSION 7 | AT TIME '2026-03-01'].",
            )
        })
    }

    fn after_keyword(parser: &mut Parser, tokens: &[Token]) -> Result<Self, ParserError> {
        let table = parser.parse_identifier()?.value;
        let key = parser.parse_keyword(Keyword::KEY).then(|| {
            parser.expect_token(&Token::LParen)?;
            let names =
                parser.parse_comma_separated(|parser| Ok(parser.parse_identifier()?.value))?;
            parser.expect_token(&Token::RParen).map(|_| names)
        });
        let key = key.transpose()?;
        let filter = parser.parse_keyword(Keyword::WHERE).then(|| {
            let start = parser.index();
            parser
                .parse_expr()
                .map(|_| in_spark_sql(&tokens[start..parser.index().min(tokens.len())]))
        });
        let filter = filter.transpose()?;
        parser.expect_keyword_is(Keyword::FROM)?;
        let from = state(parser)?;
        parser.expect_keyword_is(Keyword::TO)?;
        let to = state(parser)?;
        let _is_optional = parser.consume_token(&Token::SemiColon);
        parser.expect_token(&Token::EOF).map(|_| Self { table, key, filter, from, to })
    }

    pub(crate) async fn open(self, table: &Table) -> Result<Arc<Feed>> {
        let request = |from, to| {
            let diff = self.key.into_iter().fold(table.diff(from, to), Diff::key);
            Request::Diff(self.filter.into_iter().fold(diff, Diff::filter))
        };
        Feed::open(&mut Heads::default(), table, [self.from, self.to], request).await
    }
}

fn state(parser: &mut Parser) -> Result<Ref, ParserError> {
    let is_named = skip(parser, "BRANCH") || skip(parser, "TAG");
    let name = is_named.then(|| parser.parse_identifier()).transpose()?;
    let has_at = parser.parse_keyword(Keyword::AT);
    let point = if parser.parse_keyword(Keyword::VERSION) {
        Ref::version(parser.parse_literal_uint()?)
    } else if parser.parse_keyword(Keyword::TIME) {
        let text = parser.parse_literal_string()?;
        // Only a time has a dash and no name.
        let time =
            text.parse().ok().filter(|time: &Ref| time.name().is_none() && text.contains('-'));
        time.ok_or_else(|| ParserError::ParserError(format!("`{text}` is not a time")))?
    } else if has_at || name.is_none() {
        return parser.expected("BRANCH, VERSION or TIME", parser.peek_token());
    } else {
        Ref::latest()
    };
    Ok(point.on(name.map_or("main".to_owned(), |name| name.value)))
}

/// Passes over `word`, which is no keyword to the parser, if it is next.
fn skip(parser: &mut Parser, word: &str) -> bool {
    let is_next = matches!(&parser.peek_token_ref().token,
        Token::Word(next) if next.quote_style.is_none() && next.value.eq_ignore_ascii_case(word));
    if is_next {
        parser.advance_token();
    }
    is_next
}

/// Spark would take a name in double quotes for text.
fn in_spark_sql(tokens: &[Token]) -> String {
    let spelled = tokens.iter().map(|token| match token {
        Token::Word(name) if name.quote_style.is_some() => col(&name.value).to_string(),
        Token::SingleQuotedString(text) => lit(text).to_string(),
        Token::DuckIntDiv => "div".to_owned(),
        other => other.to_string(),
    });
    Vec::from_iter(spelled).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn states(rest: &str) -> Result<String> {
        let statement = DiffStatement::parse(&format!("diff t {rest}"))?.unwrap();
        Ok(format!("{} {}", statement.from, statement.to))
    }

    #[test]
    fn every_way_to_name_a_state_parses() {
        assert_eq!(states("FROM AT VERSION 1 TO BRANCH b;").unwrap(), "main@1 b");
        assert_eq!(states("from tag \"v1.2\" to branch b at version 7").unwrap(), "v1.2 b@7");
        assert_eq!(
            states("FROM TIME '2026-03-01' TO BRANCH b AT TIME '2026-03-02 10:00'").unwrap(),
            "main@2026-03-01T00:00:00.000Z b@2026-03-02T10:00:00.000Z"
        );
        for bad in [
            "",
            "FROM TO",
            "FROM TIME '7' TO VERSION 1",
            "FROM VERSION 1 TO BRANCH b AT",
            "FROM VERSION 1 TO VERSION 2 x",
        ] {
            assert!(states(bad).is_err(), "{bad}");
        }
        assert_eq!(DiffStatement::parse("SELECT 'diff'").unwrap(), None);
    }

    #[test]
    fn a_filter_keeps_its_meaning_and_its_own_from() {
        let sql = r#"DIFF t WHERE "a b" IS DISTINCT FROM 'c\\' FROM VERSION 0 TO VERSION 1"#;
        let filter = DiffStatement::parse(sql).unwrap().unwrap().filter;
        assert_eq!(filter.unwrap(), r"`a b` IS DISTINCT FROM 'c\\'");
    }
}
