//! Compares a file's logged statistics with its rows.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{DataType, Float64Type};
use prodelta_core::arrays::struct_child;
use prodelta_core::{Error, Result};
use prodelta_expr::Bounds;
use prodelta_log::actions::FileList;
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::skipping::{LoggedStatistics, StatisticsColumn};
use serde_json::Value;

use crate::clause::Clause;

/// The fields of a table that statistics may cover.
#[derive(Debug)]
pub(super) struct Leaves {
    /// The names that users see, from the top-level column down.
    names: Vec<Vec<String>>,
    columns: Vec<StatisticsColumn>,
}

/// What the log says of the rows of a list of files.
#[derive(Debug)]
pub(super) struct LoggedClaims {
    logged: LoggedStatistics,
    /// The bounds of each field as file skipping uses them, widened to allow for each writer's
    /// rounding.
    bounds: Vec<Bounds>,
}

/// What the rows of one file showed of one field.
#[derive(Debug, Clone, Default)]
pub(super) struct ObservedValues {
    nulls: u64,
    values: u64,
    below_min: bool,
    above_max: bool,
    /// Whether a value equals the bound. Only exact types are looked at.
    reaches_min: bool,
    reaches_max: bool,
}

/// How a file's statistics relate to its live rows.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    /// The file has no deleted rows.
    AllRows,
    /// They may describe deleted rows too.
    Wide,
    /// They claim to describe only the rows that the deletion vector leaves.
    Tight,
}

impl Coverage {
    pub(super) fn of(list: &FileList, row: usize) -> Self {
        // A checkpoint's struct may lack `tightBounds`, so only JSON is believed.
        let json = list.stats().filter(|stats| stats.is_valid(row)).map(|stats| stats.value(row));
        let is_tight = |json| {
            serde_json::from_str::<Value>(json).is_ok_and(|stats| stats["tightBounds"] != false)
        };
        match list.num_deleted(row) {
            None | Some(0) => Self::AllRows,
            Some(_) if json.is_some_and(is_tight) => Self::Tight,
            Some(_) => Self::Wide,
        }
    }
}

impl Leaves {
    pub(super) fn new(config: &TableConfiguration) -> Self {
        let (paths, columns): (Vec<_>, _) = StatisticsColumn::all(config).into_iter().unzip();
        Self {
            names: paths
                .iter()
                .map(|path| config.schema().names_at(path.column, &path.fields))
                .collect(),
            columns,
        }
    }

    pub(super) fn claims(&self, list: &FileList) -> Result<LoggedClaims> {
        let logged = LoggedStatistics::read(list, &self.columns)?;
        let bounds = self.columns.iter().enumerate().map(|(at, column)| logged.bounds(at, column));
        Ok(LoggedClaims { bounds: bounds.collect(), logged })
    }

    pub(super) fn nothing_seen(&self) -> Vec<ObservedValues> {
        vec![ObservedValues::default(); self.columns.len()]
    }

    /// Compares `batch`, a part of file number `file`, with its `claims`, and adds the result to
    /// `seen`.
    pub(super) fn observe(
        &self,
        (claims, file): (&LoggedClaims, usize),
        coverage: Coverage,
        batch: &RecordBatch,
        seen: &mut [ObservedValues],
    ) -> Result<()> {
        for ((names, bounds), seen) in self.names.iter().zip(&claims.bounds).zip(seen) {
            let column = batch.column_by_name(&names[0]).cloned();
            let descend =
                |column| names[1..].iter().try_fold(column, |up, name| struct_child(&up, name));
            let Some(values) = column.and_then(descend) else { continue };
            seen.nulls += values.null_count() as u64;
            seen.values += (values.len() - values.null_count()) as u64;
            seen.below_min |= any_beyond(&values, bounds.min.slice(file, 1), Side::Below)?;
            seen.above_max |= any_beyond(&values, bounds.max.slice(file, 1), Side::Above)?;
            if coverage == Coverage::Tight {
                seen.reaches_min |= reaches(&values, bounds.min.slice(file, 1))?;
                seen.reaches_max |= reaches(&values, bounds.max.slice(file, 1))?;
            }
        }
        Ok(())
    }

    /// The claims that the live rows of a file disprove.
    pub(super) fn faults(
        &self,
        (claims, file): (&LoggedClaims, usize),
        coverage: Coverage,
        seen: &[ObservedValues],
    ) -> Vec<Error> {
        let mut faults = Vec::new();
        for (leaf, seen) in seen.iter().enumerate() {
            let (bounds, counts) = (&claims.bounds[leaf], &claims.logged.columns[leaf].null_count);
            let wrong_count = match coverage {
                Coverage::AllRows | Coverage::Tight => {
                    counts.is_valid(file) && counts.value(file).cast_unsigned() != seen.nulls
                }
                Coverage::Wide => {
                    (seen.nulls > 0 && !bounds.may_have_null.value(file))
                        || (seen.values > 0 && !bounds.may_have_value.value(file))
                }
            };
            let is_loose = coverage == Coverage::Tight
                && seen.values > 0
                && !(seen.reaches_min && seen.reaches_max);
            let name = self.names[leaf].join(".");
            let claims = [
                (seen.below_min, "a value below its logged minimum"),
                (seen.above_max, "a value above its logged maximum"),
                (wrong_count, "another number of nulls than is logged"),
                (is_loose, "a bound that no live row has, though `tightBounds` is not false"),
            ];
            faults.extend(claims.into_iter().filter(|(wrong, _)| *wrong).map(|(_, what)| {
                (Clause::STATISTICS
                    .broken(format!("the statistics are wrong: column `{name}` has {what}")))
                .with_column(&name)
                .with_hint("Filters can miss its rows. Rewriting the file gives it new ones.")
            }));
        }
        faults
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Below,
    Above,
}

/// Whether one of `values` equals `bound`. Writers round or cut the bounds of all but integers and
/// dates, so any other passes.
fn reaches(values: &ArrayRef, bound: ArrayRef) -> Result<bool> {
    let is_exact = values.data_type().is_integer() || *values.data_type() == DataType::Date32;
    Ok(!is_exact || bound.is_null(0) || cmp::eq(values, &Scalar::new(bound))?.true_count() > 0)
}

fn any_beyond(values: &ArrayRef, bound: ArrayRef, side: Side) -> Result<bool> {
    if bound.is_null(0) {
        return Ok(false);
    }
    // Arrow's kernels order NaN and tell zeros apart, which bounds do not.
    if values.data_type().is_floating() {
        let bound = cast(&bound, &DataType::Float64)?.as_primitive::<Float64Type>().value(0);
        let beyond = |value: f64| if side == Side::Below { value < bound } else { value > bound };
        let values = cast(values, &DataType::Float64)?;
        return Ok(values.as_primitive::<Float64Type>().iter().flatten().any(beyond));
    }
    let compare = if side == Side::Below { cmp::lt } else { cmp::gt };
    let beyond: BooleanArray = compare(values, &Scalar::new(bound))?;
    Ok(beyond.true_count() > 0)
}
