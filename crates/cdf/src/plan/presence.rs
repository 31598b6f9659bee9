//! Checking, before the first row is returned, that vacuum has not deleted a needed file.

use std::collections::{BTreeMap, HashMap};

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::storage::{Location, Storage};
use prodelta_core::{Error, Result};

use super::step::Step;
use crate::columns::Origin;

/// Fewer files than this are asked about one by one.
const MIN_LISTED: usize = 8;
/// What one request of a listing gives.
const PAGE_ENTRIES: usize = 1000;
/// A listing may pass this many other files for each that is sought, and still take no longer.
const ENTRIES_PER_FILE: usize = 8;

/// Remembers which files exist, so that the store is asked about each only once.
pub(super) struct Presence<'a> {
    origins: &'a [Origin],
    exists: HashMap<Location, bool>,
}

impl<'a> Presence<'a> {
    pub(super) fn new(origins: &'a [Origin]) -> Self {
        Self { origins, exists: HashMap::new() }
    }

    /// Asks about the files of all `steps` at once.
    pub(super) async fn look_up(&mut self, steps: &[&Step]) -> Result<()> {
        let mut unknown = Vec::new();
        for step in steps {
            for location in self.needed(step)? {
                if !self.exists.contains_key(&location) {
                    self.exists.insert(location.clone(), true);
                    unknown.push(location);
                }
            }
        }
        if let Some(table) = self.origins.last().map(Origin::storage).filter(|it| !it.is_local()) {
            unknown = unlisted(table, unknown).await;
        }
        let concurrency = self.origins.first().map_or(1, |origin| origin.storage().concurrency());
        let asked = stream::iter(unknown).map(|location| async move {
            let exists = location.head().await?.is_some();
            Ok::<_, Error>((location, exists))
        });
        let answers: Vec<_> = asked.buffer_unordered(concurrency).try_collect().await?;
        self.exists.extend(answers);
        Ok(())
    }

    /// A file that `step` needs and that is gone.
    pub(super) async fn missing(&mut self, step: &Step) -> Result<Option<Location>> {
        self.look_up(&[step]).await?;
        Ok(self.needed(step)?.into_iter().find(|file| self.lacks(file)))
    }

    /// Whether `file`, which has been [looked up](Self::look_up), is gone.
    pub(super) fn lacks(&self, file: &Location) -> bool {
        self.exists.get(file) == Some(&false)
    }

    /// The first of `candidates` whose files all exist, or else a file that the first one lacks.
    pub(super) async fn first_readable(
        &mut self,
        candidates: Vec<Step>,
    ) -> Result<Result<Step, Location>> {
        let mut lost = None;
        for step in candidates {
            match self.missing(&step).await? {
                Some(file) => lost = lost.or(Some(file)),
                None => return Ok(Ok(step)),
            }
        }
        lost.map(Err).ok_or_else(|| Error::internal("no algorithm was considered"))
    }

    fn needed(&self, step: &Step) -> Result<Vec<Location>> {
        let mut needed = Vec::new();
        for planned in step.planned_files() {
            needed.push(planned.location(self.origins)?);
            needed.extend(planned.vector_location(self.origins)?);
        }
        Ok(needed)
    }
}

/// Those of `files` that short listings of `table` do not show.
async fn unlisted(table: &Storage, mut files: Vec<Location>) -> Vec<Location> {
    // Change files are listed apart, as the whole log lies between them and the others.
    let mut kinds = [BTreeMap::new(), BTreeMap::new()];
    for file in files.extract_if(.., |file| table.relative(file).is_some()) {
        let is_change = table.relative(&file).is_some_and(|path| path.starts_with("_change_data/"));
        kinds[usize::from(is_change)].insert(file.path().to_string(), file);
    }
    let listings = kinds.map(|mut sought| async move {
        let first = sought.keys().next().filter(|_| sought.len() >= MIN_LISTED).cloned();
        if let Some(first) = first {
            let most = (sought.len() * ENTRIES_PER_FILE).next_multiple_of(PAGE_ENTRIES);
            let mut listing = table.list_from(&first).take(most);
            // A listing that fails, as without the right to list, only leaves more to ask about.
            while let Some(Ok(path)) = listing.next().await {
                sought.remove(path.as_ref());
                if sought.last_key_value().is_none_or(|(last, _)| **last < *path.as_ref()) {
                    break;
                }
            }
        }
        sought.into_values()
    });
    files.extend(join_all(listings).await.into_iter().flatten());
    files
}

pub(super) fn vacuumed(file: &Location) -> Error {
    Error::not_found("a file that these changes need is gone, most likely by vacuum")
        .with_file(file)
}
