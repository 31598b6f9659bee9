//! Comparing two states of a lake, table by table.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use prodelta_core::{Error, Result};
use prodelta_diff::{DiffReport, diff_in_lake, tables_to_html};
use prodelta_refs::{CommitId, Ref};
use serde_json::{Value, json};

use crate::{LakeHandle, LakeSnapshot, read};

/// The differences between two states of a lake. Await it for the report.
#[derive(Debug, Clone)]
#[must_use = "nothing is read until this is awaited"]
pub struct LakeDiff {
    lake: LakeHandle,
    from: Ref,
    to: Ref,
    keys: BTreeMap<String, Vec<String>>,
    sample: Option<usize>,
}

/// The tables that differ between two states of a lake.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LakeDiffReport {
    /// The old state, as the caller named it.
    pub from: Ref,
    /// The new state, likewise.
    pub to: Ref,
    /// By name.
    pub tables: Vec<TableDiff>,
    lake: String,
}

/// How one table differs.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TableDiff {
    /// Its name in the lake.
    pub table: String,
    /// Which of the states have it.
    pub change: TableDiffKind,
    /// Its rows and columns that differ.
    pub report: DiffReport,
}

/// What became of a table between two states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableDiffKind {
    /// Only the new state has it.
    Added,
    /// Its rows or columns differ.
    Modified,
    /// Only the old state has it.
    Dropped,
}

/// The work of `Lake::diff`.
pub fn diff(lake: &LakeHandle, from: Ref, to: Ref) -> LakeDiff {
    LakeDiff { lake: lake.clone(), from, to, keys: BTreeMap::new(), sample: None }
}

impl LakeDiff {
    /// Pairs the old and new rows of `table` by these columns. The default is as in its own diff.
    pub fn key(
        mut self,
        table: impl Into<String>,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.keys.insert(table.into(), columns.into_iter().map(Into::into).collect());
        self
    }

    /// Shows at most this many changes of each table. The default is 9.
    pub fn sample(self, rows: usize) -> Self {
        Self { sample: Some(rows), ..self }
    }

    #[tracing::instrument(name = "diff_lake", skip_all, fields(lake = %self.lake.root()))]
    async fn run(self) -> Result<LakeDiffReport> {
        let (from, to) = (read(&self.lake, self.from.clone()), read(&self.lake, self.to.clone()));
        let origins = futures::try_join!(from.origin(), to.origin())?;
        let last = self.lake.last_record().await?;
        let (old, new) =
            futures::try_join!(from.as_of(origins.0, &last), to.as_of(origins.1, &last))?;
        let names: BTreeSet<String> =
            old.tables().chain(new.tables()).map(|(name, _)| name.to_owned()).collect();
        if let Some(name) = self.keys.keys().find(|name| !names.contains(*name)) {
            return Err(Error::invalid(format!(
                "a key is given for `{name}`, and neither state has such a table"
            )));
        }
        let tables = self.lake.each(names.iter().map(|name| self.of_table(name, &old, &new))).await;
        let tables = tables.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        Ok(LakeDiffReport {
            lake: self.lake.root().to_string(),
            from: self.from,
            to: self.to,
            tables,
        })
    }

    async fn of_table(
        &self,
        name: &str,
        old: &LakeSnapshot,
        new: &LakeSnapshot,
    ) -> Result<Option<TableDiff>> {
        let (old, new) = (old.table(name).cloned(), new.table(name).cloned());
        let change = match (&old, &new) {
            (Some(old), Some(new)) if CommitId::of(old) == CommitId::of(new) => return Ok(None),
            (Some(_), Some(_)) => TableDiffKind::Modified,
            (Some(_), None) => TableDiffKind::Dropped,
            (None, _) => TableDiffKind::Added,
        };
        let mut diff = diff_in_lake(name, (old, &self.from), (new, &self.to)).timeline_steps(0);
        diff = self.keys.get(name).into_iter().fold(diff, prodelta_diff::Diff::key);
        diff = self.sample.into_iter().fold(diff, prodelta_diff::Diff::sample);
        let report =
            diff.report().await.map_err(|error| error.prefixed(format!("table `{name}`")))?;
        let differs = change != TableDiffKind::Modified || report.differs();
        Ok(differs.then(|| TableDiff { table: name.to_owned(), change, report }))
    }
}

prodelta_write::runnable!(LakeDiff => LakeDiffReport);

impl LakeDiffReport {
    /// The report as a JSON object. Each table has the fields of its own diff's report.
    pub fn to_json(&self) -> String {
        let tables = self.tables.iter().map(|TableDiff { table, change, report }| {
            let mut all = json!({"table": table, "change": change.to_string()});
            if let (Some(all), Ok(Value::Object(mut own))) =
                (all.as_object_mut(), serde_json::from_str(&report.to_json()))
            {
                own.retain(|key, _| key != "timeline");
                all.append(&mut own);
            }
            all
        });
        let report = json!({"from": self.from.to_string(), "to": self.to.to_string(), "tables": Value::from_iter(tables)});
        format!("{report:#}")
    }

    /// The report as one page that needs no other file, with a sample of each table's changes.
    pub fn to_html(&self) -> String {
        let tables = Vec::from_iter(self.tables.iter().map(|it| (it.change.name(), &it.report)));
        tables_to_html(&format!("{}: {} → {}", self.lake, self.from, self.to), &tables)
    }
}

impl TableDiffKind {
    fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Dropped => "dropped",
        }
    }
}

impl fmt::Display for TableDiffKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
