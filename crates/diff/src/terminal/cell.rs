//! Measuring, cutting and padding the text of one cell.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The space between two columns.
pub(crate) const GAP: &str = "  ";

/// How a column's cells are set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Align {
    /// At the left, and cut short where room is lacking.
    Text,
    /// At the left, and whole.
    Whole,
    /// At the right, and whole.
    Number,
}

impl Align {
    /// The spaces to put before and after `text`, so that it fills a column of `width`.
    pub(crate) fn padding(self, text: &str, width: usize) -> (String, String) {
        let spaces = " ".repeat(width.saturating_sub(text.width()));
        match self {
            Self::Number => (spaces, String::new()),
            Self::Text | Self::Whole => (String::new(), spaces),
        }
    }
}

/// Raises each of the column `widths` to fit its cell of `row`.
pub(crate) fn widen<'a>(widths: &mut [usize], row: impl IntoIterator<Item = &'a str>) {
    for (width, cell) in widths.iter_mut().zip(row) {
        *width = cell.width().max(*width);
    }
}

/// At most `width` terminal cells of `text`, ending in `…` if there is more.
pub(crate) fn cut(text: &str, width: usize) -> String {
    // Zero-width marks take no room, so the number of characters is bounded too.
    const MAX_CHARS_PER_CELL: usize = 8;
    let max_chars = width.saturating_mul(MAX_CHARS_PER_CELL);
    if text.chars().nth(max_chars).is_none() && text.width() <= width {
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
pub(crate) fn excerpt(text: &str, other: &str, width: usize) -> String {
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
