//! `prodelta lake diff`

use std::io::Write;
use std::path::PathBuf;

use prodelta::terminal::{Align, Grid};
use prodelta::{LakeDiffReport, Ref, Result, SchemaChange};

use crate::exit::{Exit, was_read};
use crate::global::{Global, or_latest};
use crate::output::Destination;
use crate::report::{Report, grouped};
use crate::terminal::printable_lines;
use crate::{arguments, terminal};

const COLUMNS: [(&str, Align); 6] = [
    ("table", Align::Whole),
    ("change", Align::Whole),
    ("added", Align::Number),
    ("modified", Align::Number),
    ("deleted", Align::Number),
    ("schema", Align::Text),
];

#[derive(clap::Args)]
pub(crate) struct Diff {
    /// A path or a URL
    lake: String,

    /// The old state: a branch, a tag, a lake commit, a time, main~1 or `empty`
    from: String,

    /// The new state [default: the latest state of main]
    to: Option<String>,

    /// Pair the rows of TABLE by these columns; may be repeated [default: as in `diff`]
    #[arg(long, value_name = "TABLE=A,B", value_parser = arguments::table_key)]
    key: Vec<(String, Vec<String>)>,

    /// Also write the report to FILE, as one page with a sample of each table's changes
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Show at most N changes of each table on the page [default: 9]
    #[arg(long, value_name = "N", requires = "html")]
    sample: Option<usize>,

    /// Exit with 4 if a table differs
    #[arg(long)]
    exit_code: bool,

    #[command(flatten)]
    report: Report,
}

impl Diff {
    pub(super) async fn run(self, global: &Global) -> Result<Exit> {
        let diff = global
            .lake(&self.lake)?
            .diff(self.from.parse::<Ref>()?, or_latest(self.to.as_deref())?);
        let diff = self.key.iter().fold(diff, |diff, (table, key)| diff.key(table, key));
        // A page that cannot be written should fail before the work is done.
        let page = self.html.as_deref().map(Destination::file).transpose()?;
        let sample = if page.is_some() { self.sample } else { Some(0) };
        let report = sample.into_iter().fold(diff, prodelta::LakeDiff::sample).await?;
        was_read(self.print(&report))?;
        if let Some(mut page) = page {
            page.write_all(report.to_html().as_bytes())?;
            page.finish()?;
        }
        Ok(if self.exit_code && !report.tables.is_empty() { Exit::Different } else { Exit::Done })
    }

    fn print(&self, report: &LakeDiffReport) -> Result<()> {
        let mut out = Destination::stdout()?;
        if self.report.json {
            writeln!(out, "{}", printable_lines(&report.to_json()))?;
        } else if report.tables.is_empty() {
            writeln!(out, "No differences.")?;
        } else {
            let mut grid = Grid::new(COLUMNS, terminal::width());
            for table in &report.tables {
                let (rows, columns) = (table.report.counts, table.report.schema_changes.iter());
                let schema = Vec::from_iter(columns.map(described)).join(", ");
                let [added, modified, deleted] =
                    [rows.added, rows.modified, rows.deleted].map(grouped);
                grid.push(
                    &[
                        table.table.clone(),
                        table.change.to_string(),
                        added,
                        modified,
                        deleted,
                        schema,
                    ],
                    &mut out,
                )?;
            }
            grid.finish(&mut out)?;
        }
        out.finish()
    }
}

fn described(change: &SchemaChange) -> String {
    match change {
        SchemaChange::Added { column, data_type } => format!("+{column} {data_type}"),
        SchemaChange::Dropped { column, .. } => format!("-{column}"),
        SchemaChange::Renamed { column, from } => format!("{from} → {column}"),
        SchemaChange::Retyped { column, from, to } => format!("{column}: {from} → {to}"),
        other => format!("{other:?}"),
    }
}
