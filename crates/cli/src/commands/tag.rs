//! `prodelta tag`

use futures::stream;
use prodelta::terminal::Align;
use prodelta::{Result, TagInfo};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::{Global, OnBranch, or_latest};
use crate::report::{Listed, Report, time};

#[derive(clap::Subcommand)]
pub(crate) enum Tag {
    /// Name a state, and keep it from vacuum and log clean-up
    Create {
        /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
        table: String,

        /// Letters, digits, `-`, `_` and `.`
        name: String,

        /// The state, which may be of a branch [default: the latest version]
        #[arg(long, value_name = "REF")]
        at: Option<String>,

        #[command(flatten)]
        on: OnBranch,

        /// Link and copy no file, although another engine's vacuum can then destroy the tag
        #[arg(long)]
        shallow: bool,

        #[command(flatten)]
        report: Report,
    },
    /// List the tags
    List {
        /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
        table: String,

        #[command(flatten)]
        report: Report,
    },
    /// Delete a tag; the next vacuum frees the files that only it kept
    Delete {
        /// A path, a URL, or uc://CATALOG.SCHEMA.TABLE
        table: String,

        /// The tag
        name: String,

        #[command(flatten)]
        report: Report,
    },
}

impl Tag {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Create { table, name, at, on, shallow, report } => {
                let (table, state) = (on.table(global, &table)?, or_latest(at.as_deref())?);
                let tag = match shallow {
                    true => table.create_shallow_tag(name, state).await?,
                    false => table.create_tag(name, state).await?,
                };
                let line = format!("Created tag `{}` at {}@{}.", tag.name, tag.branch, tag.version);
                report.print(&tag.json(), &[line])?;
            }
            Self::List { table, report } => {
                let tags = global.table(&table)?.tags().await?;
                report.print_list(stream::iter(tags.into_iter().map(Ok))).await?;
            }
            Self::Delete { table, name, report } => {
                global.table(&table)?.delete_tag(&name).await?;
                report.print(&json!({"name": name}), &[format!("Deleted tag `{name}`.")])?;
            }
        }
        Ok(Exit::Done)
    }
}

impl Listed for TagInfo {
    const COLUMNS: &[(&str, Align)] = &[
        ("name", Align::Whole),
        ("branch", Align::Whole),
        ("version", Align::Number),
        ("created", Align::Whole),
    ];

    fn cells(&self) -> Vec<String> {
        vec![self.name.clone(), self.branch.clone(), self.version.to_string(), time(self.created)]
    }

    fn json(&self) -> Value {
        json!({
            "name": self.name,
            "branch": self.branch,
            "version": self.version,
            "shallow": self.shallow,
            "created": time(self.created),
        })
    }
}
