//! Writing the `.crc` companion of a commit. Wrong totals are fatal to Spark, so they are exact.

use std::sync::Arc;

use futures::TryStreamExt;
use prodelta_log::Result;
use prodelta_log::actions::{Actions, DataFile, FileKind};
use prodelta_log::checkpoint::Detail;
use prodelta_log::checksum::{Checksum, Totals};
use prodelta_log::definition::property;
use prodelta_log::listing::checksum_path;
use prodelta_log::protocol::Feature;
use prodelta_snapshot::Snapshot;

use super::Draft;

/// Longer lists of transactions or domains are left out, which readers take for "unknown".
const MOST_LISTED: usize = 1000;

impl Draft {
    /// Writes the companion of `state`, which this draft led to as `commit`.
    pub(super) async fn write_companion(
        &self,
        state: &Snapshot,
        commit: &[u8],
    ) -> Result<Arc<Checksum>> {
        let totals = match self.carried_totals() {
            Some(totals) => totals,
            None => replayed_totals(state).await?,
        };
        let definition = state.definition();
        let has_vectors = definition.protocol().has(Feature::DELETION_VECTORS);
        // Which transactions have expired depends on the reader's clock.
        let transactions = match definition.property(property::TRANSACTION_RETENTION) {
            Some(_) => None,
            None => listed(state.transactions().await?.into_values()),
        };
        let first_line = commit.split(|byte| *byte == b'\n').next().unwrap_or_default();
        let info = Actions::parse(first_line)?.commit_info.unwrap_or_default();
        let checksum = Checksum {
            version: state.version(),
            txn_id: info.text("txnId").map(str::to_owned),
            table_size_bytes: totals.bytes,
            num_files: totals.files,
            num_deleted_records_opt: has_vectors.then_some(totals.deleted_rows),
            num_deletion_vectors_opt: has_vectors.then_some(totals.deletion_vectors),
            num_metadata: 1,
            num_protocol: 1,
            in_commit_timestamp_opt: info.in_commit_timestamp(),
            set_transactions: transactions,
            domain_metadata: listed(state.domains().await?.into_values()),
            metadata: definition.metadata().clone(),
            protocol: definition.protocol().clone(),
            digests: Checksum::next_digests(state.checksum().as_deref(), state.version(), commit),
        };
        self.storage().file(&checksum_path(state.version()))?.write(checksum.to_bytes()?).await?;
        Ok(Arc::new(checksum))
    }

    /// The totals after this commit, if those before it are known.
    fn carried_totals(&self) -> Option<Totals> {
        let mut totals = sum(&self.added);
        if let Some(base) = &self.base {
            let known = base.checksum().filter(|checksum| checksum.version == base.version())?;
            let none = (!known.protocol.has(Feature::DELETION_VECTORS)).then_some(0);
            totals += Totals {
                files: known.num_files,
                bytes: known.table_size_bytes,
                deletion_vectors: known.num_deletion_vectors_opt.or(none)?,
                deleted_rows: known.num_deleted_records_opt.or(none)?,
            };
        }
        let gone = sum(&self.removed);
        Some(Totals {
            files: totals.files.checked_sub(gone.files)?,
            bytes: totals.bytes.checked_sub(gone.bytes)?,
            deletion_vectors: totals.deletion_vectors.checked_sub(gone.deletion_vectors)?,
            deleted_rows: totals.deleted_rows.checked_sub(gone.deleted_rows)?,
        })
    }
}

fn sum(files: &[DataFile]) -> Totals {
    let mut totals = Totals::default();
    for file in files {
        totals.add(file.size, file.deletion_vector.as_ref().map(|vector| vector.cardinality));
    }
    totals
}

async fn replayed_totals(state: &Snapshot) -> Result<Totals> {
    let count = |list: &_, rows| Ok(Totals::of(list, &rows));
    let mut lists = state.replay(FileKind::Add, Detail::NoStatistics, count);
    let mut totals = Totals::default();
    while let Some(more) = lists.try_next().await? {
        totals += more;
    }
    Ok(totals)
}

fn listed<T>(items: impl ExactSizeIterator<Item = T>) -> Option<Vec<T>> {
    (items.len() <= MOST_LISTED).then(|| items.collect())
}
