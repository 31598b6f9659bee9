//! Rust values as SQL constants.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, Date32Array, Decimal128Array, Float32Array,
    Float64Array, Int8Array, Int16Array, Int32Array, Int64Array, NullArray, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::DataType as ArrowType;
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use prodelta_core::Result;
use prodelta_core::schema::{DataType, utc_timestamp};

use crate::cast::{write_date, write_decimal, write_timestamp};

/// A constant for [`lit`](crate::lit).
///
/// It is made from a boolean, a number, text, bytes, a `chrono` date or time, or an `Option` of
/// one of these. `DateTime<Utc>` is a `timestamp`, and `NaiveDateTime` a `timestamp_ntz`.
#[derive(Clone)]
pub struct Literal {
    value: ArrayRef,
    sql: String,
}

impl Literal {
    /// `NULL`, which takes the type that its place needs.
    pub fn null() -> Self {
        Self::new(NullArray::new(1), "NULL".to_owned())
    }

    /// The exact number `unscaled` / 10^`scale`. It may have up to 38 digits.
    pub fn decimal(unscaled: i128, scale: u8) -> Result<Self> {
        let precision = crate::types::digits(unscaled).max(scale);
        let data_type = DataType::decimal(precision.into(), scale.into())?.to_arrow();
        let sql = text(|out| write_decimal(out, unscaled, scale)) + "BD";
        Ok(Self::new(Decimal128Array::from(vec![unscaled]).with_data_type(data_type), sql))
    }

    fn new(value: impl Array + 'static, sql: String) -> Self {
        Self { value: Arc::new(value), sql }
    }

    fn timestamp(keyword: &str, micros: i64, data_type: ArrowType) -> Self {
        let sql = format!("{keyword} '{}'", text(|out| write_timestamp(out, micros)));
        Self::new(TimestampMicrosecondArray::from(vec![micros]).with_data_type(data_type), sql)
    }

    /// The value as an array of one row, and as SQL.
    pub(crate) fn into_parts(self) -> (ArrayRef, String) {
        (self.value, self.sql)
    }
}

fn text(write: impl FnOnce(&mut String)) -> String {
    let mut text = String::new();
    write(&mut text);
    text
}

impl fmt::Debug for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Literal").field(&self.sql).finish()
    }
}

macro_rules! integers {
    ($($native:ty => $array:ty, $suffix:literal;)*) => {$(
        impl From<$native> for Literal {
            fn from(value: $native) -> Self {
                Self::new(<$array>::from_value(value.into(), 1), format!("{value}{}", $suffix))
            }
        }
    )*};
}

integers! {
    i8 => Int8Array, "Y";
    i16 => Int16Array, "S";
    i32 => Int32Array, "";
    i64 => Int64Array, "L";
    u8 => Int16Array, "S";
    u16 => Int32Array, "";
    u32 => Int64Array, "L";
}

macro_rules! floats {
    ($($native:ty => $array:ty, $suffix:literal, $name:literal;)*) => {$(
        impl From<$native> for Literal {
            fn from(value: $native) -> Self {
                let sql = match value.is_finite() {
                    true => format!("{value:?}{}", $suffix),
                    false => format!("CAST('{value}' AS {})", $name),
                };
                Self::new(<$array>::from(vec![value]), sql)
            }
        }
    )*};
}

floats! {
    f32 => Float32Array, "F", "FLOAT";
    f64 => Float64Array, "D", "DOUBLE";
}

impl From<bool> for Literal {
    fn from(value: bool) -> Self {
        Self::new(BooleanArray::from(vec![value]), value.to_string())
    }
}

impl From<&str> for Literal {
    fn from(value: &str) -> Self {
        let sql = format!("'{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
        Self::new(StringViewArray::from(vec![value]), sql)
    }
}

impl From<String> for Literal {
    fn from(value: String) -> Self {
        value.as_str().into()
    }
}

impl From<&String> for Literal {
    fn from(value: &String) -> Self {
        value.as_str().into()
    }
}

impl From<&[u8]> for Literal {
    fn from(value: &[u8]) -> Self {
        let hex: String = value.iter().map(|byte| format!("{byte:02X}")).collect();
        Self::new(BinaryViewArray::from(vec![value]), format!("X'{hex}'"))
    }
}

impl From<Vec<u8>> for Literal {
    fn from(value: Vec<u8>) -> Self {
        value.as_slice().into()
    }
}

impl From<NaiveDate> for Literal {
    fn from(value: NaiveDate) -> Self {
        let days = value.to_epoch_days();
        let sql = format!("DATE '{}'", text(|out| write_date(out, days)));
        Self::new(Date32Array::from(vec![days]), sql)
    }
}

impl From<NaiveDateTime> for Literal {
    fn from(value: NaiveDateTime) -> Self {
        let micros = value.and_utc().timestamp_micros();
        Self::timestamp("TIMESTAMP_NTZ", micros, DataType::TimestampNtz.to_arrow())
    }
}

impl From<DateTime<Utc>> for Literal {
    fn from(value: DateTime<Utc>) -> Self {
        Self::timestamp("TIMESTAMP", value.timestamp_micros(), utc_timestamp())
    }
}

impl<T: Into<Self>> From<Option<T>> for Literal {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(Self::null, Into::into)
    }
}
