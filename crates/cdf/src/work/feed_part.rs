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
    target: Defined,
    /// Each with its log: `main` or a branch.
    origins: Vec<(String, Defined)>,
}

/// A [`TableConfiguration`], as it travels.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Defined(Protocol, Metadata);

impl FeedPart {
    /// Keeps only the origins of `step`, which it numbers anew.
    pub(super) fn for_step(feed: &Feed, step: &mut Step) -> Self {
        let (mut part, mut numbers) = (Self::without_files(feed), BTreeMap::new());
        for placed in step.placed_mut() {
            placed.origin = *numbers.entry(placed.origin).or_insert_with(|| {
                let origin = &feed.prepared.origins[placed.origin];
                let (storage, definition) = (origin.storage(), &origin.definition);
                part.origins.push((RefStore::name_of(storage), Defined::of(definition)));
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
            target: Defined::of(&target.definition),
            origins: Vec::new(),
        }
    }

    pub(super) fn can_run(&self, step: &Step) -> bool {
        step.placed().all(|placed| placed.origin < self.origins.len())
            && step.stamp.is_some() == self.per_commit
    }

    pub(super) fn into_feed(self, table: &TableHandle) -> Result<Feed> {
        let definition = self.target.config()?;
        let origins = self.origins.into_iter().map(|(log, defined)| {
            let log = table.on(&log)?.log().clone();
            Ok(Origin { log, definition: defined.config()? })
        });
        let mut origins = origins.collect::<Result<Vec<_>>>()?;
        if origins.is_empty() {
            // It lends its threads and its memory limit.
            origins.push(Origin { log: table.log().clone(), definition: definition.clone() });
        }
        let target = Target::new(self.request, definition, self.now_ms)?;
        Feed::new(Prepared::new(target, origins), self.pairing, self.per_commit)
    }
}

impl Defined {
    pub(super) fn of(definition: &TableConfiguration) -> Self {
        Self(definition.protocol().clone(), definition.metadata().clone())
    }

    pub(super) fn config(self) -> Result<Arc<TableConfiguration>> {
        TableConfiguration::new(self.0, self.1).map(Arc::new)
    }
}
