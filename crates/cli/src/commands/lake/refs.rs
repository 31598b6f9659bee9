//! `prodelta lake branch` and `prodelta lake tag`

use futures::stream;
use prodelta::terminal::Align;
use prodelta::{CreateLakeRef, LakeRefInfo, Result};
use serde_json::{Value, json};

use crate::commit::Author;
use crate::exit::Exit;
use crate::global::{Global, or_latest};
use crate::report::{Listed, Report, time};

#[derive(clap::Subcommand)]
pub(crate) enum Branch {
    /// Start a branch in every table, from one state of the lake
    Create {
        #[command(flatten)]
        new: NewRef,

        /// A branch, a tag, a lake commit or a time [default: the latest state]
        #[arg(long, value_name = "REF")]
        from: Option<String>,

        #[command(flatten)]
        author: Author,
    },
    /// List the branches other than main
    List(Listing),
    /// Delete a branch and its files, in every table
    Delete {
        #[command(flatten)]
        old: OldRef,

        /// Give up its commits that are not merged, and the merge bases of other branches that lie in it
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Subcommand)]
pub(crate) enum Tag {
    /// Name a state of the lake, and keep it from vacuum and log clean-up
    Create {
        #[command(flatten)]
        new: NewRef,

        /// A branch, a tag, a lake commit or a time [default: the latest state]
        #[arg(long, value_name = "REF")]
        at: Option<String>,
    },
    /// List the tags
    List(Listing),
    /// Delete a tag, in every table
    Delete(OldRef),
}

#[derive(clap::Args)]
pub(crate) struct NewRef {
    /// A path or a URL
    lake: String,

    /// Letters, digits, `-`, `_` and `.`
    name: String,

    /// Link and copy no file, although another engine's vacuum can then destroy it
    #[arg(long)]
    shallow: bool,

    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args)]
pub(crate) struct OldRef {
    /// A path or a URL
    lake: String,

    /// The branch or tag
    name: String,

    #[command(flatten)]
    report: Report,
}

#[derive(clap::Args)]
pub(crate) struct Listing {
    /// A path or a URL
    lake: String,

    #[command(flatten)]
    report: Report,
}

impl Branch {
    pub(super) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Create { new, from, author } => {
                let create =
                    global.lake_with(&new.lake, author.table_options())?.create_branch(&new.name);
                new.create(create.from(or_latest(from.as_deref())?), "branch", "from").await
            }
            Self::List(listing) => {
                listing.print(global.lake(&listing.lake)?.branches().await?).await
            }
            Self::Delete { old, force } => {
                let delete = global.lake(&old.lake)?.delete_branch(&old.name);
                if force { delete.force() } else { delete }.await.map(|()| old.report("branch"))
            }
        }
    }
}

impl Tag {
    pub(super) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Create { new, at } => {
                let create =
                    global.lake(&new.lake)?.create_tag(&new.name, or_latest(at.as_deref())?);
                new.create(create, "tag", "at").await
            }
            Self::List(listing) => listing.print(global.lake(&listing.lake)?.tags().await?).await,
            Self::Delete(old) => {
                global.lake(&old.lake)?.delete_tag(&old.name).await.map(|()| old.report("tag"))
            }
        }
    }
}

impl NewRef {
    async fn create(&self, create: CreateLakeRef, kind: &str, preposition: &str) -> Result<Exit> {
        let created = if self.shallow { create.shallow() } else { create }.await?;
        let line = format!(
            "Created {kind} `{}` of the lake {preposition} {}.",
            created.name, created.from
        );
        Ok(self.report.announce(&created.json(), &[line]))
    }
}

impl OldRef {
    fn report(&self, kind: &str) -> Exit {
        self.report.announce(
            &json!({"name": self.name}),
            &[format!("Deleted {kind} `{}` of the lake.", self.name)],
        )
    }
}

impl Listing {
    async fn print(&self, all: Vec<LakeRefInfo>) -> Result<Exit> {
        self.report.print_list(stream::iter(all.into_iter().map(Ok))).await.map(|()| Exit::Done)
    }
}

impl Listed for LakeRefInfo {
    const COLUMNS: &[(&str, Align)] = &[
        ("name", Align::Whole),
        ("from", Align::Whole),
        ("commit", Align::Number),
        ("created", Align::Whole),
    ];

    fn cells(&self) -> Vec<String> {
        let created = if self.ready { time(self.created) } else { "unusable".to_owned() };
        vec![self.name.clone(), self.from.clone(), self.commit.to_string(), created]
    }

    fn json(&self) -> Value {
        json!({
            "name": self.name,
            "from": self.from,
            "commit": self.commit,
            "ready": self.ready,
            "created": time(self.created),
        })
    }
}
