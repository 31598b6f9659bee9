//! Showing what a merge found. Conflicts are printed as they are read, as there may be any number.

use std::io::Write;

use arrow::array::{RecordBatch, StructArray};
use futures::TryStreamExt;
use prodelta::connector::Cells;
use prodelta::{Conflict, MergeReport, Result, RowStream};
use serde_json::{Value, json};

use crate::commit::outcome_json;
use crate::global::Global;
use crate::output::{Destination, Format, RowOutput};
use crate::report::{count, grouped};
use crate::terminal::{printable, printable_lines};

/// A dry run shows this many rows of its changes.
const SAMPLE_ROWS: usize = 10;

/// The JSON report, with no conflicts in its list.
pub(super) fn summary(report: &MergeReport) -> Value {
    let mut json = outcome_json(&report.outcome);
    let schema_conflicts = report.schema_conflicts.iter();
    let schema_conflicts =
        schema_conflicts.map(|c| json!({"column": c.column, "reason": c.reason}));
    json["base"] = report.base.as_ref().map(ToString::to_string).into();
    json["rows"] = (report.counts)
        .map(
            |rows| json!({"added": rows.added, "modified": rows.modified, "deleted": rows.deleted}),
        )
        .into();
    json["resolved"] = report.num_resolved.into();
    json["schema_changes"] = report.schema_changes.clone().into();
    json["schema_conflicts"] = schema_conflicts.collect();
    json["conflicts"] = json!([]);
    json
}

/// What changes, as parts of a sentence.
pub(crate) fn tallies(report: &MergeReport) -> Vec<String> {
    let Some(rows) = report.counts else {
        let is_whole = report
            .schema_changes
            .iter()
            .any(|it| ["table created", "table dropped"].contains(&it.as_str()));
        let how = (!is_whole).then(|| "fast-forward".to_owned());
        return how.into_iter().chain(report.schema_changes.clone()).collect();
    };
    let counts = [
        (rows.added, "row", "added"),
        (rows.modified, "row", "modified"),
        (rows.deleted, "row", "deleted"),
        (report.num_resolved, "conflict", "settled"),
    ];
    let counts = counts.into_iter().filter(|(number, ..)| *number > 0);
    let said = counts.map(|(number, noun, verb)| format!("{} {verb}", count(number, noun)));
    said.chain(report.schema_changes.iter().cloned()).collect()
}

pub(super) async fn print_json(report: &MergeReport) -> Result<()> {
    let mut out = Destination::stdout()?;
    write!(out, "{{")?;
    write_members(report, &mut out).await?;
    out.finish()
}

/// Writes the JSON report into an object that is open, and closes that.
pub(crate) async fn write_members(report: &MergeReport, out: &mut Destination) -> Result<()> {
    // The list of conflicts is last, and is left open.
    let (summary, mut separator) = (format!("{:#}", summary(report)), "");
    write!(out, "{}", printable_lines(summary[1..].trim_end_matches([']', '\n', '}'])))?;
    let mut conflicts = report.conflicts();
    while let Some(conflict) = conflicts.try_next().await? {
        write!(out, "{separator}\n    {}", printable(&conflict_json(&conflict)?))?;
        separator = ",";
    }
    Ok(writeln!(out, "\n  ]\n}}")?)
}

fn conflict_json(conflict: &Conflict) -> Result<String> {
    let row = |row: Option<RecordBatch>| -> Result<String> {
        let Some(row) = row else { return Ok("null".to_owned()) };
        let mut text = Vec::new();
        Cells::of_struct(&StructArray::from(row))?.write_json(0, &mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    };
    Ok(format!(
        r#"{{"key":{},"columns":{},"base":{},"source":{},"target":{}}}"#,
        row(Some(conflict.key()))?,
        Value::from(conflict.columns()),
        row(conflict.base())?,
        row(conflict.source())?,
        row(conflict.target())?,
    ))
}

/// A dry run shows a sample of the changes and every conflict. A failed merge shows the first few.
pub(super) async fn print_text(report: &MergeReport, dry_run: bool, global: &Global) -> Result<()> {
    if dry_run && report.schema_conflicts.is_empty() {
        say(&match (&report.base, tallies(report).join(", ")) {
            (None, _) if report.schema_changes.is_empty() => "Nothing to merge.".to_owned(),
            (None, said) => format!("The sides share no state: {said}."),
            (Some(base), said) if said.is_empty() => format!("Since {base}: no change to take."),
            (Some(base), said) => format!("Since {base}: {said}."),
        })?;
        let changed = report.counts.map_or(0, |rows| rows.added + 2 * rows.modified + rows.deleted);
        show(report.changes(), changed, SAMPLE_ROWS, "--changes FILE", global).await?;
    }
    print_conflicts(report, dry_run, global).await
}

pub(crate) async fn print_conflicts(
    report: &MergeReport,
    dry_run: bool,
    global: &Global,
) -> Result<()> {
    for conflict in &report.schema_conflicts {
        say(&format!("Conflict: {}.", conflict.reason))?;
    }
    if report.num_conflicts > 0 {
        say(&format!("{}:", count(report.num_conflicts, "conflict")))?;
        let most = if dry_run { usize::MAX } else { 3 * SAMPLE_ROWS };
        show(report.conflict_rows(), 3 * report.num_conflicts, most, "--dry-run", global).await?;
    }
    Ok(())
}

/// Prints at most `most` of `total` rows, and names the `option` that gives them all.
async fn show(
    rows: Option<RowStream>,
    total: u64,
    most: usize,
    option: &str,
    global: &Global,
) -> Result<()> {
    let Some(rows) = rows.filter(|_| total > 0) else { return Ok(()) };
    RowOutput { format: Some(Format::Table), output: None }.write(rows.limit(most), global).await?;
    match total.saturating_sub(most as u64) {
        0 => Ok(()),
        more => say(&format!("... and {} more; {option} gives all.", grouped(more))),
    }
}

pub(crate) fn say(line: &str) -> Result<()> {
    Ok(crate::progress::make_way(|| writeln!(std::io::stdout(), "{}", printable(line)))?)
}
