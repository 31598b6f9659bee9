//! The `xpath` functions. An empty document or query gives null.

use arrow::datatypes::DataType::{
    self as ArrowType, Boolean, Float32, Float64, Int16, Int32, Int64, Utf8View,
};
use prodelta_core::schema::list_of;
use prodelta_core::{Error, Result};
use roxmltree::Document;

use super::xpath_query::{Answer, Query};
use super::{Call, Function};
use crate::BoundExpr;
use crate::cell::Cell;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["xpath"], 2..=2, |call| bind(call, list_of(Utf8View))),
    Function(&["xpath_string"], 2..=2, |call| bind(call, Utf8View)),
    Function(&["xpath_boolean"], 2..=2, |call| bind(call, Boolean)),
    Function(&["xpath_short"], 2..=2, |call| bind(call, Int16)),
    Function(&["xpath_int"], 2..=2, |call| bind(call, Int32)),
    Function(&["xpath_long"], 2..=2, |call| bind(call, Int64)),
    Function(&["xpath_float"], 2..=2, |call| bind(call, Float32)),
    Function(&["xpath_double", "xpath_number"], 2..=2, |call| bind(call, Float64)),
];

/// The XML parser recurses.
const MAX_DEPTH: usize = 64;

fn bind(mut call: Call, result: ArrowType) -> Result<BoundExpr> {
    let Some(text) = call.take_option(1)?.filter(|text| !text.is_empty()) else {
        return Ok(BoundExpr::null(&result));
    };
    let query = Query::parse(&text).ok_or_else(|| {
        Error::unsupported(format!("the XPath '{text}' is malformed or not supported")).with_hint(
            "Use steps such as a, *, @k, text() and .., joined by / or //, with \
                 tests such as [1], [last()], [b] and [@k='x']. \
                 A path may stand in count() or sum().",
        )
    })?;
    call.typed(&[Utf8View], result, move |args| {
        args.map_cells(|xml| {
            if xml.is_empty() { Ok(Cell::Null) } else { answer(xml, &query, args.data_type()) }
        })
    })
}

/// Whether elements may nest too deeply. Only markup can hold a `<`, but a tag may have a `>` in
/// quotes, and a comment may look like an end tag.
fn is_too_deep(xml: &str) -> bool {
    let (mut rest, mut depth) = (xml, 0_usize);
    while let Some((_, markup)) = rest.split_once('<') {
        let opaque = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")]
            .into_iter()
            .find(|(start, _)| markup.starts_with(start));
        if let Some((start, end)) = opaque {
            rest = markup[start.len()..].split_once(end).map_or("", |(_, after)| after);
            continue;
        }
        let mut quote = None;
        let ends_tag = |c| {
            if matches!(c, '"' | '\'') && quote.is_none_or(|open| open == c) {
                quote = quote.xor(Some(c));
            }
            c == '>' && quote.is_none()
        };
        let (tag, after) = markup.split_once(ends_tag).unwrap_or((markup, ""));
        depth = if tag.starts_with('/') {
            depth.saturating_sub(1)
        } else {
            depth + usize::from(!tag.ends_with('/'))
        };
        if depth > MAX_DEPTH {
            return true;
        }
        rest = after;
    }
    false
}

fn answer(xml: &str, query: &Query, to: &ArrowType) -> Result<Cell> {
    if is_too_deep(xml) {
        return Err(Error::unsupported(format!(
            "XML that is nested more than {MAX_DEPTH} levels deep is not supported"
        )));
    }
    let document = Document::parse(xml).map_err(|error| {
        Error::invalid(format!("cannot read the XML '{xml:.100}'")).with_source(error)
    })?;
    let answer = query.evaluate(&document);
    // Numbers are cut and wrapped as Java's casts do.
    Ok(match (to, &answer) {
        (Utf8View, _) => Cell::Text(answer.text()),
        (Boolean, Answer::Nodes(nodes)) => Cell::Boolean(!nodes.is_empty()),
        (Boolean, _) => Cell::Boolean(answer.number().abs() > 0.0),
        (Int16 | Int32, _) => Cell::Whole((answer.number() as i32).into()),
        (Int64, _) => Cell::Whole((answer.number() as i64).into()),
        (Float32 | Float64, _) => Cell::Real(answer.number()),
        // Java gives only the first piece of a text that a CDATA section divides.
        (_, Answer::Nodes(_)) if xml.contains("<![CDATA[") => {
            return Err(Error::unsupported("xpath(): CDATA is not supported"));
        }
        (_, Answer::Nodes(nodes)) => Cell::Parts(
            nodes
                .iter()
                .map(|node| node.own_value().map_or(Cell::Null, |text| Cell::Text(text.to_owned())))
                .collect(),
        ),
        _ => {
            return Err(Error::invalid("xpath(): the XPath does not lead to nodes"));
        }
    })
}
