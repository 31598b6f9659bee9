//! The lowest and highest value of a column, as JSON that every reader takes for a true bound.

use arrow::datatypes::{Decimal128Type, DecimalType};
use chrono::{DateTime, Datelike};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;
use prodelta_core::DataType;
use serde_json::Value;

use crate::write::{highest_zero, lowest_zero};

/// Longer text is cut, as Spark does.
const TEXT_PREFIX_CHARS: usize = 32;
const MS_PER_DAY: i64 = 86_400_000;

type Pair<T> = (Option<T>, Option<T>);

/// Whether a column of this type has a minimum and a maximum in the log.
pub fn is_ordered(data_type: &DataType) -> bool {
    let stored = data_type.to_arrow();
    (stored.is_numeric() || stored.is_temporal() || stored.is_string()) && !data_type.is_interval()
}

/// The bounds over `chunks`, which are one column of a file.
pub fn bounds_as_json(chunks: &[&ColumnChunkMetaData], data_type: &DataType) -> Pair<String> {
    let Some(column) = chunks.first().map(|chunk| chunk.column_descr()) else {
        return (None, None);
    };
    let both = |(low, high): Pair<i128>, show: &dyn Fn(i128) -> Option<String>| {
        (low.and_then(show), high.and_then(show))
    };
    match data_type {
        DataType::Byte | DataType::Short | DataType::Integer | DataType::Long
            if is_signed(column) =>
        {
            both(extremes(chunks, integers), &|number| Some(number.to_string()))
        }
        DataType::Decimal { precision, scale } if column.type_scale() == i32::from(*scale) => {
            let show = |n| Some(Decimal128Type::format_decimal(n, *precision, scale.cast_signed()));
            both(extremes(chunks, integers), &show)
        }
        DataType::Date => both(extremes(chunks, integers), &|days| {
            time_text(i64::try_from(days).ok()?.checked_mul(MS_PER_DAY)?, "%Y-%m-%d")
        }),
        DataType::Timestamp => times(chunks, column, "%Y-%m-%dT%H:%M:%S%.3fZ"),
        DataType::TimestampNtz => times(chunks, column, "%Y-%m-%dT%H:%M:%S%.3f"),
        DataType::Float | DataType::Double => {
            // A float is written as the double that it equals, which stays true after a widening.
            let show = |number: f64| number.is_finite().then(|| Value::from(number).to_string());
            let (low, high) = extremes(chunks, floats);
            (low.and_then(show), high.and_then(show))
        }
        DataType::String => {
            let (low, high) = extremes(chunks, texts);
            let quote = |text: String| Value::from(text).to_string();
            let low = low.map(|text| text.chars().take(TEXT_PREFIX_CHARS).collect());
            (low.map(quote), high.and_then(short_upper_bound).map(quote))
        }
        _ => (None, None),
    }
}

/// The lowest and the highest of the bounds that `read` gives. Each needs every chunk with values.
fn extremes<'a, T: PartialOrd>(
    chunks: &[&'a ColumnChunkMetaData],
    read: impl Fn(&'a Statistics) -> Pair<T>,
) -> Pair<T> {
    let has_values = |chunk: &&&ColumnChunkMetaData| {
        let nulls = chunk.statistics().and_then(Statistics::null_count_opt);
        nulls != Some(chunk.num_values().cast_unsigned())
    };
    let pairs = chunks
        .iter()
        .filter(has_values)
        .map(|chunk| chunk.statistics().map_or((None, None), &read));
    let joined = pairs.reduce(|(low, high), (other_low, other_high)| {
        let low = low.zip(other_low).map(|(a, b)| if b < a { b } else { a });
        (low, high.zip(other_high).map(|(a, b)| if b > a { b } else { a }))
    });
    joined.unwrap_or((None, None))
}

fn pair<'a, S, T>(known: &'a ValueStatistics<S>, read: impl Fn(&'a S) -> Option<T>) -> Pair<T> {
    (known.min_opt().and_then(&read), known.max_opt().and_then(&read))
}

fn integers(statistics: &Statistics) -> Pair<i128> {
    match statistics {
        Statistics::Int32(known) => pair(known, |number| Some((*number).into())),
        Statistics::Int64(known) => pair(known, |number| Some((*number).into())),
        // Early writers compared bytes with their sign.
        Statistics::FixedLenByteArray(known) if !statistics.is_min_max_deprecated() => {
            pair(known, |bytes| {
                let (first, rest) =
                    bytes.data().split_first().filter(|(_, rest)| rest.len() < 16)?;
                let shift_in = |number: i128, byte: &u8| number << 8 | i128::from(*byte);
                Some(rest.iter().fold(first.cast_signed().into(), shift_in))
            })
        }
        _ => (None, None),
    }
}

/// NaN is the highest value and footers leave it out, so a maximum needs the count of NaNs.
fn floats(statistics: &Statistics) -> Pair<f64> {
    let number = |value: f64| Some(value).filter(|value| !value.is_nan());
    let (low, high) = match statistics {
        Statistics::Float(known) => pair(known, |value| number((*value).into())),
        Statistics::Double(known) => pair(known, |value| number(*value)),
        _ => (None, None),
    };
    let (low, high) = (low.map(lowest_zero), high.map(highest_zero));
    (low, high.filter(|_| statistics.nan_count_opt() == Some(0)))
}

fn texts(statistics: &Statistics) -> Pair<&str> {
    match statistics {
        Statistics::ByteArray(known) if !statistics.is_min_max_deprecated() => {
            pair(known, |bytes| bytes.as_utf8().ok())
        }
        _ => (None, None),
    }
}

/// Short text that is at least `text`: a prefix, and a character above the one that follows it.
fn short_upper_bound(text: &str) -> Option<String> {
    const DELETE: char = '\u{7f}';
    let mut rest = text.char_indices().skip(TEXT_PREFIX_CHARS).take(TEXT_PREFIX_CHARS).peekable();
    if rest.peek().is_none() {
        return Some(text.to_owned());
    }
    let (end, next) = rest.find(|(_, next)| *next < char::MAX)?;
    Some(format!("{}{}", &text[..end], if next < DELETE { DELETE } else { char::MAX }))
}

/// Rounded outwards to milliseconds, so that they hold for readers that allow for no truncation.
fn times(chunks: &[&ColumnChunkMetaData], column: &ColumnDescriptor, layout: &str) -> Pair<String> {
    let unit = match column.logical_type_ref() {
        Some(LogicalType::Timestamp(time)) => time.unit,
        _ => return (None, None),
    };
    let per_ms: i128 = match unit {
        TimeUnit::MILLIS => 1,
        TimeUnit::MICROS => 1000,
        TimeUnit::NANOS => 1_000_000,
    };
    let show = |count: i128| time_text(count.div_euclid(per_ms).try_into().ok()?, layout);
    let (low, high) = extremes(chunks, integers);
    (low.and_then(show), high.and_then(|high| show(high + per_ms - 1)))
}

/// Readers disagree on the spelling of years without four digits.
fn time_text(ms: i64, layout: &str) -> Option<String> {
    let time =
        DateTime::from_timestamp_millis(ms).filter(|time| (1..=9999).contains(&time.year()))?;
    Some(format!("\"{}\"", time.format(layout)))
}

fn is_signed(column: &ColumnDescriptor) -> bool {
    !matches!(column.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_maximum_stays_above_the_text() {
        let prefix = "a".repeat(32);
        let cases = [
            ("", Some(String::new())),
            ("a", Some("\u{7f}".to_owned())),
            ("\u{7f}", Some("\u{10ffff}".to_owned())),
            ("雪", Some("\u{10ffff}".to_owned())),
            ("\u{10ffff}b", Some("\u{10ffff}\u{7f}".to_owned())),
            ("\u{10ffff}", None),
        ];
        for (rest, ending) in cases {
            let wanted = ending.map(|ending| format!("{prefix}{ending}"));
            assert_eq!(short_upper_bound(&format!("{prefix}{rest}")), wanted, "{rest}");
        }
    }
}
