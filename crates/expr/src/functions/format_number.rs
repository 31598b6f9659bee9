//! `format_number`, which follows Java's `DecimalFormat`.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType::{Decimal128, Float64, Int32, Utf8View};
use arrow::datatypes::{Decimal128Type, Float64Type, Int32Type};
use prodelta_core::{Error, Result};

use super::Call;
use super::call::expected;
use super::maths::Tie;
use crate::BoundExpr;
use crate::cast::write_decimal;
use crate::eval::power_of_ten;
use crate::types::Digits;

/// The most places that Java prints of a double.
const MAX_PLACES: usize = 340;

#[derive(Clone, Default)]
struct Format {
    prefix: String,
    suffix: String,
    /// The digits between commas, or 0 for no commas.
    group: usize,
    least_whole: usize,
    least_places: usize,
    most_places: usize,
}

pub(super) fn bind(mut call: Call) -> Result<BoundExpr> {
    let number = match Digits::of(call.type_of(0)) {
        Some(digits) => digits.to_arrow(),
        None if call.type_of(0).is_floating() || call.type_of(0).is_null() => Float64,
        None => return Err(expected("a number", call.type_of(0))),
    };
    if *call.type_of(1) == Utf8View {
        let Some(pattern) = call.take_option(1)? else { return Ok(BoundExpr::null(&Utf8View)) };
        let format = Format::parse(&pattern).ok_or_else(|| {
            Error::unsupported(format!("the pattern '{pattern}' is not supported"))
                .with_hint("Use # 0 , and . as in '#,##0.00'.")
        })?;
        return call.edit(&[number], move |args| {
            let numbers = args.array(0)?;
            args.map_nullable_text(|row| Ok(Some(format.apply(&numbers, row))))
        });
    }
    call.require(1, &Int32)?;
    call.edit(&[number, Int32], |args| {
        let (numbers, places) = (args.array(0)?, args.primitive::<Int32Type>(1)?);
        args.map_nullable_text(|row| match usize::try_from(places.at(row)) {
            Ok(places @ ..=MAX_PLACES) => {
                Ok(Some(Format::with_places(places).apply(&numbers, row)))
            }
            Ok(_) => Err(Error::unsupported(format!(
                "format_number(): more than {MAX_PLACES} places are not supported"
            ))),
            Err(_) => Ok(None),
        })
    })
}

/// Puts a comma before every `size` digits from the end.
pub(super) fn grouped(digits: &str, size: usize) -> String {
    let mut out = String::new();
    for (at, digit) in digits.char_indices() {
        if at > 0 && (digits.len() - at).is_multiple_of(size) {
            out.push(',');
        }
        out.push(digit);
    }
    out
}

impl Format {
    fn with_places(places: usize) -> Self {
        Self {
            group: 3,
            least_whole: 1,
            least_places: places,
            most_places: places,
            ..Self::default()
        }
    }

    fn parse(pattern: &str) -> Option<Self> {
        if pattern.is_empty() {
            return Some(Self::with_places(0));
        }
        let is_affix = |c: char| !"#0,.".contains(c);
        let prefix = &pattern[..pattern.len() - pattern.trim_start_matches(is_affix).len()];
        let number = pattern.trim_matches(is_affix);
        let suffix = &pattern[prefix.len() + number.len()..];
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = whole.replace(',', "");
        let is_plain = !pattern.contains(['%', '‰', '¤', ';', '\'', 'E', '-'])
            && !digits.is_empty()
            && !whole.ends_with(',')
            && !number.ends_with('.')
            && digits.trim_start_matches('#').bytes().all(|byte| byte == b'0')
            && fraction.trim_start_matches('0').bytes().all(|byte| byte == b'#')
            && number.len() <= MAX_PLACES;
        is_plain.then(|| Self {
            prefix: prefix.to_owned(),
            suffix: suffix.to_owned(),
            group: whole.rsplit_once(',').map_or(0, |(_, last)| last.len()),
            // Java reads `#.#` as `0.#`.
            least_whole: if number.contains('0') {
                digits.matches('0').count()
            } else {
                usize::from(!fraction.is_empty())
            },
            least_places: fraction.matches('0').count(),
            most_places: fraction.len(),
        })
    }

    fn apply(&self, numbers: &dyn Array, row: usize) -> String {
        let (is_negative, digits) = if let Decimal128(_, scale) = numbers.data_type() {
            let (unscaled, scale) =
                (numbers.as_primitive::<Decimal128Type>().value(row), scale.cast_unsigned());
            let kept = usize::from(scale).min(self.most_places) as u8;
            let rounded =
                Tie::ToEven.divide(unscaled.abs(), power_of_ten(scale - kept).unwrap_or(1));
            let mut text = String::new();
            write_decimal(&mut text, rounded, kept);
            (unscaled < 0, self.lay_out(&text))
        } else {
            let x = numbers.as_primitive::<Float64Type>().value(row);
            let shortest = x.abs().to_string();
            let is_short = shortest
                .split_once('.')
                .is_none_or(|(_, fraction)| fraction.len() <= self.most_places);
            (
                x.is_sign_negative(),
                match x {
                    _ if x.is_nan() => return shortest,
                    _ if x.is_infinite() => "∞".to_owned(),
                    _ if is_short => self.lay_out(&shortest),
                    _ => self.lay_out(&format!("{:.*}", self.most_places, x.abs())),
                },
            )
        };
        format!("{}{}{digits}{}", if is_negative { "-" } else { "" }, self.prefix, self.suffix)
    }

    fn lay_out(&self, rounded: &str) -> String {
        let (whole, fraction) = rounded.split_once('.').unwrap_or((rounded, ""));
        let whole = grouped(
            &format!("{:0>1$}", whole.trim_start_matches('0'), self.least_whole),
            self.group,
        );
        match format!("{:0<1$}", fraction.trim_end_matches('0'), self.least_places) {
            fraction if !fraction.is_empty() => format!("{whole}.{fraction}"),
            _ if whole.is_empty() => "0".to_owned(),
            _ => whole,
        }
    }
}
