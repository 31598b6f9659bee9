//! `prodelta changes`

use std::ops::Range;

use prodelta::{ChangePlan, FileChange, Identity, PlanReport, Ref, Result};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::output::RowOutput;
use crate::report::{Report, count, grouped, size};

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.requires("plan").help("Print the plan as one JSON value")))]
pub(crate) struct Changes {
    #[command(flatten)]
    feed: Feed,

    /// Report what would be read, and open no data file
    #[arg(long, conflicts_with_all = ["format", "output"])]
    plan: bool,

    #[command(flatten)]
    report: Report,

    #[command(flatten)]
    output: RowOutput,
}

// Which changes of which table.
#[derive(clap::Args)]
pub(super) struct Feed {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    #[command(flatten)]
    on: OnBranch,

    /// The state to start from: 3 begins with commit 4 [default: empty]
    #[arg(long, value_name = "REF")]
    since: Option<String>,

    /// The state to end with [default: the latest version]
    #[arg(long, value_name = "REF")]
    until: Option<String>,

    /// Give one change for each row that differs, and not one for each commit
    #[arg(long)]
    net: bool,

    /// Pair old and new rows by these columns [default: the property prodelta.key, else row IDs]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    key: Option<Vec<String>>,

    /// Add the column _row_id
    #[arg(long)]
    row_ids: bool,

    /// Return only these columns and the key, and ignore changes to others
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    columns: Option<Vec<String>>,

    /// Keep the changes for which this Spark SQL predicate is true, before or after
    #[arg(long = "where", value_name = "SQL", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Which rows of an update to give
    #[arg(long, default_value = "both")]
    images: Images,

    /// Add the columns _commit_operation, _commit_user and _commit_message
    #[arg(long, conflicts_with = "net")]
    audit: bool,

    /// How to find the changes; all ways give the same answer
    #[arg(long, default_value = "auto")]
    algorithm: Algorithm,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Images {
    Both,
    After,
    Before,
    Keys,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Algorithm {
    Auto,
    Full,
    Files,
    Log,
}

impl Feed {
    pub(super) fn changes(self, global: &Global) -> Result<prodelta::Changes> {
        let state = |text: Option<String>, default| text.map_or(Ok(default), |text| text.parse());
        let mut changes = (self.on.table(global, &self.table)?.changes())
            .since(state(self.since, Ref::empty())?)
            .until(state(self.until, Ref::latest())?)
            .images(match self.images {
                Images::Both => prodelta::Images::Both,
                Images::After => prodelta::Images::After,
                Images::Before => prodelta::Images::Before,
                Images::Keys => prodelta::Images::Keys,
            })
            .algorithm(match self.algorithm {
                Algorithm::Auto => prodelta::Algorithm::Auto,
                Algorithm::Full => prodelta::Algorithm::Full,
                Algorithm::Files => prodelta::Algorithm::Files,
                Algorithm::Log => prodelta::Algorithm::Log,
            });
        changes = self.key.into_iter().fold(changes, prodelta::Changes::key);
        changes = self.columns.into_iter().fold(changes, prodelta::Changes::columns);
        changes = self.filter.into_iter().fold(changes, prodelta::Changes::filter);
        if self.net {
            changes = changes.net();
        }
        if self.row_ids {
            changes = changes.row_ids();
        }
        Ok(if self.audit { changes.audit() } else { changes })
    }
}

impl Changes {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let plan = self.feed.changes(global)?.plan().await?;
        if self.plan {
            let report = plan.report().await?;
            self.report.print(&json(&plan, &report), &text(&plan, &report))?;
        } else {
            self.output.write(plan.stream(), global).await?;
        }
        Ok(Exit::Done)
    }
}

fn json(plan: &ChangePlan, report: &PlanReport) -> Value {
    let files = report.files.iter().map(|file| {
        let pairs = |ranges: &Option<Vec<Range<u64>>>, first: Option<i64>| {
            let first = u64::try_from(first?).ok()?;
            let pair =
                |rows: &Range<u64>| [rows.start, rows.end].map(|at| first.saturating_add(at));
            Some(ranges.as_ref()?.iter().map(pair).collect::<Vec<_>>())
        };
        json!({
            "version": file.version,
            "path": file.path,
            "size": file.size,
            "status": status(file),
            "rows_went": pairs(&file.went, Some(0)),
            "rows_came": pairs(&file.came, Some(0)),
            "row_ids_went": pairs(&file.went, file.base_row_id),
            "row_ids_came": pairs(&file.came, file.base_row_id),
        })
    });
    let retyped = report.retyped_columns.iter().map(|column| {
        json!({"name": column.name, "from": column.from.to_string(), "to": column.to.to_string()})
    });
    let (identity, key) = identity(plan);
    json!({
        "since": plan.since(),
        "until": plan.until(),
        "identity": identity,
        "key": key,
        "algorithm": algorithm(plan),
        "bytes": plan.size(),
        "files_kept": report.files_kept,
        "retyped_columns": retyped.collect::<Value>(),
        "files": files.collect::<Value>(),
    })
}

fn text(plan: &ChangePlan, report: &PlanReport) -> Vec<String> {
    let since = plan.since().map_or("empty".to_owned(), |version| version.to_string());
    let (identity, key) = identity(plan);
    let opened = count(report.files.len() as u64, "file");
    let mut lines = vec![
        format!("Versions   {since} to {}", plan.until()),
        format!("Identity   {identity} {}", key.join(", ")).trim_end().to_owned(),
        format!("Algorithm  {}", algorithm(plan)),
        format!("To read    at most {} in {opened}", size(plan.size())),
        format!("Kept       {}", count(report.files_kept, "file")),
    ];
    lines.extend(
        report.retyped_columns.iter().map(|column| {
            format!("Retyped    {} from {} to {}", column.name, column.from, column.to)
        }),
    );
    if !report.files.is_empty() {
        lines.push(String::new());
    }
    lines.extend(report.files.iter().map(|file| {
        let rows = |sign: char, ranges: &Option<Vec<Range<u64>>>| {
            let total = ranges.as_ref().map(|all| all.iter().map(|run| run.end - run.start).sum());
            format!("{sign}{}", total.map_or("?".to_owned(), grouped))
        };
        let version = file.version.map(|version| format!("{version:>6}  ")).unwrap_or_default();
        let (went, came) = (rows('-', &file.went), rows('+', &file.came));
        format!("{version}{:<8} {went:>12} {came:>12}  {}", status(file), file.path)
    }));
    lines
}

fn identity(plan: &ChangePlan) -> (&'static str, Vec<String>) {
    match plan.identity() {
        Identity::Key(columns) => ("key", columns),
        Identity::RowId => ("row ID", Vec::new()),
        _ => ("whole row", Vec::new()),
    }
}

fn algorithm(plan: &ChangePlan) -> String {
    format!("{:?}", plan.algorithm()).to_lowercase()
}

fn status(file: &FileChange) -> &'static str {
    match (file.in_old, file.in_new) {
        (true, false) => "removed",
        (false, true) => "added",
        (true, true) => "masked",
        (false, false) => "recorded",
    }
}
