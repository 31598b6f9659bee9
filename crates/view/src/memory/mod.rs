//! What operators keep between refreshes, in files under `_view/`.
//!
//! Changes are sorted by the slots of their keys, as the stored rows are. So an operator works on
//! a range of slots at a time, and reads only the blocks that have changed keys.

mod arrangement;
mod block;
mod key;
mod run;
mod sorted;
mod sorter;
mod writer;

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::try_join_all;
use prodelta_core::storage::Storage;
use prodelta_core::{Error, Result, Version};

pub(crate) use self::arrangement::{Arrangement, Layout};
pub(crate) use self::key::{Key, is_whole_number, stable_hashes};
pub(crate) use self::run::Run;
pub(crate) use self::sorted::{Sorted, align, net};
pub(crate) use self::sorter::{sort, unweighted, weighted, weighted_schema};
use self::writer::Output;
use crate::record::Record;

const FOLDER: &str = "_view";

/// The arrangements of one pass over a graph.
pub(crate) struct Memory {
    arrangements: Vec<Arc<Arrangement>>,
    output: Arc<Output>,
}

impl Memory {
    /// It starts with the `stored` runs, or empty. New files are for `version`, if there is one.
    pub(crate) fn new(
        view: &Storage,
        layouts: &[Layout],
        stored: Option<&[Vec<Run>]>,
        version: Option<Version>,
    ) -> Result<Self> {
        if stored.is_some_and(|stored| stored.len() != layouts.len()) {
            return Err(Error::corrupt("the view's memory does not fit its query")
                .with_hint("Rebuild the view: refresh it with `full`.")
                .with_option("full"));
        }
        let output = Arc::new(Output::new(view, version));
        let arrangements = layouts.iter().map(|layout| {
            let runs = stored.map(|stored| stored[layout.number].clone());
            Arc::new(Arrangement::new(layout, runs.unwrap_or_default(), &output))
        });
        Ok(Self { arrangements: arrangements.collect(), output })
    }

    pub(crate) fn of(&self, layout: &Layout) -> Arc<Arrangement> {
        self.arrangements[layout.number].clone()
    }

    /// Stores what was appended, and gives the runs of each arrangement.
    pub(crate) async fn finish(&self) -> Result<Vec<Vec<Run>>> {
        let runs = try_join_all(self.arrangements.iter().map(|rows| rows.finish())).await?;
        self.output.finish().await.map(|()| runs)
    }

    /// Deletes the new files, for a commit that is certain not to land.
    pub(crate) async fn discard(&self) {
        self.output.discard().await;
    }

    /// Fails if a stored block is missing or damaged.
    pub(crate) async fn check(&self) -> Result<()> {
        for arrangement in &self.arrangements {
            arrangement.check().await?;
        }
        Ok(())
    }
}

/// Deletes the files that the committed `record` does not use, but for those of later versions.
pub(crate) async fn clean_up(view: &Storage, record: &Record) -> Result<()> {
    let used: HashSet<&str> = record.memory.iter().flatten().map(|run| run.file.as_str()).collect();
    let is_over = |name: &str| {
        let version = name.split_once('-').and_then(|(version, _)| version.parse().ok());
        version.is_some_and(|version: Version| version <= record.version) && !used.contains(name)
    };
    let listed = view.list_folder(FOLDER, "").await?;
    let deletions = listed
        .iter()
        .filter(|(name, _)| is_over(name))
        .map(async |(name, _)| view.file(&format!("{FOLDER}/{name}"))?.delete().await);
    try_join_all(Vec::from_iter(deletions)).await.map(drop)
}
