//! From any Arrow type to a column's canonical one, without changing a value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array, new_null_array,
};
use arrow::compute::{CastOptions, cast, cast_with_options, take};
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Fields, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use arrow::util::display::array_value_to_string;
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::{find_name, unknown_column};
use prodelta_core::{DataType, Error, Field, Result, Schema};
use prodelta_zset::equal_rows;

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Converts `values` to the canonical Arrow type of `field`. Fails if a value would change.
pub fn convert(values: &ArrayRef, field: &Field) -> Result<ArrayRef> {
    convert_to(values, &field.data_type).map_err(|error| {
        error.prefixed(format!("column `{}`", field.name)).with_column(&field.name)
    })
}

/// Fails if no value but null of the type `from` could be converted for `field`.
pub(crate) fn check_convertible(from: &DataType, field: &Field) -> Result<()> {
    check_types(from, &field.data_type).map_err(|error| {
        error.prefixed(format!("column `{}`", field.name)).with_column(&field.name)
    })
}

fn check_types(from: &DataType, to: &DataType) -> Result<()> {
    use DataType::{Array, Map, Struct, Variant, Void};
    let (old, new) = (from.to_arrow(), to.to_arrow());
    match (from, to) {
        (Void, _) | (Struct(_), Variant) => Ok(()),
        (Struct(given), Struct(known)) => given.fields.iter().try_for_each(|field| {
            match (known.field(&field.name), &field.data_type) {
                (Some(known), given) => check_convertible(given, known),
                (None, Void) => Ok(()),
                (None, _) => Err(not_in_table(&field.name, known)),
            }
        }),
        (Array { .. }, Array { .. }) | (Map { .. }, Map { .. }) => {
            from.parts().into_iter().zip(to.parts()).try_for_each(|(a, b)| check_types(a, b))
        }
        (Array { element, .. }, Map { .. }) if is_entry(&element.to_arrow()) => Ok(()),
        _ if old == new || (old.is_numeric() && new.is_numeric()) => Ok(()),
        _ if from.is_interval() || to.is_interval() => Err(mismatch(&old, to)),
        _ if old.is_temporal() && new.is_temporal() => Ok(()),
        _ => Err(mismatch(&old, to)),
    }
}

pub(super) fn convert_to(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use ArrowType as A;
    let (from, target) = (values.data_type(), to.to_arrow());
    Ok(match (from, to, &target) {
        (A::Decimal128(..), _, A::Decimal128(precision, _)) if *from == target => {
            // Arrow does not enforce a decimal's precision, and Parquet would truncate the excess.
            let decimals = values.as_primitive::<arrow::datatypes::Decimal128Type>();
            let limit = 10_u128.pow(u32::from(*precision));
            // A branchless pass accepts nearly every batch. It also sees the arbitrary values under
            // nulls, so a hit needs the exact check.
            if decimals.values().iter().fold(false, |over, v| over | (v.unsigned_abs() >= limit)) {
                decimals.validate_decimal_precision(*precision)?;
            }
            values.clone()
        }
        _ if *from == target => values.clone(),
        _ if values.logical_null_count() == values.len() => new_null_array(&target, values.len()),
        // Views share the entries, which spelled out may be more than 32-bit offsets can hold.
        (A::Dictionary(_, plain), DataType::String, _) if plain.is_string() => {
            let dictionary = values.as_any_dictionary();
            take(&cast(dictionary.values(), &target)?, dictionary.keys(), None)?
        }
        (A::Dictionary(_, plain), ..) => convert_to(&cast(values, plain)?, to)?,
        (A::RunEndEncoded(_, plain), ..) => convert_to(&cast(values, plain.data_type())?, to)?,
        (A::Struct(_), DataType::Variant, A::Struct(fields)) => {
            variant(values.as_struct(), fields)?
        }
        (A::Struct(_), DataType::Struct(schema), _) => structure(values, schema, &target)?,
        (A::List(_), DataType::Array { .. }, _) | (A::Map(..), DataType::Map { .. }, _) => {
            map_nested(values, &target, |at, _, parts| convert_to(&parts[at], to.parts()[at]))?
        }
        (A::List(item), DataType::Map { .. }, _) if is_entry(item.data_type()) => {
            convert_to(&map_of_entries(values.as_list())?, to)?
        }
        (
            A::LargeList(item)
            | A::ListView(item)
            | A::LargeListView(item)
            | A::FixedSizeList(item, _),
            DataType::Array { .. } | DataType::Map { .. },
            _,
        ) => convert_to(&cast(values, &A::List(item.clone()))?, to)?,
        (A::Timestamp(..) | A::Date32 | A::Date64, _, A::Timestamp(..) | A::Date32) => {
            time(values, to)?
        }
        (A::FixedSizeBinary(_), _, A::BinaryView) => convert_to(&cast(values, &A::Binary)?, to)?,
        (A::Utf8 | A::LargeUtf8, DataType::String, _) => cast(values, &target)?,
        (A::Binary | A::LargeBinary, _, A::BinaryView) => cast(values, &target)?,
        _ if from.is_numeric() && target.is_numeric() => number(values, to)?,
        _ => return Err(mismatch(from, to)),
    })
}

fn structure(array: &ArrayRef, schema: &Schema, target: &ArrowType) -> Result<ArrayRef> {
    let (values, names) = (array.as_struct(), array.as_struct().column_names());
    Schema::new(names.iter().map(|name| Field::new(*name, DataType::Void))).check_unique_names()?;
    let mut typed = values.fields().iter().filter(|f| !f.data_type().is_null()).map(|f| f.name());
    if let Some(extra) = typed.find(|name| schema.index_of(name).is_none()) {
        return Err(not_in_table(extra, schema));
    }
    map_nested(array, target, |at, wanted, columns| {
        match find_name(names.iter().copied(), wanted.name()) {
            Some(found) => convert(&columns[found], &schema.fields[at]),
            None => Ok(new_null_array(wanted.data_type(), array.len())),
        }
    })
}

/// Whether a list of this is how a library without maps, such as Polars 1, holds one.
fn is_entry(item: &ArrowType) -> bool {
    let names = |fields: &Fields| fields.iter().map(|field| field.name()).eq(["key", "value"]);
    item.is_null() || matches!(item, ArrowType::Struct(fields) if names(fields))
}

fn map_of_entries(lists: &ListArray) -> Result<ArrayRef> {
    // `take` leaves out the entries that a slice or a null hides.
    let lists = take(lists, &UInt32Array::from_iter_values(0..lists.len() as u32), None)?;
    let (_, offsets, entries, nulls) = lists.as_list::<i32>().clone().into_parts();
    let pair = entries.as_struct_opt().map(StructArray::columns);
    let pair = pair.map_or_else(|| vec![entries.clone(); 2], <[_]>::to_vec);
    if entries.logical_null_count() > 0 || pair[0].logical_null_count() > 0 {
        return Err(Error::invalid("a map's key cannot be null"));
    }
    let key = Arc::new(ArrowField::new("key", pair[0].data_type().clone(), false));
    let value = Arc::new(ArrowField::new("value", pair[1].data_type().clone(), true));
    let entries = StructArray::try_new([key, value].into(), pair, None)?;
    let field = Arc::new(ArrowField::new("entries", entries.data_type().clone(), false));
    Ok(Arc::new(MapArray::try_new(field, offsets, entries, nulls, false)?))
}

fn variant(values: &StructArray, fields: &Fields) -> Result<ArrayRef> {
    let parts = fields.iter().map(|field| {
        let part = values.column_by_name(field.name()).filter(|_| values.num_columns() == 2);
        let is_bytes = |part: &&ArrayRef| {
            DataType::from_arrow(part.data_type()).is_ok_and(|found| found == DataType::Binary)
        };
        let refuse =
            || Error::invalid("a variant must be a struct of the binaries `metadata` and `value`");
        Ok(cast(part.filter(is_bytes).ok_or_else(refuse)?, field.data_type())?)
    });
    let parts = parts.collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(fields.clone(), parts, values.nulls().cloned())?))
}

/// Casts numbers, and fails unless each survives the round trip to `to` and back.
fn number(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let null_if_unfit = CastOptions { safe: true, ..CastOptions::default() };
    let converted = cast_with_options(values, &to.to_arrow(), &null_if_unfit)?;
    let from = DataType::from_arrow(values.data_type());
    let always_fits = from.is_ok_and(|from| from == *to || from.widens_to(to));
    if always_fits && converted.null_count() == values.null_count() {
        return Ok(converted);
    }
    let returned = cast_with_options(&converted, values.data_type(), &null_if_unfit)?;
    let same = match values.data_type().is_floating() {
        true => {
            let [old, new] = [values, &returned].map(|side| cast(side, &ArrowType::Float64));
            equal_rows(&[old?], &[new?], values.len())?
        }
        false => arrow::compute::kernels::cmp::not_distinct(values, &returned)?.values().clone(),
    };
    match (!&same).set_indices().next() {
        Some(row) => Err(unfit(values, row, to)),
        None => Ok(converted),
    }
}

/// Converts dates and timestamps exactly. A time without a zone is in UTC, and a date is midnight.
fn time(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let (multiplier, divisor) = match values.data_type() {
        ArrowType::Date32 => (MICROS_PER_DAY, 1),
        ArrowType::Timestamp(TimeUnit::Second, _) => (1_000_000, 1),
        ArrowType::Timestamp(TimeUnit::Millisecond, _) | ArrowType::Date64 => (1000, 1),
        ArrowType::Timestamp(TimeUnit::Nanosecond, _) => (1, 1000),
        _ => (1, 1),
    };
    let divisor = if *to == DataType::Date { divisor * MICROS_PER_DAY } else { divisor };
    let scale = |count: i64| {
        let scaled = count.checked_mul(multiplier).filter(|scaled| scaled % divisor == 0);
        scaled.map(|scaled| scaled / divisor)
    };
    let counts = cast(values, &ArrowType::Int64)?;
    let scaled = counts.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(scale);
    if let Some(row) = (0..values.len()).find(|&row| scaled.is_null(row) && values.is_valid(row)) {
        return Err(unfit(values, row, to));
    }
    Ok(match to {
        DataType::Date => cast(&cast(&scaled, &ArrowType::Int32)?, &ArrowType::Date32)?,
        _ => {
            let micros = scaled.reinterpret_cast::<TimestampMicrosecondType>();
            Arc::new(micros.with_data_type(to.to_arrow()))
        }
    })
}

fn unfit(values: &ArrayRef, row: usize, to: &DataType) -> Error {
    let value = array_value_to_string(values, row).unwrap_or_else(|_| "a value".to_owned());
    let error = Error::invalid(format!("{value} does not fit type {to} exactly"));
    match (values.data_type(), to) {
        (
            ArrowType::Timestamp(TimeUnit::Nanosecond, _),
            DataType::Timestamp | DataType::TimestampNtz,
        ) => error
            .with_hint("Delta stores microseconds. To drop the rest, use `truncate_nanoseconds`.")
            .with_option("truncate_nanoseconds"),
        _ => error
            .with_hint("Round or cast the input, or change the column's type (`retype_column`).")
            .with_option("retype_column"),
    }
}

fn mismatch(from: &ArrowType, to: &DataType) -> Error {
    let from = DataType::from_arrow(from).map_or(from.to_string(), |from| from.to_string());
    Error::invalid(format!("the input has {from} where the table has {to}"))
        .with_hint("Cast the input, or change the column's type (`retype_column`).")
        .with_option("retype_column")
}

/// The error for an input column that the table lacks.
pub(crate) fn not_in_table(name: &str, table: &Schema) -> Error {
    let known = unknown_column(name, table.fields.iter().map(|field| field.name.as_str()));
    let hint = known.hint().unwrap_or_default();
    Error::invalid(format!("the input has a column `{name}`, which the table lacks"))
        .with_column(name)
        .with_hint(format!("{hint} To add it, merge the schema (`merge_schema`)."))
        .with_option("merge_schema")
}
