//! Applying changes that were worked out elsewhere, and whose old rows are known.
//!
//! An old row is found from its key alone. Nothing else of it is read.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take as take_values, take_record_batch};
use futures::TryStreamExt;
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{Error, Reservation, Result};
use prodelta_expr::{BoundExpr, col};
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, Rows, filter_schema};
use prodelta_zset::{KeyIndex, Paired, describe_row, group_rows, retained_bytes};
use roaring::RoaringTreemap;

use super::clauses::Effects;
use super::{Found, RowLevelWriter, TouchedRows, among, find, most_selective, positions};
use crate::rows::RowRules;
use crate::transaction::TransactionState;

/// Changes to the table's rows. Their new rows must be whole and checked.
pub struct Patch {
    row_writer: RowLevelWriter,
    /// Empty if rows are known by all their values, and may then repeat.
    key: Vec<usize>,
    /// Deletes and updates, which are looked for together.
    waiting: Vec<Paired>,
    waiting_memory: Reservation,
}

/// Old rows, those of updates first.
struct Part {
    old: RecordBatch,
    new: RecordBatch,
    /// For each distinct key, the old rows that have not been found yet.
    unfound: Vec<Vec<u32>>,
    /// For each distinct key, an old row that has it.
    examples: Vec<u32>,
}

impl Patch {
    /// `only_inserts` spares the `cdc` files.
    pub fn new(
        transaction: &TransactionState,
        key: Vec<usize>,
        only_inserts: bool,
    ) -> Result<Self> {
        let rules = Arc::new(RowRules::none(transaction.config()?));
        let row_writer = RowLevelWriter::new(transaction, rules, !only_inserts)?;
        Ok(Self {
            row_writer,
            key,
            waiting: Vec::new(),
            waiting_memory: transaction.context().runtime.budget().reserve(0),
        })
    }

    /// Inserts at once. Deletes and updates wait until there are as many as fit in memory.
    pub async fn push(
        &mut self,
        transaction: &mut TransactionState,
        changes: Paired,
    ) -> Result<()> {
        if changes.inserted.num_rows() > 0 {
            self.row_writer.insert(&changes.inserted).await?;
        }
        if changes.deleted.num_rows() + changes.before.num_rows() > 0 {
            let parts = [&changes.deleted, &changes.before, &changes.after];
            // The rows are held twice while they are joined up.
            let bytes = 2 * parts.into_iter().map(retained_bytes).sum::<usize>();
            self.waiting.push(changes);
            if !self.waiting_memory.try_grow(bytes) {
                self.flush(transaction).await?;
            }
        }
        Ok(())
    }

    /// Applies what still waits, and stages the files and metrics.
    pub async fn finish(mut self, transaction: &mut TransactionState) -> Result<()> {
        self.flush(transaction).await?;
        let counts = self.row_writer.finish(transaction).await?;
        transaction.metric("numTargetRowsInserted", counts.inserted);
        transaction.metric("numTargetRowsUpdated", counts.updated);
        transaction.metric("numTargetRowsDeleted", counts.deleted);
        counts.record(transaction);
        Ok(())
    }

    /// Applies the deletes and updates that wait.
    pub async fn flush(&mut self, transaction: &mut TransactionState) -> Result<()> {
        let (waiting, columns) = (take(&mut self.waiting), self.columns());

        if waiting.is_empty() {
            return Ok(());
        }
        let (mut part, keys) = compute(move || Part::new(&waiting, &columns)).await?;
        let mut found = self.search(transaction, keys).await?;
        while let Some(found) = found.try_next().await? {
            self.apply(&mut part, &found).await?;
        }
        self.waiting_memory.shrink(usize::MAX);
        match part.unfound.iter().flatten().next() {
            None => Ok(()),
            Some(&row) => Err(Error::invalid(format!(
                "the table lacks a row that is to be changed, with {}",
                describe_row(&part.old, &self.columns(), row as usize)
            ))),
        }
    }

    fn columns(&self) -> Vec<usize> {
        match self.key.is_empty() {
            true => (0..self.row_writer.config.schema().fields.len()).collect(),
            false => self.key.clone(),
        }
    }

    /// The rows that have one of the distinct `keys`, each with that key's position.
    async fn search(
        &self,
        transaction: &mut TransactionState,
        keys: Vec<ArrayRef>,
    ) -> Result<TryStream<Found>> {
        let (config, columns) = (&self.row_writer.config, self.columns());
        let scope = prodelta_expr::Scope::new(&filter_schema(config));
        let (mut for_files, mut bound) = (Vec::new(), Vec::new());
        for (&column, values) in columns.iter().zip(&keys) {
            let key = col(&config.schema().fields[column].name).bind(&scope)?;
            for_files.extend(among(&key, values, true)?);
            bound.push((key, values.clone()));
        }
        let files = transaction.read_files(Some(&BoundExpr::all(for_files))).await?;
        let read =
            columns.iter().copied().map(ReadColumn::Table).chain([ReadColumn::Position]).collect();
        let filter = Some(BoundExpr::all(most_selective(&bound)?));
        let reader = RowReader::new(transaction.storage(), config, read, filter);
        let index = compute(|| KeyIndex::new(keys)).await?;
        Ok(find(&reader, files, move |batch| {
            let matches = index.probe(&batch.columns()[..columns.len()])?;
            let touched = matches.probe_rows.iter().map(|&row| positions(batch)[row as usize]);
            Ok(TouchedRows { partners: matches.build_rows, ..TouchedRows::at(touched)? })
        }))
    }

    async fn apply(&mut self, part: &mut Part, found: &Found) -> Result<()> {
        let (mut effects, mut updated_at) = (Effects::default(), RoaringTreemap::new());
        let (mut updated, mut deleted) = (Vec::new(), Vec::new());
        let earlier =
            self.row_writer.touched.get(&found.target.file.path).map(|(_, removed)| removed);
        for (position, &key) in found.positions.iter().zip(&found.partners) {
            if earlier.is_some_and(|removed| removed.contains(position)) {
                continue;
            }
            match part.unfound[key as usize].pop() {
                None if self.key.is_empty() => continue,
                None => return Err(part.repeated(&self.key, key)),
                Some(row) if row as usize >= part.new.num_rows() => deleted.push(row),
                Some(row) => {
                    updated.push(row);
                    updated_at.insert(position);
                }
            }
            effects.removed.insert(position);
        }
        let layout = &self.row_writer.layout;
        if !deleted.is_empty() {
            layout.delete(
                &take_record_batch(&part.old, &UInt32Array::from(deleted))?,
                &mut effects,
            )?;
        }
        if !updated.is_empty() {
            let (rows, ids) = (UInt32Array::from(updated), self.row_ids(found, updated_at).await?);
            let old = take_record_batch(&part.old, &rows)?;
            layout.update(
                &old,
                &take_record_batch(&part.new, &rows)?,
                ids.as_ref(),
                &mut effects,
            )?;
        }
        if !effects.removed.is_empty() {
            self.row_writer.touch(&found.target, &effects.removed);
        }
        self.row_writer.write_effects(effects, Some(&found.target)).await
    }

    async fn row_ids(&self, found: &Found, rows: RoaringTreemap) -> Result<Option<ArrayRef>> {
        if !self.row_writer.config.tracks_rows() {
            return Ok(None);
        }
        let reader = self.row_writer.reader(vec![ReadColumn::RowId]);
        let read = FileRead { file: found.target.file.clone(), rows: Rows::Only(Arc::new(rows)) };
        let batches: Vec<_> = reader.read_in_order(read).try_collect().await?;
        Ok(Some(concat_batches(&reader.schema(), &batches)?.column(0).clone()))
    }
}

impl Part {
    /// Also gives the distinct keys.
    fn new(changes: &[Paired], key: &[usize]) -> Result<(Self, Vec<ArrayRef>)> {
        let schema = changes[0].before.schema();
        let old = changes.iter().map(|c| &c.before).chain(changes.iter().map(|c| &c.deleted));
        let old = concat_batches(&schema, old)?;
        let new = concat_batches(&schema, changes.iter().map(|changes| &changes.after))?;
        let keys = old.project(key)?;
        let groups = group_rows(keys.columns(), old.num_rows())?;
        let mut unfound = vec![Vec::new(); groups.first_rows.len()];
        (0..).zip(groups.group_of).for_each(|(row, group)| unfound[group as usize].push(row));
        let firsts = UInt32Array::from(groups.first_rows.clone());
        let keys = keys.columns().iter().map(|values| Ok(take_values(values, &firsts, None)?));
        let part = Self { old, new, unfound, examples: groups.first_rows };
        Ok((part, keys.collect::<Result<_>>()?))
    }

    fn repeated(&self, columns: &[usize], key: u32) -> Error {
        let key = describe_row(&self.old, columns, self.examples[key as usize] as usize);
        Error::invalid(format!("the key is not unique: more than one row has {key}"))
            .with_hint("Add columns to the key until it identifies a row.")
    }
}

impl std::fmt::Debug for Patch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Patch").field("key", &self.key).finish_non_exhaustive()
    }
}
