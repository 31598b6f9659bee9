//! `format_string`, which follows Java's `Formatter`.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self as ArrowType, Float64, Int64, Utf8View};
use arrow::datatypes::{Float64Type, Int64Type};
use prodelta_core::{Error, Result};

use super::Call;
use super::format_number::grouped;
use crate::BoundExpr;
use crate::cast::to_java_text;
use crate::eval::Args;
use crate::types::{is_datetime, type_name};

/// The largest width or precision. Rust's formatting takes no more.
const MAX_WIDTH: usize = 10_000;

/// `%[argument$][flags][width][.precision]conversion`
struct Specifier {
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    conversion: char,
}

pub(super) fn bind(mut call: Call) -> Result<BoundExpr> {
    let Some(format) = call.take_option(0)? else { return Ok(BoundExpr::null(&Utf8View)) };
    // Each specifier with the text before it, and the text after the last.
    let (mut pieces, mut text) = (Vec::new(), String::new());
    let (mut rest, mut next_argument) = (format.as_str(), 0);
    while let Some((before, after)) = rest.split_once('%') {
        text.push_str(before);
        rest = after;
        if after.starts_with(['%', 'n']) {
            text.push(if after.starts_with('n') { '\n' } else { '%' });
            rest = &after[1..];
            continue;
        }
        let specifier = Specifier::read(&mut rest, &mut next_argument).ok_or_else(|| {
            Error::unsupported(format!("the format '{format}' is malformed or not supported"))
                .with_hint("Use %s, %d, %x, %o, %f, %e, %b, %n and %%.")
        })?;
        let value = call
            .args
            .get(specifier.argument)
            .ok_or_else(|| Error::invalid(format!("the format '{format}' needs more arguments")))?;
        specifier.check(value.data_type())?;
        pieces.push((std::mem::take(&mut text), specifier));
    }
    text.push_str(rest);
    Ok(BoundExpr::call(call.args, Utf8View, move |args| {
        let columns =
            pieces.iter().map(|(_, specifier)| specifier.prepare(args.array(specifier.argument)?));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        args.first(0).map_text(|row, out| {
            for ((before, specifier), column) in pieces.iter().zip(&columns) {
                let bits = args
                    .value(specifier.argument)?
                    .array()
                    .data_type()
                    .primitive_width()
                    .unwrap_or(8)
                    * 8;
                out.extend([before.as_str(), &specifier.apply(column, row, bits)]);
                Args::check_text_size(out.len())?;
            }
            out.push_str(&text);
            Ok(())
        })
    }))
}

impl Specifier {
    fn read(rest: &mut &str, next_argument: &mut usize) -> Option<Self> {
        let (options, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_alphabetic())?);
        let conversion = tail.chars().next()?;
        *rest = &tail[1..];
        let number = |digits: &str| {
            digits.parse::<usize>().ok().filter(|n| *n <= MAX_WIDTH && !digits.starts_with('+'))
        };
        let (argument, options) = match options.split_once('$') {
            Some((position, options)) => (number(position)?.checked_sub(1)?, options),
            None => (std::mem::replace(next_argument, *next_argument + 1), options),
        };
        let (options, precision) = match options.split_once('.') {
            Some((options, precision)) => (options, Some(number(precision)?)),
            None => (options, None),
        };
        let (allowed, takes_precision) = match conversion {
            's' | 'S' | 'b' | 'B' => ("-", true),
            'd' => ("-0+ ,", false),
            'x' | 'X' | 'o' => ("-0", false),
            'f' => ("-0+ ,", true),
            'e' | 'E' => ("-0+ ", true),
            _ => return None,
        };
        let (flags, width) =
            options.split_at(options.find(|c| !allowed.contains(c)).unwrap_or(options.len()));
        let width =
            if width.is_empty() { 0 } else { number(width).filter(|_| !width.starts_with('0'))? };
        let among = |set: &str| flags.chars().filter(|flag| set.contains(*flag)).count();
        let is_valid = among("-0") <= usize::from(width > 0)
            && among("+ ") <= 1
            && among(",") <= 1
            && (takes_precision || precision.is_none());
        is_valid.then(|| Self { argument, flags: flags.to_owned(), width, precision, conversion })
    }

    fn check(&self, data_type: &ArrowType) -> Result<()> {
        let fits = match self.conversion {
            _ if data_type.is_null() => true,
            'd' | 'x' | 'X' | 'o' => data_type.is_integer() || is_datetime(data_type),
            'f' | 'e' | 'E' => data_type.is_floating(),
            _ => !data_type.is_nested() && *data_type != ArrowType::BinaryView,
        };
        if fits {
            return Ok(());
        }
        Err(Error::invalid(format!("%{} cannot format {}", self.conversion, type_name(data_type))))
    }

    /// Spark hands dates and timestamps to Java as the numbers that it stores.
    fn prepare(&self, values: ArrayRef) -> Result<ArrayRef> {
        let values = if is_datetime(values.data_type()) { cast(&values, &Int64)? } else { values };
        Ok(match self.conversion {
            's' | 'S' => to_java_text(&values)?,
            'b' | 'B' if !values.data_type().is_null() => values,
            'f' | 'e' | 'E' => cast(&values, &Float64)?,
            _ => cast(&values, &Int64)?,
        })
    }

    /// `bits` is the width of an integer's own type.
    fn apply(&self, values: &dyn Array, row: usize, bits: usize) -> String {
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let integer = || values.as_primitive::<Int64Type>().value(row);
        let unsigned = || integer().cast_unsigned() & (u64::MAX >> (64 - bits));
        let text: String = match self.conversion.to_ascii_lowercase() {
            'b' => cut(&(values.is_valid(row)
                && values.as_boolean_opt().is_none_or(|flags| flags.value(row)))
            .to_string()),
            _ if values.is_null(row) => cut("null"),
            's' => cut(values.as_string_view().value(row)),
            'd' => self.number(integer() < 0, &integer().unsigned_abs().to_string()),
            'x' => self.number(false, &format!("{:x}", unsigned())),
            'o' => self.number(false, &format!("{:o}", unsigned())),
            _ => self.double(values.as_primitive::<Float64Type>().value(row)),
        };
        let text = if self.conversion.is_ascii_uppercase() { text.to_uppercase() } else { text };
        let blanks = " ".repeat(self.width.saturating_sub(text.encode_utf16().count()));
        if self.flags.contains('-') { text + &blanks } else { blanks + &text }
    }

    fn sign(&self, is_negative: bool) -> &str {
        if is_negative { "-" } else { self.flags.matches(['+', ' ']).next().unwrap_or("") }
    }

    fn number(&self, is_negative: bool, digits: &str) -> String {
        let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
        let digits = grouped(whole, if self.flags.contains(',') { 3 } else { 0 }) + fraction;
        let sign = self.sign(is_negative);
        let width =
            if self.flags.contains('0') { self.width.saturating_sub(sign.len()) } else { 0 };
        format!("{sign}{digits:0>width$}")
    }

    fn double(&self, x: f64) -> String {
        let places = self.precision.unwrap_or(6);
        if !x.is_finite() {
            return if x.is_nan() {
                "NaN".to_owned()
            } else {
                format!("{}Infinity", self.sign(x < 0.0))
            };
        }
        if self.conversion == 'f' {
            return self.number(x.is_sign_negative(), &round_half_up(&x.abs().to_string(), places));
        }
        let scientific = format!("{:e}", x.abs());
        let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
        let (mut mantissa, mut exponent) =
            (round_half_up(mantissa, places), exponent.parse().unwrap_or(0));
        if mantissa.starts_with("10") {
            (mantissa, exponent) = (round_half_up("1", places), exponent + 1);
        }
        self.number(x.is_sign_negative(), &format!("{mantissa}e{exponent:+03}"))
    }
}

/// Java rounds the digits that a double prints with, and not its binary value.
fn round_half_up(number: &str, places: usize) -> String {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = format!("{whole}{fraction:0<places$.places$}");
    if fraction.as_bytes().get(places).is_some_and(|next| *next >= b'5') {
        let nines = digits.len() - digits.trim_end_matches('9').len();
        digits.truncate(digits.len() - nines);
        let raised = digits.pop().map_or('1', |last| char::from(last as u8 + 1));
        digits.push(raised);
        digits.push_str(&"0".repeat(nines));
    }
    if places > 0 {
        digits.insert(digits.len() - places, '.');
    }
    digits
}
