//! Decoding a column that lies in one list or map.
//!
//! Each element has a repetition and a definition level, and so has each null or empty list. A
//! repetition level of 0 starts a row, which may go on in the following pages.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use prodelta_core::{Error, Result};

use super::column::Gather;
use super::nulls::{PageNulls, STRIDE, read_levels};
use super::pages::{DataPage, Pages};
use super::runs::RleDecoder;
use super::{ColumnDecoder, Decoded, cut_short, is_run, misplaced};

pub(super) struct Repeated {
    pages: Pages,
    elements: Box<dyn Gather>,
    /// The lowest definition level of an element. A lower one stands for a null or empty list.
    element_level: u8,
    group_rows: u32,
    /// The rows that start in the current page.
    rows: Range<u32>,
    /// The first element of each of those rows, and last the number of elements in the page.
    starts: Vec<u32>,
    /// The first definition level of each of those rows.
    first_levels: Vec<u8>,
    /// The elements to gather, kept for its allocation.
    wanted: Vec<u32>,
}

impl Repeated {
    pub(super) fn new(
        pages: Pages,
        elements: Box<dyn Gather>,
        element_level: u8,
        group_rows: u32,
    ) -> Self {
        let (starts, first_levels, wanted) = Default::default();
        Self {
            pages,
            elements,
            element_level,
            group_rows,
            rows: 0..0,
            starts,
            first_levels,
            wanted,
        }
    }

    /// Loads the next page. False if there is none.
    fn load_page(&mut self) -> Result<bool> {
        self.elements.end_page();
        let Some(DataPage { rows: entries, repetitions, levels, values, .. }) =
            self.pages.next_page()?
        else {
            return Ok(false);
        };
        let (repetitions, levels) = repetitions.zip(levels).ok_or_else(cut_short)?;
        let has_nulls = self.find_rows(repetitions, levels.clone(), entries.len())?;
        let of_elements = self.element_level..=self.pages.max_level();
        let nulls = has_nulls.then(|| PageNulls::of_elements(levels, of_elements, entries.len()));
        self.elements.start_page(&self.pages, 0, values, nulls.transpose()?.flatten())?;
        Ok(true)
    }

    /// Notes the rows that start within `count` levels, and tells whether an element lacks its value.
    fn find_rows(
        &mut self,
        mut repetitions: RleDecoder,
        mut levels: RleDecoder,
        count: usize,
    ) -> Result<bool> {
        let (element_level, max_level) = (self.element_level.into(), self.pages.max_level());
        let (mut repeats, mut defined) = ([0; STRIDE], [0; STRIDE]);
        let (mut starts, mut first_levels) = ([0; STRIDE], [0; STRIDE]);
        let (mut elements, mut values) = (0, 0);
        self.starts.clear();
        self.first_levels.clear();
        for done in (0..count).step_by(STRIDE) {
            let (step, mut rows) = (STRIDE.min(count - done), 0);
            repetitions.read(&mut repeats[..step])?;
            read_levels(&mut levels, max_level, &mut defined[..step])?;
            if self.rows.end == 0 && done == 0 && repeats[0] != 0 {
                return Err(Error::corrupt("a column starts in the middle of a list"));
            }
            // A branch on the end of a list would often be mispredicted. So each level is noted as
            // a start, and the next overwrites it unless it was one. The `%` spares a bounds check.
            for (&repeat, &level) in repeats[..step].iter().zip(&defined[..step]) {
                (starts[rows % STRIDE], first_levels[rows % STRIDE]) = (elements, level as u8);
                rows += usize::from(repeat == 0);
                elements += u32::from(level >= element_level);
            }
            let has_value = |level: &u32| u32::from(*level == u32::from(max_level));
            values += defined[..step].iter().map(has_value).sum::<u32>();
            self.starts.extend_from_slice(&starts[..rows]);
            self.first_levels.extend_from_slice(&first_levels[..rows]);
            if self.starts.len() > (self.group_rows - self.rows.end) as usize {
                return Err(misplaced());
            }
        }
        self.rows = self.rows.end..self.rows.end + self.starts.len() as u32;
        self.starts.push(elements);
        Ok(values < elements)
    }

    /// Gathers the elements that `rows` have in the current page.
    fn gather_rows(&mut self, rows: &[u32], lists: &mut Lists) -> Result<()> {
        let is_one_run = is_run(rows);
        self.wanted.clear();
        for run in rows.chunk_by(|a, b| is_one_run || a + 1 == *b) {
            let first = (run[0] - self.rows.start) as usize;
            let starts = &self.starts[first..=first + run.len()];
            lists.push(starts, &self.first_levels[first..first + run.len()])?;
            self.wanted.extend(starts[0]..starts[run.len()]);
        }
        self.elements.gather(&self.wanted)
    }

    /// Gathers what the current page's last row has in the following pages.
    fn gather_rest_of_row(&mut self, lists: &mut Lists) -> Result<()> {
        while self.load_page()? {
            lists.lengthen_last(self.starts[0])?;
            self.elements.gather(&Vec::from_iter(0..self.starts[0]))?;
            if !self.rows.is_empty() {
                return Ok(());
            }
        }
        if self.rows.end == self.group_rows { Ok(()) } else { Err(misplaced()) }
    }
}

impl ColumnDecoder for Repeated {
    fn read(&mut self, mut rows: &[u32]) -> Result<Decoded> {
        let mut lists = Lists::with_capacity(rows.len());
        while let Some(&row) = rows.first() {
            while row >= self.rows.end {
                self.load_page()?.then_some(()).ok_or_else(misplaced)?;
            }
            let on_page;
            (on_page, rows) = rows.split_at(rows.partition_point(|&row| row < self.rows.end));
            self.gather_rows(on_page, &mut lists)?;
            if on_page.last() == Some(&(self.rows.end - 1)) {
                self.gather_rest_of_row(&mut lists)?;
            }
        }
        let Decoded { values, mut nulls, .. } = self.elements.finish();
        // The level just below that of an element is an empty list. Those below it are nulls.
        for level in 1..self.element_level {
            nulls[usize::from(level) - 1] = lists.nulls_below(level);
        }
        Ok(Decoded { values, nulls, offsets: Some(OffsetBuffer::new(lists.offsets.into())) })
    }
}

/// The lists of a batch.
struct Lists {
    offsets: Vec<i32>,
    first_levels: Vec<u8>,
}

impl Lists {
    fn with_capacity(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { offsets, first_levels: Vec::with_capacity(rows) }
    }

    /// Adds a list between each two neighbours of `starts`.
    fn push(&mut self, starts: &[u32], first_levels: &[u8]) -> Result<()> {
        let end = self.end_after(starts[starts.len() - 1] - starts[0])?;
        let offset = |start: &u32| end - (starts[starts.len() - 1] - start).cast_signed();
        self.offsets.extend(starts[1..].iter().map(offset));
        self.first_levels.extend_from_slice(first_levels);
        Ok(())
    }

    fn lengthen_last(&mut self, elements: u32) -> Result<()> {
        self.offsets[self.first_levels.len()] = self.end_after(elements)?;
        Ok(())
    }

    /// The last offset, once there are so many more `elements`.
    fn end_after(&self, elements: u32) -> Result<i32> {
        let end = self.offsets[self.first_levels.len()].checked_add_unsigned(elements);
        end.ok_or_else(|| Error::unsupported("a batch of lists has more than 2 billion elements"))
    }

    fn nulls_below(&self, level: u8) -> Option<NullBuffer> {
        let levels = &self.first_levels;
        let valid = || BooleanBuffer::collect_bool(levels.len(), |row| levels[row] >= level);
        levels.iter().copied().min().is_some_and(|least| least < level).then(|| valid().into())
    }
}
