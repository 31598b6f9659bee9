//! Functions that take a lambda. Each calls it once for all the elements of a batch, if it can.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, UInt32Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::DataType::{self as ArrowType, Boolean, Int32};
use foldhash::HashMap;
use prodelta_core::schema::{list_of, map_of};
use prodelta_core::{Error, Result};

use super::array::align;
use super::array_set::identities;
use super::call::expected;
use super::map::{assemble, map_type};
use super::{Call, Function};
use crate::BoundExpr;
use crate::bind::{Closure, argument, condition};
use crate::eval::{Args, Lists, Picks, rows_where};
use crate::types::{common_type, type_name};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["transform"], 1..=1, transform),
    Function(&["filter"], 1..=1, |call| {
        call.element_and_index().and_then(|types| filter(call, &types))
    }),
    Function(&["map_filter"], 1..=1, |call| call.entry(0).and_then(|types| filter(call, &types))),
    Function(&["exists"], 1..=1, |call| quantify(call, true)),
    Function(&["forall"], 1..=1, |call| quantify(call, false)),
    Function(&["aggregate", "reduce"], 2..=2, aggregate),
    Function(&["zip_with"], 2..=2, zip_with),
    Function(&["transform_keys"], 1..=1, |call| transform_entries(call, 0)),
    Function(&["transform_values"], 1..=1, |call| transform_entries(call, 1)),
    Function(&["map_zip_with"], 2..=2, map_zip_with),
];

pub(super) fn check_lambdas(name: &str, count: usize) -> Result<()> {
    let allowed = match name {
        "array_sort" => 0..=1,
        "aggregate" | "reduce" => 1..=2,
        _ if FUNCTIONS.iter().any(|function| function.0.contains(&name)) => 1..=1,
        _ => 0..=0,
    };
    match count {
        _ if allowed.contains(&count) => Ok(()),
        0 => Err(Error::invalid("the last argument must be a lambda, such as `x -> x + 1`")),
        _ => Err(Error::invalid("there are more lambdas than the function takes")),
    }
}

impl Call {
    /// Binds a lambda to parameters of `types`. The columns that it captures become arguments.
    pub(super) fn closure(
        &mut self,
        index: usize,
        types: &[ArrowType],
        convert: impl FnOnce(BoundExpr) -> Result<BoundExpr>,
    ) -> Result<Closure> {
        self.lambdas[index].bind(types, &mut self.args, convert)
    }

    /// The parameters of a lambda that takes an element, and perhaps its index.
    fn element_and_index(&self) -> Result<Vec<ArrowType>> {
        let index = (self.lambdas[0].parameters() > 1).then_some(Int32);
        Ok([self.element(0)?].into_iter().chain(index).collect())
    }
}

/// Refuses a body of any other type, as Spark does.
pub(super) fn returning(wanted: &ArrowType) -> impl FnOnce(BoundExpr) -> Result<BoundExpr> {
    move |body| match body.data_type() {
        found if found == wanted || found.is_null() => argument(body, wanted),
        found => Err(expected(&format!("a lambda that gives {}", type_name(wanted)), found)),
    }
}

/// The elements of the first argument, as the parameters of a lambda.
struct Elements {
    lists: Lists,
    picks: Picks,
    /// Elements and indexes, or keys and values.
    parameters: Vec<ArrayRef>,
}

impl Elements {
    fn new(args: &Args) -> Result<Self> {
        let lists = args.lists(0)?;
        let picks = Picks::all(&args.first(1), &lists)?;
        let elements = picks.gather(&[&lists.elements])?;
        let parameters = match args.value(0)?.array().data_type() {
            ArrowType::Map(..) => elements.as_struct().columns().to_vec(),
            _ => vec![
                elements,
                Arc::new(Int32Array::from_iter_values(picks.indexes().map(|index| index as i32))),
            ],
        };
        Ok(Self { lists, picks, parameters })
    }

    fn apply(&self, args: &Args, closure: &Closure) -> Result<ArrayRef> {
        closure.call(args, &self.picks.rows(), &self.parameters)
    }
}

fn transform(mut call: Call) -> Result<BoundExpr> {
    let closure = call.closure(0, &call.element_and_index()?, Ok)?;
    Ok(BoundExpr::call(call.args, list_of(closure.data_type().clone()), move |args| {
        let elements = Elements::new(args)?;
        elements.picks.wrap(args.data_type(), elements.apply(args, &closure)?)
    }))
}

/// Replaces the keys (0) or the values (1).
fn transform_entries(mut call: Call, part: usize) -> Result<BoundExpr> {
    let mut types = call.entry(0)?;
    let closure = call.closure(0, &types, Ok)?;
    types[part] = closure.data_type().clone();
    let [key, value] = types;
    Ok(BoundExpr::call(call.args, map_type(key, value)?, move |args| {
        let entries = Elements::new(args)?;
        let mut parts = entries.parameters.clone();
        parts[part] = entries.apply(args, &closure)?;
        assemble(args, &entries.picks, parts[0].clone(), parts[1].clone())
    }))
}

fn filter(mut call: Call, types: &[ArrowType]) -> Result<BoundExpr> {
    let (result, closure) = (call.type_of(0).clone(), call.closure(0, types, condition)?);
    Ok(BoundExpr::call(call.args, result, move |args| {
        let elements = Elements::new(args)?;
        let kept = rows_where(elements.apply(args, &closure)?.as_boolean(), true);
        let mut kept = kept.iter();
        let picks = Picks::new(&args.first(1), |row, picks| {
            picks.extend(0, elements.lists.at(row).filter(|_| kept.next() == Some(true)));
            Ok(true)
        })?;
        picks.finish(args, &[&elements.lists.elements])
    }))
}

/// The element at `index` of each of `rows`.
fn nth_elements(lists: &Lists, rows: &[usize], index: usize) -> Result<ArrayRef> {
    let positions = rows.iter().map(|row| (lists.at(*row).start + index) as u32);
    Ok(take(&lists.elements, &UInt32Array::from_iter_values(positions), None)?)
}

/// `exists`, which one true element decides, or `forall`, which one false element decides.
fn quantify(mut call: Call, decisive: bool) -> Result<BoundExpr> {
    let closure = call.closure(0, &[call.element(0)?], condition)?;
    Ok(BoundExpr::call(call.args, Boolean, move |args| {
        let elements = Elements::new(args)?;
        let mut verdicts = vec![Some(!decisive); args.len()];
        let record = |verdicts: &mut [Option<bool>], rows: &[usize], answers: ArrayRef| {
            for (row, answer) in rows.iter().zip(answers.as_boolean()) {
                if verdicts[*row] != Some(decisive) && answer != Some(!decisive) {
                    verdicts[*row] = answer;
                }
            }
        };
        if let Ok(answers) = elements.apply(args, &closure) {
            record(&mut verdicts, &elements.picks.rows(), answers);
        } else {
            // An element after the decisive one must raise no error, so go one index at a time.
            let mut rows = Vec::from_iter(0..args.len());
            for index in 0.. {
                rows.retain(|row| {
                    index < elements.lists.at(*row).len() && verdicts[*row] != Some(decisive)
                });
                if rows.is_empty() {
                    break;
                }
                record(
                    &mut verdicts,
                    &rows,
                    closure.call(args, &rows, &[nth_elements(&elements.lists, &rows, index)?])?,
                );
            }
        }
        let verdicts: BooleanArray = args.first(1).collect(|row| Ok(verdicts[row]))?;
        Ok(Arc::new(verdicts))
    }))
}

fn aggregate(mut call: Call) -> Result<BoundExpr> {
    let state = call.type_of(1).clone();
    let merge = call.closure(0, &[state.clone(), call.element(0)?], returning(&state))?;
    let finish = (call.lambdas.len() > 1)
        .then(|| call.closure(1, std::slice::from_ref(&state), Ok))
        .transpose()?;
    let result = finish.as_ref().map_or(&state, Closure::data_type).clone();
    Ok(BoundExpr::call(call.args, result, move |args| {
        let (lists, known) = (args.lists(0)?, args.first(1).complete_rows());
        let all_rows = Vec::from_iter(known.set_indices());
        let subset = |values: &ArrayRef, positions: &mut dyn Iterator<Item = usize>| {
            take(values, &UInt32Array::from_iter_values(positions.map(|at| at as u32)), None)
        };
        // The states of `rows`, whose arrays go on. The others' are set aside in `finished`.
        let (mut rows, mut states) =
            (all_rows.clone(), subset(&args.array(1)?, &mut known.set_indices())?);
        let (mut finished, mut sources) = (Vec::new(), vec![(0, 0); args.len()]);
        for index in 0.. {
            let (open, ended): (Vec<_>, Vec<_>) =
                (0..rows.len()).partition(|at| index < lists.at(rows[*at]).len());
            if !ended.is_empty() || open.is_empty() {
                ended
                    .iter()
                    .enumerate()
                    .for_each(|(position, at)| sources[rows[*at]] = (finished.len(), position));
                finished.push(subset(&states, &mut ended.into_iter())?);
                states = subset(&states, &mut open.iter().copied())?;
                rows = open.iter().map(|at| rows[*at]).collect();
            }
            if rows.is_empty() {
                break;
            }
            states = merge.call(args, &rows, &[states, nth_elements(&lists, &rows, index)?])?;
        }
        let sources = Vec::from_iter(all_rows.iter().map(|row| sources[*row]));
        let states = interleave(&Vec::from_iter(finished.iter().map(AsRef::as_ref)), &sources)?;
        let results = match &finish {
            Some(finish) => finish.call(args, &all_rows, &[states])?,
            None => states,
        };
        let mut next = 0..;
        let positions: UInt32Array = args.first(1).collect(|_| Ok(next.next()))?;
        Ok(take(&results, &positions, None)?)
    }))
}

fn zip_with(mut call: Call) -> Result<BoundExpr> {
    let closure = call.closure(0, &[call.element(0)?, call.element(1)?], Ok)?;
    Ok(BoundExpr::call(call.args, list_of(closure.data_type().clone()), move |args| {
        let (picks, pairs) = align(&args.first(2), &[args.lists(0)?, args.lists(1)?])?;
        picks.wrap(args.data_type(), closure.call(args, &picks.rows(), &pairs)?)
    }))
}

/// The keys of the first map come first, then those that only the second has.
fn map_zip_with(mut call: Call) -> Result<BoundExpr> {
    let ([left_key, left], [right_key, right]) = (call.entry(0)?, call.entry(1)?);
    let key = common_type(&left_key, &right_key)
        .ok_or_else(|| expected("maps with keys of one type", call.type_of(1)))?;
    call.args = vec![
        call.cast(0, &map_of(key.clone(), left.clone()))?,
        call.cast(1, &map_of(key.clone(), right.clone()))?,
    ];
    let closure = call.closure(0, &[key.clone(), left, right], Ok)?;
    Ok(BoundExpr::call(call.args, map_type(key, closure.data_type().clone())?, move |args| {
        let (left, right) = (args.lists(0)?, args.lists(1)?);
        let ((left_keys, left_values), (right_keys, right_values)) =
            (left.keys_and_values()?, right.keys_and_values()?);
        let identities = identities([&left_keys, &right_keys])?;
        let (mut from_left, mut from_right) = (Vec::new(), Vec::new());
        let picks = Picks::new(&args.first(2), |row, picks| {
            let mut slots = HashMap::default();
            for (side, maps) in [&left, &right].into_iter().enumerate() {
                for at in maps.at(row) {
                    let slot = *slots.entry(identities[side].row(at)).or_insert_with(|| {
                        picks.push(side, Some(at));
                        from_left.push(None);
                        from_right.push(None);
                        from_left.len() - 1
                    });
                    let positions = if side == 0 { &mut from_left } else { &mut from_right };
                    positions[slot].get_or_insert(at as u32);
                }
            }
            Ok(true)
        })?;
        let keys = picks.gather(&[&left_keys, &right_keys])?;
        let parameters = [
            keys.clone(),
            take(&left_values, &UInt32Array::from(from_left), None)?,
            take(&right_values, &UInt32Array::from(from_right), None)?,
        ];
        assemble(args, &picks, keys, closure.call(args, &picks.rows(), &parameters)?)
    }))
}
