//! `prodelta follow`

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta::{Delivery, Error, ErrorKind, Result, Subscription};
use tokio::task::block_in_place;

use super::changes::Feed;
use crate::arguments;
use crate::exit::Exit;
use crate::global::Global;
use crate::output::{Format, RowOutput, RowWriter};

#[derive(clap::Args)]
#[command(mut_arg("output", |output| output.requires("once").conflicts_with("exec")))]
pub(crate) struct Follow {
    #[command(flatten)]
    feed: Feed,

    /// The file that keeps the position, which moves only after rows are delivered
    #[arg(long, value_name = "PATH")]
    cursor: PathBuf,

    /// Without a stored position, start with today's rows as inserts
    #[arg(long, conflicts_with = "since")]
    snapshot: bool,

    /// Stop when there are no more changes
    #[arg(long)]
    once: bool,

    /// Run this shell command for each commit, with the rows on its standard input
    #[arg(long, value_name = "COMMAND")]
    exec: Option<String>,

    /// How long to wait between looks for new commits
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = arguments::seconds)]
    interval: Duration,

    #[command(flatten)]
    output: RowOutput,
}

impl Follow {
    pub(crate) async fn run(self, global: &Global) -> Result<Exit> {
        let Self { feed, cursor, snapshot, once, exec, interval, output } = self;
        let held_back = output.output.is_some() || output.format.is_some_and(Format::is_read_whole);
        if held_back && !once && exec.is_none() {
            return Err(Error::invalid("this output can only be read once it has ended")
                .with_hint("Give --once or --exec, or choose another format."));
        }
        let subscribe = feed.changes(global)?.subscribe().cursor_file(cursor).interval(interval);
        let subscription = if snapshot { subscribe.snapshot() } else { subscribe }.start().await?;
        let mut follower = Follower { subscription, once };
        match exec {
            Some(command) => {
                let format = output.format.unwrap_or(Format::Csv);
                while let Some(delivery) = follower.next().await? {
                    let cursor = delivery.cursor.clone();
                    hand_over(delivery, &command, format, global).await?;
                    follower.subscription.acknowledge(&cursor).await?;
                }
            }
            None => follower.print(&output, held_back, global).await?,
        }
        Ok(Exit::Done)
    }
}

struct Follower {
    subscription: Subscription,
    once: bool,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<Delivery>> {
        if self.once { self.subscription.poll().await } else { self.subscription.next().await }
    }

    /// Output that is `held_back` counts as delivered only when it is finished.
    async fn print(&mut self, output: &RowOutput, held_back: bool, global: &Global) -> Result<()> {
        let mut schema = self.subscription.schema();
        let (mut writer, mut last) = (output.open(schema.clone(), global)?, None);
        while let Some(Delivery { rows, cursor, .. }) = self.next().await? {
            if rows.schema() != schema {
                if self.once {
                    // One run gives one schema, and the next run starts here.
                    break;
                }
                writer.finish()?;
                schema = rows.schema();
                writer = output.open(schema.clone(), global)?;
            }
            writer.write(rows).await?;
            if !held_back {
                self.subscription.acknowledge(&cursor).await?;
            }
            last = Some(cursor);
        }
        writer.finish()?;
        match last {
            Some(cursor) => self.subscription.acknowledge(&cursor).await,
            None => Ok(()),
        }
    }
}

/// Runs `command` on the rows of `delivery`, unless there are none.
///
/// They go through a temporary file, so that the command never takes a part for the whole.
async fn hand_over(
    delivery: Delivery,
    command: &str,
    format: Format,
    global: &Global,
) -> Result<()> {
    let Delivery { mut rows, cursor, .. } = delivery;
    let Some(first) = rows.try_next().await? else { return Ok(()) };
    let mut input = tempfile::tempfile()?;
    let mut writer =
        RowWriter::new(format, rows.schema(), input.try_clone()?.into(), global.runtime())?;
    writer.write(stream::iter([Ok(first)]).chain(rows)).await?;
    writer.finish()?;
    std::io::Seek::rewind(&mut input)?;

    let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
    let mut shell = Command::new(shell);
    shell.args([flag, command]).env("PRODELTA_VERSION", cursor.version().to_string());
    let status = block_in_place(|| shell.stdin(Stdio::from(input)).status())
        .map_err(|error| Error::from(error).prefixed("cannot run the command"))?;
    if status.success() {
        return Ok(());
    }
    let version = cursor.version();
    Err(Error::new(
        ErrorKind::Unavailable,
        format!("the command failed on version {version}: {status}"),
    )
    .with_hint("The cursor stays before it, so the next run delivers these rows again."))
}
