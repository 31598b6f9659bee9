//! Telling the encoding of a text file.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const BLOCK_BYTES: u64 = 256 << 10;
/// The detector is slow, and has made up its mind long before this many blocks.
const BLOCKS_JUDGED: usize = 4;

/// The encoding that the first bytes show: by a byte order mark, or by the zeros of UTF-16.
pub(super) fn evident(head: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(head).map(|(encoding, _)| encoding).or(match head {
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    })
}

/// The likeliest encoding of all of `bytes`.
///
/// Text that is mostly UTF-8 is taken for that, so that its stray bytes are reported. Under an
/// older encoding they would pass, and every other accent would be garbled.
pub(super) fn guess(mut bytes: impl Read) -> io::Result<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let (mut block, mut blocks_judged, mut valid, mut invalid) = (Vec::new(), 0, 0, 0);
    while blocks_judged < BLOCKS_JUDGED {
        let is_last = bytes.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? == 0;
        // No character of these encodings goes on after an ASCII byte.
        let whole = block.iter().rposition(u8::is_ascii).filter(|_| !is_last);
        let judged = &block[..whole.map_or(block.len(), |last| last + 1)];
        if !judged.is_ascii() {
            for piece in judged.utf8_chunks() {
                valid += piece.valid().bytes().filter(|byte| *byte >= 0xc0).count();
                invalid += usize::from(!piece.invalid().is_empty());
            }
            if invalid > 0 {
                detector.feed(judged, false);
            }
            blocks_judged += 1;
        }
        if is_last {
            break;
        }
        block.drain(..judged.len());
    }
    Ok(if valid >= invalid { UTF_8 } else { detector.guess(None, Utf8Detection::Deny) })
}

#[cfg(test)]
mod tests {
    use encoding_rs::{SHIFT_JIS, WINDOWS_1252};

    use super::*;

    #[test]
    fn one_accent_after_many_blocks_decides() {
        let mut bytes = "a,b\n".repeat(BLOCK_BYTES as usize * 2).into_bytes();
        assert_eq!(guess(&*bytes).unwrap(), UTF_8);
        bytes.extend(b"Z\xfcrich,1\n");
        assert_eq!(guess(&*bytes).unwrap(), WINDOWS_1252);
    }

    #[test]
    fn a_stray_byte_does_not_turn_utf_8_into_something_else() {
        assert_eq!(guess(&*["Zürich Genève ".as_bytes(), b"\xff\n"].concat()).unwrap(), UTF_8);
        assert_eq!(guess(&*SHIFT_JIS.encode("名前,都市\n山田さん,東京\n").0).unwrap(), SHIFT_JIS);
    }
}
