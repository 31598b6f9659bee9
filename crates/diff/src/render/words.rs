//! Numbers and text as people read them.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// "1,200".
pub(super) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// "1 row", "1,200 rows".
pub(super) fn counted(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

/// A share that is rounded to neither nothing nor everything.
pub(super) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 => "0%".to_owned(),
        _ if part == whole => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        99.9.. => ">99.9%".to_owned(),
        share => format!("{share:.1}%"),
    }
}

/// `text` on one line, spelling out what would act on a terminal or reorder the text around it.
pub(super) fn inert(text: &str) -> String {
    let spelled = text.chars().map(|c| match c {
        '\n' | '\r' | '\t' => c.escape_default().to_string(),
        '\0'..' '
        | '\u{7f}'..='\u{9f}'
        | '\u{61c}'
        | '\u{200e}'..='\u{200f}'
        | '\u{2028}'..='\u{202e}'
        | '\u{2066}'..='\u{2069}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    });
    spelled.collect()
}

/// At most `width` terminal cells of `text`, ending in `…` if there is more.
pub(super) fn cut(text: &str, width: usize) -> String {
    // Marks without width must not make a cell of any length.
    const MAX_CHARS_PER_CELL: usize = 8;
    let max_chars = width.saturating_mul(MAX_CHARS_PER_CELL);
    if text.width() <= width && text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    let mut kept = String::new();
    for c in text.chars().take(max_chars) {
        kept.push(c);
        if kept.width() >= width {
            kept.pop();
            break;
        }
    }
    kept + "…"
}

/// Like [`cut`], but starts later if that is needed to show where `text` departs from `other`.
pub(super) fn excerpt(text: &str, other: &str, width: usize) -> String {
    let same = text.chars().zip(other.chars()).take_while(|(a, b)| a == b);
    let common = &text[..same.map(|(c, _)| c.len_utf8()).sum()];
    // Both values must be cut alike, so the longer one decides.
    if text.width().max(other.width()) <= width || common.width() + 3 <= width {
        return cut(text, width);
    }
    let mut room = width / 3;
    let lead = common.char_indices().rev().take_while(|(_, c)| {
        room.checked_sub(c.width().unwrap_or(0).max(1)).map(|left| room = left).is_some()
    });
    let start = lead.last().map_or(common.len(), |(at, _)| at);
    cut(&format!("…{}", &text[start..]), width)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_never_rounded_to_nothing_or_everything() {
        let shares = [0, 1, 5000, 99_999, 100_000].map(|part| percent(part, 100_000));
        assert_eq!(shares, ["0%", "<0.1%", "5.0%", ">99.9%", "100%"]);
        assert_eq!([grouped(0), counted(1_002_003, "row")], ["0", "1,002,003 rows"]);
    }

    #[test]
    fn text_is_cut_by_its_width() {
        assert_eq!(
            [cut("雪雪雪", 6), cut("雪雪雪", 5), cut("雪雪雪", 4)],
            ["雪雪雪", "雪雪…", "雪…"]
        );
        assert_eq!(cut(&"\u{301}".repeat(1000), 2).chars().count(), 17);
    }

    #[test]
    fn an_excerpt_shows_the_difference() {
        let (old, new) = ("a long and dull start, then cats", "a long and dull start, then dogs");
        assert_eq!([excerpt(old, new, 12), excerpt(new, old, 12)], ["…hen cats", "…hen dogs"]);
        assert_eq!(excerpt(old, "b", 8), "a long …");
    }
}
