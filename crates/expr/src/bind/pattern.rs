//! `LIKE` and `ILIKE`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::kernels::comparison;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::{Error, Result};

use super::argument;
use crate::BoundExpr;
use crate::bound::Op;
use crate::eval::Args;
use crate::syntax::Comparison;

pub(crate) fn like(
    text: BoundExpr,
    pattern: BoundExpr,
    ignore_case: bool,
    escape: char,
) -> Result<BoundExpr> {
    let prepare = |value| {
        let value = argument(value, &ArrowType::Utf8View)?;
        Ok::<_, Error>(if ignore_case { lower(value) } else { value })
    };
    let (text, pattern) = (prepare(text)?, prepare(pattern)?);
    let parsed = pattern.as_text().map(|pattern| Pattern::parse(pattern, escape)).transpose()?;
    let standard = BoundExpr::call(vec![pattern], ArrowType::Utf8View, move |args| {
        let patterns = args.text(0)?;
        args.map_text(|row, out| {
            out.push_str(&Pattern::parse(patterns.at(row), escape)?.standard);
            Ok(())
        })
    });
    let full_match = BoundExpr::call(vec![text.clone(), standard], ArrowType::Boolean, matches);
    let Some(Pattern { prefix, rest, .. }) = parsed else { return Ok(full_match) };

    // Equality and prefixes are faster, and statistics can answer them.
    let start = BoundExpr::literal(&prefix);
    if rest.is_empty() {
        // Unlike `=`, a pattern must match the blanks of a `char(n)` too.
        return Ok(BoundExpr::predicate(Op::Compare(Comparison::Eq), vec![text, start]));
    }
    let starts = BoundExpr::predicate(Op::StartsWith, vec![text, start]);
    Ok(match rest.as_str() {
        "%" => starts,
        _ if prefix.is_empty() => full_match,
        _ => BoundExpr::all(vec![starts, full_match]),
    })
}

fn lower(text: BoundExpr) -> BoundExpr {
    BoundExpr::call(vec![text], ArrowType::Utf8View, crate::functions::lower)
}

fn matches(args: &Args) -> Result<ArrayRef> {
    Ok(Arc::new(comparison::like(args.value(0)?, args.value(1)?)?))
}

#[derive(Default)]
struct Pattern {
    /// The pattern with `\` as its escape, which is what Arrow takes.
    standard: String,
    /// The characters before the first wildcard.
    prefix: String,
    /// The characters from the first wildcard on.
    rest: String,
}

impl Pattern {
    fn parse(pattern: &str, escape: char) -> Result<Self> {
        let mut parsed = Self::default();
        let mut chars = pattern.chars();
        while let Some(c) = chars.next() {
            let (c, is_wildcard) = match c {
                _ if c != escape => (c, matches!(c, '%' | '_')),
                _ => match chars.next() {
                    Some(next) if matches!(next, '%' | '_') || next == escape => (next, false),
                    _ => {
                        return Err(Error::invalid(format!("'{pattern}' is not a valid pattern"))
                            .with_hint(format!("Only %, _ or {escape} may follow {escape}.")));
                    }
                },
            };
            if !is_wildcard && matches!(c, '%' | '_' | '\\') {
                parsed.standard.push('\\');
            }
            parsed.standard.push(c);
            match is_wildcard || !parsed.rest.is_empty() {
                true => parsed.rest.push(c),
                false => parsed.prefix.push(c),
            }
        }
        Ok(parsed)
    }
}
