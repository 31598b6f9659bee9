//! The commands. Each has a type for its arguments, with a `run` method.

mod alter;
mod blame;
mod branch;
mod changes;
mod checkpoint;
mod commit;
mod compare;
mod completions;
mod convert;
mod delete;
mod diff;
mod files;
mod follow;
mod history;
mod info;
mod lake;
mod merge;
mod optimize;
mod restore;
mod scan;
#[cfg(feature = "sql")]
mod sql;
#[cfg(feature = "sync")]
mod sync;
mod tag;
mod update;
mod upsert;
mod vacuum;
mod verify;
#[cfg(feature = "sql")]
mod view;
mod write;

use std::time::Duration;

use prodelta::Result;

use crate::exit::Exit;
use crate::global::Global;

#[derive(clap::Subcommand)]
// Building every command's options would slow down every start. With `defer`, a doc comment on a
// struct of options would replace the command's help, so those have plain comments.
#[command(defer = true)]
pub(crate) enum Command {
    /// Print a table's rows
    Scan(scan::Scan),
    /// Describe a table: its version, size, columns and features
    Info(info::Info),
    /// List a table's commits, newest first
    History(history::History),
    /// List a table's data files
    Files(files::Files),
    /// Add the rows of files to a table, or replace its rows with them
    Write(write::Write),
    /// Delete the rows that match a predicate
    Delete(delete::Delete),
    /// Set columns to new values
    Update(update::Update),
    /// Update the rows that a file also has, and insert its others
    Upsert(upsert::Upsert),
    /// Record the versions of applications, such as offsets, and change no row
    Commit(commit::CommitTxns),
    /// Change a table's columns, properties or constraints
    Alter(alter::Alter),
    /// Make an earlier state the latest again, in a new commit
    Restore(restore::Restore),
    /// Rewrite small files into large ones, purge deleted rows, or sort
    Optimize(optimize::Optimize),
    /// Make a directory of Parquet files a table, in place
    Convert(convert::Convert),
    /// Write a checkpoint, and delete the expired part of the log
    Checkpoint(checkpoint::Checkpoint),
    /// Delete the files that no recent version needs
    Vacuum(vacuum::Vacuum),
    /// Print the rows that changed between two states
    Changes(changes::Changes),
    /// Deliver changes as commits arrive, and remember the position
    Follow(follow::Follow),
    /// Compare two states: which rows and columns differ, and how
    Diff(diff::Diff),
    /// Compare two tables, or a table and a file
    Compare(compare::Compare),
    /// Print each row with the commit that last changed it
    Blame(blame::Blame),
    /// Keep a table in PostgreSQL or SQLite equal to a table or a view
    #[cfg(feature = "sync")]
    Sync(sync::Sync),
    /// Create, list or delete branches
    #[command(subcommand)]
    Branch(branch::Branch),
    /// Create, list or delete tags, which name a state and keep it
    #[command(subcommand)]
    Tag(tag::Tag),
    /// Bring one branch's changes into another, as one commit
    Merge(merge::Merge),
    /// Undo one commit, and keep the later ones
    Revert(merge::Revert),
    /// Apply one commit of another branch
    CherryPick(merge::CherryPick),
    /// Branch, compare and publish a folder of tables as one
    #[command(subcommand)]
    Lake(lake::Lake),
    /// Query, change and define tables in SQL
    #[cfg(feature = "sql")]
    Sql(sql::Sql),
    /// Create, refresh, check or draw a table that is a query's result
    #[cfg(feature = "sql")]
    #[command(subcommand)]
    View(view::View),
    /// Check a table for damage
    Verify(verify::Verify),
    /// Print a script that completes commands in a shell
    Completions(completions::Completions),
}

impl Command {
    /// Threads beyond one for each core, to wait for the disk. Each holds on to memory of its own,
    /// which costs a stream of many rows more than waiting does.
    pub(crate) fn spare_threads(&self) -> usize {
        match self {
            Self::Scan(_) | Self::Changes(_) | Self::Write(_) | Self::Optimize(_) => 0,
            Self::Upsert(_) | Self::Update(_) | Self::Delete(_) => 0,
            #[cfg(feature = "sql")]
            Self::View(_) => 0,
            _ => 2,
        }
    }

    /// How long the command stays on one thread. That pays where the steps are many and small. A
    /// command that reads standard input must have none, as the wait would hold up all its work.
    pub(crate) fn inline_time(&self) -> Duration {
        Duration::from_millis(match self {
            Self::Changes(_) => 12,
            #[cfg(feature = "sql")]
            Self::View(_) => 25,
            _ => 0,
        })
    }

    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        match self {
            Self::Scan(command) => command.run(global).await,
            Self::Info(command) => command.run(global).await,
            Self::History(command) => command.run(global).await,
            Self::Files(command) => command.run(global).await,
            Self::Write(command) => command.run(global).await,
            Self::Delete(command) => command.run(global).await,
            Self::Update(command) => command.run(global).await,
            Self::Upsert(command) => command.run(global).await,
            Self::Commit(command) => command.run(global).await,
            Self::Alter(command) => command.run(global).await,
            Self::Restore(command) => command.run(global).await,
            Self::Optimize(command) => command.run(global).await,
            Self::Convert(command) => command.run(global).await,
            Self::Checkpoint(command) => command.run(global).await,
            Self::Vacuum(command) => command.run(global).await,
            Self::Changes(command) => command.run(global).await,
            Self::Follow(command) => command.run(global).await,
            Self::Diff(command) => command.run(global).await,
            Self::Compare(command) => command.run(global).await,
            Self::Blame(command) => command.run(global).await,
            #[cfg(feature = "sync")]
            Self::Sync(command) => command.run(global).await,
            Self::Branch(command) => command.run(global).await,
            Self::Tag(command) => command.run(global).await,
            Self::Merge(command) => command.run(global).await,
            Self::Revert(command) => command.run(global).await,
            Self::CherryPick(command) => command.run(global).await,
            Self::Lake(command) => command.run(global).await,
            #[cfg(feature = "sql")]
            Self::Sql(command) => command.run(global).await,
            #[cfg(feature = "sql")]
            Self::View(command) => command.run(global).await,
            Self::Verify(command) => command.run(global).await,
            Self::Completions(command) => command.run(),
        }
    }
}
