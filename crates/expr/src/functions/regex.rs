//! `RLIKE`, for the Java patterns that can be given the same meaning in Rust.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use arrow::compute::kernels::regexp::regexp_is_match_scalar;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::{Error, Result};

use super::Call;
use crate::BoundExpr;

/// What Java takes for the end of a line.
const LINE_ENDS: &str = r"\n\r\x{85}\x{2028}\x{2029}";

pub(super) fn rlike(mut call: Call) -> Result<BoundExpr> {
    let java = call.option(1)?;
    let compiles = |rust: &String| {
        regexp_is_match_scalar(&StringViewArray::from(vec![""]), rust, None).is_ok()
    };
    let pattern = translate(java).filter(compiles).ok_or_else(|| {
        Error::unsupported(format!("the pattern '{java}' is malformed or not supported")).with_hint(
            r"Use characters, [classes], \d \s \w, groups, |, repetition, ^ and a final $.",
        )
    })?;
    call.args.truncate(1);
    call.typed(&[ArrowType::Utf8View], ArrowType::Boolean, move |args| {
        Ok(Arc::new(regexp_is_match_scalar(args.array(0)?.as_string_view(), &pattern, None)?))
    })
}

fn translate(java: &str) -> Option<String> {
    let (mut rust, mut chars) = (String::new(), java.chars());
    let (mut in_class, mut open_groups) = (false, 0_usize);
    while let Some(c) = chars.next() {
        let rest = chars.as_str();
        match (c, in_class) {
            ('\\', _) => translate_escape(chars.next()?, &mut rust)?,
            // Nested classes and operations on classes differ between the two.
            ('[', true) => return None,
            ('&' | '-' | '~', true) if rest.starts_with(c) => return None,
            ('[', false) if rest.trim_start_matches('^').starts_with(']') => return None,
            // Flags, look-around and possessive repetition.
            ('(', false) if rest.starts_with('?') && !rest.starts_with("?:") => return None,
            ('*' | '+' | '?' | '}', false) if rest.starts_with(['+', '*', '{']) => return None,
            ('.', false) => write!(rust, "[^{LINE_ENDS}]").ok()?,
            // Java's `$` also matches before a last line end, which is safe to consume only
            // if nothing else has to match after it.
            ('$', false)
                if rest.chars().all(|c| c == ')')
                    || (open_groups == 0 && rest.starts_with('|')) =>
            {
                write!(rust, r"(?:\r\n|[{LINE_ENDS}])?\z").ok()?;
            }
            ('$', false) => return None,
            _ => {
                match (c, in_class) {
                    ('[' | ']', _) => in_class = c == '[',
                    ('(', false) => open_groups += 1,
                    (')', false) => open_groups = open_groups.checked_sub(1)?,
                    _ => {}
                }
                rust.push(c);
            }
        }
    }
    Some(rust)
}

fn translate_escape(c: char, rust: &mut String) -> Option<()> {
    let negation = if c.is_ascii_uppercase() { "^" } else { "" };
    match c {
        // In Java these classes are ASCII only.
        'd' | 'D' => write!(rust, "[{negation}0-9]"),
        'w' | 'W' => write!(rust, "[{negation}0-9A-Za-z_]"),
        's' | 'S' => write!(rust, r"[{negation} \t-\r]"),
        'n' | 'r' | 't' | 'f' => write!(rust, r"\{c}"),
        _ if c.is_alphanumeric() => return None,
        _ => write!(rust, r"\x{{{:x}}}", u32::from(c)),
    }
    .ok()
}
