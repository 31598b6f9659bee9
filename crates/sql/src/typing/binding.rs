//! Handing DataFusion's expressions to `prodelta-expr` as operands, and turning the bound result
//! back into a DataFusion expression.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Operator, binary_expr, cast, lit};
use prodelta_expr::{BoundExpr, Comparison, Padding, Step};
use xxhash_rust::xxh3::xxh3_128;

use super::Template;
use crate::floats::has_leaf;
use crate::kernel::Kernel;
use crate::{external, with_one_nan};

/// An expression that is typed already.
#[derive(Clone)]
pub(super) struct Operand {
    pub(super) expr: Expr,
    pub(super) data_type: DataType,
    pub(super) padding: Option<Padding>,
}

/// Gives an integer literal Spark's type: `int` if it fits, where DataFusion always takes `bigint`.
pub(super) fn narrowed(value: ScalarValue) -> ScalarValue {
    match value {
        ScalarValue::Int64(Some(n)) if let Ok(n) = i32::try_from(n) => n.into(),
        other => other,
    }
}

/// The canonical Arrow type of the Delta type that has the same values and meaning as `data_type`,
/// if there is one.
pub(super) fn canonical(data_type: &DataType) -> Option<DataType> {
    let is_foreign = |leaf: &DataType| match leaf {
        DataType::Timestamp(unit, zone) => {
            *unit != TimeUnit::Microsecond
                || !matches!(zone.as_deref(), None | Some("UTC" | "+00:00"))
        }
        other => matches!(other, DataType::Date64 | DataType::Duration(_) | DataType::Interval(_)),
    };
    match *data_type {
        // DataFusion returns `UInt64` from functions such as `row_number`.
        DataType::UInt64 => Some(DataType::Int64),
        DataType::Decimal128(digits, scale @ ..0) => {
            canonical(&DataType::Decimal128(digits.saturating_add(scale.unsigned_abs()), 0))
        }
        _ if has_leaf(data_type, is_foreign) => None,
        _ => prodelta_core::DataType::from_arrow(data_type).ok().map(|ours| ours.to_arrow()),
    }
}

impl Operand {
    pub(super) fn new(expr: Expr, scope: &DFSchema) -> Result<Self> {
        let expr = expr.unalias();
        Ok(Self { data_type: expr.get_type(scope)?, padding: padding_of(&expr, scope), expr })
    }

    /// This expression as operand `number` of a template. `None` if Spark lacks its type, or it is
    /// a parameter without a type yet.
    pub(super) fn bound(&self, number: usize) -> Option<BoundExpr> {
        let data_type = canonical(&self.data_type)?;
        match &self.expr {
            Expr::Literal(value, _) => {
                Some(BoundExpr::of_value(value.cast_to(&data_type).ok()?.to_array().ok()?))
            }
            Expr::Placeholder(_) if data_type.is_null() => None,
            _ => Some(BoundExpr::operand(number, data_type, self.padding.as_ref())),
        }
    }

    /// This expression with the conversion `convert` applied. `None` if Spark lacks its type.
    pub(super) fn converted(
        &self,
        name: &'static str,
        convert: impl FnOnce(BoundExpr) -> prodelta_core::Result<BoundExpr>,
    ) -> Option<Result<Expr>> {
        let bound = convert(self.bound(0)?).map_err(external);
        let (template, operands) = (Template::new(name, name), std::slice::from_ref(self));
        Some(bound.and_then(|bound| Lowering::new(&template, operands).lower(&bound)))
    }

    /// Casts with Spark's meaning, or with DataFusion's if Spark has no such cast.
    pub(super) fn cast_to(self, to: &DataType) -> Expr {
        if self.data_type == *to {
            return self.expr;
        }
        let ours = self.converted("cast", |value| value.cast_to(to)).and_then(Result::ok);
        ours.unwrap_or_else(|| cast(self.expr, to.clone()))
    }
}

fn padding_of(expr: &Expr, scope: &DFSchema) -> Option<Padding> {
    match expr {
        Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::ScalarSubquery(_) => {
            Padding::of_marked(&expr.to_field(scope).ok()?.1)
        }
        Expr::Alias(alias) => padding_of(&alias.expr, scope),
        Expr::Cast(cast) if cast.field.data_type().is_nested() => padding_of(&cast.expr, scope),
        Expr::ScalarFunction(call) if matches!(call.name(), "get_field" | "element") => {
            let (whole, path) = call.args.split_first()?;
            path.iter().try_fold(padding_of(whole, scope)?, |padding, step| {
                let name = step.as_literal().and_then(|name| name.try_as_str()?);
                padding.part(name.unwrap_or_default()).cloned()
            })
        }
        _ => None,
    }
}

impl Template {
    /// Binds the template to `operands`. It is an error if Spark does not take their types.
    pub(super) fn bind(&self, operands: &[Operand]) -> prodelta_core::Result<BoundExpr> {
        let bound = operands.iter().enumerate().map(|(number, operand)| {
            let message = || format!("{} cannot take {}", self.name, operand.data_type);
            operand.bound(number).ok_or_else(|| prodelta_core::Error::unsupported(message()))
        });
        BoundExpr::of_template(&self.sql, bound.collect::<prodelta_core::Result<_>>()?)
    }

    pub(super) fn apply(&self, operands: &[Operand]) -> Result<Expr> {
        Lowering::new(self, operands).lower(&self.bind(operands).map_err(external)?)
    }
}

/// Turns what a template was bound to into DataFusion's expression.
pub(super) struct Lowering<'a> {
    template: &'a Template,
    operands: &'a [Operand],
    /// The [identity](Kernel::identity) of the last kernel made. Each new one counts it up.
    identity: u128,
}

impl<'a> Lowering<'a> {
    pub(super) fn new(template: &'a Template, operands: &'a [Operand]) -> Self {
        // The identity covers the constants, as a kernel may capture one, such as the places of
        // `round`, and not take it as an operand.
        let described = operands.iter().map(|it| (&it.data_type, it.expr.as_literal()));
        let text = format!("{} {:?}", template.sql, Vec::from_iter(described));
        Self { template, operands, identity: xxh3_128(text.as_bytes()) }
    }

    pub(super) fn lower(&mut self, bound: &BoundExpr) -> Result<Expr> {
        let (step, args) = bound.step();
        let lowered = args.iter().map(|arg| self.lower(arg)).collect::<Result<Vec<_>>>()?;
        let (from, to) =
            (args.first().map_or(&DataType::Null, BoundExpr::data_type), bound.data_type());
        Ok(match (step, <[Expr; 1]>::try_from(lowered)) {
            (Step::Operand(number), _) => {
                let Operand { expr, data_type, .. } = &self.operands[number];
                if data_type == to { expr.clone() } else { cast(expr.clone(), to.clone()) }
            }
            (Step::Constant(value), _) => constant(value, 0)?,
            (Step::Char, Ok([column])) => column,
            (Step::Not, Ok([test])) => !test,
            (Step::IsNull, Ok([value])) => value.is_null(),
            (Step::In(values), Ok([subject])) if !from.is_nested() && !values.is_empty() => {
                let items = (0..values.len()).map(|at| constant(values, at));
                subject.in_list(items.collect::<Result<_>>()?, false)
            }
            (Step::Cast, Ok([value])) if is_widening(from, to) => cast(value, to.clone()),
            (step, lowered) => {
                let lowered = lowered.map_or_else(|many| many, Vec::from);
                match step {
                    Step::And => balanced(lowered, Operator::And),
                    Step::Or => balanced(lowered, Operator::Or),
                    Step::Compare(comparison) if let Some(op) = operator_of(comparison, from) => {
                        balanced(lowered, op)
                    }
                    Step::Case => case(lowered),
                    Step::Coalesce => coalesce().call(lowered),
                    _ => self.kernel(bound, step, from).call(lowered),
                }
            }
        })
    }

    fn kernel(&mut self, bound: &BoundExpr, step: Step<'_>, from: &DataType) -> Kernel {
        let (to, name) = (bound.data_type(), self.template.name);
        let (name, may_fail) = match step {
            Step::Cast => {
                let verb = if matches!(name, "try_cast" | "store") { name } else { "cast" };
                let target = prodelta_core::DataType::from_arrow(to).map(|to| to.to_string());
                let always_works = from.is_numeric() && (to.is_floating() || to.is_string());
                (format!("{verb}<{}>", target.unwrap_or_default()), !always_works)
            }
            Step::Pad => ("pad".to_owned(), false),
            _ => (name.to_owned(), *to != DataType::Boolean && name != NORMALIZE),
        };
        self.identity = self.identity.wrapping_add(1);
        let (data_type, bound) = (to.clone(), bound.clone());
        let compute = Arc::new(move |operands, rows| bound.apply_step(operands, rows));
        Kernel { name, identity: self.identity, data_type, may_fail, compute }
    }
}

const NORMALIZE: &str = "normalize";

/// Gives all NaNs in a float or double the same bits, and turns -0.0 into 0.0 if `joins_zeros`. It
/// adds a no-op kernel, as every kernel's result has its NaNs normalized.
pub(super) fn normalized(value: Operand, joins_zeros: bool) -> Result<Expr> {
    let (operator, suffix) = (
        if joins_zeros { "+ 0" } else { "* 1" },
        match value.data_type {
            DataType::Float32 => 'F',
            DataType::Float64 => 'D',
            _ => return Ok(value.expr),
        },
    );
    Template::new(NORMALIZE, format!("_0 {operator}{suffix}")).apply(&[value])
}

fn constant(values: &ArrayRef, at: usize) -> Result<Expr> {
    let value = with_one_nan(&values.slice(at, 1)).map_err(external)?;
    Ok(lit(ScalarValue::try_from_array(&value, 0)?))
}

/// Whether DataFusion's own cast gives Spark's result. It is then preferred, as the optimizer can
/// see through it.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    from.is_null()
        || (from.is_integer() && to.is_integer() && from.primitive_width() < to.primitive_width())
}

/// DataFusion's operator, if it orders values of this type as Spark does.
fn operator_of(comparison: Comparison, operands: &DataType) -> Option<Operator> {
    Some(match comparison {
        Comparison::Eq => Operator::Eq,
        Comparison::NullSafeEq => Operator::IsNotDistinctFrom,
        _ if operands.is_nested() => return None,
        Comparison::NotEq => Operator::NotEq,
        Comparison::Lt => Operator::Lt,
        Comparison::LtEq => Operator::LtEq,
        Comparison::Gt => Operator::Gt,
        Comparison::GtEq => Operator::GtEq,
    })
}

/// Joins `terms` in a tree that stays shallow however many there are.
fn balanced(mut terms: Vec<Expr>, operator: Operator) -> Expr {
    if terms.len() < 2 {
        return terms.pop().unwrap_or_default();
    }
    let right = terms.split_off(terms.len() / 2);
    binary_expr(balanced(terms, operator), operator, balanced(right, operator))
}

fn case(mut parts: Vec<Expr>) -> Expr {
    let otherwise = parts.pop().map(Box::new);
    let mut parts = parts.into_iter().map(Box::new);
    let branches = std::iter::from_fn(|| parts.next().zip(parts.next())).collect();
    Expr::Case(Case::new(None, branches, otherwise))
}
