//! `prodelta write`

use std::path::PathBuf;

use prodelta::{Error, Outcome, Result, RowStream, Table, WriteMode};
use prodelta_input::{Input, Target};

use crate::commit::{Commit, Tally, recorded};
use crate::exit::Exit;
use crate::global::{Global, check_is_no_file};
use crate::new_table::{NewTable, creating};
use crate::rejects::{self, RejectsOption, SetAside};

const TALLIES: &[Tally] = &[
    ("numOutputRows", "row", "written"),
    ("numFiles", "file", "added"),
    (rejects::METRIC, "row", "set aside"),
];

#[derive(clap::Args)]
pub(crate) struct Write {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE. A missing table is created
    table: String,

    /// Parquet, CSV, TSV, JSON, Arrow or .xlsx files, perhaps in gzip or zstd; a folder or a pattern; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// What happens to the rows that the table has [default: append]
    #[arg(long)]
    mode: Option<Mode>,

    /// Overwrite only the rows that match this predicate, which every new row must match
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    replace_where: Option<String>,

    /// Add the columns that the table lacks
    #[arg(long)]
    merge_schema: bool,

    /// With --mode overwrite, give the table the columns of the files
    #[arg(long, conflicts_with_all = ["merge_schema", "replace_where"], requires = "mode")]
    overwrite_schema: bool,

    #[command(flatten)]
    rejects: RejectsOption,

    #[command(flatten)]
    new_table: NewTable,

    #[command(flatten)]
    commit: Commit,

    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Mode {
    /// They stay
    Append,
    /// They are replaced
    Overwrite,
    /// They are replaced in the partitions that the files have rows for
    OverwritePartitions,
    /// There must be no table yet
    Create,
}

impl Write {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        prodelta_allocator::return_memory_early();
        let mode = self.write_mode()?;
        check_is_no_file(&self.table)?;
        let files = self.input.files(&self.files)?;
        let set_aside = self.rejects.open(&files)?;
        let table = self.commit.on.table_with(global, &self.table, set_aside.table_options())?;
        let keeps_columns = !self.overwrite_schema && mode != WriteMode::Create;
        let state = if keeps_columns { table.snapshot_if_exists().await? } else { None };
        let columns = state.map(|state| state.schema().clone()).unwrap_or_default();
        // An empty file by itself overwrites no partition.
        let replaces_rows = mode == WriteMode::Overwrite
            || (mode == WriteMode::OverwritePartitions && files.len() > 1);
        let target = Target {
            columns,
            merges_schemas: self.merge_schema,
            replaces_rows,
            unstored_columns: Vec::new(),
            rejects: set_aside.for_input(),
        };
        let write = async |rows| self.write(&table, rows, mode, &set_aside).await;
        let result = global.feed(&self.input, &files, target, write).await;
        Ok(self.commit.report(
            &set_aside.conclude(result, &self.commit)?,
            TALLIES,
            "the input has no rows",
        ))
    }

    async fn write(
        &self,
        table: &Table,
        rows: RowStream,
        mode: WriteMode,
        set_aside: &SetAside,
    ) -> Result<Outcome> {
        let mut write = table.write(rows).mode(mode);
        if let Some(predicate) = self.replace_where.clone() {
            write = write.replace_where(predicate);
        }
        if self.merge_schema {
            write = write.merge_schema();
        }
        if self.overwrite_schema {
            write = write.overwrite_schema();
        }
        if let Some(take) = set_aside.for_library() {
            write = write.rejects(take);
        }
        recorded!(self.commit, creating!(self.new_table.clone(), write)).await
    }

    fn write_mode(&self) -> Result<WriteMode> {
        let needs_overwrite = [
            ("--replace-where", self.replace_where.is_some()),
            ("--overwrite-schema", self.overwrite_schema),
        ];
        match (self.mode, needs_overwrite.iter().find(|(_, is_given)| *is_given)) {
            (Some(Mode::Overwrite), _) | (None, Some(_)) => Ok(WriteMode::Overwrite),
            (_, Some((flag, _))) => {
                Err(Error::invalid(format!("{flag} goes only with --mode overwrite")))
            }
            (None | Some(Mode::Append), None) => Ok(WriteMode::Append),
            (Some(Mode::OverwritePartitions), None) => Ok(WriteMode::OverwritePartitions),
            (Some(Mode::Create), None) => Ok(WriteMode::Create),
        }
    }
}
