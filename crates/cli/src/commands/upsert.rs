//! `prodelta upsert`

use std::path::PathBuf;

use prodelta::{Clause, DataType, Field, Result, Schema};
use prodelta_input::{Input, Target};

use crate::arguments;
use crate::commit::{Commit, Tally, recorded};
use crate::exit::Exit;
use crate::global::Global;

const TALLIES: &[Tally] = &[
    ("numTargetRowsUpdated", "row", "updated"),
    ("numTargetRowsInserted", "row", "inserted"),
    ("numTargetRowsDeleted", "row", "deleted"),
];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("match").required(true).args(["key", "on"]))]
pub(crate) struct Upsert {
    /// A path, or a file, s3, gs, az or abfss URL
    table: String,

    /// Parquet, CSV, TSV, JSON Lines or Arrow files, perhaps in gzip or zstd; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Match rows by these columns; _row_id writes the rows of `scan --row-ids` back
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    key: Vec<String>,

    /// Match rows by this predicate, in which the table is t and FILE is s
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    on: Option<String>,

    /// In matched rows, give a column this value rather than FILE's; may be repeated
    #[arg(long, value_name = "A = SQL", value_parser = arguments::assignment)]
    set: Vec<(String, String)>,

    /// Leave out the rows of FILE that match none of the table's
    #[arg(long)]
    no_insert: bool,

    /// Delete the rows of the table that match none of FILE's
    #[arg(long)]
    delete_missing: bool,

    /// Add the columns that the table lacks
    #[arg(long)]
    merge_schema: bool,

    #[command(flatten)]
    commit: Commit,

    #[command(flatten)]
    input: Input,
}

impl Upsert {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let table = self.commit.on.table(global, &self.table)?;
        let known = table.snapshot().await?.schema().clone();
        let mut columns = known.clone();
        let of_scan = ["_row_id", "_row_commit_version"];
        columns.fields.extend(of_scan.map(|name| Field::new(name, DataType::Long)));
        let target = Target {
            columns,
            merges_schemas: self.merge_schema,
            replaces_rows: self.delete_missing,
        };
        let source = global.read(&self.input, &self.files, target).await?;
        let given = Schema::from_arrow(&source.schema())?;
        for name in &self.key {
            given
                .require(name)
                .map_err(|error| error.prefixed("the input lacks a part of the key"))?;
        }
        let unused = given.fields.iter().find(|field| known.field(&field.name).is_none());
        let unfilled = known.fields.iter().find(|field| given.field(&field.name).is_none());
        let mismatch = unused.zip(unfilled).filter(|_| self.on.is_some() && !self.merge_schema);

        let mut merge = match self.on {
            Some(on) => table.merge(source, on),
            None => table.merge_on_key(source, self.key),
        };
        let set = |clause: Clause, (column, value)| clause.set(column, value);
        merge = merge.when_matched(self.set.into_iter().fold(Clause::update_all(), set));
        if !self.no_insert {
            merge = merge.when_not_matched(Clause::insert_all());
        }
        if self.delete_missing {
            merge = merge.when_not_matched_by_source(Clause::delete());
        }
        if self.merge_schema {
            merge = merge.merge_schema();
        }
        let mut outcome = recorded!(self.commit, merge).await?;
        let has_inserted =
            outcome.metrics.get("numTargetRowsInserted").is_some_and(|rows| *rows > 0);
        outcome.warnings.extend(mismatch.filter(|_| has_inserted).map(|(unused, unfilled)| {
            format!(
                "the inserted rows have no `{}` from the input, and its `{}` was not stored. \
                 Rename that column, or give --no-insert.",
                unfilled.name, unused.name
            )
        }));
        Ok(self.commit.report(&outcome, TALLIES))
    }
}
