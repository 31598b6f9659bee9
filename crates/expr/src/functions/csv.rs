//! Functions on one line of CSV, in which a backslash escapes a quote.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType::{self as ArrowType, BinaryView, Float32, Float64, Utf8View};
use prodelta_core::{Error, Result};

use super::call::expected;
use super::options::{Options, RecordReader, TimeWriter, read_decimal};
use super::{Call, Function};
use crate::BoundExpr;
use crate::cast::{parse_date, parse_float, parse_timestamp, to_java_text, trim};
use crate::cell::Cell;
use crate::eval::{Args, field_of};
use crate::types::{MAX_PRECISION, is_datetime, struct_fields, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["from_csv"], 2..=3, from_csv),
    Function(&["to_csv"], 1..=2, to_csv),
    Function(&["schema_of_csv"], 1..=2, schema_of_csv),
];

fn separator(options: &mut Options) -> Result<char> {
    let text =
        options.take("sep").or_else(|| options.take("delimiter")).unwrap_or_else(|| ",".to_owned());
    let separator = if text == r"\t" { Some('\t') } else { text.parse().ok() };
    separator
        .filter(|c| !"\"\\\n\r".contains(*c))
        .ok_or_else(|| Error::unsupported(format!("the separator '{text}' is not supported")))
}

/// The types of the fields of a struct, which must be simple.
fn field_types(record: &ArrowType) -> Result<Vec<ArrowType>> {
    let fields = struct_fields(record).ok_or_else(|| expected("a struct", record))?;
    let types = fields.iter().map(|field| match field.data_type() {
        other if other.is_nested() || *other == BinaryView => Err(Error::unsupported(format!(
            "a field of type {} is not supported",
            type_name(other)
        ))),
        simple => Ok(simple.clone()),
    });
    types.collect()
}

/// Spark's parser recovers from a stray quote in ways of its own, so such a line is refused.
fn split(line: &str, separator: char) -> Result<Vec<String>> {
    let refusal = || {
        Error::unsupported(format!(
            "CSV with a stray quote or several lines is not supported: '{line:.100}'"
        ))
    };
    let (mut values, mut chars) = (Vec::new(), line.chars().peekable());
    loop {
        let mut value = String::new();
        if chars.next_if_eq(&'"').is_some() {
            loop {
                match chars.next().ok_or_else(refusal)? {
                    '"' => break,
                    '\\' => value.push(chars.next_if(|c| matches!(c, '"' | '\\')).unwrap_or('\\')),
                    c => value.push(c),
                }
            }
        } else {
            value.extend(std::iter::from_fn(|| {
                chars.next_if(|c| ![separator, '\n', '\r'].contains(c))
            }));
        }
        values.push(value);
        match chars.next() {
            None => return Ok(values),
            Some(c) if c == separator => {}
            Some(_) => return Err(refusal()),
        }
    }
}

fn from_csv(mut call: Call) -> Result<BoundExpr> {
    let mut options = Options::of(&mut call, 2)?;
    let separator = separator(&mut options)?;
    let reader = RecordReader::new(&mut call, options)?;
    let types = field_types(&reader.result)?;
    call.typed(&[Utf8View], reader.result.clone(), move |args| {
        let record = |line: &str| {
            let values = split(line, separator)?;
            let cells = Vec::from_iter(
                values.iter().zip(&types).map(|(value, to)| convert(&reader, value, to)),
            );
            if values.len() != types.len() || cells.iter().any(Option::is_none) {
                reader.malformed(line)?;
            }
            Ok(Cell::Parts(cells.into_iter().map(Option::unwrap_or_default).collect()))
        };
        args.map_cells(record)
    })
}

/// Java's numbers, and Spark's `Inf`. Rust would take `inf` and `nan` in any case.
fn float<F: std::str::FromStr>(text: &str) -> Option<F> {
    let is_named = matches!(text, "Inf" | "-Inf")
        || matches!(trim(text).trim_start_matches(['+', '-']), "NaN" | "Infinity");
    parse_float(trim(text)).filter(|_| is_named || text.contains(|c: char| c.is_ascii_digit()))
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

fn convert(reader: &RecordReader, text: &str, to: &ArrowType) -> Option<Cell> {
    match to {
        _ if text.is_empty() => Some(Cell::Null),
        Utf8View => Some(Cell::Text(text.to_owned())),
        ArrowType::Boolean => boolean(text).map(Cell::Boolean),
        Float32 => float::<f32>(text).map(|x| Cell::Real(x.into())),
        Float64 => float(text).map(Cell::Real),
        ArrowType::Decimal128(..) => read_decimal(text, to),
        _ if is_datetime(to) => reader.time(text, to),
        _ => {
            let limit = 1_i128 << (8 * to.primitive_width()? - 1);
            text.parse().ok().filter(|n| (-limit..limit).contains(n)).map(Cell::Whole)
        }
    }
}

fn to_csv(mut call: Call) -> Result<BoundExpr> {
    let mut options = Options::of(&mut call, 1)?;
    let (separator, times) = (separator(&mut options)?, TimeWriter::new(&mut options)?);
    options.finish()?;
    let count = field_types(call.type_of(0))?.len();
    Ok(BoundExpr::call(call.args, Utf8View, move |args| {
        let records = args.array(0)?;
        let columns = (0..count).map(|index| match field_of(records.as_struct(), index)? {
            field if is_datetime(field.data_type()) => times.write(&field),
            field => to_java_text(&field),
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;
        args.map_nullable_text(|row| {
            let mut out = String::new();
            for (index, texts) in columns.iter().enumerate() {
                out.extend((index > 0).then_some(separator));
                if texts.is_valid(row) {
                    write_value(&mut out, texts.as_string_view().value(row), separator);
                }
                Args::check_text_size(out.len())?;
            }
            // Spark gives null for a line with nothing on it.
            Ok(Some(out).filter(|line| !line.is_empty()))
        })
    }))
}

/// Spark trims each value, and quotes a first one that would read as a comment.
fn write_value(out: &mut String, text: &str, separator: char) {
    let text = text.trim_matches(|c| c <= ' ');
    if text.is_empty()
        || text.contains([separator, '"', '\n', '\r'])
        || (out.is_empty() && text.starts_with('#'))
    {
        out.extend(["\"", &text.replace('\\', r"\\").replace('"', "\\\""), "\""]);
    } else {
        out.push_str(text);
    }
}

fn schema_of_csv(mut call: Call) -> Result<BoundExpr> {
    let mut options = Options::of(&mut call, 1)?;
    let values = split(call.option(0)?, separator(&mut options)?)?;
    options.finish()?;
    let fields = Vec::from_iter(
        values.iter().enumerate().map(|(index, value)| format!("_c{index}: {}", infer(value))),
    );
    Ok(BoundExpr::literal(format!("STRUCT<{}>", fields.join(", "))))
}

fn infer(text: &str) -> String {
    let digits = text.trim_start_matches(['+', '-']).trim_start_matches('0').len();
    let name = match text.parse::<i128>() {
        Ok(n) if i32::try_from(n).is_ok() => "INT",
        Ok(n) if i64::try_from(n).is_ok() => "BIGINT",
        Ok(_) if digits <= MAX_PRECISION.into() => return format!("DECIMAL({digits},0)"),
        _ if float::<f64>(text).is_some() => "DOUBLE",
        _ if text.len() == "yyyy-MM-dd".len()
            && !text.contains([' ', 'T'])
            && parse_date(text).is_some() =>
        {
            "DATE"
        }
        _ if parse_timestamp(trim(text)).is_some() => "TIMESTAMP",
        _ if text.contains(':') && parse_timestamp(&format!("1970-01-01 {text}")).is_some() => {
            "TIMESTAMP"
        }
        _ if boolean(text).is_some() => "BOOLEAN",
        _ => "STRING",
    };
    name.to_owned()
}
