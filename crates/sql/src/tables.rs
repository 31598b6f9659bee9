//! Tables by path and as of a state, which DataFusion's grammar lacks.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use prodelta_core::{Error, Result};

use super::text::keyword;

/// The state that follows a table's name.
///
/// It reaches the planner as the table's schema: `t VERSION AS OF 3` is parsed as
/// `"VERSION AS OF 3".t`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AsOf<'a> {
    /// The text after `VERSION AS OF`.
    Version(&'a str),
    /// The text after `TIMESTAMP AS OF`.
    Timestamp(&'a str),
}

impl<'a> AsOf<'a> {
    /// The state that the name of a schema stands for, if any.
    pub fn of_schema(name: &'a str) -> Option<Self> {
        let version = name.strip_prefix("VERSION AS OF ").map(Self::Version);
        version.or_else(|| name.strip_prefix("TIMESTAMP AS OF ").map(Self::Timestamp))
    }
}

/// Turns Spark's ``delta.`/path` `` into `'/path'`.
pub(super) fn quote_paths(tokens: &mut Vec<TokenWithSpan>) {
    const BEFORE_A_TABLE: &str =
        "COPY DESC DESCRIBE EXISTS FROM HISTORY INTO JOIN OVERWRITE TABLE UPDATE USING VIEW";
    let is_any = |token: &Token, words: &str| {
        words.split(' ').any(|word| token.to_string().eq_ignore_ascii_case(word))
    };
    for at in (0..tokens.len()).rev() {
        if let [before, format, dot, path, ..] = &tokens[at..]
            && let (Token::Period, Token::Word(name)) = (&dot.token, &path.token)
            && name.quote_style == Some('`')
            && is_any(&format.token, "delta")
            && is_any(&before.token, BEFORE_A_TABLE)
            && name.value.contains(['/', '\\'])
        {
            let token = Token::SingleQuotedString(name.value.clone());
            let span = format.span.union(&path.span);
            tokens.splice(at + 1..at + 4, [TokenWithSpan { token, span }]);
        }
    }
}

/// Moves each `[FOR] VERSION AS OF x` and `[FOR] TIMESTAMP AS OF x` before its table: see [`AsOf`].
pub(super) fn qualify_states(tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    use Keyword as K;
    for at in (1..tokens.len()).rev() {
        let word = |at: usize| tokens.get(at).map_or(K::NoKeyword, |it| keyword(&it.token));
        let (kind @ (K::VERSION | K::TIMESTAMP), K::AS, K::OF) =
            (word(at), word(at + 1), word(at + 2))
        else {
            continue;
        };
        let table = at.saturating_sub(1 + usize::from(word(at - 1) == K::FOR));
        let last = at + 3 + usize::from(matches!(word(at + 3), K::TIMESTAMP | K::DATE));
        let state = match tokens.get(last).map(|it| &it.token) {
            Some(Token::Number(state, _) | Token::SingleQuotedString(state)) => state,
            // A column `version` is given the name `of`.
            Some(Token::Comma) => continue,
            _ if word(last) == K::FROM => continue,
            _ => {
                return Err(Error::invalid(format!("{kind:?} AS OF takes a constant"))
                    .with_hint("Write VERSION AS OF 7 or TIMESTAMP AS OF '2026-03-01 12:00:00'."));
            }
        };
        let schema = Token::make_word(&format!("{kind:?} AS OF {state}"), Some('"'));
        let name = [
            TokenWithSpan::wrap(schema),
            TokenWithSpan::wrap(Token::Period),
            tokens[table].clone(),
        ];
        tokens.splice(table..=last, name);
    }
    Ok(())
}
