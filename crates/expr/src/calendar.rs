//! The proleptic Gregorian calendar, over Spark's whole range of dates.
//!
//! `chrono` stops near the year 262,000. The calendar repeats every 400 years, so a date is moved
//! into one such cycle, and `chrono` does the rest.

use chrono::{Datelike, NaiveDate};

pub(crate) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(crate) const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub(crate) const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub(crate) const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

const YEARS_PER_CYCLE: i32 = 400;
const DAYS_PER_CYCLE: i32 = 146_097;

/// A day, split into its calendar fields.
#[derive(Clone, Copy)]
pub(crate) struct Day {
    pub(crate) year: i32,
    /// The same day within `chrono`'s range: only its year differs, by a multiple of 400.
    pub(crate) in_cycle: NaiveDate,
}

impl Day {
    pub(crate) fn new(epoch_days: i32) -> Self {
        let in_cycle =
            NaiveDate::from_epoch_days(epoch_days.rem_euclid(DAYS_PER_CYCLE)).unwrap_or_default();
        let cycles = epoch_days.div_euclid(DAYS_PER_CYCLE);
        Self { year: in_cycle.year() + cycles * YEARS_PER_CYCLE, in_cycle }
    }
}

/// Days since 1970-01-01, if there is such a date.
pub fn epoch_days(year: i32, month: u32, day: u32) -> Option<i32> {
    let in_cycle = NaiveDate::from_ymd_opt(year.rem_euclid(YEARS_PER_CYCLE), month, day)?;
    let skipped = i64::from(year.div_euclid(YEARS_PER_CYCLE)) * i64::from(DAYS_PER_CYCLE);
    (skipped + i64::from(in_cycle.to_epoch_days())).try_into().ok()
}

/// The day on which a timestamp falls.
pub(crate) fn day_of(micros: i64) -> i32 {
    micros.div_euclid(MICROS_PER_DAY) as i32
}

/// The timestamp at `micros_of_day` on a day, if there is one.
pub(crate) fn instant(epoch_days: i32, micros_of_day: i64) -> Option<i64> {
    let midnight = i128::from(epoch_days) * i128::from(MICROS_PER_DAY);
    (midnight + i128::from(micros_of_day)).try_into().ok()
}

/// The same day of the month `months` later, or that month's last day if it is too short.
pub(crate) fn add_months(days: i32, months: i32) -> Option<i32> {
    let Day { year, in_cycle } = Day::new(days);
    let total = i64::from(year) * 12 + i64::from(in_cycle.month0()) + i64::from(months);
    let (year, month) = (total.div_euclid(12).try_into().ok()?, total.rem_euclid(12) as u32 + 1);
    let day = in_cycle.day();
    (day.min(28)..=day).rev().find_map(|day| epoch_days(year, month, day))
}
