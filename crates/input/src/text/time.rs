//! Dates and times as people write them.

use std::ops::RangeInclusive;

use chrono::Month;
use prodelta::connector::epoch_days;

use super::number::split_digits;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i128 = 86_400_000_000;
/// As in POSIX, a two-digit year from this one on is in the 1900s.
const FIRST_SHORT_YEAR: i32 = 69;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

impl DateOrder {
    /// The orders that a date with a four-digit year leaves open.
    pub(super) const LIKELY: [Self; 2] = [Self::Dmy, Self::Mdy];
}

/// A date, perhaps with a time of day, perhaps in a zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Moment {
    days: i32,
    pub(super) micros_of_day: Option<i64>,
    pub(super) offset_seconds: Option<i64>,
}

impl Moment {
    /// `order` is for dates that neither start with four digits nor name their month. Years may
    /// have two digits only if `short_years`.
    pub(super) fn parse(text: &str, order: DateOrder, short_years: bool) -> Option<Self> {
        let mut rest = Rest(text);
        let days = rest.date(order, short_years)?;
        if rest.0.is_empty() {
            return Some(Self { days, micros_of_day: None, offset_seconds: None });
        }
        rest.eat(&["T", "t", " ", ", "]).then_some(())?;
        let micros_of_day = Some(rest.clock()?);
        rest.eat(&[" "]);
        let offset_seconds = if rest.0.is_empty() { None } else { Some(rest.zone()?) };
        rest.0.is_empty().then_some(Self { days, micros_of_day, offset_seconds })
    }

    /// `20260314`, which is a date only where one is expected.
    pub(super) fn parse_compact(text: &str) -> Option<Self> {
        let digits = Rest(text).number(8..=8).filter(|_| text.len() == 8)?;
        let days = epoch_days((digits / 10_000).cast_signed(), digits / 100 % 100, digits % 100)?;
        Some(Self { days, micros_of_day: None, offset_seconds: None })
    }

    /// Days since 1970, if that is all there is to it.
    pub(super) fn to_date(self) -> Option<i32> {
        let is_midnight =
            [self.micros_of_day, self.offset_seconds].iter().all(|n| n.unwrap_or(0) == 0);
        is_midnight.then_some(self.days)
    }

    /// Microseconds since 1970. A time without a zone is in UTC.
    pub(super) fn to_micros(self) -> Option<i64> {
        let of_day =
            self.micros_of_day.unwrap_or(0) - self.offset_seconds.unwrap_or(0) * MICROS_PER_SECOND;
        (i128::from(self.days) * MICROS_PER_DAY + i128::from(of_day)).try_into().ok()
    }
}

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    Number { value: u32, digits: usize },
    MonthName(u32),
}

/// The text that is still to be read.
struct Rest<'a>(&'a str);

impl Rest<'_> {
    #[inline(always)]
    fn eat(&mut self, choices: &[&str]) -> bool {
        for choice in choices {
            // Byte by byte, a choice that is a constant takes no call.
            if self.0.len() >= choice.len()
                && self.0.bytes().zip(choice.bytes()).all(|(a, b)| a == b)
            {
                self.0 = &self.0[choice.len()..];
                return true;
            }
        }
        false
    }

    #[inline(always)]
    fn number(&mut self, widths: RangeInclusive<usize>) -> Option<u32> {
        let (digits, rest) =
            Some(split_digits(self.0)).filter(|(digits, _)| widths.contains(&digits.len()))?;
        self.0 = rest;
        Some(digits.bytes().fold(0, |sum, digit| 10 * sum + u32::from(digit - b'0')))
    }

    fn part(&mut self) -> Option<Part> {
        let before = self.0.len();
        if let Some(value) = self.number(1..=7) {
            return Some(Part::Number { value, digits: before - self.0.len() });
        }
        let (name, rest) =
            self.0.split_at(self.0.bytes().take_while(u8::is_ascii_alphabetic).count());
        self.0 = rest;
        name.parse().ok().map(|month: Month| Part::MonthName(month.number_from_month()))
    }

    /// `2026-03-14`. Most dates are so, and need not be tried against the other spellings.
    fn iso_date(&mut self) -> Option<(u32, u32, u32)> {
        let (&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1], rest) =
            self.0.as_bytes().split_first_chunk()?
        else {
            return None;
        };
        let number = |digits: &[u8]| {
            digits
                .iter()
                .try_fold(0, |sum, digit| Some(10 * sum + char::from(*digit).to_digit(10)?))
        };
        let parts = (number(&[y0, y1, y2, y3])?, number(&[m0, m1])?, number(&[d0, d1])?);
        self.0 = self.0.get(10..).filter(|_| !rest.first().is_some_and(u8::is_ascii_digit))?;
        Some(parts)
    }

    fn date(&mut self, order: DateOrder, short_years: bool) -> Option<i32> {
        use Part::{MonthName, Number};
        if let Some((year, month, day)) = self.iso_date() {
            return epoch_days(year.cast_signed(), month, day);
        }
        let is_negative = self.eat(&["-"]);
        let has_sign = is_negative || self.eat(&["+"]);
        let first = self.part()?;
        let mark = ["-", "/", ".", " "].into_iter().find(|mark| self.eat(&[mark]))?;
        let second = self.part()?;
        (self.eat(&[mark]) || (mark == " " && self.eat(&[", "]))).then_some(())?;
        let third = self.part()?;
        let (year, month, day) = match (first, second, order) {
            (Number { .. }, Number { .. }, _) if mark == " " => return None,
            (Number { digits: 4.., .. }, ..) | (Number { .. }, _, DateOrder::Ymd) => {
                (first, second, third)
            }
            _ if has_sign => return None,
            (MonthName(_), ..) | (_, Number { .. }, DateOrder::Mdy) => (third, first, second),
            _ => (third, second, first),
        };
        let year = match year {
            Number { value, digits } if digits == 4 || (digits > 4 && has_sign) => {
                value.cast_signed()
            }
            Number { value, digits: 2 } if short_years => {
                let year = value.cast_signed();
                year + if year < FIRST_SHORT_YEAR { 2000 } else { 1900 }
            }
            _ => return None,
        };
        let (Number { value: month, digits: ..=2 } | MonthName(month)) = month else { return None };
        let Number { value: day, digits: ..=2 } = day else { return None };
        epoch_days(if is_negative { -year } else { year }, month, day)
    }

    fn clock(&mut self) -> Option<i64> {
        let hour = self.number(1..=2)?;
        let minute = self.eat(&[":"]).then(|| self.sixtieths())??;
        let has_seconds = self.eat(&[":"]);
        let second = if has_seconds { self.sixtieths()? } else { 0 };
        let micros = if has_seconds && self.eat(&[".", ","]) { self.fraction()? } else { 0 };
        let is_morning = self.eat(&[" AM", " am", "AM", "am"]);
        let hour = match is_morning || self.eat(&[" PM", " pm", "PM", "pm"]) {
            true => {
                (1..=12).contains(&hour).then_some(hour % 12 + if is_morning { 0 } else { 12 })?
            }
            false => (hour < 24).then_some(hour)?,
        };
        Some(i64::from(hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + micros)
    }

    fn sixtieths(&mut self) -> Option<u32> {
        self.number(2..=2).filter(|value| *value < 60)
    }

    /// In microseconds, unless it is finer.
    fn fraction(&mut self) -> Option<i64> {
        let (digits, rest) = split_digits(self.0);
        self.0 = rest;
        let (micros, finer) = digits.split_at(digits.len().min(6));
        let value = micros.parse::<i64>().ok()? * 10_i64.pow(6 - micros.len() as u32);
        finer.bytes().all(|digit| digit == b'0').then_some(value)
    }

    fn zone(&mut self) -> Option<i64> {
        if self.eat(&["Z", "z", "UTC", "GMT"]) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.eat(&["-"]) { -1 } else { self.eat(&["+"]).then_some(1)? };
        let (hours, minutes) = match self.number(4..=4) {
            Some(packed) => (packed / 100, packed % 100),
            None => (self.number(1..=2)?, if self.eat(&[":"]) { self.sixtieths()? } else { 0 }),
        };
        (hours <= 18 && minutes < 60).then_some(sign * i64::from(hours * 3600 + minutes * 60))
    }
}

#[cfg(test)]
mod tests {
    use super::DateOrder::{Dmy, Mdy, Ymd};
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_day() {
        let day = |text, order| Moment::parse(text, order, true)?.to_date();
        for text in [
            "2026-03-04",
            "2026/3/4",
            "4 Mar 2026",
            "04-MAR-26",
            "March 4, 2026",
            "3/4/2026 12:00 AM",
        ] {
            assert_eq!(day(text, Mdy), Some(20_516), "{text}");
        }
        assert_eq!([day("4.3.2026", Dmy), day("26-03-04", Ymd)], [Some(20_516); 2]);
        for text in [
            "2026-02-30",
            "2026-03",
            "2026-03/04",
            "4 3 2026",
            "1.2.3",
            "2026-03-04 00:01",
            "12345-01-01",
        ] {
            assert_eq!(day(text, Dmy), None, "{text}");
        }
        assert_eq!(Moment::parse("04.03.26", Dmy, false), None);
    }

    #[test]
    fn a_time_is_exact_or_refused() {
        let micros = |text| Moment::parse(text, Dmy, false)?.to_micros();
        for text in [
            "1970-01-01T13:00:00.5Z",
            "1970-01-01 1:00:00.500000000 PM",
            "1970-01-01 14:30:00,5 +0130",
            "1970-01-01T08:00:00.5-05",
        ] {
            assert_eq!(micros(text), Some(46_800_500_000), "{text}");
        }
        assert_eq!(micros("+294247-01-10T04:00:54.775807"), Some(i64::MAX));
        assert_eq!(micros("-290308-12-21T19:59:05.224192"), Some(i64::MIN));
        for text in [
            "1970-01-01T00:00:00.0000001",
            "1970-01-01 24:00",
            "1970-01-01 13:00 PM",
            "1970-01-01 10:00 CET",
        ] {
            assert_eq!(micros(text), None, "{text}");
        }
    }
}
