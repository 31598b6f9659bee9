//! What `compare` takes as a side.

use std::path::PathBuf;

use prodelta::{DiffSide, Runtime};
use prodelta_input::{Input, names_files};
use pyo3::prelude::*;

use crate::errors::{invalid, to_python, wrong_type};
use crate::input::{self, Json};
use crate::records::log_remark;
use crate::runtime::wait;
use crate::snapshot::Snapshot;
use crate::table::Table;

/// Files and frames get the limits of the other side's table, and text gets its types.
pub(crate) fn sides(
    left: &Bound<'_, PyAny>,
    right: &Bound<'_, PyAny>,
) -> PyResult<(DiffSide, DiffSide)> {
    let (old, new) = (state(left)?, state(right)?);
    let known = old.iter().chain(&new).next();
    let runtime = known.map_or_else(Runtime::new, |it| prodelta::Table::of(it).runtime().clone());
    let mut sides =
        [(left, "left", old.map(DiffSide::from)), (right, "right", new.map(DiffSide::from))];
    for (value, name, side) in &mut sides {
        if side.is_none() && path(value)?.is_none() {
            *side = Some(frame(value, name, &runtime)?);
        }
    }
    let (py, input, paths) =
        (left.py(), Input::default(), [path(left)?, path(right)?].map(Option::unwrap_or_default));
    let like = match sides.iter().find_map(|(.., side)| side.as_ref()) {
        Some(side) => side.schema().clone(),
        None => wait(py, input.columns_of_both([&paths[0], &paths[1]], &runtime))?,
    };
    let or_files = |side: Option<DiffSide>, path: &str| {
        side.map_or_else(|| wait(py, input.side(path, like.clone(), &runtime, log_remark)), Ok)
    };
    let [(.., old), (.., new)] = sides;
    Ok((or_files(old, &paths[0])?, or_files(new, &paths[1])?))
}

/// The state of a table that `value` stands for, if it does.
fn state(value: &Bound<'_, PyAny>) -> PyResult<Option<prodelta::Snapshot>> {
    if let Ok(state) = value.cast::<Snapshot>() {
        return Ok(Some(state.get().0.clone()));
    }
    let table = match (value.cast::<Table>(), path(value)?) {
        (Ok(table), _) => table.get().connected()?,
        (_, Some(path)) if !names_files(&path) => prodelta::Table::new(path).map_err(to_python)?,
        _ => return Ok(None),
    };
    wait(value.py(), table.snapshot()).map(Some)
}

fn frame(value: &Bound<'_, PyAny>, name: &str, runtime: &Runtime) -> PyResult<DiffSide> {
    if value.is_instance_of::<Json>() {
        return Err(wrong_type("rows that have columns", value));
    }
    wait(value.py(), DiffSide::of_rows(name, input::rows(value)?.into_rows(), runtime))
}

fn path(value: &Bound<'_, PyAny>) -> PyResult<Option<String>> {
    let Ok(path) = value.extract::<PathBuf>() else { return Ok(None) };
    let text = path.into_os_string().into_string();
    text.map(Some).map_err(|path| invalid(format!("{path:?} is not UTF-8")))
}
