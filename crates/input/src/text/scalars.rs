//! Parsing the values of a column that is not nested. Unlike a SQL cast, this never rounds.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryViewArray, BooleanArray, MAX_INLINE_VIEW_LEN, NullArray,
    NullBufferBuilder, PrimitiveArray, StringViewBuilder,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use prodelta::{DataType, Error, Result};

use super::cell::{Cell, Path, is_null_word, trimmed};
use super::number::{DecimalMark, Number, non_finite};
use super::spelling::Spelling;
use super::time::{DateOrder, Moment};

struct ScalarColumn<'a> {
    cells: &'a [Cell<'a>],
    data_type: &'a DataType,
    spelling: Spelling,
    path: Path<'a>,
}

pub(super) fn parse(
    cells: &[Cell<'_>],
    data_type: &DataType,
    spelling: Spelling,
    path: Path<'_>,
) -> Result<ArrayRef> {
    let column = ScalarColumn { cells, data_type, spelling, path };
    let moment = |text: &str| spelling.moment(text).or_else(|| Moment::parse_compact(text));
    match data_type {
        DataType::String => {
            let bytes = cells
                .iter()
                .map(|cell| cell.raw().len())
                .filter(|it| *it > MAX_INLINE_VIEW_LEN as usize);
            let mut texts = StringViewBuilder::with_capacity(cells.len())
                .with_fixed_block_size(bytes.sum::<usize>().max(1) as u32);
            for cell in cells {
                match cell.is_null() {
                    true => texts.append_null(),
                    false => texts.append_value(cell.text(path)?),
                }
            }
            Ok(Arc::new(texts.finish()))
        }
        DataType::Binary | DataType::Geometry { .. } | DataType::Geography { .. } => {
            let bytes = |cell: &Cell<'_>| {
                from_hex(cell.text(path)?.trim()).ok_or_else(|| column.refuse(*cell))
            };
            let values =
                cells.iter().map(|cell| (!cell.is_null()).then(|| bytes(cell)).transpose());
            Ok(Arc::new(values.collect::<Result<BinaryViewArray>>()?))
        }
        DataType::Boolean => {
            let (values, nulls) = column.values(|text, _| boolean(text))?;
            Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
        }
        DataType::Byte => column.primitives::<Int8Type>(integer),
        DataType::Short => column.primitives::<Int16Type>(integer),
        DataType::Integer => column.primitives::<Int32Type>(integer),
        DataType::Long => column.primitives::<Int64Type>(integer),
        DataType::Float => column.primitives::<Float32Type>(float),
        DataType::Double => column.primitives::<Float64Type>(float),
        DataType::Decimal { precision, scale } => {
            let limit = 10_u128.pow((*precision).into());
            column.primitives::<Decimal128Type>(|text, mark| {
                Number::parse(text, mark)?.scaled(*scale).filter(|n| n.unsigned_abs() < limit)
            })
        }
        DataType::Date => column.primitives::<Date32Type>(|text, _| moment(text)?.to_date()),
        DataType::Timestamp => {
            column.primitives::<TimestampMicrosecondType>(|text, _| moment(text)?.to_micros())
        }
        DataType::TimestampNtz => column.primitives::<TimestampMicrosecondType>(|text, _| {
            moment(text).filter(|moment| moment.offset_seconds.is_none())?.to_micros()
        }),
        DataType::Void => Ok(Arc::new(NullArray::new(column.values(|_, _| None::<()>)?.0.len()))),
        other => Err(Error::unsupported(format!("text cannot be read as {other}"))),
    }
}

impl ScalarColumn<'_> {
    /// The value of each cell, with the default for a null, and which are null.
    fn values<T: Default>(
        &self,
        parse: impl Fn(&str, DecimalMark) -> Option<T>,
    ) -> Result<(Vec<T>, Option<NullBuffer>)> {
        let mut values = Vec::with_capacity(self.cells.len());
        let mut nulls = NullBufferBuilder::new(self.cells.len());
        for cell in self.cells {
            let mut value = None;
            if !cell.is_null() {
                let mark =
                    if cell.is_json_number() { DecimalMark::Point } else { self.spelling.mark };
                let text = cell.text(self.path)?;
                value = parse(trimmed(&text), mark);
                if value.is_none() && !is_null_word(text.trim()) {
                    return Err(self.refuse(*cell));
                }
            }
            nulls.append(value.is_some());
            values.push(value.unwrap_or_default());
        }
        Ok((values, nulls.finish()))
    }

    fn primitives<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str, DecimalMark) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.values(parse)?;
        let array = PrimitiveArray::<T>::new(values.into(), nulls);
        Ok(Arc::new(array.with_data_type(self.data_type.to_arrow())))
    }

    fn refuse(&self, cell: Cell<'_>) -> Error {
        let text = cell.raw().trim_matches('"').trim();
        let is_date_in_some_order = [DateOrder::Dmy, DateOrder::Mdy]
            .iter()
            .any(|order| Moment::parse(text, *order, true).is_some());
        let hint = match self.data_type {
            DataType::Binary => "Write bytes in hexadecimal, such as 00ff.",
            spatial if spatial.is_spatial() => "Write its WKB in hexadecimal.",
            DataType::Boolean => "Write true or false.",
            DataType::Date | DataType::Timestamp | DataType::TimestampNtz
                if is_date_in_some_order && self.spelling.moment(text).is_none() =>
            {
                "Say how to read it with --date-order."
            }
            DataType::Date => "Write a date such as 2026-03-14, without a time.",
            DataType::Timestamp => "Write a time such as 2026-03-14T09:30:00Z, to the microsecond.",
            DataType::TimestampNtz => {
                "Write a time such as 2026-03-14T09:30:00, to the microsecond and without a zone."
            }
            _ if Number::parse(text, self.spelling.mark).is_some() => {
                "The type cannot hold it exactly, and no value is rounded. \
                 `prodelta alter TABLE retype-column` gives a column another type."
            }
            _ => {
                "Repair the value, or see --decimal-mark, --null and `prodelta alter TABLE retype-column`."
            }
        };
        cell.is_not(self.path, format_args!("a valid {}", self.data_type)).with_hint(hint)
    }
}

fn integer<T: FromStr + TryFrom<i128>>(text: &str, mark: DecimalMark) -> Option<T> {
    text.parse().ok().or_else(|| Number::parse(text, mark)?.scaled(0)?.try_into().ok())
}

fn float<F: FromStr + Into<f64> + Copy>(text: &str, mark: DecimalMark) -> Option<F> {
    let is_as_rust_reads_it = |value: &F| match (*value).into().is_finite() {
        true => mark == DecimalMark::Point,
        false => non_finite(text).is_some(),
    };
    text.parse().ok().filter(is_as_rust_reads_it).or_else(|| Number::parse(text, mark)?.to_float())
}

fn boolean(text: &str) -> Option<bool> {
    const WORDS: [[&str; 2]; 5] =
        [["false", "true"], ["0", "1"], ["no", "yes"], ["f", "t"], ["n", "y"]];
    let position = WORDS.as_flattened().iter().position(|word| word.eq_ignore_ascii_case(text))?;
    Some(position % 2 == 1)
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digits = ["0x", "\\x"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
    let nibble = |digit: u8| char::from(digit).to_digit(16);
    pairs.iter().map(|[high, low]| Some((nibble(*high)? * 16 + nibble(*low)?) as u8)).collect()
}
