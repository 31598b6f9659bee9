//! Rendering a report for people. This module has the wording, which `text` and `html` lay out.

mod html;
mod sample;
mod text;
mod value;
mod words;

use prodelta_cdf::{Identity, RowCounts};

pub use self::html::tables_to_html;
pub(crate) use self::sample::Sample;
pub use self::text::TextStyle;
use self::words::{counted, grouped};
use crate::{
    ColumnChanges, DiffReport, DiffState, RepeatedKey, RepeatedKeys, SchemaChange, TimelineStep,
};

/// What happened to a row or a column, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum ChangeKind {
    Unchanged,
    Modified,
    Added,
    Deleted,
}

impl ChangeKind {
    fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Modified => "modified",
            Self::Added => "added",
            Self::Deleted => "deleted",
        }
    }

    fn sign(self) -> char {
        match self {
            Self::Unchanged => '=',
            Self::Modified => '~',
            Self::Added => '+',
            Self::Deleted => '-',
        }
    }
}

/// The shades of a heat map, not counting that for no change.
const SHADES: u64 = 4;

/// One line of the heat map.
struct Heat<'a> {
    name: &'a str,
    /// The modified rows in which the column differs.
    rows: u64,
    /// The same for each step, if there are several.
    steps: Vec<u64>,
}

/// The shade of `rows` in a heat map whose largest value is `most`, from 0 to [`SHADES`].
fn shade(rows: u64, most: u64) -> usize {
    // The square root keeps small changes apart beside one large one.
    ((rows as f64 / most.max(1) as f64).sqrt() * SHADES as f64).ceil() as usize
}

fn parts(counts: RowCounts) -> [(ChangeKind, u64); 3] {
    [
        (ChangeKind::Modified, counts.modified),
        (ChangeKind::Added, counts.added),
        (ChangeKind::Deleted, counts.deleted),
    ]
}

fn rows_of(columns: &[ColumnChanges], name: &str) -> u64 {
    columns.iter().find(|column| column.name == name).map_or(0, |column| column.rows)
}

impl DiffReport {
    fn title(&self) -> String {
        let state = |DiffState { name, version }: &DiffState| match version {
            Some(version) if *name == version.to_string() => format!("version {version}"),
            Some(version) => format!("{name} (version {version})"),
            None => name.clone(),
        };
        format!("{} → {}", state(&self.from), state(&self.to))
    }

    fn subtitle(&self) -> String {
        let pairing = match &self.identity {
            Identity::Key(columns) => format!("Rows paired by {}", columns.join(", ")),
            Identity::RowId => "Rows paired by row ID".to_owned(),
            _ => "Whole rows compared, for lack of a key".to_owned(),
        };
        self.filter.iter().fold(pairing, |text, filter| format!("{text}, where {filter}"))
    }

    fn bars(&self) -> [(ChangeKind, u64); 4] {
        let [modified, added, deleted] = parts(self.counts);
        [(ChangeKind::Unchanged, self.unchanged), modified, added, deleted]
    }

    fn steps(&self) -> &[TimelineStep] {
        self.timeline.as_deref().unwrap_or_default()
    }

    fn timeline_heading(&self) -> &'static str {
        match self.from.version > self.to.version {
            true => "Over time, undoing commits",
            false => "Over time",
        }
    }

    fn busiest_step(&self) -> u64 {
        self.steps().iter().filter_map(|step| Some(step.counts?.total())).max().unwrap_or(0)
    }

    /// The columns that changed in the end or on the way, and the most rows in any one step.
    fn heat(&self) -> (Vec<Heat<'_>>, u64) {
        let steps = if self.steps().len() > 1 { self.steps() } else { &[] };
        let lines = self.compared.iter().map(|name| Heat {
            name,
            rows: rows_of(&self.columns, name),
            steps: steps.iter().map(|step| rows_of(&step.columns, name)).collect(),
        });
        let lines: Vec<_> =
            lines.filter(|line| line.rows > 0 || line.steps.iter().any(|rows| *rows > 0)).collect();
        let most = lines.iter().flat_map(|line| line.steps.iter().copied()).max().unwrap_or(0);
        (lines, most)
    }

    fn quiet_columns(&self, shown: usize) -> Option<String> {
        let others = (self.compared.len() - shown) as u64;
        (others > 0).then(|| format!("No change in {}.", counted(others, "other column")))
    }

    /// A line for each example of a repeated key, and a note on them all.
    fn repeats(&self) -> (Vec<[String; 3]>, String) {
        let RepeatedKeys { old, new, examples } = &self.repeated_keys;
        let lines = examples.iter().map(|RepeatedKey { key, old_rows, new_rows }| {
            let (left, right) = (counted(*old_rows, "row"), counted(*new_rows, "row"));
            [key.clone(), format!("{left} left"), format!("{right} right")]
        });
        let (old, new) = (counted(*old, "key"), grouped(*new));
        let note = format!("{old} on the left and {new} on the right. Their rows may be unpaired.");
        (lines.collect(), note)
    }

    fn sample_heading(&self) -> String {
        match (self.sample.changes() as u64, self.counts.total()) {
            (shown, all) if shown == all => "Changes".to_owned(),
            (shown, all) => format!("Sample: {} of {}", grouped(shown), counted(all, "change")),
        }
    }
}

impl SchemaChange {
    /// What happened, to which column, and the details.
    fn wording(&self) -> (ChangeKind, &'static str, &str, String) {
        match self {
            Self::Added { column, data_type } => {
                (ChangeKind::Added, "added", column, data_type.to_string())
            }
            Self::Dropped { column, data_type } => {
                (ChangeKind::Deleted, "dropped", column, data_type.to_string())
            }
            Self::Renamed { column, from } => {
                (ChangeKind::Modified, "renamed", column, format!("was {from}"))
            }
            Self::Retyped { column, from, to } => {
                (ChangeKind::Modified, "retyped", column, format!("{from} → {to}"))
            }
        }
    }
}

impl TimelineStep {
    /// Its versions, its time and what was done.
    fn wording(&self) -> [String; 3] {
        let time = self.time.map(|time| time.format("%Y-%m-%d %H:%M").to_string());
        let (versions, what) = match self.version - self.first_version {
            0 => (self.version.to_string(), self.operation.clone().unwrap_or_default()),
            more => {
                (format!("{}–{}", self.first_version, self.version), counted(more + 1, "commit"))
            }
        };
        [versions, time.unwrap_or_default(), what]
    }
}
