//! Functions on variants. `v:a.b[0]` is `variant_get` too.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType::{Boolean, Utf8View};
use parquet::variant::Variant;
use prodelta_core::schema::{is_variant, variant_type};
use prodelta_core::{Error, Result};

use super::call::expected;
use super::{Call, Function};
use crate::cast::{CastMode, check};
use crate::json::{Dialect, Json};
use crate::types::check_nesting;
use crate::{BoundExpr, parse_type, variant};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["parse_json"], 1..=1, |call| parse_json(call, false)),
    Function(&["try_parse_json"], 1..=1, |call| parse_json(call, true)),
    Function(&["variant_get"], 2..=3, |call| get(call, CastMode::Strict)),
    Function(&["try_variant_get"], 2..=3, |call| get(call, CastMode::Try)),
    Function(&["is_variant_null"], 1..=1, |call| {
        check_variant(&call)?;
        call.typed(&[variant_type()], Boolean, |args| {
            let variants = args.array(0)?;
            let nulls = variant::read(&variants)?
                .into_iter()
                .map(|value| Some(matches!(value, Some(Variant::Null))));
            Ok(Arc::new(BooleanArray::from_iter(nulls)))
        })
    }),
];

fn check_variant(call: &Call) -> Result<()> {
    match call.type_of(0) {
        found if is_variant(found) || found.is_null() => Ok(()),
        Utf8View => Err(expected("a variant", &Utf8View)
            .with_hint("Use get_json_object, or read the string with parse_json first.")),
        found => Err(expected("a variant", found)),
    }
}

fn parse_json(call: Call, gives_null: bool) -> Result<BoundExpr> {
    call.typed(&[Utf8View], variant_type(), move |args| {
        let cell = |text: &str| match Json::parse(text, Dialect::Standard)?
            .as_ref()
            .map(variant::from_json)
            .transpose()?
            .flatten()
        {
            None if !gives_null => {
                Err(Error::invalid(format!("'{text:.100}' is not JSON, or repeats a key"))
                    .with_hint("Use try_parse_json to get null instead."))
            }
            cell => Ok(cell.unwrap_or_default()),
        };
        args.map_cells(cell)
    })
}

fn get(call: Call, mode: CastMode) -> Result<BoundExpr> {
    check_variant(&call)?;
    let mut call = call.or_default(2, "variant");
    let result = parse_type(call.option(2)?)?.to_arrow();
    check_nesting(&result)?;
    check(&variant_type(), &result, mode)?;
    call.args.truncate(2);
    call.args[1].as_text().map(parse_path).transpose()?;
    call.typed(&[variant_type(), Utf8View], result, move |args| {
        let (variants, paths) = (args.array(0)?, args.text(1)?);
        let (mut parts, mut last) = (variant::read(&variants)?, ("$", Vec::new()));
        for (row, part) in parts.iter_mut().enumerate() {
            let Some((whole, path)) = part.take().zip(paths.get(row)) else { continue };
            if path != last.0 {
                last = (path, parse_path(path)?);
            }
            *part = last.1.iter().try_fold(whole, |parent, step| match (step, parent) {
                (Step::Key(key), Variant::Object(object)) => object.get(key),
                (Step::Index(index), Variant::List(list)) => list.get(*index),
                _ => None,
            });
        }
        variant::cast_variants(&parts, args.data_type(), mode)
    })
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

fn parse_path(path: &str) -> Result<Vec<Step<'_>>> {
    let steps = || {
        let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let (step, after) = if let Some(after) = rest.strip_prefix('.') {
                let (key, after) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
                (Step::Key(Some(key).filter(|key| !key.is_empty())?), after)
            } else if rest.starts_with("['") || rest.starts_with("[\"") {
                let (key, after) = rest[2..].split_once(&rest[1..2])?;
                (Step::Key(key), after.strip_prefix(']')?)
            } else {
                let (index, after) = rest.strip_prefix('[')?.split_once(']')?;
                (
                    Step::Index(
                        index.parse::<i32>().ok().filter(|_| !index.starts_with(['+', '-']))?
                            as usize,
                    ),
                    after,
                )
            };
            steps.push(step);
            rest = after;
        }
        Some(steps)
    };
    steps().ok_or_else(|| {
        Error::invalid(format!("the path '{path}' is malformed"))
            .with_hint("Start with $, and go on with .key, ['key'] or [0].")
    })
}
