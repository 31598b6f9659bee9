//! `prodelta blame`

use arrow::array::Array;
use futures::TryStreamExt;
use prodelta::Result;

use crate::exit::Exit;
use crate::global::{Global, State};
use crate::output::RowOutput;
use crate::report::count;
use crate::{arguments, terminal};

#[derive(clap::Args)]
pub(crate) struct Blame {
    #[command(flatten)]
    state: State,

    /// The columns that identify a row [default: prodelta.key]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    key: Option<Vec<String>>,

    /// Show only the key and these columns. With a key, changes to the others do not count
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    columns: Option<Vec<String>>,

    /// Keep the rows for which this Spark SQL predicate is true
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Date each value on its own, in a row for each key and column
    #[arg(long)]
    per_column: bool,

    #[command(flatten)]
    output: RowOutput,
}

impl Blame {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let (table, state) = self.state.table_and_state(global)?;
        let mut blame = self.key.iter().fold(table.blame().at(state), prodelta::Blame::key);
        blame = self.columns.iter().fold(blame, prodelta::Blame::columns);
        blame = self.filter.into_iter().fold(blame, prodelta::Blame::filter);
        let rows = if self.per_column { blame.per_column() } else { blame }.stream().await?;

        let (mut writer, mut undated) = (self.output.open(rows.schema(), global)?, 0);
        let counted = rows.inspect_ok(|batch| {
            let bounds = batch.columns().last();
            undated += bounds.map_or(0, |bounds| bounds.len() - bounds.null_count()) as u64;
        });
        writer.write(counted).await?;
        writer.finish()?;
        if undated > 0 {
            terminal::warn(&format!(
                "the last change of {} lies in history that was vacuumed or cannot be compared. \
                 It is no later than version `_unchanged_since`.",
                count(undated, "row")
            ));
        }
        Ok(Exit::Done)
    }
}
