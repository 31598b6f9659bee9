//! Dates that Spark wrote in the old hybrid calendar, which is Julian before 15 October 1582.
//!
//! Spark 2 wrote that calendar, and later versions do on request. Both say so in the footer.

mod zone;

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, AsArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use chrono::NaiveDate;
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::FileMetaData;
use prodelta_core::schema::utc_timestamp;
use prodelta_core::{Error, Result};

use self::zone::Zone;

const FIRST_GREGORIAN_DAY: i32 = -141_427;
const MICROS_PER_DAY: i64 = 86_400_000_000;
const MICROS_PER_SECOND: i64 = 1_000_000;
/// From 1900 on, both calendars give the same instants in every zone.
const MICROS_AT_1900: i64 = -25_567 * MICROS_PER_DAY;

/// The calendar of one file.
#[derive(Debug, Clone, Default)]
pub struct Calendar {
    hybrid_dates: bool,
    hybrid_timestamps: bool,
    /// The writer's time zone. UTC stands in if the file names none.
    zone: Option<String>,
}

/// Whether the dates and times stored in a file may differ from those that are read from it.
pub fn uses_hybrid_calendar(file: &FileMetaData) -> bool {
    Calendar::of(file).hybrid_dates
}

impl Calendar {
    /// The calendar that the footer says its writer used.
    pub fn of(file: &FileMetaData) -> Self {
        let entry = |name: &str| {
            let named = |key: &str| key.strip_prefix("org.apache.spark.") == Some(name);
            let found = file.key_value_metadata()?.iter().find(|entry| named(&entry.key))?;
            Some(found.value.as_deref().unwrap_or_default())
        };
        let hybrid =
            |before, mark| entry("version").is_some_and(|v| v < before || entry(mark).is_some());
        let columns = file.schema_descr().columns();
        let int96 = columns.iter().any(|column| column.physical_type() == PhysicalType::INT96);
        let hybrid_dates = hybrid("3.0.0", "legacyDateTime");
        Self {
            hybrid_dates,
            hybrid_timestamps: if int96 { hybrid("3.1.0", "legacyINT96") } else { hybrid_dates },
            zone: entry("timeZone").map(str::to_owned),
        }
    }

    /// Whether dates and timestamps are read as they are stored.
    pub fn is_gregorian(&self) -> bool {
        !self.hybrid_dates && !self.hybrid_timestamps
    }

    /// Rebases the dates and timestamps at any depth of a column, as it was decoded.
    pub fn rebase(&self, array: ArrayRef) -> Result<ArrayRef> {
        match array.data_type().clone() {
            _ if self.is_gregorian() => Ok(array),
            DataType::Date32 => Ok(self.rebase_dates(array)),
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => self.rebase_timestamps(array),
            millis @ DataType::Timestamp(TimeUnit::Millisecond, Some(_)) => {
                Ok(cast(&self.rebase_timestamps(cast(&array, &utc_timestamp())?)?, &millis)?)
            }
            nested if nested.is_nested() => {
                let data = array.to_data();
                let rebase =
                    |child: &ArrayData| Ok(self.rebase(make_array(child.clone()))?.to_data());
                let children = data.child_data().iter().map(rebase).collect::<Result<_>>()?;
                Ok(make_array(data.into_builder().child_data(children).build()?))
            }
            _ => Ok(array),
        }
    }

    /// Rebases a column of dates.
    pub fn rebase_dates(&self, dates: ArrayRef) -> ArrayRef {
        match dates.as_primitive_opt::<Date32Type>().filter(|_| self.hybrid_dates) {
            Some(hybrid) => Arc::new(hybrid.unary::<_, Date32Type>(gregorian_day)),
            None => dates,
        }
    }

    /// Rebases a column of timestamps in microseconds.
    pub fn rebase_timestamps(&self, times: ArrayRef) -> Result<ArrayRef> {
        let hybrid = times.as_primitive_opt::<TimestampMicrosecondType>();
        let Some(hybrid) = hybrid.filter(|_| self.hybrid_timestamps) else { return Ok(times) };
        if arrow::compute::min(hybrid).is_none_or(|earliest| earliest >= MICROS_AT_1900) {
            return Ok(times);
        }
        let name = self.zone.as_deref().unwrap_or("UTC");
        let zone = Zone::named(name).ok_or_else(|| {
            let message = format!("a timestamp before 1900 is in the unknown time zone `{name}`");
            Error::unsupported(message)
                .with_hint("Rewrite the file in Spark with the rebase mode CORRECTED.")
        })?;
        let rebased = hybrid.unary::<_, TimestampMicrosecondType>(|micros| {
            let local = micros.saturating_add(zone.offset * MICROS_PER_SECOND);
            let day = local.div_euclid(MICROS_PER_DAY) as i32;
            let shift = zone.shift_at(micros.div_euclid(MICROS_PER_SECOND)) * MICROS_PER_SECOND;
            micros.saturating_add(i64::from(gregorian_day(day) - day) * MICROS_PER_DAY + shift)
        });
        Ok(Arc::new(rebased.with_data_type(times.data_type().clone())))
    }
}

/// The day that has the same year, month and day in the proleptic Gregorian calendar.
fn gregorian_day(hybrid: i32) -> i32 {
    if hybrid >= FIRST_GREGORIAN_DAY {
        return hybrid;
    }
    // Counted from 1 March of Julian year 0, so that a leap day ends its year.
    let days = i64::from(hybrid) + 719_470;
    let year = (4 * days + 3).div_euclid(1461);
    let day_of_year = days - (1461 * year).div_euclid(4);
    let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    march.map_or(hybrid, |march| march.to_epoch_days() + day_of_year as i32)
}

#[cfg(test)]
mod tests {
    use arrow::array::TimestampMicrosecondArray;

    use super::*;

    fn day(year: i32, month: u32, day: u32) -> i32 {
        NaiveDate::from_ymd_opt(year, month, day).unwrap().to_epoch_days()
    }

    #[test]
    fn a_julian_date_keeps_its_year_month_and_day() {
        assert_eq!(gregorian_day(day(1582, 10, 15)), day(1582, 10, 15));
        assert_eq!(gregorian_day(day(1582, 10, 14)), day(1582, 10, 4));
        assert_eq!(gregorian_day(day(1000, 1, 6)), day(1000, 1, 1));
        assert_eq!(gregorian_day(day(0, 12, 30)), day(1, 1, 1));
    }

    #[test]
    fn a_timestamp_moves_as_in_spark_in_the_writers_zone() {
        let shift = |zone: &str, seconds: i64| {
            let zone = Some(zone.to_owned());
            let calendar = Calendar { hybrid_dates: true, hybrid_timestamps: true, zone };
            let stored = TimestampMicrosecondArray::from(vec![seconds * MICROS_PER_SECOND]);
            let read = calendar.rebase_timestamps(Arc::new(stored)).ok()?;
            let read = read.as_primitive::<TimestampMicrosecondType>().value(0);
            Some(read / MICROS_PER_SECOND - seconds)
        };
        for (zone, seconds, expected) in [
            ("Europe/Berlin", -2_422_054_408, 0),
            ("Europe/Berlin", -2_422_054_409, 392),
            ("Europe/Berlin", -12_219_296_401, -863_608),
            ("America/Juneau", -3_225_223_589, -86_539),
            ("America/Juneau", -2_208_988_801, -139),
            ("Asia/Manila", -59_006_476_801, 258_960),
            ("GMT+08:00", -12_219_321_600, 0),
            ("+08:00", -12_219_321_600, -864_000),
            ("Mars/Olympus", 0, 0),
        ] {
            assert_eq!(shift(zone, seconds), Some(expected), "{zone} {seconds}");
        }
        assert_eq!(shift("Mars/Olympus", -3_000_000_000), None);
    }
}
