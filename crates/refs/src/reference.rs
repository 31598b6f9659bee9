//! Names for states of a table.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use prodelta_core::{Error, Result, Version};
use prodelta_snapshot::format_time;

use crate::{MAIN, check_name};

/// Names a state of a table: a version, a time, a branch, a tag, or the state before version 0.
///
/// As text: `7`, `2026-03-01`, `2026-03-01T12:00:00+01:00`, `main`, `backfill`, `backfill@7`,
/// `main~1` or `empty`. A time without a zone is in UTC. A version or a time without a name is one of the table
/// or branch that it is used on.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Ref {
    name: Option<String>,
    point: Point,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Point {
    #[default]
    Latest,
    Empty,
    Version(Version),
    Time(DateTime<Utc>),
    /// This many commits before the newest state, or before a tag's.
    Back(u64),
}

impl Ref {
    /// The newest state.
    pub fn latest() -> Self {
        Self::default()
    }

    /// The state before version 0, which has no rows.
    pub fn empty() -> Self {
        Self { name: None, point: Point::Empty }
    }

    /// The state after commit `version`.
    pub fn version(version: Version) -> Self {
        Self { name: None, point: Point::Version(version) }
    }

    /// The state after the last commit made at or before `time`.
    pub fn time(time: DateTime<Utc>) -> Self {
        Self { name: None, point: Point::Time(time) }
    }

    /// A tag, or the newest state of a branch or of `main`.
    pub fn named(name: impl Into<String>) -> Self {
        Self::latest().on(name)
    }

    /// The state `commits` commits before the newest one.
    pub fn back(commits: u64) -> Self {
        Self { name: None, point: if commits == 0 { Point::Latest } else { Point::Back(commits) } }
    }

    /// The same version or time, of `branch`.
    #[must_use]
    pub fn on(self, branch: impl Into<String>) -> Self {
        Self { name: (self.point != Point::Empty).then(|| branch.into()), ..self }
    }

    /// The branch or tag, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The version, if it names one.
    pub fn as_version(&self) -> Option<Version> {
        if let Point::Version(version) = self.point { Some(version) } else { None }
    }

    /// The time, if it names one.
    pub fn as_time(&self) -> Option<DateTime<Utc>> {
        if let Point::Time(time) = self.point { Some(time) } else { None }
    }

    /// How many commits it [counts back](Self::back), if it does.
    pub fn as_back(&self) -> Option<u64> {
        if let Point::Back(commits) = self.point { Some(commits) } else { None }
    }

    pub(crate) fn point(&self) -> Point {
        self.point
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
        let is_name = |name: &str| name == MAIN || check_name(name).is_ok();
        match text.split_once('@') {
            Some((name, point)) if is_name(name) => parse_point(point).map(|at| at.on(name)),
            Some(_) => None,
            None if text == "empty" => Some(Self::empty()),
            None if is_name(text) => Some(Self::named(text)),
            None if let Some((name, commits)) = text.split_once('~') => {
                let commits = parse_point(if commits.is_empty() { "1" } else { commits });
                let back = commits.and_then(|commits| commits.as_version()).map(Self::back);
                if name.is_empty() {
                    back
                } else {
                    back.filter(|_| is_name(name)).map(|it| it.on(name))
                }
            }
            None => parse_point(text),
        }
        .ok_or_else(|| {
            Error::invalid(format!("`{text}` names no state of the table")).with_hint(
                "Give a version such as 7, a time such as 2026-03-01 or 2026-03-01T12:00:00Z, \
                 a branch or tag, BRANCH@7, `main`, `main~1` or `empty`.",
            )
        })
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = self.name().map(|name| format!("{name}@")).unwrap_or_default();
        match self.point {
            Point::Latest => f.write_str(self.name().unwrap_or(MAIN)),
            Point::Empty => f.write_str("empty"),
            Point::Back(commits) => write!(f, "{}~{commits}", self.name().unwrap_or_default()),
            Point::Version(version) => write!(f, "{prefix}{version}"),
            Point::Time(time) => write!(f, "{prefix}{}", format_time(time.timestamp_millis())),
        }
    }
}

fn parse_point(text: &str) -> Option<Ref> {
    match text.bytes().all(|byte| byte.is_ascii_digit()) {
        true => text.parse().ok().map(Ref::version),
        false => parse_time(text).map(Ref::time),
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
            ("main@7", "main@7"),
            ("backfill", "backfill"),
            ("backfill@7", "backfill@7"),
            ("main", "main"),
            ("main~", "main~1"),
            ("backfill~12", "backfill~12"),
            ("main~0", "main"),
            ("~2", "~2"),
            ("empty", "empty"),
            ("2026-03-01", "2026-03-01T00:00:00.000Z"),
            ("main@2026-03-01 10:30", "main@2026-03-01T10:30:00.000Z"),
            ("2026-03-01T12:00:00.5+01:00", "2026-03-01T11:00:00.500Z"),
        ] {
            assert_eq!(text.parse::<Ref>().unwrap().to_string(), canonical);
        }
        for bad in [
            "",
            "-1",
            "main@",
            "a/b",
            "empty@1",
            "7@7",
            "7~1",
            "main~-1",
            "main~1~1",
            "a@b",
            "2026-02-30",
            "99999999999999999999999",
        ] {
            assert!(bad.parse::<Ref>().is_err(), "{bad}");
        }
    }
}
