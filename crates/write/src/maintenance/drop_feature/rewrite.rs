//! Making a table's files and metadata do without a feature. No row changes.

use futures::TryStreamExt;
use prodelta_core::schema::keys;
use prodelta_core::{DataType, Result};
use prodelta_log::actions::{DataFile, DomainMetadata, StringPairs};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Feature;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::{FileRead, RowReader};

use super::uses::has_traces;
use crate::configuration::{clustering_domain, kept_clustering};
use crate::files::{Content, kept_columns};
use crate::transaction::{ROW_TRACKING_DOMAIN, TransactionState};

/// Stages whatever `feature` needs before it can go, which is often nothing.
pub(super) async fn clear(transaction: &mut TransactionState, feature: Feature) -> Result<()> {
    let base = transaction.base()?.clone();
    // Only the footers tell which files are shredded, so all are taken to be.
    let may_be_shredded = feature == Feature::VARIANT_SHREDDING
        && base.schema().contains_type(|it| *it == DataType::Variant);
    if !may_be_shredded && !has_traces(&base, feature).await? {
        return Ok(());
    }
    transaction.forbid_rebase();
    match feature {
        Feature::DOMAIN_METADATA => {
            transaction.name("DOMAIN METADATA CLEANUP");
            for domain in base.domains().await?.into_values() {
                transaction.set_domain(DomainMetadata { removed: true, ..domain });
            }
            Ok(())
        }
        Feature::COLUMN_MAPPING => {
            transaction.name("REMOVE COLUMN MAPPING");
            let config = without_keys(&base, &[keys::COLUMN_ID, keys::PHYSICAL_NAME])?;
            let clustering = kept_clustering(&base, config.schema()).await?;
            if !clustering.is_empty() {
                transaction.set_domain(clustering_domain(&config, &clustering)?);
            }
            rewrite_all(transaction, config).await
        }
        Feature::TYPE_WIDENING | Feature::VARIANT_SHREDDING => {
            transaction.name("REORG");
            let dropped = (feature == Feature::TYPE_WIDENING).then_some(keys::TYPE_CHANGES);
            rewrite_all(transaction, without_keys(&base, dropped.as_slice())?).await
        }
        _ => Ok(()),
    }
}

/// The configuration of `state` without the `dropped` keys in the metadata of any field.
fn without_keys(state: &Snapshot, dropped: &[&str]) -> Result<TableConfiguration> {
    let (mut schema, mut metadata) = (state.schema().clone(), state.config().metadata().clone());
    schema.edit_fields(&mut |it| it.metadata.retain(|key, _| !dropped.contains(&key.as_str())));
    metadata.schema_string = schema.to_json_string();
    if dropped.contains(&keys::PHYSICAL_NAME) {
        metadata.configuration.remove(property::COLUMN_MAPPING_MODE);
        metadata.configuration.remove(property::MAX_COLUMN_ID);
    }
    TableConfiguration::new(state.config().protocol().clone(), metadata)
}

/// Makes `config` the table's, which has the same columns, and stores every row anew under it.
async fn rewrite_all(transaction: &mut TransactionState, config: TableConfiguration) -> Result<()> {
    let base = transaction.base()?.clone();
    let mut old = transaction.read_files(None).await?;
    old.sort_by(|a, b| a.partition_values.cmp(&b.partition_values));
    let mappings = [base.config().mapping(), config.mapping()];
    let names = base.config().partition_columns().iter().map(|&column| {
        let (old, new) = (&base.schema().fields[column], &config.schema().fields[column]);
        (old.physical_name(mappings[0]), new.physical_name(mappings[1]).to_owned())
    });
    let names = Vec::from_iter(names);
    transaction.update_metadata(config);

    let reader = RowReader::new(base.storage(), base.config(), kept_columns(base.config()), None);
    let mut writer = transaction.file_writer(Content::KeptRows)?;
    writer.expect_grouped();
    for file in &old {
        let value = |name| file.partition_value(name).map(str::to_owned);
        let origin: StringPairs =
            names.iter().map(|(old, new)| (new.clone(), value(old))).collect();
        let mut rows = reader.read_in_order(FileRead::live(file.clone()));
        while let Some(batch) = rows.try_next().await? {
            writer.push_from(&origin, batch).await?;
        }
    }
    writer.finish().await?.into_iter().for_each(|file| transaction.add(file, false));
    old.into_iter().try_for_each(|file| transaction.remove(file, false))
}

/// Logs the files again without their row IDs, and removes the high-water mark.
pub(super) async fn remove_row_ids(transaction: &mut TransactionState) -> Result<()> {
    for file in transaction.read_files(None).await? {
        if file.base_row_id.is_some() {
            let (base_row_id, default_row_commit_version) = (None, None);
            transaction.amend(DataFile { base_row_id, default_row_commit_version, ..file });
        }
    }
    if let Some(mark) = transaction.base()?.domains().await?.remove(ROW_TRACKING_DOMAIN) {
        transaction.set_domain(DomainMetadata { removed: true, ..mark });
    }
    Ok(())
}
