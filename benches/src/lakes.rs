//! What a lake asks of an object store, where each request takes 30 ms and computing takes no time.

use std::sync::Arc;

use futures::future::try_join_all;
use prodelta::{Lake, Ref, Result, TableOptions};

use crate::distant::DistantStore;
use crate::orders;
use crate::round_trips::{Cost, cost, on_paused_clock};

const CHANGED_TABLES: usize = 3;
/// What a merge is promised not to exceed. The other jobs grow with the lake.
const MERGE_ROUND_TRIPS: u128 = 50;

/// Branches a lake of `tables` tables, changes three of them, merges, and reads the lake's state.
pub fn measure(tables: usize) -> Result<[Cost; 3]> {
    on_paused_clock(async {
        let store = DistantStore::default();
        let lake = Lake::with_options(
            "memory:///lake",
            TableOptions::new().object_store(Arc::new(store.clone())),
        )?;
        let append = async |lake: &Lake, table: usize, id| {
            lake.table(format!("t{table}"))?.append(orders(id..id + 1)?).await
        };
        try_join_all((0..tables).map(|table| append(&lake, table, 0))).await?;
        lake.create().await?;

        let create =
            cost(&store, "Create a branch".into(), u128::MAX, lake.create_branch("load")).await?;
        let load = lake.branch("load")?;
        try_join_all((0..CHANGED_TABLES).map(|table| append(&load, table, 1))).await?;
        let merge = async {
            let report = lake.merge_branch(Ref::named("load")).await?;
            assert_eq!(report.outcome.tables.len(), CHANGED_TABLES);
            Ok(())
        };
        let merge = cost(&store, "Merge 3 changed tables".into(), MERGE_ROUND_TRIPS, merge).await?;
        Ok([
            create,
            merge,
            cost(&store, "Open all tables in one state".into(), u128::MAX, lake.snapshot()).await?,
        ])
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_merge_costs_the_same_in_a_larger_lake() {
        let [[_, small, _], [_, large, _]] = [4, 40].map(|tables| super::measure(tables).unwrap());
        assert_eq!((small.requests, small.round_trips), (large.requests, large.round_trips));
        assert!(large.round_trips <= large.limit, "{large:?}");
    }
}
