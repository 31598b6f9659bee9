//! What a diff adds up to.

use chrono::{DateTime, Utc};
use prodelta_cdf::{Identity, RowCounts};
use prodelta_core::Version;
use prodelta_snapshot::read::ROW_ID;
use prodelta_snapshot::{Snapshot, format_time};
use serde_json::{Value, json};

use crate::render::Sample;
use crate::repeats::{RepeatedKey, RepeatedKeys};
use crate::schema_change::SchemaChange;

/// How much a report shows.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Extent {
    pub(crate) sample_rows: usize,
    pub(crate) timeline_steps: usize,
}

/// What the caller called the table and its states.
#[derive(Debug)]
pub(crate) struct Titles {
    pub(crate) table: String,
    pub(crate) from: DiffState,
    pub(crate) to: DiffState,
}

/// The sums of a [`Diff`](crate::Diff), with a sample of its rows for
/// [`to_text`](Self::to_text) and [`to_html`](Self::to_html).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DiffReport {
    /// The state with the old rows.
    pub from: DiffState,
    /// The state with the new rows.
    pub to: DiffState,
    /// What paired them.
    pub identity: Identity,
    /// The rows that differ.
    pub counts: RowCounts,
    /// The rows that pass the filter and are the same in both states.
    pub unchanged: u64,
    /// The columns that differ in some modified row, in the schema's order.
    pub columns: Vec<ColumnChanges>,
    /// How the compared columns themselves differ.
    pub schema_changes: Vec<SchemaChange>,
    /// The way from one state to the other. `None` if they are in different logs.
    pub timeline: Option<Vec<TimelineStep>>,
    /// Only a comparison of two tables has any. In a diff, a key that repeats is an error.
    pub repeated_keys: RepeatedKeys,
    pub(crate) table: String,
    pub(crate) filter: Option<String>,
    /// The columns in which a modified row could differ.
    pub(crate) compared: Vec<String>,
    pub(crate) sample: Sample,
}

/// One end of a diff.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DiffState {
    /// The reference by which the caller named it.
    pub name: String,
    /// `None` for the empty state, and for rows that are no table.
    pub version: Option<Version>,
}

/// How often a column changed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnChanges {
    /// Its name in the new state.
    pub name: String,
    /// The modified rows in which it differs.
    pub rows: u64,
}

/// The net change of one commit or of several in a row. If the diff leads back in time, so do its
/// steps: they count what undoing their commits does.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimelineStep {
    /// The oldest of the commits.
    pub first_version: Version,
    /// The newest of the commits.
    pub version: Version,
    /// When the newest was made, if the log still says.
    pub time: Option<DateTime<Utc>>,
    /// What was done, if there is just one commit.
    pub operation: Option<String>,
    /// `None` if the step cannot be compared as the diff is: its files were vacuumed, say, or the
    /// key was not unique then.
    pub counts: Option<RowCounts>,
    /// The columns that changed, by their names in the diff's new state.
    pub columns: Vec<ColumnChanges>,
}

impl DiffState {
    pub(crate) fn of(state: Option<&Snapshot>, name: String) -> Self {
        Self { name, version: state.map(Snapshot::version) }
    }
}

impl DiffReport {
    /// Whether any row or column differs.
    pub fn differs(&self) -> bool {
        self.counts.total() > 0 || !self.schema_changes.is_empty()
    }

    /// The report as a JSON object, without the sample.
    pub fn to_json(&self) -> String {
        let RowCounts { added, modified, deleted, .. } = self.counts;
        let key = match &self.identity {
            Identity::Key(columns) => json!(columns),
            Identity::RowId => json!([ROW_ID]),
            _ => json!([]),
        };
        let state = |state: &DiffState| json!({"name": state.name, "version": state.version});
        let mut report = json!({
            "from": state(&self.from),
            "to": state(&self.to),
            "key": key,
            "summary": {
                "added": added,
                "modified": modified,
                "deleted": deleted,
                "unchanged": self.unchanged,
            },
            "columns": by_name(&self.columns),
            "schema_changes": self.schema_changes.iter().map(SchemaChange::json).collect::<Value>(),
            "timeline": self.timeline.as_ref().map(|all| all.iter().map(step).collect::<Value>()),
        });
        if let RepeatedKeys { old, new, examples } = &self.repeated_keys
            && !examples.is_empty()
        {
            let example = |RepeatedKey { key, old_rows, new_rows }: &RepeatedKey| json!({"key": key, "from": old_rows, "to": new_rows});
            let examples = Value::from_iter(examples.iter().map(example));
            report["repeated_keys"] = json!({"from": old, "to": new, "examples": examples});
        }
        format!("{report:#}")
    }
}

fn step(step: &TimelineStep) -> Value {
    json!({
        "first_version": step.first_version,
        "version": step.version,
        "time": step.time.map(|time| format_time(time.timestamp_millis())),
        "operation": step.operation,
        "added": step.counts.map(|counts| counts.added),
        "modified": step.counts.map(|counts| counts.modified),
        "deleted": step.counts.map(|counts| counts.deleted),
        "columns": step.counts.map(|_| by_name(&step.columns)),
    })
}

fn by_name(columns: &[ColumnChanges]) -> Value {
    columns.iter().map(|column| (column.name.as_str(), column.rows)).collect()
}
