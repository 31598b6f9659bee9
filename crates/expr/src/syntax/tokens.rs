//! Tokens, and the parser's cursor over them.

use prodelta_core::{Error, ErrorKind, Result};
use sqlparser::dialect::Dialect;
use sqlparser::tokenizer::{Location, Token as Raw, TokenWithSpan, Tokenizer};

use super::literals::unescape;
use super::{MAX_DEPTH, too_deep};

#[derive(Debug)]
struct Spark;

impl Dialect for Spark {
    fn is_delimited_identifier_start(&self, c: char) -> bool {
        c == '`'
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }

    fn supports_nested_comments(&self) -> bool {
        true
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token {
    /// A keyword or a name.
    Word(String),
    /// A name in backticks.
    Quoted(String),
    /// A number, with its type suffix if it has one.
    Number(String),
    /// A string, and whether it stood in double quotes.
    Text(String, bool),
    Hex(String),
    Symbol(String),
    End,
}

pub(super) struct Parser {
    /// The tokens still to be read, the next one last.
    tokens: Vec<(Token, Location)>,
    depth: usize,
}

impl Parser {
    pub(super) fn new(sql: &str) -> Result<Self> {
        let raw = Tokenizer::new(&Spark, sql).with_unescape(false).tokenize_with_location();
        let raw =
            raw.map_err(|error| Error::wrap(ErrorKind::Invalid, error).prefixed("syntax error"))?;
        let mut tokens = Vec::new();
        let mut touches_previous = false;
        for TokenWithSpan { token, span } in raw {
            let is_space = matches!(token, Raw::Whitespace(_));
            if !is_space {
                push(&mut tokens, token, span.start, touches_previous)?;
            }
            touches_previous = !is_space;
        }
        tokens.reverse();
        Ok(Self { tokens, depth: 0 })
    }

    /// Applies `rule`, which must use up the text.
    pub(super) fn whole<T>(mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = rule(&mut self)?;
        if self.tokens.is_empty() {
            return Ok(parsed);
        }
        let error = self.expected("the end");
        Err(match self.sees(0, ",") && self.sees(2, "=") {
            true => error.with_new_hint("Set each column on its own, or join conditions with AND."),
            false => error,
        })
    }

    /// Applies a `rule` that may recurse.
    pub(super) fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let parsed = rule(self);
        self.depth -= 1;
        parsed
    }

    pub(super) fn peek(&self, ahead: usize) -> &Token {
        self.tokens.iter().nth_back(ahead).map_or(&Token::End, |(token, _)| token)
    }

    pub(super) fn advance(&mut self) -> Token {
        self.tokens.pop().map_or(Token::End, |(token, _)| token)
    }

    /// Whether the token `ahead` is this keyword or symbol.
    pub(super) fn sees(&self, ahead: usize, wanted: &str) -> bool {
        matches!(self.peek(ahead), Token::Word(text) | Token::Symbol(text)
            if text.eq_ignore_ascii_case(wanted))
    }

    /// Moves past this keyword or symbol if it is next.
    pub(super) fn eat(&mut self, wanted: &str) -> bool {
        self.sees(0, wanted) && self.tokens.pop().is_some()
    }

    pub(super) fn require(&mut self, wanted: &str) -> Result<()> {
        if self.eat(wanted) { Ok(()) } else { Err(self.expected(&format!("`{wanted}`"))) }
    }

    /// Moves past one `>`, which in `array<array<int>>` is a part of a longer token.
    pub(super) fn close_angle(&mut self) -> Result<()> {
        match self.tokens.last_mut() {
            Some((Token::Symbol(symbol), _)) if symbol.starts_with(">>") => {
                symbol.pop();
                Ok(())
            }
            _ => self.require(">"),
        }
    }

    pub(super) fn name(&mut self) -> Result<String> {
        let (Token::Word(name) | Token::Quoted(name)) = self.peek(0).clone() else {
            return Err(self.expected("a name"));
        };
        self.advance();
        Ok(name)
    }

    pub(super) fn path(&mut self) -> Result<Vec<String>> {
        self.separated(".", Self::name)
    }

    /// One string. Neighbouring strings are joined.
    pub(super) fn text(&mut self) -> Result<String> {
        let mut joined: Option<String> = None;
        while let Token::Text(part, _) = self.peek(0) {
            joined.get_or_insert_default().push_str(part);
            self.advance();
        }
        joined.ok_or_else(|| self.expected("a string"))
    }

    /// One or more of `rule`.
    pub(super) fn separated<T>(
        &mut self,
        separator: &str,
        rule: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![rule(self)?];
        while self.eat(separator) {
            items.push(rule(self)?);
        }
        Ok(items)
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let found = match self.tokens.last() {
            None | Some((Token::End, _)) => "the end".to_owned(),
            Some((Token::Text(..) | Token::Hex(_), at)) => {
                format!("a string {}", describe_location(*at))
            }
            Some((Token::Word(t) | Token::Quoted(t) | Token::Number(t) | Token::Symbol(t), at)) => {
                format!("`{t}` {}", describe_location(*at))
            }
        };
        Error::invalid(format!("syntax error: expected {what}, found {found}"))
            .with_hint("This is Spark SQL: strings go in 'quotes', and odd names in `backticks`.")
    }
}

fn describe_location(at: Location) -> String {
    match at.line {
        1 => format!("at character {}", at.column),
        line => format!("at line {line}, character {}", at.column),
    }
}

fn push(tokens: &mut Vec<(Token, Location)>, raw: Raw, at: Location, touches: bool) -> Result<()> {
    let previous = tokens.last_mut().filter(|_| touches).map(|(token, _)| token);
    let token = match (raw, previous) {
        (Raw::Word(word), _) if word.quote_style.is_some() => {
            Token::Quoted(word.value.replace("``", "`"))
        }
        (Raw::Word(suffix), Some(Token::Number(number))) => {
            number.push_str(&suffix.value);
            return Ok(());
        }
        (Raw::Word(word), _) => Token::Word(word.value),
        (Raw::Number(digits, long), _) => Token::Number(digits + if long { "L" } else { "" }),
        (
            Raw::SingleQuotedString(raw) | Raw::DoubleQuotedString(raw),
            Some(Token::Word(prefix)),
        ) if prefix.eq_ignore_ascii_case("r") => {
            tokens.pop();
            Token::Text(raw, false)
        }
        (Raw::SingleQuotedString(escaped), _) => Token::Text(unescape(&escaped, '\'')?, false),
        (Raw::DoubleQuotedString(escaped), _) => Token::Text(unescape(&escaped, '"')?, true),
        (Raw::HexStringLiteral(digits), _) => Token::Hex(digits),
        (Raw::Gt, Some(Token::Symbol(shift))) if shift == ">>" => {
            shift.push('>');
            return Ok(());
        }
        (Raw::DoubleTilde, _) => {
            tokens.push((Token::Symbol("~".to_owned()), at));
            Token::Symbol("~".to_owned())
        }
        (symbol, _) => Token::Symbol(symbol.to_string()),
    };
    tokens.push((token, at));
    Ok(())
}
