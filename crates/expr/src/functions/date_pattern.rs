//! Spark's datetime patterns, such as `yyyy-MM-dd HH:mm`.

use std::fmt::Write;

use chrono::{Datelike, Month};
use prodelta_core::{Error, Result};

use crate::calendar::{Day, MICROS_PER_DAY, MICROS_PER_SECOND, day_of, epoch_days, instant};

const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The letters that can be parsed, in the order in which [`Pattern::read`] keeps their values.
const PARSED: &str = "yMdHmsS";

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
        let items = items.ok_or_else(|| unsupported(text, "y M d D H h m s S a E Q"))?;
        Ok(Self { text: text.to_owned(), items })
    }

    pub(super) fn for_parsing(text: &str) -> Result<Self> {
        let items = items(text).filter(|items| {
            let is_field = |item: &Item| matches!(item, Item::Field(..));
            // Without a separator after it, a field needs a fixed width.
            let is_ambiguous = |pair: &[Item]| {
                matches!(pair[0], Item::Field('S', _) | Item::Field(_, 1)) && is_field(&pair[1])
            };
            items.iter().all(|item| item.is_parsable()) && !items.windows(2).any(is_ambiguous)
        });
        let items = items.ok_or_else(|| unsupported(text, "yyyy MM dd HH mm ss SSS"))?;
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
    pub(super) fn parse(&self, text: &str) -> Result<i64> {
        self.read(text).ok_or_else(|| {
            Error::invalid(format!("'{text}' is not a time of the form '{}'", self.text))
        })
    }

    fn read(&self, mut text: &str) -> Option<i64> {
        let mut values = [None; PARSED.len()];
        for item in &self.items {
            let (letter, width) = match *item {
                Item::Field(letter, width) => (letter, width),
                Item::Literal(c) => {
                    text = text
                        .strip_prefix(c)
                        .or_else(|| text.strip_prefix(c.to_ascii_lowercase()))?;
                    continue;
                }
            };
            let (least, most) = if letter == 'S' { (1, width) } else { (width, width.max(2)) };
            let length = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
            let (digits, rest) = (length >= least).then(|| text.split_at(length))?;
            let value: u32 = match letter {
                'S' => format!("{digits:0<6.6}").parse().ok()?,
                _ => digits.parse().ok()?,
            };
            if *values[PARSED.find(letter)?].get_or_insert(value) != value {
                return None;
            }
            text = rest;
        }
        let [year, month, day, clock @ ..] = values;
        let [hour, minute, second, micros] = clock.map(|value| i64::from(value.unwrap_or(0)));
        if !text.is_empty() || hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        let days =
            epoch_days(year.unwrap_or(1970).cast_signed(), month.unwrap_or(1), day.unwrap_or(1))?;
        instant(days, (hour * 3600 + minute * 60 + second) * MICROS_PER_SECOND + micros)
    }
}

impl Item {
    fn is_printable(self) -> bool {
        let Self::Field(letter, width) = self else { return true };
        width
            <= match letter {
                'a' => 1,
                'd' | 'H' | 'h' | 'm' | 's' | 'Q' => 2,
                'D' => 3,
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
                | Self::Field('y', 4)
                | Self::Field('M' | 'd' | 'H' | 'm' | 's', 1 | 2)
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
