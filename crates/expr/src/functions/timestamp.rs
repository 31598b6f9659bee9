//! Time zones, and arithmetic on timestamps.

use arrow::array::AsArray;
use arrow::datatypes::DataType::{
    self as ArrowType, Boolean, Date32, Float64, Int32, Int64, Utf8View,
};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use chrono::Datelike;
use prodelta_core::schema::{DataType, utc_timestamp};
use prodelta_core::{Error, Result};

use super::call::expected;
use super::date::days_since_monday;
use super::date_pattern::WEEKDAYS;
use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::argument;
use crate::calendar::{
    Day, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, add_months, day_of,
    epoch_days, instant,
};
use crate::eval::{Args, overflow};
use crate::syntax::Operator;
use crate::types::is_datetime;
use crate::zone::Zone;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["from_utc_timestamp"], 2..=2, |call| {
        in_zone(call, |zone, time| time.checked_add(zone.offset_at(time)))
    }),
    Function(&["to_utc_timestamp"], 2..=2, |call| in_zone(call, to_utc)),
    Function(&["make_timestamp", "make_timestamp_ltz"], 1..=7, |call| {
        make_timestamp(call, utc_timestamp())
    }),
    Function(&["make_timestamp_ntz"], 6..=6, |call| {
        make_timestamp(call, DataType::TimestampNtz.to_arrow())
    }),
    Function(&["try_make_timestamp"], 6..=6, |call| {
        call.or_null(|call| make_timestamp(call, utc_timestamp()))
    }),
    Function(&["timestampadd"], 3..=3, add_units),
    Function(&["timestampdiff"], 3..=3, units_between),
    Function(&["months_between"], 2..=3, months_between),
    Function(&["next_day"], 2..=2, next_day),
];

/// The zones that an argument names. Each is looked up once for a run of rows.
fn zones(args: &Args, index: usize) -> Result<impl FnMut(usize) -> Result<Zone>> {
    let (names, mut last) = (args.text(index)?, None);
    Ok(move |row| match (names.at(row), last) {
        (name, Some((known, zone))) if name == known => Ok(zone),
        (name, _) => {
            let zone = Zone::parse(name).ok_or_else(|| {
                Error::invalid(format!("there is no time zone '{name}'")).with_hint(
                    "Write a region such as 'Europe/Paris', or an offset such as '+01:00'.",
                )
            })?;
            last = Some((name, zone));
            Ok(zone)
        }
    })
}

fn to_utc(zone: Zone, local: i64) -> Option<i64> {
    local.checked_sub(zone.offset_of_local(local))
}

fn in_zone(call: Call, convert: fn(Zone, i64) -> Option<i64>) -> Result<BoundExpr> {
    call.typed(&[utc_timestamp(), Utf8View], utc_timestamp(), move |args| {
        let (times, mut zone) = (args.primitive::<TimestampMicrosecondType>(0)?, zones(args, 1)?);
        args.map::<TimestampMicrosecondType>(|row| {
            convert(zone(row)?, times.at(row)).ok_or_else(|| overflow(args.data_type()))
        })
    })
}

fn make_timestamp(call: Call, result: ArrowType) -> Result<BoundExpr> {
    if call.args.len() == 1 && *call.type_of(0) == Date32 {
        return call.cast(0, &result);
    }
    call.check_arity(&(6..=7))?;
    let parameters = [Int32, Int32, Int32, Int32, Int32, ArrowType::Decimal128(16, 6), Utf8View];
    call.or_default(6, "UTC").typed(&parameters, result, |args| {
        let fields =
            (0..5).map(|index| args.primitive::<Int32Type>(index)).collect::<Result<Vec<_>>>()?;
        let (seconds, mut zone) = (args.primitive::<Decimal128Type>(5)?, zones(args, 6)?);
        args.map::<TimestampMicrosecondType>(|row| {
            let [year, month, day, hour, minute] =
                std::array::from_fn(|index| fields[index].at(row));
            let (micros, zone) = (seconds.at(row) as i64, zone(row)?);
            // Second 60 is the start of the next minute.
            let is_time = (0..24).contains(&hour)
                && (0..60).contains(&minute)
                && (0..=MICROS_PER_MINUTE).contains(&micros);
            let days =
                epoch_days(year, month.cast_unsigned(), day.cast_unsigned()).filter(|_| is_time);
            let local = days.and_then(|days| {
                instant(days, i64::from(hour * 60 + minute) * MICROS_PER_MINUTE + micros)
            });
            local.and_then(|local| to_utc(zone, local)).ok_or_else(|| {
                let second = micros / MICROS_PER_SECOND;
                Error::invalid(format!(
                    "there is no time {year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"
                ))
            })
        })
    })
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Micros(i64),
}

impl Unit {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Micros(7 * MICROS_PER_DAY),
            "day" => Self::Micros(MICROS_PER_DAY),
            "hour" => Self::Micros(MICROS_PER_HOUR),
            "minute" => Self::Micros(MICROS_PER_MINUTE),
            "second" => Self::Micros(MICROS_PER_SECOND),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => {
                return Err(Error::invalid(format!("there is no unit `{name}`"))
                    .with_hint("Use YEAR, QUARTER, MONTH, WEEK, DAY, HOUR, MINUTE, SECOND, MILLISECOND or MICROSECOND."));
            }
        })
    }
}

pub(super) fn months_later(time: i64, months: i64) -> Option<i64> {
    instant(add_months(day_of(time), months.try_into().ok()?)?, time.rem_euclid(MICROS_PER_DAY))
}

/// The type of a timestamp argument: its own, or else the one with a zone.
fn timestamp_type(of: &ArrowType) -> ArrowType {
    if matches!(of, ArrowType::Timestamp(..)) { of.clone() } else { utc_timestamp() }
}

fn add_units(mut call: Call) -> Result<BoundExpr> {
    let name = call.take_option(0)?.unwrap_or_default();
    let unit = Unit::named(if name.eq_ignore_ascii_case("dayofyear") { "day" } else { &name })?;
    let result = timestamp_type(call.type_of(1));
    call.typed(&[Int64, result.clone()], result, move |args| {
        let (amounts, times) =
            (args.primitive::<Int64Type>(0)?, args.primitive::<TimestampMicrosecondType>(1)?);
        args.map_checked::<TimestampMicrosecondType>(|row| match unit {
            Unit::Months(months) => {
                months_later(times.at(row), amounts.at(row).checked_mul(months)?)
            }
            Unit::Micros(micros) => times.at(row).checked_add(amounts.at(row).checked_mul(micros)?),
        })
    })
}

fn month_number(day: Day) -> i64 {
    i64::from(day.year) * 12 + i64::from(day.in_cycle.month0())
}

/// Whole units, counted toward zero.
fn units_between(mut call: Call) -> Result<BoundExpr> {
    let unit = Unit::named(&call.take_option(0)?.unwrap_or_default())?;
    let whole_months = |start: i64, end: i64| {
        // The last day counts only if it is complete.
        let (from, to) = (day_of(start), day_of(end));
        let clock = end.rem_euclid(MICROS_PER_DAY) - start.rem_euclid(MICROS_PER_DAY);
        let to = to - i32::from(to > from && clock < 0) + i32::from(to < from && clock > 0);
        let packed = |day: Day| month_number(day) * 32 + i64::from(day.in_cycle.day());
        (packed(Day::new(to)) - packed(Day::new(from))) / 32
    };
    call.typed(&[utc_timestamp()], Int64, move |args| {
        let times = |index| args.primitive::<TimestampMicrosecondType>(index);
        let (starts, ends) = (times(0)?, times(1)?);
        args.map_checked::<Int64Type>(|row| match unit {
            Unit::Months(months) => Some(whole_months(starts.at(row), ends.at(row)) / months),
            Unit::Micros(micros) => ((i128::from(ends.at(row)) - i128::from(starts.at(row)))
                / i128::from(micros))
            .try_into()
            .ok(),
        })
    })
}

/// The fraction is of a month of 31 days. Like days of the month, and two last days, have none.
fn months_between(call: Call) -> Result<BoundExpr> {
    let parameters = [utc_timestamp(), utc_timestamp(), Boolean];
    call.or_default(2, true).typed(&parameters, Float64, |args| {
        let times = |index| args.primitive::<TimestampMicrosecondType>(index);
        let (ends, starts, rounds) =
            (times(0)?, times(1)?, args.reader(2, |array| array.as_boolean_opt())?);
        args.map::<Float64Type>(|row| {
            let (end, start) = (Day::new(day_of(ends.at(row))), Day::new(day_of(starts.at(row))));
            let months = (month_number(end) - month_number(start)) as f64;
            let days = i64::from(end.in_cycle.day()) - i64::from(start.in_cycle.day());
            let is_last =
                |day: Day| day.in_cycle.day() == u32::from(day.in_cycle.num_days_in_month());
            if days == 0 || (is_last(end) && is_last(start)) {
                return Ok(months);
            }
            let clock = |time: i64| time.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND;
            let seconds = days * 86_400 + clock(ends.at(row)) - clock(starts.at(row));
            let exact = months + seconds as f64 / (31.0 * 86_400.0);
            Ok(if rounds.at(row) { (exact * 1e8 + 0.5).floor() / 1e8 } else { exact })
        })
    })
}

fn next_day(call: Call) -> Result<BoundExpr> {
    call.typed(&[Date32, Utf8View], Date32, |args| {
        let (dates, names) = (args.primitive::<Date32Type>(0)?, args.text(1)?);
        args.map::<Date32Type>(|row| {
            let (date, name) = (dates.at(row), names.at(row));
            let is_named = |day: &&str| {
                [&day[..2], &day[..3], day].iter().any(|form| form.eq_ignore_ascii_case(name))
            };
            let wanted = WEEKDAYS
                .iter()
                .position(is_named)
                .ok_or_else(|| Error::invalid(format!("'{name}' is not a day of the week")))?;
            let ahead = (wanted as i32 - days_since_monday(Day::new(date)) - 1).rem_euclid(7) + 1;
            date.checked_add(ahead).ok_or_else(|| overflow(&Date32))
        })
    })
}

/// A time, then the arguments of the `make_interval` that is added to it or subtracted from it.
pub(crate) fn shift_by_parts(mut call: Call, operator: Operator) -> Result<BoundExpr> {
    if call.args.len() > 8 {
        return Err(Error::invalid("make_interval(): expected at most 7 arguments"));
    }
    let result = call.type_of(0).clone();
    if !is_datetime(&result) {
        return Err(expected("a date or timestamp beside make_interval()", &result));
    }
    call.args.resize(8, BoundExpr::literal(0));
    let (sign, is_date) = (if operator == Operator::Subtract { -1 } else { 1 }, result == Date32);
    let time = timestamp_type(&result);
    let parameters =
        [time.clone(), Int32, Int32, Int32, Int32, Int32, Int32, ArrowType::Decimal128(18, 6)];
    let moved = call.typed(&parameters, time, move |args| {
        let fields =
            (1..7).map(|index| args.primitive::<Int32Type>(index)).collect::<Result<Vec<_>>>()?;
        let (times, seconds) =
            (args.primitive::<TimestampMicrosecondType>(0)?, args.primitive::<Decimal128Type>(7)?);
        args.map::<TimestampMicrosecondType>(|row| {
            let [years, months, weeks, days, hours, minutes] =
                std::array::from_fn(|index| i128::from(fields[index].at(row)));
            let clock = (hours * 60 + minutes) * i128::from(MICROS_PER_MINUTE) + seconds.at(row);
            if is_date && clock != 0 {
                return Err(Error::invalid("cannot move a date by hours, minutes or seconds")
                    .with_hint("Cast it to a timestamp first."));
            }
            let micros = (weeks * 7 + days) * i128::from(MICROS_PER_DAY) + clock;
            let moved = months_later(times.at(row), (sign * (years * 12 + months)) as i64);
            moved
                .and_then(|time| (i128::from(time) + sign * micros).try_into().ok())
                .ok_or_else(|| overflow(args.data_type()))
        })
    })?;
    argument(moved, &result)
}
