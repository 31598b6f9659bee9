//! Functions that compare the elements of arrays.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType::{self as ArrowType, Boolean, Int64, Utf8View};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashSet;
use prodelta_core::schema::list_of;
use prodelta_core::{Error, Result};

use super::array::{self, pick_one};
use super::{Call, Function, array_sort};
use crate::BoundExpr;
use crate::bind::{argument, require_order};
use crate::eval::{Args, Picks, comparator, normalise};
use crate::types::{common_type, is_decimal, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["array_contains"], 2..=2, contains),
    Function(&["array_position"], 2..=2, position),
    Function(&["array_remove"], 2..=2, remove),
    Function(&["array_min"], 1..=1, |call| extreme(call, Ordering::Less)),
    Function(&["array_max"], 1..=1, |call| extreme(call, Ordering::Greater)),
    Function(&["array_distinct"], 1..=1, distinct),
    Function(&["array_union"], 2..=2, |call| {
        distinct(Call::of(vec![array::concat(of_one_type(call)?)?]))
    }),
    Function(&["array_intersect"], 2..=2, |call| keep_if_shared(call, true)),
    Function(&["array_except"], 2..=2, |call| keep_if_shared(call, false)),
    Function(&["arrays_overlap"], 2..=2, overlap),
    Function(&["sort_array"], 1..=2, sort_array),
    Function(&["array_sort"], 1..=1, |call| match call.lambdas.is_empty() {
        true => sort(call, |order, has_null| if has_null { order.reverse() } else { order }),
        false => array_sort::bind(call),
    }),
];

/// The common type for an element, for which Spark neither reads a string nor widens a decimal.
pub(super) fn tightest_type(left: &ArrowType, right: &ArrowType) -> Result<ArrowType> {
    match (left, right) {
        (ArrowType::Float32, integer) | (integer, ArrowType::Float32) if integer.is_integer() => {
            return Ok(ArrowType::Float32);
        }
        (ArrowType::List(left), ArrowType::List(right)) => {
            return tightest_type(left.data_type(), right.data_type()).map(list_of);
        }
        _ => {}
    }
    let is_kept = |side: &ArrowType, common: &ArrowType| {
        side == common || !(*side == Utf8View || is_decimal(side))
    };
    common_type(left, right)
        .filter(|common| is_kept(left, common) && is_kept(right, common))
        .ok_or_else(|| {
            Error::invalid(format!("cannot mix {} and {}", type_name(left), type_name(right)))
                .with_hint("Convert one of them with CAST(value AS type).")
        })
}

/// Bytes for each value of `columns`, which have one type. They are equal where the values are.
pub(super) fn identities<const N: usize>(columns: [&ArrayRef; N]) -> Result<Vec<Rows>> {
    let converter = RowConverter::new(vec![SortField::new(columns[0].data_type().clone())])?;
    columns.iter().map(|column| Ok(converter.convert_columns(&[normalise(column)?])?)).collect()
}

/// Converts an array and a value to look for.
fn with_needle(call: &Call, element: &ArrowType) -> Result<Vec<BoundExpr>> {
    require_order(element)?;
    Ok(vec![call.cast(0, &list_of(element.clone()))?, argument(call.arg(1), element)?])
}

fn contains(call: Call) -> Result<BoundExpr> {
    let (element, wanted) = (call.element(0)?, call.type_of(1));
    let common = common_type(&element, wanted).ok_or_else(|| {
        let (wanted, element) = (type_name(wanted), type_name(&element));
        Error::invalid(format!("cannot look for {wanted} in an array of {element}"))
    })?;
    Ok(BoundExpr::call(with_needle(&call, &common)?, Boolean, |args| {
        let (lists, wanted) = (args.lists(0)?, args.value(1)?);
        let order = comparator(&lists.elements, wanted.array())?;
        let found: BooleanArray = args.collect(|row| {
            let found = lists.at(row).any(|at| order(at, wanted.position(row)).is_eq());
            Ok((found || !lists.at(row).any(|at| lists.is_null(at))).then_some(found))
        })?;
        Ok(Arc::new(found))
    }))
}

pub(super) fn position(call: Call) -> Result<BoundExpr> {
    let element = tightest_type(&call.element(0)?, call.type_of(1))?;
    Ok(BoundExpr::call(with_needle(&call, &element)?, Int64, |args| {
        let (lists, wanted) = (args.lists(0)?, args.value(1)?);
        let order = comparator(&lists.elements, wanted.array())?;
        args.map::<Int64Type>(|row| {
            Ok(lists
                .at(row)
                .position(|at| order(at, wanted.position(row)).is_eq())
                .map_or(0, |at| at as i64 + 1))
        })
    }))
}

fn remove(call: Call) -> Result<BoundExpr> {
    let element = tightest_type(&call.element(0)?, call.type_of(1))?;
    Ok(BoundExpr::call(with_needle(&call, &element)?, list_of(element), |args| {
        let (lists, unwanted) = (args.lists(0)?, args.value(1)?);
        let order = comparator(&lists.elements, unwanted.array())?;
        let picks = Picks::new(args, |row, picks| {
            picks.extend(0, lists.at(row).filter(|at| order(*at, unwanted.position(row)).is_ne()));
            Ok(true)
        })?;
        picks.finish(args, &[&lists.elements])
    }))
}

fn ordered_element(call: &Call) -> Result<ArrowType> {
    let element = call.element(0)?;
    require_order(&element).map(|()| element)
}

fn extreme(call: Call, beats: Ordering) -> Result<BoundExpr> {
    let call = call.null_as_array();
    let element = ordered_element(&call)?;
    Ok(BoundExpr::call(call.args, element, move |args| {
        let lists = args.lists(0)?;
        let order = comparator(&lists.elements, &lists.elements)?;
        pick_one(args, &lists, |row| {
            let known = lists.at(row).filter(|at| !lists.is_null(*at));
            Ok(known.reduce(|best, rival| if order(rival, best) == beats { rival } else { best }))
        })
    }))
}

fn distinct(call: Call) -> Result<BoundExpr> {
    let call = call.null_as_array();
    let list = list_of(ordered_element(&call)?);
    Ok(BoundExpr::call(call.args, list, |args| {
        let lists = args.lists(0)?;
        let identities = identities([&lists.elements])?;
        let picks = Picks::new(args, |row, picks| {
            let mut seen = HashSet::default();
            picks.extend(0, lists.at(row).filter(|at| seen.insert(identities[0].row(*at))));
            Ok(true)
        })?;
        picks.finish(args, &[&normalise(&lists.elements)?])
    }))
}

/// Converts two arrays to one type.
fn of_one_type(mut call: Call) -> Result<Call> {
    let list = list_of(tightest_type(&call.element(0)?, &call.element(1)?)?);
    require_order(&list)?;
    call.args = vec![call.cast(0, &list)?, call.cast(1, &list)?];
    Ok(call)
}

/// The distinct elements of the first array that the second has, or those that it lacks.
fn keep_if_shared(call: Call, is_shared: bool) -> Result<BoundExpr> {
    let call = of_one_type(call)?;
    let list = call.type_of(0).clone();
    Ok(BoundExpr::call(call.args, list, move |args| {
        let (left, right) = (args.lists(0)?, args.lists(1)?);
        let identities = identities([&left.elements, &right.elements])?;
        let picks = Picks::new(args, |row, picks| {
            let others = HashSet::from_iter(right.at(row).map(|at| identities[1].row(at)));
            let mut seen = HashSet::default();
            let kept =
                left.at(row).filter(|at| others.contains(&identities[0].row(*at)) == is_shared);
            picks.extend(0, kept.filter(|at| seen.insert(identities[0].row(*at))));
            Ok(true)
        })?;
        picks.finish(args, &[&normalise(&left.elements)?])
    }))
}

fn overlap(call: Call) -> Result<BoundExpr> {
    Ok(BoundExpr::call(of_one_type(call)?.args, Boolean, |args: &Args| {
        let (left, right) = (args.lists(0)?, args.lists(1)?);
        let identities = identities([&left.elements, &right.elements])?;
        let found: BooleanArray = args.collect(|row| {
            let known = right.at(row).filter(|at| !right.is_null(*at));
            let others = HashSet::from_iter(known.map(|at| identities[1].row(at)));
            let found = left.at(row).any(|at| others.contains(&identities[0].row(at)));
            let has_null =
                [&left, &right].iter().any(|list| list.at(row).any(|at| list.is_null(at)));
            Ok((found || !has_null || left.at(row).is_empty() || right.at(row).is_empty())
                .then_some(found))
        })?;
        Ok(Arc::new(found))
    }))
}

fn sort_array(call: Call) -> Result<BoundExpr> {
    let mut call = call.null_as_array().or_default(1, true);
    let is_ascending =
        call.args[1].as_constant().and_then(|flag| flag.as_boolean_opt()?.iter().next()?);
    let is_ascending =
        is_ascending.ok_or_else(|| Error::invalid("argument 2 must be `true` or `false`"))?;
    call.args.truncate(1);
    sort(call, if is_ascending { |order, _| order } else { |order: Ordering, _| order.reverse() })
}

/// `adjust` gets the ascending order of two elements, with null as the least, and whether one of
/// them is null.
fn sort(call: Call, adjust: fn(Ordering, bool) -> Ordering) -> Result<BoundExpr> {
    let list = list_of(ordered_element(&call)?);
    Ok(BoundExpr::call(call.args, list, move |args| {
        let lists = args.lists(0)?;
        let order = comparator(&lists.elements, &lists.elements)?;
        let picks = Picks::new(args, |row, picks| {
            let mut sorted = Vec::from_iter(lists.at(row));
            sorted.sort_by(|a, b| adjust(order(*a, *b), lists.is_null(*a) || lists.is_null(*b)));
            picks.extend(0, sorted);
            Ok(true)
        })?;
        picks.finish(args, &[&lists.elements])
    }))
}
