//! `prodelta lake merge`

use std::io::Write;

use prodelta::{LakeMergeReport, MergeLake, MergeReport, Ref, Result};

use super::outcome_json;
use crate::commands::merge::{Strategy, findings};
use crate::commit::{Commit, recorded};
use crate::exit::{Exit, was_read};
use crate::global::Global;
use crate::output::Destination;
use crate::report::count;
use crate::terminal::{printable, printable_lines};
use crate::{arguments, terminal};

#[derive(clap::Args)]
pub(crate) struct Merge {
    /// A path or a URL
    lake: String,

    /// The state to merge: a branch, a tag or `main`
    source: String,

    /// The branch that gets the changes [default: main]
    #[arg(long, value_name = "BRANCH", conflicts_with = "branch")]
    into: Option<String>,

    /// Commit only if QUERY would give no row afterwards; may be repeated
    #[cfg(feature = "sql")]
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    check: Vec<String>,

    /// Pair the rows of TABLE by these columns; may be repeated [default: its prodelta.key]
    #[arg(long, value_name = "TABLE=A,B", value_parser = arguments::table_key)]
    key: Vec<(String, Vec<String>)>,

    /// What becomes of a row that both sides changed
    #[arg(long, default_value = "property")]
    strategy: Strategy,

    /// Show what would change and each conflict, run the checks, and commit nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    commit: Commit,
}

impl Merge {
    pub(super) async fn run(self, global: &Global) -> Result<Exit> {
        let merge = self.request(global)?;
        let report = if self.dry_run { merge.dry_run().await } else { merge.attempt().await }?;
        report.outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
        for (name, table) in &report.tables {
            table
                .outcome
                .warnings
                .iter()
                .for_each(|text| terminal::warn(&format!("{name}: {text}")));
        }
        let printed = match self.commit.report.json {
            true => print_json(&report).await,
            false => self.print_text(&report, global).await,
        };
        match was_read(printed) {
            // A caller that sees only a failure would take the merge for lost.
            Err(error) if report.outcome.committed => {
                terminal::warn(&format!("cannot print the report: {error}"))
            }
            printed => drop(printed?),
        }
        Ok(self.explain(&report))
    }

    fn request(&self, global: &Global) -> Result<MergeLake> {
        let lake = self.commit.on.lake(global, &self.lake)?;
        let lake = self.into.iter().try_fold(lake, |lake, name| lake.branch(name))?;
        let merge = lake.merge_branch(self.source.parse::<Ref>()?).strategy(self.strategy.into());
        let merge = self.key.iter().fold(merge, |merge, (table, key)| merge.key(table, key));
        #[cfg(feature = "sql")]
        let merge = self.check.iter().fold(merge, |merge, query| {
            merge.check(prodelta_datafusion::Session::new().runtime(global.runtime()).check(query))
        });
        Ok(recorded!(self.commit, merge))
    }

    async fn print_text(&self, report: &LakeMergeReport, global: &Global) -> Result<()> {
        let (outcome, is_stopped) = (&report.outcome, report.check().is_err());
        if outcome.committed {
            findings::say(&format!("Committed lake commit {}.", outcome.commit))?;
        } else if !is_stopped && (!self.dry_run || report.tables.is_empty()) {
            let why = if self.commit.options.txn.is_empty() || self.dry_run {
                "all of it has been merged"
            } else {
                "this --txn has been committed before"
            };
            findings::say(&format!(
                "Nothing to commit: {why}. The lake stays at commit {}.",
                outcome.commit
            ))?;
        }
        for (name, table) in &report.tables {
            if table.has_conflicts() {
                findings::say(&format!("{name}:"))?;
                findings::print_conflicts(table, self.dry_run, global).await?;
            } else if outcome.committed {
                findings::say(&format!("{name}@{}: {}.", table.outcome.version, said(table)))?;
            } else if self.dry_run {
                findings::say(&format!("{name}: {}.", said(table)))?;
            }
        }
        if self.dry_run && !is_stopped && !report.tables.is_empty() {
            findings::say("Dry run: the merge would succeed. Nothing was committed.")?;
        }
        Ok(())
    }

    /// Says on standard error why nothing was merged, if so.
    fn explain(&self, report: &LakeMergeReport) -> Exit {
        let conflicting = Vec::from_iter(report.tables.iter().filter(|(_, it)| it.has_conflicts()));
        if let Some((first, _)) = conflicting.first() {
            let tables = count(conflicting.len() as u64, "table");
            terminal::say(&format!("Error: nothing was merged: conflicts in {tables}"));
            let target = self.into.as_deref().or(self.commit.on.name()).unwrap_or("main");
            let key_of = |table: &str| {
                let given = self.key.iter().rfind(|(name, _)| name == table);
                given.map(|(_, key)| format!(" --key {}", key.join(","))).unwrap_or_default()
            };
            terminal::say(&match conflicting.iter().find(|(_, it)| it.num_conflicts > 0) {
                Some((name, _)) => format!(
                    "Hint: Choose a --strategy. Or settle each table on the branch, with `prodelta merge {}/{name} {target} --into {}{} --conflicts FILE`.",
                    self.lake.trim_end_matches('/'),
                    self.source,
                    key_of(name)
                ),
                None => format!(
                    "Hint: No strategy settles these. Undo or redo the change to `{first}` on one side, and try again."
                ),
            });
            return Exit::Conflict;
        }
        for found in &report.failed_checks {
            terminal::say(&format!("Error: nothing was merged: the check {found}"));
        }
        if report.failed_checks.is_empty() { Exit::Done } else { Exit::Failed }
    }
}

fn said(table: &MergeReport) -> String {
    Some(findings::tallies(table).join(", "))
        .filter(|it| !it.is_empty())
        .unwrap_or("no row changes".to_owned())
}

/// Each table has the report of its own merge. They come last, as their conflicts are not held.
async fn print_json(report: &LakeMergeReport) -> Result<()> {
    let (mut json, mut out, mut separator) =
        (outcome_json(&report.outcome), Destination::stdout()?, "");
    json["failed_checks"] = report.failed_checks.clone().into();
    let open = format!("{json:#}");
    write!(out, "{},\n  \"tables\": [", printable_lines(open.trim_end_matches('}').trim_end()))?;
    for (name, table) in &report.tables {
        write!(
            out,
            "{separator}\n{{\n  \"table\": {},",
            printable(&serde_json::Value::from(name.as_str()).to_string())
        )?;
        findings::write_members(table, &mut out).await?;
        separator = ",";
    }
    writeln!(out, "]\n}}")?;
    out.finish()
}
