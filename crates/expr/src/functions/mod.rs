//! Functions, by name.

mod array;
mod array_set;
mod array_sort;
mod binary;
mod bitwise;
mod call;
mod charset;
mod csv;
mod date;
mod date_pattern;
mod format_number;
mod format_string;
mod general;
mod hash;
mod higher_order;
mod java_regex;
mod json;
mod map;
mod maths;
mod options;
mod real;
mod regex;
mod regex_syntax;
mod search;
mod sequence;
mod string;
mod timestamp;
mod to_number;
mod url;
mod variant;
mod words;
mod xpath;
mod xpath_query;

use std::ops::RangeInclusive;

use prodelta_core::{Error, Result};

pub(crate) use self::call::Call;
pub(crate) use self::string::lower;
pub(crate) use self::timestamp::shift_by_parts;
use crate::bound::Op;
use crate::types::check_nesting;
use crate::{BoundExpr, parse_type};

/// A function's names, how many arguments it takes, and how to bind a call.
struct Function(&'static [&'static str], RangeInclusive<usize>, fn(Call) -> Result<BoundExpr>);

const MANY: usize = usize::MAX;
const FUNCTION_GROUPS: [&[Function]; 23] = [
    array::FUNCTIONS,
    array_set::FUNCTIONS,
    binary::FUNCTIONS,
    bitwise::FUNCTIONS,
    charset::FUNCTIONS,
    csv::FUNCTIONS,
    date::FUNCTIONS,
    general::FUNCTIONS,
    hash::FUNCTIONS,
    higher_order::FUNCTIONS,
    json::FUNCTIONS,
    map::FUNCTIONS,
    maths::FUNCTIONS,
    real::FUNCTIONS,
    regex::FUNCTIONS,
    search::FUNCTIONS,
    sequence::FUNCTIONS,
    string::FUNCTIONS,
    timestamp::FUNCTIONS,
    url::FUNCTIONS,
    variant::FUNCTIONS,
    words::FUNCTIONS,
    xpath::FUNCTIONS,
];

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

pub(crate) fn bind(name: &str, call: Call) -> Result<BoundExpr> {
    let function =
        FUNCTION_GROUPS.into_iter().flatten().find(|function| function.0.contains(&name));
    if function.is_none() && !CASTS.contains(&name) {
        return Err(unsupported(name));
    }
    let checked = || {
        higher_order::check_lambdas(name, call.lambdas.len())?;
        call.check_arity(function.map_or(&(1..=1), |function| &function.1))?;
        let bound = match function {
            Some(Function(_, _, bind)) => bind(call)?,
            None => call.cast(0, &parse_type(name)?.to_arrow())?,
        };
        // Only a type that the function builds is limited, not that of a column.
        match bound.op() {
            Op::Call(_) | Op::Constant(_) => check_nesting(bound.data_type()).map(|()| bound),
            _ => Ok(bound),
        }
    };
    checked()
        .map_err(|error| error.prefixed(format!("{name}{}", if is_word(name) { "()" } else { "" })))
}

/// Whether a function's last argument may be an `INTERVAL`.
pub(crate) fn takes_interval(name: &str) -> bool {
    matches!(name, "sequence" | "try_add" | "try_subtract")
}

/// Every name that a function has.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let names = FUNCTION_GROUPS.into_iter().flatten().flat_map(|function| function.0).copied();
    names.filter(|name| is_word(name)).chain(CASTS)
}

/// Whether `name` is that of a function rather than of an operator.
fn is_word(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
}

fn unsupported(name: &str) -> Error {
    let error = Error::unsupported(format!("the function `{name}` is not supported"));
    let similar = function_names().map(|known| (words::edit_distance(name, known), known)).min();
    match (name, similar) {
        ("make_interval", _) => {
            error.with_hint("Add its result to a date or timestamp, or subtract it from one.")
        }
        ("json_tuple", _) => error.with_hint("Use get_json_object for each field."),
        (_, Some((..=2, known))) => error.with_hint(format!("Did you mean `{known}`?")),
        _ => error.with_hint("The manual's page on expressions lists the functions."),
    }
}
