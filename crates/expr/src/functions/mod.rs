//! Functions, by name.

mod general;

use std::ops::RangeInclusive;

use arrow::array::ArrayRef;
use prodelta_log::{Error, Result};

use crate::eval::Args;
use crate::{BoundExpr, Scope};

/// A function's names, how many arguments it takes, and how to bind a call.
struct Function(&'static [&'static str], RangeInclusive<usize>, fn(Call) -> Result<BoundExpr>);

const MANY: usize = usize::MAX;
const FAMILIES: [&[Function]; 1] = [general::FUNCTIONS];

/// A call whose number of arguments is right.
struct Call {
    args: Vec<BoundExpr>,
}

pub(crate) fn bind(name: &str, args: Vec<BoundExpr>, _scope: &Scope) -> Result<BoundExpr> {
    let mut functions = FAMILIES.into_iter().flatten();
    let Some(Function(_, arity, bind)) = functions.find(|f| f.0.contains(&name)) else {
        return Err(Error::unsupported(format!("the function `{name}` is not supported")));
    };
    if !arity.contains(&args.len()) {
        return Err(Error::invalid(format!("`{name}` cannot take {} arguments", args.len())));
    }
    bind(Call { args })
}

pub(crate) fn lower(args: &Args) -> Result<ArrayRef> {
    let texts = args.text(0)?;
    args.map_text(|row, out| {
        out.push_str(&texts.at(row).to_lowercase());
        Ok(())
    })
}
