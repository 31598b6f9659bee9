//! The kinds of argument that many methods take.

use prodelta::Ref;
use prodelta::chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDate, PyDateTime, PyInt, PyMapping, PyString, PyTzInfo};

use crate::errors::{invalid, to_python, wrong_type};

/// A list of names, or a single one.
#[derive(Debug, Clone, Default)]
pub(crate) struct Names(pub(crate) Vec<String>);

impl FromPyObject<'_, '_> for Names {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match value.is_instance_of::<PyString>() {
            true => Ok(Self(vec![value.extract()?])),
            false => value.extract().map(Self),
        }
    }
}

/// The items of a mapping from text to text, in its order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Pairs(pub(crate) Vec<(String, String)>);

impl FromPyObject<'_, '_> for Pairs {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let items: Vec<(String, Bound<'_, PyAny>)> =
            value.cast::<PyMapping>()?.items()?.extract()?;
        let pairs = items.into_iter().map(|(key, value)| match value.extract() {
            Ok(text) => Ok((key, text)),
            Err(_) => Err(wrong_type(&format!("text for {key:?}"), &value)),
        });
        pairs.collect::<PyResult<_>>().map(Self)
    }
}

/// A version, a time, or the text of a [`Ref`].
#[derive(Debug, Clone)]
pub(crate) struct State(pub(crate) Ref);

impl FromPyObject<'_, '_> for State {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let is_number = value.is_instance_of::<PyInt>() || value.hasattr("__index__")?;
        Ok(Self(if value.is_instance_of::<PyString>() {
            value.extract::<String>()?.parse().map_err(to_python)?
        } else if is_number && !value.is_instance_of::<PyBool>() {
            Ref::version(value.extract().map_err(|_| invalid(format!("{} is no version", *value)))?)
        } else if value.is_instance_of::<PyDateTime>() {
            let unclear = || invalid("a datetime that names a state needs a time zone");
            Ref::time(instant(&value)?.ok_or_else(unclear)?)
        } else if value.is_instance_of::<PyDate>() {
            Ref::time(NaiveDateTime::from(value.extract::<NaiveDate>()?).and_utc())
        } else {
            return Err(wrong_type("a version, a datetime or a name", &value));
        }))
    }
}

impl State {
    pub(crate) fn or_latest(state: Option<Self>) -> Ref {
        state.map_or_else(Ref::latest, |state| state.0)
    }
}

/// The moment of a `datetime`, unless it has no time zone.
pub(crate) fn instant(time: &Bound<'_, PyAny>) -> PyResult<Option<DateTime<Utc>>> {
    if time.call_method0("utcoffset")?.is_none() {
        return Ok(None);
    }
    time.call_method1("astimezone", (PyTzInfo::utc(time.py())?,))?.extract().map(Some)
}

/// The value that `word` stands for among `choices`.
pub(crate) fn choose<T: Copy>(argument: &str, word: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|(name, _)| *name == word).map(|(_, value)| *value).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| *name)).join(", ");
        invalid(format!("`{argument}` is one of {names}, and not `{word}`"))
    })
}

/// Hands optional arguments to a builder.
pub(crate) trait Given: Sized {
    fn with<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }

    fn with_flag(self, is_set: bool, set: impl FnOnce(Self) -> Self) -> Self {
        if is_set { set(self) } else { self }
    }

    fn with_names(self, names: Option<Names>, set: impl FnOnce(Self, Vec<String>) -> Self) -> Self {
        self.with(names.map(|names| names.0), set)
    }

    fn with_each(self, names: Option<Names>, set: impl Fn(Self, String) -> Self) -> Self {
        names.unwrap_or_default().0.into_iter().fold(self, set)
    }

    fn with_pairs(self, pairs: Option<Pairs>, set: impl Fn(Self, String, String) -> Self) -> Self {
        pairs.unwrap_or_default().0.into_iter().fold(self, |so_far, (k, v)| set(so_far, k, v))
    }
}

impl<Builder> Given for Builder {}
