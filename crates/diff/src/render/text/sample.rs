//! The sample in a terminal, with the columns that matter most if not all fit.

use unicode_width::UnicodeWidthStr;

use super::page::{Ink, Page, Span};
use crate::render::ChangeKind;
use crate::render::sample::{Cell, Line, Sample, SampleColumn};
use crate::terminal::{GAP, cut, excerpt};

/// Text is cut down to this width before a column is left out.
const MIN_WIDTH: usize = 14;
const MAX_WIDTH: usize = 48;
/// Stands before a changed cell where there are no colours.
const MARK: &str = "*";

pub(super) fn write(sample: &Sample, page: &mut Page) {
    let mark = if page.has_color() { "" } else { MARK };
    let (shown, limit) = fitting(sample, page.width() - GAP.len() - 1, mark);
    let mut table = vec![vec![Span::plain("")]];
    table[0].extend(shown.iter().map(|&at| {
        let column = &sample.columns[at];
        let ink = if column.is_dropped { Ink::Of(ChangeKind::Deleted) } else { Ink::Faint };
        aligned(Span::new(&column.name, ink).at_most(limit), column)
    }));
    for line in &sample.lines {
        let sign = Span::new(line.image.sign().to_string(), Ink::Of(line.image.kind()));
        let cells = shown.iter().map(|&at| {
            let column = &sample.columns[at];
            let limit = if column.is_number { MAX_WIDTH } else { limit };
            aligned(span(line, &line.cells[at], limit, mark), column)
        });
        table.push([sign].into_iter().chain(cells).collect());
    }
    page.chart(&table, 0, |_, _| Vec::new());

    let hidden = (0..sample.columns.len()).filter(|at| !shown.contains(at));
    let hidden: Vec<_> = hidden.map(|at| sample.columns[at].name.as_str()).collect();
    if !hidden.is_empty() {
        page.note(&format!("No room for: {}", hidden.join(", ")));
    }
}

fn aligned(span: Span, column: &SampleColumn) -> Span {
    if column.is_number { span.right() } else { span }
}

fn span(line: &Line, cell: &Cell, limit: usize, mark: &str) -> Span {
    let Some(other) = &cell.other else {
        let ink = match line.image.kind() {
            _ if cell.is_null => Ink::Faint,
            ChangeKind::Modified => Ink::Plain,
            kind => Ink::Of(kind),
        };
        return Span::new(cut(&cell.text, limit), ink);
    };
    let kind = if line.image.is_old() { ChangeKind::Deleted } else { ChangeKind::Added };
    let text = excerpt(&cell.text, other, limit - mark.len());
    Span::new(format!("{mark}{text}"), Ink::Marked(kind))
}

/// The columns to show in `room`, and the width to which their text is cut.
fn fitting(sample: &Sample, room: usize, mark: &str) -> (Vec<usize>, usize) {
    let cells = |at: usize| sample.lines.iter().map(move |line| &line.cells[at]);
    let cell_width =
        |cell: &Cell| cell.text.width() + cell.other.as_ref().map_or(0, |_| mark.len());
    let widest: Vec<_> =
        (0..sample.columns.len()).map(|at| cells(at).map(cell_width).max().unwrap_or(0)).collect();
    let width = |at: usize, limit: usize| {
        let SampleColumn { name, is_number, .. } = &sample.columns[at];
        let values = if *is_number { widest[at] } else { widest[at].min(limit) };
        GAP.len() + values.max(name.width().min(limit))
    };

    let mut by_need: Vec<_> = (0..sample.columns.len()).collect();
    by_need.sort_by_key(|&at| (!sample.columns[at].is_key, cells(at).all(|c| c.other.is_none())));
    let (mut shown, mut used) = (Vec::new(), 0);
    for at in by_need {
        if shown.is_empty() || used + width(at, MIN_WIDTH) <= room {
            used += width(at, MIN_WIDTH);
            shown.push(at);
        }
    }
    shown.sort_unstable();
    let fits = |limit: &usize| shown.iter().map(|&at| width(at, *limit)).sum::<usize>() <= room;
    let limit = (MIN_WIDTH..=MAX_WIDTH).rfind(fits).unwrap_or(MIN_WIDTH);
    (shown, limit)
}
