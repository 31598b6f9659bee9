//! The grammar of constants.

use arrow::array::StringViewArray;
use prodelta_core::schema::DataType;
use prodelta_core::{Error, Result};

use super::tokens::{Parser, Token};
use super::{Ast, Form, Interval};
use crate::calendar::{MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::cast::parse_decimal;
use crate::{Literal, cast_text};

pub(super) fn constant(value: impl Into<Literal>) -> Ast {
    Ast::leaf(Form::Literal(value.into().into_parts().0))
}

impl Parser {
    /// The constant that comes next, if one does.
    pub(super) fn literal(&mut self) -> Result<Option<Ast>> {
        let (literal, tokens) = match (self.peek(0), self.peek(1)) {
            (Token::Text(text, true), next) if !matches!(next, Token::Text(..)) => {
                (Ast::leaf(Form::DoubleQuoted(text.clone())), 1)
            }
            (Token::Text(..), _) => return Ok(Some(constant(self.text()?))),
            (Token::Number(text), _) => (constant(number(text)?), 1),
            (_, Token::Number(text)) if self.sees(0, "-") => {
                (constant(number(&format!("-{text}"))?), 2)
            }
            (Token::Hex(digits), _) => (constant(bytes(digits)?), 1),
            _ if self.sees(0, "null") => (constant(Literal::null()), 1),
            _ if self.sees(0, "true") => (constant(true), 1),
            _ if self.sees(0, "false") => (constant(false), 1),
            _ if self.sees_interval() => return self.interval().map(Some),
            (Token::Word(keyword), Token::Text(text, _)) => (typed(keyword, text)?, 2),
            _ => return Ok(None),
        };
        for _ in 0..tokens {
            self.advance();
        }
        Ok(Some(literal))
    }

    fn sees_interval(&self) -> bool {
        self.sees(0, "interval")
            && (matches!(self.peek(1), Token::Text(..)) || self.interval_term(1).is_some())
    }

    /// The `[-]amount unit` that starts `ahead`, and its length in tokens.
    fn interval_term(&self, ahead: usize) -> Option<(String, Unit, usize)> {
        let sign = if self.sees(ahead, "-") { "-" } else { "" };
        match (self.peek(ahead + sign.len()), self.peek(ahead + sign.len() + 1)) {
            (Token::Number(amount) | Token::Text(amount, _), Token::Word(unit)) => {
                Some((format!("{sign}{amount}"), Unit::named(unit)?, sign.len() + 2))
            }
            _ => None,
        }
    }

    /// `INTERVAL 1 DAY 2 HOURS`, `INTERVAL '1' DAY` or `INTERVAL '1 day 2 hours'`.
    fn interval(&mut self) -> Result<Ast> {
        self.advance();
        let interval = match self.interval_term(0) {
            Some(_) => self.interval_terms()?,
            None => Self::new(&self.text()?)?.whole(Self::interval_terms)?,
        };
        Ok(Ast::leaf(Form::Interval(interval)))
    }

    fn interval_terms(&mut self) -> Result<Interval> {
        let mut terms = Vec::new();
        while let Some((amount, unit, tokens)) = self.interval_term(0) {
            terms.push((amount, unit));
            for _ in 0..tokens {
                self.advance();
            }
        }
        let intervals = terms.iter().map(|(amount, unit)| unit.times(amount));
        let sum = intervals.reduce(|sum, term| add(sum?, term?)).flatten();
        sum.filter(|_| !self.sees(0, "to")).ok_or_else(|| {
            Error::unsupported("this INTERVAL is not supported").with_hint(
                "Give whole numbers of years and months, or of weeks down to microseconds: \
                 `INTERVAL 1 DAY 12 HOURS`.",
            )
        })
    }
}

#[derive(Clone, Copy)]
struct Unit(Interval);

impl Unit {
    fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        Some(Self(match name.strip_suffix('s').unwrap_or(&name) {
            "year" => Interval::Months(12),
            "month" => Interval::Months(1),
            "week" => Interval::Days(7),
            "day" => Interval::Days(1),
            "hour" => Interval::Micros(MICROS_PER_HOUR),
            "minute" => Interval::Micros(MICROS_PER_MINUTE),
            "second" => Interval::Micros(MICROS_PER_SECOND),
            "millisecond" => Interval::Micros(1000),
            "microsecond" => Interval::Micros(1),
            _ => return None,
        }))
    }

    fn times(self, amount: &str) -> Option<Interval> {
        let amount = amount.trim();
        Some(match self.0 {
            Interval::Months(months) => Interval::Months(months.checked_mul(amount.parse().ok()?)?),
            Interval::Days(days) => Interval::Days(days.checked_mul(amount.parse().ok()?)?),
            Interval::Micros(MICROS_PER_SECOND) => {
                Interval::Micros(parse_decimal(amount, 6)?.try_into().ok()?)
            }
            Interval::Micros(micros) => Interval::Micros(micros.checked_mul(amount.parse().ok()?)?),
        })
    }
}

fn add(left: Interval, right: Interval) -> Option<Interval> {
    use Interval::{Days, Micros, Months};
    match (left, right) {
        (Months(a), Months(b)) => a.checked_add(b).map(Months),
        (Days(a), Days(b)) => a.checked_add(b).map(Days),
        (Micros(a), Micros(b)) => a.checked_add(b).map(Micros),
        (Days(days), Micros(micros)) | (Micros(micros), Days(days)) => {
            i64::from(days).checked_mul(MICROS_PER_DAY)?.checked_add(micros).map(Micros)
        }
        (Months(_), _) | (_, Months(_)) => None,
    }
}

fn typed(keyword: &str, text: &str) -> Result<Ast> {
    let data_type = match keyword.to_ascii_lowercase().as_str() {
        "date" => DataType::Date,
        "timestamp" | "timestamp_ltz" => DataType::Timestamp,
        "timestamp_ntz" => DataType::TimestampNtz,
        _ => {
            return Err(Error::invalid(format!("syntax error: a string follows `{keyword}`"))
                .with_hint("Put an operator between them, or use DATE or TIMESTAMP."));
        }
    };
    let value = cast_text(&StringViewArray::from(vec![text]), &data_type.to_arrow())?;
    Ok(Ast::leaf(Form::Literal(value)))
}

fn number(text: &str) -> Result<Literal> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let double = || digits.parse().ok().filter(|x: &f64| x.is_finite()).map(Literal::from);
    let long = || digits.parse::<i64>().ok().map(Literal::from);
    let literal = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "Y" => digits.parse::<i8>().ok().map(Literal::from),
        "S" => digits.parse::<i16>().ok().map(Literal::from),
        "L" => long(),
        "F" => digits.parse().ok().filter(|x: &f32| x.is_finite()).map(Literal::from),
        "D" => double(),
        "BD" => decimal(digits),
        "" if digits.contains(['e', 'E']) => double(),
        "" => {
            digits.parse::<i32>().ok().map(Literal::from).or_else(long).or_else(|| decimal(digits))
        }
        _ => None,
    };
    literal.ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a number that fits its type"))
            .with_hint("The suffixes are Y, S, L, F, D and BD. A decimal has up to 38 digits.")
    })
}

fn decimal(text: &str) -> Option<Literal> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let fraction_digits = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale = i64::try_from(fraction_digits).ok()?.checked_sub(exponent.parse().ok()?)?;
    let scale = u8::try_from(scale.max(0)).ok()?;
    Literal::decimal(parse_decimal(text, scale)?, scale).ok()
}

fn bytes(hex: &str) -> Result<Vec<u8>> {
    let nibbles: Option<Vec<u32>> = hex.chars().map(|c| c.to_digit(16)).collect();
    let nibbles = nibbles.ok_or_else(|| Error::invalid(format!("X'{hex}' is not hexadecimal")))?;
    let byte = |pair: &[u32]| pair.iter().fold(0, |high, low| high << 4 | *low as u8);
    Ok(nibbles.rchunks(2).rev().map(byte).collect())
}

/// The value of a string that stood between two `quote`s.
pub fn unescape(escaped: &str, quote: char) -> Result<String> {
    // UTF-16, because a character may be written as two \u escapes.
    let mut units = Vec::with_capacity(escaped.len());
    let mut rest = escaped;
    while let Some(at) = rest.find(['\\', quote]) {
        units.extend(rest[..at].encode_utf16());
        let after = &rest[at + 1..];
        rest = match rest[at..].starts_with(quote) {
            true => escape_letter(after, &mut units),
            false => {
                escape_code(after, &mut units).unwrap_or_else(|| escape_letter(after, &mut units))
            }
        };
    }
    units.extend(rest.encode_utf16());
    String::from_utf16(&units).map_err(|error| {
        Error::invalid(format!("'{escaped}' has half of a surrogate pair")).with_source(error)
    })
}

/// Reads `u0041`, `U00000041` or `101`, and returns what follows.
fn escape_code<'a>(text: &'a str, units: &mut Vec<u16>) -> Option<&'a str> {
    let (digits, radix) = match text.as_bytes().first()? {
        b'u' => (1..5, 16),
        b'U' => (1..9, 16),
        b'0' | b'1' => (0..3, 8),
        _ => return None,
    };
    let code = text.get(digits.clone()).filter(|code| !code.starts_with('+'))?;
    let code = u32::from_str_radix(code, radix).ok()?;
    match u16::try_from(code) {
        Ok(unit) => units.push(unit),
        Err(_) => units.extend_from_slice(char::from_u32(code)?.encode_utf16(&mut [0; 2])),
    }
    text.get(digits.end..)
}

/// Reads one escaped character, and returns what follows.
fn escape_letter<'a>(text: &'a str, units: &mut Vec<u16>) -> &'a str {
    let (letter, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    let meaning = match letter {
        "0" => "\0",
        "b" => "\u{8}",
        "n" => "\n",
        "r" => "\r",
        "t" => "\t",
        "Z" => "\u{1a}",
        // These stay escaped for LIKE.
        "%" => r"\%",
        "_" => r"\_",
        other => other,
    };
    units.extend(meaning.encode_utf16());
    rest
}
