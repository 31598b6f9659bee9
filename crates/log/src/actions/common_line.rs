//! A shortcut for nearly every line of a log: one file action, spelled without spaces.
//!
//! Statistics are JSON within a JSON string, and a general parser spends most of its time on their
//! escaped quotes. Whatever this one does not expect, it leaves to the general one.

use std::borrow::Cow;
use std::mem::{replace, take};

use prodelta_core::words::{self, below, equal};

use super::FileKind;
use super::parse::{ParsedFile, Text, TextPairs};

/// Those that may follow `path`, the commonest first.
const KEYS: [&str; 12] = [
    "partitionValues",
    "size",
    "modificationTime",
    "dataChange",
    "stats",
    "tags",
    "deletionTimestamp",
    "extendedFileMetadata",
    "baseRowId",
    "defaultRowCommitVersion",
    "clusteringProvider",
    "deletionVector",
];

/// The action that `text` starts with, and the text after it. Its statistics are put in `scratch`.
pub(super) fn parse<'a: 'b, 'b>(
    text: &'a str,
    scratch: &'b mut Vec<u8>,
) -> Option<(FileKind, ParsedFile<'b>, &'a str)> {
    let mut line = Cursor(text);
    let kind = match () {
        () if line.skip(r#"{"add":{"path":"#) => FileKind::Add,
        () if line.skip(r#"{"remove":{"path":"#) => FileKind::Remove,
        () => return None,
    };
    let mut file = ParsedFile { path: line.text()?.into(), ..Default::default() };
    let (mut has_stats, mut seen) = (false, 0_u16);
    while line.skip(",") {
        let key = line.text()?;
        line.expect(":")?;
        let place = KEYS.iter().position(|known| *known == key)?;
        // The general parser refuses a key that comes twice.
        seen = Some(seen | 1 << place).filter(|more| *more != seen)?;
        if line.skip("null") {
            continue;
        }
        match key {
            "partitionValues" => file.partition_values = Some(line.pairs()?),
            "size" => file.size = Some(line.number()?),
            "modificationTime" => file.modification_time = Some(line.number()?),
            "deletionTimestamp" => file.deletion_timestamp = Some(line.number()?),
            "dataChange" => file.data_change = Some(line.flag()?),
            "extendedFileMetadata" => drop(line.flag()?),
            "tags" => file.tags = Some(line.pairs()?),
            "baseRowId" => file.base_row_id = Some(line.number()?),
            "defaultRowCommitVersion" => file.default_row_commit_version = Some(line.number()?),
            "clusteringProvider" => file.clustering_provider = Some(line.text()?.to_owned()),
            "stats" => has_stats = line.quoted_json(scratch).map(|()| true)?,
            _ => return None,
        }
    }
    line.expect("}}")?;
    if has_stats {
        file.stats = Some(Cow::Borrowed(std::str::from_utf8(scratch).ok()?));
    }
    Some((kind, file, line.0))
}

/// The text that is left.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn skip(&mut self, prefix: &str) -> bool {
        self.expect(prefix).is_some()
    }

    #[inline(always)]
    fn expect(&mut self, prefix: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(prefix)?;
        Some(())
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(length)?;
        Some(taken)
    }

    fn flag(&mut self) -> Option<bool> {
        if self.skip("true") { Some(true) } else { self.expect("false").map(|()| false) }
    }

    /// One that is not negative.
    fn number(&mut self) -> Option<i64> {
        let digits = self.take(self.0.bytes().position(|byte| !byte.is_ascii_digit())?)?;
        digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))
    }

    /// A string without escapes.
    #[inline(always)]
    fn text(&mut self) -> Option<&'a str> {
        self.expect("\"")?;
        let length = words::of(self.0.as_bytes()).find_map(|(at, word)| {
            let stops = equal(word, b'"') | equal(word, b'\\') | below(word, b' ');
            (stops != 0).then(|| at + words::first(stops))
        });
        let text = self.take(length?)?;
        self.expect("\"").map(|()| text)
    }

    fn pairs(&mut self) -> Option<TextPairs<'a>> {
        self.expect("{")?;
        let mut pairs = Vec::new();
        while !self.skip("}") {
            if !pairs.is_empty() {
                self.expect(",")?;
            }
            let key = Text(self.text()?.into());
            self.expect(":")?;
            pairs.push((
                key,
                if self.skip("null") { None } else { Some(Text(self.text()?.into())) },
            ));
        }
        Some(TextPairs(pairs))
    }

    /// Unescapes a string in which only quotes are escaped.
    fn quoted_json(&mut self, out: &mut Vec<u8>) -> Option<()> {
        self.expect("\"")?;
        // A local vector keeps its length in a register.
        let (mut text, mut carried) = (take(out), 0);
        text.clear();
        let length = words::of(self.0.as_bytes()).find_map(|(at, word)| {
            let backslashes = equal(word, b'\\');
            let escaped = backslashes << 8 | replace(&mut carried, backslashes >> 56);
            let stops = (escaped ^ equal(word, b'"')) | below(word, b' ');
            let (kept, dropped) =
                words::without(word, backslashes & stops.wrapping_sub(1) & !stops);
            let length = text.len() + words::first(stops) - dropped;
            text.extend_from_slice(&kept.to_le_bytes());
            text.truncate(length);
            (stops != 0).then(|| at + words::first(stops))
        });
        *out = text;
        self.take(length?)?;
        self.expect("\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::actions::Actions;

    const LINE: &str = concat!(
        r#"{"add":{"path":"p=é/f","partitionValues":{"p":"é","q":null},"size":10,"tags":{},"#,
        r#""stats":"{\"n\":7,\"m\":{\"é\":\"\"}}","baseRowId":null,"dataChange":false}}"#,
        "\n       ",
    );

    #[test]
    fn a_line_with_any_byte_changed_is_read_as_the_general_parser_reads_it() {
        assert!(parse(LINE, &mut Vec::new()).is_some());
        let files = |line: &[u8]| {
            Actions::parse(line).ok().map(|found| found.files_of(FileKind::Add).collect::<Vec<_>>())
        };
        for at in 1..LINE.len() {
            for other in ["", "\\", "\"", "\\\\", "\\n", "0", "-", ",", "}", " ", "\0"] {
                let changed =
                    [&LINE.as_bytes()[1..at], other.as_bytes(), &LINE.as_bytes()[at + 1..]];
                let with_opening = |opening: &[u8]| [opening, &changed.concat()].concat();
                assert_eq!(files(&with_opening(b"{")), files(&with_opening(b"{ ")), "{at} {other}");
            }
        }
    }
}
