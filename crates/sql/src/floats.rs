//! Giving equal floats equal bits, by which Arrow and DataFusion compare, sort and hash them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use prodelta_core::Result;

/// Gives all NaNs the same bits, and turns -0.0 into 0.0. A view needs this, as rows that cancel
/// each other must give equal results in every expression.
pub fn normalised(values: &ArrayRef) -> Result<ArrayRef> {
    // Adding zero turns -0.0 into 0.0.
    map_floats(values, &|floats| replace_nan_and_add(floats, 0.0))
}

/// Gives all NaNs the same bits, which sort after every number. A NaN with its sign bit set would
/// sort before them.
pub fn with_one_nan(values: &ArrayRef) -> Result<ArrayRef> {
    map_floats(values, &|floats| {
        let has_nan = match floats.as_primitive_opt::<Float32Type>() {
            Some(floats) => floats.values().iter().fold(false, |any, x| any | x.is_nan()),
            None => {
                let doubles = floats.as_primitive::<Float64Type>().values();
                doubles.iter().fold(false, |any, x| any | x.is_nan())
            }
        };
        // Adding -0.0 changes no number.
        if has_nan { replace_nan_and_add(floats, -0.0) } else { floats.clone() }
    })
}

fn replace_nan_and_add(floats: &ArrayRef, zero: f32) -> ArrayRef {
    match floats.as_primitive_opt::<Float32Type>() {
        Some(floats) => Arc::new(
            floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + zero }),
        ),
        None => {
            let normal = |x: f64| if x.is_nan() { f64::NAN } else { x + f64::from(zero) };
            Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(normal))
        }
    }
}

/// Applies `map` to the floats and doubles in `values`, at any depth.
fn map_floats(values: &ArrayRef, map: &dyn Fn(&ArrayRef) -> ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 | DataType::Float64 => map(values),
        nested if has_leaf(nested, DataType::is_floating) => {
            let data = values.to_data();
            let children = data.child_data().iter();
            let children =
                children.map(|child| Ok(map_floats(&make_array(child.clone()), map)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => values.clone(),
    })
}

/// Whether a type, or one within it, is `wanted`.
pub(super) fn has_leaf(data_type: &DataType, wanted: fn(&DataType) -> bool) -> bool {
    match data_type {
        DataType::List(inner)
        | DataType::LargeList(inner)
        | DataType::FixedSizeList(inner, _)
        | DataType::Map(inner, _) => has_leaf(inner.data_type(), wanted),
        DataType::Struct(fields) => fields.iter().any(|field| has_leaf(field.data_type(), wanted)),
        other => wanted(other),
    }
}
