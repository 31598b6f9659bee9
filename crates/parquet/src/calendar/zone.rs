//! How a time zone differed between the two calendars before 1900.
//!
//! The legacy calendar gives a zone its modern offset for all those years, and the other one its
//! local mean time. Spark keeps the clock time, so the instant moves by the difference.

use chrono::FixedOffset;

/// A line has the names of zones, their [`Zone::offset`], and pairs of [`Zone::shifts`].
/// `zones.py` makes it from Apache Spark's own table.
const ZONES: &str = include_str!("zones.tsv");

/// All numbers are seconds.
pub(super) struct Zone {
    /// From UTC, in the legacy calendar.
    pub(super) offset: i64,
    /// In order, each instant before which a timestamp moves, and how far.
    shifts: Vec<[i64; 2]>,
}

impl Zone {
    /// The zone of an IANA name, or of an offset such as `+08:00` or `GMT+08:00`.
    pub(super) fn named(name: &str) -> Option<Self> {
        let mut lines = ZONES.lines().filter_map(|line| line.split_once('\t'));
        let Some((_, numbers)) = lines.find(|(names, _)| names.split(' ').any(|it| it == name))
        else {
            let offset = name.trim_start_matches("GMT").trim_start_matches("UTC");
            let offset: FixedOffset = offset.replace('Z', "+00:00").parse().ok()?;
            // Java's legacy calendar takes any other spelling of an offset for UTC.
            let offset = if name.starts_with("GMT") { offset.local_minus_utc() } else { 0 };
            return Some(Self { offset: offset.into(), shifts: Vec::new() });
        };
        let numbers = numbers.split('\t').map(|it| it.parse().ok()).collect::<Option<Vec<_>>>()?;
        let (&offset, shifts) = numbers.split_first()?;
        Some(Self { offset, shifts: shifts.as_chunks().0.to_vec() })
    }

    /// How far the stored `instant` moves, apart from the whole days between the calendars.
    pub(super) fn shift_at(&self, instant: i64) -> i64 {
        self.shifts.iter().find(|[end, _]| instant < *end).map_or(0, |[_, shift]| *shift)
    }
}
