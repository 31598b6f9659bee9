//! Functions that take any type, and those on arrays and structs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave;
use arrow::datatypes::{DataType as ArrowType, Field, Fields, Int32Type};
use prodelta_core::schema::list_of;
use prodelta_core::{Error, Result};

use super::{Call, Function, MANY};
use crate::BoundExpr;
use crate::bind::{argument, case, coalesce, compare, require_order, unify};
use crate::bound::Op;
use crate::eval::{self, Args, Value, comparator, rows_where, valid_rows};
use crate::syntax::Comparison;
use crate::types::{check_nesting, common_type, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["coalesce"], 1..=MANY, |call| coalesce(call.args)),
    Function(&["nvl", "ifnull"], 2..=2, |call| coalesce(call.args)),
    Function(&["if"], 3..=3, |call| case(call.args)),
    Function(&["nullif"], 2..=2, null_if),
    Function(&["isnull"], 1..=1, |call| Ok(BoundExpr::predicate(Op::IsNull, call.args))),
    Function(&["isnotnull"], 1..=1, |call| {
        Ok(BoundExpr::predicate(Op::Not, vec![BoundExpr::predicate(Op::IsNull, call.args)]))
    }),
    Function(&["greatest"], 2..=MANY, |call| extreme(call, Comparison::Gt)),
    Function(&["least"], 2..=MANY, |call| extreme(call, Comparison::Lt)),
    Function(&["size", "cardinality"], 1..=1, size),
    Function(&["array_contains"], 2..=2, array_contains),
    Function(&["array"], 0..=MANY, array),
    Function(&["named_struct"], 0..=MANY, named_struct),
];

fn null_if(call: Call) -> Result<BoundExpr> {
    let equal = compare(Comparison::Eq, call.arg(0), call.arg(1))?;
    case(vec![equal, BoundExpr::null(&ArrowType::Null), call.arg(0)])
}

/// The argument that `beats` all others. Nulls are passed over.
fn extreme(call: Call, beats: Comparison) -> Result<BoundExpr> {
    let has_text = call.args.iter().any(|arg| *arg.data_type() == ArrowType::Utf8View);
    let (args, data_type) = unify(call.args)?;
    if has_text && data_type != ArrowType::Utf8View {
        let other = type_name(&data_type);
        return Err(Error::invalid(format!("cannot mix string and {other}"))
            .with_hint(format!("Convert the string with CAST(value AS {other}).")));
    }
    require_order(&data_type)?;
    Ok(BoundExpr::call(args, data_type, move |args| {
        let mut best = args.array(0)?;
        for rival in args.values().iter().skip(1) {
            let wins = eval::compare(beats, rival, &Value::Rows(best.clone()), args.len())?;
            let replaces = &rows_where(&wins, true) | &!&valid_rows(&best);
            let source =
                |(row, replaces)| if replaces { (1, rival.position(row)) } else { (0, row) };
            let sources: Vec<_> = replaces.iter().enumerate().map(source).collect();
            best = interleave(&[&best, rival.array()], &sources)?;
        }
        Ok(best)
    }))
}

fn size(call: Call) -> Result<BoundExpr> {
    if !matches!(call.args[0].data_type(), ArrowType::List(_) | ArrowType::Map(..)) {
        return Err(not_an_array(&call));
    }
    Ok(BoundExpr::call(call.args, ArrowType::Int32, |args| {
        let containers = args.array(0)?;
        let offsets = match containers.as_map_opt() {
            Some(maps) => maps.value_offsets(),
            None => containers.as_list::<i32>().value_offsets(),
        };
        args.map_total::<Int32Type>(|row| offsets[row + 1] - offsets[row])
    }))
}

fn not_an_array(call: &Call) -> Error {
    Error::invalid(format!("expected an array, found {}", type_name(call.args[0].data_type())))
}

fn array_contains(call: Call) -> Result<BoundExpr> {
    let ArrowType::List(element) = call.args[0].data_type() else {
        return Err(not_an_array(&call));
    };
    let (element, wanted) = (element.data_type(), call.args[1].data_type());
    let common = common_type(element, wanted).ok_or_else(|| {
        let (wanted, element) = (type_name(wanted), type_name(element));
        Error::invalid(format!("cannot look for {wanted} in an array of {element}"))
    })?;
    require_order(&common)?;
    let args = vec![call.cast(0, &list_of(common.clone()))?, argument(call.arg(1), &common)?];
    Ok(BoundExpr::call(args, ArrowType::Boolean, contains_element))
}

fn contains_element(args: &Args) -> Result<ArrayRef> {
    let (lists, wanted) = (args.value(0)?, args.value(1)?);
    let list_array = lists.array().as_list::<i32>();
    let (offsets, elements) = (list_array.value_offsets(), list_array.values());
    let (order, known) = (comparator(elements, wanted.array())?, valid_rows(elements));
    let found: BooleanArray = args.collect(|row| {
        let list = lists.position(row);
        let mut range = offsets[list] as usize..offsets[list + 1] as usize;
        let found = range.clone().any(|element| order(element, wanted.position(row)).is_eq());
        Ok((found || range.all(|element| known.value(element))).then_some(found))
    })?;
    Ok(Arc::new(found))
}

fn array(call: Call) -> Result<BoundExpr> {
    let (items, element) = unify(call.args)?;
    let field = Arc::new(Field::new("element", element.clone(), true));
    let data_type = ArrowType::List(field.clone());
    check_nesting(&data_type)?;
    Ok(BoundExpr::call(items, data_type, move |args| {
        let items = args.values();
        let sources: Vec<_> = (0..args.len())
            .flat_map(|row| items.iter().map(move |item| item.position(row)).enumerate())
            .collect();
        i32::try_from(sources.len())
            .map_err(|error| eval::overflow(args.data_type()).with_source(error))?;
        let arrays: Vec<&dyn Array> = items.iter().map(|item| item.array().as_ref()).collect();
        let elements = match arrays.is_empty() {
            true => arrow::array::new_empty_array(&element),
            false => interleave(&arrays, &sources)?,
        };
        let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(items.len(), args.len()));
        Ok(Arc::new(ListArray::try_new(field.clone(), offsets, elements, None)?))
    }))
}

fn named_struct(call: Call) -> Result<BoundExpr> {
    let (pairs, []) = call.args.as_chunks::<2>() else {
        return Err(Error::invalid("expected pairs of a name and a value"));
    };
    let field = |(index, [_, value]): (usize, &[BoundExpr; 2])| {
        Ok(Field::new(call.option(2 * index)?, value.data_type().clone(), true))
    };
    let fields: Fields = pairs.iter().enumerate().map(field).collect::<Result<_>>()?;
    let values = pairs.iter().map(|[_, value]| value.clone()).collect();
    let data_type = ArrowType::Struct(fields.clone());
    check_nesting(&data_type)?;
    Ok(BoundExpr::call(values, data_type, move |args| {
        let columns = (0..fields.len()).map(|index| args.array(index)).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, args.len())?))
    }))
}
