//! Fields of structs, elements of arrays and values of maps.

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use prodelta_core::arrays::map_nested;
use prodelta_core::schema::{find_name, list_of, unknown_column};
use prodelta_core::{Error, Result};

use super::{argument, require_order};
use crate::BoundExpr;
use crate::bound::Op;
use crate::eval::{Args, comparator, evaluate};
use crate::types::{common_type, map_parts, struct_fields, type_name};

pub(super) fn field(base: BoundExpr, name: &str) -> Result<BoundExpr> {
    let Some(fields) = struct_fields(base.data_type()) else {
        let what = format!("cannot take the field `{name}` of {}", type_name(base.data_type()));
        return match base.data_type() {
            ArrowType::Map(..) => subscript(base, BoundExpr::literal(name)),
            ArrowType::List(element) if struct_fields(element.data_type()).is_some() => {
                field_of_each(&base, element.data_type(), name)
            }
            _ => Err(Error::invalid(what)),
        };
    };
    let names = fields.iter().map(|field| field.name().as_str());
    let index = find_name(names.clone(), name).ok_or_else(|| unknown_column(name, names))?;
    let data_type = fields[index].data_type().clone();
    let padding = base.padding_of(name);
    Ok(BoundExpr::new(Op::Field(index), vec![base], data_type).padded(padding.as_ref()))
}

/// `items.name` is the array of that field of each element.
fn field_of_each(lists: &BoundExpr, element: &ArrowType, name: &str) -> Result<BoundExpr> {
    let of_one = field(BoundExpr::column(0, element.clone()), name)?;
    Ok(BoundExpr::call(vec![lists.clone()], list_of(of_one.data_type().clone()), move |args| {
        map_nested(&args.array(0)?, args.data_type(), |_, _, elements| {
            let len = elements[0].len();
            evaluate(&of_one, elements, len)?.into_array(len)
        })
    }))
}

pub(crate) fn subscript(base: BoundExpr, index: BoundExpr) -> Result<BoundExpr> {
    let (container, index_type) = (base.data_type().clone(), index.data_type());
    let padding = base.padding_of("");
    if let ArrowType::List(element) = &container
        && (index_type.is_integer() || index_type.is_null())
    {
        let args = vec![base, argument(index, &ArrowType::Int64)?];
        let element = BoundExpr::call(args, element.data_type().clone(), element_at);
        return Ok(element.padded(padding.as_ref()));
    }
    if let Some((key, value)) = map_parts(&container)
        && common_type(key, index_type).is_some()
    {
        require_order(key)?;
        let value = BoundExpr::call(vec![base, argument(index, key)?], value.clone(), value_at);
        return Ok(value.padded(padding.as_ref()));
    }
    match index.as_text() {
        Some(name) if struct_fields(&container).is_some() => field(base, name),
        _ => Err(Error::invalid(format!(
            "cannot index {} with {}",
            type_name(&container),
            type_name(index_type)
        ))),
    }
}

fn element_at(args: &Args) -> Result<ArrayRef> {
    let (lists, indexes) = (args.array(0)?, args.primitive::<Int64Type>(1)?);
    let lists = lists.as_list::<i32>();
    let positions: UInt32Array = args.collect(|row| {
        let (index, length) = (indexes.at(row), lists.value_length(row));
        if !(0..length.into()).contains(&index) {
            let message = format!("index {index} is outside an array of {length} elements");
            return Err(Error::invalid(message)
                .with_hint("The first element is 0. Check the length first, with size(array)."));
        }
        Ok(Some(lists.value_offsets()[row].cast_unsigned() + index as u32))
    })?;
    Ok(take(lists.values(), &positions, None)?)
}

fn value_at(args: &Args) -> Result<ArrayRef> {
    let (maps, wanted) = (args.array(0)?, args.value(1)?);
    let maps = maps.as_map();
    let order = comparator(maps.keys(), wanted.array())?;
    let offsets = maps.value_offsets();
    let positions: UInt32Array = args.collect(|row| {
        let mut entries = offsets[row].cast_unsigned()..offsets[row + 1].cast_unsigned();
        Ok(entries.find(|entry| order(*entry as usize, wanted.position(row)).is_eq()))
    })?;
    Ok(take(maps.values(), &positions, None)?)
}
