//! Functions, by name.

mod date;
mod date_pattern;
mod general;
mod maths;
mod regex;
mod string;

use std::ops::RangeInclusive;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::{Error, Result};

pub(crate) use self::string::lower;
use crate::bind::{argument, cast};
use crate::cast::CastMode;
use crate::eval::Args;
use crate::{BoundExpr, Scope, parse_type};

/// A function's names, how many arguments it takes, and how to bind a call.
struct Function(&'static [&'static str], RangeInclusive<usize>, fn(Call) -> Result<BoundExpr>);

const MANY: usize = usize::MAX;
const FUNCTION_GROUPS: [&[Function]; 4] =
    [date::FUNCTIONS, general::FUNCTIONS, maths::FUNCTIONS, string::FUNCTIONS];

/// Types whose name is also a function that casts to them.
const CASTS: [&str; 12] = [
    "boolean",
    "tinyint",
    "smallint",
    "int",
    "bigint",
    "float",
    "double",
    "decimal",
    "string",
    "binary",
    "date",
    "timestamp",
];

pub(crate) fn bind(name: &str, args: Vec<BoundExpr>, scope: &Scope) -> Result<BoundExpr> {
    let call = Call { args, now_micros: scope.now_micros() };
    let bound = if CASTS.contains(&name) {
        call.check_arity(&(1..=1)).and_then(|()| call.cast(0, &parse_type(name)?.to_arrow()))
    } else {
        let mut functions = FUNCTION_GROUPS.into_iter().flatten();
        let Function(_, arity, bind) = functions
            .find(|function| function.0.contains(&name))
            .ok_or_else(|| unsupported(name))?;
        call.check_arity(arity).and_then(|()| bind(call))
    };
    bound.map_err(|error| error.prefixed(format!("{name}()")))
}

/// Every name that a function has.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTION_GROUPS.into_iter().flatten().flat_map(|function| function.0).copied().chain(CASTS)
}

fn unsupported(name: &str) -> Error {
    let mut known: Vec<&str> =
        FUNCTION_GROUPS.into_iter().flatten().map(|function| function.0[0]).collect();
    known.sort_unstable();
    Error::unsupported(format!("the function `{name}` is not supported"))
        .with_hint(format!("The functions are {}.", known.join(", ")))
}

/// A call that is being bound. Its arguments may be indexed within the function's arity.
struct Call {
    args: Vec<BoundExpr>,
    now_micros: Option<i64>,
}

impl Call {
    fn check_arity(&self, arity: &RangeInclusive<usize>) -> Result<()> {
        let expected = match (*arity.start(), *arity.end()) {
            _ if arity.contains(&self.args.len()) => return Ok(()),
            (1, 1) => "1 argument".to_owned(),
            (least, MANY) => format!("{least} or more arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        Err(Error::invalid(format!("expected {expected}, found {}", self.args.len())))
    }

    fn arg(&self, index: usize) -> BoundExpr {
        self.args[index].clone()
    }

    fn cast(&self, index: usize, to: &ArrowType) -> Result<BoundExpr> {
        cast(self.arg(index), to, CastMode::Strict)
    }

    /// The text of an argument that chooses what the function does.
    fn option(&self, index: usize) -> Result<&str> {
        self.args[index].as_text().ok_or_else(|| {
            Error::unsupported(format!("argument {} must be a string constant", index + 1))
        })
    }

    /// Supplies the argument at `index` if the caller left it out.
    fn or_default(mut self, index: usize, default: impl Into<crate::Literal>) -> Self {
        if self.args.len() == index {
            self.args.push(BoundExpr::literal(default));
        }
        self
    }

    /// Converts the arguments to `parameters`, of which the last repeats, and applies `kernel`.
    fn typed(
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
