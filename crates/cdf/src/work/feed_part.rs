//! What a worker must know of a feed to run some of its steps.

use std::collections::BTreeMap;
use std::sync::Arc;

use prodelta_core::Result;
use prodelta_log::actions::{Metadata, Protocol};
use prodelta_log::configuration::TableConfiguration;
use prodelta_refs::{RefStore, TableHandle};
use serde::{Deserialize, Serialize};

use crate::columns::{Origin, Pairing, Target};
use crate::options::Request;
use crate::plan::{Prepared, Step};
use crate::run::Feed;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct FeedPart {
    request: Request,
    now_ms: i64,
    pairing: Pairing,
    per_commit: bool,
    target: StoredConfiguration,
    /// Each with its log: `main` or a branch.
    origins: Vec<(String, StoredConfiguration)>,
}

/// The serialised form of a [`TableConfiguration`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct StoredConfiguration(Protocol, Metadata);

impl FeedPart {
    /// Keeps only the origins that `step` uses, and renumbers its files to match.
    pub(super) fn for_step(feed: &Feed, step: &mut Step) -> Self {
        let (mut part, mut numbers) = (Self::without_files(feed), BTreeMap::new());
        for planned in step.planned_files_mut() {
            planned.origin = *numbers.entry(planned.origin).or_insert_with(|| {
                let origin = &feed.prepared.origins[planned.origin];
                let (storage, config) = (origin.storage(), &origin.config);
                part.origins.push((RefStore::name_of(storage), StoredConfiguration::of(config)));
                part.origins.len() - 1
            });
        }
        part
    }

    pub(super) fn without_files(feed: &Feed) -> Self {
        let target = &feed.prepared.target;
        Self {
            request: target.request.clone(),
            now_ms: target.now_ms,
            pairing: feed.pairing,
            per_commit: feed.is_per_commit(),
            target: StoredConfiguration::of(&target.config),
            origins: Vec::new(),
        }
    }

    pub(super) fn can_run(&self, step: &Step) -> bool {
        step.planned_files().all(|planned| planned.origin < self.origins.len())
            && step.stamp.is_some() == self.per_commit
    }

    pub(super) fn into_feed(self, table: &TableHandle) -> Result<Feed> {
        let config = self.target.into_config()?;
        let origins = self.origins.into_iter().map(|(log, stored)| {
            let log = table.on(&log)?.log().clone();
            Ok(Origin::new(log, stored.into_config()?))
        });
        let mut origins = origins.collect::<Result<Vec<_>>>()?;
        if origins.is_empty() {
            // A receiver reads no file, but `Prepared` takes its runtime from an origin.
            origins.push(Origin::new(table.log().clone(), config.clone()));
        }
        let target = Target::new(self.request, config, self.now_ms)?;
        Feed::new(Prepared::new(target, origins), self.pairing, self.per_commit)
    }
}

impl StoredConfiguration {
    pub(super) fn of(config: &TableConfiguration) -> Self {
        Self(config.protocol().clone(), config.metadata().clone())
    }

    pub(super) fn into_config(self) -> Result<Arc<TableConfiguration>> {
        TableConfiguration::new(self.0, self.1).map(Arc::new)
    }
}
