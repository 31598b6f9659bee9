//! Statistics for files that another program wrote, from their Parquet footers.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::storage::Storage;
use prodelta_core::tasks::spawn;
use prodelta_log::actions::DataFile;
use prodelta_parquet::{ParquetFile, Strings};

use crate::files::StatisticsPlan;
use crate::transaction::TransactionState;

/// Fills in statistics, from the Parquet footer, for each of `files` that has no row count.
pub(crate) async fn with_row_counts(
    transaction: &TransactionState,
    files: Vec<DataFile>,
) -> Result<Vec<DataFile>> {
    let (storage, plan) =
        (transaction.storage().clone(), Arc::new(StatisticsPlan::new(transaction.config()?)?));
    let concurrency = storage.concurrency();
    let counted =
        stream::iter(files).map(move |file| spawn(count(storage.clone(), plan.clone(), file)));
    counted.buffered(concurrency).try_collect().await
}

async fn count(storage: Storage, plan: Arc<StatisticsPlan>, file: DataFile) -> Result<DataFile> {
    if file.num_records().is_some() {
        return Ok(file);
    }
    let parquet =
        ParquetFile::open(storage.resolve(&file.path)?, file.size, Strings::Views).await?;
    let footer = parquet.metadata();
    // With a deletion vector, log only the count: the bounds may come from deleted rows.
    let stats = match file.deletion_vector {
        Some(_) => StatisticsPlan::row_count_of(footer),
        None => plan.of_footer(footer),
    };
    Ok(DataFile { stats: Some(stats), ..file })
}
