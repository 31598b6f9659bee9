//! Functions that take any type, and those that make structs.

use std::sync::Arc;

use arrow::array::{BooleanArray, NullArray, StructArray, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType as ArrowType, Field, Fields, Int32Type};
use prodelta_core::{Error, Result};

use super::{Call, Function, MANY};
use crate::BoundExpr;
use crate::bind::{argument, case, coalesce, compare, require_order, unify};
use crate::bound::Op;
use crate::eval::{self, Value, nan_rows, rows_where, valid_rows};
use crate::syntax::Comparison;
use crate::types::type_name;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["coalesce"], 1..=MANY, |call| coalesce(call.args)),
    Function(&["nvl", "ifnull"], 2..=2, |call| coalesce(call.args)),
    Function(&["if", "iff"], 3..=3, |call| case(call.args)),
    Function(&["nullif"], 2..=2, null_if),
    Function(&["isnull"], 1..=1, |call| Ok(BoundExpr::predicate(Op::IsNull, call.args))),
    Function(&["isnotnull"], 1..=1, |call| {
        Ok(BoundExpr::predicate(Op::Not, vec![BoundExpr::predicate(Op::IsNull, call.args)]))
    }),
    Function(&["greatest"], 2..=MANY, |call| extreme(call, Comparison::Gt)),
    Function(&["least"], 2..=MANY, |call| extreme(call, Comparison::Lt)),
    Function(&["nvl2"], 3..=3, |call| {
        case(vec![BoundExpr::predicate(Op::IsNull, vec![call.arg(0)]), call.arg(2), call.arg(1)])
    }),
    Function(&["nanvl"], 2..=2, unless_nan),
    Function(&["elt"], 2..=MANY, nth_argument),
    Function(&["typeof"], 1..=1, |call| Ok(BoundExpr::literal(type_name(call.type_of(0))))),
    Function(&["assert_true"], 1..=2, assert_true),
    Function(&["struct"], 0..=MANY, unnamed_struct),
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

/// The first argument, or the second if the first is NaN.
fn unless_nan(call: Call) -> Result<BoundExpr> {
    let is_float = |index| matches!(call.type_of(index), ArrowType::Float32 | ArrowType::Null);
    let are_floats = *call.type_of(0) == ArrowType::Float32 && is_float(1);
    let to = if are_floats { ArrowType::Float32 } else { ArrowType::Float64 };
    let (value, other) = (argument(call.arg(0), &to)?, argument(call.arg(1), &to)?);
    let is_nan = BoundExpr::call(vec![value.clone()], ArrowType::Boolean, |args| {
        Ok(Arc::new(BooleanArray::new(nan_rows(&args.array(0)?), None)))
    });
    case(vec![is_nan, other, value])
}

fn assert_true(call: Call) -> Result<BoundExpr> {
    let call = call.or_default(1, "the condition is not true");
    call.typed(&[ArrowType::Boolean, ArrowType::Utf8View], ArrowType::Null, |args| {
        let holds = rows_where(&args.value(0)?.clone().into_booleans(args.len())?, true);
        match (!&holds).set_indices().next() {
            Some(row) => Err(Error::invalid(format!(
                "assert_true(): {}",
                args.text(1)?.get(row).unwrap_or("NULL")
            ))),
            None => Ok(Arc::new(NullArray::new(args.len()))),
        }
    })
}

/// `decode(subject, value, result, ..., default)`, in which null equals null.
pub(super) fn switch(call: Call) -> Result<BoundExpr> {
    let (pairs, default) = call.args[1..].as_chunks::<2>();
    let mut branches = Vec::new();
    for [value, result] in pairs {
        branches
            .extend([compare(Comparison::NullSafeEq, call.arg(0), value.clone())?, result.clone()]);
    }
    branches
        .push(default.first().cloned().unwrap_or_else(|| BoundExpr::null(&ArrowType::Utf8View)));
    case(branches)
}

/// `elt(n, first, second, ...)`, which evaluates only the argument that it gives.
fn nth_argument(call: Call) -> Result<BoundExpr> {
    let (index, choices) = (argument(call.arg(0), &ArrowType::Int32)?, &call.args[1..]);
    let are_bytes = choices.iter().all(|choice| *choice.data_type() == ArrowType::BinaryView);
    let to = if are_bytes { ArrowType::BinaryView } else { ArrowType::Utf8View };
    let mut branches = Vec::new();
    for (number, choice) in (1_i32..).zip(choices) {
        branches.push(compare(Comparison::Eq, index.clone(), BoundExpr::literal(number))?);
        branches.push(argument(choice.clone(), &to)?);
    }
    let count = choices.len();
    branches.push(BoundExpr::call(vec![index], to, move |args| {
        let indexes = args.primitive::<Int32Type>(0)?;
        let mut known = (0..args.len()).filter_map(|row| indexes.get(row));
        match known.find(|index| !(1..=count as i64).contains(&i64::from(*index))) {
            Some(index) => {
                Err(Error::invalid(format!("elt(): {index} is not between 1 and {count}")))
            }
            None => Ok(new_null_array(args.data_type(), args.len())),
        }
    }));
    case(branches)
}

fn unnamed_struct(mut call: Call) -> Result<BoundExpr> {
    let named = call.args.iter().zip(&call.names).zip(1..).flat_map(|((value, name), number)| {
        let name = name.clone().unwrap_or_else(|| format!("col{number}"));
        [BoundExpr::literal(name), value.clone()]
    });
    call.args = named.collect();
    named_struct(call)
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
    Ok(BoundExpr::call(values, data_type, move |args| {
        let columns = (0..fields.len()).map(|index| args.array(index)).collect::<Result<_>>()?;
        Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, None, args.len())?))
    }))
}
