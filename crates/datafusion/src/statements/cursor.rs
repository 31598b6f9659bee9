//! Reading the clauses of a statement. The expressions and queries in them stay text.

use datafusion::sql::sqlparser::tokenizer::Token;
use prodelta::{DataType, Error, Result, col, parse_type};
use prodelta_sql::{Dialect, Lexeme};

use crate::catalog::Name;

/// A *phrase* is some keywords or punctuation with a blank between them, such as `NOT NULL`.
#[derive(Debug, Clone)]
pub(super) struct Cursor<'a> {
    sql: &'a str,
    lexemes: Vec<Lexeme>,
    at: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(sql: &'a str) -> Result<Self> {
        Ok(Self { sql, lexemes: Dialect::Spark.lexemes(sql)?, at: 0 })
    }

    pub(super) fn sees(&self, phrase: &str) -> bool {
        phrase.split(' ').zip(self.at..).all(|(wanted, at)| match self.token(at) {
            // A quoted name or a string prints with its quotes, and so is no keyword.
            Some(token) => token.to_string().eq_ignore_ascii_case(wanted),
            None => false,
        })
    }

    /// Passes over `phrase` if it is next.
    pub(super) fn eat(&mut self, phrase: &str) -> bool {
        let is_next = self.sees(phrase);
        self.at += if is_next { phrase.split(' ').count() } else { 0 };
        is_next
    }

    pub(super) fn require(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.at >= self.lexemes.len()
    }

    pub(super) fn end(&self) -> Result<()> {
        if self.is_at_end() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        Error::invalid(match self.token(self.at) {
            Some(found) => format!("in the SQL: expected {what}, but found `{found}`"),
            None => format!("in the SQL: expected {what}, but the statement ends"),
        })
    }

    pub(super) fn name(&mut self) -> Result<String> {
        self.next("a name", |token| match token {
            Token::Word(word) => Some(word.value.clone()),
            _ => None,
        })
    }

    pub(super) fn string(&mut self) -> Result<String> {
        self.next("a string in single quotes", |token| match token {
            Token::SingleQuotedString(text) => Some(text.clone()),
            _ => None,
        })
    }

    pub(super) fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let sign = if self.eat("-") { "-" } else { "" };
        self.next("a whole number", |token| match token {
            Token::Number(digits, _) => format!("{sign}{digits}").parse().ok(),
            _ => None,
        })
    }

    pub(super) fn table(&mut self) -> Result<Name> {
        let name = self.string().map(Name::Path).or_else(|_| self.name().map(Name::Given));
        name.map_err(|_| self.expected("a table's name or a quoted path"))
    }

    /// The names of `a.b.c`.
    pub(super) fn path(&mut self) -> Result<Vec<String>> {
        self.separated(".", Self::name)
    }

    pub(super) fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(item, item, …)`
    pub(super) fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.require("(")?;
        let items = self.separated(",", item)?;
        self.require(")").map(|()| items)
    }

    /// The text of what `read` passes over.
    pub(super) fn spanning<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, &'a str)> {
        let start = self.at;
        let value = read(self)?;
        let ends = self.lexemes[start..self.at].first().zip(self.lexemes[start..self.at].last());
        Ok((value, ends.map_or("", |(first, last)| &self.sql[first.bytes.start..last.bytes.end])))
    }

    /// The text up to the first of `stops` outside brackets and `CASE`, or up to a closing bracket.
    pub(super) fn until(&mut self, what: &str, stops: &[&str]) -> Result<&'a str> {
        let (start, mut closers) = (self.at, Vec::new());
        let ((), text) = self.spanning(|cursor| {
            while !cursor.is_at_end() {
                // A keyword is a mere name after a dot, and `DISTINCT FROM` is an operator.
                if cursor.eat("DISTINCT FROM") || (cursor.eat(".") && cursor.name().is_ok()) {
                    continue;
                }
                let is_stop = |stop: &&str| cursor.sees(stop);
                let pairs = [("(", ")"), ("[", "]"), ("CASE", "END")];
                if closers.is_empty() && stops.iter().chain(&[")"]).any(is_stop) {
                    break;
                } else if let Some((_, closer)) = pairs.iter().find(|(open, _)| is_stop(open)) {
                    closers.push(*closer);
                } else {
                    closers.pop_if(|closer| cursor.sees(closer));
                }
                cursor.at = cursor.lexemes.len().min(cursor.at + 1);
            }
            Ok(())
        })?;
        if self.at == start { Err(self.expected(what)) } else { Ok(text) }
    }

    /// Like [`Self::until`], for an expression that the library parses. There, a name in double
    /// quotes would be text.
    pub(super) fn filter_until(&mut self, stops: &[&str]) -> Result<String> {
        let start = self.at;
        let mut text = self.until("an expression", stops)?.to_owned();
        let offset = self.lexemes[start].bytes.start;
        for Lexeme { token, bytes } in self.lexemes[start..self.at].iter().rev() {
            if let Token::Word(name) = token
                && name.quote_style == Some('"')
            {
                text.replace_range(
                    bytes.start - offset..bytes.end - offset,
                    &col(&name.value).to_string(),
                );
            }
        }
        Ok(text)
    }

    /// `(expression)`, as [`Self::filter_until`] gives it.
    pub(super) fn filter_in_brackets(&mut self) -> Result<String> {
        self.require("(")?;
        let filter = self.filter_until(&[])?;
        self.require(")").map(|()| filter)
    }

    pub(super) fn data_type(&mut self) -> Result<DataType> {
        // Casts in queries know these names too.
        if self.eat("DOUBLE PRECISION") {
            return Ok(DataType::Double);
        } else if !self.sees("VARCHAR (") && (self.eat("VARCHAR") || self.eat("TEXT")) {
            return Ok(DataType::String);
        }
        let (_, text) = self.spanning(|cursor| {
            cursor.name().map_err(|_| cursor.expected("a type"))?;
            let mut depth = 0_usize;
            while depth > 0 || cursor.sees("(") || cursor.sees("<") {
                depth = cursor.next("the end of the type", |token| match token {
                    Token::LParen | Token::Lt => Some(depth + 1),
                    Token::RParen | Token::Gt => depth.checked_sub(1),
                    Token::ShiftRight => depth.checked_sub(2),
                    _ => Some(depth),
                })?;
            }
            Ok(())
        })?;
        parse_type(text)
    }

    /// The key or the value of a property: a string, or words and numbers with dots between them.
    pub(super) fn property_text(&mut self) -> Result<String> {
        let parts = self.separated(".", |cursor| {
            cursor.next("a property", |token| match token {
                Token::Word(word) => Some(word.value.clone()),
                Token::SingleQuotedString(text) | Token::Number(text, _) => Some(text.clone()),
                _ => None,
            })
        });
        Ok(parts?.join("."))
    }

    /// `(key = value, …)`
    pub(super) fn properties(&mut self) -> Result<Vec<(String, String)>> {
        self.list(|cursor| {
            let key = cursor.property_text()?;
            cursor.eat("=");
            Ok((key, cursor.property_text()?))
        })
    }

    fn token(&self, at: usize) -> Option<&Token> {
        self.lexemes.get(at).map(|lexeme| &lexeme.token)
    }

    fn next<T>(&mut self, what: &str, read: impl FnOnce(&Token) -> Option<T>) -> Result<T> {
        let value = self.token(self.at).and_then(read).ok_or_else(|| self.expected(what))?;
        self.at += 1;
        Ok(value)
    }
}

/// The path of `names` as the library takes it.
pub(super) fn column_path(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| col(name).to_string())).join(".")
}
