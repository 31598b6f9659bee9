//! `prodelta diff`, and the options that `compare` shares with it

use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use arrow::array::StructArray;
use futures::TryStreamExt;
use prodelta::connector::Cells;
use prodelta::{DiffReport, DiffRows, Error, Ref, Result, Table, TextStyle};

use crate::arguments;
use crate::exit::{Exit, was_read};
use crate::global::{Global, OnBranch, or_latest};
use crate::output::{Destination, RowOutput, check_is_no_input};
use crate::terminal::{self, printable_lines};

#[derive(clap::Args)]
pub(crate) struct Diff {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// The old state: a version, a time, a branch, a tag or `empty` [default: before the last commit]
    from: Option<String>,

    /// The new state, which may be the earlier one [default: the latest version]
    to: Option<String>,

    #[command(flatten)]
    on: OnBranch,

    /// Divide the timeline into at most N steps, each a diff of its own [default: 12]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,

    #[command(flatten)]
    options: DiffOptions,
}

// What to compare, and how to show the differences.
#[derive(clap::Args)]
pub(super) struct DiffOptions {
    /// Pair rows by these columns [default: prodelta.key, else row IDs, else whole rows]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    key: Option<Vec<String>>,

    /// Compare only these columns, the key and the filter's
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Option<Vec<String>>,

    /// Neither compare nor show these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    ignore: Vec<String>,

    /// Count numbers as equal that differ by at most X, in one column or in all; may be repeated
    #[arg(long, value_name = "[COLUMN=]X", value_parser = arguments::tolerance)]
    tolerance: Vec<(Option<String>, f64)>,

    /// Likewise, by at most X times the larger number. The two tolerances add up
    #[arg(long, value_name = "[COLUMN=]X", value_parser = arguments::tolerance)]
    relative_tolerance: Vec<(Option<String>, f64)>,

    /// Keep the rows for which this Spark SQL predicate is true, before or after
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Report only counts, and no rows
    #[arg(long, conflicts_with_all = ["format", "output", "sample"])]
    stat: bool,

    /// Show at most N changes in the report [default: 9]
    #[arg(long, value_name = "N")]
    sample: Option<usize>,

    /// Print one JSON value
    #[arg(long, conflicts_with_all = ["format", "output"])]
    json: bool,

    /// Also write the report to FILE, as a page that needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Exit with 4 if a row or a column differs
    #[arg(long)]
    exit_code: bool,

    #[command(flatten)]
    rows: RowOutput,
}

impl Diff {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let table = self.on.table(global, &self.table)?;
        let (from, to) = match &self.from {
            Some(from) if Path::new(from).exists() && !is_state(from, &table).await => {
                return Err(Error::invalid(format!(
                    "`{from}` is a path, and no state of the table"
                ))
                .with_hint("For two tables, or a table and a file, use `prodelta compare`."));
            }
            Some(from) => (from.parse()?, or_latest(self.to.as_deref())?),
            None => {
                let last = table.snapshot().await?.version();
                (last.checked_sub(1).map_or(Ref::empty(), Ref::version), Ref::version(last))
            }
        };
        let diff =
            self.steps.into_iter().fold(table.diff(from, to), prodelta::Diff::timeline_steps);
        self.options.show(diff, global).await
    }
}

async fn is_state(text: &str, table: &Table) -> bool {
    async { table.pin(text.parse::<Ref>()?).await }.await.is_ok()
}

impl DiffOptions {
    pub(super) async fn show(&self, diff: prodelta::Diff, global: &Global) -> Result<Exit> {
        let diff = self.applied_to(diff);
        // A page that cannot be written should fail before the work is done.
        let page = self.html.as_deref().map(Destination::file).transpose()?;
        let report = if self.rows.format.is_some() || self.rows.output.is_some() {
            let mut rows = diff.start().await?;
            let is_whole = was_read(self.write_rows(&mut rows, global).await)?;
            if page.is_none() && (is_whole || !self.exit_code || rows.differs_so_far()) {
                return Ok(self.exit(rows.differs_so_far()));
            }
            rows.report().await?
        } else if self.json && !self.stat {
            let (mut rows, mut out) = (diff.start().await?, Destination::stdout()?);
            let is_read = was_read(write_changes(&mut rows, &mut out).await)?;
            if !is_read && page.is_none() && (!self.exit_code || rows.differs_so_far()) {
                return Ok(self.exit(rows.differs_so_far()));
            }
            let report = rows.report().await?;
            // The object is open already.
            let json = report.to_json();
            print(&printable_lines(&format!("{}\n", json.trim_start_matches('{'))), out)?;
            report
        } else {
            let report = diff.report().await?;
            print(&self.text_of(&report), Destination::stdout()?)?;
            report
        };
        if let Some(mut page) = page {
            page.write_all(report.to_html().as_bytes())?;
            page.finish()?;
        }
        Ok(self.exit(report.differs()))
    }

    /// Fails if an output would take the place of one of the `inputs`.
    pub(super) fn check_spares(&self, inputs: &[PathBuf]) -> Result<()> {
        check_is_no_input(self.rows.output.iter().chain(&self.html), inputs)
    }

    fn applied_to(&self, mut diff: prodelta::Diff) -> prodelta::Diff {
        diff = self.key.iter().fold(diff, prodelta::Diff::key);
        diff = self.columns.iter().fold(diff, prodelta::Diff::columns);
        diff = self.filter.iter().cloned().fold(diff, prodelta::Diff::filter);
        for (column, amount) in &self.tolerance {
            diff = match column {
                Some(column) => diff.column_tolerance(column, *amount),
                None => diff.tolerance(*amount),
            };
        }
        for (column, share) in &self.relative_tolerance {
            diff = match column {
                Some(column) => diff.column_relative_tolerance(column, *share),
                None => diff.relative_tolerance(*share),
            };
        }
        let sample = if self.stat { Some(0) } else { self.sample };
        sample.into_iter().fold(diff.ignore(&self.ignore), prodelta::Diff::sample)
    }

    async fn write_rows(&self, rows: &mut DiffRows, global: &Global) -> Result<()> {
        let mut writer = self.rows.open(rows.schema(), global)?;
        writer.write(rows).await?;
        writer.finish()
    }

    fn text_of(&self, report: &DiffReport) -> String {
        const WIDTH_IN_A_PIPE: usize = 100;
        if self.json {
            return printable_lines(&format!("{}\n", report.to_json())).into_owned();
        }
        let setting = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let width = setting("COLUMNS").and_then(|columns| columns.parse().ok());
        let width = width.or_else(terminal::width).unwrap_or(WIDTH_IN_A_PIPE);
        let is_forced = setting("CLICOLOR_FORCE").is_some_and(|value| value != "0");
        let is_able = io::stdout().is_terminal() && setting("TERM").as_deref() != Some("dumb");
        let color = setting("NO_COLOR").is_none() && (is_able || is_forced);
        report.to_text(TextStyle::new(width).color(color))
    }

    fn exit(&self, differs: bool) -> Exit {
        if self.exit_code && differs { Exit::Different } else { Exit::Done }
    }
}

/// Opens the JSON object with its member "changes", which goes first so that it need not be held.
async fn write_changes(rows: &mut DiffRows, out: &mut Destination) -> Result<()> {
    let mut separator = "";
    write!(out, "{{\n  \"changes\": [")?;
    while let Some(batch) = rows.try_next().await? {
        let (count, changes, mut text) = (batch.num_rows(), StructArray::from(batch), Vec::new());
        let cells = Cells::of_struct(&changes)?;
        for row in 0..count {
            write!(text, "{separator}\n    ")?;
            cells.write_json(row, &mut text)?;
            separator = ",";
        }
        out.write_all(printable_lines(&String::from_utf8_lossy(&text)).as_bytes())?;
    }
    Ok(write!(out, "\n  ],")?)
}

fn print(text: &str, mut out: Destination) -> Result<()> {
    let written = out.write_all(text.as_bytes()).map_err(Into::into);
    was_read(written.and_then(|()| out.finish())).map(drop)
}
