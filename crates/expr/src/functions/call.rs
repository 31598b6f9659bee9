//! A call that is being bound, and the ways to convert its arguments.

use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::schema::list_of;
use prodelta_core::{Error, ErrorKind, Result};

use super::MANY;
use crate::bind::{Lambda, argument, cast};
use crate::cast::CastMode;
use crate::eval::{self, Args};
use crate::syntax::Interval;
use crate::types::{map_parts, type_name};
use crate::{BoundExpr, Scope};

/// A call that is being bound. Its arguments may be indexed within the function's arity.
pub(crate) struct Call {
    /// The arguments that are values.
    pub(super) args: Vec<BoundExpr>,
    /// The name that each argument would have as the field of a struct.
    pub(crate) names: Vec<Option<String>>,
    pub(crate) lambdas: Vec<Lambda>,
    /// The last argument, if that is an `INTERVAL`.
    pub(crate) interval: Option<Interval>,
    pub(super) now_micros: Option<i64>,
}

impl Call {
    pub(crate) fn new(args: Vec<BoundExpr>, scope: &Scope) -> Self {
        Self { now_micros: scope.now_micros(), ..Self::of(args) }
    }

    /// A call that one function makes of another.
    pub(super) fn of(args: Vec<BoundExpr>) -> Self {
        Self { args, names: Vec::new(), lambdas: Vec::new(), interval: None, now_micros: None }
    }

    pub(super) fn check_arity(&self, arity: &RangeInclusive<usize>) -> Result<()> {
        let expected = match (*arity.start(), *arity.end()) {
            _ if arity.contains(&self.args.len()) => return Ok(()),
            (1, 1) => "1 argument".to_owned(),
            (least, MANY) => format!("{least} or more arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(Error::invalid(format!("expected {expected}, found {}", self.args.len())))
    }

    pub(super) fn arg(&self, index: usize) -> BoundExpr {
        self.args[index].clone()
    }

    pub(super) fn cast(&self, index: usize, to: &ArrowType) -> Result<BoundExpr> {
        cast(self.arg(index), to, CastMode::Strict)
    }

    /// The text of an argument that chooses what the function does.
    pub(super) fn option(&self, index: usize) -> Result<&str> {
        self.args[index].as_text().ok_or_else(|| {
            Error::unsupported(format!("argument {} must be a string constant", index + 1))
        })
    }

    /// Like [`Self::option`], but removes the argument, and gives nothing if it is `NULL`.
    pub(super) fn take_option(&mut self, index: usize) -> Result<Option<String>> {
        self.args[index] = argument(self.arg(index), &ArrowType::Utf8View)?;
        let is_null = self.args[index].is_null_constant();
        let text = if is_null { None } else { Some(self.option(index)?.to_owned()) };
        self.args.remove(index);
        Ok(text)
    }

    pub(super) fn type_of(&self, index: usize) -> &ArrowType {
        self.args[index].data_type()
    }

    /// The type of the elements of an argument that must be an array.
    pub(super) fn element(&self, index: usize) -> Result<ArrowType> {
        match self.type_of(index) {
            ArrowType::List(element) => Ok(element.data_type().clone()),
            other => Err(expected("an array", other)),
        }
    }

    /// Gives the type `to` to a bare `NULL` among the first `count` arguments.
    pub(super) fn null_as(mut self, count: usize, to: &ArrowType) -> Self {
        let nulls = self.args.iter_mut().take(count).filter(|arg| arg.data_type().is_null());
        nulls.for_each(|arg| *arg = BoundExpr::null(to));
        self
    }

    pub(super) fn null_as_array(self) -> Self {
        self.null_as(1, &list_of(ArrowType::Null))
    }

    /// Refuses any other type for an argument that Spark does not convert. A bare `NULL` passes.
    pub(super) fn require(&self, index: usize, wanted: &ArrowType) -> Result<()> {
        let is_narrower = |found: &ArrowType| {
            *wanted == ArrowType::Int32 && matches!(found, ArrowType::Int8 | ArrowType::Int16)
        };
        match self.args.get(index).map(BoundExpr::data_type) {
            Some(found) if found != wanted && !found.is_null() && !is_narrower(found) => {
                Err(expected(&type_name(wanted), found))
            }
            _ => Ok(()),
        }
    }

    /// The types of the keys and values of an argument that must be a map.
    pub(super) fn entry(&self, index: usize) -> Result<[ArrowType; 2]> {
        let (key, value) =
            map_parts(self.type_of(index)).ok_or_else(|| expected("a map", self.type_of(index)))?;
        Ok([key.clone(), value.clone()])
    }

    /// The `try_` form of the function that `bind` binds. An error in an argument stays an error.
    pub(super) fn or_null(self, bind: impl FnOnce(Self) -> Result<BoundExpr>) -> Result<BoundExpr> {
        let mut outer = Vec::new();
        let inner = self.args.iter().map(|arg| match arg.as_constant() {
            Some(_) => arg.clone(),
            None => {
                outer.push(arg.clone());
                BoundExpr::column(outer.len() - 1, arg.data_type().clone())
            }
        });
        let inner = bind(Self { args: inner.collect(), ..self })?;
        Ok(BoundExpr::call(outer, inner.data_type().clone(), move |args| {
            let columns = (0..args.values().len()).map(|index| args.array(index));
            evaluate_or_null(&inner, &columns.collect::<Result<Vec<_>>>()?, args.len())
        }))
    }

    /// Supplies the argument at `index` if the caller left it out.
    pub(super) fn or_default(mut self, index: usize, default: impl Into<crate::Literal>) -> Self {
        if self.args.len() == index {
            self.args.push(BoundExpr::literal(default));
        }
        self
    }

    /// Converts the arguments to `parameters`, of which the last repeats, and applies `kernel`.
    pub(super) fn typed(
        self,
        parameters: &[ArrowType],
        result: ArrowType,
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<BoundExpr> {
        let parameters = parameters.iter().chain(parameters.last().into_iter().cycle());
        let args = self.args.into_iter().zip(parameters).map(|(arg, to)| argument(arg, to));
        Ok(BoundExpr::call(args.collect::<Result<_>>()?, result, kernel))
    }
}

pub(super) fn expected(what: &str, found: &ArrowType) -> Error {
    Error::invalid(format!("expected {what}, found {}", type_name(found)))
}

/// Evaluates `expr` with null for each row that fails, which it finds by bisection.
fn evaluate_or_null(expr: &BoundExpr, columns: &[ArrayRef], len: usize) -> Result<ArrayRef> {
    match eval::evaluate(expr, columns, len) {
        Err(error) if error.kind() == ErrorKind::Invalid => {}
        outcome => return outcome?.into_array(len),
    }
    if len <= 1 {
        return Ok(new_null_array(expr.data_type(), len));
    }
    let half = |start, len| {
        let columns = Vec::from_iter(columns.iter().map(|column| column.slice(start, len)));
        evaluate_or_null(expr, &columns, len)
    };
    Ok(concat(&[&half(0, len / 2)?, &half(len / 2, len - len / 2)?])?)
}
