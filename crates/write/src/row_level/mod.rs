//! The row-level writer, which delete, update, merge and replace-where share.
//!
//! It first finds the touched rows, reading only the condition's columns. It then reads just those
//! rows, and applies the clauses that delete or update them. At the end each touched file is either
//! masked with a deletion vector, or rewritten without those rows.

mod assign;
mod clauses;
mod find;
mod key_bounds;
mod lookup;
mod patch;
mod rewrite_or_mask;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::storage::Storage;
use prodelta_core::tasks::{TryStream, concatenate, spawn};
use prodelta_core::{Admission, Result};
use prodelta_expr::BoundExpr;
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, Rows};
use roaring::RoaringTreemap;

pub(crate) use self::assign::{Assignments, assigned_path};
pub(crate) use self::clauses::{BoundClause, Clauses};
use self::clauses::{Effects, RowLayout};
pub(crate) use self::find::{Found, Target, TouchedRows, find, find_where, positions};
pub(crate) use self::key_bounds::{among, most_selective, within_range};
pub use self::lookup::{find_any_key, key_filter};
pub use self::patch::Patch;
pub(crate) use self::rewrite_or_mask::Counts;
use crate::files::{Content, FileWriter, is_on_partitions, partition_rows};
use crate::rows::{RowRules, Spool};
use crate::transaction::TransactionState;

/// Collects the changes to rows that one commit makes.
pub(crate) struct RowLevelWriter {
    storage: Storage,
    config: Arc<TableConfiguration>,
    layout: RowLayout,
    data: FileWriter,
    feed: Option<FeedSink>,
    /// For each path, the file and the positions of the rows that it loses.
    touched: BTreeMap<String, (Arc<Target>, RoaringTreemap)>,
    counts: Counts,
    /// Whether rows are only counted.
    is_dry_run: bool,
}

/// Where the rows of the change data feed go.
enum FeedSink {
    Files(Box<FileWriter>),
    /// For one operation of several. A later one may change the same rows again.
    Spool(Spool),
}

impl FeedSink {
    fn of(transaction: &TransactionState) -> Result<Self> {
        Ok(match transaction.is_step() {
            true => Self::Spool(Spool::new(&transaction.context().runtime)),
            false => Self::Files(Box::new(transaction.file_writer(Content::Changes)?)),
        })
    }
}

impl RowLevelWriter {
    /// `needs_feed` may be false if the operation only inserts rows or removes whole files. Readers
    /// derive the change data feed of such a commit without `cdc` files.
    pub(crate) fn new(
        transaction: &TransactionState,
        rules: Arc<RowRules>,
        needs_feed: bool,
    ) -> Result<Self> {
        let config = transaction.config()?.clone();
        let has_feed = needs_feed && config.has_change_data_feed();
        Ok(Self {
            storage: transaction.storage().clone(),
            layout: RowLayout::new(&config, rules, has_feed),
            config,
            data: transaction.file_writer(Content::KeptRows)?,
            feed: has_feed.then(|| FeedSink::of(transaction)).transpose()?,
            touched: BTreeMap::new(),
            counts: Counts::default(),
            is_dry_run: transaction.is_dry_run(),
        })
    }

    pub(crate) fn counts(&self) -> &Counts {
        &self.counts
    }

    /// Inserts rows that have been completed and validated already.
    pub(crate) async fn insert(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut effects = Effects::default();
        self.layout.insert(rows, &mut effects)?;
        self.write_effects(effects, None).await
    }

    /// Applies the insert clauses to the `source` rows, which match no row of the table.
    pub(crate) async fn insert_unmatched(
        &mut self,
        source: impl Iterator<Item = Result<RecordBatch>> + Send + 'static,
        clauses: &Arc<Clauses>,
    ) -> Result<()> {
        let (layout, clauses) = (self.layout.clone(), clauses.clone());
        let insert = move |rows: RecordBatch| clauses.insert(&layout, &rows);
        let mut effects = self.storage.runtime().map(stream::iter(source), insert);
        while let Some(effects) = effects.try_next().await? {
            self.write_effects(effects, None).await?;
        }
        Ok(())
    }

    /// Deletes the rows for which `predicate` is true.
    pub(crate) async fn delete_where(
        &mut self,
        transaction: &mut TransactionState,
        predicate: &BoundExpr,
    ) -> Result<()> {
        let files = transaction.read_files(Some(predicate)).await?;
        let found = match is_on_partitions(predicate, &self.config) {
            true => self.whole_files(files, predicate)?,
            false => find_where(&self.storage, &self.config, files, predicate.clone()),
        };
        self.apply(found, &Arc::new(Clauses::delete()), None).await
    }

    /// Applies the clauses to the `found` rows, each joined with its matching row of `source`.
    pub(crate) async fn apply(
        &mut self,
        mut found: TryStream<Found>,
        clauses: &Arc<Clauses>,
        source: Option<&RecordBatch>,
    ) -> Result<()> {
        // An unconditional delete without a feed needs only the positions, so no row is read.
        if clauses.deletes_all() && self.feed.is_none() {
            while let Some(Found { target, positions, .. }) = found.try_next().await? {
                self.counts.deleted += self.touch(&target, &positions);
            }
            return Ok(());
        }
        let mut effects = self.effects(found, clauses, source);
        while let Some((target, effects)) = effects.try_next().await? {
            if !effects.removed.is_empty() {
                self.touch(&target, &effects.removed);
            }
            self.write_effects(effects, Some(&target)).await?;
        }
        Ok(())
    }

    fn effects(
        &self,
        found: TryStream<Found>,
        clauses: &Arc<Clauses>,
        source: Option<&RecordBatch>,
    ) -> TryStream<(Arc<Target>, Effects)> {
        let (layout, clauses, source) = (self.layout.clone(), clauses.clone(), source.cloned());
        let wanted = clauses.columns_read(&layout);
        let columns = wanted.iter().map(|&column| ReadColumn::of_filter(&self.config, column));
        let reader = self.reader(columns.chain(layout.bookkeeping()).collect());
        let (width, runtime) = (reader.width(), reader.runtime().clone());
        let opened = found.map_ok(move |found| {
            let (reader, file) = (reader.clone(), found.target.file.clone());
            spawn(async move {
                let rows = Rows::Only(found.positions.clone());
                let row_groups = match &found.opened {
                    Some(opened) => reader.reopen(opened, rows).await?.row_groups(),
                    None => reader.open(FileRead { file, rows }).await?.row_groups(),
                };
                let found = Arc::new(found);
                let tagged = row_groups.into_iter().map(move |(bytes, batches)| {
                    let found = found.clone();
                    Ok((bytes, batches.map_ok(move |batch| (found.clone(), batch)).boxed()))
                });
                Ok(stream::iter(tagged))
            })
        });
        let row_groups = Admission::of_streams(&runtime, opened.try_buffered(width).try_flatten());
        runtime.map(
            concatenate(row_groups, width, 2),
            move |(found, read): (Arc<Found>, RecordBatch)| {
                let partners =
                    source.as_ref().map(|source| (source, found.partners_of(positions(&read))));
                let rows = clauses.join(&layout, &wanted, &read, partners)?;
                Ok((found.target.clone(), clauses.apply(&layout, rows)?))
            },
        )
    }

    /// All the rows of the `files` whose partition values make `predicate` true.
    fn whole_files(&self, files: Vec<DataFile>, predicate: &BoundExpr) -> Result<TryStream<Found>> {
        let matches = predicate.matches(&partition_rows(&self.config, &files)?)?;
        let files: Vec<_> =
            files.into_iter().zip(&matches).filter(|(_, matches)| *matches).collect();
        let reader = self.reader(Vec::new());
        let found = stream::iter(files).map(move |(file, _)| Found::whole(reader.clone(), file));
        Ok(found.buffered(self.storage.concurrency()).boxed())
    }

    fn reader(&self, columns: Vec<ReadColumn>) -> RowReader {
        RowReader::new(&self.storage, &self.config, columns, None)
    }

    /// Marks `rows` for removal from their file, and returns how many were not marked before.
    fn touch(&mut self, target: &Arc<Target>, rows: &RoaringTreemap) -> u64 {
        let entry = self.touched.entry(target.file.path.clone());
        let (_, removed) = entry.or_insert_with(|| (target.clone(), RoaringTreemap::new()));
        let before = removed.len();
        *removed |= rows;
        removed.len() - before
    }

    /// Counts and writes `effects`. `origin` is the file that the rows came from, or `None` if new.
    async fn write_effects(&mut self, effects: Effects, origin: Option<&Target>) -> Result<()> {
        let origin = origin.map(|origin| origin.file.partition_values.clone()).unwrap_or_default();
        self.counts.inserted += effects.inserted;
        self.counts.updated += effects.updated;
        self.counts.deleted += effects.removed.len() - effects.updated;
        if self.is_dry_run {
            return Ok(());
        }
        for rows in effects.data {
            self.data.push_from(&origin, rows).await?;
        }
        for rows in effects.feed {
            match &mut self.feed {
                Some(FeedSink::Files(writer)) => writer.push_from(&origin, rows).await?,
                Some(FeedSink::Spool(spool)) => spool.push(rows).await?,
                None => {}
            }
        }
        Ok(())
    }
}

/// `width` column slots, with each column of `batch` at its index in `places` and `None` elsewhere.
pub(crate) fn spread(batch: &RecordBatch, places: &[usize], width: usize) -> Vec<Option<ArrayRef>> {
    let mut columns = vec![None; width];
    for (&place, values) in places.iter().zip(batch.columns()) {
        columns[place] = Some(values.clone());
    }
    columns
}
