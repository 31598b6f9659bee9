//! `prodelta convert`

use prodelta::{Result, parse_type};

use crate::arguments;
use crate::commit::{Commit, recorded};
use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Args)]
pub(crate) struct Convert {
    /// Parquet files, perhaps in folders such as day=2026-03-01: a path or a URL
    directory: String,

    /// The type of a partition column [default: int, bigint, date or string, by its values]
    #[arg(long, value_name = "COLUMN=TYPE", value_parser = arguments::key_value)]
    partition_type: Vec<(String, String)>,

    /// A property of the new table, such as delta.enableDeletionVectors=true
    #[arg(long, value_name = "KEY=VALUE", value_parser = arguments::key_value)]
    property: Vec<(String, String)>,

    #[command(flatten)]
    commit: Commit,
}

impl Convert {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let mut convert = self.commit.on.table(global, &self.directory)?.convert();
        for (column, data_type) in self.partition_type {
            convert = convert.partition_type(column, parse_type(&data_type)?);
        }
        for (key, value) in self.property {
            convert = convert.property(key, value);
        }
        let outcome = recorded!(self.commit, convert).await?;
        Ok(self.commit.report(
            &outcome,
            &[("numConvertedFiles", "file", "converted")],
            "it is a Delta table already",
        ))
    }
}
