//! `OPTIMIZE`: compacting and sorting files without changing any row.

mod auto;
mod choice;
mod curve;

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{Error, Result};
use prodelta_expr::Expr;
use prodelta_log::Maintenance;
use prodelta_log::actions::DataFile;
use prodelta_log::checkpoint::Detail;
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Feature;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, bind_filter};
use prodelta_zset::Sorter;

pub(crate) use self::auto::AutoCompact;
use self::auto::AutoScope;
pub use self::auto::compact_by_tiers;
use self::choice::{Choice, RewriteScope};
use self::curve::{Order, Sample};
use crate::files::{Content, DEFAULT_TARGET_SIZE, Reuse, in_order, kept_columns, target_file_size};
use crate::transaction::{Operation, Request, TransactionState};

/// Rewrites small files into large ones, and drops the rows that deletion vectors mask. A clustered
/// table is also sorted by its clustering columns. Await it to run it.
///
/// Rows keep their values, IDs and commit versions. Other writers can go on: a commit conflicts
/// only if it changes one of the rewritten files, or the table's configuration.
#[derive(Debug, Clone)]
#[must_use = "nothing is rewritten until this is awaited"]
pub struct Optimize {
    pub(super) request: Request,
    filter: Option<Expr>,
    zorder: Vec<String>,
    target_size: Option<u64>,
    reach: RewriteScope,
    auto: Option<AutoScope>,
}

/// The work of `Table::optimize`.
pub fn optimize(table: &TableHandle) -> Optimize {
    let request = Request::new(table);
    Optimize {
        request,
        filter: None,
        zorder: Vec::new(),
        target_size: None,
        reach: RewriteScope::Usual,
        auto: None,
    }
}

impl Optimize {
    /// Looks only at the files that may hold rows for which `predicate` is true.
    /// Several filters must all hold.
    pub fn filter(mut self, predicate: impl Into<Expr>) -> Self {
        self.filter = self.filter.into_iter().chain([predicate.into()]).reduce(Expr::and);
        self
    }

    /// Sorts each partition in Z-order, so that a filter on any of `columns` can skip files.
    pub fn zorder(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.zorder = columns.into_iter().map(Into::into).collect();
        self
    }

    /// Writes files of about this size, in place of `delta.targetFileSize`.
    pub fn target_size(mut self, bytes: u64) -> Self {
        self.target_size = Some(bytes.max(1));
        self
    }

    /// Rewrites every file that has a deletion vector, however few rows it masks.
    pub fn purge(mut self) -> Self {
        self.reach = self.reach.max(RewriteScope::EveryVector);
        self
    }

    /// Rewrites every file, also those that another engine clustered.
    pub fn full(mut self) -> Self {
        self.reach = RewriteScope::EveryFile;
        self
    }

    /// The files to rewrite, grouped by partition, and oldest first within each.
    async fn choose(&self, base: &Snapshot, choice: &Choice<'_>) -> Result<Vec<Vec<DataFile>>> {
        let (config, now_ms) = (base.config(), base.storage().context().now_ms());
        let filter = self.filter.as_ref().map(|filter| bind_filter(config, filter, now_ms));
        let mut files = base.data_files(filter.transpose()?.as_ref(), Detail::Everything);
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        while let Some(file) = files.try_next().await? {
            if choice.considers(&file) {
                partitions.entry(partition_key(config, &file)).or_default().push(file);
            }
        }
        if let Some(auto) = &self.auto {
            partitions
                .iter_mut()
                .for_each(|(key, files)| auto.narrow(key, files, choice.target_size));
        }
        let chosen = partitions.into_values().map(|files| choice.among(files));
        Ok(chosen.filter(|files| !files.is_empty()).collect())
    }
}

/// Fails if the table's catalog keeps the layout of its files to itself.
pub(super) fn check_allowed(table: &Snapshot) -> Result<()> {
    match table.config().protocol().has(Feature::CATALOG_MANAGED) {
        true => table.log().require(Maintenance::Optimize),
        false => Ok(()),
    }
}

/// The values of the partition columns, as text.
type PartitionKey = Vec<Option<String>>;

fn partition_key(config: &TableConfiguration, file: &DataFile) -> PartitionKey {
    let values = config.partition_columns().iter().map(|&column| {
        let name = config.schema().fields[column].physical_name(config.mapping());
        file.partition_value(name).map(str::to_owned)
    });
    values.collect()
}

crate::awaitable!(Optimize);

impl Operation for Optimize {
    fn duplicate(&mut self) -> Option<Self> {
        Some(self.clone())
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let base = transaction.base()?.clone();
        check_allowed(&base)?;
        let order = Order::of(&base, &self.zorder).await?;
        let target_size = self.target_size.or(target_file_size(base.config())?);
        let target_size = target_size.unwrap_or(DEFAULT_TARGET_SIZE);
        let choice = Choice { target_size, reach: self.reach, order: order.as_ref() };
        let partitions = self.choose(&base, &choice).await?;
        let old = partitions.concat();
        // A full rewrite is how the table's Parquet settings come to hold for every file.
        let reuse =
            if self.reach == RewriteScope::EveryFile { Reuse::Nothing } else { Reuse::Pages };
        let mut new = match old.is_empty() {
            true => Vec::new(),
            false => rewrite(transaction, partitions, order.as_ref(), target_size, reuse).await?,
        };
        check_row_count(&old, &new)?;

        transaction.name("OPTIMIZE");
        if self.auto.is_some() {
            transaction.parameter("auto", true);
        }
        transaction
            .parameter("predicate", Vec::from_iter(self.filter.map(|filter| filter.to_string())));
        if let Some(order) = &order {
            transaction.parameter(
                if order.is_clustering { "clusterBy" } else { "zOrderBy" },
                order.names.clone(),
            );
            choice::mark_sorted(&mut new, order, &transaction.context().new_id().to_string());
        }
        let vectors = old.iter().filter(|file| file.deletion_vector.is_some()).count();
        transaction.metric("numDeletionVectorsRemoved", vectors as u64);
        for (verb, files) in [("Removed", &old), ("Added", &new)] {
            transaction.metric(&format!("num{verb}Files"), files.len() as u64);
            transaction
                .metric(&format!("num{verb}Bytes"), files.iter().map(|file| file.size).sum());
        }
        new.into_iter().for_each(|file| transaction.add(file, false));
        old.into_iter().try_for_each(|file| transaction.remove(file, false))
    }
}

async fn rewrite(
    transaction: &TransactionState,
    partitions: Vec<Vec<DataFile>>,
    order: Option<&Order>,
    target_size: u64,
    reuse: Reuse,
) -> Result<Vec<DataFile>> {
    let base = transaction.base()?;
    let mut writer = transaction.file_writer(Content::KeptRows)?.with_target_size(target_size);
    writer.expect_grouped();
    let Some(order) = order else {
        let reader =
            RowReader::new(base.storage(), base.config(), kept_columns(base.config()), None);
        let reads = partitions.into_iter().flatten().map(FileRead::live).collect();
        writer.copy(&reader, reads, reuse).await?;
        return writer.finish().await;
    };
    writer.keep_order()?;
    for files in partitions {
        let origin = files.first().map(|file| file.partition_values.clone()).unwrap_or_default();
        let mut rows = sorted(base, order, files).await?;
        while let Some(batch) = rows.try_next().await? {
            writer.push_from(&origin, batch).await?;
        }
    }
    writer.finish().await
}

/// The live rows of `files`, in order.
fn read(base: &Snapshot, columns: Vec<ReadColumn>, files: Vec<DataFile>) -> TryStream<RecordBatch> {
    let reader = RowReader::new(base.storage(), base.config(), columns, None);
    in_order(&reader, reader.row_groups(stream::iter(files).map(|file| Ok(FileRead::live(file)))))
}

/// The live rows of one partition's `files`, in Z-order. A first pass samples the sort columns, so
/// that values can be turned into ranks.
async fn sorted(
    base: &Snapshot,
    order: &Order,
    files: Vec<DataFile>,
) -> Result<TryStream<RecordBatch>> {
    let context = base.storage().context();
    let sample = read(base, order.columns(), files.clone())
        .try_fold(Sample::new(order)?, |sample, batch| compute(move || sample.with(&batch)));
    let sample = sample.await?;
    let curve = compute(|| Ok(sample.into_curve())).await?;
    let rows = read(base, kept_columns(base.config()), files);
    const RUN_BYTES: usize = 40 << 20;
    Sorter::sort(&context.runtime, rows, RUN_BYTES, move |batch| curve.positions(batch), Ok).await
}

/// Fails if the rewrite changed the number of rows. The commit has `dataChange = false`, so the
/// change data feed would not show a lost row.
fn check_row_count(old: &[DataFile], new: &[DataFile]) -> Result<()> {
    let rows = |files: &[DataFile]| files.iter().map(DataFile::num_live).sum::<Option<u64>>();
    match rows(old).zip(rows(new)) {
        Some((logged, found)) if logged != found => Err(Error::corrupt(format!(
            "the files to rewrite have {found} rows, but the log says {logged}"
        ))
        .with_hint("Verifying the table with `deep` names the files.")
        .with_option("deep")),
        _ => Ok(()),
    }
}
