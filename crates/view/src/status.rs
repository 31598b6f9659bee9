//! Which views lag behind their sources.

use futures::future::BoxFuture;
use prodelta_core::storage::Storage;
use prodelta_core::{Result, Version};
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use prodelta_sql::planned;

use crate::attempt::is_as_recorded;
use crate::metadata::ViewMetadata;
use crate::round::cycle_through;
use crate::sources::GivenSources;

/// Whether a view is up to date.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ViewStatus {
    /// The view's location.
    pub view: String,
    /// Its latest version.
    pub version: Version,
    /// Whether its rows were changed from elsewhere, so that a refresh rebuilds it.
    pub was_changed: bool,
    /// Whether a lake's fork or merge brought its rows, so that only a refresh tells if they lag.
    pub is_inherited: bool,
    /// Whether its query depends on the time or on chance, so that every refresh runs it.
    pub is_volatile: bool,
    /// Its sources, by name.
    pub sources: Vec<SourceStatus>,
}

/// How far a view has read one of its sources.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SourceStatus {
    /// What the query calls it.
    pub name: String,
    /// Where it is.
    pub location: String,
    /// The version that the view reflects.
    pub version: Version,
    /// Its latest version.
    pub latest_version: Version,
    /// Whether the view reflects that latest state, and the source is no view that lags.
    pub is_fresh: bool,
}

impl ViewStatus {
    /// Whether it reflects the latest state of every table that it reads, directly or not.
    pub fn is_fresh(&self) -> bool {
        !self.was_changed && !self.is_inherited && self.sources.iter().all(|source| source.is_fresh)
    }
}

/// The work of `Table::view_status`.
pub async fn status(view: &TableHandle) -> Result<Vec<ViewStatus>> {
    let (state, mut walk) = (view.latest().await?, Walk::default());
    let walked = async { walk.visit(&state, ViewMetadata::of(&state).await?).await };
    walked.await.map_err(|error| error.with_table(view.storage()))?;
    Ok(walk.done.into_iter().map(|(_, status)| status).collect())
}

#[derive(Default)]
struct Walk {
    waiting: Vec<Storage>,
    done: Vec<(Storage, ViewStatus)>,
}

impl Walk {
    /// Adds the views that `view` reads, and then `view`. Returns whether that is fresh.
    fn visit<'a>(
        &'a mut self,
        view: &'a Snapshot,
        metadata: ViewMetadata,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(planned(async move {
            let is_view = |other: &Storage| other.is_same_folder(view.storage());
            if let Some((_, status)) = self.done.iter().find(|(other, _)| is_view(other)) {
                return Ok(status.is_fresh());
            } else if self.waiting.iter().any(is_view) {
                return Err(cycle_through(view.storage()));
            }
            self.waiting.push(view.storage().clone());
            let (names, mut sources) =
                (Vec::from_iter(metadata.sources.keys().cloned()), Vec::new());
            for (name, latest) in
                GivenSources::default().latest(&names, view.log(), Some(&metadata)).await?
            {
                let known = &metadata.sources[&name];
                let mut is_fresh =
                    known.table_id == latest.table_id() && known.version == latest.version();
                if let Some(below) = ViewMetadata::of_source(&latest).await? {
                    is_fresh &= self.visit(&latest, below).await?;
                }
                let (location, version, latest_version) =
                    (known.location.clone(), known.version, latest.version());
                sources.push(SourceStatus { name, location, version, latest_version, is_fresh });
            }
            self.waiting.pop();
            let status = ViewStatus {
                view: view.log().address(),
                version: view.version(),
                was_changed: !is_as_recorded(view, &metadata).await?,
                is_inherited: metadata.inherited,
                is_volatile: metadata.time.is_some(),
                sources,
            };
            let is_fresh = status.is_fresh();
            self.done.push((view.storage().clone(), status));
            Ok(is_fresh)
        }))
    }
}
