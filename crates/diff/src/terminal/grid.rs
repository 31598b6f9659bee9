//! Streaming rows of text into aligned columns.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::{Align, GAP, cut, printable, widen};

const PAGE_ROWS: usize = 1000;
/// Text is cut down to this width before a column is left out.
const MIN_WIDTH: usize = 12;

/// Writes rows of text as a table with a heading. Every cell is made [`printable`].
///
/// Rows are laid out a page at a time, so that memory stays bounded. A page that needs wider
/// columns than the last gets a heading of its own.
#[derive(Debug)]
pub struct Grid {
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
    /// A table with these named columns. To fit `max_width`, text is cut first, and then the last
    /// columns are left out.
    pub fn new<'a>(
        columns: impl IntoIterator<Item = (&'a str, Align)>,
        max_width: Option<usize>,
    ) -> Self {
        let (names, aligns): (Vec<String>, _) =
            columns.into_iter().map(|(name, align)| (printable(name).into(), align)).unzip();
        let wanted = names.iter().map(|name| name.width()).collect();
        Self { names, aligns, max_width, page: Vec::new(), wanted, shown: None }
    }

    /// Adds a row with one cell for each column, and writes the page to `out` if it is full.
    pub fn push(&mut self, cells: &[String], out: &mut impl Write) -> io::Result<()> {
        let cells: Vec<String> = cells.iter().map(|cell| printable(cell).into()).collect();
        widen(&mut self.wanted, cells.iter().map(String::as_str));
        self.page.push(cells);
        if self.page.len() < PAGE_ROWS { Ok(()) } else { self.flush(out) }
    }

    /// Writes the buffered rows.
    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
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
    pub fn finish(mut self, out: &mut impl Write) -> io::Result<()> {
        self.flush(out)?;
        match &self.names[self.widths().len()..] {
            [] => Ok(()),
            hidden => writeln!(out, "\nNo room for: {}", hidden.join(", ")),
        }
    }

    /// The width of each column that fits.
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
            // A cell that fits stays whole, however many zero-width marks it has.
            let cell = if cell.width() > width { cut(cell, width) } else { cell.clone() };
            let (before, after) = align.padding(&cell, width);
            before + &cell + &after
        });
        cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
    }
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
