//! From a tree of names to a typed expression.

mod access;
mod arithmetic;
mod coerce;
mod compare;
mod conditional;
mod lambda;
mod pattern;
mod quotes;

use std::rc::Rc;

use prodelta_core::{Error, Result};

pub(crate) use self::access::subscript;
pub(crate) use self::arithmetic::{arithmetic, negate, shift};
pub(crate) use self::coerce::{argument, assign, assign_exactly, cast, condition, number, unify};
pub(crate) use self::compare::{compare, narrow, require_order};
pub(crate) use self::conditional::{case, coalesce};
pub(crate) use self::lambda::{Closure, Lambda};
pub(crate) use self::pattern::like;
use crate::bound::Op;
use crate::functions::Call;
use crate::syntax::{self, Ast, Comparison, Form, MAX_DEPTH, Operator};
use crate::types::check_nesting;
use crate::{BoundExpr, Scope, eval, functions, row_expr};

/// The most nodes that a bound expression may have. `BETWEEN` and the like use an operand twice, so
/// a short text can mean a huge tree.
const MAX_NODES: usize = 4_000_000;

pub(crate) fn bind(ast: &Ast, scope: &Scope) -> Result<BoundExpr> {
    let bound = bind_types(ast, scope)?;
    raise_constant_errors(&bound)?;
    Ok(bound)
}

/// Like [`bind`], but a constant that fails to fold fails only when it is evaluated.
pub(crate) fn bind_types(ast: &Ast, scope: &Scope) -> Result<BoundExpr> {
    Binder { scope, variables: &[] }.bind(ast, 1)
}

/// Reports a constant that failed to fold, such as a malformed date, unless a branch guards it.
fn raise_constant_errors(expr: &BoundExpr) -> Result<()> {
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        match expr.op() {
            _ if !expr.uses_columns() => drop(eval::evaluate(expr, &[], 1)?),
            Op::Case | Op::Coalesce => pending.extend(expr.args().first()),
            _ => pending.extend(expr.args().iter().rev()),
        }
    }
    Ok(())
}

struct Binder<'a> {
    scope: &'a Scope,
    /// The parameters of the enclosing lambdas, the innermost last.
    variables: &'a [(String, BoundExpr)],
}

impl Binder<'_> {
    fn bind(&self, ast: &Ast, depth: usize) -> Result<BoundExpr> {
        if depth > MAX_DEPTH {
            return Err(syntax::too_deep());
        }
        if let Some(bound) = self.bind_special(ast, depth) {
            return bound;
        }
        let mut args = Vec::with_capacity(ast.args.len());
        let mut nodes = 0;
        for arg in values(ast) {
            let arg = self.bind(arg, depth + 1)?;
            nodes += arg.size();
            args.push(arg);
        }
        if nodes > MAX_NODES {
            return Err(too_large());
        }
        quotes::check(ast, &args, self.scope)?;
        let bound = self.combine(ast, args, depth)?;
        if bound.size() > MAX_NODES { Err(too_large()) } else { Ok(bound) }
    }

    /// Binds the forms with an operand that cannot be bound on its own, such as a table alias or an
    /// interval.
    fn bind_special(&self, ast: &Ast, depth: usize) -> Option<Result<BoundExpr>> {
        let (time, operator, interval) = match (&ast.form, ast.args.as_slice()) {
            (Form::Sql(sql), _) => {
                return Some(syntax::parse(sql).and_then(|ast| self.bind(&ast, depth)));
            }
            (Form::Field(name), [Ast { form: Form::Name(alias), .. }])
                if self.variable(alias).is_none() =>
            {
                return self.scope.qualified_column(alias, name);
            }
            (
                Form::Arithmetic(operator @ (Operator::Add | Operator::Subtract)),
                [time, Ast { form: Form::Interval(interval), .. }],
            )
            | (
                Form::Arithmetic(operator @ Operator::Add),
                [Ast { form: Form::Interval(interval), .. }, time],
            ) => (time, *operator, *interval),
            (
                Form::Arithmetic(operator @ (Operator::Add | Operator::Subtract)),
                [time, interval],
            )
            | (Form::Arithmetic(operator @ Operator::Add), [interval, time])
                if matches!(&interval.form, Form::Call(name) if name == "make_interval") =>
            {
                return Some(self.shift_by_parts(time, *operator, &interval.args, depth));
            }
            _ => return None,
        };
        Some(self.bind(time, depth + 1).and_then(|time| shift(time, operator, interval)))
    }

    /// `time + make_interval(parts)` or `time - make_interval(parts)`
    fn shift_by_parts(
        &self,
        time: &Ast,
        operator: Operator,
        parts: &[Ast],
        depth: usize,
    ) -> Result<BoundExpr> {
        let args = std::iter::once(time).chain(parts).map(|arg| self.bind(arg, depth + 1));
        functions::shift_by_parts(Call::new(args.collect::<Result<_>>()?, self.scope), operator)
    }

    fn combine(&self, ast: &Ast, args: Vec<BoundExpr>, depth: usize) -> Result<BoundExpr> {
        let conditions = || args.iter().cloned().map(condition).collect::<Result<Vec<_>>>();
        match (&ast.form, args.as_slice()) {
            (Form::TooDeep, _) => Err(syntax::too_deep()),
            (Form::Name(name), _) => self.name(name),
            (Form::Literal(value), _) => Ok(BoundExpr::constant(value.clone())),
            (Form::DoubleQuoted(text), _) => Ok(BoundExpr::literal(text)),
            (Form::Interval(_), _) => Err(Error::unsupported("an INTERVAL is not a value here")
                .with_hint("Add it to a date or timestamp, or subtract it from one.")),
            (Form::Field(name), [base]) => access::field(base.clone(), name),
            (Form::Subscript, [base, index]) => subscript(base.clone(), index.clone()),
            (Form::Not, _) => Ok(BoundExpr::predicate(Op::Not, conditions()?)),
            (Form::And, _) => Ok(BoundExpr::all(conditions()?)),
            (Form::Or, _) => Ok(BoundExpr::any(conditions()?)),
            (Form::IsNull, _) => Ok(BoundExpr::predicate(Op::IsNull, args)),
            (Form::Is(truth), [value]) => compare(
                Comparison::NullSafeEq,
                condition(value.clone())?,
                BoundExpr::literal(*truth),
            ),
            (Form::Compare(comparison), [left, right]) => {
                compare(*comparison, left.clone(), right.clone())
            }
            (Form::Between, [value, low, high]) => Ok(BoundExpr::all(vec![
                compare(Comparison::GtEq, value.clone(), low.clone())?,
                compare(Comparison::LtEq, value.clone(), high.clone())?,
            ])),
            (Form::InArray, _) if self.scope.is_stored() => {
                Err(Error::unsupported("Spark could not read `IN array(...)`")
                    .with_hint("Leave out the word `array`."))
            }
            (Form::InArray, [_]) => Ok(BoundExpr::literal(false)),
            (Form::In | Form::InArray, _) => compare::is_in(args),
            (Form::Computed(expr), _) => Ok(row_expr::bind(expr.clone(), args)),
            (Form::Like { ignore_case, escape }, [text, pattern]) => {
                like(text.clone(), pattern.clone(), *ignore_case, *escape)
            }
            (Form::LikeEach { ignore_case, needs_all }, [text, patterns @ ..]) => {
                let tests =
                    patterns.iter().map(|one| like(text.clone(), one.clone(), *ignore_case, '\\'));
                let join = if *needs_all { BoundExpr::all } else { BoundExpr::any };
                tests.collect::<Result<_>>().map(join)
            }
            (Form::Alias(_) | Form::Described, [value]) => Ok(value.clone()),
            (Form::Lambda(_), _) => Err(Error::invalid("a lambda must come after the values")),
            (Form::Negate, [value]) => negate(value.clone()),
            (Form::Arithmetic(operator), [left, right]) => {
                arithmetic(*operator, left.clone(), right.clone())
            }
            (Form::Case { has_subject: true }, [subject, branches @ ..]) => {
                conditional::case_of(subject, branches)
            }
            (Form::Case { .. }, _) => case(args),
            (Form::Cast(to, mode), [value]) => {
                let to = to.to_arrow();
                check_nesting(&to)?;
                cast(value.clone(), &to, *mode)
            }
            (Form::Call(name), _) => self.call(name, ast, args, depth),
            _ => Err(Error::internal("an operator has the wrong number of operands")),
        }
    }

    fn call(&self, name: &str, ast: &Ast, args: Vec<BoundExpr>, depth: usize) -> Result<BoundExpr> {
        let mut call = Call::new(args, self.scope);
        call.names = ast.args.iter().map(|arg| arg.field_name().map(str::to_owned)).collect();
        let lambda_nodes = Rc::default();
        for arg in &ast.args[values(ast).len()..] {
            match (&arg.form, arg.args.as_slice()) {
                (Form::Interval(interval), _) => call.interval = Some(*interval),
                (Form::Lambda(parameters), [body]) => {
                    call.lambdas.push(Lambda::new(
                        self,
                        parameters,
                        body,
                        depth + 1,
                        &lambda_nodes,
                    )?);
                }
                _ => return Err(Error::internal("a lambda has no body")),
            }
        }
        Ok(functions::bind(name, call)?.with_hidden_nodes(lambda_nodes.get()))
    }

    fn variable(&self, name: &str) -> Option<&BoundExpr> {
        let name = name.to_lowercase();
        self.variables.iter().rfind(|(known, _)| *known == name).map(|(_, value)| value)
    }

    fn name(&self, name: &str) -> Result<BoundExpr> {
        if let Some(variable) = self.variable(name) {
            return Ok(variable.clone());
        }
        self.scope.column(name).unwrap_or_else(|| match name.to_lowercase().as_str() {
            clock @ ("current_date" | "current_timestamp") => {
                functions::bind(clock, Call::new(Vec::new(), self.scope))
            }
            _ => Err(self.scope.unknown(name)),
        })
    }
}

/// The operands that are values. A function binds its own lambdas, and its last `INTERVAL`.
fn values(ast: &Ast) -> &[Ast] {
    let Form::Call(name) = &ast.form else { return &ast.args };
    match ast.args.split_last() {
        Some((Ast { form: Form::Interval(_), .. }, rest)) if functions::takes_interval(name) => {
            rest
        }
        _ => {
            let last = ast.args.iter().rposition(|arg| !matches!(arg.form, Form::Lambda(_)));
            &ast.args[..last.map_or(0, |last| last + 1)]
        }
    }
}

fn too_large() -> Error {
    Error::invalid(format!("the expression has more than {MAX_NODES} parts"))
        .with_hint("To match against very many values, use a merge.")
}
