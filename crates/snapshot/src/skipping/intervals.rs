//! Intervals as partition values, which are ANSI literals such as `INTERVAL '1-6' YEAR TO MONTH`.

use std::sync::Arc;

use arrow::array::{ArrayRef, DurationMicrosecondArray, IntervalYearMonthArray, StringViewArray};
use prodelta_core::{DataType, Error, Result};

/// Each unit's name, the sign before it, and its size in months or microseconds.
type Units = [(&'static str, char, i128)];

const MONTHS: &Units = &[("YEAR", ' ', 12), ("MONTH", '-', 1)];
const MICROS: &Units = &[
    ("DAY", ' ', 86_400_000_000),
    ("HOUR", ' ', 3_600_000_000),
    ("MINUTE", ':', 60_000_000),
    ("SECOND", ':', 1_000_000),
];

/// `texts` as values of the interval type `to`.
pub(super) fn parse_intervals(texts: &StringViewArray, to: &DataType) -> Result<ArrayRef> {
    fn each<T: TryFrom<i128>, Values: FromIterator<Option<T>>>(
        texts: &StringViewArray,
        units: &Units,
    ) -> Result<Values> {
        let parse = |text| {
            let count = count(text, units).and_then(|count| count.try_into().ok());
            count.ok_or_else(|| Error::invalid(format!("`{text}` is no such interval")))
        };
        texts.iter().map(|text| text.map(parse).transpose()).collect()
    }
    Ok(match to {
        DataType::YearMonthInterval => {
            Arc::new(each::<i32, IntervalYearMonthArray>(texts, MONTHS)?)
        }
        _ => Arc::new(each::<i64, DurationMicrosecondArray>(texts, MICROS)?),
    })
}

fn count(literal: &str, units: &Units) -> Option<i128> {
    let (value, range) = literal.strip_prefix("INTERVAL '")?.split_once("' ")?;
    let (first, last) = range.split_once(" TO ").unwrap_or((range, range));
    let place = |name| units.iter().position(|unit| unit.0 == name);
    let (sign, value) = value.strip_prefix('-').map_or((1, value), |rest| (-1, rest));
    let number = |digits: &str| digits.parse::<u64>().ok().map(i128::from);
    let (mut rest, mut total) = match value.split_once('.') {
        Some((whole, fraction)) if last == "SECOND" && fraction.len() <= 6 => {
            (whole, number(&format!("{fraction:0<6}"))?)
        }
        _ => (value, 0),
    };
    let (largest, smaller) = units.get(place(first)?..=place(last)?)?.split_first()?;
    for (_, separator, size) in smaller.iter().rev() {
        let (before, digits) = rest.rsplit_once(*separator)?;
        (rest, total) = (before, total + number(digits)? * size);
    }
    Some(sign * (total + number(rest)? * largest.2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_counts_in_the_smallest_unit_of_its_kind() {
        let micros = |literal| count(literal, MICROS);
        assert_eq!(count("INTERVAL '-1-6' YEAR TO MONTH", MONTHS), Some(-18));
        assert_eq!(micros("INTERVAL '1 12:24:36.000022' DAY TO SECOND"), Some(131_076_000_022));
        assert_eq!(micros("INTERVAL '-01:30' HOUR TO MINUTE"), Some(-5_400_000_000));
        assert_eq!(micros("INTERVAL '2.5' SECOND"), Some(2_500_000));
        for bad in ["5", "INTERVAL '1' YEAR", "INTERVAL '1.5' DAY", "INTERVAL '1:2' SECOND TO DAY"]
        {
            assert_eq!(micros(bad), None, "{bad}");
        }
    }
}
