//! The grammar of what stands between operators: names, parentheses and `CASE`.

use prodelta_core::{Error, Result};

use super::literals::constant;
use super::tokens::{Parser, Token};
use super::{Ast, Form, Precedence};
use crate::Literal;

/// Words that name a column only in backticks.
pub(super) const RESERVED: [&str; 11] =
    ["and", "or", "not", "null", "true", "false", "case", "when", "then", "else", "select"];

impl Parser {
    pub(super) fn operand(&mut self) -> Result<Ast> {
        if let Some(literal) = self.literal()? {
            Ok(literal)
        } else if self.eat("(") {
            self.parenthesised()
        } else if self.eat("case") {
            self.case()
        } else {
            let name = self.operand_name()?;
            if self.eat("(") { self.call(name) } else { Ok(Ast::leaf(Form::Name(name))) }
        }
    }

    fn operand_name(&mut self) -> Result<String> {
        self.refuse_unsupported_operator()?;
        if self.sees(0, "select") {
            return Err(Error::unsupported("subqueries are not supported")
                .with_hint("List the values, or use a merge to match against another table."));
        }
        let reserved = RESERVED.iter().any(|word| self.sees(0, word));
        if reserved || !matches!(self.peek(0), Token::Word(_) | Token::Quoted(_)) {
            return Err(self.expected("an expression"));
        }
        self.name()
    }

    pub(super) fn any(&mut self) -> Result<Ast> {
        self.expression(Precedence::Loosest)
    }

    fn parenthesised(&mut self) -> Result<Ast> {
        let inner = self.any()?;
        if self.sees(0, ",") {
            return Err(Error::unsupported("rows such as `(a, b)` are not supported")
                .with_hint("Compare the columns one by one, joined with AND."));
        }
        self.require(")")?;
        Ok(inner)
    }

    fn case(&mut self) -> Result<Ast> {
        let has_subject = !self.sees(0, "when");
        let mut args = if has_subject { vec![self.any()?] } else { Vec::new() };
        self.require("when")?;
        loop {
            args.push(self.any()?);
            self.require("then")?;
            args.push(self.any()?);
            if !self.eat("when") {
                break;
            }
        }
        args.push(if self.eat("else") { self.any()? } else { constant(Literal::null()) });
        self.require("end")?;
        Ok(Ast::new(Form::Case { has_subject }, args))
    }
}
