//! The schemas and options of the JSON and CSV functions, and what those functions share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::DataType::{self as ArrowType, Date32, Utf8View};
use arrow::datatypes::TimestampMicrosecondType;
use prodelta_core::schema::{DataType, map_of, utc_timestamp};
use prodelta_core::{Error, ErrorKind, Result};

use super::Call;
use super::date_pattern::Pattern;
use crate::calendar::day_of;
use crate::cast::{CastMode, cast, parse_date, parse_decimal, parse_timestamp, trim};
use crate::cell::Cell;
use crate::types::{Digits, check_nesting, digits, struct_fields};
use crate::{parse_schema, parse_type};

/// The options for a date, a timestamp and one without a zone, with the patterns that Spark writes
/// by default.
const FORMATS: [(&str, &str); 3] = [
    ("dateFormat", "yyyy-MM-dd"),
    ("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX"),
    ("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSS"),
];

/// The field that gets the text of a malformed record.
const CORRUPT_RECORD: &str = "_corrupt_record";

fn format_index(data_type: &ArrowType) -> usize {
    match data_type {
        Date32 => 0,
        ArrowType::Timestamp(_, Some(_)) => 1,
        _ => 2,
    }
}

/// The options that have not been taken yet.
pub(super) struct Options(Vec<(String, String)>);

impl Options {
    /// Removes the map of options, if the call has one at `index`.
    pub(super) fn of(call: &mut Call, index: usize) -> Result<Self> {
        if call.args.len() <= index {
            return Ok(Self(Vec::new()));
        }
        let map = call.args.remove(index);
        let is_text = *map.data_type() == map_of(Utf8View, Utf8View);
        let map = map.as_constant().filter(|map| is_text && map.is_valid(0));
        let entries = map
            .ok_or_else(|| {
                Error::invalid("the options must be a constant such as map('mode', 'FAILFAST')")
            })?
            .as_map()
            .value(0);
        let texts = |index| {
            entries
                .column(index)
                .as_string_view()
                .iter()
                .map(|text| text.unwrap_or_default().to_owned())
        };
        Ok(Self(texts(0).zip(texts(1)).collect()))
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        let at = self.0.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(self.0.remove(at).1)
    }

    /// Whether an option is `other` rather than its default.
    pub(super) fn choose(&mut self, name: &str, default: &str, other: &str) -> Result<bool> {
        match self.take(name) {
            Some(value) if value.eq_ignore_ascii_case(other) => Ok(true),
            Some(value) if !value.eq_ignore_ascii_case(default) => {
                Err(Error::invalid(format!("the option '{name}' must be '{default}' or '{other}'")))
            }
            _ => Ok(false),
        }
    }

    /// Refuses any option that is left.
    pub(super) fn finish(self) -> Result<()> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            Err(Error::unsupported(format!("the option '{name}' is not supported")))
        })
    }
}

/// Prints dates and timestamps.
pub(super) struct TimeWriter(Vec<Pattern>);

impl TimeWriter {
    pub(super) fn new(options: &mut Options) -> Result<Self> {
        let patterns = FORMATS
            .iter()
            .map(|(name, default)| Pattern::new(options.take(name).as_deref().unwrap_or(default)));
        patterns.collect::<Result<_>>().map(Self)
    }

    pub(super) fn write(&self, values: &ArrayRef) -> Result<ArrayRef> {
        let (pattern, times) = (
            &self.0[format_index(values.data_type())],
            cast(values, &utc_timestamp(), CastMode::Strict)?,
        );
        let text = |micros| {
            let mut text = String::new();
            pattern.write(&mut text, micros);
            text
        };
        Ok(Arc::new(StringViewArray::from_iter(
            times.as_primitive::<TimestampMicrosecondType>().iter().map(|time| time.map(text)),
        )))
    }
}

/// Reads records of one type.
pub(super) struct RecordReader {
    pub(super) result: ArrowType,
    patterns: Vec<Option<Pattern>>,
    fails_fast: bool,
}

impl RecordReader {
    /// Removes the schema from `call`.
    pub(super) fn new(call: &mut Call, mut options: Options) -> Result<Self> {
        let text = call.option(1)?;
        let declared = match serde_json::from_str(text) {
            Ok(json) => {
                DataType::from_json(&json).map_err(|error| error.with_kind(ErrorKind::Invalid))?
            }
            Err(_) => parse_type(text).or_else(|_| parse_schema(text).map(DataType::Struct))?,
        };
        let result = declared.to_arrow();
        check_nesting(&result)?;
        call.args.remove(1);
        let patterns = FORMATS.iter().map(|(name, _)| {
            options.take(name).map(|text| Pattern::for_parsing(&text)).transpose()
        });
        let patterns = patterns.collect::<Result<_>>()?;
        let fails_fast = options.choose("mode", "PERMISSIVE", "FAILFAST")?;
        options.finish()?;
        match struct_fields(&result).and_then(|fields| fields.find(CORRUPT_RECORD)) {
            Some(_) => {
                Err(Error::unsupported(format!("the field `{CORRUPT_RECORD}` is not supported")))
            }
            None => Ok(Self { result, patterns, fails_fast }),
        }
    }

    /// Raises the error for a malformed record, if the mode asks for one.
    pub(super) fn malformed(&self, record: &str) -> Result<()> {
        match self.fails_fast {
            true => Err(Error::invalid(format!(
                "the record '{record:.100}' is malformed, or does not fit the schema"
            ))),
            false => Ok(()),
        }
    }

    pub(super) fn has_pattern(&self, to: &ArrowType) -> bool {
        self.patterns[format_index(to)].is_some()
    }

    pub(super) fn time(&self, text: &str, to: &ArrowType) -> Option<Cell> {
        let has_zone = !matches!(to, ArrowType::Timestamp(_, None));
        let number: i64 = match (&self.patterns[format_index(to)], to) {
            (Some(pattern), Date32) => day_of(pattern.parse(text, has_zone).ok()?).into(),
            (Some(pattern), _) => pattern.parse(text, has_zone).ok()?,
            (None, Date32) => parse_date(trim(text))?.into(),
            (None, _) => {
                let (local, offset) = parse_timestamp(trim(text))
                    .filter(|(_, offset)| has_zone || offset.is_none())?;
                (local - i128::from(offset.unwrap_or(0))).try_into().ok()?
            }
        };
        Some(Cell::Whole(number.into()))
    }
}

/// A decimal, in which commas are ignored.
pub(super) fn read_decimal(text: &str, to: &ArrowType) -> Option<Cell> {
    let Digits { precision, scale } = Digits::of(to)?;
    parse_decimal(&text.replace(',', ""), scale)
        .filter(|n| digits(*n) <= precision)
        .map(Cell::Whole)
}
