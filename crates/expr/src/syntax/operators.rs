//! The grammar of operators, by precedence climbing.

use prodelta_core::{Error, Result};

use super::literals::constant;
use super::tokens::{Parser, Token};
use super::{Ast, Comparison, Form, Operator, Precedence, too_deep};
use crate::cast::CastMode;

const PREDICATES: [&str; 7] = ["is", "in", "between", "like", "ilike", "rlike", "regexp"];
const UNSUPPORTED: [&str; 2] = ["->", "collate"];

impl Parser {
    /// An expression whose operators are all at least as tight as `floor`.
    pub(super) fn expression(&mut self, floor: Precedence) -> Result<Ast> {
        self.nested(|parser| {
            let first = parser.prefixed()?;
            parser.operators(first, floor)
        })
    }

    fn prefixed(&mut self) -> Result<Ast> {
        // The sign is part of a number, which makes -2147483648 an int.
        let (form, floor) = if self.sees(0, "-") && !matches!(self.peek(1), Token::Number(_)) {
            (Form::Negate, Precedence::Sign)
        } else if self.sees(0, "+") {
            (Form::Call("positive".to_owned()), Precedence::Sign)
        } else if self.sees(0, "~") {
            (Form::Call("~".to_owned()), Precedence::Sign)
        } else if self.sees(0, "not") || self.sees(0, "!") {
            (Form::Not, Precedence::Not)
        } else {
            return self.operand();
        };
        self.advance();
        Ok(self.expression(floor)?.apply(form, []))
    }

    fn operators(&mut self, mut left: Ast, floor: Precedence) -> Result<Ast> {
        loop {
            if matches!(left.form, Form::TooDeep) {
                return Err(too_deep());
            }
            self.refuse_unsupported_operator()?;
            left = if let Some((form, rank)) = self.infix().filter(|(_, rank)| *rank >= floor) {
                self.advance();
                left.apply(form, [self.expression(rank.tighter())?])
            } else if floor <= Precedence::Predicate && self.sees_predicate() {
                self.predicate(left)?
            } else if [".", "[", "::", ":"].iter().any(|symbol| self.sees(0, symbol)) {
                self.suffix(left)?
            } else {
                return Ok(left);
            };
        }
    }

    pub(super) fn refuse_unsupported_operator(&self) -> Result<()> {
        match UNSUPPORTED.iter().find(|symbol| self.sees(0, symbol)) {
            Some(symbol) => Err(Error::unsupported(format!("`{symbol}` is not supported"))),
            None => Ok(()),
        }
    }

    fn infix(&self) -> Option<(Form, Precedence)> {
        let (Token::Word(text) | Token::Symbol(text)) = self.peek(0) else { return None };
        let compare = |comparison| (Form::Compare(comparison), Precedence::Comparison);
        let arithmetic = |operator: Operator| (Form::Arithmetic(operator), operator.precedence());
        let call = |name: &str, rank| (Form::Call(name.to_owned()), rank);
        Some(match text.to_ascii_lowercase().as_str() {
            "or" => (Form::Or, Precedence::Or),
            "and" => (Form::And, Precedence::And),
            "=" | "==" => compare(Comparison::Eq),
            "<>" | "!=" => compare(Comparison::NotEq),
            "<" => compare(Comparison::Lt),
            "<=" => compare(Comparison::LtEq),
            ">" => compare(Comparison::Gt),
            ">=" => compare(Comparison::GtEq),
            "<=>" => compare(Comparison::NullSafeEq),
            "|" => call("|", Precedence::BitOr),
            "^" => call("^", Precedence::BitXor),
            "&" => call("&", Precedence::BitAnd),
            "<<" => call("shiftleft", Precedence::Shift),
            ">>" => call("shiftright", Precedence::Shift),
            ">>>" => call("shiftrightunsigned", Precedence::Shift),
            "||" => call("concat", Precedence::Sum),
            "+" => arithmetic(Operator::Add),
            "-" => arithmetic(Operator::Subtract),
            "*" => arithmetic(Operator::Multiply),
            "/" => arithmetic(Operator::Divide),
            "%" => arithmetic(Operator::Remainder),
            "div" => arithmetic(Operator::IntegerDivide),
            _ => return None,
        })
    }

    fn suffix(&mut self, base: Ast) -> Result<Ast> {
        if self.eat(".") {
            Ok(base.apply(Form::Field(self.name()?), []))
        } else if self.eat("::") {
            Ok(base.apply(Form::Cast(Box::new(self.data_type()?), CastMode::Strict), []))
        } else if self.eat(":") {
            self.variant_path(base)
        } else {
            self.require("[")?;
            let index = self.expression(Precedence::Loosest)?;
            self.require("]")?;
            Ok(base.apply(Form::Subscript, [index]))
        }
    }

    /// The `a.b[0]['c']` after a colon. The result is named after the last key.
    fn variant_path(&mut self, base: Ast) -> Result<Ast> {
        let (mut path, mut last_key) = ("$".to_owned(), None);
        loop {
            if self.eat("[") {
                path += &match self.peek(0) {
                    Token::Text(_, false) => format!("['{}']", last_key.insert(self.text()?)),
                    _ => format!("[{}]", self.whole_number()?),
                };
                self.require("]")?;
            } else if path == "$" || self.eat(".") {
                // As in Spark, a dot separates keys even within backticks.
                path += &format!(".{}", last_key.insert(self.name()?));
            } else {
                let value = base.apply(Form::Call("variant_get".to_owned()), [constant(path)]);
                return Ok(match last_key {
                    Some(key) => value.apply(Form::Alias(key), []),
                    None => value,
                });
            }
        }
    }

    fn sees_predicate(&self) -> bool {
        let ahead = usize::from(self.sees(0, "not"));
        PREDICATES.iter().any(|keyword| self.sees(ahead, keyword))
    }

    fn predicate(&mut self, subject: Ast) -> Result<Ast> {
        let is_test = self.eat("is");
        let negated = self.eat("not");
        let (form, rest) = if is_test { self.is_test()? } else { self.membership(negated)? };
        // `IS DISTINCT FROM` is the negation of `<=>`.
        let negated = negated != matches!(form, Form::Compare(_));
        let test = subject.apply(form, rest);
        Ok(if negated { test.apply(Form::Not, []) } else { test })
    }

    fn is_test(&mut self) -> Result<(Form, Vec<Ast>)> {
        if self.eat("null") || self.eat("unknown") {
            Ok((Form::IsNull, Vec::new()))
        } else if self.eat("true") {
            Ok((Form::Is(true), Vec::new()))
        } else if self.eat("false") {
            Ok((Form::Is(false), Vec::new()))
        } else if self.eat("distinct") {
            self.require("from")?;
            Ok((Form::Compare(Comparison::NullSafeEq), vec![self.value()?]))
        } else {
            Err(self.expected("NULL, TRUE, FALSE or DISTINCT FROM"))
        }
    }

    fn membership(&mut self, negated: bool) -> Result<(Form, Vec<Ast>)> {
        if self.eat("in") {
            match (self.eat("array"), self.sees(0, "(") && self.sees(1, ")")) {
                (true, true) => {
                    self.advance();
                    self.require(")").map(|()| (Form::InArray, Vec::new()))
                }
                (true, false) => Ok((Form::InArray, self.list()?)),
                (false, _) => Ok((Form::In, self.list()?)),
            }
        } else if self.eat("between") {
            let low = self.value()?;
            self.require("and")?;
            Ok((Form::Between, vec![low, self.value()?]))
        } else if self.eat("rlike") || self.eat("regexp") {
            Ok((Form::Call("rlike".to_owned()), vec![self.value()?]))
        } else {
            self.like(negated)
        }
    }

    fn like(&mut self, negated: bool) -> Result<(Form, Vec<Ast>)> {
        let ignore_case = self.eat("ilike");
        if !ignore_case {
            self.require("like")?;
        }
        if self.sees(1, "(") && ["all", "any", "some"].iter().any(|word| self.sees(0, word)) {
            // The caller negates the whole test, and `NOT LIKE ANY` is `NOT (LIKE ALL)`.
            let needs_all = self.sees(0, "all") != negated;
            self.advance();
            return Ok((Form::LikeEach { ignore_case, needs_all }, self.list()?));
        }
        let pattern = self.value()?;
        let escape = if self.eat("escape") { self.text()? } else { "\\".to_owned() };
        let escape = escape.parse().map_err(|error| {
            Error::invalid(format!("the escape '{escape}' is not one character")).with_source(error)
        })?;
        Ok((Form::Like { ignore_case, escape }, vec![pattern]))
    }

    fn list(&mut self) -> Result<Vec<Ast>> {
        self.require("(")?;
        let values = self.separated(",", Self::any)?;
        self.require(")")?;
        Ok(values)
    }

    pub(super) fn value(&mut self) -> Result<Ast> {
        self.expression(Precedence::Comparison)
    }
}
