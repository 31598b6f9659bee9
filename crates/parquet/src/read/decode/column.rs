//! Decoding selected rows of a column, and skipping the pages that have none of them.

use std::mem::take;

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use prodelta_core::Result;

use super::nulls::{BatchNulls, PageNulls};
use super::pages::{DataPage, Encoded, Pages};
use super::{ColumnDecoder, Decoded, is_run, no_dictionary, outside_dictionary, span};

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

/// Gathers values from page after page into one array. A *slot* is a place for a value or a null:
/// a row, or an element of a list.
pub(super) trait Gather: Send {
    /// Goes on to a page of `pages`, whose first slot has the number `first`.
    fn start_page(
        &mut self,
        pages: &Pages,
        first: u32,
        values: Encoded,
        nulls: Option<PageNulls>,
    ) -> Result<()>;

    /// Lets go of the current page, so that its buffer can take the next.
    fn end_page(&mut self);

    fn reserve(&mut self, slots: usize);

    /// Appends `slots` of the current page, which ascend within a call and from one to the next.
    fn gather(&mut self, slots: &[u32]) -> Result<()>;

    /// All that was gathered since the last call.
    fn finish(&mut self) -> Decoded;
}

/// A column with one slot in each row.
pub(super) struct Unrepeated {
    pages: Pages,
    /// The row after the current page's last.
    page_end: u32,
    values: Box<dyn Gather>,
}

pub(super) struct Gatherer<V: Values> {
    page: PageValues<V>,
    /// `None` if the current page has no nulls.
    page_nulls: Option<PageNulls>,
    items: Vec<V::Item>,
    nulls: BatchNulls,
    uses_dictionary: bool,
}

/// The non-null values of the current page. They are numbered consecutively, starting at the
/// number of the page's first slot.
struct PageValues<V: Values> {
    decoder: V,
    /// The dictionary is read when a page first needs it. A writer falls back to plain pages when
    /// its dictionary grows too large, and reading only those needs none.
    has_dictionary: bool,
    encoded: Encoded,
    next: u32,
    keys: Vec<u32>,
}

impl Unrepeated {
    pub(super) fn new(pages: Pages, values: Box<dyn Gather>) -> Self {
        Self { pages, page_end: 0, values }
    }

    /// Loads the page that has `row`. The pages before it are skipped without being read.
    fn load_page(&mut self, row: u32) -> Result<()> {
        self.values.end_page();
        let DataPage { rows, levels, values, .. } = self.pages.page_of(row)?;
        let max_level = self.pages.max_level();
        let nulls = levels.map(|levels| PageNulls::read(levels, max_level, rows.start, rows.len()));
        self.page_end = rows.end;
        self.values.start_page(&self.pages, rows.start, values, nulls.transpose()?.flatten())
    }
}

impl ColumnDecoder for Unrepeated {
    fn read(&mut self, mut rows: &[u32]) -> Result<Decoded> {
        self.values.reserve(rows.len());
        while let Some(&row) = rows.first() {
            if row >= self.page_end {
                self.load_page(row)?;
            }
            let on_page;
            (on_page, rows) = rows.split_at(rows.partition_point(|&row| row < self.page_end));
            self.values.gather(on_page)?;
        }
        Ok(self.values.finish())
    }
}

impl<V: Values + 'static> Gatherer<V> {
    pub(super) fn boxed(decoder: V, max_level: u8) -> Box<dyn Gather> {
        let encoded = Encoded::Plain(Bytes::new());
        Box::new(Self {
            page: PageValues { decoder, has_dictionary: false, encoded, next: 0, keys: Vec::new() },
            page_nulls: None,
            items: Vec::new(),
            nulls: BatchNulls::new(max_level),
            uses_dictionary: false,
        })
    }
}

impl<V: Values> Gather for Gatherer<V> {
    fn start_page(
        &mut self,
        pages: &Pages,
        first: u32,
        values: Encoded,
        nulls: Option<PageNulls>,
    ) -> Result<()> {
        if matches!(values, Encoded::Keys(_)) && !self.page.has_dictionary {
            let (plain, count) = pages.dictionary()?.ok_or_else(no_dictionary)?;
            self.page.decoder.set_dictionary(plain, count)?;
            self.page.has_dictionary = true;
        }
        (self.page.encoded, self.page.next, self.page_nulls) = (values, first, nulls);
        Ok(())
    }

    fn end_page(&mut self) {
        (self.page.encoded, self.page_nulls) = (Encoded::Plain(Bytes::new()), None);
    }

    fn reserve(&mut self, slots: usize) {
        self.items.reserve(slots);
    }

    fn gather(&mut self, slots: &[u32]) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        self.uses_dictionary |= matches!(self.page.encoded, Encoded::Keys(_));
        let Some(page_nulls) = &self.page_nulls else {
            self.nulls.append_non_nulls(slots.len());
            return self.page.read(slots, &mut self.items);
        };
        let defined = page_nulls.of_slots(slots);
        let present = &defined[defined.len() - 1];
        let numbers = page_nulls.value_numbers(slots, present);
        let (mut found, start) = (Vec::with_capacity(numbers.len()), self.items.len());
        self.page.read(&numbers, &mut found)?;
        self.items.resize(start + slots.len(), V::Item::default());
        let items = &mut self.items[start..];
        present.set_indices().zip(found).for_each(|(slot, item)| items[slot] = item);
        self.nulls.append(defined);
        Ok(())
    }

    fn finish(&mut self) -> Decoded {
        let (mut items, nulls) = (take(&mut self.items), self.nulls.finish());
        items.shrink_to_fit();
        let own = nulls.last().cloned().flatten();
        let values = self.page.decoder.finish(items, own, take(&mut self.uses_dictionary));
        Decoded { values, nulls, offsets: None }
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
