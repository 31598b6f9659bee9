//! A view's state: the rows that its operators keep between refreshes, in files under `_view/`.
//!
//! - An *arrangement* is one set of weighted rows that is looked up by a key.
//! - A *run* is the sorted, immutable part of an arrangement that one refresh or merge wrote.
//! - A *slot* is the `i64` that a key maps to. Runs are sorted by it.
//!
//! Changes are sorted by slot too. So an operator works on one range of slots at a time, and reads
//! only the stored blocks that may have a changed key.

mod arrangement;
mod block;
mod key;
mod pile;
mod run;
mod sorted;
mod sorter;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::try_join_all;
use prodelta_core::storage::Storage;
use prodelta_core::{Error, Result, Version};
use tokio::sync::OnceCell;

pub(crate) use self::arrangement::{Arrangement, ArrangementLayout};
pub(crate) use self::block::Blocks;
pub(crate) use self::key::{Key, is_whole_number, stable_hashes};
pub(crate) use self::pile::{Pile, PileWriter, Sets};
pub(crate) use self::run::Run;
pub(crate) use self::sorted::{Sorted, align, align_or_spill, net, net_if_useful, net_in_parts};
pub(crate) use self::sorter::{sort, unweighted, weighted, weighted_schema};
use self::writer::StateFiles;
use crate::metadata::ViewMetadata;

const FOLDER: &str = "_view";

/// The arrangements of one pass over a graph.
pub(crate) struct ViewState {
    arrangements: Vec<Arc<Arrangement>>,
    files: Arc<StateFiles>,
    finished: OnceCell<Vec<Vec<Run>>>,
}

impl ViewState {
    /// Opens the `stored` runs, or an empty state. New files are named after the view's `version`.
    /// Without a version, nothing is written.
    pub(crate) fn new(
        view: &Storage,
        layouts: &[ArrangementLayout],
        stored: Option<&[Vec<Run>]>,
        version: Option<Version>,
    ) -> Result<Self> {
        if stored.is_some_and(|stored| stored.len() != layouts.len()) {
            return Err(Error::corrupt("the view's state does not fit its query")
                .with_hint("Rebuild the view: refresh it with `full`.")
                .with_option("full"));
        }
        let files = Arc::new(StateFiles::new(view, version));
        let arrangements = layouts.iter().map(|layout| {
            let runs = stored.map(|stored| stored[layout.number].clone());
            Arc::new(Arrangement::new(layout, runs.unwrap_or_default(), &files))
        });
        Ok(Self { arrangements: arrangements.collect(), files, finished: OnceCell::new() })
    }

    pub(crate) fn of(&self, layout: &ArrangementLayout) -> Arc<Arrangement> {
        self.arrangements[layout.number].clone()
    }

    /// Stores what was appended, unless that is done, and gives the runs of each arrangement.
    pub(crate) async fn finish(&self) -> Result<&Vec<Vec<Run>>> {
        let store = async || {
            let runs = try_join_all(self.arrangements.iter().map(|rows| rows.finish())).await?;
            self.files.finish().await.map(|()| runs)
        };
        self.finished.get_or_try_init(store).await
    }

    /// Deletes the new files, for a commit that is certain not to land.
    pub(crate) async fn discard(&self) {
        self.files.discard().await;
    }

    /// Fails if a stored block is missing or damaged.
    pub(crate) async fn check(&self) -> Result<()> {
        for arrangement in &self.arrangements {
            arrangement.check().await?;
        }
        Ok(())
    }
}

/// Deletes the state files that the committed `metadata` does not use. Files named after a later
/// version stay, as a refresh that is still running may commit them.
pub(crate) async fn clean_up(view: &Storage, metadata: &ViewMetadata) -> Result<()> {
    let used: HashSet<&str> =
        metadata.state.iter().flatten().map(|run| run.file.as_str()).collect();
    let is_over = |name: &str| {
        let version = name.split_once('-').and_then(|(version, _)| version.parse().ok());
        version.is_some_and(|version: Version| version <= metadata.version) && !used.contains(name)
    };
    let listed = view.list_folder(FOLDER, "").await?;
    let deletions = listed
        .iter()
        .filter(|(name, _)| is_over(name))
        .map(async |(name, _)| view.file(&format!("{FOLDER}/{name}"))?.delete().await);
    try_join_all(Vec::from_iter(deletions)).await.map(drop)
}
