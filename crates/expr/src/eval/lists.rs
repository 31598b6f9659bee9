//! Reading arrays and maps by row, and building them from chosen elements.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_empty_array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::DataType as ArrowType;
use prodelta_core::{Error, Result};

use super::{Args, Value};

/// How many elements one function may make for one batch.
const MAX_ELEMENTS: usize = 1 << 27;

/// How many of them a number among its arguments may ask for, as in `sequence`.
const MAX_GENERATED: usize = 1 << 25;

/// Refuses arrays that are too large.
pub(crate) fn check_elements(count: usize) -> Result<()> {
    check_count(count, MAX_ELEMENTS)
}

/// Call this before making arrays whose size an argument dictates.
pub(crate) fn check_generated(count: usize) -> Result<()> {
    check_count(count, MAX_GENERATED)
}

fn check_count(count: usize, most: usize) -> Result<()> {
    if count <= most {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a function would make more than {most} elements for one batch of rows"
    )))
}

/// The number of values in `rows` at all depths, where 8 bytes of text count as one. Text counts
/// even if rows share it, since the next function may copy it for each.
pub(crate) fn weight(array: &dyn Array, rows: Range<usize>) -> usize {
    let within = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    // The lowest 32 bits of a view are its length.
    let of_views = |views: &[u128]| views.iter().map(|view| 1 + *view as u32 as usize / 8).sum();
    match array.data_type() {
        ArrowType::List(_) => {
            let lists = array.as_list::<i32>();
            rows.len() + weight(lists.values(), within(lists.value_offsets()))
        }
        ArrowType::Map(..) => {
            rows.len() + weight(array.as_map().entries(), within(array.as_map().value_offsets()))
        }
        ArrowType::Struct(_) => {
            let fields = array.as_struct().columns().iter();
            fields.map(|field| weight(field, rows.clone())).sum::<usize>().max(rows.len())
        }
        ArrowType::Binary => {
            rows.len() + within(array.as_binary::<i32>().value_offsets()).len() / 8
        }
        ArrowType::Utf8View => of_views(&array.as_string_view().views()[rows]),
        ArrowType::BinaryView => of_views(&array.as_binary_view().views()[rows]),
        _ => rows.len(),
    }
}

/// An argument that is an array, or a map as an array of entries.
pub(crate) struct Lists {
    value: Value,
    offsets: OffsetBuffer<i32>,
    pub(crate) elements: ArrayRef,
    known: Option<NullBuffer>,
}

impl Lists {
    pub(crate) fn new(value: &Value) -> Result<Self> {
        let (offsets, elements) =
            match (value.array().as_list_opt::<i32>(), value.array().as_map_opt()) {
                (Some(lists), _) => (lists.offsets(), lists.values().clone()),
                (_, Some(maps)) => (maps.offsets(), Arc::new(maps.entries().clone()) as ArrayRef),
                _ => return Err(Error::internal("a function's argument is not an array")),
            };
        let known = elements.logical_nulls();
        Ok(Self { value: value.clone(), offsets: offsets.clone(), elements, known })
    }

    /// Where the elements of `row` are. A null has none.
    pub(crate) fn at(&self, row: usize) -> Range<usize> {
        let row = self.value.position(row);
        match self.value.array().is_valid(row) {
            true => self.offsets[row] as usize..self.offsets[row + 1] as usize,
            false => 0..0,
        }
    }

    pub(crate) fn is_null(&self, element: usize) -> bool {
        self.known.as_ref().is_some_and(|known| known.is_null(element))
    }

    /// The keys and the values, if these are maps.
    pub(crate) fn keys_and_values(&self) -> Result<(ArrayRef, ArrayRef)> {
        match self.elements.as_struct_opt().map(StructArray::columns) {
            Some([keys, values]) => Ok((keys.clone(), values.clone())),
            _ => Err(Error::internal("a function's argument is not a map")),
        }
    }
}

/// The elements chosen for a column of arrays or maps, each as a source and a position in it.
pub(crate) struct Picks {
    /// Source 0 is a null, and the caller's sources follow it.
    elements: Vec<(usize, usize)>,
    lengths: Vec<usize>,
    valid: Vec<bool>,
}

impl Picks {
    /// Calls `pick` for each row without a null argument. It says whether the row has a result.
    pub(crate) fn new(
        args: &Args,
        mut pick: impl FnMut(usize, &mut Self) -> Result<bool>,
    ) -> Result<Self> {
        let mut picks = Self { elements: Vec::new(), lengths: Vec::new(), valid: Vec::new() };
        for (row, is_complete) in args.complete_rows().iter().enumerate() {
            let start = picks.elements.len();
            let is_valid = is_complete && pick(row, &mut picks)?;
            if !is_valid {
                picks.elements.truncate(start);
            }
            check_elements(picks.elements.len())?;
            picks.lengths.push(picks.elements.len() - start);
            picks.valid.push(is_valid);
        }
        Ok(picks)
    }

    /// Every element of `lists`.
    pub(crate) fn all(args: &Args, lists: &Lists) -> Result<Self> {
        Self::new(args, |row, picks| {
            picks.extend(0, lists.at(row));
            Ok(true)
        })
    }

    pub(crate) fn extend(&mut self, source: usize, positions: impl IntoIterator<Item = usize>) {
        self.elements.extend(positions.into_iter().map(|position| (source + 1, position)));
    }

    /// Adds an element, or else a null.
    pub(crate) fn push(&mut self, source: usize, position: Option<usize>) {
        self.elements.push(position.map_or((0, 0), |position| (source + 1, position)));
    }

    /// The row of each element.
    pub(crate) fn rows(&self) -> Vec<usize> {
        let rows = self.lengths.iter().enumerate();
        rows.flat_map(|(row, length)| std::iter::repeat_n(row, *length)).collect()
    }

    /// The number of elements in each row.
    pub(crate) fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    /// The index of each element within its row.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = usize> {
        self.lengths.iter().flat_map(|length| 0..*length)
    }

    /// The elements, one after the other. There must be a source, and all have one type.
    pub(crate) fn gather(&self, sources: &[&ArrayRef]) -> Result<ArrayRef> {
        let data_type = sources.first().map_or(&ArrowType::Null, |source| source.data_type());
        if self.elements.is_empty() {
            return Ok(new_empty_array(data_type));
        }
        // A field that takes no nulls, such as a map's key, must not get a buffer of them.
        let has_null = self.elements.iter().any(|(source, _)| *source == 0);
        let null = if has_null { new_null_array(data_type, 1) } else { new_empty_array(data_type) };
        let arrays =
            Vec::from_iter([&null].into_iter().chain(sources.iter().copied()).map(AsRef::as_ref));
        if !data_type.is_primitive() {
            check_elements(
                self.elements
                    .iter()
                    .map(|(source, at)| weight(arrays[*source], *at..*at + 1))
                    .sum(),
            )?;
        }
        Ok(interleave(&arrays, &self.elements)?)
    }

    /// Arrays or maps of type `to`, with the rows' lengths and with `elements` in place of those
    /// chosen.
    pub(crate) fn wrap(&self, to: &ArrowType, elements: ArrayRef) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::from_lengths(self.lengths.iter().copied());
        let nulls = Some(NullBuffer::from(self.valid.as_slice()));
        Ok(match (to, elements.as_struct_opt()) {
            (ArrowType::List(field), _) => {
                Arc::new(ListArray::try_new(field.clone(), offsets, elements, nulls)?)
            }
            (ArrowType::Map(field, _), Some(pairs))
                if let ArrowType::Struct(fields) = field.data_type() =>
            {
                let entries = StructArray::try_new(fields.clone(), pairs.columns().to_vec(), None)?;
                Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, false)?)
            }
            _ => return Err(Error::internal("a function's result is not an array or a map")),
        })
    }

    pub(crate) fn finish(&self, args: &Args, sources: &[&ArrayRef]) -> Result<ArrayRef> {
        self.wrap(args.data_type(), self.gather(sources)?)
    }
}

impl Args {
    pub(crate) fn lists(&self, index: usize) -> Result<Lists> {
        Lists::new(self.value(index)?)
    }
}
