//! Telling the encoding of a text file.

use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

/// The detector is slow, and has made up its mind long before this.
const SAMPLE_BYTES: u64 = 256 << 10;

/// The encoding that the first bytes show: by a byte order mark, or by the zeros of UTF-16.
pub(super) fn evident(head: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(head).map(|(encoding, _)| encoding).or(match head {
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    })
}

/// The likeliest encoding of `bytes`, judged from their first line that is not ASCII.
pub(super) fn guess(bytes: impl Read) -> io::Result<&'static Encoding> {
    let (mut bytes, mut sample) = (BufReader::new(bytes), Vec::new());
    while sample.is_ascii() {
        sample.clear();
        if bytes.by_ref().take(SAMPLE_BYTES).read_until(b'\n', &mut sample)? == 0 {
            break;
        }
    }
    // A file that starts as UTF-8 stays that, so a stray byte is reported. The detector would take
    // it for an older encoding, and every other accent would be garbled.
    if str::from_utf8(&sample).err().is_some_and(|error| error.error_len().is_some()) {
        bytes.take(SAMPLE_BYTES).read_to_end(&mut sample)?;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, false);
    Ok(detector.guess(None, Utf8Detection::Allow))
}

#[cfg(test)]
mod tests {
    use encoding_rs::{SHIFT_JIS, UTF_8, WINDOWS_1252};

    use super::*;

    #[test]
    fn one_accent_after_many_blocks_decides() {
        let mut bytes = "a,b\n".repeat(SAMPLE_BYTES as usize).into_bytes();
        assert_eq!(guess(&*bytes).unwrap(), UTF_8);
        bytes.extend(b"Z\xfcrich,1\n");
        assert_eq!(guess(&*bytes).unwrap(), WINDOWS_1252);
    }

    #[test]
    fn a_stray_byte_does_not_turn_utf_8_into_something_else() {
        assert_eq!(guess(&*["Zürich,Genève\n".as_bytes(), b"\xff\n"].concat()).unwrap(), UTF_8);
        assert_eq!(guess(&*SHIFT_JIS.encode("名前,都市\n山田さん,東京\n").0).unwrap(), SHIFT_JIS);
    }
}
