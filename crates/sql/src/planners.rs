//! Getting Spark's types, functions and operators past DataFusion's planner.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DFSchema, TableReference, internal_err};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions::core::planner::CoreFunctionPlanner;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RawScalarExpr, TypePlanner,
};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, GetFieldAccess, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
    binary_expr, lit,
};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, TimezoneInfo};
use prodelta_core::schema::find_name;
use prodelta_expr::{function_names, parse_type};

use super::typing::{Template, shared_function};
use super::{Dialect, external};

/// The name of an identity function that wraps each computed cell of `VALUES` (see `mark_cells`).
pub(super) const CELL: &str = "values_cell";

/// The name of a function whose first argument is Spark SQL over the others (see `embedded`).
pub(super) const EMBEDDED: &str = "spark_sql";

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
    Template(String),
    Cell,
}

/// Placeholders for the functions of `dialect` that `state` lacks, and the [`CELL`] marker.
pub(super) fn functions(dialect: Dialect, state: &SessionState) -> Vec<Arc<ScalarUDF>> {
    let is_new = |name: &&str| {
        dialect == Dialect::Spark
            && !state.scalar_functions().contains_key(*name)
            && !state.aggregate_functions().contains_key(*name)
    };
    let names = function_names().chain([EMBEDDED]).filter(is_new);
    let forms = names.map(Form::Function).chain([Form::Cell]);
    forms.map(|form| Arc::new(Unbound::function(form))).collect()
}

impl Unbound {
    fn function(form: Form) -> ScalarUDF {
        let any = vec![TypeSignature::VariadicAny, TypeSignature::Nullary];
        Self { form, signature: Signature::one_of(any, Volatility::Immutable) }.into()
    }

    /// The Spark SQL that the placeholder stands for. `None` for the [`CELL`] marker.
    pub(super) fn template(&self, operands: usize) -> Option<Template> {
        match self.form {
            Form::Function(name) => Some(Template::call(name, operands)),
            Form::Operator(operator) => Template::binary(operator),
            Form::Subscript => Some(Template::new("element", "_0[_1]")),
            Form::Template(ref sql) => Some(Template::new(EMBEDDED, sql)),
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
            Form::Template(_) => EMBEDDED,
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
            (Form::Template(sql), _) => {
                let words = sql.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
                let named = words.map(|word| {
                    let end = word.trim_start_matches('_').trim_start_matches(char::is_numeric);
                    let number = word.strip_prefix('_').and_then(|it| it.strip_suffix(end));
                    let name = number.and_then(|it| names.get(it.parse::<usize>().ok()?));
                    name.map_or(word.to_owned(), |name| format!("{name}{end}"))
                });
                named.collect()
            }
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
        if let (EMBEDDED, [Expr::Literal(sql, _), operands @ ..]) = (raw.func.name(), &*raw.args) {
            let ours = Unbound::function(Form::Template(sql.to_string()));
            return Ok(PlannerResult::Planned(ours.call(operands.to_vec())));
        }
        let namesake = || function_names().find(|name| *name == raw.func.name());
        let ours = shared_function(&raw.func, &raw.args).or_else(namesake).and_then(|name| {
            let ours = Unbound::function(Form::Function(name)).call(raw.args.clone());
            rescued(&raw.func.call(raw.args.clone()), ours, schema)
        });
        Ok(ours.map_or(PlannerResult::Original(raw), PlannerResult::Planned))
    }

    fn plan_field_access(
        &self,
        mut raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        let key = match (&mut raw.field_access, raw.expr.get_type(schema)) {
            // DataFusion counts an array's elements from 1, and Spark from 0.
            (GetFieldAccess::ListIndex { key }, _) => (**key).clone(),
            (GetFieldAccess::NamedStructField { name }, Ok(DataType::List(_))) => lit(name.clone()),
            (GetFieldAccess::NamedStructField { name }, Ok(parent)) => {
                if let Some(field) = field_named(&parent, &name.to_string()) {
                    *name = field.name().as_str().into();
                }
                return Ok(PlannerResult::Original(raw));
            }
            _ => return Ok(PlannerResult::Original(raw)),
        };
        Ok(PlannerResult::Planned(Unbound::function(Form::Subscript).call(vec![raw.expr, key])))
    }

    fn plan_compound_identifier(
        &self,
        column: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let mut parent = Some(column.data_type());
        let names = Vec::from_iter(names.iter().map(|name| {
            let field = parent.and_then(|parent| field_named(parent, name));
            parent = field.map(Field::data_type);
            field.map_or(name, Field::name).clone()
        }));
        CoreFunctionPlanner::default().plan_compound_identifier(column, qualifier, &names)
    }
}

/// The field of the struct `parent` that `name` means, whatever its case.
fn field_named<'a>(parent: &'a DataType, name: &str) -> Option<&'a Field> {
    let DataType::Struct(fields) = parent else { return None };
    Some(&fields[find_name(fields.iter().map(|field| field.name().as_str()), name)?])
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
