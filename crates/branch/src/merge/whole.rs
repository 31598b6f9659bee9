//! The merges of a lake's tables that take or leave a whole table: of one that a side has dropped,
//! and of a view. A view's rows follow from its sources, so combining two sets of them means nothing.

use prodelta_core::{Result, Version};
use prodelta_log::actions::DomainMetadata;
use prodelta_log::protocol::Feature;
use prodelta_refs::{BRANCH_FOLDER, RefStore, VIEW_DOMAIN, is_on_lake_branch};
use prodelta_snapshot::Snapshot;
use prodelta_write::maintenance::restore_state;
use prodelta_write::{TransactionState, is_dropped};
use serde_json::Value;

use super::stage::is_unchanged;
use super::three_way::ThreeWay;

/// What becomes of the whole target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WholeMerge {
    Keep,
    /// Like `Keep`, for a view that both sides have refreshed.
    KeepStale,
    TakeSource,
    Drop,
    Conflict(&'static str),
}

/// `None` if the table is to be merged row by row.
pub(super) async fn decide(states: ThreeWay<&Snapshot>) -> Result<Option<WholeMerge>> {
    let ThreeWay { base, source, target } = states;
    let dropped = futures::try_join!(is_dropped(base), is_dropped(source), is_dropped(target))?;
    let queries = futures::try_join!(query_of(base), query_of(source), query_of(target))?;
    let is_view =
        (queries.1.is_some() || queries.2.is_some()) && is_of_lake(source, target).await?;
    if dropped == (false, false, false) && !is_view {
        return Ok(None);
    }
    let (theirs, ours) =
        futures::try_join!(is_unchanged(base, source), is_unchanged(base, target))?;
    let (their_query, our_query) = (queries.1 == queries.0, queries.2 == queries.0);
    Ok(Some(match dropped {
        (_, true, true) | (true, true, false) => WholeMerge::Keep,
        _ if theirs && their_query => WholeMerge::Keep,
        (_, true, false) if our_query && (ours || is_view) => WholeMerge::Drop,
        (_, true, false) => {
            WholeMerge::Conflict("the source dropped the table, and the target changed it")
        }
        (true, false, true) => WholeMerge::TakeSource,
        (false, false, true) if is_view && their_query => WholeMerge::Keep,
        (false, false, true) => {
            WholeMerge::Conflict("the target dropped the table, and the source changed it")
        }
        (true, false, false) => WholeMerge::Conflict(BOTH_CREATED),
        _ if our_query && (ours || (!their_query && queries.0.is_some())) => WholeMerge::TakeSource,
        _ if queries.2.is_some() && (their_query || queries.1 == queries.2) => {
            WholeMerge::KeepStale
        }
        _ => WholeMerge::Conflict("the two sides gave the view different definitions"),
    }))
}

/// What becomes of a `target` that shares no history with `source`.
pub(super) async fn decide_unrelated(
    source: &Snapshot,
    target: Option<&Snapshot>,
) -> Result<WholeMerge> {
    Ok(match target {
        _ if is_dropped(source).await? => WholeMerge::Keep,
        Some(target) if !is_dropped(target).await? => WholeMerge::Conflict(BOTH_CREATED),
        _ => WholeMerge::TakeSource,
    })
}

const BOTH_CREATED: &str = "both sides created a table of this name";

/// A branch of a single view is a plain table, so only a lake's branches have definitions to merge.
async fn is_of_lake(source: &Snapshot, target: &Snapshot) -> Result<bool> {
    let (source, target) =
        futures::try_join!(is_on_lake_branch(source.log()), is_on_lake_branch(target.log()))?;
    Ok(source || target)
}

async fn query_of(state: &Snapshot) -> Result<Option<Value>> {
    if !state.config().protocol().has(Feature::DOMAIN_METADATA) {
        return Ok(None);
    }
    let domain = state.domains().await?.remove(VIEW_DOMAIN);
    Ok(domain.map(|it| {
        serde_json::from_str::<Value>(&it.configuration).unwrap_or_default()["sql"].take()
    }))
}

/// Gives the target the rows, the configuration and any query of `source`.
pub(super) async fn take(transaction: &mut TransactionState, source: &Snapshot) -> Result<()> {
    restore_state(transaction, source).await?;
    carry_view(transaction, source).await
}

/// Gives the target the view's definition of `source`, or none if `source` has none.
pub(super) async fn carry_view(
    transaction: &mut TransactionState,
    source: &Snapshot,
) -> Result<()> {
    let (version, ours) = match transaction.base() {
        Ok(target) => (target.version() + 1, target.domains().await?.remove(VIEW_DOMAIN)),
        Err(_) => (0, None),
    };
    let removed = ours.map(|ours| DomainMetadata { removed: true, ..ours });
    inherited_view(source, version)
        .await?
        .or(removed)
        .into_iter()
        .for_each(|it| transaction.set_domain(it));
    Ok(())
}

/// The definition of the view `state`, for another log that takes its rows as `version`. It has none
/// of the operators' state, whose files the view's next refresh deletes (spec/views.md).
pub(crate) async fn inherited_view(
    state: &Snapshot,
    version: Version,
) -> Result<Option<DomainMetadata>> {
    let Some(domain) = state.domains().await?.remove(VIEW_DOMAIN) else { return Ok(None) };
    let Ok(Value::Object(mut view)) = serde_json::from_str(&domain.configuration) else {
        return Ok(Some(domain));
    };
    let own_branch = format!("/{}/{}", BRANCH_FOLDER, RefStore::name_of(state.storage()));
    let sources = view
        .get_mut("sources")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|it| it.values_mut());
    for location in sources.filter_map(|source| source.get_mut("location")) {
        let main =
            location.as_str().and_then(|it| it.trim_end_matches('/').strip_suffix(&own_branch));
        if let Some(main) =
            main.filter(|main| main.strip_prefix("../").is_some_and(|name| !name.contains('/')))
        {
            *location = format!("{main}/").into();
        }
    }
    let fields = [
        ("inherited", true.into()),
        ("version", version.into()),
        ("fingerprint", "".into()),
        ("memory", Value::Array(Vec::new())),
    ];
    view.extend(fields.map(|(key, value): (&str, Value)| (key.to_owned(), value)));
    Ok(Some(DomainMetadata { configuration: Value::Object(view).to_string(), ..domain }))
}
