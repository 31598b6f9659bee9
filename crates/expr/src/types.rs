//! How Spark's ANSI mode relates types to each other.

use arrow::datatypes::{DataType as ArrowType, Field, Fields};
use prodelta_core::schema::{DataType, is_variant, list_of, map_of, utc_timestamp};
use prodelta_core::{Error, Result};

pub(crate) const MAX_PRECISION: u8 = 38;

/// How deep a type may nest. Arrow's kernels recurse over a type, with large stack frames.
pub(crate) const MAX_NESTING: usize = 32;

/// The precision and scale of a decimal.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Digits {
    pub(crate) precision: u8,
    pub(crate) scale: u8,
}

impl Digits {
    /// The digits of a decimal type, or those that Spark reserves for an integer type.
    pub(crate) fn of(data_type: &ArrowType) -> Option<Self> {
        let (precision, scale) = match data_type {
            ArrowType::Int8 => (3, 0),
            ArrowType::Int16 => (5, 0),
            ArrowType::Int32 => (10, 0),
            ArrowType::Int64 => (20, 0),
            ArrowType::Decimal128(precision, scale) => (*precision, scale.cast_unsigned()),
            _ => return None,
        };
        Some(Self { precision, scale })
    }

    /// The number of digits before the decimal point.
    pub(crate) fn whole(self) -> u8 {
        self.precision - self.scale
    }

    pub(crate) fn to_arrow(self) -> ArrowType {
        ArrowType::Decimal128(self.precision, self.scale.cast_signed())
    }
}

/// The number of decimal digits in `value`.
pub(crate) fn digits(value: i128) -> u8 {
    value.unsigned_abs().checked_ilog10().map_or(1, |log| log as u8 + 1)
}

/// A type as Spark SQL writes it.
pub(crate) fn type_name(data_type: &ArrowType) -> String {
    DataType::from_arrow(data_type).map_or_else(|_| data_type.to_string(), |t| t.to_string())
}

pub(crate) fn is_decimal(data_type: &ArrowType) -> bool {
    matches!(data_type, ArrowType::Decimal128(..))
}

pub(crate) fn is_datetime(data_type: &ArrowType) -> bool {
    matches!(data_type, ArrowType::Date32 | ArrowType::Timestamp(..))
}

/// The key and value types of a map.
pub(crate) fn map_parts(data_type: &ArrowType) -> Option<(&ArrowType, &ArrowType)> {
    let ArrowType::Map(entries, _) = data_type else { return None };
    let ArrowType::Struct(pair) = entries.data_type() else { return None };
    Some((pair.first()?.data_type(), pair.get(1)?.data_type()))
}

/// The fields of a struct. A variant is stored as a struct, but has none.
pub(crate) fn struct_fields(data_type: &ArrowType) -> Option<&Fields> {
    match data_type {
        ArrowType::Struct(fields) if !is_variant(data_type) => Some(fields),
        _ => None,
    }
}

/// Refuses a type that an expression should not build.
pub(crate) fn check_nesting(data_type: &ArrowType) -> Result<()> {
    fn levels(data_type: &ArrowType) -> usize {
        match data_type {
            ArrowType::List(element) => 1 + levels(element.data_type()),
            ArrowType::Map(entries, _) => levels(entries.data_type()),
            ArrowType::Struct(fields) => {
                1 + fields.iter().map(|field| levels(field.data_type())).max().unwrap_or(0)
            }
            _ => 0,
        }
    }
    if levels(data_type) <= MAX_NESTING {
        return Ok(());
    }
    Err(Error::invalid(format!("a type is nested more than {MAX_NESTING} levels deep")))
}

/// Whether values can be compared. Maps and variants cannot.
pub(crate) fn is_ordered(data_type: &ArrowType) -> bool {
    match data_type {
        ArrowType::List(element) => is_ordered(element.data_type()),
        ArrowType::Struct(fields) if !is_variant(data_type) => {
            fields.iter().all(|field| is_ordered(field.data_type()))
        }
        other => !other.is_nested(),
    }
}

/// The type in which values of two types are compared or mixed.
pub fn common_type(left: &ArrowType, right: &ArrowType) -> Option<ArrowType> {
    use ArrowType::{Date32, Float64, Int64, List, Null, Utf8View};
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8View, other) | (other, Utf8View) => match other {
            _ if other.is_integer() => Int64,
            _ if other.is_numeric() => Float64,
            _ if other.is_nested() => return None,
            _ => other.clone(),
        },
        _ if left.is_numeric() && right.is_numeric() => common_number(left, right),
        (Date32, other) | (other, Date32) if is_datetime(other) => other.clone(),
        _ if is_datetime(left) && is_datetime(right) => utc_timestamp(),
        (List(left), List(right)) => list_of(common_type(left.data_type(), right.data_type())?),
        _ => match (map_parts(left), map_parts(right)) {
            (Some(left), Some(right)) => {
                map_of(common_type(left.0, right.0)?, common_type(left.1, right.1)?)
            }
            _ => common_struct(struct_fields(left)?, struct_fields(right)?)?,
        },
    })
}

fn common_number(left: &ArrowType, right: &ArrowType) -> ArrowType {
    let (Some(a), Some(b)) = (Digits::of(left), Digits::of(right)) else {
        return ArrowType::Float64;
    };
    if left.is_integer() && right.is_integer() {
        return if a.precision > b.precision { left } else { right }.clone();
    }
    // If 38 digits are too few, Spark drops digits of the fraction.
    let whole = a.whole().max(b.whole());
    let scale = a.scale.max(b.scale).min(MAX_PRECISION - whole);
    Digits { precision: whole + scale, scale }.to_arrow()
}

fn common_struct(left: &Fields, right: &Fields) -> Option<ArrowType> {
    if left.len() != right.len() {
        return None;
    }
    let fields = left.iter().zip(right).map(|(left, right)| {
        let data_type = common_type(left.data_type(), right.data_type())?;
        let same_name = left.name().to_lowercase() == right.name().to_lowercase();
        same_name.then(|| Field::new(left.name(), data_type, true))
    });
    fields.collect::<Option<Fields>>().map(ArrowType::Struct)
}

/// Whether a cast keeps every value apart from every other, and in order.
pub(crate) fn is_lossless(from: &ArrowType, to: &ArrowType) -> bool {
    use ArrowType::{Date32, Float32, Float64, Int8, Int16, Int32, Timestamp};
    match (from, to) {
        (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (Date32 | Timestamp(..), Timestamp(..)) => true,
        _ if is_decimal(from) && !is_decimal(to) => false,
        _ => Digits::of(from)
            .zip(Digits::of(to))
            .is_some_and(|(from, to)| from.whole() <= to.whole() && from.scale <= to.scale),
    }
}

/// Whether `a <= b` implies `CAST(a) <= CAST(b)`, wherever both casts succeed.
pub(crate) fn keeps_order(from: &ArrowType, to: &ArrowType) -> bool {
    (from.is_numeric() && to.is_numeric()) || (is_datetime(from) && is_datetime(to))
}
