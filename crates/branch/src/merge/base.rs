//! Finding the newest state that two sides both contain.

use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::{CommitId, Lineage, Pin, Ref, RefStore, TableHandle};
use prodelta_snapshot::Snapshot;

/// The state that a merge compares from.
#[derive(Debug, Clone)]
pub(super) struct MergeBase {
    pub(super) commit: CommitId,
    /// The rows at that commit. The files may be a deep branch's copies.
    pub(super) state: Snapshot,
    pub(super) lineage: Lineage,
    /// When the commit was made, if the merge takes only one.
    pub(super) picked_ms: Option<i64>,
}

impl MergeBase {
    pub(super) async fn named(target: &Snapshot, reference: &Ref) -> Result<Self> {
        Self::of(TableHandle::new(target.log().clone()).at(reference).await?).await
    }

    /// The state that contains all of `common`, the lineage that `source` and `target` share.
    pub(super) async fn find(
        source: &Snapshot,
        target: &Snapshot,
        common: &Lineage,
    ) -> Result<Self> {
        let refs = RefStore::of(source.log());
        let mut pins = refs.pins().await?;
        pins.retain(|pin| common.contains(&pin.state));
        // Prefer pins with kept files, and then those that one of the two sides holds.
        let is_theirs =
            |pin: &Pin| pin.holder == source.table_id() || pin.holder == target.table_id();
        pins.sort_by_key(|pin| (!pin.kept, !is_theirs(pin)));
        for pin in pins.iter().filter(|pin| pin.lineage.covers(common)) {
            if let Some(state) = refs.still_pinned(pin).await? {
                let (commit, lineage) = (pin.state.clone(), pin.lineage.clone());
                return Ok(Self { commit, state, lineage, picked_ms: None });
            }
        }
        // Only the bases of the latest states are pinned. An older base may still be readable from
        // its own log.
        for head in refs.roots().await?.heads {
            let Some(version) = common.version_of(head.state.table_id()) else { continue };
            let base = match Snapshot::load(head.state.log(), Some(version)).await {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                state => Self::of(state?).await?,
            };
            if base.lineage.covers(common) {
                return Ok(base);
            }
        }
        Err(no_base(&pins))
    }

    pub(super) async fn of(state: Snapshot) -> Result<Self> {
        let (commit, lineage) = (CommitId::of(&state), Lineage::of(&state).await?);
        Ok(Self { commit, state, lineage, picked_ms: None })
    }
}

/// `shared` are the pins that both sides contain.
fn no_base(shared: &[Pin]) -> Error {
    let is_newest = |pin: &&Pin| {
        !shared.iter().any(|other| other.state != pin.state && other.lineage.contains(&pin.state))
    };
    let mut newest: Vec<_> = shared.iter().filter(is_newest).map(|p| p.state.to_string()).collect();
    newest.sort();
    newest.dedup();
    let error = match newest.len() {
        0 | 1 => Error::not_found("the newest state that both sides contain is no longer kept"),
        _ => Error::invalid(format!(
            "the merge base is ambiguous: both sides contain {}, of which none contains the others",
            newest.join(" and ")
        )),
    };
    error
        .with_hint("Name the state to compare from (`base`), and check the result in a dry run.")
        .with_option("base")
}
