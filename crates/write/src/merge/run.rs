//! Carrying out a merge. The source is read once, in parts that fit in memory, and the table's
//! key columns once for each part.

use std::collections::HashMap;
use std::mem::take;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use futures::{StreamExt, TryStreamExt, future};
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{Reservation, Result, Runtime};
use prodelta_expr::BoundExpr;
use prodelta_log::actions::DataFile;
use prodelta_snapshot::read::{ReadColumn, RowReader};
use prodelta_zset::retained_bytes;
use roaring::RoaringTreemap;

use super::bind::Plan;
use super::join::Join;
use super::new_keys::NewKeys;
use crate::row_level::{Counts, Found, RowLevelWriter, find, find_where};
use crate::transaction::{KeySet, TransactionState};

const INSERTS_AT_ONCE: usize = 8192;
/// The memory that a part's key index takes for each row.
const INDEX_BYTES_PER_ROW: usize = 64;

/// For each file's path, the positions of the rows that a source row has matched so far.
type Matched = Arc<Mutex<HashMap<String, RoaringTreemap>>>;

/// Adds the merge's actions to `transaction`, and returns whether any row changed. The `source` has
/// canonical types.
pub(super) async fn run(
    plan: Plan,
    source: TryStream<RecordBatch>,
    transaction: &mut TransactionState,
) -> Result<bool> {
    let (plan, matched) = (Arc::new(plan), Matched::default());
    let mut row_writer = RowLevelWriter::new(transaction, plan.rules.clone(), plan.changes_rows())?;
    let runtime = transaction.context().runtime.clone();
    let mut batches = source.fuse().boxed();
    let mut is_first = true;
    let mut new_keys = NewKeys::new(runtime.budget());
    while let Some((part, _memory)) = next_part(&mut batches, &runtime).await? {
        let planned = plan.clone();
        let join = Arc::new(compute(move || Join::new(planned, part)).await?);
        // The keys of a source of many parts would take the memory that its later parts need.
        let keys = if take(&mut is_first) { keys_of(&plan, &join, &runtime)? } else { None };
        let files = transaction.read_files_by_key(Some(&join.file_filter), keys).await?;
        let unmatched =
            merge_part(&plan, join, files, &matched, &mut row_writer, transaction).await?;
        if plan.not_matched.is_empty() {
            continue;
        }
        row_writer.insert_unmatched(unmatched.batches(), &plan.not_matched).await?;
        if plan.is_by_key {
            let plan = plan.clone();
            let noted = compute(move || {
                unmatched.batches().try_for_each(|rows| new_keys.add(&plan, &rows?))?;
                Ok(new_keys)
            });
            new_keys = noted.await?;
        }
    }
    compute(|| new_keys.check_unique()).await?;
    let with_source = *row_writer.counts();
    if !plan.not_matched_by_source.is_empty() {
        apply_not_matched_by_source(&plan, &matched, &mut row_writer, transaction).await?;
    }
    let counts = row_writer.finish(transaction).await?;
    transaction.record_identities(&plan.rules)?;
    record(transaction, &with_source, &counts);
    Ok(counts.inserted + counts.updated + counts.deleted > 0)
}

/// As many of the source's rows as there is memory for, as one batch.
async fn next_part(
    batches: &mut TryStream<RecordBatch>,
    runtime: &Runtime,
) -> Result<Option<(RecordBatch, Reservation)>> {
    let (mut part, mut memory) = (Vec::new(), runtime.budget().reserve(0));
    while let Some(batch) = batches.try_next().await? {
        // Doubled, because `concat_batches` holds the batches and their copy at once.
        let bytes = 2 * (retained_bytes(&batch) + INDEX_BYTES_PER_ROW * batch.num_rows());
        part.push(batch);
        if !memory.try_grow(bytes) {
            memory.grow(bytes);
            break;
        }
    }
    let Some(schema) = part.first().map(RecordBatch::schema) else { return Ok(None) };
    let rows = runtime.compute(move || Ok(concat_batches(&schema, &part)?)).await?;
    memory.shrink(memory.bytes() / 2);
    Ok(Some((rows, memory)))
}

/// The rows of a part of the source that match none of the table's.
struct Unmatched {
    source: RecordBatch,
    rows: UInt32Array,
}

impl Unmatched {
    fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let (source, rows) = (self.source.clone(), self.rows.clone());
        (0..rows.len()).step_by(INSERTS_AT_ONCE).map(move |start| {
            let rows = rows.slice(start, INSERTS_AT_ONCE.min(rows.len() - start));
            Ok(take_record_batch(&source, &rows)?)
        })
    }
}

/// The table's side of the key, and its values in one part of the source.
fn keys_of(
    plan: &Plan,
    join: &Join,
    runtime: &Runtime,
) -> Result<Option<(Vec<BoundExpr>, Arc<KeySet>)>> {
    let keys = &plan.condition.keys;
    let values = keys.iter().map(|key| key.source.evaluate(&join.source)).collect::<Result<_>>()?;
    let set = KeySet::new(values, runtime);
    Ok(set.map(|set| (keys.iter().map(|key| key.target.clone()).collect(), set)))
}

/// Runs the `WHEN MATCHED` clauses for one part of the source, and returns its unmatched rows.
async fn merge_part(
    plan: &Arc<Plan>,
    join: Arc<Join>,
    files: Vec<DataFile>,
    matched: &Matched,
    row_writer: &mut RowLevelWriter,
    transaction: &mut TransactionState,
) -> Result<Unmatched> {
    let columns = join.columns.iter().map(|&column| ReadColumn::of_filter(&plan.config, column));
    let columns = columns.chain([ReadColumn::Position]).collect();
    let reader =
        RowReader::new(transaction.storage(), &plan.config, columns, Some(join.row_filter.clone()));
    let has_match: Arc<[AtomicBool]> = (0..join.source.num_rows()).map(|_| false.into()).collect();

    let (searcher, marks) = (join.clone(), has_match.clone());
    let found = find(&reader, files, move |batch| {
        searcher.matches(batch, |row| marks[row as usize].store(true, Relaxed))
    });
    let (checker, matched) = (join.clone(), matched.clone());
    let found =
        found.try_filter_map(move |found| future::ready(newly_matched(found, &matched, &checker)));
    match plan.matched.is_empty() {
        true => found.try_for_each(|_| future::ok(())).await?,
        false => row_writer.apply(found.boxed(), &plan.matched, Some(&join.source)).await?,
    }
    let unmatched = (0..).zip(has_match.iter()).filter(|(_, has_match)| !has_match.load(Relaxed));
    let rows = UInt32Array::from_iter_values(unmatched.map(|(row, _)| row));
    Ok(Unmatched { source: join.source.clone(), rows })
}

/// Records the `found` rows as matched, and drops those that an earlier part of the source matched.
/// Fails if such a second match is ambiguous.
fn newly_matched(mut found: Found, matched: &Matched, join: &Join) -> Result<Option<Found>> {
    let mut matched = matched.lock().unwrap_or_else(PoisonError::into_inner);
    let earlier = matched.entry(found.target.file.path.clone()).or_default();
    if let Some(again) = (&*found.positions & &*earlier).min() {
        join.allow_second_match(found.partners_of(&[again.cast_signed()]).value(0))?;
        let pairs = found.positions.iter().zip(&found.partners);
        found.partners =
            pairs.filter(|(row, _)| !earlier.contains(*row)).map(|(_, p)| *p).collect();
        found.positions = Arc::new(&*found.positions - &*earlier);
    }
    *earlier |= &*found.positions;
    Ok(Some(found).filter(|found| !found.positions.is_empty()))
}

/// Runs the `WHEN NOT MATCHED BY SOURCE` clauses. Files must not be pruned by `ON` here, because
/// these are the very rows for which it does not hold.
async fn apply_not_matched_by_source(
    plan: &Plan,
    matched: &Matched,
    row_writer: &mut RowLevelWriter,
    transaction: &mut TransactionState,
) -> Result<()> {
    let matched = take(&mut *matched.lock().unwrap_or_else(PoisonError::into_inner));
    let candidates = plan.not_matched_by_source.any_condition();
    let files = transaction.read_files(Some(&candidates)).await?;
    let found = find_where(transaction.storage(), &plan.config, files, candidates);
    let unmatched = found.try_filter_map(move |mut found| {
        if let Some(matched) = matched.get(&found.target.file.path) {
            found.positions = Arc::new(&*found.positions - matched);
        }
        future::ok(Some(found).filter(|found| !found.positions.is_empty()))
    });
    row_writer.apply(unmatched.boxed(), &plan.not_matched_by_source, None).await
}

/// Records the merge's metrics. Spark's change feed relies on them: if the row counts are all zero,
/// it reads no file of the commit.
fn record(transaction: &mut TransactionState, with_source: &Counts, all: &Counts) {
    let metrics = [
        ("numTargetRowsInserted", all.inserted),
        ("numTargetRowsUpdated", all.updated),
        ("numTargetRowsDeleted", all.deleted),
        ("numTargetRowsMatchedUpdated", with_source.updated),
        ("numTargetRowsMatchedDeleted", with_source.deleted),
        ("numTargetRowsNotMatchedBySourceUpdated", all.updated - with_source.updated),
        ("numTargetRowsNotMatchedBySourceDeleted", all.deleted - with_source.deleted),
        ("numTargetRowsCopied", all.copied),
        ("numOutputRows", all.inserted + all.updated + all.copied),
        ("numTargetFilesAdded", all.files_added),
        ("numTargetBytesAdded", all.bytes_added),
        ("numTargetFilesRemoved", all.files_removed),
        ("numTargetBytesRemoved", all.bytes_removed),
        ("numTargetChangeFilesAdded", all.change_files),
        ("numTargetDeletionVectorsAdded", all.vectors_added),
        ("numTargetDeletionVectorsRemoved", all.vectors_removed),
        ("numTargetDeletionVectorsUpdated", all.vectors_updated),
    ];
    metrics.into_iter().for_each(|(key, count)| transaction.metric(key, count));
}
