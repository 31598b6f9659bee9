//! Reading a text file as UTF-8, a buffer at a time, while counting its lines.

use std::io::Read;

use encoding_rs::{Decoder, DecoderResult, Encoding};
use prodelta::Result;

use super::bad_line;
use crate::compression::{Bytes, read_error};

const BLOCK_BYTES: usize = 256 << 10;
/// A quote that is never closed must not draw a whole large file into memory.
const MAX_RECORD_BYTES: usize = 64 << 20;

pub(super) struct TextReader {
    bytes: Bytes,
    decoder: Decoder,
    /// The last bytes that were read, kept for its allocation.
    block: Vec<u8>,
    window: String,
    start: usize,
    line: u64,
    is_whole: bool,
}

impl TextReader {
    pub(super) fn new(bytes: Bytes, encoding: &'static Encoding) -> Self {
        let decoder = encoding.new_decoder_with_bom_removal();
        let (block, window) = Default::default();
        Self { bytes, decoder, block, window, start: 0, line: 1, is_whole: false }
    }

    /// The text that is decoded and not yet consumed.
    pub(super) fn rest(&self) -> &str {
        &self.window[self.start..]
    }

    /// Whether [`rest`](Self::rest) goes to the end of the file.
    pub(super) fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// The line in which [`rest`](Self::rest) starts.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// Moves on by `bytes`, which must not split a CRLF.
    pub(super) fn consume(&mut self, bytes: usize) {
        self.consume_lines(bytes, line_ends(&self.rest()[..bytes]));
    }

    /// Like [`consume`](Self::consume), where the `lines` that end in those bytes are counted.
    pub(super) fn consume_lines(&mut self, bytes: usize, lines: u64) {
        self.line += lines;
        self.start += bytes;
    }

    /// The last `bytes` that were consumed, if the buffer has not been filled since.
    pub(super) fn behind(&self, bytes: usize) -> &str {
        &self.window[self.start - bytes..self.start]
    }

    /// Decodes more text. The buffer at least doubles, so that a long record is parsed only a few
    /// times.
    pub(super) fn fill(&mut self) -> Result<()> {
        self.window.drain(..std::mem::take(&mut self.start));
        if self.window.len() > MAX_RECORD_BYTES {
            let most = MAX_RECORD_BYTES >> 20;
            return Err(bad_line(self.line, format_args!("the row is longer than {most} MiB"))
                .with_hint("Look there for a quote that is not closed."));
        }
        let to_limit = MAX_RECORD_BYTES - self.window.len();
        let (wanted, block) = (self.window.len().min(to_limit).max(BLOCK_BYTES), &mut self.block);
        block.clear();
        block.reserve(wanted);
        let read = self.bytes.by_ref().take(wanted as u64).read_to_end(block);
        self.is_whole = read.map_err(read_error)? < wanted;
        let room = self.decoder.max_utf8_buffer_length_without_replacement(block.len());
        self.window.reserve(room.unwrap_or_default());
        let (decoder, window) = (&mut self.decoder, &mut self.window);
        match decoder.decode_to_string_without_replacement(block, window, self.is_whole).0 {
            DecoderResult::InputEmpty => Ok(()),
            _ => Err(bad_line(
                self.line + line_ends(window),
                format_args!("the text is not valid {}", decoder.encoding().name()),
            )
            .with_hint("Repair that line, or name the file's encoding with --encoding.")),
        }
    }

    /// The offset and value of the first byte from offset `from` on that is not one of `skipped`.
    pub(super) fn peek_past(&mut self, from: usize, skipped: &[u8]) -> Result<Option<(usize, u8)>> {
        loop {
            let mut bytes = (from..).zip(self.rest().as_bytes()[from..].iter().copied());
            match bytes.find(|(_, byte)| !skipped.contains(byte)) {
                None if !self.is_whole => self.fill()?,
                found => return Ok(found),
            }
        }
    }

    /// The next line with its end. It is empty at the end of the file.
    pub(super) fn peek_line(&mut self) -> Result<&str> {
        loop {
            let rest = self.rest().as_bytes();
            let length = match memchr::memchr2(b'\n', b'\r', rest).map(|at| (at, &rest[at..])) {
                Some((at, [b'\r', b'\n', ..])) => at + 2,
                Some((at, [_, _, ..])) => at + 1,
                _ if self.is_whole => rest.len(),
                _ => {
                    self.fill()?;
                    continue;
                }
            };
            return Ok(&self.rest()[..length]);
        }
    }
}

/// Counts LF, CRLF and CR.
fn line_ends(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes);
    ends.filter(|at| !bytes[*at..].starts_with(b"\r\n")).count() as u64
}
