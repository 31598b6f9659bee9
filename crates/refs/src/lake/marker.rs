//! The `txn` action by which a table's own log says how far the lake's commits have got in it.
//!
//! A marker only ever grows, and two commits that both set it conflict. So a table lands a lake
//! commit at most once, however many writers try, and never after it has cancelled that commit.

use prodelta_core::{ErrorKind, Result};
use prodelta_log::actions::AppTransaction;
use prodelta_snapshot::Snapshot;

use super::LakeStore;
use crate::lineage::NEVER_EXPIRES_MS;

/// How the `appId` of a marker starts. The lake's ID follows.
pub const MARKER_PREFIX: &str = "prodelta.lake.";

/// The last lake commit that reached a table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Marker {
    /// Its number, or 0 if there was none.
    pub number: u64,
    /// Whether the table has undone it, or has barred it from landing.
    pub is_cancelled: bool,
}

impl Marker {
    /// The marker that the commit `number` lands with.
    pub fn landed(number: u64) -> Self {
        Self { number, is_cancelled: false }
    }

    /// The marker that cancels the commit `number`.
    pub fn cancelled(number: u64) -> Self {
        Self { number, is_cancelled: true }
    }

    /// The marker of the lake with the ID `lake` in `state`, or in a table that does not exist.
    pub async fn of(state: Option<&Snapshot>, lake: &str) -> Result<Self> {
        let Some(state) = state else { return Ok(Self::default()) };
        Ok(state.app_version(&Self::app_id(lake)).await?.map(Self::decode).unwrap_or_default())
    }

    /// The `appId` of the markers of the lake with the ID `lake`.
    pub fn app_id(lake: &str) -> String {
        format!("{MARKER_PREFIX}{lake}")
    }

    /// The action that sets this marker.
    pub fn to_action(self, lake: &str) -> AppTransaction {
        let version = (2 * self.number + u64::from(self.is_cancelled)).cast_signed();
        AppTransaction { app_id: Self::app_id(lake), version, last_updated: Some(NEVER_EXPIRES_MS) }
    }

    fn decode(version: i64) -> Self {
        let version = version.max(0).cast_unsigned();
        Self { number: version / 2, is_cancelled: version % 2 == 1 }
    }

    /// Whether `state` has a part of a lake commit that is unfinished, or was undone later. Readers
    /// of the lake then need an earlier version of the table. False if the lake may not be read.
    pub async fn is_unsettled(state: &Snapshot) -> Result<bool> {
        let Some((store, _)) = LakeStore::around(state.storage()) else { return Ok(false) };
        for (app_id, txn) in state.transactions().await? {
            let Some(lake) = app_id.strip_prefix(MARKER_PREFIX) else { continue };
            let marker = Self::decode(txn.version);
            // A table that was copied out of its lake still has the marker.
            let record = match store.record_if_exists(marker.number).await {
                Err(error) if error.kind() == ErrorKind::Refused => None,
                record => record?,
            };
            let Some(record) = record.filter(|record| record.intent.lake == lake) else { continue };
            if !record.is_finished() || record.is_committed() == marker.is_cancelled {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
