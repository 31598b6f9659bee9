//! Functions on the characters and words of a string.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{Int32, Int64, Utf8View};
use arrow::datatypes::{Int32Type, Int64Type};
use prodelta_core::{Error, Result};

use super::string::rewrite;
use super::{Function, MANY, format_number, format_string, to_number};
use crate::eval::Args;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["ascii"], 1..=1, |call| call.typed(&[Utf8View], Int32, first_code)),
    Function(&["chr", "char"], 1..=1, |call| call.edit(&[Int64], character)),
    Function(&["initcap"], 1..=1, |call| call.edit(&[Utf8View], capitalise)),
    Function(&["translate"], 3..=3, |call| call.edit(&[Utf8View], translate)),
    Function(&["soundex"], 1..=1, |call| {
        call.edit(&[Utf8View], |args| rewrite(args, |_, text, out| soundex(text, out)))
    }),
    Function(&["levenshtein"], 2..=3, |call| {
        call.or_default(2, i32::MAX).typed(&[Utf8View, Utf8View, Int32], Int32, levenshtein)
    }),
    Function(&["format_number"], 2..=2, format_number::bind),
    Function(&["format_string", "printf"], 1..=MANY, format_string::bind),
    Function(&["to_number"], 2..=2, |call| to_number::bind(call, false)),
    Function(&["try_to_number"], 2..=2, |call| to_number::bind(call, true)),
];

/// The most pairs of characters that `levenshtein` compares for one row.
const MAX_COMPARISONS: usize = 1 << 30;

fn first_code(args: &Args) -> Result<ArrayRef> {
    let texts = args.text(0)?;
    args.map::<Int32Type>(|row| Ok(texts.at(row).chars().next().map_or(0, |c| c as i32)))
}

/// Only the lowest byte counts, and a negative number gives an empty string.
fn character(args: &Args) -> Result<ArrayRef> {
    let codes = args.primitive::<Int64Type>(0)?;
    args.map_text(|row, out| {
        out.extend((codes.at(row) >= 0).then(|| char::from(codes.at(row) as u8)));
        Ok(())
    })
}

/// Only a space ends a word.
fn capitalise(args: &Args) -> Result<ArrayRef> {
    let texts = args.text(0)?;
    args.map_text(|row, out| {
        for word in texts.at(row).split_inclusive(' ') {
            let Some(first) = word.chars().next() else { continue };
            write_title_case(first, out)?;
            out.extend(word.to_lowercase().chars().skip(first.to_lowercase().len()));
        }
        Ok(())
    })
}

/// Rust has no title case. It is upper case, except for digraphs, Georgian and ligatures.
fn write_title_case(c: char, out: &mut String) -> Result<()> {
    match c {
        'Ǆ'..='ǆ' => out.push('ǅ'),
        'Ǉ'..='ǉ' => out.push('ǈ'),
        'Ǌ'..='ǌ' => out.push('ǋ'),
        'Ǳ'..='ǳ' => out.push('ǲ'),
        'ა'..='ჿ' => out.push(c),
        _ if c.to_uppercase().len() == 1 => out.extend(c.to_uppercase()),
        'ß' | 'և' | 'ﬀ'..='ﬗ' => {
            let mut upper = c.to_uppercase();
            out.extend(upper.next());
            out.extend(upper.flat_map(char::to_lowercase));
        }
        _ => {
            return Err(Error::unsupported(format!(
                "initcap(): the title case of '{c}' is not supported"
            )));
        }
    }
    Ok(())
}

/// A character without a counterpart is removed. Spark takes NUL for no counterpart too.
fn translate(args: &Args) -> Result<ArrayRef> {
    let (old, new) = (args.text(1)?, args.text(2)?);
    rewrite(args, |row, text, out| {
        out.extend(text.chars().filter_map(
            |c| match old.at(row).chars().position(|old| old == c) {
                Some(at) => new.at(row).chars().nth(at).filter(|new| *new != '\0'),
                None => Some(c),
            },
        ));
    })
}

fn soundex(text: &str, out: &mut String) {
    /// For A to Z. A vowel (0) separates equal codes, and H and W (7) do not.
    const CODES: &[u8; 26] = b"01230127022455012623017202";
    let code = |c: char| {
        if c.is_ascii_alphabetic() {
            CODES[c.to_ascii_uppercase() as usize - 'A' as usize]
        } else {
            b'0'
        }
    };
    let Some(first) = text.chars().next().filter(char::is_ascii_alphabetic) else {
        return out.push_str(text);
    };
    out.push(first.to_ascii_uppercase());
    let mut last = code(first);
    for next in text[1..].chars().map(code).filter(|next| *next != b'7') {
        if next != b'0' && next != last && out.len() < 4 {
            out.push(next.into());
        }
        last = next;
    }
    out.push_str(&"000"[out.len() - 1..]);
}

/// A distance above the third argument gives -1.
fn levenshtein(args: &Args) -> Result<ArrayRef> {
    let (left, right, limits) = (args.text(0)?, args.text(1)?, args.primitive::<Int32Type>(2)?);
    args.map::<Int32Type>(|row| {
        if left.at(row).len().saturating_mul(right.at(row).len()) > MAX_COMPARISONS {
            return Err(Error::invalid("levenshtein(): the strings are too long to compare"));
        }
        let distance = edit_distance(left.at(row), right.at(row)) as i32;
        Ok(if distance <= limits.at(row) { distance } else { -1 })
    })
}

pub(super) fn edit_distance(left: &str, right: &str) -> usize {
    // The distances from what has been read of `left` to each prefix of `right`.
    let mut distances = Vec::from_iter(0..=right.chars().count());
    for a in left.chars() {
        let mut diagonal = distances[0];
        distances[0] += 1;
        for (at, b) in right.chars().enumerate() {
            let best =
                (diagonal + usize::from(a != b)).min(distances[at] + 1).min(distances[at + 1] + 1);
            diagonal = std::mem::replace(&mut distances[at + 1], best);
        }
    }
    distances[distances.len() - 1]
}
