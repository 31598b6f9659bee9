//! Settling how the input spells numbers and dates.

use std::sync::Arc;

use prodelta::{Error, Result};

use super::evidence::Evidence;
use super::number::DecimalMark;
use super::time::{DateOrder, Moment};
use super::{Remark, TextOptions, quote};

/// How numbers and dates are written. One spelling applies to all columns of all files, so a clear
/// value anywhere decides the ambiguous ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Spelling {
    pub(super) mark: DecimalMark,
    pub(super) order: DateOrder,
    /// Whether the user gave the order, without which `01.02.03` could be anything.
    pub(super) is_order_given: bool,
}

/// A value, and where it stands.
#[derive(Debug, Clone)]
pub(super) struct Example {
    pub(super) file: Arc<str>,
    pub(super) line: u64,
    pub(super) column: String,
    pub(super) text: String,
}

/// How a column's values read under two rival spellings: the two decimal marks, or day first and
/// month first.
#[derive(Debug, Default)]
pub(super) struct Readings {
    /// The first value that only the default spelling can read, and the first that only the other
    /// can.
    pub(super) only: [Option<Example>; 2],
    /// A value that both can read, with different results. One without a [usual
    /// reading](has_usual_reading) is preferred.
    ambiguous: Option<Example>,
}

impl Readings {
    /// Notes a value that the two spellings do not read alike. `is_readable` says which can read
    /// it.
    pub(super) fn record(
        &mut self,
        is_readable: [bool; 2],
        text: &str,
        example: &impl Fn() -> Example,
    ) {
        let is_better =
            |ambiguous: &Example| has_usual_reading(&ambiguous.text) && !has_usual_reading(text);
        match is_readable {
            [true, true] if self.ambiguous.as_ref().is_none_or(is_better) => {
                self.ambiguous = Some(example())
            }
            [true, true] => {}
            [first, _] => _ = self.only[usize::from(!first)].get_or_insert_with(example),
        }
    }

    pub(super) fn is_mixed(&self) -> bool {
        self.only.iter().all(Option::is_some)
    }
}

/// Whether a value that could be read in two ways is all but always meant in one: `1.234` with a
/// decimal point, and `03.04.2026` with the day first.
fn has_usual_reading(text: &str) -> bool {
    text.trim_start_matches(['-', '+', '(']).chars().find(char::is_ascii_punctuation) == Some('.')
}

/// The [`Readings`] of all columns together.
struct Vote<'a> {
    only: [Option<&'a Example>; 2],
    /// The ambiguous values whose own column has no value that decides them.
    ambiguous: Vec<&'a Example>,
}

impl<'a> Vote<'a> {
    fn of(columns: impl Iterator<Item = &'a Readings>) -> Self {
        let mut vote = Self { only: [None; 2], ambiguous: Vec::new() };
        for Readings { only, ambiguous } in columns {
            vote.only = [0, 1].map(|side| vote.only[side].or(only[side].as_ref()));
            vote.ambiguous.extend(ambiguous.as_ref().filter(|_| only.iter().all(Option::is_none)));
        }
        vote
    }

    fn without_usual_reading(&self) -> Option<&'a Example> {
        self.ambiguous.iter().copied().find(|example| !has_usual_reading(&example.text))
    }
}

impl Spelling {
    /// Chooses the spelling, or fails if it is ambiguous. `has_semicolons` counts for a decimal
    /// comma, as such files mostly come from countries that use one.
    pub(super) fn settle(
        columns: &[&Evidence],
        options: &TextOptions,
        has_semicolons: bool,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self> {
        let marks = Vote::of(columns.iter().filter_map(|column| column.marks()));
        let orders = Vote::of(columns.iter().filter_map(|column| column.orders()));
        let mark = options.decimal_mark.map_or_else(|| choose_mark(&marks, has_semicolons), Ok)?;
        let order = options.date_order.map_or_else(|| choose_order(&orders), Ok)?;
        if options.decimal_mark.is_none() && mark == DecimalMark::Comma {
            remarks.push(Remark::Note("Numbers are read with a decimal comma.".to_owned()));
        }
        if options.date_order.is_none()
            && (!orders.ambiguous.is_empty() || orders.only.iter().any(Option::is_some))
        {
            let first = if order == DateOrder::Mdy { "month" } else { "day" };
            remarks.push(Remark::Note(format!("Dates are read with the {first} first.")));
        }
        Ok(Self { mark, order, is_order_given: options.date_order.is_some() })
    }

    /// Fails if any number depends on the decimal mark. This is for a mix of files with and without
    /// semicolons, which may come from different countries.
    pub(super) fn require_plain_marks(columns: &[&Evidence], options: &TextOptions) -> Result<()> {
        let ambiguous = columns.iter().find_map(|column| column.marks()?.ambiguous.as_ref());
        ambiguous
            .filter(|_| options.decimal_mark.is_none())
            .map_or(Ok(()), |ambiguous| Err(ambiguous.unclear_mark()))
    }

    pub(super) fn moment(self, text: &str) -> Option<Moment> {
        Moment::parse(text, self.order, self.is_order_given)
    }
}

fn choose_mark(vote: &Vote<'_>, has_semicolons: bool) -> Result<DecimalMark> {
    use DecimalMark::{Comma, Point};
    let any_ambiguous = vote.ambiguous.first().copied();
    let (mark, unsettled) = match (vote.only, has_semicolons) {
        ([Some(_), None], _) => (Point, None),
        ([None, Some(_)], true) => (Comma, None),
        // In a comma-separated file, `"1,2"` may be a list. That is too little evidence for reading
        // `1.234` as a thousand and more.
        ([None, Some(_)], false) | ([Some(_), Some(_)], true) => (Comma, any_ambiguous),
        ([Some(_), Some(_)], false) | ([None, None], true) => (Point, any_ambiguous),
        ([None, None], false) => (Point, vote.without_usual_reading()),
    };
    unsettled.map_or(Ok(mark), |example| Err(example.unclear_mark()))
}

fn choose_order(vote: &Vote<'_>) -> Result<DateOrder> {
    let unclear = match vote.only {
        [Some(day_first), Some(month_first)] => {
            let Example { line, text, .. } = day_first;
            month_first.ambiguous(&format!(
                "has the month first, but {} in line {line} the day",
                quote(text)
            ))
        }
        [None, Some(_)] => return Ok(DateOrder::Mdy),
        [Some(_), None] => return Ok(DateOrder::Dmy),
        [None, None] => match vote.without_usual_reading() {
            Some(example) => example.ambiguous("may have the day or the month first"),
            None => return Ok(DateOrder::Dmy),
        },
    };
    Err(unclear.with_hint("Give --date-order dmy or --date-order mdy."))
}

impl Example {
    fn unclear_mark(&self) -> Error {
        self.ambiguous("may have a decimal mark or a thousands separator")
            .with_hint("Give --decimal-mark point or --decimal-mark comma.")
    }

    fn ambiguous(&self, how: &str) -> Error {
        let Self { file, line, column, text } = self;
        Error::invalid(format!("line {line}, column `{column}`: {} {how}", quote(text)))
            .with_column(column)
            .with_file(file)
    }
}
