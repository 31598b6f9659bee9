//! A part of a plan that can travel to another thread or machine (spec/work-item.md).

use std::collections::BTreeMap;
use std::sync::Arc;

use prodelta_log::actions::{Metadata, Protocol};
use prodelta_log::definition::Definition;
use prodelta_log::{Error, Result, Version};
use prodelta_snapshot::family::{Family, MAIN};
use prodelta_snapshot::{HeldTable, RowStream, Snapshot};
use serde::{Deserialize, Serialize};

use crate::columns::{Origin, Pairing, Target};
use crate::cursor::parse_versioned;
use crate::options::Request;
use crate::plan::{Prepared, Step};
use crate::run::Feed;

const FORMAT_VERSION: u32 = 1;

/// A part of a [`ChangePlan`](crate::ChangePlan). It holds no rows and no credentials.
#[derive(Debug, Clone)]
pub struct WorkItem(Stored);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stored {
    version: u32,
    table_id: String,
    /// The version at which the table has that ID.
    until: Version,
    request: Request,
    now_ms: i64,
    pairing: Pairing,
    per_commit: bool,
    target: (Protocol, Metadata),
    origins: Vec<(Protocol, Metadata)>,
    /// `main` or a branch: the log of `until`, then that of each origin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    logs: Vec<String>,
    step: Step,
}

impl WorkItem {
    pub(crate) fn new(until: &Snapshot, feed: &Feed, mut step: Step) -> Self {
        let Prepared { target, origins, .. } = &feed.prepared;
        let mut used = BTreeMap::new();
        let mut definitions = Vec::new();
        let mut logs = vec![Family::name_of(until.storage())];
        for placed in step.placed_mut() {
            placed.origin = *used.entry(placed.origin).or_insert_with(|| {
                definitions.push(parts(&origins[placed.origin].definition));
                logs.push(Family::name_of(&origins[placed.origin].storage));
                definitions.len() - 1
            });
        }
        Self(Stored {
            version: FORMAT_VERSION,
            table_id: until.table_id().to_owned(),
            until: until.version(),
            request: target.request.clone(),
            now_ms: target.now_ms,
            pairing: feed.pairing,
            per_commit: feed.is_per_commit(),
            target: parts(&target.definition),
            origins: definitions,
            logs: if logs.iter().all(|log| log == MAIN) { Vec::new() } else { logs },
            step,
        })
    }

    /// The size of the data files that it opens.
    pub fn bytes(&self) -> u64 {
        self.0.step.bytes()
    }

    /// The form in which it travels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(&self.0).map_err(|error| Error::internal(error.to_string()))
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let stored: Stored = parse_versioned(bytes, "work item", FORMAT_VERSION)?;
        let (step, origins) = (&stored.step, stored.origins.len());
        if step.is_empty()
            || step.placed().any(|placed| placed.origin >= origins)
            || step.stamp.is_some() != stored.per_commit
        {
            return Err(Error::corrupt("the work item is damaged: its parts do not fit together"));
        }
        Ok(Self(stored))
    }

    #[doc(hidden)]
    pub async fn run(self, table: &HeldTable) -> Result<RowStream> {
        let (item, storage) = (self.0, table.storage());
        let log = |at: usize| item.logs.get(at).map_or(Ok(table.clone()), |name| table.on(name));
        if log(0)?.at(&item.until.into()).await?.table_id() != item.table_id {
            return Err(
                Error::invalid("the work item was planned for another table").with_table(storage)
            );
        }
        let define = |(protocol, metadata)| Definition::new(protocol, metadata).map(Arc::new);
        let origins = (1..).zip(item.origins).map(|(at, parts)| {
            Ok(Origin { storage: log(at)?.storage().clone(), definition: define(parts)? })
        });
        let target = Target::new(item.request, define(item.target)?, item.now_ms)?;
        let prepared = Prepared::new(target, origins.collect::<Result<_>>()?);
        let feed = Feed::new(prepared, item.pairing, item.per_commit)?;
        Ok(RowStream::new(feed.schema.clone(), feed.rows(item.step)))
    }
}

fn parts(definition: &Definition) -> (Protocol, Metadata) {
    (definition.protocol().clone(), definition.metadata().clone())
}
