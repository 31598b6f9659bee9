//! Numbers as people write them.

use std::borrow::Cow;
use std::net::Ipv4Addr;
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum DecimalMark {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

impl DecimalMark {
    pub(super) const ALL: [Self; 2] = [Self::Point, Self::Comma];

    /// The mark, and the other one, which then separates thousands.
    fn characters(self) -> (char, char) {
        match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        }
    }
}

/// A finite number, exactly as it was written.
#[derive(Debug)]
pub(super) struct Number<'a> {
    is_negative: bool,
    whole: Cow<'a, str>,
    fraction: &'a str,
    exponent: Option<i32>,
    /// Whether it may as well be a code, such as `00123`, `+4930123` or `123 456`.
    pub(super) may_be_code: bool,
    /// Whether the sign is written as in accounting, `(5)` or `5-`. Such text need not be a number.
    pub(super) has_odd_sign: bool,
}

impl<'a> Number<'a> {
    pub(super) fn parse(text: &'a str, mark: DecimalMark) -> Option<Self> {
        let (mark, separator) = mark.characters();
        if let Some(number) = Self::parse_plain(text, mark) {
            return Some(number);
        }
        let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let as_in_accounts = bracketed.or_else(|| text.strip_suffix('-'));
        let negated = as_in_accounts.or_else(|| text.strip_prefix(['-', '\u{2212}']));
        let unsigned = negated.unwrap_or_else(|| text.strip_prefix('+').unwrap_or(text));

        let (whole, mut rest) = split_digits(unsigned);
        let mut whole = Cow::from(whole);
        let group_mark =
            rest.chars().next().filter(|c| *c == separator || " \u{a0}\u{202f}'’".contains(*c));
        if let Some(group_mark) = group_mark {
            if !(1..=3).contains(&whole.len()) || whole.starts_with('0') {
                return None;
            }
            while let Some(after) = rest.strip_prefix(group_mark) {
                let (group, after) =
                    Some(split_digits(after)).filter(|(group, _)| group.len() == 3)?;
                whole.to_mut().push_str(group);
                rest = after;
            }
        }
        let (fraction, rest) = rest.strip_prefix(mark).map_or(("", rest), split_digits);
        let exponent = match rest {
            "" => None,
            _ => Some(rest.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into()),
        };
        let may_be_code = (whole.len() > 1 && whole.starts_with('0'))
            || (fraction.is_empty() && (text.starts_with('+') || group_mark == Some(' ')))
            || text.ends_with(mark)
            || text.strip_prefix(&*whole).is_some_and(is_like_serial)
            || (group_mark.is_some() && text.parse::<Ipv4Addr>().is_ok());
        let (is_negative, has_odd_sign) = (negated.is_some(), as_in_accounts.is_some());
        (!whole.is_empty() || !fraction.is_empty()).then_some(Self {
            is_negative,
            whole,
            fraction,
            exponent,
            may_be_code,
            has_odd_sign,
        })
    }

    /// `12` or `12.5`. Most numbers are so, and need not be tried against the other spellings.
    fn parse_plain(text: &'a str, mark: char) -> Option<Self> {
        let (whole, rest) = split_digits(text);
        let fraction = match rest {
            "" => rest,
            _ => rest
                .strip_prefix(mark)
                .filter(|it| !it.is_empty() && split_digits(it).1.is_empty())?,
        };
        (!whole.is_empty()).then(|| Self {
            is_negative: false,
            whole: whole.into(),
            fraction,
            exponent: None,
            may_be_code: whole.len() > 1 && whole.starts_with('0'),
            has_odd_sign: false,
        })
    }

    /// Whether it is written without a fraction or an exponent.
    pub(super) fn is_integer(&self) -> bool {
        self.fraction.is_empty() && self.exponent.is_none()
    }

    /// How many digits it takes before the decimal point, and after it.
    pub(super) fn places(&self) -> (i64, i64) {
        let shift = i64::from(self.exponent.unwrap_or(0));
        (
            self.whole.trim_start_matches('0').len() as i64 + shift,
            self.fraction.len() as i64 - shift,
        )
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// The number times 10^`scale`, if that is whole and fits.
    pub(super) fn scaled(&self, scale: u8) -> Option<i128> {
        let mut places =
            self.whole.len() as i64 + i64::from(self.exponent.unwrap_or(0)) + i64::from(scale);
        let mut magnitude = 0_u128;
        for digit in self.digits().map(|digit| digit - b'0') {
            if places > 0 {
                magnitude = magnitude.checked_mul(10)?.checked_add(digit.into())?;
                places -= 1;
            } else if digit != 0 {
                return None;
            }
        }
        if places > 0 && magnitude != 0 {
            magnitude = magnitude.checked_mul(10_u128.checked_pow(places.try_into().ok()?)?)?;
        }
        let magnitude = i128::try_from(magnitude).ok()?;
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// The nearest float, unless the number is too large for one.
    pub(super) fn to_float<F: FromStr + Into<f64> + Copy>(&self) -> Option<F> {
        let Self { whole, fraction, .. } = self;
        let sign = if self.is_negative { "-0" } else { "0" };
        let exponent = self.exponent.map_or(String::new(), |exponent| format!("e{exponent}"));
        let float: F = [sign, whole, ".", fraction, &exponent].concat().parse().ok()?;
        float.into().is_finite().then_some(float)
    }

    /// Whether a double keeps every digit.
    pub(super) fn fits_double(&self) -> bool {
        if self.exponent.is_none() && self.whole.len() + self.fraction.len() <= f64::DIGITS as usize
        {
            return true;
        }
        let Some(double) = self.to_float::<f64>() else { return false };
        let written = Vec::from_iter(self.digits());
        let written = significant(&written);
        let is_written = |printed: &str| {
            let mantissa = printed.bytes().take_while(|byte| *byte != b'e');
            significant(&Vec::from_iter(mantissa.filter(u8::is_ascii_digit))) == written
        };
        // No double has more digits than this, and the formatter takes only so many.
        let decimals = written.len().saturating_sub(1).min(800);
        is_written(zmij::Buffer::new().format_finite(double))
            || is_written(&format!("{double:.decimals$e}"))
    }
}

/// `digits` without zeros at either end.
fn significant(digits: &[u8]) -> &[u8] {
    let end = digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1);
    &digits[digits[..end].iter().take_while(|digit| **digit == b'0').count()..end]
}

/// The digits before and after the point of a number such as `-12.5`. A lone zero is not counted.
/// `None` for any other spelling, and for digits with a leading zero.
#[inline(always)]
pub(super) fn plain_digits(text: &str) -> Option<(usize, usize)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (whole, rest) =
        unsigned.split_at(unsigned.iter().take_while(|it| it.is_ascii_digit()).count());
    let fraction = match rest {
        [] => 0,
        [b'.', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) => {
            digits.len()
        }
        _ => return None,
    };
    match whole {
        [b'0'] => Some((0, fraction)),
        [] | [b'0', ..] => None,
        _ => Some((whole.len(), fraction)),
    }
}

/// Whether `rest` ends a code such as `12E3`. Programs write an exponent with a sign or a fraction.
fn is_like_serial(rest: &str) -> bool {
    rest.strip_prefix('E').is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
}

/// NaN or an infinity.
pub(super) fn non_finite(text: &str) -> Option<f64> {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    word.starts_with(['n', 'N', 'i', 'I']).then(|| text.parse().ok())?
}

#[inline(always)]
pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::{Comma, Point};
    use super::*;

    fn cents(text: &str, mark: DecimalMark) -> Option<i128> {
        Number::parse(text, mark)?.scaled(2)
    }

    #[test]
    fn every_spelling_gives_the_exact_value() {
        for text in
            ["-1234.5", "-1,234.50", "−1'234.5", "(1 234.5)", "1234.5-", "-1.2345E3", "-123450e-2"]
        {
            assert_eq!(cents(text, Point), Some(-123_450), "{text}");
        }
        for text in ["1234,5", "+1.234,5", "1\u{a0}234,500"] {
            assert_eq!(cents(text, Comma), Some(123_450), "{text}");
        }
        for text in [
            "",
            "-",
            ".",
            "1,23",
            "1234,567",
            "0,123",
            "1,234 567",
            "1e",
            "--1",
            "1.234",
            "1e-9",
            "1e40",
        ] {
            assert_eq!(cents(text, Point), None, "{text}");
        }
    }

    #[test]
    fn a_double_must_keep_every_digit() {
        let fits = |text| Number::parse(text, Point).unwrap().fits_double();
        for text in ["0.30000000000000004", "1.000000000000000056e-01", "5e-324", "0e0", "1e300"] {
            assert!(fits(text), "{text}");
        }
        for text in ["9007199254740993", "0.12345678901234567891", "1e999", "1e-999"] {
            assert!(!fits(text), "{text}");
        }
    }
}
