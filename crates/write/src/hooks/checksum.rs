//! Writing the `.crc` file of a commit. Wrong totals are fatal to Spark, so they are exact.

use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::BoxFuture;
use prodelta_core::Result;
use prodelta_log::Maintenance;
use prodelta_log::actions::{Actions, DataFile, FileKind};
use prodelta_log::checkpoint::Detail;
use prodelta_log::checksum::{Checksum, Totals};
use prodelta_log::configuration::property;
use prodelta_log::protocol::Feature;
use prodelta_snapshot::Snapshot;

use super::{Committed, PostCommitHook};

/// Longer lists of transactions or domains are left out, which readers take for "unknown".
/// Spark lists as many transactions. Every merged branch leaves one, and the lists would else come
/// to fill the log.
const MAX_LISTED: usize = 100;

/// Writes the `.crc` file of every commit.
#[derive(Debug)]
pub(super) struct WriteChecksum;

impl PostCommitHook for WriteChecksum {
    fn failure(&self) -> &'static str {
        "the checksum file was not written"
    }

    fn run<'a>(&self, commit: &'a mut Committed) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if commit.after.log().allows(Maintenance::Checksums) {
                let checksum = checksum_of(commit).await?;
                commit.after.log().write_checksum(&checksum).await?;
                commit.after = commit.after.with_checksum(Arc::new(checksum));
            }
            Ok(())
        })
    }
}

async fn checksum_of(commit: &Committed) -> Result<Checksum> {
    let state = &commit.after;
    let totals = match carried_totals(commit) {
        Some(totals) => totals,
        None => replayed_totals(state).await?,
    };
    let config = state.config();
    let has_vectors = config.protocol().has(Feature::DELETION_VECTORS);
    // Which transactions have expired depends on the reader's clock.
    let transactions = match config.property(property::TRANSACTION_RETENTION) {
        Some(_) => None,
        None if had_too_many_transactions(commit) => None,
        None => listed(state.transactions().await?.into_values()),
    };
    let first_line = commit.bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let info = Actions::parse(first_line)?.commit_info.unwrap_or_default();
    Ok(Checksum {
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
        metadata: config.metadata().clone(),
        protocol: config.protocol().clone(),
        digests: Checksum::next_digests(
            state.checksum().as_deref(),
            state.version(),
            &commit.bytes,
        ),
    })
}

/// Whether our `.crc` file of the version before left them out. Only expiry makes them fewer, so
/// the log need not be replayed to count them again.
fn had_too_many_transactions(commit: &Committed) -> bool {
    let known = commit.before.as_ref().and_then(Snapshot::checksum);
    known.is_some_and(|known| known.set_transactions.is_none() && !known.digests.is_empty())
        && !commit.changes_config
}

/// The totals after this commit, if those before it are known.
fn carried_totals(commit: &Committed) -> Option<Totals> {
    let mut totals = sum(&commit.added);
    if let Some(base) = &commit.before {
        let known = base.checksum().filter(|checksum| checksum.version == base.version())?;
        let none = (!known.protocol.has(Feature::DELETION_VECTORS)).then_some(0);
        totals += Totals {
            files: known.num_files,
            bytes: known.table_size_bytes,
            deletion_vectors: known.num_deletion_vectors_opt.or(none)?,
            deleted_rows: known.num_deleted_records_opt.or(none)?,
        };
    }
    let gone = sum(&commit.removed);
    Some(Totals {
        files: totals.files.checked_sub(gone.files)?,
        bytes: totals.bytes.checked_sub(gone.bytes)?,
        deletion_vectors: totals.deletion_vectors.checked_sub(gone.deletion_vectors)?,
        deleted_rows: totals.deleted_rows.checked_sub(gone.deleted_rows)?,
    })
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
    (items.len() <= MAX_LISTED).then(|| items.collect())
}
