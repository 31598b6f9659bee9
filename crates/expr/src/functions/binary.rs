//! Bytes and numbers written in other bases.

use arrow::datatypes::DataType::{BinaryView, Int32, Int64, Utf8View};
use arrow::datatypes::{Int32Type, Int64Type};
use base64::Engine;
use base64::alphabet::STANDARD as ALPHABET;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use prodelta_core::{Error, Result};

use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::argument;
use crate::eval::overflow;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["hex"], 1..=1, hex),
    Function(&["unhex"], 1..=1, |call| decode(call, |text| Ok(from_hex(text)))),
    Function(&["base64"], 1..=1, |call| encode(call, to_base64)),
    Function(&["unbase64"], 1..=1, |call| {
        decode(call, |text| from_base64(text).map(Some).ok_or_else(|| malformed(text, "base64")))
    }),
    Function(&["to_binary"], 1..=2, |call| to_binary(call, false)),
    Function(&["try_to_binary"], 1..=2, |call| to_binary(call, true)),
    Function(&["bin"], 1..=1, |call| digits_of(call, 2)),
    Function(&["conv"], 3..=3, convert_base),
];

pub(super) const LOWER_DIGITS: &[u8] = b"0123456789abcdef";
const UPPER_DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// The bytes in one line of MIME's base64.
const BYTES_PER_LINE: usize = 57;

/// Like Java, this ignores the unused bits of the last character.
const UNPADDED: GeneralPurpose = GeneralPurpose::new(
    &ALPHABET,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone),
);

impl Call {
    /// Makes bytes of a first argument of any simple type, by way of its text.
    pub(super) fn with_bytes(mut self) -> Result<Self> {
        if *self.type_of(0) != BinaryView {
            self.args[0] = argument(argument(self.arg(0), &Utf8View)?, &BinaryView)?;
        }
        Ok(self)
    }
}

pub(super) fn to_hex(bytes: &[u8], digits: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .map(|nibble| char::from(digits[usize::from(nibble)]))
        .collect()
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let byte = |pair: &[u8]| {
        pair.iter().try_fold(0, |high, low| Some(high << 4 | char::from(*low).to_digit(16)? as u8))
    };
    text.as_bytes().rchunks(2).rev().map(byte).collect()
}

fn to_base64(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.chunks(BYTES_PER_LINE).map(|line| STANDARD.encode(line))).join("\r\n")
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/')
}

/// MIME's base64: other characters are skipped, and padding is optional.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    let (data, padding) = text.split_at(text.find('=').unwrap_or(text.len()));
    let data = Vec::from_iter(data.bytes().filter(is_base64));
    let is_padded = data.len() % 4 == 3 || (data.len() % 4 == 2 && padding.starts_with("=="));
    let ends_well = padding.is_empty() || (is_padded && !padding.as_bytes().iter().any(is_base64));
    UNPADDED.decode(data).ok().filter(|_| ends_well)
}

/// Like [`from_base64`], but only white space is skipped, and padding must be exact.
fn from_strict_base64(text: &str) -> Option<Vec<u8>> {
    let kept = String::from_iter(text.chars().filter(|c| !c.is_ascii_whitespace()));
    let data = kept.trim_end_matches('=');
    let is_exact = data.len() == kept.len() || data.len().next_multiple_of(4) == kept.len();
    from_base64(text).filter(|_| is_exact && data.as_bytes().iter().all(is_base64))
}

fn malformed(text: &str, format: &str) -> Error {
    Error::invalid(format!("'{text:.100}' is not {format}"))
}

fn encode(call: Call, write: fn(&[u8]) -> String) -> Result<BoundExpr> {
    call.edit(&[BinaryView], move |args| {
        let bytes = args.bytes(0)?;
        args.map_nullable_text(|row| Ok(Some(write(bytes.at(row)))))
    })
}

fn decode(
    call: Call,
    read: impl Fn(&str) -> Result<Option<Vec<u8>>> + Send + Sync + 'static,
) -> Result<BoundExpr> {
    call.typed(&[Utf8View], BinaryView, move |args| {
        let texts = args.text(0)?;
        args.map_bytes(|row| read(texts.at(row)))
    })
}

fn hex(call: Call) -> Result<BoundExpr> {
    if call.type_of(0).is_numeric() {
        return digits_of(call, 16);
    }
    encode(call.with_bytes()?, |bytes| to_hex(bytes, UPPER_DIGITS))
}

fn to_binary(call: Call, gives_null: bool) -> Result<BoundExpr> {
    let mut call = call.or_default(1, "hex");
    let format = call.take_option(1)?.map(|format| format.to_lowercase());
    let Some(format) = format else { return Ok(BoundExpr::null(&BinaryView)) };
    let read: fn(&str) -> Option<Vec<u8>> = match format.as_str() {
        "hex" => from_hex,
        "base64" => from_strict_base64,
        "utf-8" | "utf8" => |text| Some(text.into()),
        _ if gives_null => |_| None,
        _ => {
            return Err(Error::invalid(format!("there is no format '{format}'"))
                .with_hint("Use 'hex', 'base64' or 'utf-8'."));
        }
    };
    decode(call, move |text| match read(text) {
        None if !gives_null => Err(malformed(text, &format)),
        bytes => Ok(bytes),
    })
}

fn in_base(number: u64, base: u32) -> String {
    let base = u64::from(base);
    let quotients =
        std::iter::successors(Some(number), |rest| Some(rest / base).filter(|rest| *rest > 0));
    let digits =
        Vec::from_iter(quotients.map(|rest| char::from(UPPER_DIGITS[(rest % base) as usize])));
    digits.into_iter().rev().collect()
}

/// The two's complement of a `bigint`.
fn digits_of(call: Call, base: u32) -> Result<BoundExpr> {
    call.edit(&[Int64], move |args| {
        let numbers = args.primitive::<Int64Type>(0)?;
        args.map_nullable_text(|row| Ok(Some(in_base(numbers.at(row).cast_unsigned(), base))))
    })
}

/// The number ends at the first character that is no digit. It has 64 bits, and a sign only if
/// the new base is negative.
fn convert_base(call: Call) -> Result<BoundExpr> {
    call.edit(&[Utf8View, Int32], |args| {
        let (texts, old, new) =
            (args.text(0)?, args.primitive::<Int32Type>(1)?, args.primitive::<Int32Type>(2)?);
        args.map_nullable_text(|row| {
            let (text, from, to) =
                (texts.at(row).trim_matches(' '), old.at(row).cast_unsigned(), new.at(row));
            if text.is_empty()
                || ![from, to.unsigned_abs()].iter().all(|base| (2..=36).contains(base))
            {
                return Ok(None);
            }
            let (has_minus, digits) =
                text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
            let number = (digits.chars().map_while(|c| c.to_digit(from)))
                .try_fold(0_u64, |number, digit| {
                    number.checked_mul(from.into())?.checked_add(digit.into())
                });
            let number = number.ok_or_else(|| overflow(&Int64))?.cast_signed();
            let (sign, magnitude) = match (to < 0, has_minus) {
                (true, _) => {
                    (if has_minus || number < 0 { "-" } else { "" }, number.unsigned_abs())
                }
                (false, true) if number < 0 => ("", u64::MAX),
                (false, true) => ("", (-number).cast_unsigned()),
                (false, false) => ("", number.cast_unsigned()),
            };
            Ok(Some(sign.to_owned() + &in_base(magnitude, to.unsigned_abs())))
        })
    })
}
