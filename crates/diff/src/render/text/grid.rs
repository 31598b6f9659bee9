//! Lines that fit the terminal. All text passes through [`Span`], which makes it harmless.

use unicode_width::UnicodeWidthStr;

use super::TextStyle;
use crate::render::ChangeKind;
use crate::render::words::{cut, inert};

/// Before each column.
pub(super) const GAP: &str = "  ";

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

#[derive(Debug, Clone)]
pub(super) struct Span {
    text: String,
    ink: Ink,
    is_right: bool,
}

impl Span {
    pub(super) fn new(text: impl AsRef<str>, ink: Ink) -> Self {
        Self { text: inert(text.as_ref()), ink, is_right: false }
    }

    pub(super) fn plain(text: impl AsRef<str>) -> Self {
        Self::new(text, Ink::Plain)
    }

    pub(super) fn right(self) -> Self {
        Self { is_right: true, ..self }
    }

    pub(super) fn at_most(self, width: usize) -> Self {
        Self { text: cut(&self.text, width), ..self }
    }
}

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

    /// Writes `table` in aligned columns, each row followed by its `picture` for the room given.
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
                let padding = Span::plain(" ".repeat(width - cell.text.width()));
                spans.push(Span::plain(GAP));
                spans.extend(match cell.is_right {
                    true => [padding, cell.clone()],
                    false => [cell.clone(), padding],
                });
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
    let widest = |at: usize| table.iter().map(|cells| cells[at].text.width()).max().unwrap_or(0);
    (0..table.first().map_or(0, Vec::len)).map(widest).collect()
}
