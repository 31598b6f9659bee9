//! Keeping rows that will be rejected out of the first pass, so that they decide no type and no
//! spelling.

use std::ops::Range;

use prodelta::{Error, ErrorKind, Result, Schema};

use super::TextOptions;
use super::arrays::{Columns, Parser};
use super::chunk::Chunk;
use super::number::DecimalMark;
use super::records::TextFile;
use super::spelling::Spelling;
use super::time::DateOrder;

/// Into how many parts a range of rows is split to find those that fail.
const PARTS: usize = 16;

/// Parses rows to the types that are known beforehand. As the spelling is not settled yet, a row
/// passes if it parses with any that is still possible.
pub(super) struct Screen {
    known: Schema,
    /// The possible spellings, the last one that worked first.
    spellings: Vec<Spelling>,
    /// The spellings with which rows have passed.
    used: Vec<Spelling>,
}

impl Screen {
    /// A screen with every spelling that the `options` allow.
    pub(super) fn new(known: Schema, options: &TextOptions) -> Self {
        let marks = options.decimal_mark.map_or(DecimalMark::ALL.to_vec(), |mark| vec![mark]);
        let orders = options.date_order.map_or(DateOrder::LIKELY.to_vec(), |order| vec![order]);
        let is_order_given = options.date_order.is_some();
        let spellings = marks.into_iter().flat_map(|mark| {
            orders.iter().map(move |&order| Spelling { mark, order, is_order_given })
        });
        Self { known, spellings: spellings.collect(), used: Vec::new() }
    }

    /// A screen with only the `settled` spelling, if a row that has passed may fail with that.
    pub(super) fn narrowed(self, settled: Spelling) -> Option<Self> {
        let may_fail = self.used.iter().any(|spelling| *spelling != settled);
        may_fail.then(|| Self { known: self.known, spellings: vec![settled], used: Vec::new() })
    }

    /// The columns of `file` that are checked.
    pub(super) fn columns(&self, file: &TextFile) -> Columns {
        Columns::known(file.header(), &self.known)
    }

    /// The rows of `chunk` that pass.
    pub(super) fn apply(&mut self, chunk: Chunk, columns: &Columns) -> Result<Chunk> {
        let failed = failures(0..chunk.len(), &mut |rows| self.check(&chunk, rows, columns))?;
        Ok(chunk.without(failed.iter().map(|(row, _)| *row)))
    }

    fn check(&mut self, chunk: &Chunk, rows: Range<usize>, columns: &Columns) -> Result<()> {
        // A range mostly fails for one bad row, with every spelling. It is split in any case.
        let (tries, mut result) = (if rows.len() == 1 { usize::MAX } else { 1 }, Ok(()));
        for (index, spelling) in self.spellings.iter().copied().enumerate().take(tries) {
            result = Parser::for_screening(spelling).rows(chunk, rows.clone(), columns).map(drop);
            if result.is_ok() {
                self.spellings.swap(0, index);
                if !self.used.contains(&spelling) {
                    self.used.push(spelling);
                }
                break;
            }
        }
        result
    }
}

/// The `rows` that fail `check` on their own, in order, each with its error. Parsers work on whole
/// columns and stop at the first fault, so a range that fails is split.
pub(super) fn failures(
    rows: Range<usize>,
    check: &mut impl FnMut(Range<usize>) -> Result<()>,
) -> Result<Vec<(usize, Error)>> {
    match check(rows.clone()) {
        Ok(()) => Ok(Vec::new()),
        Err(error) if error.kind() != ErrorKind::Invalid || rows.is_empty() => Err(error),
        Err(error) if rows.len() == 1 => Ok(vec![(rows.start, error)]),
        Err(_) => {
            let (step, mut found) = (rows.len().div_ceil(PARTS), Vec::new());
            for start in rows.clone().step_by(step) {
                found.extend(failures(start..rows.end.min(start + step), check)?);
            }
            Ok(found)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_failing_row_is_found_once() {
        let bad = [0, 1, 17, 511, 512, 999];
        let mut check = |rows: Range<usize>| match bad.iter().any(|row| rows.contains(row)) {
            true => Err(Error::invalid("bad")),
            false => Ok(()),
        };
        let found = failures(0..1000, &mut check).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|(row, _)| *row)), bad);
        assert!(failures(0..9, &mut |_| Err(Error::internal("no row's fault"))).is_err());
    }
}
