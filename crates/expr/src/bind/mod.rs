//! From a tree of names to a typed expression.

mod access;
mod arithmetic;
mod coerce;
mod compare;
mod conditional;
mod pattern;
mod quotes;

use prodelta_core::{Error, Result};

pub(crate) use self::arithmetic::{arithmetic, negate};
pub(crate) use self::coerce::{argument, assign, assign_exactly, cast, condition, number, unify};
pub(crate) use self::compare::{compare, narrow, require_order};
pub(crate) use self::conditional::{case, coalesce};
use crate::bound::Op;
use crate::syntax::{self, Ast, Comparison, Form, MAX_DEPTH, Operator};
use crate::types::check_nesting;
use crate::{BoundExpr, Scope, eval, functions};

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
    Binder { scope }.bind(ast, 1)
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
        for arg in &ast.args {
            let arg = self.bind(arg, depth + 1)?;
            nodes += arg.size();
            args.push(arg);
        }
        if nodes > MAX_NODES {
            return Err(too_large());
        }
        quotes::check(ast, &args, self.scope)?;
        let bound = self.combine(&ast.form, args)?;
        if bound.size() > MAX_NODES { Err(too_large()) } else { Ok(bound) }
    }

    /// Binds the forms with an operand that cannot be bound on its own, such as a table alias or an
    /// interval.
    fn bind_special(&self, ast: &Ast, depth: usize) -> Option<Result<BoundExpr>> {
        let (time, operator, interval) = match (&ast.form, ast.args.as_slice()) {
            (Form::Sql(sql), _) => {
                return Some(syntax::parse(sql).and_then(|ast| self.bind(&ast, depth)));
            }
            (Form::Field(name), [Ast { form: Form::Name(alias), .. }]) => {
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
            _ => return None,
        };
        Some(
            self.bind(time, depth + 1).and_then(|time| arithmetic::shift(time, operator, interval)),
        )
    }

    fn combine(&self, form: &Form, args: Vec<BoundExpr>) -> Result<BoundExpr> {
        let conditions = || args.iter().cloned().map(condition).collect::<Result<Vec<_>>>();
        match (form, args.as_slice()) {
            (Form::TooDeep, _) => Err(syntax::too_deep()),
            (Form::Name(name), _) => self.name(name),
            (Form::Literal(value), _) => Ok(BoundExpr::constant(value.clone())),
            (Form::DoubleQuoted(text), _) => Ok(BoundExpr::literal(text)),
            (Form::Interval(_), _) => Err(Error::unsupported("an INTERVAL is not a value here")
                .with_hint("Add it to a date or timestamp, or subtract it from one.")),
            (Form::Field(name), [base]) => access::field(base.clone(), name),
            (Form::Subscript, [base, index]) => access::subscript(base.clone(), index.clone()),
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
            (Form::In, _) => compare::is_in(args),
            (Form::Like { ignore_case, escape }, [text, pattern]) => {
                pattern::like(text.clone(), pattern.clone(), *ignore_case, *escape)
            }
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
            (Form::Call(name), _) => functions::bind(name, args, self.scope),
            _ => Err(Error::internal("an operator has the wrong number of operands")),
        }
    }

    fn name(&self, name: &str) -> Result<BoundExpr> {
        self.scope.column(name).unwrap_or_else(|| match name.to_lowercase().as_str() {
            clock @ ("current_date" | "current_timestamp") => {
                functions::bind(clock, Vec::new(), self.scope)
            }
            _ => Err(self.scope.unknown(name)),
        })
    }
}

fn too_large() -> Error {
    Error::invalid(format!("the expression has more than {MAX_NODES} parts"))
        .with_hint("To match against very many values, use a merge.")
}
