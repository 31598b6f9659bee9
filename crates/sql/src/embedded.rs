//! Expressions that only Spark's grammar has, such as lambdas.
//!
//! DataFusion cannot plan them. So each becomes a call `spark_sql('template', operands…)`, whose
//! template is the expression's own text with `_0`, `_1` and so on in place of what it reads.

use std::iter::repeat_n;
use std::mem::replace;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, UnaryOperator,
    Value, ValueWithSpan, VisitMut, VisitorMut, visit_expressions,
};
use prodelta_core::Result;
use prodelta_expr::lit;

use super::planners::EMBEDDED;
use super::syntax::{call, split_field_access};

/// With three arguments, the first of these is a unit such as `DAY`.
const TAKE_A_UNIT: [&str; 7] =
    ["timestampadd", "timestampdiff", "timediff", "dateadd", "date_add", "datediff", "date_diff"];

/// Replaces `expr` by a call, if its outermost form is one that DataFusion lacks.
pub(super) fn embed(expr: &mut Expr) -> Result<()> {
    let (name, args) = called(expr).unwrap_or_default();
    let parameters = Vec::from_iter(args.iter().flat_map(|arg| lambda_parameters(arg)));
    let has_unit = TAKE_A_UNIT.contains(&name.as_str()) && args.len() == 3;
    if parameters.is_empty() && !has_unit && !is_sparks_alone(expr) {
        return Ok(());
    }
    // Before a lambda, a column may be named like its parameter.
    let before_lambda = args.iter().position(|arg| !lambda_parameters(arg).is_empty());
    let mut is_kept = vec![true; 1 + usize::from(has_unit)];
    is_kept.extend(repeat_n(false, before_lambda.unwrap_or(0)));
    let mut template = Template { parameters, is_kept: is_kept.into_iter(), operands: Vec::new() };
    let _never_breaks = expr.visit(&mut template);
    let text = Expr::value(Value::SingleQuotedString(expr.to_string()));
    *expr = call(EMBEDDED, [text].into_iter().chain(template.operands))?;
    Ok(())
}

fn is_sparks_alone(expr: &Expr) -> bool {
    let (name, args) = called(expr).unwrap_or_default();
    match (expr, name.as_str(), args.as_slice()) {
        (Expr::JsonAccess { .. } | Expr::UnaryOp { op: UnaryOperator::BitwiseNot, .. }, ..) => true,
        (Expr::Like { any, pattern, .. } | Expr::ILike { any, pattern, .. }, ..) => {
            *any || calls(pattern, &["all", "some"])
        }
        (Expr::BinaryOp { left, op: BinaryOperator::Plus | BinaryOperator::Minus, right }, ..) => {
            [left, right].iter().any(|side| calls(side, &["make_interval"]))
        }
        (_, "encode" | "decode", [_, format]) => {
            !["'hex'", "'base64'", "'base64pad'"].contains(&format.to_string().as_str())
        }
        // DataFusion has these with other arguments, or fails where Spark does not.
        (_, "array_union" | "decode" | "factorial" | "overlay" | "position", _) => true,
        (_, "sequence" | "try_add" | "try_subtract", _) => {
            args.iter().any(|arg| matches!(arg, Expr::Interval(_)))
        }
        _ => false,
    }
}

/// The function that `expr` calls, in lower case, and its arguments.
fn called(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(call) = expr else { return None };
    let FunctionArguments::List(list) = &call.args else { return None };
    let args = list.args.iter().filter_map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Some(arg),
        _ => None,
    });
    Some((call.name.to_string().to_lowercase(), args.collect()))
}

fn calls(expr: &Expr, names: &[&str]) -> bool {
    called(expr).is_some_and(|(name, _)| names.contains(&name.as_str()))
}

/// If `arg` is a lambda, its parameters and those of the lambdas within it. The parser takes `->`
/// for an operator, so the arrow need not be the root of `arg`, but it is its first operator.
fn lambda_parameters(arg: &Expr) -> Vec<String> {
    let mut lists = Vec::new();
    let _never_breaks = visit_expressions(arg, |part| {
        if let Expr::BinaryOp { left, op: BinaryOperator::Arrow, .. } = part {
            lists.push((**left).clone());
        }
        ControlFlow::<()>::Continue(())
    });
    let starts_arg = |list: &Expr| arg.to_string().starts_with(&format!("{list} ->"));
    if lists.iter().any(starts_arg) { lists.iter().flat_map(names).collect() } else { Vec::new() }
}

/// The first part of each name in `expr`, in lower case.
fn names(expr: &Expr) -> Vec<String> {
    let mut names = Vec::new();
    let _never_breaks = visit_expressions(expr, |part| {
        names.extend(match part {
            Expr::Identifier(name) => Some(name.value.to_lowercase()),
            Expr::CompoundIdentifier(path) => path.first().map(|name| name.value.to_lowercase()),
            _ => None,
        });
        ControlFlow::<()>::Continue(())
    });
    names
}

/// Takes the operands out of an expression, and makes the rest print as Spark SQL.
struct Template {
    parameters: Vec<String>,
    /// What is settled for the first expressions that are visited: the root and its first arguments.
    is_kept: std::vec::IntoIter<bool>,
    operands: Vec<Expr>,
}

impl Template {
    fn keeps(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Value(_) | Expr::Interval(_) | Expr::Tuple(_) | Expr::Nested(_) => true,
            Expr::UnaryOp { op: UnaryOperator::Minus, .. } => true,
            // In a lambda, Spark's grammar must group the operators.
            Expr::BinaryOp { .. } if !self.parameters.is_empty() => true,
            _ => {
                calls(expr, &["make_interval", "all", "some"])
                    || names(expr).iter().any(|name| self.parameters.contains(name))
            }
        }
    }
}

impl VisitorMut for Template {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        split_field_access(expr);
        if !self.is_kept.next().unwrap_or_else(|| self.keeps(expr)) {
            let number = Expr::Identifier(Ident::new(format!("_{}", self.operands.len())));
            self.operands.push(replace(expr, number));
        }
        if let Expr::BinaryOp { op: op @ BinaryOperator::DuckIntegerDivide, .. } = expr {
            *op = BinaryOperator::Custom("div".to_owned());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_value(&mut self, value: &mut ValueWithSpan) -> ControlFlow<()> {
        // A placeholder prints as it is.
        if let Value::SingleQuotedString(text) = &value.value {
            value.value = Value::Placeholder(lit(text).to_string());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_ident(&mut self, name: &mut Ident) -> ControlFlow<()> {
        name.quote_style = name.quote_style.and(Some('`'));
        ControlFlow::Continue(())
    }
}
