//! Caching the rows and reports of diffs.

use std::fmt::Debug;
use std::sync::Arc;

use futures::{StreamExt, stream};
use prodelta_cdf::Identity;
use prodelta_core::Result;
use prodelta_core::cache::{CachePart, Slot};
use prodelta_expr::Scope;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::filter_schema;
use prodelta_zset::{Paired, retained_bytes};

use crate::choices::Choices;
use crate::comparison::{Comparison, Planned};
use crate::layout::DiffLayout;
use crate::report::{DiffReport, Extent, Titles};
use crate::rows::Pass;

struct CachedRows {
    identity: Identity,
    layout: Arc<DiffLayout>,
    chunks: Vec<Paired>,
}

impl Comparison {
    /// The changes, from the cache if it has them.
    pub(crate) async fn plan(&self) -> Result<Planned> {
        let Some(slot) = self.slot("rows") else { return self.plan_uncached().await };
        if let Some(cached) = slot.get::<CachedRows>() {
            let chunks = stream::iter(cached.chunks.clone()).map(Ok).boxed();
            return Ok(Planned {
                identity: cached.identity.clone(),
                layout: cached.layout.clone(),
                chunks,
                repeated_keys: stream::empty().boxed(),
            });
        }
        let planned = self.plan_uncached().await?;
        let (identity, layout) = (planned.identity.clone(), planned.layout.clone());
        let keep = |chunks| CachedRows { identity, layout, chunks };
        Ok(Planned { chunks: slot.record(planned.chunks, memory_size, keep), ..planned })
    }

    /// The report, from the cache if it is there. A report is cached even when its rows were too
    /// many to cache.
    pub(crate) async fn report(self, extent: Extent, titles: Titles) -> Result<DiffReport> {
        let slot = self.slot(("report", extent, &titles));
        if let Some(cached) = slot.as_ref().and_then(Slot::get::<DiffReport>) {
            return Ok(DiffReport::clone(&cached));
        }
        let report = Pass::counted(self, extent).await?.report(titles).await?;
        if let Some(slot) = slot {
            // The length of the debug text is a cheap overestimate of the report's size in memory.
            slot.put(report.clone(), format!("{report:?}").len());
        }
        Ok(report)
    }

    /// The cache slot for `what`. `None` without a cache, for unrelated tables, or if the filter
    /// depends on the current time.
    fn slot(&self, what: impl Debug) -> Option<Slot> {
        let cache = self.columns_of.storage().context().cache.as_ref();
        let cache = cache.filter(|_| !self.choices.unrelated)?;
        let filter = self.choices.filter.as_ref();
        if let Some(filter) = filter {
            let without_clock = Scope::new(&filter_schema(self.columns_of.config()));
            filter.bind_predicate(&without_clock).ok()?;
        }
        let ends = [&self.old, &self.new].map(|end| end.as_ref().map(Snapshot::cache_key));
        let choices =
            (&self.choices.key, &self.chosen, &self.dropped, filter.map(ToString::to_string));
        let Choices { ignored, absolute, relative, .. } = &self.choices;
        let leniency = (ignored, absolute, relative);
        let key = (what, ends, self.columns_of.version(), choices, leniency);
        Some(cache.slot(CachePart::Diffs, self.columns_of.table_id(), key))
    }
}

fn memory_size(Paired { deleted, inserted, before, after }: &Paired) -> usize {
    [deleted, inserted, before, after].into_iter().map(retained_bytes).sum()
}
