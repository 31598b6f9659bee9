//! `prodelta scan`

use std::ops::Range;

use prodelta::Result;

use crate::exit::Exit;
use crate::global::{Global, State};
use crate::output::RowOutput;
use crate::{allocator, arguments};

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

    /// Stop after N rows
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
        let huge_pages = allocator::NoHugePages::new();
        let mut scan = self.state.snapshot(global).await?.scan();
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
        self.output
            .write(huge_pages.until_long(scan.stream().await?, global.runtime()), global)
            .await?;
        Ok(Exit::Done)
    }
}
