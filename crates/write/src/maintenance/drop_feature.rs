//! Taking a feature out of a table's protocol, so that older engines can use the table again.
//!
//! The history stays. Checkpoints on either side of the last commit spare such an engine the commits
//! that it cannot read, and the feature `checkpointProtection` keeps them in place.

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

use crate::configuration::ConfigurationBuilder;
use crate::hooks::checkpoint;
use crate::transaction::{Operation, Outcome, Request, TransactionState};

/// A reader that finds a checkpoint damaged tries an earlier one, so Spark writes this many.
const BARRIER_CHECKPOINTS: usize = 3;

/// The features that can be dropped, each with the property that turns it on.
const DROPPABLE: [(Feature, Option<&str>); 6] = [
    (Feature::CHECK_CONSTRAINTS, None),
    (Feature::DELETION_VECTORS, Some(property::DELETION_VECTORS)),
    (Feature::IN_COMMIT_TIMESTAMP, Some(property::IN_COMMIT_TIMESTAMPS)),
    (Feature::MATERIALIZED_PARTITIONS, Some(property::MATERIALIZE_PARTITIONS)),
    (Feature::V2_CHECKPOINT, Some(property::CHECKPOINT_POLICY)),
    (Feature::VACUUM_PROTOCOL_CHECK, None),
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
runnable!(DropFeature => Outcome);

/// One of its commits.
#[derive(Debug, Clone, Copy)]
enum Step {
    TurnOff(&'static str),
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
                check_unused(&base, feature).await?;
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
    let keys = config.metadata().configuration.keys();
    let constraints =
        Vec::from_iter(keys.filter_map(|key| key.strip_prefix(property::CONSTRAINT_PREFIX)));
    if feature == Feature::CHECK_CONSTRAINTS && !constraints.is_empty() {
        return Err(Error::invalid(format!(
            "the table has constraints: {}",
            constraints.join(", ")
        ))
        .with_hint("Drop them first."));
    }
    let is_on = |(it, key): &(Feature, Option<&str>)| {
        *it == feature && key.and_then(|key| config.property(key)).is_some()
    };
    if DROPPABLE.iter().any(is_on)
        || (feature == Feature::DELETION_VECTORS && uses_vectors(state).await?)
    {
        return Err(Error::invalid(format!(
            "another writer has used the feature `{name}` meanwhile"
        ))
        .with_hint("Stop it from doing so, and drop the feature again."));
    }
    Ok(())
}

async fn uses_vectors(state: &Snapshot) -> Result<bool> {
    let files = state.data_files(None, Detail::NoStatistics);
    files.try_any(|file| std::future::ready(file.deletion_vector.is_some())).await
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
    if feature.is_for_readers() {
        protocol.add_all(&[Feature::CHECKPOINT_PROTECTION]);
        let version = (state.version() + 1).to_string();
        metadata.configuration.insert(property::PROTECTED_BEFORE.to_owned(), version);
    }
    TableConfiguration::new(protocol, metadata)
}
