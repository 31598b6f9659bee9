//! `prodelta merge`, `revert` and `cherry-pick`

pub(super) mod findings;

use std::path::{Path, PathBuf};

use prodelta::{DataType, Field, MergeBranch, MergeReport, Ref, Result, RowStream, Schema, Table};
use prodelta_input::{Input, Target};

use crate::commit::{Commit, recorded};
use crate::exit::{Exit, was_read};
use crate::global::Global;
use crate::output::{RowOutput, check_is_no_input};
use crate::report::count;
use crate::{arguments, terminal};

#[derive(clap::Args)]
pub(crate) struct Merge {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// The state to merge: a branch, BRANCH@7, a tag or `main`
    source: String,

    /// Compare from this state [default: the newest one that both sides contain]
    #[arg(long, value_name = "REF")]
    base: Option<String>,

    #[command(flatten)]
    options: MergeOptions,
}

#[derive(clap::Args)]
pub(crate) struct Revert {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// The commit to undo: a version, ~1 for the last but one, or any other REF
    version: String,

    #[command(flatten)]
    options: PickOptions,
}

#[derive(clap::Args)]
pub(crate) struct CherryPick {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    /// The commit to apply: BRANCH@7, or a branch for its last commit
    #[arg(value_name = "REF")]
    source: String,

    #[command(flatten)]
    options: PickOptions,
}

#[derive(clap::Args)]
struct PickOptions {
    /// Know rows by all their values, whatever key the table has
    #[arg(long, conflicts_with = "key")]
    whole_rows: bool,

    #[command(flatten)]
    merge: MergeOptions,
}

#[derive(clap::Args)]
struct MergeOptions {
    /// The branch that gets the changes [default: main]
    #[arg(long, value_name = "BRANCH", conflicts_with = "branch")]
    into: Option<String>,

    /// Pair rows by these columns, if both sides changed rows [default: prodelta.key]
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = arguments::column)]
    key: Vec<String>,

    /// What becomes of a row that both sides changed
    #[arg(long, default_value = "property")]
    strategy: Strategy,

    /// Show what would change and each conflict, and commit nothing
    #[arg(long)]
    dry_run: bool,

    /// Write the conflicts to FILE, with the base's, the source's and the target's row of each
    #[arg(long, value_name = "FILE")]
    conflicts: Option<PathBuf>,

    /// Settle conflicts with the rows of FILE, one for each; true in _deleted deletes the key
    #[arg(long, value_name = "FILE")]
    resolutions: Option<PathBuf>,

    /// Write every change to the target's rows to FILE
    #[arg(long, value_name = "FILE", requires = "dry_run")]
    changes: Option<PathBuf>,

    #[command(flatten)]
    commit: Commit,

    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Strategy {
    /// Combine edits to different columns, and stop at the conflicts that are left
    Property,
    /// Combine, and take a conflicting row whole from the source
    Source,
    /// Combine, and take a conflicting row whole from the target
    Target,
    /// Combine, and take a conflicting row whole from the side that changed it last
    Latest,
    /// Combine nothing
    Manual,
}

impl Merge {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let (table, source) =
            (self.options.target(global, &self.table)?, self.source.parse::<Ref>()?);
        let base = self.base.as_deref().map(str::parse::<Ref>).transpose()?;
        let merge = base.into_iter().fold(table.merge_branch(source.clone()), MergeBranch::base);
        let wording = Wording { done: "merged", idle: "all of it has been merged" };
        self.options.run(merge, (&table, source), wording, global).await
    }
}

impl Revert {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let wording = Wording { done: "reverted", idle: "there is no change left to undo" };
        self.options.run(&self.table, &self.version, Table::revert, wording, global).await
    }
}

impl CherryPick {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let wording = Wording { done: "picked", idle: "the commit would change nothing here" };
        self.options.run(&self.table, &self.source, Table::cherry_pick, wording, global).await
    }
}

/// How a command speaks of itself.
#[derive(Clone, Copy)]
struct Wording {
    done: &'static str,
    /// Why it may have nothing to commit.
    idle: &'static str,
}

impl PickOptions {
    async fn run(
        &self,
        table: &str,
        commit: &str,
        start: fn(&Table, Ref) -> MergeBranch,
        wording: Wording,
        global: &Global,
    ) -> Result<Exit> {
        let (table, commit) = (self.merge.target(global, table)?, commit.parse::<Ref>()?);
        let merge = start(&table, commit.clone());
        let merge = if self.whole_rows { merge.whole_rows() } else { merge };
        self.merge.run(merge, (&table, commit), wording, global).await
    }
}

impl MergeOptions {
    fn target(&self, global: &Global, location: &str) -> Result<Table> {
        let table = self.commit.on.table(global, location)?;
        self.into.iter().try_fold(table, |table, name| table.branch(name))
    }

    /// Runs `merge`, which takes changes from `source` into `table`.
    async fn run(
        &self,
        mut merge: MergeBranch,
        (table, source): (&Table, Ref),
        wording: Wording,
        global: &Global,
    ) -> Result<Exit> {
        check_is_no_input(self.conflicts.iter().chain(&self.changes), self.resolutions.as_slice())?;
        if let Some(file) = &self.resolutions {
            let target = resolution_columns(table, source).await?;
            merge = merge
                .resolutions(global.read(&self.input, std::slice::from_ref(file), target).await?);
        }
        let merge = recorded!(self.commit, merge.key(&self.key).strategy(self.strategy.into()));
        let report = if self.dry_run { merge.dry_run().await } else { merge.attempt().await }?;
        if !self.dry_run && !report.has_conflicts() {
            let (json, said) = (findings::summary(&report), findings::tallies(&report));
            let idle = self.commit.options.why_idle(&report.outcome, wording.idle);
            return Ok(self.commit.report.outcome_as(&report.outcome, &json, &said, idle));
        }
        report.outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
        save(report.conflict_rows(), self.conflicts.as_deref(), global).await?;
        save(report.changes(), self.changes.as_deref(), global).await?;
        was_read(match self.commit.report.json {
            true => findings::print_json(&report).await,
            false => findings::print_text(&report, self.dry_run, global).await,
        })?;
        if !report.has_conflicts() {
            return Ok(Exit::Done);
        }
        self.explain(&report, wording);
        Ok(Exit::Conflict)
    }

    fn explain(&self, report: &MergeReport, Wording { done, .. }: Wording) {
        let (what, hint) = match (report.num_conflicts, &self.conflicts) {
            (0, _) => (
                "the two sides' columns or properties conflict".to_owned(),
                "No strategy settles these. Undo or redo the change on one side, and try again."
                    .to_owned(),
            ),
            (rows, file) => {
                let edit = file.as_ref().map_or_else(
                    || "write the conflicts out with --conflicts FILE".to_owned(),
                    |file| format!("open `{}`", file.display()),
                );
                let hint = format!(
                    "Choose a --strategy. Or {edit}, keep one row of each key, and give the file \
                     back with --resolutions."
                );
                (format!("{} in conflict", count(rows, "row")), hint)
            }
        };
        terminal::say(&format!("Error: nothing was {done}: {what}"));
        terminal::say(&format!("Hint: {hint}"));
    }
}

impl From<Strategy> for prodelta::Strategy {
    fn from(strategy: Strategy) -> Self {
        match strategy {
            Strategy::Property => Self::Property,
            Strategy::Source => Self::Source,
            Strategy::Target => Self::Target,
            Strategy::Latest => Self::Latest,
            Strategy::Manual => Self::Manual,
        }
    }
}

/// The types to parse a text file to. Either side may have added or widened a column.
async fn resolution_columns(table: &Table, source: Ref) -> Result<Target> {
    let mut columns = table.snapshot().await?.schema().clone();
    for theirs in &table.at(source).await?.schema().fields {
        match columns.fields.iter_mut().find(|ours| ours.name == theirs.name) {
            Some(ours) if ours.data_type.widens_to(&theirs.data_type) => ours.clone_from(theirs),
            Some(_) => {}
            None => columns.fields.push(theirs.clone()),
        }
    }
    // A side that has no row is written with nulls.
    columns.fields.iter_mut().for_each(|field| field.nullable = true);
    columns.fields.push(Field::new("_deleted", DataType::Boolean));
    Ok(Target { columns, ..Target::default() })
}

async fn save(rows: Option<RowStream>, file: Option<&Path>, global: &Global) -> Result<()> {
    match (rows, file) {
        (Some(rows), Some(file)) => {
            let columns = Schema::from_arrow(&rows.schema())?.check_unique_names();
            columns
                .map_err(|error| error.prefixed("a column is named like one that the file adds"))?;
            RowOutput { format: None, output: Some(file.to_owned()) }.write(rows, global).await
        }
        (None, Some(file)) => {
            terminal::warn(&format!(
                "no rows were compared, so `{}` is not written",
                file.display()
            ));
            Ok(())
        }
        (_, None) => Ok(()),
    }
}
