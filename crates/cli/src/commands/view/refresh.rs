//! `prodelta view refresh`

use std::time::Duration;

use prodelta::{Cache, CachePart, Error, ErrorKind, RefreshMode, Refreshed, Result, TableOptions};
use serde_json::Value;

use super::TALLIES;
use crate::commit::{CommitOptions, outcome_json, recorded, said, sentence};
use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::report::Report;
use crate::{arguments, terminal};

const IDLE: &str = "no source has changed";

#[derive(clap::Args)]
pub(crate) struct Refresh {
    /// Paths, URLs, or uc://CATALOG.SCHEMA.TABLE. --source, --txn and the conditions are for the last.
    #[arg(required = true, value_name = "VIEW")]
    views: Vec<String>,

    /// Read other views as they are, without refreshing them first
    #[arg(long)]
    alone: bool,

    /// Rebuild the named views from the sources' latest states, which needs none of their history
    #[arg(long, conflicts_with = "follow")]
    full: bool,

    /// Keep refreshing, with the views' state loaded
    #[arg(long, conflicts_with_all = ["txn", "if_version", "if_txn"])]
    follow: bool,

    /// With --follow, look for new commits this often
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = arguments::seconds, requires = "follow")]
    interval: Duration,

    /// Find the source NAME at TABLE from now on; may be repeated
    #[arg(long, value_name = "NAME=TABLE", value_parser = arguments::key_value)]
    source: Vec<(String, String)>,

    #[command(flatten)]
    on: OnBranch,

    #[command(flatten)]
    options: CommitOptions,

    #[command(flatten)]
    report: Report,
}

impl Refresh {
    pub(super) async fn run(self, global: &Global) -> Result<Exit> {
        let cache = || Cache::new().limit(CachePart::Batches, global.memory_limit / 2);
        let options =
            if self.follow { TableOptions::new().cache(&cache()) } else { TableOptions::new() };
        let table = |location: &String| global.table_with(location, options.clone());
        let view = |location: &String| self.on.table_with(global, location, options.clone());
        let (last, others) =
            self.views.split_last().ok_or_else(|| Error::invalid("name a view"))?;
        let mut refresh = view(last)?.refresh_view();
        for other in others {
            refresh = refresh.after(&view(other)?);
        }
        for (name, location) in &self.source {
            refresh = refresh.source(name, &table(location)?);
        }
        let refresh = recorded!(self, if self.alone { refresh.alone() } else { refresh });
        let first = if self.full { refresh.clone().full() } else { refresh.clone() };
        let exit = self.show(&first.each().await?);
        if !self.follow {
            return Ok(exit);
        }
        loop {
            tokio::time::sleep(self.interval).await;
            match refresh.clone().each().await {
                Ok(all) if all.iter().any(|it| it.outcome.committed) => _ = self.show(&all),
                Ok(_) => {}
                Err(error)
                    if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Conflict) =>
                {
                    terminal::warn(&format!("a refresh failed, and will be tried again: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Prints a line for each view. The JSON is the last one's, with all of them as `views`.
    fn show(&self, all: &[Refreshed]) -> Exit {
        let (mut lines, mut views) = (Vec::new(), Vec::new());
        for (number, Refreshed { view, outcome, .. }) in (1..).zip(all) {
            let name = if all.len() > 1 { format!("{view}: ") } else { String::new() };
            let idle =
                if number == all.len() { self.options.why_idle(outcome, IDLE) } else { IDLE };
            outcome.warnings.iter().for_each(|text| terminal::warn(&format!("{name}{text}")));
            lines.push(format!("{name}{}", sentence(outcome, &said(outcome, TALLIES, ""), idle)));
            let mut json = outcome_json(outcome);
            (json["view"], json["mode"]) =
                (view.as_str().into(), RefreshMode::of(outcome).to_string().into());
            views.push(json);
        }
        let mut json = views.last().cloned().unwrap_or_default();
        json["views"] = Value::Array(views);
        self.report.announce(&json, &lines)
    }
}
