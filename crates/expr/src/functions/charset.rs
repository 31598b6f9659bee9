//! Text in the character sets that Spark has.

use arrow::datatypes::DataType::{BinaryView, Utf8View};
use prodelta_core::{Error, Result};

use super::{Call, Function, MANY, general};
use crate::BoundExpr;
use crate::bind::argument;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["encode"], 2..=2, |mut call| match call.take_option(1)? {
        Some(name) => Charset::named(&name)?.encoded(call.arg(0)),
        None => Ok(BoundExpr::null(&BinaryView)),
    }),
    Function(&["decode"], 2..=MANY, |mut call| {
        if call.args.len() > 2 {
            return general::switch(call);
        }
        match call.take_option(1)? {
            Some(name) => Charset::named(&name)?.decoded(call.arg(0)),
            None => Ok(BoundExpr::null(&Utf8View)),
        }
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    Ascii,
    Latin1,
    Utf8,
    /// Big-endian, unless a byte order mark says otherwise.
    Utf16,
    Utf16Be,
    Utf16Le,
    Utf32,
}

const NAMES: [(&str, Charset); 7] = [
    ("US-ASCII", Charset::Ascii),
    ("ISO-8859-1", Charset::Latin1),
    ("UTF-8", Charset::Utf8),
    ("UTF-16", Charset::Utf16),
    ("UTF-16BE", Charset::Utf16Be),
    ("UTF-16LE", Charset::Utf16Le),
    ("UTF-32", Charset::Utf32),
];

impl Call {
    /// Binds a function on strings that works by bytes if the arguments at `indexes` are all bytes.
    /// ISO 8859-1 has one character for each byte, so one kernel serves both.
    pub(super) fn on_bytes_too(
        mut self,
        indexes: &[usize],
        bind: impl FnOnce(Self) -> Result<BoundExpr>,
    ) -> Result<BoundExpr> {
        if indexes.iter().any(|index| *self.type_of(*index) != BinaryView) {
            return bind(self);
        }
        for index in indexes {
            self.args[*index] = Charset::Latin1.decoded(self.arg(*index))?;
        }
        match bind(self)? {
            text if *text.data_type() == Utf8View => Charset::Latin1.encoded(text),
            other => Ok(other),
        }
    }
}

impl Charset {
    fn named(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, charset)| *charset).ok_or_else(|| {
            Error::invalid(format!("there is no character set '{name}'"))
                .with_hint(format!("Use one of {}.", NAMES.map(|(name, _)| name).join(", ")))
        })
    }

    fn name(self) -> &'static str {
        NAMES.iter().find(|(_, charset)| *charset == self).map_or("", |(name, _)| name)
    }

    fn encoded(self, text: BoundExpr) -> Result<BoundExpr> {
        Ok(BoundExpr::call(vec![argument(text, &Utf8View)?], BinaryView, move |args| {
            let texts = args.text(0)?;
            args.map_bytes(|row| {
                let lacking = || {
                    Error::invalid(format!(
                        "{} lacks a character of '{:.100}'",
                        self.name(),
                        texts.at(row)
                    ))
                };
                self.encode(texts.at(row)).map(Some).ok_or_else(lacking)
            })
        }))
    }

    fn decoded(self, bytes: BoundExpr) -> Result<BoundExpr> {
        Ok(BoundExpr::call(vec![argument(bytes, &BinaryView)?], Utf8View, move |args| {
            let bytes = args.bytes(0)?;
            let malformed = || Error::invalid(format!("a value is not valid {}", self.name()));
            args.map_nullable_text(|row| self.decode(bytes.at(row)).map(Some).ok_or_else(malformed))
        }))
    }

    fn encode(self, text: &str) -> Option<Vec<u8>> {
        Some(match self {
            Self::Ascii => text.is_ascii().then(|| text.into())?,
            Self::Latin1 => text.chars().map(|c| u8::try_from(c).ok()).collect::<Option<_>>()?,
            Self::Utf8 => text.into(),
            Self::Utf16 if !text.is_empty() => Self::Utf16Be.encode(&format!("\u{feff}{text}"))?,
            Self::Utf16 | Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf32 => text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
        })
    }

    fn decode(self, bytes: &[u8]) -> Option<String> {
        let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
            (units, []) => {
                char::decode_utf16(units.iter().copied().map(unit)).map(|c| c.ok()).collect()
            }
            _ => None,
        };
        let utf32 = |bytes: &[u8], unit: fn([u8; 4]) -> u32| match bytes.as_chunks() {
            (units, []) => units.iter().copied().map(unit).map(char::from_u32).collect(),
            _ => None,
        };
        match (self, bytes) {
            (Self::Ascii, _) if !bytes.is_ascii() => None,
            (Self::Ascii | Self::Latin1, _) => {
                Some(bytes.iter().copied().map(char::from).collect())
            }
            (Self::Utf8, _) => String::from_utf8(bytes.to_vec()).ok(),
            (Self::Utf16, [0xff, 0xfe, rest @ ..]) | (Self::Utf16Le, rest) => {
                utf16(rest, u16::from_le_bytes)
            }
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) | (Self::Utf16 | Self::Utf16Be, rest) => {
                utf16(rest, u16::from_be_bytes)
            }
            (Self::Utf32, [0xff, 0xfe, 0, 0, rest @ ..]) => utf32(rest, u32::from_le_bytes),
            (Self::Utf32, [0, 0, 0xfe, 0xff, rest @ ..] | rest) => utf32(rest, u32::from_be_bytes),
        }
    }
}
