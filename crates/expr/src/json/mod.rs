//! JSON, read as Spark's parser reads it.
//!
//! `serde_json` will not do: Spark takes single quotes, `NaN` and repeated keys, ignores what
//! follows the first value, and needs each number as it was written.

mod print;

use std::borrow::Cow;

use prodelta_core::{Error, Result};

pub(crate) use self::print::{Surrogates, write_double, write_string};

/// Everything that walks a value recurses, and relies on this.
const MAX_DEPTH: usize = 128;

const NON_FINITE: [&str; 6] = ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"];

pub(crate) enum Json<'a> {
    Null,
    Boolean(bool),
    /// Digits, with or without a minus sign.
    Integer(&'a str),
    /// Any other number.
    Real(&'a str),
    Text(Cow<'a, str>),
    /// A string with half of a surrogate pair, which is refused only where it is used.
    Unpaired,
    Array(Vec<Self>),
    Object(Vec<(Cow<'a, str>, Self)>),
}

/// What a function takes beyond the standard.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Standard,
    /// Single quotes, and control characters in strings.
    Path,
    /// Single quotes, NaN and infinities.
    Record,
}

impl<'a> Json<'a> {
    /// The first value in `text`, or nothing if that is malformed.
    pub(crate) fn parse(text: &'a str, dialect: Dialect) -> Result<Option<Self>> {
        let mut parser = Parser { rest: text, dialect, is_too_deep: false };
        let value = parser.value(0);
        if parser.is_too_deep {
            return Err(Error::unsupported(format!(
                "JSON that is nested more than {MAX_DEPTH} levels deep is not supported"
            )));
        }
        Ok(value.filter(|value| match value {
            Self::Integer(_) | Self::Real(_) => parser.rest.chars().next().is_none_or(is_space),
            Self::Null | Self::Boolean(_) => {
                !parser.rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            }
            _ => true,
        }))
    }
}

pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r')
}

/// NaN or an infinity, by one of its names.
pub(crate) fn non_finite(name: &str) -> Option<f64> {
    NON_FINITE.contains(&name).then(|| name.parse().ok())?
}

pub(crate) fn unpaired() -> Error {
    Error::unsupported("a JSON string with half of a surrogate pair is not supported")
}

struct Parser<'a> {
    rest: &'a str,
    dialect: Dialect,
    is_too_deep: bool,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn token(&mut self, wanted: &str) -> bool {
        self.rest = self.rest.trim_start_matches(is_space);
        self.eat(wanted)
    }

    fn value(&mut self, depth: usize) -> Option<Json<'a>> {
        if depth >= MAX_DEPTH {
            self.is_too_deep = true;
            None
        } else if self.token("[") {
            self.items("]", |parser| parser.value(depth + 1)).map(Json::Array)
        } else if self.eat("{") {
            self.items("}", |parser| Some((parser.key()?, parser.value(depth + 1)?)))
                .map(Json::Object)
        } else {
            self.scalar()
        }
    }

    fn items<T>(&mut self, end: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.token(end) {
            (items.is_empty() || self.eat(",")).then_some(())?;
            items.push(item(self)?);
        }
        Some(items)
    }

    fn key(&mut self) -> Option<Cow<'a, str>> {
        self.rest = self.rest.trim_start_matches(is_space);
        let (key, _) = self.string()?;
        self.token(":").then_some(key)
    }

    fn scalar(&mut self) -> Option<Json<'a>> {
        if self.rest.starts_with(['"', '\'']) {
            let (text, is_whole) = self.string()?;
            Some(if is_whole { Json::Text(text) } else { Json::Unpaired })
        } else if self.eat("null") {
            Some(Json::Null)
        } else if self.eat("true") {
            Some(Json::Boolean(true))
        } else if self.eat("false") {
            Some(Json::Boolean(false))
        } else if self.dialect == Dialect::Record
            && let Some(name) = NON_FINITE.iter().find(|name| self.eat(name))
        {
            Some(Json::Real(name))
        } else {
            self.number()
        }
    }

    fn digits(&mut self) -> Option<&'a str> {
        let (digits, rest) =
            self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        (!digits.is_empty()).then_some(digits)
    }

    fn number(&mut self) -> Option<Json<'a>> {
        let start = self.rest;
        self.eat("-");
        self.digits().filter(|whole| *whole == "0" || !whole.starts_with('0'))?;
        let after_whole = self.rest.len();
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        let text = &start[..start.len() - self.rest.len()];
        Some(if self.rest.len() == after_whole { Json::Integer(text) } else { Json::Real(text) })
    }

    /// A string, and whether all its surrogates are paired.
    fn string(&mut self) -> Option<(Cow<'a, str>, bool)> {
        let has_extensions = self.dialect != Dialect::Standard;
        let quote =
            self.rest.chars().next().filter(|c| *c == '"' || (*c == '\'' && has_extensions))?;
        self.rest = &self.rest[1..];
        // UTF-16, because a character may be written as two \u escapes.
        let mut units = Vec::new();
        loop {
            let (plain, rest) = self.rest.split_at(self.rest.find([quote, '\\'])?);
            if self.dialect != Dialect::Path && plain.bytes().any(|byte| byte < b' ') {
                return None;
            }
            self.rest = &rest[1..];
            if rest.starts_with(quote) && units.is_empty() {
                return Some((plain.into(), true));
            }
            units.extend(plain.encode_utf16());
            if rest.starts_with(quote) {
                let is_whole = char::decode_utf16(units.iter().copied()).all(|c| c.is_ok());
                return Some((String::from_utf16_lossy(&units).into(), is_whole));
            }
            units.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Option<u16> {
        let (letter, rest) = self.rest.split_at_checked(1)?;
        self.rest = rest;
        Some(match letter {
            "b" => 8,
            "t" => 9,
            "n" => 10,
            "f" => 12,
            "r" => 13,
            "'" if self.dialect == Dialect::Standard => return None,
            "\"" | "'" | "\\" | "/" => letter.encode_utf16().next()?,
            "u" => {
                let (code, rest) =
                    rest.split_at_checked(4).filter(|(code, _)| !code.starts_with('+'))?;
                self.rest = rest;
                u16::from_str_radix(code, 16).ok()?
            }
            _ => return None,
        })
    }
}
