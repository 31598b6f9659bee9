//! Whether a table still uses a feature.

use futures::TryStreamExt;
use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_core::{DataType, Error, Result};
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::property;
use prodelta_log::protocol::Feature;
use prodelta_snapshot::Snapshot;

use crate::rows::NEEDS_MAPPING;

/// Fails if the table needs `feature` for something that only its owner can give up.
pub(super) async fn check_not_needed(state: &Snapshot, feature: Feature) -> Result<()> {
    let (config, fields) = (state.config(), state.schema().all_fields().into_iter());
    let (what, names, hint): (_, Vec<&str>, _) = match feature {
        Feature::CHECK_CONSTRAINTS => {
            let keys = config.metadata().configuration.keys();
            let names = keys.filter_map(|key| key.strip_prefix(property::CONSTRAINT_PREFIX));
            ("constraints", names.collect(), "Drop them first.")
        }
        Feature::COLUMN_MAPPING => {
            let odd = fields.map(|it| it.name.as_str()).filter(|it| it.contains(NEEDS_MAPPING));
            ("names that need column mapping", odd.collect(), "Rename them first.")
        }
        Feature::DOMAIN_METADATA => {
            let users = [Feature::CLUSTERING, Feature::COLLATIONS, Feature::ROW_TRACKING];
            let users = users.into_iter().filter(|it| config.protocol().has(*it));
            ("features that need it", users.map(|it| it.name).collect(), "They must go first.")
        }
        Feature::GEOSPATIAL => {
            let shapes = fields.filter(|it| it.data_type.contains(&DataType::is_spatial));
            ("spatial columns", shapes.map(|it| it.name.as_str()).collect(), "Drop them first.")
        }
        Feature::CHECKPOINT_PROTECTION => return check_history_is_gone(state).await,
        _ => return Ok(()),
    };
    match names.is_empty() {
        true => Ok(()),
        false => {
            Err(Error::invalid(format!("the table has {what}: {}", names.join(", ")))
                .with_hint(hint))
        }
    }
}

async fn check_history_is_gone(state: &Snapshot) -> Result<()> {
    let before = state.config().integer(property::PROTECTED_BEFORE)?.unwrap_or(0);
    match state.segment_from(0).await?.commits.keys().next() {
        Some(first) if first.cast_signed() < before => {
            Err(Error::invalid(format!("the log still has protected versions before {before}"))
                .with_hint("They are cleaned up once all have passed delta.logRetentionDuration."))
        }
        _ => Ok(()),
    }
}

/// Whether the files or the metadata have what dropping `feature` removes.
pub(super) async fn has_traces(state: &Snapshot, feature: Feature) -> Result<bool> {
    let fields = state.schema().all_fields();
    Ok(match feature {
        Feature::COLUMN_MAPPING => state.config().mapping() != ColumnMapping::None,
        Feature::DELETION_VECTORS => uses_vectors(state).await?,
        Feature::DOMAIN_METADATA => !state.domains().await?.is_empty(),
        Feature::TYPE_WIDENING => {
            fields.iter().any(|it| it.metadata.contains_key(keys::TYPE_CHANGES))
        }
        _ => false,
    })
}

pub(super) async fn uses_vectors(state: &Snapshot) -> Result<bool> {
    let files = state.data_files(None, Detail::NoStatistics);
    files.try_any(|file| std::future::ready(file.deletion_vector.is_some())).await
}
