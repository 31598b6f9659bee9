//! `prodelta upsert`

use std::path::PathBuf;

use futures::StreamExt;
use prodelta::connector::{ahead, find_name};
use prodelta::{Clause, DataType, Field, Merge, Outcome, Result, RowStream, Schema, Table};
use prodelta_input::{Input, Target};

use crate::arguments;
use crate::commit::{Commit, DryRun, Tally, recorded};
use crate::exit::Exit;
use crate::global::{Global, check_is_no_file};
use crate::new_table::{NewTable, creating};
use crate::rejects::{self, RejectsOption, SetAside};

const TALLIES: &[Tally] = &[
    ("numTargetRowsUpdated", "row", "updated"),
    ("numTargetRowsInserted", "row", "inserted"),
    ("numTargetRowsDeleted", "row", "deleted"),
    (rejects::METRIC, "row", "set aside"),
];

#[derive(clap::Args)]
#[command(mut_arg("dry_run", |dry_run| dry_run.conflicts_with("rejects")))]
pub(crate) struct Upsert {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE. A missing table is created
    table: String,

    /// Parquet, CSV, TSV, JSON, Arrow or .xlsx files, perhaps in gzip or zstd; a folder or a pattern; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Match rows by these columns; _row_id writes the rows of `scan --row-ids` back [default: prodelta.key]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    key: Vec<String>,

    /// Match rows by this predicate, in which the table is t and FILE is s
    #[arg(long, value_name = "SQL", allow_hyphen_values = true, conflicts_with_all = ["key", "sequence", "delete_where"])]
    on: Option<String>,

    /// For each key, keep the row with the greatest value in COLUMN, of FILE or of the table
    #[arg(long, value_name = "COLUMN", value_parser = arguments::column)]
    sequence: Option<String>,

    /// A row of FILE for which this predicate is true deletes its key
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    delete_where: Option<String>,

    /// Do not store these columns of FILE
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    except: Vec<String>,

    /// Keep every version of a row, with the sequence values between which it held in these columns [default: prodelta.validity]
    #[arg(long, value_name = "FROM,TO", value_parser = arguments::two_columns, requires = "sequence")]
    validity: Option<(String, String)>,

    /// In matched rows, give a column this value rather than FILE's; may be repeated
    #[arg(long, value_name = "A = SQL", value_parser = arguments::assignment)]
    set: Vec<(String, String)>,

    /// Leave out the rows of FILE that match none of the table's
    #[arg(long)]
    no_insert: bool,

    /// Delete the rows of the table that match none of FILE's
    #[arg(long, conflicts_with_all = ["rejects", "sequence"])]
    delete_missing: bool,

    /// Add the columns that the table lacks
    #[arg(long)]
    merge_schema: bool,

    #[command(flatten)]
    trial: DryRun,

    #[command(flatten)]
    rejects: RejectsOption,

    #[command(flatten)]
    new_table: NewTable,

    #[command(flatten)]
    commit: Commit,

    #[command(flatten)]
    input: Input,
}

impl Upsert {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        check_is_no_file(&self.table)?;
        let files = self.input.files(&self.files)?;
        let set_aside = self.rejects.open(&files)?;
        let table = self.commit.on.table_with(global, &self.table, set_aside.table_options())?;
        let known = self.columns_to_fill(&table).await?;
        let mut columns = known.clone();
        if !known.fields.is_empty() {
            let of_scan = ["_row_id", "_row_commit_version"];
            columns.fields.extend(of_scan.map(|name| Field::new(name, DataType::Long)));
        }
        let target = Target {
            columns,
            merges_schemas: self.merge_schema,
            replaces_rows: self.delete_missing,
            unstored_columns: self.except.clone(),
            rejects: set_aside.for_input(),
        };
        let upsert = async |source| self.upsert(&table, source, &known, &set_aside).await;
        let result = global.feed(&self.input, &files, target, upsert).await;
        let outcome = set_aside.conclude(result, &self.commit)?;
        self.trial.report(
            &self.commit,
            &outcome,
            TALLIES,
            "no row of the input is new, or matches one that it may change",
        )
    }

    async fn upsert(
        &self,
        table: &Table,
        source: RowStream,
        known: &Schema,
        set_aside: &SetAside,
    ) -> Result<Outcome> {
        let given = Schema::for_rows_of(&source.schema())?;
        for name in &self.key {
            given
                .require(name)
                .map_err(|error| error.prefixed("the input lacks a part of the key"))?;
        }
        let misnamed = self.misnamed_column(known, &given);

        // The input is decoded while the log is listed.
        const BATCHES_AHEAD: usize = 8;
        let source = RowStream::new(source.schema(), ahead(source.boxed(), BATCHES_AHEAD));
        let mut merge = self.trial.apply(self.merge(table, source), Merge::dry_run);
        if let Some(take) = set_aside.for_library() {
            merge = merge.rejects(take);
        }
        let mut outcome = recorded!(self.commit, creating!(self.new_table.clone(), merge)).await?;
        let has_inserted =
            outcome.metrics.get("numTargetRowsInserted").is_some_and(|rows| *rows > 0);
        outcome.warnings.extend(misnamed.filter(|_| has_inserted));
        Ok(outcome)
    }

    /// The table's columns that the input may have. A table that will be created has none.
    async fn columns_to_fill(&self, table: &Table) -> Result<Schema> {
        let state = match self.on.is_none() && !self.no_insert {
            true => table.snapshot_if_exists().await?,
            false => Some(table.snapshot().await?),
        };
        let Some(state) = state else { return Ok(Schema::default()) };
        let mut columns = state.schema().clone();
        if self.sequence.is_some() {
            let given = self.validity.iter().flat_map(|(from, to)| [&**from, to]);
            let validity = Vec::from_iter(given.chain(state.config().validity_names()));
            columns.fields.retain(|it| find_name(validity.iter().copied(), &it.name).is_none());
        }
        Ok(columns)
    }

    /// A warning if `--on` hides that a column of the input is named differently in the table.
    fn misnamed_column(&self, known: &Schema, given: &Schema) -> Option<String> {
        if self.on.is_none() || self.merge_schema {
            return None;
        }
        let (in_table, in_input) = (known.name_index(), given.name_index());
        let is_excepted = |name| find_name(self.except.iter().map(String::as_str), name).is_some();
        let mut unused = given.fields.iter().filter(|field| in_table.find(&field.name).is_none());
        let unused = unused.find(|field| !is_excepted(&field.name))?;
        let unfilled = known.fields.iter().find(|field| in_input.find(&field.name).is_none())?;
        Some(format!(
            "the inserted rows have no `{}` from the input, and its `{}` was not stored. \
                 Rename that column, or give --no-insert.",
            unfilled.name, unused.name
        ))
    }

    fn merge(&self, table: &Table, source: RowStream) -> Merge {
        let mut merge = match self.on.clone() {
            Some(on) => table.merge(source, on),
            None => table.merge_on_key(source, self.key.clone()),
        };
        let set = |clause: Clause, (column, value)| clause.set(column, value);
        merge = merge.when_matched(self.set.iter().cloned().fold(Clause::update_all(), set));
        if !self.no_insert {
            merge = merge.when_not_matched(Clause::insert_all());
        }
        if self.delete_missing {
            merge = merge.when_not_matched_by_source(Clause::delete());
        }
        if self.merge_schema {
            merge = merge.merge_schema();
        }
        if let Some(column) = self.sequence.clone() {
            merge = merge.sequence(column);
        }
        if let Some(predicate) = self.delete_where.clone() {
            merge = merge.delete_where(predicate);
        }
        if let Some((from, to)) = self.validity.clone() {
            merge = merge.validity(from, to);
        }
        if !self.except.is_empty() {
            merge = merge.except(self.except.clone());
        }
        merge
    }
}
