//! JSON, written as Spark writes it.

use std::fmt::Write;

use prodelta_core::Result;

use super::{Json, unpaired};
use crate::cast::write_float;

/// How characters beyond U+FFFF are written. Spark escapes them where it writes bytes, not text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Surrogates {
    Kept,
    Escaped,
}

pub(crate) fn write_string(out: &mut String, text: &str, surrogates: Surrogates) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\x08' => out.push_str(r"\b"),
            '\t' => out.push_str(r"\t"),
            '\n' => out.push_str(r"\n"),
            '\x0c' => out.push_str(r"\f"),
            '\r' => out.push_str(r"\r"),
            _ if c < ' ' || (c.len_utf16() > 1 && surrogates == Surrogates::Escaped) => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(out, r"\u{unit:04X}");
                }
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// NaN and the infinities become strings.
pub(crate) fn write_double<F: Copy + Into<f64> + std::fmt::LowerExp + std::fmt::Debug>(
    out: &mut String,
    x: F,
) {
    let quote = if x.into().is_finite() { "" } else { "\"" };
    out.push_str(quote);
    write_float(out, x);
    out.push_str(quote);
}

impl Json<'_> {
    /// Without white space, and with each fraction as the nearest double.
    pub(crate) fn to_text(&self, surrogates: Surrogates) -> Result<String> {
        let mut out = String::new();
        self.write(&mut out, surrogates).map(|()| out)
    }

    fn write(&self, out: &mut String, surrogates: Surrogates) -> Result<()> {
        match self {
            Self::Null => out.push_str("null"),
            Self::Boolean(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Self::Integer("-0") => out.push('0'),
            Self::Integer(digits) => out.push_str(digits),
            Self::Real(text) => write_double(out, text.parse().unwrap_or(f64::NAN)),
            Self::Text(text) => write_string(out, text, surrogates),
            Self::Unpaired => return Err(unpaired()),
            Self::Array(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    item.write(out, surrogates)?;
                }
                out.push(']');
            }
            Self::Object(entries) => {
                out.push('{');
                for (index, (key, value)) in entries.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    write_string(out, key, surrogates);
                    out.push(':');
                    value.write(out, surrogates)?;
                }
                out.push('}');
            }
        }
        Ok(())
    }
}
