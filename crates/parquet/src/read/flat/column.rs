//! Decoding selected rows of a column, and skipping the pages that have none of them.

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::NullBuffer;
use bytes::Bytes;
use parquet::basic::Encoding;
use prodelta_core::{Error, Result};

use super::pages::{DataPage, Pages};
use super::runs::RleDecoder;
use super::{FlatColumn, cut_short, is_run, span, unlisted};

/// The most dictionary keys that are unpacked at once, so that they stay in the L1 cache.
const STRIDE: u32 = 2048;
/// If the wanted rows are on average further apart than this, their keys are unpacked one by one.
const MAX_MEAN_GAP: usize = 128;

/// Turns the plain encoding of one Parquet type into an Arrow array.
pub(super) trait Values: Send {
    type Item: Copy + Default + Send;

    /// Decodes the `count` entries of the dictionary page. It is called at most once.
    fn dictionary(&mut self, plain: Bytes, count: u32) -> Result<Vec<Self::Item>>;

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
    /// Maps the page's rows to value numbers, since nulls store no value. Row `i` of the page has
    /// value `ranks[i]`, or is null if `ranks[i + 1]` is the same. `None` if one run of levels
    /// shows that the page has no nulls.
    ranks: Option<Vec<u32>>,
    values: PageValues<V>,
}

/// The non-null values of the current page. They are numbered consecutively, starting at the row
/// number of the page's first row.
struct PageValues<V: Values> {
    decoder: V,
    dictionary: Vec<V::Item>,
    encoded: Encoded,
    next: u32,
    keys: Vec<u32>,
}

enum Encoded {
    Plain(Bytes),
    Keys(RleDecoder),
}

impl<V: Values> ColumnDecoder<V> {
    pub(super) fn new(pages: Pages, decoder: V) -> Self {
        let (dictionary, encoded) = (Vec::new(), Encoded::Plain(Bytes::new()));
        let values = PageValues { decoder, dictionary, encoded, next: 0, keys: Vec::new() };
        Self { pages, page_end: 0, ranks: None, values }
    }

    /// Loads the page that has `row`. The pages before it are skipped without being decoded.
    fn seek(&mut self, row: u32) -> Result<()> {
        while self.page_end <= row {
            self.page_end += self.pages.skip_up_to(row - self.page_end)?;
            self.load_page()?;
        }
        Ok(())
    }

    fn load_page(&mut self) -> Result<()> {
        let DataPage { rows, levels, encoding, values } = self.pages.next()?;
        self.values.encoded = match (encoding, values.first()) {
            // A page of nulls may have no bytes at all.
            (Encoding::PLAIN, _) | (_, None) => Encoded::Plain(values),
            (Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY, Some(&width)) => {
                if let Some((plain, count)) = self.pages.take_dictionary()? {
                    self.values.dictionary = self.values.decoder.dictionary(plain, count)?;
                }
                Encoded::Keys(RleDecoder::new(values.slice(1..), width)?)
            }
            (other, _) => return Err(unlisted(other)),
        };
        let first = self.page_end;
        self.values.next = first;
        self.page_end = first.checked_add(rows).ok_or_else(cut_short)?;
        self.ranks = levels.map_or(Ok(None), |levels| ranks(levels, first, rows))?;
        Ok(())
    }
}

impl<V: Values> FlatColumn for ColumnDecoder<V> {
    fn read(&mut self, mut rows: &[u32]) -> Result<ArrayRef> {
        let (mut items, mut nulls) = (Vec::with_capacity(rows.len()), NullBufferBuilder::new(0));
        let mut uses_dictionary = false;
        while let Some(&row) = rows.first() {
            self.seek(row)?;
            uses_dictionary |= matches!(self.values.encoded, Encoded::Keys(_));
            let on_page;
            (on_page, rows) = rows.split_at(rows.partition_point(|&row| row < self.page_end));
            let Some(ranks) = &self.ranks else {
                self.values.read(on_page, &mut items)?;
                nulls.append_n_non_nulls(on_page.len());
                continue;
            };
            let number = |&row: &u32| {
                let at = (row - ranks[0]) as usize;
                (ranks[at] < ranks[at + 1]).then_some(ranks[at])
            };
            let mut found = Vec::new();
            self.values.read(&on_page.iter().filter_map(number).collect::<Vec<_>>(), &mut found)?;
            let mut found = found.into_iter();
            for item in on_page.iter().map(|row| number(row).and_then(|_| found.next())) {
                nulls.append(item.is_some());
                items.push(item.unwrap_or_default());
            }
        }
        Ok(self.values.decoder.finish(items, nulls.finish(), uses_dictionary))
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
                    look_up(&self.dictionary, &self.keys, step, out)?;
                    step
                }
            };
            self.next = first + span(step) as u32;
            wanted = &wanted[step.len()..];
        }
        Ok(())
    }
}

/// Appends the dictionary entries of the `wanted` values. `keys[0]` is the key of `wanted[0]`.
fn look_up<T: Copy + Default>(
    dictionary: &[T],
    keys: &[u32],
    wanted: &[u32],
    out: &mut Vec<T>,
) -> Result<()> {
    let mut sound = true;
    let mut entry = |key: u32| {
        dictionary.get(key as usize).copied().unwrap_or_else(|| {
            sound = false;
            T::default()
        })
    };
    match is_run(wanted) {
        true => out.extend(keys.iter().map(|&key| entry(key))),
        false => out.extend(wanted.iter().map(|at| entry(keys[(at - wanted[0]) as usize]))),
    }
    if sound { Ok(()) } else { Err(Error::corrupt("a key lies outside its dictionary")) }
}

/// Computes [`ColumnDecoder::ranks`] from the levels of a page that starts at row `first`.
fn ranks(levels: Bytes, first: u32, rows: u32) -> Result<Option<Vec<u32>>> {
    let mut levels = RleDecoder::new(levels, 1)?;
    if rows == 0 || levels.repeats(1, rows as usize)? {
        return Ok(None);
    }
    // Grow as the levels are read, not up front: a damaged header can claim billions of rows.
    let mut ranks = vec![first];
    while ranks.len() <= rows as usize {
        let known = ranks.len();
        ranks.resize((known + STRIDE as usize).min(rows as usize + 1), 0);
        levels.read(&mut ranks[known..])?;
        (known..ranks.len()).for_each(|at| ranks[at] += ranks[at - 1]);
    }
    Ok(Some(ranks))
}
