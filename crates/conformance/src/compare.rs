//! Comparing rows by their values. It shares no code with prodelta's own comparison.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use parquet::variant::Variant;
use parquet_variant_json::VariantToJson;
use serde_json::Value;

/// A feed has it, and its value may be the time at which the case was copied.
const IGNORED_COLUMN: &str = "_commit_timestamp";

type Result<T> = std::result::Result<T, ArrowError>;

/// The first way in which `found` differs from `expected`, if it does. Order does not count.
pub fn difference(found: &RecordBatch, expected: &RecordBatch) -> Option<String> {
    let (names, wanted) = (column_names(found), column_names(expected));
    if names != wanted {
        return Some(format!("the columns are {names:?}, and not {wanted:?}"));
    }
    let mut surplus = BTreeMap::<Vec<String>, i64>::new();
    for (batch, weight) in [(found, 1), (expected, -1)] {
        for row in 0..batch.num_rows() {
            let cells = names.iter().map(|name| {
                let text = cell(&batch[*name], row, expected[*name].data_type());
                format!("{name}={}", text.unwrap_or_else(|error| format!("<{error}>")))
            });
            *surplus.entry(cells.collect()).or_default() += weight;
        }
    }
    let rows = |sign: i64| surplus.iter().filter(move |(_, n)| n.signum() == sign).map(|(r, _)| r);
    let Some(missing) = rows(-1).next() else {
        return rows(1).next().map(|row| format!("an unexpected row: {}", row.join(" ")));
    };
    let differing = |row: &Vec<String>| {
        Vec::from_iter(row.iter().filter(|cell| !missing.contains(cell)).cloned())
    };
    let nearest = rows(1).map(differing).min_by_key(Vec::len);
    let nearest =
        nearest.map(|cells| format!("; the nearest that is there has {}", cells.join(" ")));
    Some(format!("a missing row: {}{}", missing.join(" "), nearest.unwrap_or_default()))
}

fn column_names(batch: &RecordBatch) -> Vec<&str> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
    let mut names = Vec::from_iter(names.filter(|name| *name != IGNORED_COLUMN));
    names.sort_unstable();
    names
}

/// A variant may come in its binary form, or as JSON text.
fn cell(column: &ArrayRef, row: usize, expected: &DataType) -> Result<String> {
    let value = column.slice(row, 1);
    if !is_variant(expected) || value.logical_null_count() > 0 {
        return text(&value);
    }
    let json = match value.as_struct_opt().filter(|_| is_variant(value.data_type())) {
        Some(parts) => {
            let bytes = |name| cast(&parts[name], &DataType::Binary);
            let (metadata, value) = (bytes("metadata")?, bytes("value")?);
            let [metadata, value] =
                [&metadata, &value].map(|part| part.as_binary::<i32>().value(0));
            Variant::try_new(metadata, value)?.to_json_string()?
        }
        None => array_value_to_string(&value, 0)?,
    };
    let mut json: Value =
        serde_json::from_str(&json).map_err(|e| ArrowError::JsonError(e.to_string()))?;
    json.sort_all_objects();
    Ok(format!("variant {json}"))
}

fn is_variant(data_type: &DataType) -> bool {
    let has = |fields: &arrow::datatypes::Fields, name| fields.find(name).is_some();
    matches!(data_type, DataType::Struct(f) if f.len() == 2 && has(f, "metadata") && has(f, "value"))
}

/// The only value of `value`, spelled the same in each of Arrow's layouts and widths.
fn text(value: &ArrayRef) -> Result<String> {
    if value.logical_null_count() > 0 {
        return Ok("null".to_owned());
    }
    let each = |all: &ArrayRef| {
        (0..all.len()).map(|at| text(&all.slice(at, 1))).collect::<Result<Vec<_>>>()
    };
    let entries = |keys: Vec<String>, values: Vec<String>| {
        let mut pairs = Vec::from_iter(keys.iter().zip(values).map(|(k, v)| format!("{k}: {v}")));
        pairs.sort();
        format!("{{{}}}", pairs.join(", "))
    };
    Ok(match value.data_type() {
        DataType::Dictionary(_, values) => text(&cast(value, values)?)?,
        DataType::RunEndEncoded(_, values) => text(&cast(value, values.data_type())?)?,
        DataType::Date64 => {
            let day = cast(value, &DataType::Date32)?;
            let is_midnight = cast(&day, &DataType::Date64)?.as_ref() == value.as_ref();
            array_value_to_string(if is_midnight { &day } else { value }, 0)?
        }
        DataType::LargeList(item) | DataType::ListView(item) | DataType::LargeListView(item) => {
            text(&cast(value, &DataType::List(item.clone()))?)?
        }
        DataType::List(_) => format!("[{}]", each(&value.as_list::<i32>().value(0))?.join(", ")),
        DataType::Map(..) => {
            let pairs = value.as_map().value(0);
            entries(each(pairs.column(0))?, each(pairs.column(1))?)
        }
        DataType::Struct(fields) => {
            let names = fields.iter().map(|field| field.name().clone()).collect();
            entries(names, value.as_struct().columns().iter().map(text).collect::<Result<_>>()?)
        }
        DataType::Timestamp(unit, zone) => {
            let ticks = cast(value, &DataType::Int64)?.as_primitive::<Int64Type>().value(0);
            let zone = if zone.is_some() { "UTC" } else { "local" };
            format!("{} ns {zone}", i128::from(ticks) * nanoseconds(*unit))
        }
        float if float.is_floating() => {
            format!("{:?}", cast(value, &DataType::Float64)?.as_primitive::<Float64Type>().value(0))
        }
        bytes if bytes.is_binary() => format!("0x{}", array_value_to_string(value, 0)?),
        string if string.is_string() => format!("{:?}", array_value_to_string(value, 0)?),
        _ => array_value_to_string(value, 0)?,
    })
}

fn nanoseconds(unit: TimeUnit) -> i128 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Date32Array, Date64Array, Int32Array, RunArray};

    use super::*;

    #[test]
    fn runs_and_dates_in_milliseconds_are_compared_by_value() {
        let batch = |column: ArrayRef| RecordBatch::try_from_iter([("d", column)]).unwrap();
        let days = batch(Arc::new(Date32Array::from(vec![1, 1])));
        let runs = RunArray::try_new(&Int32Array::from(vec![2]), &Date32Array::from(vec![1]));
        assert_eq!(difference(&batch(Arc::new(runs.unwrap())), &days), None);
        let at = |ms: i64| batch(Arc::new(Date64Array::from(vec![ms, ms])));
        assert_eq!(difference(&at(86_400_000), &days), None);
        assert!(difference(&at(86_400_001), &days).is_some());
    }
}
