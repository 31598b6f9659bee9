//! Decoding selected rows of a column, and skipping the pages that have none of them.

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use prodelta_core::Result;

use super::nulls::{BatchNulls, PageNulls};
use super::pages::{DataPage, Encoded, Pages};
use super::{Decoded, FlatColumn, is_run, no_dictionary, outside_dictionary, span};

/// The most dictionary keys that are unpacked at once, so that they stay in the L1 cache.
const STRIDE: u32 = 2048;
/// If the wanted rows are on average further apart than this, their keys are unpacked one by one.
const MAX_MEAN_GAP: usize = 128;

/// Turns the plain encoding of one Parquet type into an Arrow array.
pub(super) trait Values: Send {
    type Item: Copy + Default + Send;

    /// Takes the `count` entries of the dictionary page. It is called at most once.
    fn set_dictionary(&mut self, plain: Bytes, count: u32) -> Result<()>;

    /// Appends the dictionary entries of `keys`.
    fn look_up(&self, keys: &[u32], out: &mut Vec<Self::Item>) -> Result<()>;

    /// Appends the values whose numbers are `wanted`, and advances `plain` past the last of them.
    /// The first value in `plain` has the number `next`.
    fn read(
        &mut self,
        plain: &mut Bytes,
        next: u32,
        wanted: &[u32],
        out: &mut Vec<Self::Item>,
    ) -> Result<()>;

    /// Builds the array. Each of `items` must be a default, a dictionary entry, or the result of a
    /// `read` since the last `finish`.
    fn finish(
        &mut self,
        items: Vec<Self::Item>,
        nulls: Option<NullBuffer>,
        uses_dictionary: bool,
    ) -> ArrayRef;
}

pub(super) struct ColumnDecoder<V: Values> {
    pages: Pages,
    /// The row after the current page's last.
    page_end: u32,
    /// `None` if the current page has no nulls.
    nulls: Option<PageNulls>,
    values: PageValues<V>,
}

/// The non-null values of the current page. They are numbered consecutively, starting at the row
/// number of the page's first row.
struct PageValues<V: Values> {
    decoder: V,
    /// The dictionary is read when a page first needs it. A writer falls back to plain pages when
    /// its dictionary grows too large, and reading only those needs none.
    has_dictionary: bool,
    encoded: Encoded,
    next: u32,
    keys: Vec<u32>,
}

impl<V: Values> ColumnDecoder<V> {
    pub(super) fn new(pages: Pages, decoder: V) -> Self {
        let encoded = Encoded::Plain(Bytes::new());
        let values =
            PageValues { decoder, has_dictionary: false, encoded, next: 0, keys: Vec::new() };
        Self { pages, page_end: 0, nulls: None, values }
    }

    /// Loads the page that has `row`. The pages before it are skipped without being read.
    fn load_page(&mut self, row: u32) -> Result<()> {
        // The last page's buffer can then take the next.
        (self.values.encoded, self.nulls) = (Encoded::Plain(Bytes::new()), None);
        let DataPage { rows, levels, values, .. } = self.pages.page_of(row)?;
        if matches!(values, Encoded::Keys(_)) && !self.values.has_dictionary {
            let (plain, count) = self.pages.dictionary()?.ok_or_else(no_dictionary)?;
            self.values.decoder.set_dictionary(plain, count)?;
            self.values.has_dictionary = true;
        }
        if let Some(levels) = levels {
            self.nulls = PageNulls::read(levels, self.pages.max_level(), rows.start, rows.len())?;
        }
        (self.values.encoded, self.values.next, self.page_end) = (values, rows.start, rows.end);
        Ok(())
    }
}

impl<V: Values> FlatColumn for ColumnDecoder<V> {
    fn read(&mut self, mut rows: &[u32]) -> Result<Decoded> {
        let mut items = Vec::with_capacity(rows.len());
        let (mut nulls, mut uses_dictionary) = (BatchNulls::new(self.pages.max_level()), false);
        while let Some(&row) = rows.first() {
            if row >= self.page_end {
                self.load_page(row)?;
            }
            uses_dictionary |= matches!(self.values.encoded, Encoded::Keys(_));
            let on_page;
            (on_page, rows) = rows.split_at(rows.partition_point(|&row| row < self.page_end));
            let Some(page_nulls) = &self.nulls else {
                self.values.read(on_page, &mut items)?;
                nulls.append_non_nulls(on_page.len());
                continue;
            };
            let defined = page_nulls.of_rows(on_page);
            let present = &defined[defined.len() - 1];
            let numbers = page_nulls.value_numbers(on_page, present);
            let (mut found, start) = (Vec::with_capacity(numbers.len()), items.len());
            self.values.read(&numbers, &mut found)?;
            items.resize(start + on_page.len(), V::Item::default());
            let slots = &mut items[start..];
            present.set_indices().zip(found).for_each(|(slot, item)| slots[slot] = item);
            nulls.append(defined);
        }
        let nulls = nulls.finish();
        let own = nulls.last().cloned().flatten();
        Ok(Decoded { values: self.values.decoder.finish(items, own, uses_dictionary), nulls })
    }
}

impl<V: Values> PageValues<V> {
    fn read(&mut self, mut wanted: &[u32], out: &mut Vec<V::Item>) -> Result<()> {
        let is_sparse = span(wanted) > wanted.len() * MAX_MEAN_GAP;
        while let Some(&first) = wanted.first() {
            let step = match &mut self.encoded {
                Encoded::Plain(plain) => {
                    self.decoder.read(plain, self.next, wanted, out)?;
                    wanted
                }
                Encoded::Keys(runs) => {
                    let near = |number: &u32| number - first < STRIDE;
                    let step = &wanted[..if is_sparse { 1 } else { wanted.partition_point(near) }];
                    runs.skip((first - self.next) as usize)?;
                    self.keys.resize(span(step), 0);
                    runs.read(&mut self.keys)?;
                    if !is_run(step) {
                        for (to, number) in step.iter().enumerate() {
                            self.keys[to] = self.keys[(number - first) as usize];
                        }
                    }
                    self.decoder.look_up(&self.keys[..step.len()], out)?;
                    step
                }
            };
            self.next = first + span(step) as u32;
            wanted = &wanted[step.len()..];
        }
        Ok(())
    }
}

/// Appends what `convert` makes of the entry of each of `keys`.
pub(super) fn look_up<Entry: Copy, Item>(
    dictionary: &[Entry],
    keys: &[u32],
    convert: impl Fn(Entry) -> Item,
    out: &mut Vec<Item>,
) -> Result<()> {
    let last = dictionary.len().checked_sub(1).ok_or_else(outside_dictionary)?;
    // Testing all keys first takes vector instructions, and leaves no branch in the loop below.
    if keys.iter().fold(false, |outside, &key| outside | (key > last as u32)) {
        return Err(outside_dictionary());
    }
    out.extend(keys.iter().map(|&key| convert(dictionary[last.min(key as usize)])));
    Ok(())
}
