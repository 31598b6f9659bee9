//! The grammar of what stands between operators: names, calls, `CASE` and `CAST`.

use prodelta_core::{Error, Result};

use super::literals::constant;
use super::tokens::{Parser, Token};
use super::{Ast, Form, Precedence};
use crate::Literal;
use crate::cast::CastMode;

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

    fn any(&mut self) -> Result<Ast> {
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

    /// A call, from after its opening parenthesis.
    fn call(&mut self, name: String) -> Result<Ast> {
        let name = name.to_lowercase();
        let call = match name.as_str() {
            "cast" => self.cast(CastMode::Strict),
            "try_cast" => self.cast(CastMode::Try),
            "extract" => self.extract(),
            "trim" => self.trim(),
            _ => self.arguments(name),
        }?;
        self.require(")")?;
        Ok(call)
    }

    fn arguments(&mut self, name: String) -> Result<Ast> {
        if self.sees(0, "*") || self.sees(0, "distinct") {
            return Err(Error::unsupported(format!("the aggregate `{name}` is not supported")));
        }
        let mut args = if self.sees(0, ")") { Vec::new() } else { self.separated(",", Self::any)? };
        if matches!(name.as_str(), "substring" | "substr") {
            for keyword in ["from", "for"] {
                if self.eat(keyword) {
                    args.push(self.any()?);
                }
            }
        }
        Ok(Ast::new(Form::Call(name), args))
    }

    fn cast(&mut self, mode: CastMode) -> Result<Ast> {
        let value = self.any()?;
        self.require("as")?;
        Ok(value.apply(Form::Cast(Box::new(self.data_type()?), mode), []))
    }

    fn extract(&mut self) -> Result<Ast> {
        let field = constant(self.name()?);
        self.require("from")?;
        Ok(field.apply(Form::Call("date_part".to_owned()), [self.any()?]))
    }

    /// `trim(text)`, or `trim([BOTH | LEADING | TRAILING] [characters] FROM text)`.
    fn trim(&mut self) -> Result<Ast> {
        let sides = [("both", "trim"), ("leading", "ltrim"), ("trailing", "rtrim")];
        let is_column = self.sees(1, ")");
        let side = sides.into_iter().find(|(keyword, _)| !is_column && self.eat(keyword));
        let mut args =
            if self.sees(0, "from") { Vec::new() } else { self.separated(",", Self::any)? };
        if side.is_some() || self.sees(0, "from") {
            self.require("from")?;
            args.push(self.any()?);
        }
        Ok(Ast::new(Form::Call(side.map_or("trim", |(_, name)| name).to_owned()), args))
    }
}
