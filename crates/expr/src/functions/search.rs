//! Functions that look for one string in another. Positions count characters, from 1.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Datum};
use arrow::compute::kernels::comparison::{contains, ends_with};
use arrow::datatypes::DataType::{Boolean, Int32, Utf8View};
use arrow::datatypes::Int32Type;
use arrow::error::ArrowError;
use prodelta_core::{Error, Result};

use super::string::{count, rewrite, split};
use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::{self, argument};
use crate::bound::Op;
use crate::eval::Args;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["instr"], 2..=2, |mut call| {
        call.args.reverse();
        locate(call)
    }),
    Function(&["locate", "position", "charindex"], 2..=3, locate),
    Function(&["startswith"], 2..=2, |call| {
        call.on_bytes_too(&[0, 1], |call| {
            let args = call.args.into_iter().map(|arg| argument(arg, &Utf8View));
            Ok(BoundExpr::predicate(Op::StartsWith, args.collect::<Result<_>>()?))
        })
    }),
    Function(&["endswith"], 2..=2, |call| search(call, ends_with)),
    Function(&["contains"], 2..=2, |call| search(call, contains)),
    Function(&["like"], 2..=3, |call| like(call, false)),
    Function(&["ilike"], 2..=3, |call| like(call, true)),
    Function(&["find_in_set"], 2..=2, |call| call.typed(&[Utf8View], Int32, find_in_set)),
    Function(&["substring_index"], 3..=3, |call| {
        call.edit(&[Utf8View, Utf8View, Int32], up_to_delimiter)
    }),
];

/// As in Spark, a null start gives 0, and an empty string is at 1 wherever the search starts.
fn locate(call: Call) -> Result<BoundExpr> {
    call.or_default(2, 1).typed(&[Utf8View, Utf8View, Int32], Int32, |args| {
        let (wanted, texts, starts) =
            (args.text(0)?, args.text(1)?, args.primitive::<Int32Type>(2)?);
        args.first(0).map_nullable::<Int32Type>(|row| {
            let Some(start) = starts.get(row) else { return Ok(Some(0)) };
            Ok(wanted.get(row).zip(texts.get(row)).map(|(wanted, text)| match start {
                ..1 => 0,
                _ if wanted.is_empty() => 1,
                _ => (split(text, count(start - 1)).1.split_once(wanted))
                    .map_or(0, |(before, _)| start + before.chars().count() as i32),
            }))
        })
    })
}

type Search = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

fn search(call: Call, kernel: Search) -> Result<BoundExpr> {
    call.on_bytes_too(&[0, 1], |call| {
        call.typed(&[Utf8View], Boolean, move |args| {
            Ok(Arc::new(kernel(args.value(0)?, args.value(1)?)?))
        })
    })
}

fn like(call: Call, ignore_case: bool) -> Result<BoundExpr> {
    let call = call.or_default(2, "\\");
    let escape = call
        .option(2)?
        .parse()
        .map_err(|error| Error::invalid("the escape is not one character").with_source(error))?;
    bind::like(call.arg(0), call.arg(1), ignore_case, escape)
}

fn find_in_set(args: &Args) -> Result<ArrayRef> {
    let (wanted, sets) = (args.text(0)?, args.text(1)?);
    args.map::<Int32Type>(|row| {
        Ok(sets
            .at(row)
            .split(',')
            .position(|item| item == wanted.at(row))
            .map_or(0, |at| at as i32 + 1))
    })
}

/// The text before the nth delimiter, or after the nth from the end. Delimiters may overlap.
fn up_to_delimiter(args: &Args) -> Result<ArrayRef> {
    let (delimiters, counts) = (args.text(1)?, args.primitive::<Int32Type>(2)?);
    rewrite(args, |row, text, out| {
        let (delimiter, n) = (delimiters.at(row), counts.at(row));
        let mut starts =
            text.char_indices().map(|(at, _)| at).filter(|at| text[*at..].starts_with(delimiter));
        out.push_str(match n {
            _ if n == 0 || delimiter.is_empty() => "",
            1.. => starts.nth(count(n - 1)).map_or(text, |at| &text[..at]),
            _ => starts.nth_back(count(-(n + 1))).map_or(text, |at| &text[at + delimiter.len()..]),
        });
    })
}
