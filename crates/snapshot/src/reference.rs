//! Names for states of a table.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use prodelta_log::storage::Storage;
use prodelta_log::{Error, Result, Version};

use crate::{Snapshot, Timeline, format_time};

/// Names a state of a table: a version, a time, the latest state, or the one before version 0.
///
/// As text: `7`, `2026-03-01`, `2026-03-01T12:00:00+01:00`, `main`, `main@7` or `empty`. A time
/// without a zone is in UTC.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Ref(Point);

#[derive(Debug, Clone, PartialEq, Eq, Default)]
enum Point {
    #[default]
    Latest,
    Empty,
    Version(Version),
    Time(DateTime<Utc>),
}

/// What a [`Ref`] stands for in one log.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolved {
    Empty,
    Version(Version),
    Latest,
}

/// What to make of a time after the last commit, whose state could still change.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TooLate {
    Refuse,
    TakeLatest,
}

impl Ref {
    /// The newest state.
    pub fn latest() -> Self {
        Self(Point::Latest)
    }

    /// The state before version 0, which has no rows.
    pub fn empty() -> Self {
        Self(Point::Empty)
    }

    /// The state after commit `version`.
    pub fn version(version: Version) -> Self {
        Self(Point::Version(version))
    }

    /// The state after the last commit made at or before `time`.
    pub fn time(time: DateTime<Utc>) -> Self {
        Self(Point::Time(time))
    }

    #[doc(hidden)]
    pub async fn resolve(&self, storage: &Storage, too_late: TooLate) -> Result<Resolved> {
        Ok(match self.0 {
            Point::Latest => Resolved::Latest,
            Point::Empty => Resolved::Empty,
            Point::Version(version) => Resolved::Version(version),
            Point::Time(time) => {
                let timeline = Timeline::load(&Snapshot::load(storage, None).await?, 0).await?;
                let found = timeline.version_at(time.timestamp_millis(), too_late).await;
                Resolved::Version(found.map_err(|error| error.with_table(storage))?)
            }
        })
    }
}

impl From<Version> for Ref {
    fn from(version: Version) -> Self {
        Self::version(version)
    }
}

impl From<DateTime<Utc>> for Ref {
    fn from(time: DateTime<Utc>) -> Self {
        Self::time(time)
    }
}

impl FromStr for Ref {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let point = text.strip_prefix("main@").unwrap_or(text);
        match text {
            "main" => Some(Self::latest()),
            "empty" => Some(Self::empty()),
            _ if point.bytes().all(|byte| byte.is_ascii_digit()) => {
                point.parse().ok().map(Self::version)
            }
            _ => parse_time(point).map(Self::time),
        }
        .ok_or_else(|| {
            Error::invalid(format!("`{text}` names no state of the table")).with_hint(
                "Give a version such as 7, a time such as 2026-03-01 or 2026-03-01T12:00:00Z, \
                 `main` or `empty`.",
            )
        })
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Point::Latest => f.write_str("main"),
            Point::Empty => f.write_str("empty"),
            Point::Version(version) => write!(f, "{version}"),
            Point::Time(time) => f.write_str(&format_time(time.timestamp_millis())),
        }
    }
}

fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    if let Ok(zoned) = DateTime::parse_from_rfc3339(text) {
        return Some(zoned.to_utc());
    }
    let text = text.replacen(' ', "T", 1);
    let with_time = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M"]
        .into_iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&text, format).ok());
    let midnight = || Some(NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok()?.into());
    with_time.or_else(midnight).map(|time| time.and_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_parses_and_prints_canonically() {
        for (text, canonical) in [
            ("7", "7"),
            ("main@7", "7"),
            ("main", "main"),
            ("empty", "empty"),
            ("2026-03-01", "2026-03-01T00:00:00.000Z"),
            ("main@2026-03-01 10:30", "2026-03-01T10:30:00.000Z"),
            ("2026-03-01T12:00:00.5+01:00", "2026-03-01T11:00:00.500Z"),
        ] {
            assert_eq!(text.parse::<Ref>().unwrap().to_string(), canonical);
        }
        for bad in ["", "-1", "main@", "2026-02-30", "99999999999999999999999"] {
            assert!(bad.parse::<Ref>().is_err(), "{bad}");
        }
    }
}
