//! Functions that make arrays, or take them apart. Positions count from 1.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray, UInt32Array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::DataType::{self as ArrowType, Int32, Utf8View};
use arrow::datatypes::{Field, Fields, Int32Type};
use prodelta_core::schema::{list_of, map_of};
use prodelta_core::{Error, Result};

use super::array_set::tightest_type;
use super::call::expected;
use super::string::{count, join};
use super::{Call, Function, MANY};
use crate::BoundExpr;
use crate::bind::{subscript, unify};
use crate::eval::{Args, Lists, Picks, Value, check_generated};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["array"], 0..=MANY, |call| array(call.args)),
    Function(&["size", "cardinality"], 1..=1, |call| match call.type_of(0) {
        ArrowType::Map(..) => Ok(size(call)),
        _ => array_size(call),
    }),
    Function(&["array_size"], 1..=1, array_size),
    Function(&["element_at"], 2..=2, |call| element_at(call, false)),
    Function(&["try_element_at"], 2..=2, |call| element_at(call, true)),
    Function(&["get"], 2..=2, get),
    Function(&["slice"], 3..=3, slice),
    Function(&["flatten"], 1..=1, flatten),
    Function(&["array_compact"], 1..=1, |call| {
        rearrange(call, &[], |_, lists, row| {
            Ok(lists.at(row).filter(|at| !lists.is_null(*at)).collect())
        })
    }),
    Function(&["array_repeat"], 2..=2, repeat),
    Function(&["array_append"], 2..=2, |call| insert_at(call, -1)),
    Function(&["array_prepend"], 2..=2, |call| insert_at(call, 1)),
    Function(&["array_insert"], 3..=3, insert),
    Function(&["array_join"], 2..=3, join_elements),
    Function(&["arrays_zip"], 0..=MANY, zip),
];

pub(super) fn array(items: Vec<BoundExpr>) -> Result<BoundExpr> {
    let (items, element) = unify(items)?;
    Ok(BoundExpr::call(items, list_of(element), |args| {
        let picks = Picks::new(&args.first(0), |row, picks| {
            args.values()
                .iter()
                .enumerate()
                .for_each(|(source, item)| picks.push(source, Some(item.position(row))));
            Ok(true)
        })?;
        picks.finish(args, &Vec::from_iter(args.values().iter().map(Value::array)))
    }))
}

fn array_size(call: Call) -> Result<BoundExpr> {
    let call = call.null_as_array();
    call.element(0).map(|_| size(call))
}

fn size(call: Call) -> BoundExpr {
    BoundExpr::call(call.args, Int32, |args| {
        let lists = args.lists(0)?;
        args.map_total::<Int32Type>(|row| lists.at(row).len() as i32)
    })
}

/// Binds a function that chooses among the elements of an array. `others` are the types of its
/// other parameters.
pub(super) fn rearrange(
    call: Call,
    others: &[ArrowType],
    choose: impl Fn(&Args, &Lists, usize) -> Result<Vec<usize>> + Send + Sync + 'static,
) -> Result<BoundExpr> {
    let call = call.null_as_array();
    let list = list_of(call.element(0)?);
    call.typed(&[std::slice::from_ref(&list), others].concat(), list, move |args| {
        let lists = args.lists(0)?;
        let picks = Picks::new(args, |row, picks| {
            choose(args, &lists, row).map(|chosen| picks.extend(0, chosen)).map(|()| true)
        })?;
        picks.finish(args, &[&lists.elements])
    })
}

/// Builds a column of one element from each array.
pub(super) fn pick_one(
    args: &Args,
    lists: &Lists,
    mut choose: impl FnMut(usize) -> Result<Option<usize>>,
) -> Result<ArrayRef> {
    let positions: UInt32Array = args.collect(|row| Ok(choose(row)?.map(|at| at as u32)))?;
    Ok(take(&lists.elements, &positions, None)?)
}

/// The index from 0 for a position, which counts from the end if it is negative.
fn index_of(position: i32, length: usize) -> Result<i64> {
    match i64::from(position) {
        0 => Err(Error::invalid("an array has no position 0")
            .with_hint("The first element is 1, and the last is -1.")),
        from_end @ ..0 => Ok(length as i64 + from_end),
        position => Ok(position - 1),
    }
}

fn check_position(call: &Call) -> Result<()> {
    match call.type_of(1) {
        ArrowType::Int8 | ArrowType::Int16 | Int32 => Ok(()),
        other => Err(expected("an int as the position", other)),
    }
}

fn element_at(call: Call, gives_null: bool) -> Result<BoundExpr> {
    if let Ok([key, value]) = call.entry(0) {
        let key = tightest_type(&key, call.type_of(1))?;
        return subscript(call.cast(0, &map_of(key, value))?, call.arg(1));
    }
    let element = call.element(0)?;
    check_position(&call)?;
    call.typed(&[list_of(element.clone()), Int32], element, move |args| {
        let (lists, positions) = (args.lists(0)?, args.primitive::<Int32Type>(1)?);
        pick_one(args, &lists, |row| {
            let (position, length) = (positions.at(row), lists.at(row).len());
            match usize::try_from(index_of(position, length)?)
                .ok()
                .and_then(|index| lists.at(row).nth(index))
            {
                None if !gives_null => Err(Error::invalid(format!(
                    "position {position} is outside an array of {length} elements"
                ))
                .with_hint("Use try_element_at to get null instead.")),
                found => Ok(found),
            }
        })
    })
}

/// Counts from 0, and gives null outside the array.
fn get(call: Call) -> Result<BoundExpr> {
    let element = call.element(0)?;
    call.typed(&[list_of(element.clone()), Int32], element, |args| {
        let (lists, indexes) = (args.lists(0)?, args.primitive::<Int32Type>(1)?);
        pick_one(args, &lists, |row| {
            Ok(usize::try_from(indexes.at(row)).ok().and_then(|index| lists.at(row).nth(index)))
        })
    })
}

fn slice(call: Call) -> Result<BoundExpr> {
    rearrange(call, &[Int32], |args, lists, row| {
        let (start, length) =
            (args.primitive::<Int32Type>(1)?.at(row), args.primitive::<Int32Type>(2)?.at(row));
        if length < 0 {
            return Err(Error::invalid(format!("a slice cannot have {length} elements")));
        }
        let skipped = usize::try_from(index_of(start, lists.at(row).len())?).unwrap_or(usize::MAX);
        Ok(lists.at(row).skip(skipped).take(count(length)).collect())
    })
}

pub(super) fn reverse(call: Call) -> Result<BoundExpr> {
    rearrange(call, &[], |_, lists, row| Ok(lists.at(row).rev().collect()))
}

pub(super) fn all_lists(args: &Args) -> Result<Vec<Lists>> {
    args.values().iter().map(Lists::new).collect()
}

/// The elements of all arguments, row by row.
pub(super) fn chain(args: &Args) -> Result<(Picks, ArrayRef)> {
    let lists = all_lists(args)?;
    let picks = Picks::new(args, |row, picks| {
        lists.iter().enumerate().for_each(|(source, list)| picks.extend(source, list.at(row)));
        Ok(true)
    })?;
    let elements = picks.gather(&Vec::from_iter(lists.iter().map(|list| &list.elements)))?;
    Ok((picks, elements))
}

pub(super) fn concat(call: Call) -> Result<BoundExpr> {
    (0..call.args.len()).try_for_each(|index| call.element(index).map(drop))?;
    let (lists, list) = unify(call.args)?;
    Ok(BoundExpr::call(lists, list, |args| {
        let (picks, elements) = chain(args)?;
        picks.wrap(args.data_type(), elements)
    }))
}

/// A null among the inner arrays gives null.
fn flatten(call: Call) -> Result<BoundExpr> {
    let list @ ArrowType::List(_) = call.element(0)? else {
        return Err(expected("an array of arrays", call.type_of(0)));
    };
    Ok(BoundExpr::call(call.args, list, |args| {
        let outer = args.lists(0)?;
        let inner = Lists::new(&Value::Rows(outer.elements.clone()))?;
        let picks = Picks::new(args, |row, picks| {
            picks.extend(0, outer.at(row).flat_map(|at| inner.at(at)));
            Ok(!outer.at(row).any(|at| outer.is_null(at)))
        })?;
        picks.finish(args, &[&inner.elements])
    }))
}

fn repeat(mut call: Call) -> Result<BoundExpr> {
    let element = call.type_of(0).clone();
    call.require(1, &Int32)?;
    call.args.reverse();
    call.typed(&[Int32, element.clone()], list_of(element), |args| {
        let (times, item) = (args.primitive::<Int32Type>(0)?, args.value(1)?);
        check_generated((0..args.len()).filter_map(|row| times.get(row)).map(count).sum())?;
        let picks = Picks::new(&args.first(1), |row, picks| {
            picks.extend(0, std::iter::repeat_n(item.position(row), count(times.at(row))));
            Ok(true)
        })?;
        picks.finish(args, &[item.array()])
    })
}

fn insert_at(mut call: Call, position: i32) -> Result<BoundExpr> {
    call.args.insert(1, BoundExpr::literal(position));
    insert(call)
}

/// The new element gets the position. Nulls fill the gap if that lies outside the array.
fn insert(call: Call) -> Result<BoundExpr> {
    let element = tightest_type(&call.element(0)?, call.type_of(2))?;
    check_position(&call)?;
    let list = list_of(element.clone());
    call.typed(&[list.clone(), Int32, element], list, |args| {
        let (lists, positions, item) =
            (args.lists(0)?, args.primitive::<Int32Type>(1)?, args.value(2)?);
        let rows = args.first(2);
        check_generated(
            rows.complete_rows()
                .set_indices()
                .map(|row| positions.at(row).unsigned_abs() as usize)
                .sum(),
        )?;
        let picks = Picks::new(&rows, |row, picks| {
            let length = lists.at(row).len();
            let index = index_of(positions.at(row), length + 1)?;
            let old =
                |index: i64| usize::try_from(index).ok().and_then(|index| lists.at(row).nth(index));
            (0..index).for_each(|before| picks.push(0, old(before)));
            picks.push(1, Some(item.position(row)));
            (index..length as i64).for_each(|after| picks.push(0, old(after)));
            Ok(true)
        })?;
        picks.finish(args, &[&lists.elements, item.array()])
    })
}

/// A null element is left out, unless a third argument stands for it.
fn join_elements(call: Call) -> Result<BoundExpr> {
    (1..=2).try_for_each(|index| call.require(index, &Utf8View))?;
    call.edit(&[list_of(Utf8View), Utf8View], |args| {
        let (lists, separators, stand_ins) = (args.lists(0)?, args.text(1)?, args.text(2).ok());
        let texts = lists.elements.as_string_view();
        args.map_text(|row, out| {
            let parts = lists.at(row).filter_map(|at| match lists.is_null(at) {
                true => stand_ins.as_ref().map(|stand_ins| stand_ins.at(row)),
                false => Some(texts.value(at)),
            });
            join(out, parts, separators.at(row))
        })
    })
}

/// The elements of each of `lists`, filled up with nulls to the longest array of the row.
pub(super) fn align(args: &Args, lists: &[Lists]) -> Result<(Picks, Vec<ArrayRef>)> {
    let padded = |list: Option<&Lists>| {
        Picks::new(args, |row, picks| {
            let longest = lists.iter().map(|list| list.at(row).len()).max().unwrap_or(0);
            (0..longest)
                .for_each(|index| picks.push(0, list.and_then(|list| list.at(row).nth(index))));
            Ok(true)
        })
    };
    let columns = lists.iter().map(|list| padded(Some(list))?.gather(&[&list.elements]));
    Ok((padded(None)?, columns.collect::<Result<_>>()?))
}

fn zip(call: Call) -> Result<BoundExpr> {
    let call = call.null_as(MANY, &list_of(ArrowType::Null));
    let field = |(index, name): (usize, &Option<String>)| {
        Ok(Field::new(
            name.clone().unwrap_or_else(|| index.to_string()),
            call.element(index)?,
            true,
        ))
    };
    let fields: Fields = call.names.iter().enumerate().map(field).collect::<Result<_>>()?;
    let element = ArrowType::Struct(fields.clone());
    Ok(BoundExpr::call(call.args, list_of(element.clone()), move |args| {
        let (picks, columns) = align(args, &all_lists(args)?)?;
        let elements = match columns.is_empty() {
            true => new_empty_array(&element),
            false => Arc::new(StructArray::try_new(fields.clone(), columns, None)?),
        };
        picks.wrap(args.data_type(), elements)
    }))
}
