//! Checks on the tokens of a statement, before it is parsed.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;
use prodelta_core::{Error, Result};

/// DataFusion recurses once for each link of a chain such as `a + b + c`, and would overflow a stack.
const MAX_CHAIN_LENGTH: usize = 200;

pub(super) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// Refuses what DataFusion would answer wrongly.
pub(super) fn check_words(tokens: &[Token]) -> Result<()> {
    for pair in tokens.windows(2) {
        let (what, hint) = match (keyword(&pair[0]), keyword(&pair[1])) {
            (operator @ (Keyword::INTERSECT | Keyword::EXCEPT), Keyword::ALL) => (
                format!("{operator:?} ALL"),
                "DataFusion would not count the copies of a row. Leave out ALL.",
            ),
            (Keyword::TABLESAMPLE, _) => ("TABLESAMPLE".to_owned(), "DataFusion would ignore it."),
            _ => continue,
        };
        return Err(Error::unsupported(format!("{what} is not supported")).with_hint(hint));
    }
    Ok(())
}

/// Whether a select list has a bare `*`, or a query starts with `FROM`.
pub(super) fn selects_all(tokens: &[Token]) -> bool {
    let starts_item = |token: &Token| {
        *token == Token::Comma
            || matches!(keyword(token), Keyword::SELECT | Keyword::DISTINCT | Keyword::ALL)
    };
    let starts_query = |token: &Token| {
        matches!(token, Token::LParen) || matches!(keyword(token), Keyword::UNION | Keyword::ALL)
    };
    tokens.first().is_some_and(|first| keyword(first) == Keyword::FROM)
        || tokens.windows(2).any(|pair| match keyword(&pair[1]) {
            Keyword::FROM => starts_query(&pair[0]),
            _ => starts_item(&pair[0]) && pair[1] == Token::Mul,
        })
}

/// The operators counted so far within one pair of brackets, from the loosest binding to the
/// tightest.
#[derive(Default)]
struct Chain {
    relations: usize,
    connectives: usize,
    operators: usize,
}

pub(super) fn check_depth(tokens: &[Token]) -> Result<()> {
    use Keyword as K;
    let (mut outer, mut chain) = (Vec::new(), Chain::default());
    for token in tokens {
        match (token, keyword(token)) {
            (Token::LParen | Token::LBracket, _) | (_, K::CASE) => {
                chain.operators += usize::from(*token == Token::LBracket);
                outer.push(std::mem::take(&mut chain));
            }
            (Token::RParen | Token::RBracket, _) | (_, K::END) => {
                chain = outer.pop().unwrap_or(chain)
            }
            (_, K::UNION | K::INTERSECT | K::EXCEPT | K::JOIN) => {
                chain = Chain { relations: chain.relations + 1, ..Chain::default() };
            }
            (Token::Comma, _) | (_, K::WHEN | K::THEN | K::ELSE) => {
                (chain.connectives, chain.operators) = (0, 0)
            }
            (_, K::AND | K::OR) => {
                (chain.connectives, chain.operators) = (chain.connectives + 1, 0)
            }
            (_, K::IS | K::IN | K::LIKE | K::ILIKE | K::AT | K::XOR | K::SIMILAR) => {
                chain.operators += 1
            }
            (
                Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::Period,
                _,
            ) => {}
            _ => chain.operators += 1,
        }
        let links = outer.iter().chain([&chain]).map(|c| c.relations + c.connectives + c.operators);
        if links.sum::<usize>() + outer.len() > MAX_CHAIN_LENGTH {
            let message =
                format!("the SQL chains more than {MAX_CHAIN_LENGTH} operators, joins or unions");
            return Err(Error::unsupported(message).with_hint("Use IN for a list of values."));
        }
    }
    Ok(())
}
