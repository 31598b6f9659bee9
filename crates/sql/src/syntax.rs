//! Rewriting a parsed statement where DataFusion would read it otherwise than Spark.

use std::mem::replace;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, FunctionArg, FunctionArguments, Query, Select, SelectFlavor,
    SelectItem, SetExpr, Subscript, UnaryOperator, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use prodelta_core::{DataType, Error, ErrorKind, Result};
use prodelta_expr::BoundExpr;

use super::Dialect;
use super::embedded::embed;
use super::planners::CELL;
use super::synonyms::respell;

pub(super) fn adapt(statement: &mut Statement, dialect: Dialect) -> Result<()> {
    match statement {
        Statement::Statement(inner) => {
            inner.visit(&mut Adapter(dialect)).break_value().map_or(Ok(()), Err)
        }
        Statement::Explain(explain) => adapt(&mut explain.statement, dialect),
        _ => Ok(()),
    }
}

struct Adapter(Dialect);

impl VisitorMut for Adapter {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.0 != Dialect::Spark {
            return ControlFlow::Continue(());
        }
        split_field_access(expr);
        flow(embed(expr).and_then(|()| type_number(expr)))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if self.0 != Dialect::Spark {
            return ControlFlow::Continue(());
        }
        flow(adapt_operator(take(expr)).map(|adapted| *expr = adapted))
    }

    /// DataFusion would give `FROM t` no columns.
    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if select.flavor == SelectFlavor::FromFirstNoSelect && self.0 == Dialect::Spark {
            select.flavor = SelectFlavor::Standard;
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(mark_cells(&mut query.body))
    }
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn take(expr: &mut Expr) -> Expr {
    replace(expr, Expr::value(Value::Null))
}

/// Rewrites `a.b[0].c` as the name `a.b` and the subscripts `[0]['c']`, which DataFusion can plan.
pub(super) fn split_field_access(expr: &mut Expr) {
    let Expr::CompoundFieldAccess { root, access_chain } = expr else { return };
    while let Some(AccessExpr::Dot(Expr::Identifier(next))) = access_chain.first() {
        match &mut **root {
            Expr::Identifier(first) => {
                **root = Expr::CompoundIdentifier(vec![first.clone(), next.clone()]);
            }
            Expr::CompoundIdentifier(path) => path.push(next.clone()),
            _ => break,
        }
        access_chain.remove(0);
    }
    for access in access_chain {
        if let AccessExpr::Dot(Expr::Identifier(field)) = access {
            let index = Expr::value(Value::SingleQuotedString(field.value.clone()));
            *access = AccessExpr::Subscript(Subscript::Index { index });
        }
    }
}

/// Turns a number into a cast of its digits, unless DataFusion finds its type by itself.
fn type_number(expr: &mut Expr) -> Result<()> {
    let (sign, unsigned) = match &*expr {
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => ("-", &**expr),
        other => ("", other),
    };
    let Expr::Value(value) = unsigned else { return Ok(()) };
    let Value::Number(digits, _) = &value.value else { return Ok(()) };
    let is_plain = !digits.contains(char::is_alphabetic) && digits.len() < 19;
    if is_plain {
        return Ok(());
    }
    let number = format!("{sign}{digits}");
    let data_type = DataType::from_arrow(BoundExpr::of_template(&number, Vec::new())?.data_type())?;
    *expr = match number.parse::<i64>() {
        Ok(_) => Expr::value(Value::Number(number, false)),
        Err(_) => {
            let digits = number.trim_end_matches(char::is_alphabetic);
            parse(&format!("CAST('{digits}' AS {data_type})"))?
        }
    };
    Ok(())
}

fn adapt_operator(expr: Expr) -> Result<Expr> {
    let is_trim = |name: String| ["ltrim", "rtrim"].contains(&name.to_lowercase().as_str());
    let has_characters = match &expr {
        Expr::Trim { trim_characters, .. } => trim_characters.is_some(),
        Expr::Function(call) if let FunctionArguments::List(list) = &call.args => {
            list.args.len() == 2 && is_trim(call.name.to_string())
        }
        _ => false,
    };
    Ok(match expr {
        _ if has_characters => {
            return Err(Error::unsupported(format!("{expr} is ambiguous")).with_hint(
                "Spark and DataFusion take its arguments in opposite orders. Write \
                 trim(BOTH 'characters' FROM text), or LEADING or TRAILING.",
            ));
        }
        Expr::BinaryOp { left, op, right } => joined(*left, op, *right),
        Expr::RLike { negated, expr, pattern, .. } => {
            let test = call("rlike", [*expr, *pattern])?;
            if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: test.into() } } else { test }
        }
        Expr::Function(call) => respell(call)?,
        other => other,
    })
}

/// `left op right`. The parser ranks `||` with `*`, and Spark with `+`.
fn joined(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    use BinaryOperator as B;
    let binary =
        |left: Expr, op, right: Expr| Expr::BinaryOp { left: left.into(), op, right: right.into() };
    match (left, &op, right) {
        (
            Expr::BinaryOp { left: first, op: B::StringConcat, right: last },
            B::Multiply | B::Divide | B::Modulo | B::DuckIntegerDivide,
            right,
        ) => binary(*first, B::StringConcat, binary(*last, op, right)),
        (
            left,
            B::Plus | B::Minus,
            Expr::BinaryOp { left: first, op: B::StringConcat, right: last },
        ) => binary(joined(left, op, *first), B::StringConcat, *last),
        (left, _, right) => binary(left, op, right),
    }
}

/// Wraps what `VALUES` computes, so that a cast which the planner adds can be told from a written one.
fn mark_cells(body: &mut SetExpr) -> Result<()> {
    match body {
        SetExpr::Values(values) => {
            let cells = values.rows.iter_mut().flat_map(|row| &mut row.content);
            cells.filter(|cell| !matches!(cell, Expr::Value(_))).try_for_each(|cell| {
                *cell = call(CELL, [take(cell)])?;
                Ok(())
            })
        }
        SetExpr::SetOperation { left, right, .. } => {
            mark_cells(left).and_then(|()| mark_cells(right))
        }
        _ => Ok(()),
    }
}

pub(super) fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Result<Expr> {
    let mut call = parse(&format!("{name}()"))?;
    if let Expr::Function(function) = &mut call
        && let FunctionArguments::List(list) = &mut function.args
    {
        list.args.extend(args.into_iter().map(|arg| FunctionArg::Unnamed(arg.into())));
    }
    Ok(call)
}

fn parse(sql: &str) -> Result<Expr> {
    let parsed = Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut it| it.parse_expr());
    parsed.map_err(|error| Error::wrap(ErrorKind::Internal, error))
}
