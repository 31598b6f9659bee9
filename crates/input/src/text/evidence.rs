//! What the values of one column say about its type and spelling.

use std::sync::Arc;

use prodelta::{DataType, Result};

use super::cell::{Cell, Path, is_null_word, trimmed};
use super::number::{DecimalMark, Number, non_finite, plain_digits};
use super::range::NumberRange;
use super::spelling::{Example, Readings, Spelling};
use super::time::{DateOrder, Moment};
use super::{Remark, quote};

/// Once a column has this many more words than other values, it is text, and the rest of it is not
/// examined.
const CLEAR_LEAD: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Class {
    Boolean,
    Number,
    /// A date, or a time without a zone.
    Local,
    Instant,
    /// Digits that must stay as they are, such as `00123`.
    Code,
    Word,
}

/// What inference needs to know besides the value itself.
pub(super) struct CellContext<'a> {
    pub(super) file: &'a Arc<str>,
    /// The order of dates, if the user gave one.
    pub(super) order: Option<DateOrder>,
}

#[derive(Debug, Default)]
pub(super) struct Evidence {
    /// The type, if there is no need to infer it.
    known: Option<DataType>,
    /// How many values each class has, and its first.
    classes: Vec<(Class, u64, Example)>,
    /// The numbers seen, as read with a decimal point and with a decimal comma.
    ranges: [NumberRange; 2],
    marks: Readings,
    orders: Readings,
    has_time: bool,
    /// Whether no more values could change anything.
    is_closed: bool,
    /// Whether `NaN` or `Inf` was seen. They count as numbers only in a column that has other
    /// numbers.
    has_non_finite: bool,
}

impl Evidence {
    pub(super) fn of_known(data_type: DataType) -> Self {
        let is_closed = !is_number(&data_type) && !is_time(&data_type);
        Self { known: Some(data_type), is_closed, ..Self::default() }
    }

    pub(super) fn is_inferred(&self) -> bool {
        self.known.is_none()
    }

    /// Whether more values could change anything.
    pub(super) fn is_open(&self) -> bool {
        !self.is_closed
    }

    /// Counts `cell` and returns true if it is a plain number that tells nothing new, as most are.
    #[inline(always)]
    pub(super) fn count_if_usual(&mut self, cell: Cell<'_>) -> bool {
        let Some((Class::Number, count, _)) = self.classes.first_mut() else { return false };
        let Some((whole, fraction)) = plain_digits(cell.raw()) else { return false };
        let depends_on_mark = fraction > 0 && cell.is_field();
        let ranges = &self.ranges[..if depends_on_mark { 1 } else { 2 }];
        // Three digits after a point could also be thousands.
        let is_usual = (!depends_on_mark || (fraction != 3 && self.marks.only[0].is_some()))
            && (self.known.is_some() || ranges.iter().all(|range| range.covers(whole, fraction)));
        *count += u64::from(is_usual);
        is_usual
    }

    pub(super) fn observe(
        &mut self,
        cell: Cell<'_>,
        path: Path<'_>,
        context: &CellContext<'_>,
    ) -> Result<()> {
        let text = cell.text(path)?;
        let text = trimmed(&text);
        let example = || Example {
            file: context.file.clone(),
            line: cell.line(),
            column: path.to_string(),
            text: text.to_owned(),
        };
        // A JSON string is not a number, unless the column is known to hold numbers.
        let may_be_number = cell.is_field() || cell.is_json_number() || !self.is_inferred();
        // No text is both a number and a time, so the likelier one is tried first.
        let has_times = matches!(self.classes.first(), Some((Class::Local | Class::Instant, ..)));
        let mut class = has_times.then(|| self.as_time(text, context.order, &example)).flatten();
        if class.is_none() && may_be_number {
            class = self.as_number(text, cell.is_json_number(), &example);
        }
        let class = match class.or_else(|| self.as_time(text, context.order, &example)) {
            Some(class) => class,
            None if is_null_word(text) => return Ok(()),
            None if non_finite(text).is_some() => {
                self.has_non_finite = true;
                return Ok(());
            }
            None if cell.json_start() != Some(b'"')
                && ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text)) =>
            {
                Class::Boolean
            }
            None => Class::Word,
        };
        match self.classes.iter_mut().find(|(seen, ..)| *seen == class) {
            Some((_, count, _)) => *count += 1,
            None => self.classes.push((class, 1, example())),
        }
        if self.is_inferred() && matches!(class, Class::Word | Class::Code) {
            let (all, words) =
                (self.classes.iter().map(|(_, count, _)| count), self.count(Class::Word));
            self.is_closed = class == Class::Code || words >= all.sum::<u64>() - words + CLEAR_LEAD;
        }
        Ok(())
    }

    fn as_number(
        &mut self,
        text: &str,
        is_json: bool,
        example: &impl Fn() -> Example,
    ) -> Option<Class> {
        let with_point = Number::parse(text, DecimalMark::Point);
        let is_plain = is_json || !text.bytes().any(|byte| matches!(byte, b'.' | b','));
        let with_comma = (!is_plain).then(|| Number::parse(text, DecimalMark::Comma)).flatten();
        let numbers =
            [with_point.as_ref(), if is_plain { &with_point } else { &with_comma }.as_ref()];
        let class = match numbers.iter().flatten().next()? {
            Number { has_odd_sign: true, .. } => Class::Word,
            Number { may_be_code: true, .. } if !is_json => Class::Code,
            _ => Class::Number,
        };
        if !is_plain {
            self.marks.record(numbers.map(|number| number.is_some()), text, example);
        }
        for (range, number) in self.ranges.iter_mut().zip(numbers).filter(|_| self.known.is_none())
        {
            number.inspect(|number| range.include(number));
        }
        Some(class)
    }

    fn as_time(
        &mut self,
        text: &str,
        given: Option<DateOrder>,
        example: &impl Fn() -> Example,
    ) -> Option<Class> {
        let starts_with_year = text
            .as_bytes()
            .first_chunk::<4>()
            .is_some_and(|start| start.iter().all(u8::is_ascii_digit));
        let moment = match given.or(starts_with_year.then_some(DateOrder::Ymd)) {
            Some(order) => Moment::parse(text, order, given.is_some())?,
            None => {
                let moments = DateOrder::LIKELY.map(|order| Moment::parse(text, order, false));
                if moments[0] != moments[1] {
                    self.orders.record(moments.map(|moment| moment.is_some()), text, example);
                }
                moments[0].or(moments[1])?
            }
        };
        self.has_time |= moment.micros_of_day.is_some();
        Some(if moment.offset_seconds.is_some() { Class::Instant } else { Class::Local })
    }

    fn count(&self, class: Class) -> u64 {
        self.classes.iter().find(|(seen, ..)| *seen == class).map_or(0, |(_, count, _)| *count)
    }

    fn only_class(&self) -> Option<Class> {
        match self.classes.as_slice() {
            [(class, ..)] if *class == Class::Number || !self.has_non_finite => Some(*class),
            _ => None,
        }
    }

    /// What the column says of the decimal mark, if it holds numbers.
    pub(super) fn marks(&self) -> Option<&Readings> {
        let seems_so = self.only_class() == Some(Class::Number) && !self.marks.is_mixed();
        self.known.as_ref().map_or(seems_so, is_number).then_some(&self.marks)
    }

    /// What the column says of the order of dates, if it holds some.
    pub(super) fn orders(&self) -> Option<&Readings> {
        let seems_so = matches!(self.only_class(), Some(Class::Local | Class::Instant));
        self.known.as_ref().map_or(seems_so, is_time).then_some(&self.orders)
    }

    /// The type that holds every value without loss, which is text if no other does.
    pub(super) fn data_type(&self, spelling: Spelling, remarks: &mut Vec<Remark>) -> DataType {
        let ([with_point, with_comma], [only_point, only_comma]) = (&self.ranges, &self.marks.only);
        let (range, misspelled) = match spelling.mark {
            DecimalMark::Point => (with_point, only_comma.as_ref()),
            DecimalMark::Comma => (with_comma, only_point.as_ref()),
        };
        let inferred = match self.only_class() {
            _ if !self.is_inferred() => self.known.clone(),
            Some(Class::Boolean) => Some(DataType::Boolean),
            Some(Class::Number) if misspelled.is_none() => range.data_type(self.has_non_finite),
            Some(Class::Local) if self.has_time => Some(DataType::TimestampNtz),
            Some(Class::Local) => Some(DataType::Date),
            Some(Class::Instant) => Some(DataType::Timestamp),
            _ => None,
        };
        inferred.unwrap_or_else(|| {
            remarks.extend(self.odd_one_out(misspelled).map(
                |Example { file, line, column, text }| {
                    Remark::Warning(format!(
                        "column `{column}` is read as text, as line {line} of `{file}` has {}. \
                     To change that, see --type and --null.",
                        quote(text)
                    ))
                },
            ));
            DataType::String
        })
    }

    /// The first value that keeps a column from the type that most of its values have.
    fn odd_one_out<'a>(&'a self, misspelled: Option<&'a Example>) -> Option<&'a Example> {
        let typed =
            self.classes.iter().filter(|(class, ..)| !matches!(class, Class::Word | Class::Code));
        let (most, count, _) = typed.max_by_key(|(_, count, _)| *count)?;
        let other = self.classes.iter().find(|(class, ..)| class != most);
        let is_text_anyway = self.count(Class::Code) > 0 || self.count(Class::Word) > *count;
        other.map(|(.., example)| example).or(misspelled).filter(|_| !is_text_anyway)
    }
}

fn is_number(data_type: &DataType) -> bool {
    use DataType::{Byte, Decimal, Double, Float, Integer, Long, Short};
    matches!(data_type, Byte | Short | Integer | Long | Float | Double | Decimal { .. })
}

fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date | DataType::Timestamp | DataType::TimestampNtz)
}
