//! `prodelta branch`

use futures::stream;
use prodelta::terminal::Align;
use prodelta::{BranchInfo, Result};
use serde_json::{Value, json};

use crate::commit::Author;
use crate::exit::Exit;
use crate::global::{Global, or_latest};
use crate::report::{Listed, Report, time};

#[derive(clap::Subcommand)]
pub(crate) enum Branch {
    /// Start a branch, which shares the data files of the state that it starts from
    Create {
        /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
        table: String,

        /// Letters, digits, `-`, `_` and `.`
        name: String,

        /// The state to start from, which may be of another branch [default: the latest version]
        #[arg(long, value_name = "REF")]
        from: Option<String>,

        /// Copy the data files, so that other engines may write the branch
        #[arg(long)]
        deep: bool,

        /// Link and copy no file, although another engine's vacuum can then destroy the branch
        #[arg(long, conflicts_with = "deep")]
        shallow: bool,

        #[command(flatten)]
        author: Author,

        #[command(flatten)]
        report: Report,
    },
    /// List the branches other than main
    List {
        /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
        table: String,

        #[command(flatten)]
        report: Report,
    },
    /// Delete a branch and its files
    Delete {
        /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
        table: String,

        /// The branch
        name: String,

        /// Give up its commits that are not merged, and the merge bases of other branches that lie in it
        #[arg(long)]
        force: bool,

        #[command(flatten)]
        report: Report,
    },
}

impl Branch {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Create { table, name, from, deep, shallow, author, report } => {
                let from = or_latest(from.as_deref())?;
                let table = global.table_with(&table, author.table_options())?;
                let create = table.create_branch(name).from(from);
                let create = if shallow { create.shallow() } else { create };
                let branch = if deep { create.deep() } else { create }.await?;
                let line = format!("Created branch `{}` from {}.", branch.name, branch.from);
                report.print(&branch.json(), &[line])?;
            }
            Self::List { table, report } => {
                let branches = global.table(&table)?.branches().await?;
                report.print_list(stream::iter(branches.into_iter().map(Ok))).await?;
            }
            Self::Delete { table, name, force, report } => {
                let delete = global.table(&table)?.delete_branch(&name);
                if force { delete.force() } else { delete }.await?;
                report.print(&json!({"name": name}), &[format!("Deleted branch `{name}`.")])?;
            }
        }
        Ok(Exit::Done)
    }
}

impl Listed for BranchInfo {
    const COLUMNS: &[(&str, Align)] = &[
        ("name", Align::Whole),
        ("version", Align::Number),
        ("from", Align::Whole),
        ("files", Align::Whole),
        ("created", Align::Whole),
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.version.map_or("unusable".to_owned(), |version| version.to_string()),
            self.from.to_string(),
            if self.deep { "copied" } else { "shared" }.to_owned(),
            time(self.created),
        ]
    }

    fn json(&self) -> Value {
        json!({
            "name": self.name,
            "version": self.version,
            "from": self.from.to_string(),
            "deep": self.deep,
            "shallow": self.shallow,
            "created": time(self.created),
        })
    }
}
