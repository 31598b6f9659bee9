//! Rows in the binary format of `COPY`, which no setting of the server reads differently.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Float64Type,
    Int8Type, Int16Type, Int32Type, Int64Type, IntervalYearMonthType, TimestampMicrosecondType,
};
use bytes::BufMut;
use prodelta::connector::Cells;
use prodelta::{Error, Result};

/// The signature, no flags, and no extension.
pub(super) const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
pub(super) const TRAILER: &[u8] = b"\xff\xff";

/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
const JSONB_VERSION: u8 = 1;

pub(super) fn encode(batch: &RecordBatch) -> Result<Vec<u8>> {
    let (cells, mut out) = (Cells::of_batch(batch)?, Vec::new());
    for row in 0..batch.num_rows() {
        out.put_i16(batch.num_columns() as i16);
        for (at, (values, cells)) in batch.columns().iter().zip(&cells).enumerate() {
            // The length comes first, and -1 is null.
            out.put_i32(-1);
            if cells.is_null(row) {
                continue;
            }
            let start = out.len();
            let length = write(values, cells, row, &mut out).and_then(|()| {
                i32::try_from(out.len() - start).map_err(|_| beyond("a value of 2 GiB or more"))
            });
            let length = length.map_err(|error| {
                let name = batch.schema_ref().field(at).name();
                error.prefixed(format!("column `{name}`")).with_column(name)
            })?;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
    Ok(out)
}

fn write(values: &ArrayRef, cells: &Cells<'_>, row: usize, out: &mut Vec<u8>) -> Result<()> {
    let too_early = || beyond("so early a time");
    match values.data_type() {
        DataType::Boolean => out.put_u8(values.as_boolean().value(row).into()),
        DataType::Int8 => out.put_i16(values.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => out.put_i16(values.as_primitive::<Int16Type>().value(row)),
        DataType::Int32 => out.put_i32(values.as_primitive::<Int32Type>().value(row)),
        DataType::Int64 => out.put_i64(values.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => out.put_f32(values.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => out.put_f64(values.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(_, scale) => {
            let unscaled = values.as_primitive::<Decimal128Type>().value(row);
            write_numeric(unscaled, scale.unsigned_abs(), out);
        }
        DataType::Utf8View => match values.as_string_view().value(row) {
            text if text.contains('\0') => return Err(beyond("text with the character NUL")),
            text => out.put_slice(text.as_bytes()),
        },
        DataType::BinaryView => out.put_slice(values.as_binary_view().value(row)),
        DataType::Date32 => {
            let days = values.as_primitive::<Date32Type>().value(row).checked_sub(EPOCH_DAYS);
            // The lowest number would mean `-infinity`.
            out.put_i32(days.filter(|it| *it > i32::MIN).ok_or_else(too_early)?);
        }
        DataType::Timestamp(..) => {
            let micros = values.as_primitive::<TimestampMicrosecondType>().value(row);
            let micros = micros.checked_sub(EPOCH_MICROS).filter(|it| *it > i64::MIN);
            out.put_i64(micros.ok_or_else(too_early)?);
        }
        // An interval is microseconds, days and months.
        DataType::Interval(_) => {
            out.put_bytes(0, 12);
            out.put_i32(values.as_primitive::<IntervalYearMonthType>().value(row));
        }
        DataType::Duration(_) => {
            out.put_i64(values.as_primitive::<DurationMicrosecondType>().value(row));
            out.put_bytes(0, 8);
        }
        _ => {
            out.put_u8(JSONB_VERSION);
            cells.write_json(row, out)?;
        }
    }
    Ok(())
}

fn beyond(what: &str) -> Error {
    Error::unsupported(format!("PostgreSQL cannot hold {what}"))
}

/// A `numeric` has digits of base 10,000, with the point between two of them.
fn write_numeric(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    const NEGATIVE: u16 = 0x4000;
    let (mut rest, mut digits) = (unscaled.unsigned_abs(), Vec::with_capacity(11));
    // The lowest digit is padded with zeros, unless the scale fills it.
    let mut taken = 10_u128.pow(u32::from(scale + 3) % 4 + 1);
    while rest > 0 {
        digits.push((rest % taken * (10_000 / taken)) as i16);
        (rest, taken) = (rest / taken, 10_000);
    }
    let count = digits.len() as i16;
    out.put_i16(count);
    out.put_i16(count - i16::from(scale.div_ceil(4)) - 1);
    out.put_u16(if unscaled < 0 { NEGATIVE } else { 0 });
    out.put_u16(scale.into());
    digits.into_iter().rev().for_each(|digit| out.put_i16(digit));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numeric_has_its_point_between_two_digits() {
        // The count of digits, the weight of the first, the sign, the scale, and the digits.
        let cases: [(i128, u8, &[i16]); 4] = [
            (12_345, 0, &[2, 1, 0, 0, 1, 2345]),
            (-12_345, 2, &[2, 0, 0x4000, 2, 123, 4500]),
            (7, 5, &[1, -2, 0, 5, 7000]),
            (0, 2, &[0, -2, 0, 2]),
        ];
        for (unscaled, scale, expected) in cases {
            let mut out = Vec::new();
            write_numeric(unscaled, scale, &mut out);
            assert_eq!(out, Vec::from_iter(expected.iter().flat_map(|it| it.to_be_bytes())));
        }
    }
}
