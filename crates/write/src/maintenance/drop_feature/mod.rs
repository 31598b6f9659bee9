//! Taking a feature out of a table's protocol, so that older engines can use the table again.
//!
//! The history stays. Checkpoints on either side of the last commit spare such an engine the commits
//! that it cannot read, and the feature `checkpointProtection` keeps them in place.

mod rewrite;
mod uses;

use std::collections::BTreeSet;

use futures::TryStreamExt;
use prodelta_core::storage::encode_path;
use prodelta_core::{Error, Result};
use prodelta_log::Maintenance;
use prodelta_log::actions::FileKind;
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;

use self::rewrite::{clear, remove_row_ids};
use self::uses::{check_not_needed, has_traces, uses_vectors};
use crate::configuration::ConfigurationBuilder;
use crate::hooks::checkpoint;
use crate::transaction::{Operation, Outcome, Request, TransactionState};

/// A reader that finds a checkpoint damaged tries an earlier one, so Spark writes this many.
const BARRIER_CHECKPOINTS: usize = 3;

/// The features that can be dropped, each with the property that turns it on.
const DROPPABLE: [(Feature, Option<&str>); 13] = [
    (Feature::CHECK_CONSTRAINTS, None),
    (Feature::CHECKPOINT_PROTECTION, None),
    (Feature::COLUMN_MAPPING, None),
    (Feature::DELETION_VECTORS, Some(property::DELETION_VECTORS)),
    (Feature::DOMAIN_METADATA, None),
    (Feature::GEOSPATIAL, None),
    (Feature::IN_COMMIT_TIMESTAMP, Some(property::IN_COMMIT_TIMESTAMPS)),
    (Feature::MATERIALIZED_PARTITIONS, Some(property::MATERIALIZE_PARTITIONS)),
    (Feature::ROW_TRACKING, Some(property::ROW_TRACKING)),
    (Feature::TYPE_WIDENING, Some(property::TYPE_WIDENING)),
    (Feature::V2_CHECKPOINT, Some(property::CHECKPOINT_POLICY)),
    (Feature::VACUUM_PROTOCOL_CHECK, None),
    (Feature::VARIANT_SHREDDING, Some(property::VARIANT_SHREDDING)),
];

/// Turns a feature off, removes its traces from the latest state, and lowers the protocol. Await it
/// to run it.
///
/// That takes several commits. If it is interrupted, the table is sound and it can be run again.
#[derive(Debug, Clone)]
#[must_use = "nothing is dropped until this is awaited"]
pub struct DropFeature {
    request: Request,
    name: String,
}

/// The work of `Table::drop_feature`.
pub fn drop_feature(table: &TableHandle, name: String) -> DropFeature {
    DropFeature { request: Request::new(table), name }
}

crate::recordable!(DropFeature);
crate::runnable!(DropFeature => Outcome);

/// One of its commits.
#[derive(Debug, Clone, Copy)]
enum Step {
    TurnOff(&'static str),
    /// Makes the files and the metadata do without the feature.
    Clear(Feature),
    /// An empty commit, for a checkpoint of a state that does not use the feature.
    Barrier {
        protects_vectors: bool,
    },
    Downgrade(Feature),
}

impl DropFeature {
    async fn run(mut self) -> Result<Outcome> {
        let table = self.request.table.clone();
        let in_table = |error: Error| error.with_table(table.storage());
        self.request.options.check()?;
        let start = TransactionState::begin(self.request.clone()).await?;
        if start.is_replay().await.map_err(in_table)? {
            return start.unchanged();
        }
        let (feature, key) =
            start.base().and_then(|base| self.droppable(base)).map_err(in_table)?;
        check_not_needed(start.base()?, feature).await.map_err(in_table)?;
        // The caller's version has been checked, and only the last commit records their `txn`.
        self.request.options.expected_version = None;
        let mut earlier = self.request.clone();
        earlier.options.app_versions.clear();

        let mut warnings = Vec::new();
        if let Some(key) = key {
            warnings.extend(earlier.clone().run(Step::TurnOff(key)).await?.warnings);
        }
        let has_vectors = feature == Feature::DELETION_VECTORS;
        if has_vectors && uses_vectors(&table.latest().await?).await? {
            let mut purge = super::optimize(&table).purge();
            purge.request = earlier.clone();
            warnings.extend(purge.await?.warnings);
        }
        warnings.extend(earlier.clone().run(Step::Clear(feature)).await?.warnings);
        for number in (0..BARRIER_CHECKPOINTS).filter(|_| feature.is_for_readers()) {
            let barrier = Step::Barrier { protects_vectors: has_vectors && number == 0 };
            warnings
                .extend(checkpointed(&table, earlier.clone().run(barrier).await?).await?.warnings);
        }
        let mut outcome = self.request.run(Step::Downgrade(feature)).await?;
        if feature.is_for_readers()
            && let Err(error) = checkpointed(&table, outcome.clone()).await
        {
            warnings.push(format!(
                "older engines may need a checkpoint, which was not written: {error}"
            ));
        }
        outcome.warnings.extend(warnings);
        Ok(outcome)
    }

    fn droppable(&self, state: &Snapshot) -> Result<(Feature, Option<&'static str>)> {
        let (name, protocol) = (&self.name, state.config().protocol());
        let Some(feature) = Feature::named(name).filter(|it| protocol.has(*it)) else {
            return Err(Error::not_found(format!("the table has no feature `{name}`"))
                .with_hint(format!("Its features are {}.", protocol.feature_names().join(", "))));
        };
        if protocol.has(Feature::BRANCH) {
            return Err(Error::invalid("a feature cannot be dropped on a branch")
                .with_hint("Drop it on main."));
        }
        if protocol.has(Feature::CATALOG_MANAGED) {
            return Err(Error::unsupported("the table's catalog decides on dropping its features"));
        }
        let Some(known) = DROPPABLE.into_iter().find(|(it, _)| *it == feature) else {
            let names = DROPPABLE.map(|(feature, _)| feature.name).join(", ");
            return Err(Error::unsupported(format!("prodelta cannot drop the feature `{name}`"))
                .with_hint(format!("It can drop {names}.")));
        };
        if feature.is_for_readers() {
            state.log().require(Maintenance::Checkpoints)?;
        }
        Ok(known)
    }
}

async fn checkpointed(table: &TableHandle, outcome: Outcome) -> Result<Outcome> {
    let state = Snapshot::load(table.log(), Some(outcome.version)).await?;
    checkpoint(&state).await.map(|_| outcome).map_err(state.with_context())
}

impl Operation for Step {
    fn duplicate(&mut self) -> Option<Self> {
        Some(*self)
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let base = transaction.base()?.clone();
        match self {
            Self::TurnOff(key) => {
                let mut builder = ConfigurationBuilder::of(base.config());
                builder.unset_property(key)?;
                transaction.name("UNSET TBLPROPERTIES");
                transaction.parameter("properties", vec![key]);
                transaction.reconfigure(builder)
            }
            Self::Clear(feature) => clear(transaction, feature).await,
            Self::Barrier { protects_vectors } => {
                let paths =
                    if protects_vectors { vector_files(&base).await? } else { BTreeSet::new() };
                transaction.name(if paths.is_empty() {
                    "Empty Commit"
                } else {
                    "Deletion Vector Tombstones"
                });
                transaction.commit_with_tombstones(paths);
                Ok(())
            }
            Self::Downgrade(feature) => {
                // A commit that lands meanwhile might use the feature, so the check is made anew.
                transaction.forbid_rebase();
                check_not_needed(&base, feature).await?;
                check_unused(&base, feature).await?;
                if feature == Feature::ROW_TRACKING {
                    remove_row_ids(transaction).await?;
                }
                transaction.name("DROP FEATURE");
                transaction.parameter("featureName", feature.name);
                transaction.parameter("truncateHistory", false);
                downgraded(&base, feature).map(|config| transaction.update_metadata(config))
            }
        }
    }
}

async fn check_unused(state: &Snapshot, feature: Feature) -> Result<()> {
    let (config, name) = (state.config(), feature.name);
    let is_on = |(it, key): &(Feature, Option<&str>)| {
        *it == feature && key.and_then(|key| config.property(key)).is_some()
    };
    if DROPPABLE.iter().any(is_on) || has_traces(state, feature).await? {
        return Err(Error::invalid(format!(
            "another writer has used the feature `{name}` meanwhile"
        ))
        .with_hint("Stop it from doing so, and drop the feature again."));
    }
    Ok(())
}

/// The files of the deletion vectors that earlier versions need. An older engine's vacuum spares
/// them only if they have tombstones of their own.
async fn vector_files(state: &Snapshot) -> Result<BTreeSet<String>> {
    let storage = state.storage().clone();
    let found = state.replay(FileKind::Remove, Detail::NoStatistics, move |list, rows| {
        let mut paths = BTreeSet::new();
        for vector in rows.set_indices().filter_map(|row| list.get(row).deletion_vector) {
            let file = vector.location(&storage)?;
            paths.extend(file.as_ref().and_then(|file| storage.relative(file)).map(encode_path));
        }
        Ok(paths)
    });
    found.try_concat().await
}

fn downgraded(state: &Snapshot, feature: Feature) -> Result<TableConfiguration> {
    let (mut protocol, mut metadata) =
        (state.config().protocol().without(feature), state.config().metadata().clone());
    let leftovers: &[&str] = match feature {
        Feature::CHECKPOINT_PROTECTION => &[property::PROTECTED_BEFORE],
        Feature::COLUMN_MAPPING => &[property::COLUMN_MAPPING_MODE, property::MAX_COLUMN_ID],
        Feature::ROW_TRACKING => &[
            property::ROW_ID_COLUMN,
            property::ROW_TRACKING_SUSPENDED,
            property::ROW_VERSION_COLUMN,
        ],
        _ => &[],
    };
    metadata.configuration.retain(|key, _| !leftovers.contains(&key.as_str()));
    if feature.is_for_readers() {
        protocol.add_all(&[Feature::CHECKPOINT_PROTECTION]);
        let version = (state.version() + 1).to_string();
        metadata.configuration.insert(property::PROTECTED_BEFORE.to_owned(), version);
    }
    TableConfiguration::new(protocol, metadata)
}
