//! A report for a terminal.

mod page;
mod sample;

use prodelta_cdf::RowCounts;

use self::page::{Ink, Page, Span};
use super::words::{grouped, percent};
use super::{ChangeKind, parts, shade};
use crate::DiffReport;

const MAX_BAR_WIDTH: usize = 40;
const MAX_NAME_WIDTH: usize = 28;

/// What the terminal that shows a report can do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct TextStyle {
    width: usize,
    color: bool,
}

impl TextStyle {
    /// Plain text in lines of at most `width` cells, or 20 if that is more.
    pub fn new(width: usize) -> Self {
        Self { width: width.max(20), color: false }
    }

    /// Whether to use ANSI colours. Without them, `*` marks a changed cell.
    pub fn color(self, color: bool) -> Self {
        Self { color, ..self }
    }
}

impl DiffReport {
    /// The report for a terminal. Control characters in the table's text are spelled out.
    pub fn to_text(&self, style: TextStyle) -> String {
        let mut page = Page::new(style);
        page.line(&[Span::new(format!("{}: {}", self.table, self.title()), Ink::Bold)]);
        page.line(&[Span::new(self.subtitle(), Ink::Faint)]);
        self.write_rows(&mut page);
        self.write_repeats(&mut page);
        self.write_schema(&mut page);
        self.write_timeline(&mut page);
        self.write_heat(&mut page);
        if !self.sample.lines.is_empty() {
            page.heading(&self.sample_heading());
            sample::write(&self.sample, &mut page);
        }
        page.finish()
    }

    fn write_rows(&self, page: &mut Page) {
        page.heading(if self.differs() { "Rows" } else { "No differences" });
        let all = self.unchanged + self.counts.total();
        let table = self.bars().map(|(kind, rows)| {
            let share = Span::new(percent(rows, all), Ink::Faint).right();
            vec![Span::plain(kind.name()), Span::plain(grouped(rows)).right(), share]
        });
        page.chart(&table, MAX_BAR_WIDTH, |at, room| {
            let (kind, rows) = self.bars()[at];
            vec![bar(rows, all, room, Ink::Of(kind))]
        });
    }

    fn write_repeats(&self, page: &mut Page) {
        let (lines, note) = self.repeats();
        if lines.is_empty() {
            return;
        }
        page.heading("Repeated keys");
        let table = lines.into_iter().map(|[key, left, right]| {
            let key = Span::plain(key).at_most(page.width() / 2);
            vec![key, Span::plain(left).right(), Span::plain(right).right()]
        });
        page.chart(&table.collect::<Vec<_>>(), 0, |_, _| Vec::new());
        page.note(&note);
    }

    fn write_schema(&self, page: &mut Page) {
        if self.schema_changes.is_empty() {
            return;
        }
        page.heading("Schema");
        let table = self.schema_changes.iter().map(|change| {
            let (kind, what, column, details) = change.wording();
            let column = Span::plain(column).at_most(MAX_NAME_WIDTH);
            vec![Span::new(what, Ink::Of(kind)), column, Span::new(details, Ink::Faint)]
        });
        page.chart(&table.collect::<Vec<_>>(), 0, |_, _| Vec::new());
    }

    fn write_heat(&self, page: &mut Page) {
        const SHADES: [&str; 5] = ["··", "░░", "▒▒", "▓▓", "██"];
        let (lines, most) = self.heat();
        let Some(first) = lines.first() else { return };
        let (modified, steps) = (self.counts.modified, first.steps.len());
        let table = lines.iter().map(|line| {
            let share = Span::new(percent(line.rows, modified), Ink::Faint).right();
            let name = Span::plain(line.name).at_most(MAX_NAME_WIDTH.min(page.width() / 3));
            vec![name, Span::plain(grouped(line.rows)).right(), share]
        });
        let table: Vec<_> = table.collect();
        let is_map = steps > 0 && 2 * steps <= page.room_after(&table);
        page.heading(&match self.steps() {
            [first, .., last] if is_map => {
                format!("Modified columns, in steps from {} to {}", first.version, last.version)
            }
            _ => "Modified columns".to_owned(),
        });
        page.chart(&table, MAX_BAR_WIDTH, |at, room| match is_map {
            true => (lines[at].steps.iter().map(|&rows| shade(rows, most)))
                .map(|shade| Span::new(SHADES[shade], Ink::Heat(shade)))
                .collect(),
            false => {
                let rows = lines[at].rows;
                vec![bar(rows, modified, room, Ink::Heat(shade(rows, modified)))]
            }
        });
        if let Some(note) = self.quiet_columns(lines.len()) {
            page.note(&note);
        }
    }

    fn write_timeline(&self, page: &mut Page) {
        const MIN_WIDTH_WITH_TIMES: usize = 72;
        if self.steps().is_empty() {
            return;
        }
        page.heading(self.timeline_heading());
        let table = self.steps().iter().map(|step| {
            let [versions, time, what] = step.wording();
            let mut cells = vec![Span::plain(versions).right()];
            cells.extend(
                (page.width() >= MIN_WIDTH_WITH_TIMES).then(|| Span::new(time, Ink::Faint)),
            );
            cells.push(Span::plain(what).at_most(page.width() / 5));
            cells.extend(parts(step.counts.unwrap_or_default()).map(|(kind, rows)| {
                let text = if rows == 0 {
                    String::new()
                } else {
                    format!("{}{}", kind.sign(), grouped(rows))
                };
                Span::new(text, Ink::Of(kind)).right()
            }));
            cells
        });
        let (table, most, color) =
            (table.collect::<Vec<_>>(), self.busiest_step(), page.has_color());
        page.chart(&table, MAX_BAR_WIDTH, |at, room| match self.steps()[at].counts {
            Some(counts) => stacked(counts, most, room, color),
            None => vec![Span::new("not comparable", Ink::Faint)],
        });
    }
}

/// A bar in eighths of a cell. Any count above 0 is visible.
fn bar(rows: u64, most: u64, room: usize, ink: Ink) -> Span {
    const TIPS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = scaled(rows, most, room * TIPS.len());
    Span::new("█".repeat(eighths / TIPS.len()) + TIPS[eighths % TIPS.len()], ink)
}

/// One bar for all kinds. Without colours, it is made of their signs.
fn stacked(counts: RowCounts, most: u64, room: usize, color: bool) -> Vec<Span> {
    // Leave two cells spare, since each of the three parts is rounded up.
    let room = room.saturating_sub(2);
    let part = |(kind, rows): (ChangeKind, u64)| {
        let block = if color { '■' } else { kind.sign() };
        Span::new(block.to_string().repeat(scaled(rows, most, room)), Ink::Of(kind))
    };
    parts(counts).map(part).into()
}

fn scaled(rows: u64, most: u64, room: usize) -> usize {
    (u128::from(rows) * room as u128).div_ceil(most.max(1).into()) as usize
}
