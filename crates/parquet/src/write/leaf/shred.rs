//! Taking a column apart into its leaves, each with its levels (Dremel's record shredding).

use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field};
use prodelta_core::{Error, Result};

use super::levels::Levels;

/// One Parquet column of a row group.
pub(in crate::write) struct Leaf {
    pub(super) parts: Vec<Part>,
    pub(super) levels: Levels,
}

/// A leaf's array in one batch.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) array: ArrayRef,
    /// The rows that have an entry: none of the fields around them is null. `None` means all.
    pub(super) reached: Option<NullBuffer>,
}

impl Part {
    /// The runs of rows that are reached.
    pub(super) fn runs(&self) -> Vec<Range<usize>> {
        match &self.reached {
            None => std::iter::once(0..self.array.len()).collect(),
            Some(reached) => reached.valid_slices().map(|(start, end)| start..end).collect(),
        }
    }

    /// Drops the rows that are null, and says whether there were any.
    fn drop_nulls(&mut self) -> bool {
        let nulls = self.array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        self.reached = NullBuffer::union(self.reached.as_ref(), nulls.as_ref());
        nulls.is_some()
    }
}

/// The leaves of the column `field`, whose values in one batch after another are `arrays`.
pub(in crate::write) fn shred(field: &Field, arrays: &[ArrayRef]) -> Result<Vec<Leaf>> {
    let mut parts =
        Vec::from_iter(arrays.iter().map(|it| Part { array: it.clone(), reached: None }));
    let rows = arrays.iter().map(|array| array.len()).sum();
    if !field.data_type().is_nested() {
        let mut present = BooleanBufferBuilder::new(rows);
        for part in &mut parts {
            part.drop_nulls();
            match &part.reached {
                None => present.append_n(part.array.len(), true),
                Some(reached) => present.append_buffer(reached.inner()),
            }
        }
        return Ok(vec![Leaf { parts, levels: Levels::flat(present.finish()) }]);
    }
    let (definitions, repetitions, mut leaves) = (vec![0; rows], Vec::new(), Vec::new());
    Descent { parts, definitions, repetitions, depth: 0, lists: 0 }.enter(field, &mut leaves)?;
    Ok(leaves)
}

/// The entries so far, on the way from a column to a leaf.
#[derive(Clone)]
struct Descent {
    /// The arrays of the current field. Their reached rows are the entries at `depth`, in order.
    parts: Vec<Part>,
    definitions: Vec<u8>,
    repetitions: Vec<u8>,
    /// The definition level of the entries that have come this far.
    depth: u8,
    /// How many lists lie around the field.
    lists: u8,
}

impl Descent {
    fn enter(mut self, field: &Field, leaves: &mut Vec<Leaf>) -> Result<()> {
        if field.is_nullable() {
            self.pass_nulls()?;
        }
        match field.data_type() {
            DataType::Struct(fields) => fields.iter().enumerate().try_for_each(|(at, field)| {
                let mut inner = self.clone();
                for Part { array, .. } in &mut inner.parts {
                    *array = array.as_struct().column(at).clone();
                }
                inner.enter(field, leaves)
            }),
            DataType::List(item) | DataType::Map(item, _) => self.unnest()?.enter(item, leaves),
            _ => {
                let Self { parts, definitions, repetitions, depth, .. } = self;
                let present =
                    BooleanBuffer::collect_bool(definitions.len(), |at| definitions[at] == depth);
                leaves.push(Leaf { parts, levels: Levels { present, definitions, repetitions } });
                Ok(())
            }
        }
    }

    /// Raises the definition level of the entries whose field is not null.
    fn pass_nulls(&mut self) -> Result<()> {
        let (depth, before) = (self.depth, self.parts.clone());
        self.depth = deeper(depth)?;
        if !self.parts.iter_mut().fold(false, |any, part| part.drop_nulls() | any) {
            self.definitions.iter_mut().for_each(|level| *level += u8::from(*level == depth));
            return Ok(());
        }
        let mut levels = self.definitions.iter_mut().filter(|level| **level == depth);
        for (before, after) in before.iter().zip(&self.parts) {
            for (row, level) in before.runs().into_iter().flatten().zip(&mut levels) {
                *level += u8::from(after.reached.as_ref().is_none_or(|it| it.is_valid(row)));
            }
        }
        Ok(())
    }

    /// Gives each item of a list an entry. An empty list keeps its own.
    fn unnest(self) -> Result<Self> {
        let (depth, lists) = (deeper(self.depth)?, deeper(self.lists)?);
        let (mut parts, mut lengths) = (Vec::new(), Vec::new());
        for part in &self.parts {
            let (offsets, items): (_, ArrayRef) = match part.array.as_map_opt() {
                Some(map) => (map.offsets(), Arc::new(map.entries().clone())),
                None => (
                    part.array.as_list::<i32>().offsets(),
                    part.array.as_list::<i32>().values().clone(),
                ),
            };
            let runs = part.runs();
            for run in &runs {
                let ends = offsets[run.start..=run.end].windows(2);
                lengths.extend(ends.map(|ends| (ends[1] - ends[0]) as usize));
            }
            parts.push(items_of(&runs, offsets, &items));
        }
        let count =
            self.definitions.len() + lengths.iter().map(|it| it.saturating_sub(1)).sum::<usize>();
        // Most entries are items after the first of their list. Only the others need be written.
        let (mut definitions, mut repetitions) = (vec![depth; count], vec![lists; count]);
        let (mut lengths, mut entry) = (lengths.into_iter(), 0);
        let outer = self.repetitions.iter().copied().chain(repeat_n(0, self.definitions.len()));
        for (&definition, repetition) in self.definitions.iter().zip(outer) {
            let length = if definition == self.depth { lengths.next().unwrap_or(0) } else { 0 };
            definitions[entry] = definition + u8::from(length > 0);
            repetitions[entry] = repetition;
            entry += length.max(1);
        }
        Ok(Self { parts, definitions, repetitions, depth, lists })
    }
}

/// The items of the lists in `runs`. A list that is null may still have items in `items`.
fn items_of(runs: &[Range<usize>], offsets: &OffsetBuffer<i32>, items: &ArrayRef) -> Part {
    let offset = |row: usize| (offsets[row] - offsets[0]) as usize;
    let array = items.slice(offsets[0] as usize, offset(offsets.len() - 1));
    let mut reached = BooleanBufferBuilder::new(array.len());
    for run in runs {
        reached.append_n(offset(run.start) - reached.len(), false);
        reached.append_n(offset(run.end) - reached.len(), true);
    }
    reached.append_n(array.len() - reached.len(), false);
    Part {
        array,
        reached: Some(NullBuffer::new(reached.finish())).filter(|it| it.null_count() > 0),
    }
}

fn deeper(level: u8) -> Result<u8> {
    level.checked_add(1).ok_or_else(|| Error::unsupported("a column nests too deep to be stored"))
}
