//! `get_json_object`. Malformed JSON, a malformed path and a path that leads nowhere give null.

use arrow::datatypes::DataType::Utf8View;
use prodelta_core::Result;

use crate::BoundExpr;
use crate::functions::Call;
use crate::json::{Dialect, Json, Surrogates};

#[derive(Clone, Copy)]
enum Step<'a> {
    Key(&'a str),
    Index(usize),
    /// `[*]`
    Each,
}

/// How the values at the end of a path are written.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// A string loses its quotes.
    Raw,
    Quoted,
    /// An array is replaced by its elements, at any depth.
    Flat,
}

pub(super) fn bind(call: Call) -> Result<BoundExpr> {
    (0..2).try_for_each(|index| call.require(index, &Utf8View))?;
    call.edit(&[Utf8View], |args| {
        let (texts, paths, mut last) = (args.text(0)?, args.text(1)?, ("", None));
        args.map_nullable_text(|row| {
            if paths.at(row) != last.0 {
                last = (paths.at(row), parse(paths.at(row)));
            }
            let Some(path) = &last.1 else { return Ok(None) };
            let Some(json) = Json::parse(texts.at(row), Dialect::Path)? else { return Ok(None) };
            let mut found = Vec::new();
            Ok(select(&json, path, Style::Raw, Surrogates::Escaped, &mut found)?
                .then(|| found.concat()))
        })
    })
}

/// Spark skips white space before a key or an index. Its `.*` matches nothing.
fn parse(path: &str) -> Option<Vec<Step<'_>>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let (step, after) = if let Some(after) = rest.strip_prefix('.') {
            let (key, after) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            (
                Step::Key(
                    Some(key.trim_start())
                        .filter(|name| !name.is_empty() && !key.starts_with('*'))?,
                ),
                after,
            )
        } else if let Some(after) = rest.trim_start().strip_prefix("['") {
            let (key, after) = after.split_once("']")?;
            (
                Step::Key(
                    Some(key.trim_start()).filter(|name| {
                        !name.is_empty() && key != "*" && !key.contains(['\'', '?'])
                    })?,
                ),
                after,
            )
        } else {
            match rest.strip_prefix('[')?.split_once(']')? {
                ("*", after) => (Step::Each, after),
                (index, after) => (
                    Step::Index(index.trim_start().parse().ok().filter(|_| !index.contains('+'))?),
                    after,
                ),
            }
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// Adds the text of what `path` leads to to `out`, and tells whether it leads to anything.
fn select(
    json: &Json,
    path: &[Step],
    style: Style,
    surrogates: Surrogates,
    out: &mut Vec<String>,
) -> Result<bool> {
    // The text of each result, and how many of the items have any.
    let each = |items: &[Json], path, style, surrogates| -> Result<(Vec<String>, usize)> {
        let mut texts = Vec::new();
        let hits = items
            .iter()
            .map(|item| select(item, path, style, surrogates, &mut texts).map(usize::from));
        let hits = hits.sum::<Result<usize>>()?;
        Ok((texts, hits))
    };
    let bracket = |texts: Vec<String>| format!("[{}]", texts.join(","));
    let (texts, hits) = match (json, path) {
        (Json::Text(text), []) if style == Style::Raw => (vec![text.to_string()], 1),
        (Json::Array(items), []) if style == Style::Flat => each(items, path, style, surrogates)?,
        (_, []) => (vec![json.to_text(surrogates)?], 1),
        (Json::Object(entries), [Step::Key(wanted), rest @ ..]) => {
            for (_, value) in
                entries.iter().filter(|(key, value)| key == wanted && !matches!(value, Json::Null))
            {
                if select(value, rest, style, surrogates, out)? {
                    return Ok(true);
                }
            }
            return Ok(false);
        }
        (Json::Array(items), [Step::Each, Step::Each, rest @ ..]) => {
            let (texts, hits) = each(items, rest, Style::Flat, surrogates)?;
            (vec![bracket(texts)], hits)
        }
        (Json::Array(items), [Step::Each, rest @ ..]) if style == Style::Quoted => {
            let (texts, hits) = each(items, rest, style, surrogates)?;
            (vec![bracket(texts)], hits)
        }
        // A single result of the outermost `[*]` stands without brackets.
        (Json::Array(items), [Step::Each, rest @ ..]) => {
            match each(
                items,
                rest,
                if style == Style::Raw { Style::Quoted } else { style },
                Surrogates::Kept,
            )? {
                (_, 0) => return Ok(false),
                (texts, 1) => (vec![texts.join(",")], 1),
                (texts, hits) => (vec![bracket(texts)], hits),
            }
        }
        (Json::Array(items), [Step::Index(index), rest @ ..]) => {
            let style = if matches!(rest, [Step::Each, ..]) { Style::Quoted } else { style };
            return items
                .get(*index)
                .map_or(Ok(false), |item| select(item, rest, style, surrogates, out));
        }
        _ => return Ok(false),
    };
    out.extend(texts);
    Ok(hits > 0)
}
