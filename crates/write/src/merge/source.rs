//! Preparing the batches of a merge's source, and finding its bad rows.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use prodelta_core::Result;
use prodelta_core::arrays::assemble;
use prodelta_zset::compact;

use super::bind::Plan;
use super::capture::Events;
use super::statement::Statement;
use crate::rows::{Decoder, Screen, check_convertible, convert};

/// A function from the source's batches to rows in canonical types, or to `events`.
///
/// Where bad rows are set aside, it also checks the columns that the clauses copy. That must happen
/// before the join, as a bad change must not win over a good one.
pub(super) fn acceptor(
    decoder: Decoder,
    statement: &Statement,
    plan: &Plan,
    events: Option<Arc<Events>>,
    screen: &Screen,
) -> Result<impl Fn(&RecordBatch) -> Result<RecordBatch> + use<>> {
    let (rules, schema) = (plan.rules.clone(), Arc::new(decoder.schema.to_arrow()));
    // For each column of the table, the source's column that is checked for it.
    let mut checked = Vec::new();
    for field in rules.schema().fields.iter().filter(|_| screen.is_lenient()) {
        let is_copied = statement.clauses().any(|clause| statement.copies(clause, &field.name));
        let source = decoder.schema.index_of(&field.name).filter(|_| is_copied);
        if let Some(source) = source {
            check_convertible(&decoder.schema.fields[source].data_type, field)?;
        }
        checked.push(source);
    }
    Ok(move |batch: &RecordBatch| {
        let decoded = decoder.decode(batch)?;
        let pairs = decoded.columns().iter().zip(&decoder.schema.fields);
        let columns = pairs.map(|(values, field)| convert(values, field)).collect::<Result<_>>()?;
        let rows = compact(&assemble(&schema, columns, batch.num_rows())?)?;
        let deletes = events.as_ref().map(|events| events.deletes(&rows)).transpose()?;
        if !checked.is_empty() {
            let stored = match &deletes {
                Some(deletes) => filter_record_batch(&rows, &BooleanArray::from(!deletes))?,
                None => rows.clone(),
            };
            let given = checked.iter().zip(&rules.schema().fields).map(|(source, field)| {
                source.map(|source| convert(stored.column(source), field)).transpose()
            });
            rules.check_given(given.collect::<Result<_>>()?, stored.num_rows())?;
        }
        match events.as_ref().zip(deletes) {
            Some((events, deletes)) => events.of_source(&rows, deletes),
            None => Ok(rows),
        }
    })
}
