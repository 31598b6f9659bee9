//! Reading dates and timestamps in the forms that Spark's `CAST` takes.

use std::ops::RangeInclusive;

use crate::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, epoch_days};
use crate::zone::Zone;

/// `[+-]yyyy[-m[m][-d[d]]]`. Whatever follows a whole date and a space or `T` is ignored.
pub(crate) fn parse_date(text: &str) -> Option<i32> {
    Cursor(text).date()
}

/// A date, then `h[h][:m[m][:s[s][.fraction][zone]]]`.
///
/// Gives the time as written and its offset from UTC if it has one, both in microseconds.
pub(crate) fn parse_timestamp(text: &str) -> Option<(i128, Option<i64>)> {
    let mut cursor = Cursor(text);
    let midnight = i128::from(cursor.date()?) * i128::from(MICROS_PER_DAY);
    if cursor.0.is_empty() {
        return Some((midnight, None));
    }
    cursor.0 = cursor.0.get(1..)?;
    let (seconds, has_seconds) = cursor.clock()?;
    let fraction = if has_seconds && cursor.eat('.') { cursor.fraction_micros() } else { 0 };
    let local = midnight + i128::from(i64::from(seconds) * MICROS_PER_SECOND + fraction);
    let offset = match cursor.0.trim_start() {
        "" => None,
        zone if has_seconds => Some(
            Zone::parse(zone)?
                .offset_of_local(local.clamp(i64::MIN.into(), i64::MAX.into()) as i64),
        ),
        _ => return None,
    };
    Some((local, offset))
}

/// The text that is still to be read.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, wanted: char) -> bool {
        self.0.strip_prefix(wanted).map(|rest| self.0 = rest).is_some()
    }

    fn split_digits(&self) -> (&'a str, &'a str) {
        self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count())
    }

    fn number(&mut self, width: RangeInclusive<usize>) -> Option<u32> {
        let (digits, rest) = self.split_digits();
        width.contains(&digits.len()).then(|| self.0 = rest)?;
        digits.parse().ok()
    }

    /// Stops at the end, or at the space or `T` after a whole date.
    fn date(&mut self) -> Option<i32> {
        let negative = !self.eat('+') && self.eat('-');
        let year = self.number(4..=7)?.cast_signed();
        let month = if self.eat('-') { Some(self.number(1..=2)?) } else { None };
        let day = if self.eat('-') { Some(self.number(1..=2)?) } else { None };
        if !(self.0.is_empty() || (day.is_some() && self.0.starts_with([' ', 'T']))) {
            return None;
        }
        epoch_days(if negative { -year } else { year }, month.unwrap_or(1), day.unwrap_or(1))
    }

    /// Seconds since midnight, and whether all three fields were there.
    fn clock(&mut self) -> Option<(u32, bool)> {
        let hour = self.number(1..=2).filter(|hour| *hour < 24)?;
        let mut field = || match self.eat(':') {
            true => self.number(1..=2).filter(|value| *value < 60).map(Some),
            false => Some(None),
        };
        let (minute, second) = (field()?, field()?);
        Some((hour * 3600 + minute.unwrap_or(0) * 60 + second.unwrap_or(0), second.is_some()))
    }

    /// Digits beyond the sixth are dropped.
    fn fraction_micros(&mut self) -> i64 {
        let (digits, rest) = self.split_digits();
        self.0 = rest;
        let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(6);
        padded.fold(0, |micros, digit| micros * 10 + i64::from(digit - b'0'))
    }
}
