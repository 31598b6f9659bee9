//! `to_number`, which reads a decimal by a format such as `$9,999.99`.

use arrow::datatypes::DataType::{Decimal128, Utf8View};
use arrow::datatypes::Decimal128Type;
use prodelta_core::schema::DataType;
use prodelta_core::{Error, Result};

use super::Call;
use crate::BoundExpr;
use crate::cast::parse_decimal;

/// `[S | MI] [$] digits [. digits] [PR | S | MI]`
struct Format {
    /// The signs that may lead, and those that may trail.
    leading: &'static str,
    trailing: &'static str,
    has_brackets: bool,
    has_dollar: bool,
    /// The runs of `0` and `9` between commas. One that starts with `0` must be filled.
    groups: Vec<String>,
    /// The digits after the point, if there is a point.
    places: Option<usize>,
}

pub(super) fn bind(mut call: Call, gives_null: bool) -> Result<BoundExpr> {
    let Some(text) = call.take_option(1)? else { return Ok(BoundExpr::null(&Decimal128(10, 0))) };
    let format = Format::parse(&text).ok_or_else(|| {
        Error::invalid(format!("the format '{text}' is malformed"))
            .with_hint("Write [S or MI] [$] digits [. digits] [PR, S or MI], as in 'S$9,999.99'.")
    })?;
    let scale = format.places.unwrap_or(0);
    let result = DataType::decimal((format.groups.concat().len() + scale) as i64, scale as i64)?;
    call.typed(&[Utf8View], result.to_arrow(), move |args| {
        let texts = args.text(0)?;
        args.map_nullable::<Decimal128Type>(|row| match format.read(texts.at(row)) {
            None if !gives_null => Err(Error::invalid(format!(
                "'{:.100}' is not a number of the form '{text}'",
                texts.at(row)
            ))),
            number => Ok(number),
        })
    })
}

impl Format {
    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_uppercase().replace('G', ",").replace('D', ".");
        let signs = [("S", "+-"), ("MI", "-")];
        let (rest, leading) = signs
            .iter()
            .find_map(|(token, signs)| Some((text.strip_prefix(token)?, *signs)))
            .unwrap_or((&text, ""));
        let (rest, trailing) = signs
            .iter()
            .find_map(|(token, signs)| Some((rest.strip_suffix(token)?, *signs)))
            .unwrap_or((rest, ""));
        let (rest, has_brackets) =
            rest.strip_suffix("PR").map_or((rest, false), |rest| (rest, true));
        let (rest, has_dollar) = rest.strip_prefix('$').map_or((rest, false), |rest| (rest, true));
        let (whole, fraction) =
            rest.split_once('.').map_or((rest, None), |(whole, fraction)| (whole, Some(fraction)));
        let groups = Vec::from_iter(whole.split(',').map(str::to_owned));
        let is_digits = |run: &str| run.chars().all(|c| c == '0' || c == '9');
        let is_valid = rest.contains(['0', '9'])
            && groups
                .iter()
                .all(|group| is_digits(group) && (whole.is_empty() || !group.is_empty()))
            && fraction.is_none_or(is_digits)
            && usize::from(!leading.is_empty())
                + usize::from(!trailing.is_empty())
                + usize::from(has_brackets)
                <= 1;
        is_valid.then(|| Self {
            leading,
            trailing,
            has_brackets,
            has_dollar,
            groups,
            places: fraction.map(str::len),
        })
    }

    /// The unscaled value. White space among the digits is ignored.
    fn read(&self, text: &str) -> Option<i128> {
        let bracketed = text
            .strip_prefix('<')
            .and_then(|rest| rest.strip_suffix('>'))
            .filter(|_| self.has_brackets);
        let unsigned = bracketed
            .or_else(|| text.strip_prefix(|c| self.leading.contains(c)))
            .or_else(|| text.strip_suffix(|c| self.trailing.contains(c)))
            .unwrap_or(text);
        let number = if self.has_dollar { unsigned.strip_prefix('$')? } else { unsigned };
        let number = number.replace(|c: char| c.is_ascii_whitespace(), "");
        let (whole, fraction) =
            number.split_once('.').filter(|_| self.places.is_some()).unwrap_or((&number, ""));
        let mut runs = whole.rsplit(',');
        let fits = self.groups.iter().rev().all(|group| match runs.next().unwrap_or("").len() {
            length if group.starts_with('0') => length == group.len(),
            length => length <= group.len(),
        });
        let (whole_digits, scale) = (whole.replace(',', ""), self.places.unwrap_or(0));
        let is_digits =
            whole_digits.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        (fits && runs.next().is_none() && is_digits && fraction.len() <= scale).then_some(())?;
        let magnitude = parse_decimal(&format!("{whole_digits}.{fraction}"), scale as u8)?;
        Some(if text.contains(['-', '<']) { -magnitude } else { magnitude })
    }
}
