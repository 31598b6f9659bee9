//! Functions that make maps, or take them apart.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::datatypes::DataType::{self as ArrowType, Utf8View};
use arrow::datatypes::Field;
use foldhash::HashSet;
use prodelta_core::schema::{list_of, map_of};
use prodelta_core::{Error, Result};

use super::array::{array, chain};
use super::array_set::{identities, position};
use super::call::expected;
use super::{Call, Function, MANY};
use crate::BoundExpr;
use crate::bind::{compare, unify};
use crate::cast::describe;
use crate::eval::{Args, Picks, normalise};
use crate::syntax::Comparison;
use crate::types::{is_ordered, struct_fields, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["map"], 0..=MANY, from_pairs),
    Function(&["map_from_arrays"], 2..=2, from_arrays),
    Function(&["map_from_entries"], 1..=1, from_entries),
    Function(&["map_concat"], 0..=MANY, concat),
    Function(&["map_keys"], 1..=1, |call| part(call, 0)),
    Function(&["map_values"], 1..=1, |call| part(call, 1)),
    Function(&["map_entries"], 1..=1, entries),
    Function(&["map_contains_key"], 2..=2, |call| {
        if call.type_of(1).is_null() {
            return Err(expected("a key", call.type_of(1)));
        }
        let keys = part(Call::of(vec![call.arg(0)]), 0)?;
        compare(Comparison::Gt, position(Call::of(vec![keys, call.arg(1)]))?, BoundExpr::literal(0))
    }),
];

pub(super) fn map_type(key: ArrowType, value: ArrowType) -> Result<ArrowType> {
    if !is_ordered(&key) {
        return Err(Error::invalid(format!("a map cannot have keys of type {}", type_name(&key))));
    }
    Ok(map_of(key, value))
}

fn pairs(keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    let fields = pair_fields(keys.data_type(), values.data_type());
    Ok(Arc::new(StructArray::try_new(fields.into(), vec![keys, values], None)?))
}

fn pair_fields(key: &ArrowType, value: &ArrowType) -> Vec<Field> {
    vec![Field::new("key", key.clone(), true), Field::new("value", value.clone(), true)]
}

/// Builds maps with the lengths of `picks`. A null or repeated key is an error.
pub(super) fn assemble(
    args: &Args,
    picks: &Picks,
    keys: ArrayRef,
    values: ArrayRef,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(Error::invalid("a map cannot have null as a key"));
    }
    let identities = identities([&keys])?;
    let mut start = 0;
    for length in picks.lengths() {
        let mut seen = HashSet::default();
        if let Some(at) = (start..start + length).find(|at| !seen.insert(identities[0].row(*at))) {
            return Err(Error::invalid(format!(
                "a map cannot have the key {} twice",
                describe(&keys, at)
            )));
        }
        start += length;
    }
    picks.wrap(args.data_type(), pairs(normalise(&keys)?, values)?)
}

fn assemble_entries(args: &Args, picks: &Picks, entries: &ArrayRef) -> Result<ArrayRef> {
    let entries = entries.as_struct();
    assemble(args, picks, entries.column(0).clone(), entries.column(1).clone())
}

fn from_pairs(call: Call) -> Result<BoundExpr> {
    let (pairs, []) = call.args.as_chunks::<2>() else {
        return Err(Error::invalid("expected pairs of a key and a value"));
    };
    let (keys, values) = pairs.iter().map(|[key, value]| (key.clone(), value.clone())).unzip();
    from_arrays(Call::of(vec![array(keys)?, array(values)?]))
}

fn from_arrays(call: Call) -> Result<BoundExpr> {
    let call = call.null_as(2, &list_of(ArrowType::Null));
    let result = map_type(call.element(0)?, call.element(1)?)?;
    Ok(BoundExpr::call(call.args, result, |args| {
        let (keys, values) = (args.lists(0)?, args.lists(1)?);
        let (key_picks, value_picks) = (Picks::all(args, &keys)?, Picks::all(args, &values)?);
        if key_picks.lengths() != value_picks.lengths() {
            return Err(Error::invalid("a map needs as many keys as values"));
        }
        assemble(
            args,
            &key_picks,
            key_picks.gather(&[&keys.elements])?,
            value_picks.gather(&[&values.elements])?,
        )
    }))
}

/// A null entry gives null.
fn from_entries(call: Call) -> Result<BoundExpr> {
    let element = call.element(0)?;
    let Some([key, value]) = struct_fields(&element).map(|fields| &fields[..]) else {
        return Err(expected("an array of structs with two fields", call.type_of(0)));
    };
    Ok(BoundExpr::call(
        call.args,
        map_type(key.data_type().clone(), value.data_type().clone())?,
        |args| {
            let lists = args.lists(0)?;
            let picks = Picks::new(args, |row, picks| {
                picks.extend(0, lists.at(row));
                Ok(!lists.at(row).any(|at| lists.is_null(at)))
            })?;
            assemble_entries(args, &picks, &picks.gather(&[&lists.elements])?)
        },
    ))
}

fn concat(call: Call) -> Result<BoundExpr> {
    if call.args.is_empty() {
        return Call::of(vec![from_pairs(call)?]).cast(0, &map_of(Utf8View, Utf8View));
    }
    for index in 0..call.args.len() {
        let [key, value] = call.entry(index)?;
        map_type(key, value)?;
    }
    let (maps, result) = unify(call.args)?;
    Ok(BoundExpr::call(maps, result, |args| {
        let (picks, entries) = chain(args)?;
        assemble_entries(args, &picks, &entries)
    }))
}

/// The keys (0) or the values (1).
fn part(call: Call, index: usize) -> Result<BoundExpr> {
    let call = call.null_as(1, &map_of(ArrowType::Null, ArrowType::Null));
    let result = list_of(call.entry(0)?[index].clone());
    Ok(BoundExpr::call(call.args, result, move |args| {
        let maps = args.lists(0)?;
        Picks::all(args, &maps)?.finish(args, &[maps.elements.as_struct().column(index)])
    }))
}

fn entries(call: Call) -> Result<BoundExpr> {
    let [key, value] = call.entry(0)?;
    Ok(BoundExpr::call(
        call.args,
        list_of(ArrowType::Struct(pair_fields(&key, &value).into())),
        |args| {
            let maps = args.lists(0)?;
            let (keys, values) = maps.keys_and_values()?;
            Picks::all(args, &maps)?.finish(args, &[&pairs(keys, values)?])
        },
    ))
}
