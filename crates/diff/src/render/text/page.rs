//! The coloured lines of a report. All text passes through [`Span`], which escapes it.

use unicode_width::UnicodeWidthStr;

use super::TextStyle;
use crate::render::ChangeKind;
use crate::terminal::{Align, GAP, cut, printable, widen};

/// The colour or weight of some text.
#[derive(Debug, Clone, Copy)]
pub(super) enum Ink {
    Plain,
    Bold,
    Faint,
    Of(ChangeKind),
    /// A changed cell.
    Marked(ChangeKind),
    Heat(usize),
}

impl Ink {
    /// The parameters of the ANSI escape sequence.
    fn code(self) -> Option<&'static str> {
        Some(match self {
            Self::Plain => return None,
            Self::Bold => "1",
            Self::Faint | Self::Of(ChangeKind::Unchanged) | Self::Heat(0) => "2",
            Self::Of(ChangeKind::Modified) | Self::Heat(_) => "33",
            Self::Of(ChangeKind::Added) => "32",
            Self::Of(ChangeKind::Deleted) => "31",
            Self::Marked(ChangeKind::Deleted) => "7;31",
            Self::Marked(_) => "7;32",
        })
    }
}

/// Escaped text in one ink.
#[derive(Debug, Clone)]
pub(super) struct Span {
    text: String,
    ink: Ink,
    align: Align,
}

impl Span {
    pub(super) fn new(text: impl AsRef<str>, ink: Ink) -> Self {
        Self { text: printable(text.as_ref()).into_owned(), ink, align: Align::Text }
    }

    pub(super) fn plain(text: impl AsRef<str>) -> Self {
        Self::new(text, Ink::Plain)
    }

    pub(super) fn right(self) -> Self {
        Self { align: Align::Number, ..self }
    }

    pub(super) fn at_most(self, width: usize) -> Self {
        Self { text: cut(&self.text, width), ..self }
    }
}

/// A report's text, as far as it has been written.
pub(super) struct Page {
    style: TextStyle,
    text: String,
}

impl Page {
    pub(super) fn new(style: TextStyle) -> Self {
        Self { style, text: String::new() }
    }

    pub(super) fn width(&self) -> usize {
        self.style.width
    }

    pub(super) fn has_color(&self) -> bool {
        self.style.color
    }

    pub(super) fn heading(&mut self, text: &str) {
        self.text.push('\n');
        self.line(&[Span::new(text, Ink::Bold)]);
    }

    pub(super) fn note(&mut self, text: &str) {
        self.line(&[Span::plain(GAP), Span::new(text, Ink::Faint)]);
    }

    /// Writes one line, and cuts what does not fit.
    pub(super) fn line(&mut self, spans: &[Span]) {
        let end =
            spans.iter().rposition(|span| !span.text.trim().is_empty()).map_or(0, |at| at + 1);
        let mut room = self.width();
        for span in spans[..end].iter().filter(|span| !span.text.is_empty()) {
            if room == 0 {
                break;
            }
            let text = cut(&span.text, room);
            room = if text == span.text { room - text.width() } else { 0 };
            match span.ink.code().filter(|_| self.has_color()) {
                Some(code) => self.text.push_str(&format!("\x1b[{code}m{text}\x1b[0m")),
                None => self.text.push_str(&text),
            }
        }
        self.text.push('\n');
    }

    /// The width left for a picture after each row of `table`.
    pub(super) fn room_after(&self, table: &[Vec<Span>]) -> usize {
        let used = widths(table).into_iter().filter(|&width| width > 0).map(|w| w + GAP.len());
        self.width().saturating_sub(used.sum::<usize>() + GAP.len())
    }

    /// Writes `table` in aligned columns. After each row comes `picture(row, room)`, such as a bar,
    /// where `room` is the width left, up to `max_room`.
    pub(super) fn chart(
        &mut self,
        table: &[Vec<Span>],
        max_room: usize,
        picture: impl Fn(usize, usize) -> Vec<Span>,
    ) {
        let (widths, room) = (widths(table), self.room_after(table).min(max_room));
        for (at, cells) in table.iter().enumerate() {
            let mut spans = Vec::new();
            for (cell, width) in cells.iter().zip(&widths).filter(|(_, width)| **width > 0) {
                let (before, after) = cell.align.padding(&cell.text, *width);
                spans.extend([
                    Span::plain(GAP),
                    Span::plain(before),
                    cell.clone(),
                    Span::plain(after),
                ]);
            }
            spans.push(Span::plain(GAP));
            spans.extend(picture(at, room));
            self.line(&spans);
        }
    }

    pub(super) fn finish(self) -> String {
        self.text
    }
}

fn widths(table: &[Vec<Span>]) -> Vec<usize> {
    let mut widths = vec![0; table.first().map_or(0, Vec::len)];
    for row in table {
        widen(&mut widths, row.iter().map(|span| span.text.as_str()));
    }
    widths
}
