//! The repetition and definition levels of a Parquet column.
//!
//! A column has an *entry* for each of its values, and one wherever a null or an empty list stands
//! in place of values. Outside lists, an entry is a row.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use parquet::file::metadata::LevelHistogram;
use parquet::schema::types::ColumnDescriptor;

use super::runs;

pub(in crate::write) struct Levels {
    /// The entries that are values.
    pub(super) present: BooleanBuffer,
    /// Empty in a top-level column, where `present` tells all.
    pub(super) definitions: Vec<u8>,
    /// Empty outside lists.
    pub(super) repetitions: Vec<u8>,
}

impl Levels {
    /// Of a top-level column.
    pub(in crate::write) fn flat(present: BooleanBuffer) -> Self {
        Self { present, definitions: Vec::new(), repetitions: Vec::new() }
    }

    pub(in crate::write) fn len(&self) -> usize {
        self.present.len()
    }

    pub(in crate::write) fn values_in(&self, entries: &Range<usize>) -> usize {
        self.present.slice(entries.start, entries.len()).count_set_bits()
    }

    pub(super) fn rows_in(&self, entries: &Range<usize>) -> usize {
        match self.repetitions.get(entries.clone()) {
            Some(levels) => levels.iter().filter(|level| **level == 0).count(),
            None => entries.len(),
        }
    }

    /// The entry of value number `nth` of `entries`, which counts from 0.
    pub(super) fn entry_of_value(&self, entries: &Range<usize>, nth: usize) -> usize {
        let found = self.present.slice(entries.start, entries.len()).set_indices().nth(nth);
        found.map_or(entries.end, |at| entries.start + at)
    }

    /// The first entry of the row that has `entry`.
    pub(super) fn row_start(&self, entry: usize) -> usize {
        let before = self.repetitions.get(..=entry).unwrap_or_default();
        before.iter().rposition(|level| *level == 0).unwrap_or(entry)
    }

    /// The entry after `count` rows, of which the first has `entry`.
    pub(super) fn after_rows(&self, entry: usize, count: usize) -> usize {
        if self.repetitions.is_empty() {
            return self.len().min(entry.saturating_add(count));
        }
        const FEW_ROWS: usize = 64;
        // Counting the starts of rows is much quicker than finding each. No row is shorter than one
        // entry, so as many entries as there are rows to pass never go too far.
        let (mut next, mut to_pass) = (entry + 1, count - 1);
        while to_pass > FEW_ROWS && next < self.len() {
            let end = self.len().min(next.saturating_add(to_pass));
            to_pass -= memchr::memchr_iter(0, &self.repetitions[next..end]).count();
            next = end;
        }
        let mut starts = memchr::memchr_iter(0, &self.repetitions[next..]);
        starts.nth(to_pass).map_or(self.len(), |at| next + at)
    }

    pub(super) fn write(
        &self,
        entries: &Range<usize>,
        column: &ColumnDescriptor,
        out: &mut Vec<u8>,
    ) {
        if let Some(levels) = self.repetitions.get(entries.clone()) {
            runs::write_levels(levels, column.max_rep_level(), out);
        }
        match self.definitions.get(entries.clone()) {
            Some(levels) => runs::write_levels(levels, column.max_def_level(), out),
            None => runs::write_presence(&self.present.slice(entries.start, entries.len()), out),
        }
    }

    /// How many of `entries` have each repetition level. Readers check a page's header by the sum.
    pub(super) fn repetition_histogram(
        &self,
        entries: &Range<usize>,
        column: &ColumnDescriptor,
    ) -> Option<LevelHistogram> {
        let levels = self.repetitions.get(entries.clone())?;
        let count =
            |wanted: i16| levels.iter().filter(|level| **level == wanted as u8).count() as i64;
        Some(Vec::from_iter((0..=column.max_rep_level()).map(count)).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_rows_ends_where_the_next_starts() {
        for longest in [1, 3, 40] {
            let row = |row: usize| (0..=row * 7 % longest).map(|item| u8::from(item > 0));
            let repetitions = Vec::from_iter((0..300).flat_map(row));
            let starts = Vec::from_iter((0..repetitions.len()).filter(|at| repetitions[*at] == 0));
            let present = BooleanBuffer::new_set(repetitions.len());
            let levels = Levels { present, definitions: Vec::new(), repetitions };
            for count in (1..310).chain([usize::MAX - 5]) {
                let expected = starts.get(5 + count).copied().unwrap_or(levels.len());
                assert_eq!(levels.after_rows(starts[5], count), expected, "{longest} {count}");
                assert_eq!(levels.after_rows(starts[6] - 1, count), expected, "{longest} {count}");
            }
        }
    }
}
