//! DataFusion's operators and functions, written as Spark SQL over numbered operands.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::{Case, Expr, Operator, ScalarUDF, col};
use prodelta_core::Result;
use prodelta_core::schema::utc_timestamp;
use prodelta_expr::{function_names, lit};

use super::binding::{Operand, narrowed};
use crate::planners::Unbound;

/// An operation whose operands are `_0`, `_1` and so on, in the order of an expression's children.
pub(crate) struct Template {
    /// The operation's name in a printed plan.
    pub(super) name: &'static str,
    pub(super) sql: String,
}

impl Template {
    pub(crate) fn new(name: &'static str, sql: impl Into<String>) -> Self {
        Self { name, sql: sql.into() }
    }

    pub(crate) fn call(name: &'static str, operands: usize) -> Self {
        Self::new(name, format!("{name}({})", listed(0..operands)))
    }

    pub(crate) fn binary(operator: Operator) -> Option<Self> {
        let name = match operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            Operator::Multiply => "multiply",
            Operator::Divide => "divide",
            Operator::Modulo => "mod",
            Operator::IntegerDivide => "div",
            Operator::StringConcat => "concat",
            Operator::Eq | Operator::IsNotDistinctFrom => "equal",
            Operator::NotEq | Operator::IsDistinctFrom => "not_equal",
            Operator::Lt => "less",
            Operator::LtEq => "less_or_equal",
            Operator::Gt => "greater",
            Operator::GtEq => "greater_or_equal",
            _ => return None,
        };
        Some(Self::new(name, format!("_0 {operator} _1")))
    }

    /// The template for the outermost operator of `expr`, if Spark has that operator.
    pub(super) fn of(expr: &Expr) -> Option<Self> {
        let not = |negated| if negated { "NOT" } else { "" };
        Some(match expr {
            Expr::BinaryExpr(binary) => Self::binary(binary.op)?,
            Expr::Negative(_) => Self::new("negative", "-_0"),
            Expr::Between(test) => {
                Self::new("between", format!("_0 {} BETWEEN _1 AND _2", not(test.negated)))
            }
            Expr::InList(test) => {
                let items = listed(1..=test.list.len());
                Self::new("in", format!("_0 {} IN ({items})", not(test.negated)))
            }
            Expr::Like(test) => {
                let name = if test.case_insensitive { "ilike" } else { "like" };
                let escape = lit(test.escape_char.unwrap_or('\\').to_string());
                Self::new(name, format!("_0 {} {name} _1 ESCAPE {escape}", not(test.negated)))
            }
            Expr::Case(case) => Self::case(case),
            Expr::ScalarFunction(call) => match call.func.inner().downcast_ref::<Unbound>() {
                Some(unbound) => unbound.template(call.args.len())?,
                None => Self::call(shared_function(&call.func, &call.args)?, call.args.len()),
            },
            _ => return None,
        })
    }

    fn case(case: &Case) -> Self {
        let subject = case.expr.iter().map(|_| "");
        let branches = case.when_then_expr.iter().flat_map(|_| ["WHEN", "THEN"]);
        let keywords = subject.chain(branches).chain(case.else_expr.iter().map(|_| "ELSE"));
        let parts = keywords.enumerate().map(|(number, keyword)| format!("{keyword} _{number} "));
        Self::new("case", format!("CASE {}END", String::from_iter(parts)))
    }

    /// The type of the result, for operands as the planner has typed them. Some are `constants`.
    pub(crate) fn result_type(
        &self,
        operands: &[FieldRef],
        constants: &[Option<&ScalarValue>],
    ) -> Result<DataType> {
        let operands = operands.iter().zip(constants).map(|(field, constant)| {
            let constant = constant.cloned().map(narrowed);
            let data_type = match (&constant, field.data_type()) {
                (Some(value), _) => value.data_type(),
                // The planner gives nanoseconds to many timestamps that will have our type once the
                // plan is typed.
                (None, DataType::Timestamp(TimeUnit::Nanosecond, _)) => utc_timestamp(),
                (None, other) => other.clone(),
            };
            let expr = constant.map_or(col("operand"), |value| Expr::Literal(value, None));
            Operand { expr, data_type, padding: None }
        });
        Ok(self.bind(&Vec::from_iter(operands))?.data_type().clone())
    }
}

fn listed(numbers: impl Iterator<Item = usize>) -> String {
    Vec::from_iter(numbers.map(|number| format!("_{number}"))).join(", ")
}

/// DataFusion's functions that get Spark's meaning. The others keep their own, also where Spark has
/// one of that name, as stored views and users' queries rely on it.
const SHARED: &str = "abs ceil coalesce concat concat_ws contains date_part date_trunc exp floor \
    greatest isnan least left ln log10 lower lpad make_date nullif nvl power regexp_like repeat \
    replace reverse right round rpad signum sqrt substr to_date to_timestamp trunc upper cardinality";

/// Spark's name for a function of DataFusion's, if Spark has it and takes the same arguments.
pub(crate) fn shared_function(function: &ScalarUDF, args: &[Expr]) -> Option<&'static str> {
    static BUILT_IN: LazyLock<Vec<Arc<ScalarUDF>>> =
        LazyLock::new(SessionStateDefaults::default_scalar_functions);
    let has_strftime_pattern = || {
        let mut patterns = args.iter().skip(1).map(|arg| arg.as_literal()?.try_as_str()?);
        patterns.any(|pattern| pattern.is_none_or(|pattern| pattern.contains('%')))
    };
    let name = match function.name() {
        "to_char" | "to_date" | "to_timestamp" if has_strftime_pattern() => return None,
        "to_char" => "date_format",
        "character_length" => "length",
        "strpos" => "instr",
        "array_has" => "array_contains",
        other => SHARED.split_whitespace().find(|name| *name == other)?,
    };
    // A session may have a function of its own under the same name.
    let is_built_in = || BUILT_IN.iter().any(|built_in| **built_in == *function);
    function_names().find(|known| *known == name).filter(|_| is_built_in())
}
