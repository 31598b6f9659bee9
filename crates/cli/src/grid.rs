//! Text in aligned columns, for people.
//!
//! Rows are laid out a page at a time, so that memory stays bounded. A page that needs wider
//! columns than the last gets a heading of its own.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::terminal::printable;

const PAGE_ROWS: usize = 1000;
const GAP: &str = "  ";
/// Text is cut down to this width before a column is left out.
const MIN_WIDTH: usize = 12;

/// How a column's cells are set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Align {
    /// At the left, and cut short where room is lacking.
    Text,
    /// At the left, and whole.
    Whole,
    /// At the right, and whole.
    Number,
}

pub(crate) struct Grid {
    names: Vec<String>,
    aligns: Vec<Align>,
    max_width: Option<usize>,
    page: Vec<Vec<String>>,
    /// The widest cell of each column so far.
    wanted: Vec<usize>,
    /// The widths under the last heading. Columns beyond these did not fit.
    shown: Option<Vec<usize>>,
}

impl Grid {
    pub(crate) fn new<'a>(
        columns: impl IntoIterator<Item = (&'a str, Align)>,
        max_width: Option<usize>,
    ) -> Self {
        let (names, aligns): (Vec<String>, _) =
            columns.into_iter().map(|(name, align)| (printable(name).into(), align)).unzip();
        let wanted = names.iter().map(|name| name.width()).collect();
        Self { names, aligns, max_width, page: Vec::new(), wanted, shown: None }
    }

    /// Adds a row with one cell for each column.
    pub(crate) fn push(&mut self, cells: &[String], out: &mut impl Write) -> io::Result<()> {
        let cells: Vec<String> = cells.iter().map(|cell| printable(cell).into()).collect();
        for (wanted, cell) in self.wanted.iter_mut().zip(&cells) {
            *wanted = cell.width().max(*wanted);
        }
        self.page.push(cells);
        if self.page.len() < PAGE_ROWS { Ok(()) } else { self.flush(out) }
    }

    /// Writes the rows that are held.
    pub(crate) fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        let widths = self.widths();
        if self.shown.as_ref() != Some(&widths) {
            if self.shown.is_some() {
                writeln!(out)?;
            }
            let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
            writeln!(out, "{}\n{}", self.line(&self.names, &widths), rules.join(GAP))?;
        }
        for row in std::mem::take(&mut self.page) {
            writeln!(out, "{}", self.line(&row, &widths))?;
        }
        self.shown = Some(widths);
        Ok(())
    }

    /// Writes the last rows, and names the columns for which there was no room.
    pub(crate) fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        self.flush(out)?;
        match &self.names[self.widths().len()..] {
            [] => Ok(()),
            hidden => writeln!(out, "\nNo room for: {}", hidden.join(", ")),
        }
    }

    fn widths(&self) -> Vec<usize> {
        let Some(room) = self.max_width else { return self.wanted.clone() };
        let cut_to = |limit: usize| {
            self.wanted.iter().zip(&self.aligns).map(move |(&wanted, align)| match align {
                Align::Text => wanted.min(limit),
                Align::Whole | Align::Number => wanted,
            })
        };
        let fits = |limit, count| {
            cut_to(limit).take(count).map(|width| width + GAP.len()).sum::<usize>()
                <= room + GAP.len()
        };
        let count =
            (1..=self.names.len()).take_while(|&count| fits(MIN_WIDTH, count)).count().max(1);
        let limit = (MIN_WIDTH..=room).take_while(|&limit| fits(limit, count)).last();
        cut_to(limit.unwrap_or(MIN_WIDTH)).take(count).collect()
    }

    fn line(&self, cells: &[String], widths: &[usize]) -> String {
        let cells = cells.iter().zip(widths).zip(&self.aligns).map(|((cell, &width), align)| {
            let cell = cut(cell, width);
            let padding = " ".repeat(width.saturating_sub(cell.width()));
            if *align == Align::Number { padding + &cell } else { cell + &padding }
        });
        cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    }
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let kept = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used < width
    });
    kept.chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(max_width: Option<usize>, rows: &[[&str; 3]]) -> String {
        let columns = [("id", Align::Number), ("text", Align::Text), ("day", Align::Whole)];
        let (mut grid, mut out) = (Grid::new(columns, max_width), Vec::new());
        for row in rows {
            grid.push(&row.map(str::to_owned), &mut out).unwrap();
        }
        grid.finish(&mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn text_is_cut_before_a_column_is_left_out() {
        let rows = [["1", "雪雪雪雪雪雪雪雪雪雪", "2026-03-14"]];
        assert_eq!(render(Some(29), &rows).lines().last(), Some(" 1  雪雪雪雪雪雪…  2026-03-14"));
        assert!(
            render(Some(24), &rows).ends_with(" 1  雪雪雪雪雪雪雪雪雪雪\n\nNo room for: day\n")
        );
    }

    #[test]
    fn a_wider_number_on_a_later_page_stays_whole() {
        let mut rows = vec![["1", "a", "b"]; PAGE_ROWS];
        rows.push(["12345", "a", "b"]);
        assert!(
            render(None, &rows).ends_with("   id  text  day\n─────  ────  ───\n12345  a     b\n")
        );
    }
}
