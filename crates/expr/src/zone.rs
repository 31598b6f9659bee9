//! Time zones, by the names that Spark takes.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};

use crate::calendar::{Day, MICROS_PER_DAY, MICROS_PER_SECOND, day_of};

const MAX_OFFSET_SECONDS: i64 = 18 * 3600;

/// Java's abbreviations. They take precedence over the zone database's names.
const ABBREVIATIONS: [(&str, &str); 28] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("EST", "-05:00"),
    ("HST", "-10:00"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("MST", "-07:00"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

#[derive(Clone, Copy)]
pub(crate) enum Zone {
    /// Seconds ahead of UTC.
    Fixed(i64),
    Region(Tz),
}

impl Zone {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let name =
            ABBREVIATIONS.iter().find(|(short, _)| *short == name).map_or(name, |(_, long)| long);
        let offset =
            ["UTC", "GMT", "UT"].iter().find_map(|utc| name.strip_prefix(utc)).unwrap_or(name);
        match offset.split_at_checked(1) {
            _ if matches!(name, "Z" | "UTC" | "GMT" | "UT") => Some(Self::Fixed(0)),
            Some(("+", digits)) => offset_seconds(digits).map(Self::Fixed),
            Some(("-", digits)) => offset_seconds(digits).map(|seconds| Self::Fixed(-seconds)),
            // Java leaves this name out.
            _ if name == "ROC" => None,
            _ => name.parse().ok().map(Self::Region),
        }
    }

    /// The microseconds by which the zone's clocks are ahead of UTC at an instant.
    pub(crate) fn offset_at(self, utc_micros: i64) -> i64 {
        self.offset(utc_micros, |zone, utc| zone.offset_from_utc_datetime(&utc).fix())
    }

    /// Like [`Self::offset_at`], for a time on the zone's clocks. A time that they repeat or skip
    /// takes the offset from before the change.
    pub(crate) fn offset_of_local(self, local_micros: i64) -> i64 {
        self.offset(local_micros, |zone, local| {
            let before = || zone.offset_from_utc_datetime(&(local - TimeDelta::days(1)));
            zone.offset_from_local_datetime(&local).earliest().unwrap_or_else(before).fix()
        })
    }

    fn offset(
        self,
        micros: i64,
        look_up: impl Fn(Tz, NaiveDateTime) -> chrono::FixedOffset,
    ) -> i64 {
        MICROS_PER_SECOND
            * match self {
                Self::Fixed(seconds) => seconds,
                Self::Region(zone) => look_up(zone, within_tables(micros)).local_minus_utc().into(),
            }
    }
}

/// A time that has the same offset, among the years that `chrono-tz` has transitions for.
///
/// Its tables end with 2099, while Java applies the last rules forever. Those rules depend only on
/// the date and the weekday, so a year in which the date has the same weekday stands in.
fn within_tables(micros: i64) -> NaiveDateTime {
    let Day { year, in_cycle: date } = Day::new(day_of(micros));
    let days = match year {
        ..1000 => NaiveDate::from_ymd_opt(1000, 1, 1).map(|date| date.to_epoch_days()),
        1000..2099 => Some(day_of(micros)),
        _ => {
            let date = if (date.month(), date.day()) == (2, 29) {
                date - TimeDelta::days(1)
            } else {
                date
            };
            let mut twins = (2088..2099).filter_map(|year| date.with_year(year));
            twins.find(|twin| twin.weekday() == date.weekday()).map(|twin| twin.to_epoch_days())
        }
    };
    let micros = i64::from(days.unwrap_or(0)) * MICROS_PER_DAY + micros.rem_euclid(MICROS_PER_DAY);
    DateTime::from_timestamp_micros(micros).unwrap_or_default().naive_utc()
}

/// `h`, `hh`, `hhmm`, `hhmmss`, `h[h]:m[m]` or `h[h]:mm:ss`
fn offset_seconds(text: &str) -> Option<i64> {
    let fields: Vec<&str> = match text.len() {
        _ if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') => return None,
        4 | 6 if !text.contains(':') => {
            (0..text.len()).step_by(2).map(|at| &text[at..at + 2]).collect()
        }
        _ => text.split(':').collect(),
    };
    let widths = Vec::from_iter(fields.iter().map(|field| field.len()));
    matches!(widths[..], [1 | 2] | [1 | 2, 1 | 2] | [1 | 2, 2, 2]).then_some(())?;
    let mut seconds = 0;
    for (field, unit) in fields.iter().zip([3600, 60, 1]) {
        seconds += field.parse::<i64>().ok().filter(|value| *value < 60)? * unit;
    }
    (seconds <= MAX_OFFSET_SECONDS).then_some(seconds)
}
