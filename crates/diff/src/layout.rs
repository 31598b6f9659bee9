//! The role of each column in a diff, and turning paired rows into one row for each change.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, ListArray, RecordBatch, StringViewArray, StructArray, UInt32Array,
    new_null_array,
};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use prodelta_core::{Error, Result};
use prodelta_expr::{BoundExpr, Padding, Scope};
use prodelta_zset::Paired;

use crate::comparison::Comparison;
use crate::tolerance::Tolerance;

const CHANGE: &str = "_change";
const CHANGED_COLUMNS: &str = "_changed_columns";
const BEFORE: &str = "before";
const AFTER: &str = "after";

/// The columns of the paired rows. Every position here is an index into `fields`.
#[derive(Debug)]
pub(crate) struct DiffLayout {
    /// Their names are unique: a dropped column whose name was reused gets the suffix ` (dropped)`.
    pub(crate) fields: Vec<Field>,
    pub(crate) key: Vec<usize>,
    /// The columns in which a modified row can differ.
    pub(crate) compared: Vec<usize>,
    /// The columns of `after`.
    pub(crate) shown: Vec<usize>,
    /// The dropped columns, which `before` has after those of `after`.
    pub(crate) dropped: Vec<usize>,
    pub(crate) filter: Option<BoundExpr>,
    /// One for each compared column.
    tolerances: Vec<Tolerance>,
    /// Whether two rows that were paired as different may yet count as equal.
    pub(crate) is_lenient: bool,
}

impl DiffLayout {
    pub(crate) fn new(pairs: &prodelta_cdf::Comparison, comparison: &Comparison) -> Result<Self> {
        let fields = pairs.schema.fields().iter();
        let mut fields: Vec<_> = fields.map(|f| Field::clone(f).with_nullable(true)).collect();
        let name = |at: &usize| pairs.schema.field(*at).name();
        let live = 0..pairs.dropped.start;
        let is_shown = |at: &usize| {
            let chosen = comparison.chosen.as_ref();
            pairs.key.contains(at) || chosen.is_none_or(|chosen| chosen.contains(name(at)))
        };
        for at in pairs.dropped.clone() {
            let is_taken = |other: &Field, by: &Field| other.name().eq_ignore_ascii_case(by.name());
            while (0..fields.len())
                .filter(|&other| other < at || other >= pairs.dropped.end)
                .any(|other| is_taken(&fields[other], &fields[at]))
            {
                let marked = format!("{} (dropped)", fields[at].name());
                fields[at].set_name(marked);
            }
        }
        let now_us = comparison.columns_of.storage().context().now_ms().saturating_mul(1000);
        let table = comparison.columns_of.schema();
        let names = table.name_index();
        let marked = fields.iter().map(|field| {
            let column = names.find(field.name()).map(|at| &table.fields[at]);
            column.and_then(Padding::of_column).map_or(field.clone(), |of| of.mark(field.clone()))
        });
        let scope = Scope::new(&Schema::new(Vec::from_iter(marked))).with_now(now_us);
        let filter = comparison.choices.filter.as_ref().map(|filter| filter.bind_predicate(&scope));
        let mut shown: Vec<_> = live.clone().filter(is_shown).collect();
        // Key columns that were not chosen come first, even one that was read for the filter.
        shown.sort_by_key(|at| comparison.chosen.iter().any(|chosen| chosen.contains(name(at))));
        let choices = &comparison.choices;
        if let Some(at) = pairs.key.iter().find(|at| choices.ignores(name(at))) {
            let message = format!("column `{}` is in the key, so it cannot be ignored", name(at));
            return Err(Error::invalid(message).with_column(name(at)));
        }
        // An ignored column is still read if the filter needs it.
        let others = live.filter(|at| !pairs.key.contains(at));
        let (ignored, compared): (Vec<_>, Vec<_>) =
            others.partition(|at| choices.ignores(name(at)));
        let tolerances = Vec::from_iter(compared.iter().map(|at| choices.tolerance_of(name(at))));
        let is_lenient = !ignored.is_empty() || tolerances.iter().any(|it| *it != Tolerance::NONE);
        if is_lenient && pairs.key.is_empty() {
            let what =
                if ignored.is_empty() { "a tolerance" } else { "a filter on an ignored column" };
            return Err(Error::invalid(format!("{what} needs a key, by which to pair the rows"))
                .with_hint("Name its columns (`key`).")
                .with_option("key"));
        }
        Ok(Self {
            key: pairs.key.clone(),
            compared,
            tolerances,
            is_lenient,
            shown,
            dropped: (pairs.dropped.clone())
                .filter(|at| comparison.dropped.contains(name(at)))
                .collect(),
            filter: filter.transpose()?,
            fields,
        })
    }

    pub(crate) fn name(&self, column: usize) -> &str {
        self.fields[column].name()
    }

    /// The names of the key and of the compared columns.
    pub(crate) fn compared_names(&self) -> HashSet<&str> {
        self.key.iter().chain(&self.compared).map(|&column| self.name(column)).collect()
    }

    /// For each compared column, the modified rows in which it differs.
    pub(crate) fn differences(&self, pairs: &Paired) -> Result<Vec<BooleanBuffer>> {
        let Paired { before, after, .. } = pairs;
        let differs = |(&at, tolerance): (&usize, &Tolerance)| {
            Ok(!&tolerance.equal(before.column(at), after.column(at))?)
        };
        self.compared.iter().zip(&self.tolerances).map(differs).collect()
    }

    /// `pairs` without the modified rows in which no compared column differs enough.
    pub(crate) fn without_equal_rows(&self, pairs: Paired) -> Result<Paired> {
        let none = BooleanBuffer::new_unset(pairs.after.num_rows());
        let differs = self.differences(&pairs)?.iter().fold(none, |any, column| &any | column);
        let kept = BooleanArray::from(differs);
        let (before, after) = (&pairs.before, &pairs.after);
        let (before, after) =
            (filter_record_batch(before, &kept)?, filter_record_batch(after, &kept)?);
        Ok(Paired { before, after, ..pairs })
    }

    /// The columns of a diff's rows. Fails if a key column has the name of one that the diff adds.
    pub(crate) fn row_schema(&self) -> Result<SchemaRef> {
        let is_ours = |name: &&str| {
            [CHANGE, CHANGED_COLUMNS, BEFORE, AFTER]
                .iter()
                .any(|our| name.eq_ignore_ascii_case(our))
        };
        if let Some(name) = self.key.iter().map(|&at| self.name(at)).find(is_ours) {
            let message = format!("the key column `{name}` has the name of one that a diff adds");
            return Err(Error::invalid(message)
                .with_column(name)
                .with_hint("Rename it, choose another key, or ask only for the report."));
        }
        let mut fields = vec![Field::new(CHANGE, DataType::Utf8View, false)];
        fields.extend(self.key.iter().map(|&at| self.fields[at].clone()));
        fields.push(Field::new(CHANGED_COLUMNS, DataType::List(name_field()), false));
        for (name, columns) in [(BEFORE, &self.old_columns()), (AFTER, &self.shown)] {
            fields.push(Field::new(name, DataType::Struct(self.fields_at(columns)), true));
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// A batch for each kind of change that `pairs` has.
    pub(crate) fn rows(
        &self,
        schema: &SchemaRef,
        pairs: &Paired,
        differences: &[BooleanBuffer],
    ) -> Result<Vec<RecordBatch>> {
        let Paired { deleted, inserted, before, after } = pairs;
        let mut batches = Vec::new();
        for (change, keyed, old, new, differences) in [
            ("added", inserted, None, Some(inserted), &[][..]),
            ("modified", after, Some(before), Some(after), differences),
            ("deleted", deleted, Some(deleted), None, &[]),
        ] {
            let count = keyed.num_rows();
            if count == 0 {
                continue;
            }
            let labels = StringViewArray::from_iter_values(std::iter::repeat_n(change, count));
            let mut columns: Vec<ArrayRef> = vec![Arc::new(labels)];
            columns.extend(self.key.iter().map(|&at| keyed.column(at).clone()));
            columns.push(self.changed_names(differences, count)?);
            columns.push(self.image(old, &self.old_columns(), count)?);
            columns.push(self.image(new, &self.shown, count)?);
            batches.push(RecordBatch::try_new(schema.clone(), columns)?);
        }
        Ok(batches)
    }

    fn old_columns(&self) -> Vec<usize> {
        [&self.shown[..], &self.dropped].concat()
    }

    fn fields_at(&self, columns: &[usize]) -> Fields {
        columns.iter().map(|&at| self.fields[at].clone()).collect()
    }

    fn image(
        &self,
        rows: Option<&RecordBatch>,
        columns: &[usize],
        count: usize,
    ) -> Result<ArrayRef> {
        let fields = self.fields_at(columns);
        let Some(rows) = rows else { return Ok(new_null_array(&DataType::Struct(fields), count)) };
        let values = columns.iter().map(|&at| rows.column(at).clone()).collect();
        Ok(Arc::new(StructArray::try_new_with_length(fields, values, None, count)?))
    }

    /// The `_changed_columns` lists of `count` rows.
    fn changed_names(&self, differences: &[BooleanBuffer], count: usize) -> Result<ArrayRef> {
        let mut lengths = vec![0; count];
        differences.iter().flat_map(BooleanBuffer::set_indices).for_each(|row| lengths[row] += 1);
        let offsets = OffsetBuffer::<i32>::try_from_lengths(lengths).map_err(|error| {
            Error::unsupported("too many cells changed in one batch").with_source(error)
        })?;
        let mut next = offsets.to_vec();
        let mut items = vec![0; offsets[count] as usize];
        for (column, rows) in (0..).zip(differences) {
            for row in rows.set_indices() {
                items[next[row] as usize] = column;
                next[row] += 1;
            }
        }
        let names =
            StringViewArray::from_iter_values(self.compared.iter().map(|&at| self.name(at)));
        let items = take(&names, &UInt32Array::from(items), None)?;
        Ok(Arc::new(ListArray::try_new(name_field(), offsets, items, None)?))
    }
}

fn name_field() -> Arc<Field> {
    Arc::new(Field::new("element", DataType::Utf8View, true))
}
