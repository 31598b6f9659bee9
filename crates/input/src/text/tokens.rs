//! Finding the values within JSON, in one pass.
//!
//! Types are inferred from values as they were written, and `serde_json` gives that text only by
//! passing over it again at every level of nesting. It still explains whatever is refused here.

use super::search::find;
use super::tape::{CellKind, Node, Row};

/// Fills `row` from the value with which `text` starts, and gives its length. `None` if it is not
/// valid or not complete.
pub(super) fn tokenize(text: &str, row: &mut Row) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    let Row { nodes, escaped_keys, open } = row;
    nodes.clear();
    escaped_keys.clear();
    open.clear();
    // The bracket that ends the innermost array or object.
    let mut closer = 0;
    loop {
        if closer == b'}' {
            let (end, kind) = string(bytes, at)?;
            match kind {
                CellKind::Escaped => {
                    escaped_keys.push(nodes.len());
                    nodes.push(Node::new(at..end, kind));
                }
                _ => nodes.push(Node::new(at + 1..end - 1, CellKind::Field)),
            }
            let (colon, b':') = next_mark(bytes, end)? else { return None };
            at = next_mark(bytes, colon + 1)?.0;
        }
        let word =
            |word: &[u8], kind| bytes[at..].starts_with(word).then_some((at + word.len(), kind));
        let (end, kind) = match *bytes.get(at)? {
            b'"' => string(bytes, at)?,
            opener @ (b'{' | b'[') => match next_mark(bytes, at + 1)? {
                (last, next) if next == closer_of(opener) => (last + 1, CellKind::Json),
                (first, _) => {
                    open.push(nodes.len());
                    nodes.push(Node::new(at..at, CellKind::Json));
                    (at, closer) = (first, closer_of(opener));
                    continue;
                }
            },
            b't' => word(b"true", CellKind::Json)?,
            b'f' => word(b"false", CellKind::Json)?,
            b'n' => word(b"null", CellKind::Null)?,
            _ => (number(bytes, at)?, CellKind::Json),
        };
        nodes.push(Node::new(at..end, kind));
        at = end;
        loop {
            let Some(&parent) = open.last() else { return Some(at) };
            let (place, mark) = next_mark(bytes, at)?;
            if mark == b',' {
                at = next_mark(bytes, place + 1)?.0;
                break;
            }
            at = (mark == closer).then_some(place + 1)?;
            (nodes[parent].end, nodes[parent].inner) =
                (at as u32, (nodes.len() - parent - 1) as u32);
            open.pop();
            closer = open.last().map_or(0, |outer| closer_of(bytes[nodes[*outer].start as usize]));
        }
    }
}

fn closer_of(opener: u8) -> u8 {
    if opener == b'{' { b'}' } else { b']' }
}

/// The first byte from `at` on that is no blank, after its position.
#[inline(always)]
fn next_mark(bytes: &[u8], mut at: usize) -> Option<(usize, u8)> {
    loop {
        match *bytes.get(at)? {
            b' ' | b'\t' | b'\n' | b'\r' => at += 1,
            mark => return Some((at, mark)),
        }
    }
}

/// Where the string at `start` ends.
#[inline(always)]
fn string(bytes: &[u8], start: usize) -> Option<(usize, CellKind)> {
    let (mut at, mut kind) = ((bytes[start] == b'"').then_some(start + 1)?, CellKind::Json);
    loop {
        at = find(bytes, at, *b"\"\\", b' ');
        at += match &bytes[at..] {
            [b'"', ..] => return Some((at + 1, kind)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        kind = CellKind::Escaped;
    }
}

/// Where the number at `start` ends.
#[inline(always)]
fn number(bytes: &[u8], start: usize) -> Option<usize> {
    let digits = |from: usize| {
        let count = bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let first = start + usize::from(bytes[start] == b'-');
    let mut at = if *bytes.get(first)? == b'0' { first + 1 } else { digits(first)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    const DOCUMENT: &str =
        r#"{"a": [1, -0.5e+3, {}, [ ], null], "b\n":{"c":"é\u00e9\"","":[[true],false]} }"#;

    #[test]
    fn every_value_is_found_with_those_within_it() {
        let mut row = Row::default();
        assert_eq!(tokenize(r#"{"a":[1, {}],"b\n" : null} x"#, &mut row), Some(26));
        let found = row.nodes.iter().map(|node| (node.place(), node.inner));
        let expected =
            [(0..26, 6), (2..3, 0), (5..12, 2), (6..7, 0), (9..11, 0), (13..18, 0), (21..25, 0)];
        assert_eq!((Vec::from_iter(found), row.escaped_keys), (expected.to_vec(), vec![5]));
    }

    #[test]
    fn it_accepts_exactly_what_serde_json_does() {
        let (mut row, mut accepted) = (Row::default(), 0);
        for (at, old) in DOCUMENT.char_indices() {
            let (before, after) = (&DOCUMENT[..at], &DOCUMENT[at + old.len_utf8()..]);
            let replaced = (0..128).map(|new| format!("{before}{}{after}", char::from(new)));
            let inserted = (0..128).map(|new| format!("{before}{}{old}{after}", char::from(new)));
            for text in
                replaced.chain(inserted).chain([before.to_owned(), [before, after].concat()])
            {
                let text = text.trim_matches([' ', '\t', '\n', '\r']);
                let is_valid = serde_json::from_str::<&RawValue>(text).is_ok();
                assert_eq!(tokenize(text, &mut row) == Some(text.len()), is_valid, "{text:?}");
                accepted += usize::from(is_valid);
            }
        }
        assert!(accepted > 1000, "{accepted}");
    }
}
