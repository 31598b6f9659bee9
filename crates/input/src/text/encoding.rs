//! Telling the encoding of a text file.

use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// How much text the detector sees. It is slow, and more would not change its answer.
const SAMPLE_BYTES: usize = 256 << 10;
/// Longer lines are sampled in pieces, and so is a file with only CR line ends. A sample has several
/// pieces, so that a character which is cut at its end cannot decide.
const MAX_LINE_BYTES: u64 = 64 << 10;

/// The encoding that the first bytes show: by a byte order mark, or by the zeros of UTF-16.
pub(super) fn evident(head: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(head).map(|(encoding, _)| encoding).or(match head {
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    })
}

/// The likeliest encoding of `bytes`, going by their first lines that are not ASCII.
pub(super) fn guess(bytes: impl Read) -> io::Result<&'static Encoding> {
    let (mut bytes, mut sample, mut line) = (BufReader::new(bytes), Vec::new(), Vec::new());
    while sample.len() < SAMPLE_BYTES
        && bytes.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0
    {
        if !line.is_ascii() {
            sample.extend(&line);
        }
        line.clear();
    }
    // Text that is mostly UTF-8 is read as that, so that a stray byte is reported. The detector
    // would choose an older encoding for it, and garble every other accent.
    let valid =
        sample.utf8_chunks().flat_map(|chunk| chunk.valid().matches(|c: char| !c.is_ascii()));
    if valid.count() >= sample.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count() {
        return Ok(UTF_8);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&sample, false);
    Ok(detector.guess(None, Utf8Detection::Deny))
}

#[cfg(test)]
mod tests {
    use encoding_rs::{GBK, KOI8_U, SHIFT_JIS, WINDOWS_1252};

    use super::*;

    const LINE_ENDS: [&str; 3] = ["\n", "\r\n", "\r"];

    #[test]
    fn an_encoding_is_found_with_any_line_ends_and_after_any_amount_of_ascii() {
        let cases = [
            (UTF_8, "Zürich,Genève\n"),
            (WINDOWS_1252, "Zürich,Genève\n"),
            // The last byte of the file could start a character of UTF-8.
            (WINDOWS_1252, "1,café"),
            (SHIFT_JIS, "名前,都市\n山田さん,東京\n"),
            (GBK, "姓名,城市\n张三,北京市\n李四,上海市\n"),
            // The first line is valid UTF-8 by chance.
            (GBK, "学习,模式\n张三的数学课程,北京市的在线教育\n李四的语文课程,上海市的课堂教学\n"),
            // KOI8-U has all the letters of KOI8-R.
            (KOI8_U, "имя,город\nИван Петров,Москва\nАнна Смирнова,Новосибирск\n"),
        ];
        for (encoding, text) in cases {
            for (end, rows) in LINE_ENDS.into_iter().flat_map(|end| [(end, 0), (end, 20_000)]) {
                let file = ("a,b\n".repeat(rows) + text).replace('\n', end);
                let found = guess(&*encoding.encode(&file).0).unwrap();
                assert_eq!(found, encoding, "{text:?} after {rows} rows, with {end:?}");
            }
        }
    }

    #[test]
    fn a_stray_byte_does_not_turn_utf_8_into_something_else() {
        let (accents, stray) = ("Zürich,Genève".as_bytes(), &b"5\xa0kg"[..]);
        for end in LINE_ENDS.into_iter().chain([","]) {
            for lines in [[accents, stray], [stray, accents]] {
                assert_eq!(
                    guess(&*lines.join(end.as_bytes())).unwrap(),
                    UTF_8,
                    "{lines:?} {end:?}"
                );
            }
        }
    }

    #[test]
    fn a_character_that_the_sample_cuts_is_no_stray_byte() {
        for length in [MAX_LINE_BYTES as usize, SAMPLE_BYTES] {
            assert_eq!(guess(("a".repeat(length - 1) + "é").as_bytes()).unwrap(), UTF_8);
        }
    }
}
