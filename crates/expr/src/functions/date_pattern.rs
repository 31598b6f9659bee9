//! Spark's datetime patterns, such as `yyyy-MM-dd HH:mm`.

use std::fmt::Write;

use chrono::{Datelike, Month};
use prodelta_core::{Error, Result};

use crate::calendar::{Day, MICROS_PER_DAY, MICROS_PER_SECOND, day_of, epoch_days, instant};

pub(super) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The letters that can be parsed, in the order in which [`Pattern::read`] keeps their values.
const PARSED: &str = "yMdDHhamsS";

pub(super) struct Pattern {
    text: String,
    items: Vec<Item>,
}

#[derive(Clone, Copy)]
enum Item {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl Pattern {
    pub(super) fn new(text: &str) -> Result<Self> {
        let items = items(text).filter(|items| items.iter().all(|item| item.is_printable()));
        let items = items.ok_or_else(|| unsupported(text, "y M d D H h m s S a E Q X x Z"))?;
        Ok(Self { text: text.to_owned(), items })
    }

    pub(super) fn for_parsing(text: &str) -> Result<Self> {
        let items = items(text).filter(|items| {
            let is_number = |item: &Item| {
                !matches!(
                    item,
                    Item::Literal(_)
                        | Item::Field('a' | 'X' | 'x' | 'Z', _)
                        | Item::Field('M', 3..)
                )
            };
            // Without a separator after it, a field needs a fixed width.
            let is_ambiguous = |pair: &[Item]| {
                matches!(pair[0], Item::Field('S', _) | Item::Field('D', 2) | Item::Field(_, 1))
                    && is_number(&pair[0])
                    && is_number(&pair[1])
            };
            items.iter().all(|item| item.is_parsable()) && !items.windows(2).any(is_ambiguous)
        });
        let items =
            items.ok_or_else(|| unsupported(text, "yyyy yy M MMM d D H h a m s S X x Z"))?;
        Ok(Self { text: text.to_owned(), items })
    }

    pub(super) fn write(&self, out: &mut String, micros: i64) {
        let Day { year, in_cycle: date } = Day::new(day_of(micros));
        let seconds = (micros.rem_euclid(MICROS_PER_DAY) / MICROS_PER_SECOND) as u32;
        let hour = seconds / 3600;
        for item in &self.items {
            let (letter, width) = match *item {
                Item::Field(letter, width) => (letter, width),
                Item::Literal(c) => {
                    out.push(c);
                    continue;
                }
            };
            let mut number = |n: u32| write!(out, "{n:0width$}");
            let name = |name: &'static str| if width == 4 { name } else { &name[..3] };
            let _ = match letter {
                'y' if width == 2 => number(year.unsigned_abs() % 100),
                'y' if year < 0 || (width >= 4 && year.max(1).ilog10() as usize >= width) => {
                    write!(out, "{year:+00$}", width + 1)
                }
                'y' => number(year.unsigned_abs()),
                'M' if width > 2 => out
                    .write_str(Month::try_from(date.month() as u8).map_or("", |m| name(m.name()))),
                'M' => number(date.month()),
                'Q' => number(date.quarter()),
                'd' => number(date.day()),
                'D' => number(date.ordinal()),
                'E' => {
                    out.write_str(name(WEEKDAYS[date.weekday().num_days_from_monday() as usize]))
                }
                'a' => out.write_str(if hour < 12 { "AM" } else { "PM" }),
                'X' => out.write_str("Z"),
                'x' | 'Z' => out.write_str(match (letter, width) {
                    ('x', 1) => "+00",
                    ('x', 3) => "+00:00",
                    _ => "+0000",
                }),
                'H' => number(hour),
                'h' => number((hour + 11) % 12 + 1),
                'm' => number(seconds / 60 % 60),
                's' => number(seconds % 60),
                _ => out
                    .write_str(&format!("{:06}000", micros.rem_euclid(MICROS_PER_SECOND))[..width]),
            };
        }
    }

    /// The timestamp in `text`. Fields that the pattern lacks are those of 1970-01-01 00:00:00.
    /// An offset in `text` counts only for a result that `has_zone`.
    pub(super) fn parse(&self, text: &str, has_zone: bool) -> Result<i64> {
        self.read(text, has_zone).ok_or_else(|| {
            Error::invalid(format!("'{text}' is not a time of the form '{}'", self.text))
        })
    }

    fn read(&self, mut text: &str, has_zone: bool) -> Option<i64> {
        let (mut values, mut offset) = ([None; PARSED.len()], 0);
        for item in &self.items {
            match *item {
                Item::Literal(c) => skip(&mut text, c.encode_utf8(&mut [0; 4]))?,
                Item::Field(letter @ ('X' | 'x' | 'Z'), width) => {
                    offset = read_offset(&mut text, letter, width)?
                }
                Item::Field(letter, width) => {
                    let value = read_field(&mut text, letter, width)?;
                    (*values[PARSED.find(letter)?].get_or_insert(value) == value).then_some(())?;
                }
            }
        }
        let [year, month, day, day_of_year, hour, clock_hour, half, clock @ ..] = values;
        let [minute, second, micros] = clock.map(|value| i64::from(value.unwrap_or(0)));
        let agrees = |field: Option<u32>, value: u32| field.is_none_or(|field| field == value);
        let hour = hour.unwrap_or(clock_hour.unwrap_or(0) % 12 + 12 * half.unwrap_or(0));
        let is_valid = hour < 24
            && minute < 60
            && second < 60
            && agrees(half, hour / 12)
            && agrees(clock_hour, (hour + 11) % 12 + 1);
        let year = year.unwrap_or(1970).cast_signed();
        let days = match day_of_year {
            Some(ordinal) => epoch_days(year, 1, 1)? + ordinal.cast_signed() - 1,
            None => epoch_days(year, month.unwrap_or(1), day.unwrap_or(1))?,
        };
        let date = Day::new(days);
        let is_date = date.year == year
            && agrees(month, date.in_cycle.month())
            && agrees(day, date.in_cycle.day());
        let seconds =
            i64::from(hour) * 3600 + minute * 60 + second - if has_zone { offset } else { 0 };
        instant(days, seconds * MICROS_PER_SECOND + micros)
            .filter(|_| text.is_empty() && is_valid && is_date)
    }
}

/// Moves past `word`, in any case.
fn skip(text: &mut &str, word: &str) -> Option<()> {
    let (start, rest) = text.split_at_checked(word.len())?;
    start.eq_ignore_ascii_case(word).then(|| *text = rest)
}

fn read_digits<'a>(text: &mut &'a str, least: usize, most: usize) -> Option<&'a str> {
    let (digits, rest) =
        text.split_at(text.bytes().take(most).take_while(u8::is_ascii_digit).count());
    (digits.len() >= least).then(|| *text = rest).map(|()| digits)
}

fn read_field(text: &mut &str, letter: char, width: usize) -> Option<u32> {
    match (letter, width) {
        ('a', _) => skip(text, "AM").map(|()| 0).or_else(|| skip(text, "PM").map(|()| 1)),
        ('M', 3..) => (1..=12).find(|month| {
            let name = Month::try_from(*month as u8).map_or("", |month| month.name());
            skip(text, if width == 3 { &name[..3] } else { name }).is_some()
        }),
        ('S', _) => format!("{:0<6.6}", read_digits(text, 1, width)?).parse().ok(),
        ('y', 2) => Some(2000 + read_digits(text, 2, 2)?.parse::<u32>().ok()?),
        ('D', _) => read_digits(text, width, 3)?.parse().ok(),
        _ => read_digits(text, width, width.max(2))?.parse().ok(),
    }
}

/// An offset from UTC, in seconds.
fn read_offset(text: &mut &str, letter: char, width: usize) -> Option<i64> {
    if letter == 'X' && skip(text, "Z").is_some() {
        return Some(0);
    }
    let sign = skip(text, "+").map(|()| 1).or_else(|| skip(text, "-").map(|()| -1))?;
    let hours: i64 = read_digits(text, 2, 2)?.parse().ok()?;
    if letter != 'Z' && width == 3 {
        skip(text, ":")?;
    }
    let minutes: i64 = match read_digits(text, 2, 2) {
        None if letter != 'Z' && width == 1 => 0,
        digits => digits?.parse().ok()?,
    };
    (minutes < 60 && hours * 60 + minutes <= 18 * 60).then_some(sign * (hours * 60 + minutes) * 60)
}

impl Item {
    fn is_printable(self) -> bool {
        let Self::Field(letter, width) = self else { return true };
        width
            <= match letter {
                'a' => 1,
                'd' | 'H' | 'h' | 'm' | 's' | 'Q' => 2,
                'D' | 'X' | 'x' | 'Z' => 3,
                'M' | 'E' => 4,
                'y' => 6,
                'S' => 9,
                _ => 0,
            }
    }

    fn is_parsable(self) -> bool {
        matches!(
            self,
            Self::Literal(_)
                | Self::Field('y', 2 | 4)
                | Self::Field('M', 1..=4)
                | Self::Field('a', 1)
                | Self::Field('D' | 'X' | 'x' | 'Z', 1..=3)
                | Self::Field('d' | 'H' | 'h' | 'm' | 's', 1 | 2)
                | Self::Field('S', 1..=9)
        )
    }
}

fn items(pattern: &str) -> Option<Vec<Item>> {
    let (mut items, mut quoted) = (Vec::new(), false);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.next_if_eq(&c).is_some() => items.push(Item::Literal(c)),
            '\'' => quoted = !quoted,
            '[' | ']' | '{' | '}' | '#' if !quoted => return None,
            _ if quoted || !c.is_ascii_alphabetic() => items.push(Item::Literal(c)),
            _ => {
                items.push(Item::Field(c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count()))
            }
        }
    }
    (!quoted).then_some(items)
}

fn unsupported(pattern: &str, letters: &str) -> Error {
    Error::unsupported(format!("the pattern '{pattern}' is not supported"))
        .with_hint(format!("Use {letters}, and put other letters in single quotes."))
}
