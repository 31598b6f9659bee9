//! Typing an expression, from its leaves.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery, ScalarFunction, SetComparison};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, cast};
use prodelta_core::schema::{list_of, utc_timestamp};

use super::binding::{Lowering, Operand, canonical, narrowed, normalized};
use super::{Template, Typing};
use crate::floats::has_leaf;
use crate::planners::{CELL, Unbound};
use crate::{Dialect, external, with_room};

/// Functions whose arguments all become values of their result.
const CONSTRUCTORS: [&str; 3] = ["make_array", "named_struct", "struct"];

impl Typing {
    pub(super) fn expr(&mut self, expr: Expr, scope: &DFSchema) -> Result<Expr> {
        let template = Template::of(&expr);
        // DataFusion's own functions take offsets and counts as `bigint`.
        let keeps_constants = match &expr {
            Expr::ScalarFunction(call) => {
                template.is_none() && call.name() != CELL && !CONSTRUCTORS.contains(&call.name())
            }
            other => matches!(other, Expr::AggregateFunction(_) | Expr::WindowFunction(_)),
        };
        let expr = expr.map_children(|child| match child {
            Expr::Literal(..) if keeps_constants => Ok(Transformed::no(child)),
            _ => with_room(|| self.expr(child, scope)).map(Transformed::yes),
        });
        match (expr?.data, template) {
            (expr, Some(template)) => self.operator(expr, &template, scope),
            (expr, None) => self.other(expr, scope),
        }
    }

    /// Binds the outermost operator of `expr`, which `template` spells in Spark SQL.
    fn operator(&self, expr: Expr, template: &Template, scope: &DFSchema) -> Result<Expr> {
        let mut operands = Vec::new();
        expr.apply_children(|child| {
            operands.push(Operand::new(child.clone(), scope)?);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if self.dialect == Dialect::DataFusion && !is_wrong_in_datafusion(&expr, &operands) {
            return Ok(expr);
        }
        match (template.bind(&operands), expr) {
            (Ok(bound), _) => Lowering::new(template, &operands).lower(&bound),
            (Err(error), Expr::ScalarFunction(call))
                if call.func.inner().downcast_ref::<Unbound>().is_some() || has_pattern(&call) =>
            {
                Err(external(error))
            }
            (Err(_), Expr::ScalarFunction(call)) => self.function(call, scope),
            (Err(_), Expr::BinaryExpr(_))
                if let Some(moved) = date_moved_by_hours(template, &operands) =>
            {
                Ok(moved)
            }
            (Err(_), expr) => Ok(expr),
        }
    }

    fn other(&mut self, expr: Expr, scope: &DFSchema) -> Result<Expr> {
        let is_spark = self.dialect == Dialect::Spark;
        Ok(match expr {
            Expr::Literal(value, metadata) if is_spark => Expr::Literal(narrowed(value), metadata),
            Expr::Cast(written) if is_spark && is_ours(written.field.data_type()) => {
                Operand::new(*written.expr, scope)?.cast_to(written.field.data_type())
            }
            Expr::TryCast(written) if is_spark && is_ours(written.field.data_type()) => {
                let (value, to) =
                    (Operand::new(*written.expr.clone(), scope)?, written.field.data_type());
                let ours = value.converted("try_cast", |value| value.try_cast_to(to));
                ours.and_then(Result::ok).unwrap_or(Expr::TryCast(written))
            }
            Expr::ScalarFunction(mut call) if call.name() == CELL => call.args.remove(0),
            Expr::ScalarFunction(call) => self.function(call, scope)?,
            Expr::OuterReferenceColumn(field, column) => {
                let mut scopes = self.outer.iter().rev();
                let found =
                    scopes.find_map(|scope| scope.qualified_field_from_column(&column).ok());
                Expr::OuterReferenceColumn(found.map_or(field, |(_, field)| field.clone()), column)
            }
            Expr::ScalarSubquery(inner) => self.scalar_subquery(inner, scope)?,
            Expr::Exists(Exists { subquery, negated }) => {
                Expr::Exists(Exists { subquery: self.subquery_in(subquery, scope)?, negated })
            }
            Expr::InSubquery(test) => {
                let (expr, subquery) = self.against_subquery(*test.expr, test.subquery, scope)?;
                Expr::InSubquery(InSubquery { expr: expr.into(), subquery, ..test })
            }
            Expr::SetComparison(test) => {
                let (expr, subquery) = self.against_subquery(*test.expr, test.subquery, scope)?;
                Expr::SetComparison(SetComparison { expr: expr.into(), subquery, ..test })
            }
            other => other,
        })
    }

    /// A call of a function that only DataFusion computes.
    fn function(&self, mut call: ScalarFunction, scope: &DFSchema) -> Result<Expr> {
        let name = call.name();
        let mixes_values = name.contains("array") || name == "nvl2";
        if mixes_values {
            let operands = call.args.iter().map(|arg| Operand::new(arg.clone(), scope));
            let operands = operands.collect::<Result<Vec<_>>>()?;
            if name == "make_array" {
                call.args = self.unified(operands);
            } else if mix_floats_and_decimals(&operands) {
                call.args = operands.into_iter().map(without_decimals).collect();
            }
        }
        let (is_clock, call) = (call.name() == "now", Expr::ScalarFunction(call));
        match self.dialect {
            Dialect::DataFusion => Ok(call),
            Dialect::Spark if is_clock => Ok(cast(call, utc_timestamp())),
            // The arguments of a function may lack their types until DataFusion has analysed them.
            Dialect::Spark => match Operand::new(call.clone(), scope) {
                Ok(result) if !is_field_access(&result.expr) => normalized(result, false),
                _ => Ok(call),
            },
        }
    }
}

/// Whether `call` has a Spark date pattern, whose letters DataFusion would take for plain text.
fn has_pattern(call: &ScalarFunction) -> bool {
    matches!(call.name(), "to_char" | "to_date" | "to_timestamp") && call.args.len() > 1
}

fn is_field_access(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "get_field")
}

fn is_ours(data_type: &DataType) -> bool {
    canonical(data_type).as_ref() == Some(data_type)
}

/// Whether `operands` have both floats and decimals. DataFusion would cast the floats to a decimal,
/// which changes their values.
pub(super) fn mix_floats_and_decimals<'a>(operands: impl IntoIterator<Item = &'a Operand>) -> bool {
    let types = Vec::from_iter(operands.into_iter().map(|operand| &operand.data_type));
    let any = |wanted| types.iter().any(|data_type| has_leaf(data_type, wanted));
    any(DataType::is_floating)
        && any(DataType::is_decimal)
        && types.iter().any(|it| *it != types[0])
}

fn without_decimals(operand: Operand) -> Expr {
    match &operand.data_type {
        DataType::List(item) if item.data_type().is_decimal() => {
            operand.cast_to(&list_of(DataType::Float64))
        }
        other if other.is_decimal() => operand.cast_to(&DataType::Float64),
        _ => operand.expr,
    }
}

/// Whether DataFusion's own meaning of the root of `expr` gives wrong results.
fn is_wrong_in_datafusion(expr: &Expr, operands: &[Operand]) -> bool {
    let wraps_around = || operands.iter().all(|operand| operand.data_type.is_signed_integer());
    match expr {
        Expr::Negative(_) => wraps_around(),
        Expr::BinaryExpr(binary) => match binary.op {
            Operator::Plus | Operator::Minus | Operator::Multiply => wraps_around(),
            Operator::Divide | Operator::Modulo | Operator::StringConcat => false,
            _ => compare_wrongly(operands),
        },
        Expr::Between(_) | Expr::InList(_) => compare_wrongly(operands),
        Expr::Case(case) => {
            let first = usize::from(case.expr.is_some());
            let is_result =
                |at: usize| at >= first && ((at - first) % 2 == 1 || at + 1 == operands.len());
            let part = |results| {
                operands.iter().enumerate().filter(move |(at, _)| is_result(*at) == results)
            };
            let tests = Vec::from_iter(part(false).map(|(_, test)| test.clone()));
            compare_wrongly(&tests) || mix_floats_and_decimals(part(true).map(|(_, result)| result))
        }
        Expr::ScalarFunction(call) => match call.name() {
            "nullif" => compare_wrongly(operands),
            "coalesce" | "nvl" | "greatest" | "least" | "array_has" => {
                mix_floats_and_decimals(operands)
            }
            _ => false,
        },
        _ => false,
    }
}

pub(super) fn compare_wrongly(operands: &[Operand]) -> bool {
    mix_floats_and_decimals(operands) || operands.iter().any(|operand| operand.padding.is_some())
}

/// Makes a timestamp of `date ± interval` if the interval has a time part, which DataFusion would
/// cut off.
fn date_moved_by_hours(template: &Template, operands: &[Operand]) -> Option<Expr> {
    let op = match template.name {
        "add" => Operator::Plus,
        "subtract" => Operator::Minus,
        _ => return None,
    };
    let has_time = |operand: &Operand| {
        let value = operand.expr.as_literal();
        matches!(value, Some(ScalarValue::IntervalMonthDayNano(Some(by))) if by.nanoseconds != 0)
    };
    let side = |operand: &Operand| match operand.data_type {
        DataType::Date32 => Box::new(operand.clone().cast_to(&utc_timestamp())),
        _ => Box::new(operand.expr.clone()),
    };
    let [left, right] = operands else { return None };
    operands
        .iter()
        .any(has_time)
        .then(|| Expr::BinaryExpr(BinaryExpr::new(side(left), op, side(right))))
}
