//! The grammar of calls, some of which have keywords among their arguments.

use prodelta_core::{Error, Result};

use super::literals::constant;
use super::tokens::{Parser, Token};
use super::{Ast, Form};
use crate::cast::CastMode;

impl Parser {
    /// A call, from after its opening parenthesis.
    pub(super) fn call(&mut self, name: String) -> Result<Ast> {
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
        let rule = match name.as_str() {
            "struct" => Self::aliased,
            "position" => Self::value,
            _ => Self::argument,
        };
        let args = if self.sees(0, ")") { Vec::new() } else { self.separated(",", rule)? };
        self.finish_arguments(name, args)
    }

    /// Reads the arguments that keywords introduce, and makes a constant of a unit of time.
    fn finish_arguments(&mut self, name: String, mut args: Vec<Ast>) -> Result<Ast> {
        let keywords: &[&str] = match name.as_str() {
            "substring" | "substr" => &["from", "for"],
            "overlay" => &["placing", "from", "for"],
            "position" => &["in"],
            _ => &[],
        };
        for keyword in keywords {
            if self.eat(keyword) {
                args.push(self.any()?);
            }
        }
        let (name, unit) = match (name.as_str(), args.as_mut_slice()) {
            ("timestampadd" | "dateadd" | "date_add", [unit, _, _]) => ("timestampadd", unit),
            ("timestampdiff" | "datediff" | "date_diff" | "timediff", [unit, _, _]) => {
                ("timestampdiff", unit)
            }
            _ => return Ok(Ast::new(Form::Call(name), args)),
        };
        let Form::Name(word) = &unit.form else {
            return Err(Error::invalid(format!("{name}() takes a unit first"))
                .with_hint("Write the unit without quotes, as in timestampadd(HOUR, 1, ts)."));
        };
        *unit = constant(word);
        Ok(Ast::new(Form::Call(name.to_owned()), args))
    }

    fn argument(&mut self) -> Result<Ast> {
        match self.lambda_parameters()? {
            Some(names) => self.any().map(|body| body.apply(Form::Lambda(names), [])),
            None => self.any(),
        }
    }

    /// Reads `x ->` or `(x, y) ->`, if that comes next.
    fn lambda_parameters(&mut self) -> Result<Option<Vec<String>>> {
        let is_name = |ahead| matches!(self.peek(ahead), Token::Word(_) | Token::Quoted(_));
        let mut last = 1;
        while is_name(last) && self.sees(last + 1, ",") {
            last += 2;
        }
        let names = if is_name(0) && self.sees(1, "->") {
            vec![self.name()?]
        } else if self.sees(0, "(")
            && last > 1
            && self.sees(last + 1, ")")
            && self.sees(last + 2, "->")
        {
            self.advance();
            let names = self.separated(",", Self::name)?;
            self.require(")")?;
            names
        } else {
            return Ok(None);
        };
        self.require("->").map(|()| Some(names))
    }

    /// `value [[AS] name]`
    fn aliased(&mut self) -> Result<Ast> {
        let value = self.any()?;
        if self.eat("as") || matches!(self.peek(0), Token::Word(_) | Token::Quoted(_)) {
            return Ok(value.apply(Form::Alias(self.name()?), []));
        }
        Ok(value)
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
