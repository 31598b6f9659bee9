//! Getting Spark's types, functions and operators past DataFusion's planner.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, internal_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RawScalarExpr, TypePlanner,
};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, GetFieldAccess, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, binary_expr,
};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, TimezoneInfo};
use prodelta_expr::{function_names, parse_type};

use super::typing::{Template, shared_function};
use super::{Dialect, external};

/// The name of an identity function that wraps each computed cell of `VALUES` (see `mark_cells`).
pub(super) const CELL: &str = "values_cell";

/// A placeholder for a function or operator that DataFusion lacks. It lets planning succeed, and
/// `typing` replaces it before anything runs.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Unbound {
    form: Form,
    signature: Signature,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Form {
    Function(&'static str),
    Operator(Operator),
    Subscript,
    Cell,
}

/// Placeholders for the functions of `dialect` that `state` lacks, and the [`CELL`] marker.
pub(super) fn functions(dialect: Dialect, state: &SessionState) -> Vec<Arc<ScalarUDF>> {
    let is_new = |name: &&str| {
        dialect == Dialect::Spark
            && !state.scalar_functions().contains_key(*name)
            && !state.aggregate_functions().contains_key(*name)
    };
    let forms = function_names().filter(is_new).map(Form::Function).chain([Form::Cell]);
    forms.map(|form| Arc::new(Unbound::function(form))).collect()
}

impl Unbound {
    fn function(form: Form) -> ScalarUDF {
        Self { form, signature: Signature::variadic_any(Volatility::Immutable) }.into()
    }

    /// The Spark SQL that the placeholder stands for. `None` for the [`CELL`] marker.
    pub(super) fn template(&self, operands: usize) -> Option<Template> {
        match self.form {
            Form::Function(name) => Some(Template::call(name, operands)),
            Form::Operator(operator) => Template::binary(operator),
            Form::Subscript => Some(Template::new("element", "_0[_1]")),
            Form::Cell => None,
        }
    }
}

impl ScalarUDFImpl for Unbound {
    fn name(&self) -> &str {
        match self.form {
            Form::Function(name) => name,
            Form::Operator(_) => "operator",
            Form::Subscript => "subscript",
            Form::Cell => CELL,
        }
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let names = Vec::from_iter(args.iter().map(|arg| arg.schema_name().to_string()));
        Ok(match (&self.form, names.as_slice()) {
            (Form::Operator(Operator::IntegerDivide), [left, right]) => {
                format!("{left} div {right}")
            }
            (Form::Operator(operator), [left, right]) => format!("{left} {operator} {right}"),
            (Form::Subscript, [base, index]) => format!("{base}[{index}]"),
            _ => format!("{}({})", self.name(), names.join(",")),
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of {} depends on its constants", self.name())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let Some(template) = self.template(args.arg_fields.len()) else {
            return Ok(args.arg_fields[0].clone());
        };
        let data_type = match self.form {
            // Skip the check of the operands: the planner types `floor(x)` as a double, which `div`
            // refuses.
            Form::Operator(Operator::IntegerDivide) => Ok(DataType::Int64),
            _ => template.result_type(args.arg_fields, args.scalar_arguments),
        };
        Ok(Arc::new(Field::new(self.name(), data_type.map_err(external)?, true)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was not bound", self.name())
    }
}

/// Plans what DataFusion would refuse, or has another meaning for.
#[derive(Debug)]
pub(super) struct Spark;

/// Returns `ours` if it type-checks and DataFusion's expression `theirs` does not.
fn rescued(theirs: &Expr, ours: Expr, schema: &DFSchema) -> Option<Expr> {
    (theirs.get_type(schema).is_err() && ours.get_type(schema).is_ok()).then_some(ours)
}

impl ExprPlanner for Spark {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::StringConcat => Operator::StringConcat,
            BinaryOperator::DuckIntegerDivide => Operator::IntegerDivide,
            BinaryOperator::Eq => Operator::Eq,
            BinaryOperator::NotEq => Operator::NotEq,
            BinaryOperator::Lt => Operator::Lt,
            BinaryOperator::LtEq => Operator::LtEq,
            BinaryOperator::Gt => Operator::Gt,
            BinaryOperator::GtEq => Operator::GtEq,
            BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let operands = vec![raw.left.clone(), raw.right.clone()];
        let ours = Unbound::function(Form::Operator(operator)).call(operands);
        if operator == Operator::IntegerDivide {
            return Ok(PlannerResult::Planned(ours));
        }
        let theirs = binary_expr(raw.left.clone(), operator, raw.right.clone());
        Ok(rescued(&theirs, ours, schema)
            .map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }

    fn plan_scalar(
        &self,
        raw: RawScalarExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawScalarExpr>> {
        let ours = shared_function(&raw.func, &raw.args).and_then(|name| {
            let ours = Unbound::function(Form::Function(name)).call(raw.args.clone());
            rescued(&raw.func.call(raw.args.clone()), ours, schema)
        });
        Ok(ours.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }

    /// DataFusion counts an array's elements from 1, and Spark from 0.
    fn plan_field_access(
        &self,
        raw: RawFieldAccessExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(match raw.field_access {
            GetFieldAccess::ListIndex { key } => PlannerResult::Planned(
                Unbound::function(Form::Subscript).call(vec![raw.expr, *key]),
            ),
            _ => PlannerResult::Original(raw),
        })
    }
}

impl TypePlanner for Spark {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let name = match written {
            ast::DataType::Timestamp(None, TimezoneInfo::WithoutTimeZone) => "timestamp_ntz".into(),
            ast::DataType::Timestamp(None, _) => "timestamp".into(),
            other => other.to_string(),
        };
        Ok(parse_type(&name).ok().map(|ours| Arc::new(Field::new("", ours.to_arrow(), true))))
    }
}
