//! `count`, `sum`, `avg` and variances by group, and `DISTINCT`, which is a grouping without functions.

use std::iter::zip;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_arrays;
use arrow::datatypes::{Int64Type, SchemaRef};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::compute;
use prodelta_zset::{ZSet, group_rows};

use super::linear::each;
use super::totals::{Grouping, Measure, Term};
use super::{by_key, difference};
use crate::graph::{Changes, Operator, Pass};
use crate::state::ArrangementLayout;

/// Keeps one row of running totals for each group.
///
/// An input row has the group key, and then one column for each measure. A row of totals has the
/// key, the group's row count, and the [totals](Measure::total_types) of each measure.
pub(crate) struct Sums {
    pub(crate) totals: ArrangementLayout,
    pub(crate) measures: Vec<Measure>,
    /// Whether there is a row even without input, as in an aggregate without `GROUP BY`.
    pub(crate) is_global: bool,
    pub(crate) schema: SchemaRef,
}

impl Operator for Sums {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let (sums, state) = (self.clone(), pass.state.of(&self.totals));
        let partial = each(inputs, pass, move |set| sums.partial(&set));
        let start = (self.is_global && pass.old_sources.is_none()).then(|| self.zeros());
        let parts = by_key(stream::iter(start).chain(partial).boxed(), &self.totals, pass);
        let changes = parts.and_then(move |partial| {
            let (sums, state) = (self.clone(), state.clone());
            async move {
                let old = state.look_up(partial.rows()).await?;
                let (kept, output) = compute(move || sums.step(&old, &partial)).await?;
                state.append(kept).await.map(|()| output)
            }
        });
        changes.boxed()
    }

    fn layouts(&self) -> Vec<&ArrangementLayout> {
        vec![&self.totals]
    }
}

impl Sums {
    fn width(&self) -> usize {
        self.totals.key.columns.len()
    }

    /// Adds `partial` to the `old` totals. Returns the change of the stored totals and that of the
    /// output.
    fn step(&self, old: &ZSet, partial: &ZSet) -> Result<(ZSet, ZSet)> {
        let all = ZSet::concat(&self.totals.schema, &[old.clone(), partial.clone()])?;
        let totals = all.rows().columns()[self.width()..].iter().cloned();
        let new = self.folded(&all, totals.map(Term::Values).collect())?;
        let counts = new.rows().column(self.width()).as_primitive::<Int64Type>();
        let exists = |row| self.is_global || counts.value(row) != 0;
        let new = new.filter(&BooleanBuffer::collect_bool(new.len(), exists))?;
        Ok((difference(old, &new)?, difference(&self.output(old)?, &self.output(&new)?)?))
    }

    /// The totals of one batch of input changes.
    fn partial(&self, set: &ZSet) -> Result<ZSet> {
        let mut terms = vec![Term::Rows(None)];
        for (values, measure) in zip(&set.rows().columns()[self.width()..], &self.measures) {
            let all = [
                Term::Rows(values.logical_nulls()),
                Term::Values(values.clone()),
                Term::Squares(values.clone()),
            ];
            terms.extend(all.into_iter().take(measure.total_count()));
        }
        self.folded(set, terms)
    }

    fn zeros(&self) -> Result<ZSet> {
        let none = Term::Values(Arc::new(Int64Array::new_null(0)));
        let grouping = Grouping { weights: &[], group_of: &[], groups: 1 };
        let totals =
            self.totals.schema.fields().iter().map(|it| grouping.total(&none, it.data_type()));
        Ok(ZSet::from_rows(assemble(&self.totals.schema, totals.collect::<Result<_>>()?, 1)?, 1))
    }

    /// One row for each key of `set`, with the weighted sums of `terms`.
    fn folded(&self, set: &ZSet, terms: Vec<Term>) -> Result<ZSet> {
        let keys = self.totals.key.of(set.rows());
        let groups = group_rows(&keys, set.len())?;
        let count = groups.first_rows.len();
        let mut columns = take_arrays(&keys, &UInt32Array::from(groups.first_rows), None)?;
        let grouping =
            Grouping { weights: set.weights(), group_of: &groups.group_of, groups: count };
        for (term, field) in zip(terms, &self.totals.schema.fields()[self.width()..]) {
            columns.push(match (&term, columns.get(self.width())) {
                // A column without nulls has as many values as the group has rows.
                (Term::Rows(None), Some(rows)) => rows.clone(),
                _ => grouping.total(&term, field.data_type())?,
            });
        }
        Ok(ZSet::from_rows(assemble(&self.totals.schema, columns, count)?, 1))
    }

    fn output(&self, totals: &ZSet) -> Result<ZSet> {
        let mut columns = self.totals.key.of(totals.rows());
        let mut rest = &totals.rows().columns()[self.width() + 1..];
        for (&measure, field) in zip(&self.measures, &self.schema.fields()[self.width()..]) {
            let own;
            (own, rest) = rest.split_at(measure.total_count());
            columns.push(measure.result(own, field.data_type())?);
        }
        totals.with_columns(&self.schema, columns)
    }
}
