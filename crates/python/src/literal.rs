//! Python's values and names as Spark SQL, so that text from users stays text.

use prodelta::chrono::{NaiveDate, NaiveDateTime};
use prodelta::{Literal, col, lit};
use pyo3::prelude::*;
use pyo3::types::{
    PyBytes, PyDate, PyDateTime, PyDict, PyFloat, PyFrozenSet, PyList, PyMapping, PySet, PyString,
    PyTuple,
};

use crate::arguments::{Pairs, instant};
use crate::errors::{invalid, to_python, wrong_type};

/// The Spark SQL for a value, to put into a filter or an update.
///
/// It takes `None`, a bool, a number, text, bytes, a date or a datetime. A datetime without a time
/// zone is a `timestamp_ntz`, and pandas' `NA` and `NaT` are null. A list, a tuple or a set of such
/// values is an array, and may follow `IN`. A dict with text keys is a struct.
#[pyfunction]
pub(crate) fn literal(value: &Bound<'_, PyAny>) -> PyResult<String> {
    nested(value, 0)
}

fn nested(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<String> {
    /// A list may contain itself.
    const MAX_DEPTH: usize = 32;
    if depth > MAX_DEPTH {
        return Err(invalid(format!("the value is nested more than {MAX_DEPTH} deep")));
    }
    if let Ok(fields) = value.cast::<PyDict>() {
        let fields = fields.iter().map(|(name, value)| {
            let name = name.extract::<String>().map_err(|_| wrong_type("a field's name", &name))?;
            Ok(format!("{}, {}", lit(name), nested(&value, depth + 1)?))
        });
        return Ok(format!("named_struct({})", fields.collect::<PyResult<Vec<_>>>()?.join(", ")));
    }
    if value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>()
    {
        let items = value.try_iter()?.map(|item| nested(&item?, depth + 1));
        return Ok(format!("array({})", items.collect::<PyResult<Vec<_>>>()?.join(", ")));
    }
    let sql = lit(to_literal(value)?).to_string();
    // After another minus it would start a comment.
    Ok(if sql.starts_with('-') { format!("({sql})") } else { sql })
}

/// The Spark SQL for the column called `name`, whatever characters that has.
#[pyfunction]
pub(crate) fn column(name: &str) -> String {
    col(name).to_string()
}

fn to_literal(value: &Bound<'_, PyAny>) -> PyResult<Literal> {
    Ok(if value.is_none() || is_missing_in_pandas(value)? {
        Literal::null()
    } else if let Ok(flag) = value.extract::<bool>() {
        flag.into()
    } else if value.hasattr("__index__")? {
        let number = value.extract::<i32>().map(Literal::from);
        number
            .or_else(|_| value.extract::<i64>().map(Literal::from))
            .or_else(|_| decimal(value.str()?))?
    } else if value.is_instance_of::<PyFloat>() {
        value.extract::<f64>()?.into()
    } else if value.is_instance_of::<PyString>() {
        value.extract::<String>()?.into()
    } else if value.is_instance_of::<PyBytes>() {
        value.extract::<&[u8]>()?.into()
    } else if value.is_instance_of::<PyDateTime>() {
        match instant(value)? {
            Some(instant) => instant.into(),
            None => value.extract::<NaiveDateTime>()?.into(),
        }
    } else if value.is_instance_of::<PyDate>() {
        value.extract::<NaiveDate>()?.into()
    } else if value.is_instance(&value.py().import("decimal")?.getattr("Decimal")?)? {
        decimal(value.call_method1("__format__", ("f",))?.str()?)?
    } else {
        return Err(wrong_type(
            "None, a bool, a number, text, bytes, a date, a datetime, a list or a dict",
            value,
        ));
    })
}

fn is_missing_in_pandas(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    let class = value.get_type();
    Ok(matches!(&*class.name()?.to_cow()?, "NAType" | "NaTType")
        && class.module()?.to_cow()?.starts_with("pandas"))
}

/// From digits with an optional sign and point.
fn decimal(digits: Bound<'_, PyString>) -> PyResult<Literal> {
    let digits = digits.to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    match (format!("{whole}{fraction}").parse(), u8::try_from(fraction.len())) {
        (Ok(unscaled), Ok(scale)) => Literal::decimal(unscaled, scale).map_err(to_python),
        _ => Err(invalid(format!("{digits} is no decimal of at most 38 digits"))),
    }
}

/// Columns and their new values, as SQL. A string is SQL already, and any other value a constant.
pub(crate) struct Values(pub(crate) Pairs);

impl FromPyObject<'_, '_> for Values {
    type Error = PyErr;

    fn extract(values: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let items: Vec<(String, Bound<'_, PyAny>)> =
            values.cast::<PyMapping>()?.items()?.extract()?;
        let pairs = items.into_iter().map(|(name, value)| {
            let sql =
                if value.is_instance_of::<PyString>() { value.extract() } else { literal(&value) };
            let named = |error: PyErr| {
                PyErr::from_type(
                    error.get_type(value.py()),
                    format!("column {name:?}: {}", error.value(value.py())),
                )
            };
            Ok((name.clone(), sql.map_err(named)?))
        });
        pairs.collect::<PyResult<_>>().map(|pairs| Self(Pairs(pairs)))
    }
}
