//! Variants as JSON, in Spark's form.

use arrow::datatypes::DataType as ArrowType;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parquet::variant::Variant;
use prodelta_core::Result;

use super::cast::scalar;
use super::entries;
use crate::cast::{write_date, write_decimal, write_timestamp};
use crate::cell::Cell;
use crate::eval::Args;
use crate::json::{Surrogates, write_double, write_string};

pub(crate) fn to_json(value: &Variant) -> Result<String> {
    let mut out = String::new();
    write(&mut out, value).map(|()| out)
}

fn write(out: &mut String, value: &Variant) -> Result<()> {
    if let Some((data_type, cell)) = scalar(value)? {
        write_scalar(out, &data_type, cell);
    } else if let Some(list) = value.as_list() {
        out.push('[');
        for (index, item) in list.iter().enumerate() {
            out.extend((index > 0).then_some(','));
            write(out, &item)?;
        }
        out.push(']');
    } else if let Some(object) = value.as_object() {
        out.push('{');
        for (index, (key, item)) in entries(object).into_iter().enumerate() {
            out.extend((index > 0).then_some(','));
            write_string(out, key, Surrogates::Kept);
            out.push(':');
            write(out, &item)?;
        }
        out.push('}');
    }
    Args::check_text_size(out.len())
}

fn write_scalar(out: &mut String, data_type: &ArrowType, cell: Cell) {
    match (data_type, cell) {
        (ArrowType::Decimal128(_, scale), Cell::Whole(n)) => {
            write_decimal(out, n, scale.cast_unsigned())
        }
        (ArrowType::Date32, Cell::Whole(days)) => {
            out.push('"');
            write_date(out, days as i32);
            out.push('"');
        }
        (ArrowType::Timestamp(_, zone), Cell::Whole(micros)) => {
            out.push('"');
            write_timestamp(out, micros as i64);
            out.push_str(if zone.is_some() { "+00:00\"" } else { "\"" });
        }
        (_, Cell::Whole(n)) => write_decimal(out, n, 0),
        (ArrowType::Float32, Cell::Real(x)) => write_double(out, x as f32),
        (_, Cell::Real(x)) => write_double(out, x),
        (_, Cell::Boolean(flag)) => out.push_str(if flag { "true" } else { "false" }),
        (_, Cell::Text(text)) => write_string(out, &text, Surrogates::Kept),
        (_, Cell::Bytes(bytes)) => write_string(out, &STANDARD.encode(bytes), Surrogates::Kept),
        (_, Cell::Null | Cell::Parts(_)) => out.push_str("null"),
    }
}
