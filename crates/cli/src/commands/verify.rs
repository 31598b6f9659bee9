//! `prodelta verify`

use prodelta::{Error, Result, Verification};
use serde_json::{Value, json};

use crate::exit;
use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::report::{Report, count};

#[derive(clap::Args)]
pub(crate) struct Verify {
    /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
    table: String,

    #[command(flatten)]
    on: OnBranch,

    /// Also replay every commit, read the data files, and check the protocol's rules for writers
    #[arg(long)]
    deep: bool,

    #[command(flatten)]
    report: Report,
}

impl Verify {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let verify = self.on.table(global, &self.table)?.verify();
        let found = if self.deep { verify.deep() } else { verify }.await?;
        self.report.print(&json(&found), &text(&found))?;
        match found.problems.len() as u64 {
            0 => Ok(Exit::Done),
            problems => Err(Error::corrupt(format!("found {}", count(problems, "problem")))),
        }
    }
}

fn json(found: &Verification) -> Value {
    let problems = found.problems.iter().map(|problem| {
        json!({
            "message": problem.message(),
            "file": problem.file(),
            "version": problem.version(),
            "hint": exit::hint(problem),
        })
    });
    json!({
        "version": found.version,
        "log_files": found.log_files,
        "deletion_vectors": found.deletion_vectors,
        "data_files": found.data_files,
        "rows": found.rows,
        "problems": problems.collect::<Value>(),
        "unchecked": found.unchecked,
    })
}

fn text(found: &Verification) -> Vec<String> {
    let mut lines = Vec::new();
    for problem in &found.problems {
        let place = problem.file().map(|file| format!("{file}: ")).unwrap_or_default();
        lines.push(format!("{place}{}", problem.message()));
        lines.extend(exit::hint(problem).map(|hint| format!("  {hint}")));
    }
    lines.extend(found.unchecked.iter().map(|what| format!("Not checked: {what}")));
    let verdict = match (found.version, found.problems.is_empty()) {
        (Some(version), true) => format!(" Version {version} is sound."),
        _ => String::new(),
    };
    let (log, vectors) = (found.log_files, found.deletion_vectors);
    let (log, vectors) = (count(log, "log file"), count(vectors, "deletion vector"));
    lines.push(match found.data_files {
        0 => format!("Checked {log} and {vectors}.{verdict}"),
        files => {
            let (files, rows) = (count(files, "data file"), count(found.rows, "row"));
            format!("Checked {log}, {vectors} and {files} with {rows}.{verdict}")
        }
    });
    lines
}
