//! A shortcut for nearly every line of a log: one file action, spelled without spaces.
//!
//! Statistics are JSON within a JSON string, and a general parser spends most of its time on their
//! escaped quotes. Whatever this one does not expect, it leaves to the general one.

use std::borrow::Cow;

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
        let escaped = self.take(escaped_length(self.0.as_bytes())?)?;
        drop_backslashes(escaped.as_bytes(), out);
        self.expect("\"")
    }
}

/// How many of `bytes` come before a bare quote, a control character or an escape of anything but a
/// quote.
fn escaped_length(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 32;
    let stops = |before: u8, byte: u8| ((before == b'\\') ^ (byte == b'"')) | (byte < b' ');
    if stops(0, *bytes.first()?) {
        return Some(0);
    }
    // Testing a whole block, without leaving early, takes vector instructions.
    let mut start = 0;
    while let Some(block) = bytes[start..].first_chunk::<{ BLOCK + 1 }>()
        && !(0..BLOCK).fold(false, |any, at| any | stops(block[at], block[at + 1]))
    {
        start += BLOCK;
    }
    Some(start + 1 + bytes[start..].windows(2).position(|two| stops(two[0], two[1]))?)
}

fn drop_backslashes(escaped: &[u8], out: &mut Vec<u8>) {
    const BLOCK: usize = 16;
    // Without a branch, as the backslashes come at no regular distance.
    let copy = |bytes: &[u8], room: &mut [u8]| {
        bytes.iter().fold(0, |kept, byte| {
            room[kept] = *byte;
            kept + usize::from(*byte != b'\\')
        })
    };
    out.resize(escaped.len(), 0);
    // A block of a fixed size needs one bounds check, and not one for each byte.
    let ((blocks, rest), mut kept) = (escaped.as_chunks::<BLOCK>(), 0);
    for block in blocks {
        kept += copy(block, &mut out[kept..][..BLOCK]);
    }
    kept += copy(rest, &mut out[kept..]);
    out.truncate(kept);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::actions::Actions;

    const LINE: &str = concat!(
        r#"{"add":{"path":"p=é/f","partitionValues":{"p":"é","q":null},"size":10,"tags":{},"#,
        r#""stats":"{\"n\":7,\"m\":{\"é\":\"\"},\"more than\":\"two blocks of bytes\",\"o\":{\"p\":1}}","#,
        r#""baseRowId":null,"dataChange":false}}"#,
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
