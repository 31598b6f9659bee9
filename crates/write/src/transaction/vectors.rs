//! Writing deletion vectors, and combining ours with those of a commit that won the race.

use std::collections::BTreeMap;
use std::mem::replace;

use prodelta_core::storage::Storage;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::actions::DataFile;
use prodelta_log::deletion_vector::DeletionVectorFile;
use roaring::RoaringTreemap;
use serde_json::value::{RawValue, to_raw_value};

use super::TransactionState;

/// Deletion vectors share a file up to this size.
pub(crate) const VECTOR_FILE_BYTES: usize = 16 << 20;

/// A file, and all the rows that its new deletion vector is to mask.
#[derive(Debug)]
pub(crate) struct Mask {
    pub(crate) file: DataFile,
    /// The rows in the file, deleted ones included.
    pub(crate) num_rows: u64,
    pub(crate) deleted: RoaringTreemap,
}

/// By path, the masks that a rebase has combined and not yet written.
pub(super) type CombinedMasks = BTreeMap<String, Mask>;

impl TransactionState {
    /// Writes the deletion vectors, and returns the `add` actions that refer to them.
    pub(crate) async fn write_vectors(&self, masks: Vec<Mask>) -> Result<Vec<DataFile>> {
        let start = || DeletionVectorFile::new(self.context().new_id());
        let (count, mut vectors, mut masked) = (masks.len(), start(), Vec::new());
        for Mask { file, num_rows, deleted } in masks {
            let deletion_vector = Some(vectors.push(deleted)?);
            let stats = Some(wide_bounds_stats(&file, num_rows)?);
            masked.push(DataFile { deletion_vector, stats, ..file });
            if vectors.size() >= VECTOR_FILE_BYTES || masked.len() == count {
                let (path, bytes) = replace(&mut vectors, start()).finish();
                self.new_file(&path)?.write(bytes).await?;
            }
        }
        Ok(masked)
    }

    /// Makes our mask of a file follow the winner's, which left the file as `theirs`. Returns false
    /// unless both only mask rows, and different ones.
    pub(super) async fn combine_masks(
        &mut self,
        theirs: DataFile,
        combined: &mut CombinedMasks,
    ) -> Result<bool> {
        let is_masked = |file: &DataFile| file.path == theirs.path && file.data_change;
        let (Some(removed), Some(added)) =
            (self.removed.iter().position(is_masked), self.added.iter().find(|it| is_masked(it)))
        else {
            return Ok(false);
        };
        let Some(num_rows) = added.num_records() else { return Ok(false) };
        let table = self.storage();
        let ours = match combined.remove(&theirs.path) {
            Some(mask) => mask.deleted,
            None => deleted_rows(added, table).await?,
        };
        let (before, after) = futures::try_join!(
            deleted_rows(&self.removed[removed], table),
            deleted_rows(&theirs, table)
        )?;
        if &ours & &after != before {
            return Ok(false);
        }
        let time_ms = self.removed[removed].time_ms;
        self.removed[removed] = DataFile { data_change: true, time_ms, ..theirs.clone() };
        combined
            .insert(theirs.path.clone(), Mask { file: theirs, num_rows, deleted: ours | after });
        Ok(true)
    }

    /// Replaces our `add` actions by those of the `combined` masks.
    pub(super) async fn write_combined(&mut self, combined: CombinedMasks) -> Result<()> {
        self.added.retain(|file| !combined.contains_key(&file.path));
        let has_rows_left = |mask: &Mask| mask.deleted.len() < mask.num_rows;
        for file in
            self.write_vectors(combined.into_values().filter(has_rows_left).collect()).await?
        {
            self.add(file, true);
        }
        Ok(())
    }
}

pub(super) async fn deleted_rows(file: &DataFile, table: &Storage) -> Result<RoaringTreemap> {
    match &file.deletion_vector {
        Some(vector) => vector.read(table).await,
        None => Ok(RoaringTreemap::new()),
    }
}

/// The statistics of a file that gets a deletion vector. `numRecords` includes the deleted rows,
/// and `tightBounds` is false because a bound may come from one of them.
fn wide_bounds_stats(file: &DataFile, num_rows: u64) -> Result<String> {
    let logged = file.stats.as_deref().and_then(|stats| serde_json::from_str(stats).ok());
    // Raw values keep every digit of a decimal.
    let mut stats: BTreeMap<String, Box<RawValue>> = logged.unwrap_or_default();
    let rewritten = to_raw_value(&num_rows).and_then(|rows| {
        stats.insert("numRecords".to_owned(), rows);
        stats.insert("tightBounds".to_owned(), to_raw_value(&false)?);
        serde_json::to_string(&stats)
    });
    rewritten.map_err(|error| Error::wrap(ErrorKind::Internal, error))
}
