//! Functions that take a regular expression, which must be a constant.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, StringViewBuilder};
use arrow::datatypes::DataType::{Boolean, Int32, Utf8View};
use arrow::datatypes::Int32Type;
use prodelta_core::schema::{list_of, map_of};
use prodelta_core::{Error, Result};

use super::java_regex::{JavaRegex, Matcher};
use super::string::{count, split};
use super::{Call, Function, map};
use crate::BoundExpr;
use crate::eval::{Args, Picks, check_elements};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["rlike", "regexp", "regexp_like"], 2..=2, rlike),
    Function(&["regexp_extract"], 2..=3, extract),
    Function(&["regexp_extract_all"], 2..=3, extract_all),
    Function(&["regexp_replace"], 3..=4, replace),
    Function(&["split"], 2..=3, split_text),
    Function(&["str_to_map"], 1..=3, text_to_map),
];

fn rlike(mut call: Call) -> Result<BoundExpr> {
    let Some(pattern) = call.take_option(1)? else { return Ok(BoundExpr::null(&Boolean)) };
    let regex = JavaRegex::for_testing(&pattern)?;
    call.typed(&[Utf8View], Boolean, move |args| {
        let texts = args.text(0)?;
        let found: BooleanArray = args.collect(|row| regex.is_match(texts.at(row)).map(Some))?;
        Ok(Arc::new(found))
    })
}

fn extract(mut call: Call) -> Result<BoundExpr> {
    let Some(pattern) = call.take_option(1)? else { return Ok(BoundExpr::null(&Utf8View)) };
    let regex = JavaRegex::new(&pattern)?;
    call.or_default(1, 1).edit(&[Utf8View, Int32], move |args| {
        let (texts, groups, mut matcher) =
            (args.text(0)?, args.primitive::<Int32Type>(1)?, regex.matcher());
        args.map_text(|row, out| {
            if matcher.find(texts.at(row), None)?.is_some() {
                out.push_str(matcher.group(texts.at(row), groups.at(row) as usize)?);
            }
            Ok(())
        })
    })
}

/// Builds an array of the strings that `parts` gives for each row.
fn text_arrays<'a>(
    args: &Args,
    mut parts: impl FnMut(usize) -> Result<Vec<&'a str>>,
) -> Result<ArrayRef> {
    let (mut elements, mut len) = (StringViewBuilder::new(), 0);
    let picks = Picks::new(args, |row, picks| {
        for part in parts(row)? {
            elements.try_append_value(part)?;
            picks.push(0, Some(len));
            len += 1;
        }
        Ok(true)
    })?;
    picks.wrap(args.data_type(), Arc::new(elements.finish()))
}

fn extract_all(mut call: Call) -> Result<BoundExpr> {
    let Some(pattern) = call.take_option(1)? else {
        return Ok(BoundExpr::null(&list_of(Utf8View)));
    };
    let regex = JavaRegex::new(&pattern)?;
    call.or_default(1, 1).typed(&[Utf8View, Int32], list_of(Utf8View), move |args| {
        let (texts, groups, mut matcher) =
            (args.text(0)?, args.primitive::<Int32Type>(1)?, regex.matcher());
        text_arrays(args, |row| {
            let (mut parts, mut previous) = (Vec::new(), None);
            while let Some(found) = matcher.find(texts.at(row), previous.as_ref())? {
                parts.push(matcher.group(texts.at(row), groups.at(row) as usize)?);
                check_elements(parts.len())?;
                previous = Some(found);
            }
            Ok(parts)
        })
    })
}

fn replace(mut call: Call) -> Result<BoundExpr> {
    let Some(pattern) = call.take_option(1)? else { return Ok(BoundExpr::null(&Utf8View)) };
    let (regex, call) = (JavaRegex::new(&pattern)?, call.or_default(2, 1));
    if call.args[2].uses_columns() {
        return Err(Error::invalid("the position must be a constant"));
    }
    call.edit(&[Utf8View, Utf8View, Int32], move |args| {
        let (texts, templates, positions) =
            (args.text(0)?, args.text(1)?, args.primitive::<Int32Type>(2)?);
        let mut matcher = regex.matcher();
        args.map_text(|row, out| {
            if positions.at(row) < 1 {
                return Err(Error::invalid("regexp_replace(): the position must be at least 1"));
            }
            let (skipped, text) = split(texts.at(row), count(positions.at(row) - 1));
            if skipped.chars().any(|c| c.len_utf16() > 1) {
                return Err(Error::unsupported(
                    "regexp_replace(): a position after a character beyond U+FFFF is not supported",
                ));
            }
            out.push_str(skipped);
            if text.is_empty() && positions.at(row) > 1 {
                return Ok(());
            }
            let (mut copied, mut previous) = (0, None);
            while let Some(found) = matcher.find(text, previous.as_ref())? {
                out.push_str(&text[copied..found.start]);
                expand(templates.at(row), &regex, &matcher, text, out)?;
                (copied, previous) = (found.end, Some(found));
            }
            out.push_str(&text[copied..]);
            Ok(())
        })
    })
}

/// Writes a replacement, in which `$1` and `${name}` stand for groups and `\` quotes a character.
fn expand(
    template: &str,
    regex: &JavaRegex,
    matcher: &Matcher,
    text: &str,
    out: &mut String,
) -> Result<()> {
    let malformed = || {
        Error::invalid(format!("the replacement '{template}' is malformed"))
            .with_hint(r"Write $1 for a group, and \$ for a dollar sign.")
    };
    let digit = |c: &char| c.to_digit(10).map(|digit| digit as usize);
    let mut chars = template.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => out.push(chars.next().ok_or_else(malformed)?),
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name = String::from_iter(std::iter::from_fn(|| chars.next_if(|c| *c != '}')));
                out.push_str(matcher.group(
                    text,
                    chars.next().and(regex.group_named(&name)).ok_or_else(malformed)?,
                )?);
            }
            '$' => {
                // The number takes as many digits as still name a group.
                let mut group = chars.next().as_ref().and_then(digit).ok_or_else(malformed)?;
                while let Some(longer) = chars
                    .peek()
                    .and_then(digit)
                    .map(|next| group * 10 + next)
                    .filter(|longer| *longer <= regex.group_count())
                {
                    group = longer;
                    chars.next();
                }
                out.push_str(matcher.group(text, group)?);
            }
            _ => out.push(c),
        }
        Args::check_text_size(out.len())?;
    }
    Ok(())
}

/// Where a text is split. Spark splits into characters at an empty pattern.
struct Separator(Option<JavaRegex>);

impl Separator {
    fn new(pattern: &str) -> Result<Self> {
        (!pattern.is_empty()).then(|| JavaRegex::new(pattern)).transpose().map(Self)
    }

    /// At most `limit` parts, if that is positive.
    fn split<'a>(&self, text: &'a str, limit: i32) -> Result<Vec<&'a str>> {
        let (mut parts, mut start) = (Vec::new(), 0);
        let (mut matcher, mut previous) = (self.0.as_ref().map(JavaRegex::matcher), None);
        while parts.len() + 1 != count(limit) {
            let found = match &mut matcher {
                Some(matcher) => matcher.find(text, previous.as_ref())?,
                None => text[start..].char_indices().nth(1).map(|(at, _)| start + at..start + at),
            };
            let Some(found) = found else { break };
            // An empty match at the start makes no empty first part.
            if found.end > 0 {
                parts.push(&text[start..found.start]);
                check_elements(parts.len())?;
            }
            (start, previous) = (found.end, Some(found));
        }
        parts.push(&text[start..]);
        Ok(parts)
    }
}

fn split_text(mut call: Call) -> Result<BoundExpr> {
    let Some(pattern) = call.take_option(1)? else {
        return Ok(BoundExpr::null(&list_of(Utf8View)));
    };
    let separator = Separator::new(&pattern)?;
    call.or_default(1, -1).typed(&[Utf8View, Int32], list_of(Utf8View), move |args| {
        let (texts, limits) = (args.text(0)?, args.primitive::<Int32Type>(1)?);
        text_arrays(args, |row| separator.split(texts.at(row), limits.at(row)))
    })
}

fn text_to_map(call: Call) -> Result<BoundExpr> {
    let (mut call, result) =
        (call.or_default(1, ",").or_default(2, ":"), map_of(Utf8View, Utf8View));
    let (Some(within), Some(between)) = (call.take_option(2)?, call.take_option(1)?) else {
        return Ok(BoundExpr::null(&result));
    };
    let (within, between) = (Separator::new(&within)?, Separator::new(&between)?);
    call.typed(&[Utf8View], result, move |args| {
        let texts = args.text(0)?;
        let (mut keys, mut values, mut len) =
            (StringViewBuilder::new(), StringViewBuilder::new(), 0);
        let picks = Picks::new(args, |row, picks| {
            for entry in between.split(texts.at(row), -1)? {
                let pair = within.split(entry, 2)?;
                keys.append_option(pair.first());
                values.append_option(pair.get(1));
                picks.push(0, Some(len));
                len += 1;
            }
            Ok(true)
        })?;
        map::assemble(args, &picks, Arc::new(keys.finish()), Arc::new(values.finish()))
    })
}
