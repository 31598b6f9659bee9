//! The rows that a step reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::tasks::{TryStream, interleave};
use prodelta_core::{DataType, Field, Result};
use prodelta_snapshot::read::{FileRead, ReadColumn, Rows};

use super::labelled::{CHANGE_TYPE, Change, Read};
use crate::columns::{Origin, RowSource, Shape};
use crate::plan::{FileDelta, Prepared, Sides, Slice, Step};

/// The removed and added rows of a step, once its deletion vectors have been subtracted.
pub(super) struct Inputs {
    pub(super) origins: Arc<[Origin]>,
    pub(super) shape: Arc<Shape>,
    pub(super) removed: Vec<Slice>,
    pub(super) added: Vec<Slice>,
    change_data: Vec<Slice>,
    backwards: bool,
}

impl Inputs {
    pub(super) async fn of(step: Step, prepared: &Prepared, shape: &Arc<Shape>) -> Result<Self> {
        let (origins, backwards) = (prepared.origins.clone(), step.backwards);
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        let concurrency = origins.first().map_or(1, |origin| origin.storage().concurrency());
        let slices = stream::iter(step.files).map(|file: FileDelta| file.slices(prepared));
        let mut slices = slices.buffered(concurrency);
        while let Some(Sides { old, new }) = slices.try_next().await? {
            removed.extend(old);
            added.extend(new);
        }
        if backwards {
            (removed, added) = (added, removed);
        }
        let change_data =
            step.change_data.into_iter().map(|planned| Slice { planned, rows: Rows::Live });
        let change_data = change_data.collect();
        Ok(Self { origins, shape: shape.clone(), removed, added, change_data, backwards })
    }

    /// The removed rows, then the added rows, then those of change data files.
    pub(super) fn one_after_another(self) -> Result<TryStream<Read>> {
        Ok(stream::iter(self.streams()?).flatten().boxed())
    }

    /// Both sides together, so that rows can cancel while they are still in memory.
    pub(super) fn all_at_once(self) -> Result<TryStream<Read>> {
        Ok(interleave(stream::iter(self.streams()?).map(Ok), 2))
    }

    fn streams(self) -> Result<Vec<TryStream<Read>>> {
        let Self { origins, shape, removed, added, change_data, backwards } = self;
        let mut streams = Vec::new();
        for (slices, change) in [(removed, Change::Delete), (added, Change::Insert)] {
            let mut side = Vec::new();
            for (origin, reads) in by_origin(slices) {
                side.push(RowSource::new(&origins[origin], &shape)?.read_all(reads));
            }
            let rows = stream::iter(side).flatten();
            streams.push(rows.map_ok(move |rows| Read::Data(rows, change)).boxed());
        }
        for (origin, reads) in by_origin(change_data) {
            let source = RowSource::new(&origins[origin], &shape)?;
            let rows = source
                .with_column(ReadColumn::Stored(Field::new(CHANGE_TYPE, DataType::String)))
                .read_all(reads);
            streams.push(rows.map_ok(move |rows| Read::ChangeData { rows, backwards }).boxed());
        }
        Ok(streams)
    }
}

pub(super) fn by_origin(slices: Vec<Slice>) -> BTreeMap<usize, Vec<FileRead>> {
    let mut reads = BTreeMap::<_, Vec<_>>::new();
    for Slice { planned, rows } in slices {
        reads.entry(planned.origin).or_default().push(FileRead { file: planned.file, rows });
    }
    reads
}
