//! `prodelta view status`

use prodelta::{Result, SourceStatus, ViewStatus};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::global::{Global, OnBranch};
use crate::report::{Report, count};

#[derive(clap::Args)]
pub(crate) struct Status {
    /// Paths, URLs, or uc://CATALOG.SCHEMA.TABLE
    #[arg(required = true, value_name = "VIEW")]
    views: Vec<String>,

    #[command(flatten)]
    on: OnBranch,

    #[command(flatten)]
    report: Report,
}

impl Status {
    pub(super) async fn run(self, global: &Global) -> Result<Exit> {
        let mut all = Vec::<ViewStatus>::new();
        for view in &self.views {
            for status in self.on.table(global, view)?.view_status().await? {
                if all.iter().all(|seen| seen.view != status.view) {
                    all.push(status);
                }
            }
        }
        let views = Vec::from_iter(all.iter().map(as_json));
        let json = json!({"fresh": all.iter().all(ViewStatus::is_fresh), "views": views});
        self.report
            .print(&json, &Vec::from_iter(all.iter().flat_map(|status| lines(status, &all))))?;
        Ok(Exit::Done)
    }
}

fn lines(status: &ViewStatus, all: &[ViewStatus]) -> Vec<String> {
    let verdict = match status.is_fresh() {
        _ if status.was_changed => "was changed from elsewhere",
        _ if status.is_inherited => {
            "has the rows of another branch, and has not been refreshed here"
        }
        true if status.is_volatile => {
            "has its sources' latest rows, but also depends on the time or on chance"
        }
        true => "is fresh",
        false => "lags",
    };
    let lagging = status.sources.iter().filter(|source| !source.is_fresh && !status.is_inherited);
    let reasons =
        lagging.map(|SourceStatus { name, location, version, latest_version, .. }| {
            let reason = match latest_version.checked_sub(*version) {
                Some(behind @ 1..) => format!("has {}", count(behind, "newer version")),
                _ if all.iter().any(|it| it.view == *location && !it.is_fresh()) => {
                    "lags".to_owned()
                }
                _ => "was replaced".to_owned(),
            };
            format!("  Source `{name}`, at {location}, {reason}.")
        });
    [format!("{} {verdict}.", status.view)].into_iter().chain(reasons).collect()
}

fn as_json(status: &ViewStatus) -> Value {
    let sources = status.sources.iter().map(|source| {
        let SourceStatus { name, location, version, latest_version, is_fresh, .. } = source;
        json!({
            "name": name,
            "location": location,
            "version": version,
            "latest_version": latest_version,
            "fresh": is_fresh,
        })
    });
    json!({
        "view": status.view,
        "version": status.version,
        "fresh": status.is_fresh(),
        "was_changed": status.was_changed,
        "volatile": status.is_volatile,
        "sources": Vec::from_iter(sources),
    })
}
