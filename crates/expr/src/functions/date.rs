//! Functions on dates and timestamps, in UTC.

use std::sync::Arc;

use arrow::array::TimestampMicrosecondArray;
use arrow::datatypes::DataType::{self as ArrowType, Date32, Int32, Int64, Utf8View};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use chrono::Datelike;
use prodelta_core::schema::{DataType, utc_timestamp};
use prodelta_core::{Error, Result};

use super::date_pattern::Pattern;
use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::{argument, arithmetic};
use crate::calendar::{
    Day, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, add_months, day_of,
    epoch_days, instant,
};
use crate::syntax::Operator;
use crate::types::is_datetime;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["year"], 1..=1, |call| part(call, "year")),
    Function(&["quarter"], 1..=1, |call| part(call, "quarter")),
    Function(&["month"], 1..=1, |call| part(call, "month")),
    Function(&["weekofyear"], 1..=1, |call| part(call, "week")),
    Function(&["day", "dayofmonth"], 1..=1, |call| part(call, "day")),
    Function(&["dayofweek"], 1..=1, |call| part(call, "dow")),
    Function(&["dayofyear"], 1..=1, |call| part(call, "doy")),
    Function(&["weekday"], 1..=1, |call| of_day(call, days_since_monday)),
    Function(&["hour"], 1..=1, |call| part(call, "hour")),
    Function(&["minute"], 1..=1, |call| part(call, "minute")),
    Function(&["second"], 1..=1, |call| of_clock(call, MICROS_PER_MINUTE, MICROS_PER_SECOND)),
    Function(&["date_part", "datepart"], 2..=2, |mut call| {
        let name = call.option(0)?.to_lowercase();
        call.args.remove(0);
        part(call, &name)
    }),
    Function(&["to_date"], 1..=2, |call| convert(call, &Date32)),
    Function(&["to_timestamp", "to_timestamp_ltz"], 1..=2, |call| convert(call, &utc_timestamp())),
    Function(&["to_timestamp_ntz"], 1..=2, |call| {
        convert(call, &DataType::TimestampNtz.to_arrow())
    }),
    Function(&["try_to_timestamp"], 1..=2, |call| {
        call.or_null(|call| convert(call, &utc_timestamp()))
    }),
    Function(&["unix_timestamp"], 0..=2, unix_timestamp),
    Function(&["to_unix_timestamp"], 1..=2, unix_timestamp),
    Function(&["from_unixtime"], 1..=2, from_unixtime),
    Function(&["date_format"], 2..=2, date_format),
    Function(&["date_trunc"], 2..=2, date_trunc),
    Function(&["trunc"], 2..=2, trunc),
    Function(&["date_add", "dateadd"], 2..=2, |call| add_days(call, Operator::Add)),
    Function(&["date_sub"], 2..=2, |call| add_days(call, Operator::Subtract)),
    Function(&["datediff", "date_diff"], 2..=2, days_between),
    Function(&["add_months"], 2..=2, months_later),
    Function(&["last_day"], 1..=1, |call| to_day(call, last_of_month)),
    Function(&["make_date"], 3..=3, make_date),
    Function(&["current_timestamp", "now"], 0..=0, |call| now(&call)),
    Function(&["current_date"], 0..=0, |call| argument(now(&call)?, &Date32)),
];

fn now(call: &Call) -> Result<BoundExpr> {
    let micros = call.now_micros.ok_or_else(|| {
        Error::invalid("the current time cannot be used here")
            .with_hint("Write the time out, as in TIMESTAMP '2024-01-31 12:00:00'.")
    })?;
    let now = TimestampMicrosecondArray::from(vec![micros]).with_data_type(utc_timestamp());
    Ok(BoundExpr::constant(Arc::new(now)))
}

fn part(call: Call, name: &str) -> Result<BoundExpr> {
    let of_date: fn(Day) -> i32 = match name {
        "year" | "years" | "y" | "yr" | "yrs" => |day| day.year,
        "yearofweek" => |day| day.year + day.in_cycle.iso_week().year() - day.in_cycle.year(),
        "quarter" | "qtr" => |day| day.in_cycle.quarter().cast_signed(),
        "month" | "months" | "mon" | "mons" => |day| day.in_cycle.month().cast_signed(),
        "week" | "weeks" | "w" => |day| day.in_cycle.iso_week().week().cast_signed(),
        "day" | "days" | "d" => |day| day.in_cycle.day().cast_signed(),
        "dayofweek" | "dow" => |day| day.in_cycle.weekday().number_from_sunday().cast_signed(),
        "dayofweek_iso" | "dow_iso" => |day| days_since_monday(day) + 1,
        "doy" => |day| day.in_cycle.ordinal().cast_signed(),
        "hour" | "hours" | "h" | "hr" | "hrs" => {
            return of_clock(call, MICROS_PER_DAY, MICROS_PER_HOUR);
        }
        "minute" | "minutes" | "m" | "min" | "mins" => {
            return of_clock(call, MICROS_PER_HOUR, MICROS_PER_MINUTE);
        }
        "second" | "seconds" | "s" | "sec" | "secs" => return exact_seconds(call),
        _ => {
            return Err(Error::invalid(format!("a date or time has no part `{name}`")).with_hint(
                "Use year, yearofweek, quarter, month, week, day, dow, dow_iso, doy, hour, \
                 minute or second.",
            ));
        }
    };
    of_day(call, of_date)
}

pub(super) fn days_since_monday(day: Day) -> i32 {
    day.in_cycle.weekday().num_days_from_monday().cast_signed()
}

fn of_day(call: Call, part: fn(Day) -> i32) -> Result<BoundExpr> {
    call.typed(&[Date32], Int32, move |args| {
        let dates = args.primitive::<Date32Type>(0)?;
        args.map_total::<Int32Type>(|row| part(Day::new(dates.at(row))))
    })
}

/// How many whole `unit`s of the current `period` have passed.
fn of_clock(call: Call, period: i64, unit: i64) -> Result<BoundExpr> {
    call.typed(&[utc_timestamp()], Int32, move |args| {
        let times = args.primitive::<TimestampMicrosecondType>(0)?;
        args.map_total::<Int32Type>(|row| (times.at(row).rem_euclid(period) / unit) as i32)
    })
}

fn exact_seconds(call: Call) -> Result<BoundExpr> {
    call.typed(&[utc_timestamp()], ArrowType::Decimal128(8, 6), |args| {
        let times = args.primitive::<TimestampMicrosecondType>(0)?;
        args.map_total::<Decimal128Type>(|row| times.at(row).rem_euclid(MICROS_PER_MINUTE).into())
    })
}

/// A cast, or parsing by the pattern in the second argument.
fn convert(mut call: Call, to: &ArrowType) -> Result<BoundExpr> {
    if call.args.len() == 1 || is_datetime(call.args[0].data_type()) {
        return call.cast(0, to);
    }
    let Some(pattern) = call.take_option(1)? else { return Ok(BoundExpr::null(to)) };
    let pattern = Pattern::for_parsing(&pattern)?;
    let has_zone = !matches!(to, ArrowType::Timestamp(_, None));
    let parsed = call.typed(&[Utf8View], utc_timestamp(), move |args| {
        let texts = args.text(0)?;
        args.map::<TimestampMicrosecondType>(|row| pattern.parse(texts.at(row), has_zone))
    })?;
    argument(parsed, to)
}

fn unix_timestamp(mut call: Call) -> Result<BoundExpr> {
    if call.args.is_empty() {
        call.args.push(now(&call)?);
    }
    let time = convert(call.or_default(1, "yyyy-MM-dd HH:mm:ss"), &utc_timestamp())?;
    Ok(BoundExpr::call(vec![time], Int64, |args| {
        let times = args.primitive::<TimestampMicrosecondType>(0)?;
        args.map_total::<Int64Type>(|row| times.at(row) / MICROS_PER_SECOND)
    }))
}

fn from_unixtime(mut call: Call) -> Result<BoundExpr> {
    call.args[0] = BoundExpr::call(vec![argument(call.arg(0), &Int64)?], utc_timestamp(), |args| {
        let seconds = args.primitive::<Int64Type>(0)?;
        args.map_checked::<TimestampMicrosecondType>(|row| {
            seconds.at(row).checked_mul(MICROS_PER_SECOND)
        })
    });
    date_format(call.or_default(1, "yyyy-MM-dd HH:mm:ss"))
}

fn date_format(mut call: Call) -> Result<BoundExpr> {
    let Some(pattern) = call.take_option(1)? else { return Ok(BoundExpr::null(&Utf8View)) };
    let pattern = Pattern::new(&pattern)?;
    call.typed(&[utc_timestamp()], Utf8View, move |args| {
        let times = args.primitive::<TimestampMicrosecondType>(0)?;
        args.map_text(|row, out| {
            pattern.write(out, times.at(row));
            Ok(())
        })
    })
}

/// The function from a day to the first day of its `period`.
fn period_start(period: &str) -> Option<fn(i32) -> Option<i32>> {
    fn first_of(days: i32, months: u32) -> Option<i32> {
        let Day { year, in_cycle } = Day::new(days);
        epoch_days(year, in_cycle.month0() / months * months + 1, 1)
    }
    Some(match period {
        "year" | "yyyy" | "yy" => |days| first_of(days, 12),
        "quarter" => |days| first_of(days, 3),
        "month" | "mon" | "mm" => |days| first_of(days, 1),
        "week" => |days| days.checked_sub(days_since_monday(Day::new(days))),
        _ => return None,
    })
}

/// As in Spark, an unknown unit gives null, here and in [`date_trunc`].
fn trunc(mut call: Call) -> Result<BoundExpr> {
    let start = period_start(&call.option(1)?.to_lowercase());
    call.args.truncate(1);
    start.map_or_else(|| Ok(BoundExpr::null(&Date32)), |start| to_day(call, start))
}

fn date_trunc(mut call: Call) -> Result<BoundExpr> {
    let unit = call.option(0)?.to_lowercase();
    let start = period_start(&unit);
    let step = match unit.as_str() {
        "microsecond" => 1,
        "millisecond" => 1000,
        "second" => MICROS_PER_SECOND,
        "minute" => MICROS_PER_MINUTE,
        "hour" => MICROS_PER_HOUR,
        _ if matches!(unit.as_str(), "day" | "dd") || start.is_some() => MICROS_PER_DAY,
        _ => return Ok(BoundExpr::null(&utc_timestamp())),
    };
    call.args.remove(0);
    call.typed(&[utc_timestamp()], utc_timestamp(), move |args| {
        let times = args.primitive::<TimestampMicrosecondType>(0)?;
        args.map_checked::<TimestampMicrosecondType>(|row| match (times.at(row), start) {
            (time, Some(start)) => instant(start(day_of(time))?, 0),
            (time, None) => time.checked_sub(time.rem_euclid(step)),
        })
    })
}

fn to_day(call: Call, other_day: fn(i32) -> Option<i32>) -> Result<BoundExpr> {
    call.typed(&[Date32], Date32, move |args| {
        let dates = args.primitive::<Date32Type>(0)?;
        args.map_checked::<Date32Type>(|row| other_day(dates.at(row)))
    })
}

fn last_of_month(days: i32) -> Option<i32> {
    let date = Day::new(days).in_cycle;
    days.checked_add(i32::from(date.num_days_in_month()) - date.day().cast_signed())
}

fn add_days(call: Call, operator: Operator) -> Result<BoundExpr> {
    let days = match call.args[1].data_type() {
        Utf8View | ArrowType::Null => call.cast(1, &Int32)?,
        _ => call.arg(1),
    };
    arithmetic(operator, argument(call.arg(0), &Date32)?, days)
}

fn days_between(call: Call) -> Result<BoundExpr> {
    call.typed(&[Date32], Int32, |args| {
        let (ends, starts) = (args.primitive::<Date32Type>(0)?, args.primitive::<Date32Type>(1)?);
        args.map_checked::<Int32Type>(|row| ends.at(row).checked_sub(starts.at(row)))
    })
}

fn months_later(call: Call) -> Result<BoundExpr> {
    call.typed(&[Date32, Int32], Date32, |args| {
        let (dates, months) = (args.primitive::<Date32Type>(0)?, args.primitive::<Int32Type>(1)?);
        args.map_checked::<Date32Type>(|row| add_months(dates.at(row), months.at(row)))
    })
}

fn make_date(call: Call) -> Result<BoundExpr> {
    call.typed(&[Int32], Date32, |args| {
        let field = |index| args.primitive::<Int32Type>(index);
        let (years, months, days) = (field(0)?, field(1)?, field(2)?);
        args.map::<Date32Type>(|row| {
            let (year, month, day) = (years.at(row), months.at(row), days.at(row));
            epoch_days(year, month.cast_unsigned(), day.cast_unsigned()).ok_or_else(|| {
                Error::invalid(format!("there is no date {year}-{month:02}-{day:02}"))
            })
        })
    })
}
