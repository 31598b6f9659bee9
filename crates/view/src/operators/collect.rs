//! `array_agg` and `string_agg`. A group's rows are kept, and it is collected anew when one changes.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::{StreamExt, TryStreamExt};
use prodelta_core::tasks::compute;
use prodelta_core::{Error, Result};
use prodelta_zset::ZSet;

use super::linear::converted;
use super::{Order, by_key, difference, only};
use crate::graph::{Changes, Operator, Pass};
use crate::state::{ArrangementLayout, Sorted, align, net};

/// An input row has the group key, a boolean that says whether to collect the row, the value, and
/// the sort keys.
pub(crate) struct Collect {
    pub(crate) rows: ArrangementLayout,
    pub(crate) order: Order,
    pub(crate) is_distinct: bool,
    pub(crate) into: Collection,
    pub(crate) schema: SchemaRef,
}

pub(crate) enum Collection {
    List,
    Text { separator: String },
}

impl Operator for Collect {
    fn start(self: Arc<Self>, inputs: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let (parts, pass) = (by_key(only(inputs), &self.rows, pass), pass.clone());
        parts
            .and_then(move |changes| self.clone().step(changes, pass.clone()))
            .try_flatten()
            .boxed()
    }

    fn layouts(&self) -> Vec<&ArrangementLayout> {
        vec![&self.rows]
    }
}

impl Collect {
    async fn step(self: Arc<Self>, changes: ZSet, pass: Arc<Pass>) -> Result<Changes> {
        let (state, key) = (pass.state.of(&self.rows), self.rows.key.clone());
        let stored = state.select(vec![(key.of(changes.rows()), changes.len())]).await?;
        state.append(changes.clone()).await?;
        let changes = compute(move || Sorted::new(changes, &key)).await?;
        let output = align(vec![stored, changes.into_stream()]).and_then(move |part| {
            let collect = self.clone();
            compute(move || {
                let collected =
                    |pieces: &[ZSet]| collect.output(&net(&collect.rows.schema, pieces)?);
                difference(&collected(&part[0])?, &collected(&part.concat())?)
            })
        });
        Ok(output.boxed())
    }

    fn output(&self, rows: &ZSet) -> Result<ZSet> {
        let (key, columns) = (&self.rows.key, rows.rows().columns());
        let (counts, values) =
            (columns[key.columns.len()].as_boolean(), &columns[key.columns.len() + 1]);
        let groups = self.order.groups(rows, key)?;
        let (mut items, mut lengths) = (Vec::new(), Vec::new());
        for group in &groups {
            let start = items.len();
            for &row in group.iter().filter(|&&row| counts.value(row as usize)) {
                let copies = rows.weights()[row as usize].clamp(0, i64::from(i32::MAX));
                let copies = if self.is_distinct { 1 } else { copies as usize };
                if items.len() + copies > i32::MAX as usize {
                    return Err(Error::invalid("a group has too many values to collect"));
                }
                items.extend(repeat_n(row, copies));
            }
            lengths.push(items.len() - start);
        }
        let firsts = UInt32Array::from_iter_values(groups.iter().map(|group| group[0]));
        let mut output = take_arrays(&key.of(rows.rows()), &firsts, None)?;
        let collected = self.collected(take(values, &UInt32Array::from(items), None)?, &lengths)?;
        output.push(converted(&collected, self.schema.field(output.len()).data_type())?);
        Ok(ZSet::from_rows(prodelta_core::arrays::assemble(&self.schema, output, groups.len())?, 1))
    }

    /// Makes one list or string of each run of `lengths` items. A group without values gives null.
    fn collected(&self, items: ArrayRef, lengths: &[usize]) -> Result<ArrayRef> {
        let Collection::Text { separator } = &self.into else {
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            let offsets = OffsetBuffer::from_lengths(lengths.iter().copied());
            let valid = NullBuffer::from_iter(lengths.iter().map(|&length| length > 0));
            return Ok(Arc::new(ListArray::try_new(item, offsets, items, Some(valid))?));
        };
        let texts = converted(&items, &DataType::Utf8View)?;
        let mut texts = texts.as_string_view().iter().flatten();
        let joined = lengths.iter().map(|&length| {
            (length > 0).then(|| Vec::from_iter(texts.by_ref().take(length)).join(separator))
        });
        Ok(Arc::new(StringViewArray::from_iter(joined)))
    }
}
