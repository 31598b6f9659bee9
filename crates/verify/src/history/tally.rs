//! Compares sets of rows as they stream past, by their hashes.

use std::ops::Add;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, Schema as ArrowSchema};
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::Storage;
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, Rows};
use prodelta_zset::{Consolidator, hash_rows};
use roaring::RoaringTreemap;

use super::files::path_hash;

/// The `_change_type`s, in the order of [`Tallier::change_types`].
const CHANGE_TYPES: [&str; 4] = ["insert", "update_postimage", "delete", "update_preimage"];

/// A fingerprint of some rows that ignores their order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) struct Tally {
    pub(super) rows: u64,
    /// The sum of the rows' hashes.
    pub(super) values: u64,
    /// The same for hashes that include the row IDs, if those were read.
    pub(super) with_ids: u64,
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            values: self.values.wrapping_add(other.values),
            with_ids: self.with_ids.wrapping_add(other.with_ids),
        }
    }
}

/// The rows of a commit's `cdc` files, by `_change_type`.
#[derive(Debug, Default)]
pub(super) struct ChangeTypes {
    pub(super) inserts: Tally,
    pub(super) postimages: Tally,
    pub(super) deletes: Tally,
    pub(super) preimages: Tally,
    /// Those with a null or an unknown type.
    pub(super) others: Tally,
}

/// Reads rows in the columns of one configuration.
pub(super) struct Tallier {
    pub(super) storage: Storage,
    pub(super) config: Arc<TableConfiguration>,
}

impl Tallier {
    /// Tallies the live rows of `files`, but for those that `others` have live at the same path.
    pub(super) async fn only_in(
        &self,
        files: &[DataFile],
        others: &[DataFile],
        with_ids: bool,
    ) -> Result<Tally> {
        let rows = self.read(files, others, with_ids.then_some(ReadColumn::RowId));
        let width = self.config.schema().fields.len();
        let tallies = self.storage.runtime().map(rows, move |rows| {
            let sum = |columns: &[ArrayRef]| -> Result<u64> {
                Ok(hash_rows(columns, rows.num_rows())?.into_iter().fold(0, u64::wrapping_add))
            };
            Ok(Tally {
                rows: rows.num_rows() as u64,
                values: sum(&rows.columns()[..width])?,
                with_ids: if with_ids { sum(rows.columns())? } else { 0 },
            })
        });
        tallies.try_fold(Tally::default(), |sum, tally| future::ok(sum + tally)).await
    }

    pub(super) async fn change_types(&self, files: &[DataFile]) -> Result<ChangeTypes> {
        let kind = ReadColumn::Stored(Field::new("_change_type", DataType::String));
        let width = self.config.schema().fields.len();
        let mut parts =
            self.storage.runtime().map(self.read(files, &[], Some(kind)), move |rows| {
                let mut tallies = [Tally::default(); CHANGE_TYPES.len() + 1];
                let hashes = hash_rows(&rows.columns()[..width], rows.num_rows())?;
                for (kind, values) in rows.column(width).as_string_view().iter().zip(hashes) {
                    let known = CHANGE_TYPES.iter().position(|known| Some(*known) == kind);
                    let tally = &mut tallies[known.unwrap_or(CHANGE_TYPES.len())];
                    *tally = *tally + Tally { rows: 1, values, with_ids: 0 };
                }
                Ok(tallies)
            });
        let mut sums = [Tally::default(); CHANGE_TYPES.len() + 1];
        while let Some(part) = parts.try_next().await? {
            sums = std::array::from_fn(|kind| sums[kind] + part[kind]);
        }
        let [inserts, postimages, deletes, preimages, others] = sums;
        Ok(ChangeTypes { inserts, postimages, deletes, preimages, others })
    }

    /// Whether `whole` has each row of `part`, as often. The hashes spill if need be.
    pub(super) async fn contains(&self, whole: &[DataFile], part: &[DataFile]) -> Result<bool> {
        let schema = ArrowSchema::new(vec![ArrowField::new("hash", ArrowType::UInt64, false)]);
        let (schema, budget) = (Arc::new(schema), self.storage.runtime().budget());
        let mut surplus = Consolidator::new(schema.clone(), Vec::new(), budget)?;
        for (files, others, weight) in [(whole, part, 1), (part, whole, -1)] {
            let mut batches = self.read(files, others, None);
            while let Some(rows) = batches.try_next().await? {
                let schema = schema.clone();
                surplus = compute(move || {
                    let hashes = UInt64Array::from(hash_rows(rows.columns(), rows.num_rows())?);
                    surplus.push(RecordBatch::try_new(schema, vec![Arc::new(hashes)])?, weight)?;
                    Ok(surplus)
                })
                .await?;
            }
        }
        compute(move || {
            surplus.finish().try_fold(true, |so_far, set| {
                Ok(set?.weights().iter().all(|weight| *weight > 0) && so_far)
            })
        })
        .await
    }

    /// The table's columns and an `extra` one, for the rows that [`Self::only_in`] describes. Of a
    /// file that only changes its deletion vector, just the difference is read.
    fn read(
        &self,
        files: &[DataFile],
        others: &[DataFile],
        extra: Option<ReadColumn>,
    ) -> TryStream<RecordBatch> {
        let others: HashMap<u64, &DataFile> = others.iter().map(|f| (path_hash(f), f)).collect();
        let paired = files.iter().map(|file| {
            let other = others.get(&path_hash(file)).map(|other| (*other).clone());
            (self.storage.clone(), file.clone(), other)
        });
        let reads =
            stream::iter(Vec::from_iter(paired)).then(|(storage, file, other)| async move {
                let Some(other) = other else { return Ok::<_, Error>(FileRead::live(file)) };
                let rows = masked(&storage, &other).await? - masked(&storage, &file).await?;
                Ok(FileRead { file, rows: Rows::Only(Arc::new(rows)) })
            });
        let columns = (0..self.config.schema().fields.len()).map(ReadColumn::Table).chain(extra);
        RowReader::new(&self.storage, &self.config, columns.collect(), None).read_all(reads)
    }
}

async fn masked(storage: &Storage, file: &DataFile) -> Result<RoaringTreemap> {
    match &file.deletion_vector {
        Some(vector) => vector.read(storage).await,
        None => Ok(RoaringTreemap::new()),
    }
}
