//! `prodelta scan`

use std::ops::Range;

use prodelta::Result;

use crate::exit::Exit;
use crate::global::{Global, State};
use crate::output::RowOutput;
use crate::report::count;
use crate::{arguments, terminal};

#[derive(clap::Args)]
pub(crate) struct Scan {
    #[command(flatten)]
    state: State,

    /// Read only these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    columns: Option<Vec<String>>,

    /// Keep the rows for which this Spark SQL predicate is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Stop after N rows [default: all, but one screen on a terminal]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Add the columns _row_id and _row_commit_version
    #[arg(long)]
    row_ids: bool,

    /// Keep the rows whose ID is at least A and below B; may be repeated
    #[arg(long, value_name = "A..B", value_parser = arguments::range)]
    row_id_range: Vec<Range<i64>>,

    #[command(flatten)]
    output: RowOutput,
}

impl Scan {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let state = self.state.snapshot(global).await?;
        let (mut scan, is_whole) =
            (state.scan(), self.filter.is_none() && self.row_id_range.is_empty());
        if let Some(columns) = self.columns {
            scan = scan.columns(columns);
        }
        if let Some(filter) = self.filter {
            scan = scan.filter(filter);
        }
        if let Some(limit) = self.limit {
            scan = scan.limit(limit);
        }
        if self.row_ids {
            scan = scan.row_ids();
        }
        scan = self.row_id_range.into_iter().fold(scan, prodelta::Scan::row_id_range);
        if self.limit.is_some() || !self.output.is_for_a_glance() {
            self.output.write(scan.stream().await?, global).await?;
        } else {
            let known = if is_whole { state.summary().await?.num_rows } else { None };
            first_screen(scan, known, &self.output, global).await?;
        }
        Ok(Exit::Done)
    }
}

/// Shows the rows that fit the terminal, and how many there are, which the log may have `known`.
async fn first_screen(
    scan: prodelta::Scan,
    known: Option<u64>,
    output: &RowOutput,
    global: &Global,
) -> Result<()> {
    /// For the header, the footer and the prompts.
    const OTHER_LINES: usize = 6;
    let shown = terminal::size().1.saturating_sub(OTHER_LINES).max(5);
    let rows = scan.clone().limit(shown).stream().await?;
    let mut writer = output.open(rows.schema(), global)?;
    writer.write(rows).await?;
    let total = match known {
        Some(total) => total,
        None => scan.columns([""; 0]).stream().await?.count_rows().await?,
    };
    if total > shown as u64 {
        writer.set_footer(format!("{shown} of {}; --format table shows all", count(total, "row")));
    }
    writer.finish()
}
