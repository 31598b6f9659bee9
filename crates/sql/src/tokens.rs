//! The tokens of a statement, with strings and numbers as Spark reads them.

use std::any::TypeId;
use std::ops::Range;

use datafusion::sql::sqlparser::dialect::{self as grammar, GenericDialect};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{
    Location, Token, TokenWithSpan, Tokenizer, TokenizerError, Word,
};
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_expr::unescape;

use super::text::keyword;
use super::{Dialect, tables};

const NUMBER_SUFFIXES: [&str; 6] = ["Y", "S", "L", "F", "D", "BD"];

/// The generic dialect's tokens, but a backslash in a string starts an escape.
#[derive(Debug)]
struct Escapes;

impl grammar::Dialect for Escapes {
    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, c: char) -> bool {
        GenericDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        GenericDialect.is_identifier_part(c)
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }

    fn supports_pipe_operator(&self) -> bool {
        true
    }

    fn supports_string_escape_constant(&self) -> bool {
        true
    }
}

/// A token, and where it is written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lexeme {
    /// A string is without its escapes.
    pub token: Token,
    /// The bytes of the statement that spell it.
    pub bytes: Range<usize>,
}

/// The statements of `sql`, which semicolons separate.
pub fn statements(sql: &str) -> Result<Vec<&str>> {
    let lexemes = located(sql, undecoded(sql)?);
    let statements = lexemes.split(|lexeme| lexeme.token == Token::SemiColon);
    Ok(statements.filter_map(|it| sql.get(it.first()?.bytes.start..it.last()?.bytes.end)).collect())
}

/// The `tokens` of `sql`, without white space and comments.
pub(super) fn located(sql: &str, tokens: Vec<TokenWithSpan>) -> Vec<Lexeme> {
    let (mut here, mut characters) = (Location::new(1, 1), sql.char_indices().peekable());
    let mut offset_of = |place: Location| {
        while let Some((_, passed)) = characters.next_if(|_| here < place) {
            here = match passed {
                '\n' => Location::new(here.line + 1, 1),
                _ => Location::new(here.line, here.column + 1),
            };
        }
        characters.peek().map_or(sql.len(), |(offset, _)| *offset)
    };
    let tokens = tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_)));
    tokens
        .map(|it| Lexeme {
            token: it.token,
            bytes: offset_of(it.span.start)..offset_of(it.span.end),
        })
        .collect()
}

fn undecoded(sql: &str) -> Result<Vec<TokenWithSpan>> {
    Tokenizer::new(&Escapes, sql).with_unescape(false).tokenize_with_location().map_err(invalid)
}

fn invalid(error: TokenizerError) -> Error {
    Error::wrap(ErrorKind::Invalid, error).prefixed("in the SQL")
}

pub(super) fn tokenize(sql: &str, dialect: Dialect) -> Result<Vec<TokenWithSpan>> {
    if dialect == Dialect::DataFusion {
        return Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(invalid);
    }
    let raw = undecoded(sql)?;
    check_patterns(&raw)?;
    let mut tokens = Vec::<TokenWithSpan>::new();
    for TokenWithSpan { token, span } in raw {
        match (tokens.last_mut().map(|last| (&mut last.token, &mut last.span)), decoded(token)?) {
            (_, Token::Whitespace(_)) => {}
            (Some((Token::Number(number, _), whole)), Token::Word(word))
                if whole.end == span.start
                    && word.quote_style.is_none()
                    && NUMBER_SUFFIXES.contains(&word.value.to_uppercase().as_str()) =>
            {
                number.push_str(&word.value);
                whole.end = span.end;
            }
            (Some((Token::SingleQuotedString(start), whole)), Token::SingleQuotedString(rest)) => {
                start.push_str(&rest);
                whole.end = span.end;
            }
            (_, token) => tokens.push(TokenWithSpan { token, span }),
        }
    }
    for at in 1..tokens.len().saturating_sub(1) {
        let [before, token, after] = [at - 1, at, at + 1].map(|at| &tokens[at].token);
        if is_division(before, token, after) {
            // The parser knows integer division by this symbol.
            tokens[at].token = Token::DuckIntDiv;
        } else if is_exists_of_array(before, token, after) {
            tokens[at - 1].token = Token::Word(Word {
                value: "exists".to_owned(),
                quote_style: None,
                keyword: Keyword::NoKeyword,
            });
        }
    }
    tables::quote_paths(&mut tokens);
    Ok(tokens)
}

/// Whether the tokens start a call of the function `exists`, and not a test of a subquery.
fn is_exists_of_array(name: &Token, bracket: &Token, first: &Token) -> bool {
    use Keyword as K;
    (keyword(name), bracket) == (K::EXISTS, &Token::LParen)
        && matches!(first, Token::Word(_))
        && !matches!(keyword(first), K::SELECT | K::WITH | K::FROM | K::VALUES | K::TABLE)
}

fn decoded(token: Token) -> Result<Token> {
    Ok(match token {
        Token::SingleQuotedString(escaped) => Token::SingleQuotedString(unescape(&escaped, '\'')?),
        Token::SingleQuotedRawStringLiteral(raw) | Token::DoubleQuotedRawStringLiteral(raw) => {
            Token::SingleQuotedString(raw)
        }
        Token::Number(digits, true) => Token::Number(digits + "L", false),
        Token::Word(mut word) if let Some(quote) = word.quote_style => {
            word.value = word.value.replace(&format!("{quote}{quote}"), &quote.to_string());
            Token::Word(word)
        }
        other => other,
    })
}

/// Whether `word` is the operator `div`, and not a column or a table of that name.
fn is_division(before: &Token, word: &Token, after: &Token) -> bool {
    use Keyword as K;
    const CLAUSES: [Keyword; 29] = [
        K::ALL,
        K::AND,
        K::AS,
        K::ASC,
        K::BETWEEN,
        K::BY,
        K::DESC,
        K::DISTINCT,
        K::ELSE,
        K::FROM,
        K::GROUP,
        K::HAVING,
        K::IN,
        K::INTO,
        K::IS,
        K::JOIN,
        K::LIKE,
        K::LIMIT,
        K::NOT,
        K::ON,
        K::OR,
        K::ORDER,
        K::OVERWRITE,
        K::SELECT,
        K::THEN,
        K::UNION,
        K::WHEN,
        K::WHERE,
        K::WITH,
    ];
    let is_operand = |token: &Token| match token {
        Token::Word(word) => !CLAUSES.contains(&word.keyword),
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => true,
        _ => false,
    };
    let ends = matches!(before, Token::RParen | Token::RBracket);
    let starts = matches!(after, Token::LParen | Token::Minus | Token::Plus);
    keyword(word) == K::DIV
        && (ends || (is_operand(before) && keyword(before) != K::CASE))
        && (starts || is_operand(after))
}

/// Refuses a string such as `'\d+'` beside a regular expression: it would lose its backslash.
fn check_patterns(tokens: &[TokenWithSpan]) -> Result<()> {
    let takes_pattern = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) => word.value.to_lowercase().starts_with("regexp_"),
        Token::Tilde | Token::TildeAsterisk => true,
        other => matches!(other, Token::ExclamationMarkTilde | Token::ExclamationMarkTildeAsterisk),
    };
    let loses_backslash = |token: &&TokenWithSpan| {
        let Token::SingleQuotedString(text) = &token.token else { return false };
        let text = text.replace(r"\\", "");
        let mut escapes = text.split('\\').skip(1);
        escapes.any(|rest| !rest.starts_with(['\'', '"', 'n', 'r', 't', 'u', '%', '_']))
    };
    match tokens.iter().find(loses_backslash).filter(|_| tokens.iter().any(takes_pattern)) {
        Some(text) => {
            Err(Error::invalid(format!("the string {} would lose a backslash", text.token))
                .with_hint(format!("Write it raw, as r{}, or double the backslash.", text.token)))
        }
        None => Ok(()),
    }
}
