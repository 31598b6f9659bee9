//! Whether pairs of rows are equal.

use std::borrow::Cow;
use std::iter::zip;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::compute::take_arrays;
use prodelta_core::{Error, Result};

use super::column::{ComparedColumn, Sequences, Values, check_comparable};
use super::equal_bytes::equal_bytes;

/// Whether each of the `rows` rows of `left` equals the row of `right` at the same position.
pub fn equal_rows(left: &[ArrayRef], right: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
    check_comparable(left, right)?;
    Ok(ComparedColumn::of_rows(left, rows)?
        .equal(&ComparedColumn::of_rows(right, rows)?, Pairs::Aligned(rows)))
}

/// Whether row `left_rows[i]` of `left` equals row `right_rows[i]` of `right`, for each `i`.
pub fn equal_at(
    left: &[ArrayRef],
    left_rows: &[u32],
    right: &[ArrayRef],
    right_rows: &[u32],
) -> Result<BooleanBuffer> {
    check_comparable(left, right)?;
    if left_rows.len() != right_rows.len() {
        let (left, right) = (left_rows.len(), right_rows.len());
        return Err(Error::invalid(format!("cannot pair {left} rows with {right}")));
    }
    let (left, left_rows) = select(left, left_rows)?;
    let (right, right_rows) = select(right, right_rows)?;
    Ok(left.equal(&right, Pairs::At(&left_rows, &right_rows)))
}

/// Prepares `columns` for comparing `rows`, and returns where those rows are in the result.
fn select<'a>(columns: &[ArrayRef], rows: &'a [u32]) -> Result<(ComparedColumn, Cow<'a, [u32]>)> {
    let Some(len) = columns.iter().map(|column| column.len()).min() else {
        return Ok((ComparedColumn::of_rows(&[], 0)?, rows.into()));
    };
    if let Some(row) = rows.iter().max().filter(|&&row| row as usize >= len) {
        return Err(Error::invalid(format!("there is no row {row} among {len} rows")));
    }
    if rows.len() >= len / 4 {
        return Ok((ComparedColumn::of_rows(columns, len)?, rows.into()));
    }
    // Preparing some types takes a pass over the whole array, so take the few rows out first.
    let few = take_arrays(columns, &UInt32Array::from(rows.to_vec()), None)?;
    Ok((ComparedColumn::of_rows(&few, rows.len())?, (0..rows.len() as u32).collect()))
}

/// Which rows of two columns to compare.
#[derive(Clone, Copy)]
pub(super) enum Pairs<'a> {
    /// Position by position, in columns of this length.
    Aligned(usize),
    /// These rows of the left column with these of the right.
    At(&'a [u32], &'a [u32]),
}

impl Pairs<'_> {
    fn len(self) -> usize {
        match self {
            Self::Aligned(len) => len,
            Self::At(left, _) => left.len(),
        }
    }

    fn get(self, pair: usize) -> (usize, usize) {
        match self {
            Self::Aligned(_) => (pair, pair),
            Self::At(left, right) => (left[pair] as usize, right[pair] as usize),
        }
    }

    pub(super) fn test(self, test: impl Fn(usize, usize) -> bool) -> BooleanBuffer {
        match self {
            Self::Aligned(len) => BooleanBuffer::collect_bool(len, |row| test(row, row)),
            Self::At(left, right) => BooleanBuffer::collect_bool(left.len(), |pair| {
                test(left[pair] as usize, right[pair] as usize)
            }),
        }
    }
}

impl ComparedColumn {
    /// One bit per pair. The columns must come from comparable types.
    pub(super) fn equal(&self, other: &Self, pairs: Pairs) -> BooleanBuffer {
        let equal = self.values.equal(&other.values, pairs);
        if self.nulls.is_none() && other.nulls.is_none() {
            return equal;
        }
        let (left, right) = match pairs {
            Pairs::Aligned(len) => (self.validity(len), other.validity(len)),
            Pairs::At(..) => {
                (pairs.test(|row, _| self.is_valid(row)), pairs.test(|_, row| other.is_valid(row)))
            }
        };
        let both_null = !&(&left | &right);
        &(&(&left & &right) & &equal) | &both_null
    }

    fn validity(&self, len: usize) -> BooleanBuffer {
        self.nulls.as_ref().map_or_else(|| BooleanBuffer::new_set(len), |n| n.inner().clone())
    }
}

impl Values {
    fn equal(&self, other: &Self, pairs: Pairs) -> BooleanBuffer {
        match (self, other) {
            (Self::Bits32(left), Self::Bits32(right)) => equal_bits(left, right, pairs),
            (Self::Bits64(left), Self::Bits64(right)) => equal_bits(left, right, pairs),
            (Self::Bits128(left), Self::Bits128(right)) => equal_bits(left, right, pairs),
            (Self::Bytes(left), Self::Bytes(right)) => equal_bytes(left, right, pairs),
            (Self::Struct(left), Self::Struct(right)) => zip(left, right)
                .map(|(left, right)| left.equal(right, pairs))
                .fold(BooleanBuffer::new_set(pairs.len()), |all, field| &all & &field),
            (Self::List(left), Self::List(right)) => equal_in_order(left, right, pairs, |_, _| {}),
            (Self::Map(left), Self::Map(right)) => equal_maps(left, right, pairs),
            _ => BooleanBuffer::new_unset(pairs.len()),
        }
    }
}

pub(super) fn equal_bits<T: Eq>(left: &[T], right: &[T], pairs: Pairs) -> BooleanBuffer {
    match pairs {
        Pairs::Aligned(len) if left == right => BooleanBuffer::new_set(len),
        Pairs::Aligned(len) => {
            by_words(len, |rows| left[rows.clone()] == right[rows], |row| left[row] == right[row])
        }
        Pairs::At(..) => pairs.test(|l, r| left[l] == right[r]),
    }
}

/// `test` of each of `len` rows. It is spared for each 64 of them for which `all_pass` holds.
pub(super) fn by_words(
    len: usize,
    all_pass: impl Fn(Range<usize>) -> bool,
    mut test: impl FnMut(usize) -> bool,
) -> BooleanBuffer {
    let words = (0..len).step_by(u64::BITS as usize).map(|start| {
        let rows = start..len.min(start + u64::BITS as usize);
        match all_pass(rows.clone()) {
            true => u64::MAX,
            false => rows.rfold(0, |word, row| word << 1 | u64::from(test(row))).to_le(),
        }
    });
    BooleanBuffer::new(Buffer::from_iter(words), 0, len)
}

/// Compares lists or maps item by item. `arrange` may first reorder each pair's items.
fn equal_in_order(
    left: &Sequences,
    right: &Sequences,
    pairs: Pairs,
    arrange: impl Fn(&mut [u32], &mut [u32]),
) -> BooleanBuffer {
    let (mut left_items, mut right_items) = (Vec::new(), Vec::new());
    let spans: Vec<Option<Range<usize>>> = (0..pairs.len())
        .map(|pair| {
            let (l, r) = pairs.get(pair);
            let (l, r) = (left.range(l), right.range(r));
            (l.len() == r.len()).then(|| {
                let start = left_items.len();
                left_items.extend(l.map(|item| item as u32));
                right_items.extend(r.map(|item| item as u32));
                arrange(&mut left_items[start..], &mut right_items[start..]);
                start..left_items.len()
            })
        })
        .collect();
    let equal = left.items.equal(&right.items, Pairs::At(&left_items, &right_items));
    let all_equal = |mut span: Range<usize>| span.all(|item| equal.value(item));
    spans.into_iter().map(|span| span.is_some_and(all_equal)).collect()
}

fn equal_maps(left: &Sequences, right: &Sequences, pairs: Pairs) -> BooleanBuffer {
    let as_stored = equal_in_order(left, right, pairs, |_, _| {});
    if as_stored.count_set_bits() == pairs.len() {
        return as_stored;
    }
    let left_hashes = left.items.hashes(left.item_count);
    let right_hashes = right.items.hashes(right.item_count);
    let by_hash = equal_in_order(left, right, pairs, |l, r| {
        l.sort_unstable_by_key(|&entry| left_hashes[entry as usize]);
        r.sort_unstable_by_key(|&entry| right_hashes[entry as usize]);
    });

    // Sorting by hash misaligns equal maps only if two different entries of one map collide.
    let has_collision = |entries: Range<usize>| {
        let mut hashes = left_hashes[entries].to_vec();
        hashes.sort_unstable();
        hashes.windows(2).any(|two| two[0] == two[1])
    };
    let match_one_by_one = |l: Range<usize>, r: Range<usize>| {
        let mut unmatched: Vec<usize> = r.collect();
        l.into_iter().all(|l| {
            let partner = unmatched.iter().position(|&r| {
                left_hashes[l] == right_hashes[r]
                    && left.items.equal(&right.items, Pairs::At(&[l as u32], &[r as u32])).value(0)
            });
            partner.map(|partner| unmatched.swap_remove(partner)).is_some()
        })
    };
    BooleanBuffer::collect_bool(pairs.len(), |pair| {
        let (l, r) = pairs.get(pair);
        let (l, r) = (left.range(l), right.range(r));
        by_hash.value(pair)
            || (l.len() == r.len() && has_collision(l.clone()) && match_one_by_one(l, r))
    })
}
