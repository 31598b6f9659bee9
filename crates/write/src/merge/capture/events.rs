//! Events and what the table knows of their keys, as rows of one layout.
//!
//! A row has the source's columns, with the key and the sequence in the table's types, and then
//! its [`Fact`]. A row that comes from the table has nulls in the other columns.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt8Array, UInt32Array, make_comparator,
    new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::length::length;
use arrow::compute::{
    SortOptions, concat_batches, filter_record_batch, is_not_null, take, take_record_batch,
};
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Int32Type, SchemaRef, UInt8Type,
};
use arrow::util::display::array_value_to_string;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::TryStream;
use prodelta_core::{DataType, Error, Field, Result, Runtime, Schema};
use prodelta_expr::{BoundExpr, Scope, padded};
use prodelta_zset::{describe_row, equal_at, group_rows};

use super::Capture;
use super::timeline::{Fact, Resolution};
use crate::merge::statement::{SOURCE, Statement};
use crate::rows::{Spool, check_convertible, convert};
use crate::transaction::{KeySet, TransactionState};

/// The column of a resolved event that says whether it deletes.
pub(super) const DELETES: &str = "_prodelta_deletes";
const FACTS: [Fact; 5] = [Fact::Upsert, Fact::Delete, Fact::Mark, Fact::Start, Fact::End];
const ROWS_AT_ONCE: usize = 8192;

/// The layout of one merge's events.
#[derive(Debug)]
pub(in crate::merge) struct Events {
    /// Of the rows that are resolved.
    pub(super) schema: SchemaRef,
    /// Of the rows that are merged: the source's columns, any validity, and [`DELETES`].
    pub(in crate::merge) merged_schema: Schema,
    /// The key's columns in the source, in the table's order.
    pub(super) key: Vec<usize>,
    sequence: Option<usize>,
    /// The table's columns for the key, and for the sequence or else the validity.
    pub(super) table_columns: Vec<usize>,
    /// The table's columns of the marks that were made before it became a history.
    pub(super) earlier_mark_columns: Option<Vec<usize>>,
    /// The source's columns for the key and the sequence, each with its field in the table.
    retyped: Vec<(usize, Field)>,
    /// The columns in which two events must agree to be the same.
    compared: Vec<usize>,
    delete_where: Option<BoundExpr>,
}

impl Events {
    pub(super) fn new(
        capture: &Capture,
        source: &Schema,
        statement: &Statement,
        transaction: &TransactionState,
    ) -> Result<Self> {
        let table = transaction.config()?.schema();
        let key = statement.key.iter().map(|name| table.require(name));
        let mut table_columns = key.collect::<Result<Vec<_>>>()?;
        table_columns.sort_unstable();
        table_columns.dedup();
        let key = table_columns.iter().map(|&at| source.require(&table.fields[at].name));
        let key = key.collect::<Result<Vec<_>>>()?;
        let sequence = capture.sequence.as_ref().map(|name| source.require(name)).transpose()?;
        if sequence.is_some_and(|sequence| key.contains(&sequence)) {
            return Err(Error::invalid("the sequence column cannot be a part of the key"));
        }
        let ordering = capture.validity.as_ref().map_or(capture.sequence.as_slice(), |it| it);
        for name in ordering {
            let lacking = |error: Error| {
                let error = error.prefixed("the table cannot order changes");
                let hint = "To add the column, merge the schema (`merge_schema`).";
                error.with_new_hint(hint).with_option("merge_schema")
            };
            table_columns.push(table.require(name).map_err(lacking)?);
        }
        check_ordering(table_columns[key.len()..].iter().map(|&at| &table.fields[at]))?;
        let stored_sequence = capture.sequence.as_ref().and_then(|name| table.index_of(name));
        let earlier_mark_columns = stored_sequence
            .filter(|&at| {
                let start = table_columns[key.len()];
                at != start && table.fields[at].data_type == table.fields[start].data_type
            })
            .map(|at| [&table_columns[..key.len()], &[at]].concat());

        let fields = table_columns.iter().map(|&at| table.fields[at].clone());
        let retyped: Vec<_> = key.iter().copied().chain(sequence).zip(fields).collect();
        let mut merged_schema = source.clone();
        for (at, field) in &retyped {
            check_convertible(&source.fields[*at].data_type, field)?;
            merged_schema.fields[*at].data_type = field.data_type.clone();
        }
        let mut schema = merged_schema.to_arrow().fields.to_vec();
        schema.push(Arc::new(ArrowField::new("", ArrowType::UInt8, true)));
        let validity = table_columns[key.len()..].iter().filter(|_| capture.validity.is_some());
        let validity = validity.map(|&at| &table.fields[at]);
        merged_schema.fields.extend(validity.map(|it| Field::new(&it.name, it.data_type.clone())));
        merged_schema.fields.push(Field::new(DELETES, DataType::Boolean));
        merged_schema.check_unique_names()?;

        let width = source.fields.len();
        let stored = (0..width).filter(|&at| !statement.is_excepted(&source.fields[at].name));
        let now_us = transaction.context().now_ms().saturating_mul(1000);
        let scope = Scope::qualified(&[(SOURCE, &source.to_arrow())]).with_now(now_us);
        let delete_where = capture.delete_where.as_ref().map(|it| it.bind_predicate(&scope));
        Ok(Self {
            schema: Arc::new(arrow::datatypes::Schema::new(schema)),
            merged_schema,
            key,
            sequence,
            table_columns,
            earlier_mark_columns,
            retyped,
            compared: stored.chain([width]).collect(),
            delete_where: delete_where.transpose()?,
        })
    }

    pub(super) fn is_history(&self) -> bool {
        self.table_columns.len() == self.key.len() + 2
    }

    pub(super) fn is_ordered_by_bytes(&self) -> bool {
        let types = [DataType::String, DataType::Binary].map(|it| it.to_arrow());
        self.sequence.is_some_and(|at| types.contains(self.schema.field(at).data_type()))
    }

    /// The table's columns that a mark has. Without a sequence there are no marks.
    pub(super) fn mark_columns(&self) -> Option<Vec<usize>> {
        self.sequence.map(|_| self.table_columns[..=self.key.len()].to_vec())
    }

    /// Which of the source's `rows` are deletions.
    pub(in crate::merge) fn deletes(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        match &self.delete_where {
            Some(predicate) => predicate.matches(rows),
            None => Ok(BooleanBuffer::new_unset(rows.num_rows())),
        }
    }

    /// The source's `rows` as events.
    pub(in crate::merge) fn of_source(
        &self,
        rows: &RecordBatch,
        deletes: BooleanBuffer,
    ) -> Result<RecordBatch> {
        let mut columns = rows.columns().to_vec();
        for (at, field) in &self.retyped {
            columns[*at] = padded(convert(&columns[*at], field)?, field)?;
        }
        if let Some(nulls) = self.sequence.and_then(|at| columns[at].logical_nulls())
            && let Some(row) = (!nulls.inner()).set_indices().next()
        {
            let key = describe_row(rows, &self.key, row);
            return Err(Error::invalid(format!("a change has no sequence value, at {key}")));
        }
        if (0..rows.num_rows()).any(|row| self.key.iter().all(|&at| columns[at].is_null(row))) {
            return Err(Error::invalid("a change has no key"));
        }
        let facts = deletes.iter().map(|it| if it { Fact::Delete } else { Fact::Upsert } as u8);
        columns.push(Arc::new(UInt8Array::from_iter_values(facts)));
        assemble(&self.schema, columns, rows.num_rows())
    }

    /// The `facts` of those `rows` that have one of the `keys`. After the key, `rows` have one
    /// sequence value for each fact.
    pub(super) fn of_table(
        self: &Arc<Self>,
        rows: TryStream<RecordBatch>,
        facts: &'static [Fact],
        keys: Option<Arc<KeySet>>,
        runtime: &Runtime,
    ) -> TryStream<RecordBatch> {
        let events = self.clone();
        let batches = runtime.map(rows, move |mut rows| {
            let width = events.key.len();
            if let Some(keys) = &keys {
                let found = UInt32Array::from(keys.find(&rows.columns()[..width])?);
                rows = take_record_batch(&rows, &found)?;
            }
            let each = (width..).zip(facts).map(|(at, fact)| events.of_fact(&rows, at, *fact));
            Ok(stream::iter(each.collect::<Vec<_>>()))
        });
        batches.try_flatten().boxed()
    }

    fn of_fact(&self, rows: &RecordBatch, sequence: usize, fact: Fact) -> Result<RecordBatch> {
        // A row without an end is the current one. One without a start has always been valid.
        let rows = match fact {
            Fact::End => filter_record_batch(rows, &is_not_null(rows.column(sequence))?)?,
            _ => rows.clone(),
        };
        let (fields, count) = (self.schema.fields().iter(), rows.num_rows());
        let mut columns: Vec<_> = fields.map(|it| new_null_array(it.data_type(), count)).collect();
        let given = (0..self.key.len()).chain([sequence]);
        for ((at, _), given) in self.retyped.iter().zip(given) {
            columns[*at] = rows.column(given).clone();
        }
        columns.pop();
        columns.push(Arc::new(UInt8Array::from_value(fact as u8, count)));
        assemble(&self.schema, columns, count)
    }

    /// Resolves `batches`, which have all rows of their keys, into rows for the merge and new
    /// marks. Returns the number of marks. May block on I/O.
    pub(super) fn resolve(
        &self,
        batches: &[RecordBatch],
        merged: &mut Spool,
        marks: &mut Spool,
    ) -> Result<u64> {
        let rows = concat_batches(&self.schema, batches)?;
        let resolution = self.resolution(&rows)?;
        self.check_ties(&rows, &resolution.ties)?;
        let schema = Arc::new(self.merged_schema.to_arrow());
        for changes in resolution.changes.chunks(ROWS_AT_ONCE) {
            let chosen = UInt32Array::from_iter_values(changes.iter().map(|change| change.row));
            let mut columns = take_record_batch(&rows, &chosen)?.columns().to_vec();
            columns.pop();
            if let Some(sequence) = self.sequence.filter(|_| self.is_history()) {
                let until = UInt32Array::from_iter(changes.iter().map(|change| change.until));
                columns.extend([
                    columns[sequence].clone(),
                    take(rows.column(sequence), &until, None)?,
                ]);
            }
            let deletes: BooleanArray = changes.iter().map(|change| Some(change.deletes)).collect();
            columns.push(Arc::new(deletes) as ArrayRef);
            merged.push_blocking(&assemble(&schema, columns, changes.len())?)?;
        }
        let marked = rows.project(&Vec::from_iter(self.retyped.iter().map(|(at, _)| *at)))?;
        for chosen in resolution.marks.chunks(ROWS_AT_ONCE) {
            marks
                .push_blocking(&take_record_batch(&marked, &UInt32Array::from(chosen.to_vec()))?)?;
        }
        Ok(resolution.marks.len() as u64)
    }

    fn resolution(&self, rows: &RecordBatch) -> Result<Resolution> {
        let group_of = group_rows(rows.project(&self.key)?.columns(), rows.num_rows())?.group_of;
        let facts = rows.column(rows.num_columns() - 1).as_primitive::<UInt8Type>().values();
        let mut facts: Vec<_> =
            facts.iter().map(|it| FACTS[usize::from(*it)]).zip(0_u32..).collect();
        let sequence = self.sequence.map(|at| rows.column(at));
        let order =
            sequence.map(|it| make_comparator(it, it, SortOptions::default())).transpose()?;
        let by_key =
            |a: &(Fact, u32), b: &(Fact, u32)| group_of[a.1 as usize].cmp(&group_of[b.1 as usize]);
        let by_sequence = |a: &(Fact, u32), b: &(Fact, u32)| {
            order.as_ref().map_or(std::cmp::Ordering::Equal, |it| it(a.1 as usize, b.1 as usize))
        };
        facts.sort_by(|a, b| by_key(a, b).then_with(|| by_sequence(a, b)));
        if let Some(sequence) = sequence.filter(|_| self.is_ordered_by_bytes()) {
            let neighbours = facts.windows(2).filter(|pair| by_key(&pair[0], &pair[1]).is_eq());
            check_lengths(sequence, neighbours.map(|pair| [pair[0].1, pair[1].1]))?;
            // Outside a history, the table's rows were read only for that check.
            facts.retain(|(fact, _)| self.is_history() || *fact != Fact::Start);
        }
        let (mut resolution, mut moments) = (Resolution::default(), Vec::new());
        for facts in facts.chunk_by(|a, b| by_key(a, b).is_eq()) {
            moments.clear();
            moments.extend(facts.chunk_by(|a, b| by_sequence(a, b).is_eq()));
            match self.sequence {
                None => resolution.add_unordered(facts),
                Some(_) if self.is_history() => resolution.add_history(&moments),
                Some(_) => resolution.add_latest(&moments),
            }
        }
        Ok(resolution)
    }

    fn check_ties(&self, rows: &RecordBatch, ties: &[(u32, u32)]) -> Result<()> {
        let (left, right): (Vec<_>, Vec<_>) = ties.iter().copied().unzip();
        let compared = rows.project(&self.compared)?;
        let same = equal_at(compared.columns(), &left, compared.columns(), &right)?;
        let Some(tie) = (!&same).set_indices().next() else { return Ok(()) };
        let shown = Vec::from_iter(self.retyped.iter().map(|(at, _)| *at));
        let place = describe_row(rows, &shown, left[tie] as usize);
        Err(Error::invalid(format!("nothing orders two different changes at {place}"))
            .with_hint("Give a `sequence` column that has a greater value for each later change.")
            .with_option("sequence"))
    }
}

/// Fails if one of the `pairs` of rows has texts of different lengths, as bytes put `10` before `9`.
fn check_lengths(texts: &ArrayRef, mut pairs: impl Iterator<Item = [u32; 2]>) -> Result<()> {
    let lengths = length(texts)?;
    let lengths = lengths.as_primitive::<Int32Type>();
    let of = |row: u32| lengths.is_valid(row as usize).then(|| lengths.value(row as usize));
    let Some(pair) = pairs.find(|&[a, b]| of(a).zip(of(b)).is_some_and(|(a, b)| a != b)) else {
        return Ok(());
    };
    let [a, b] = pair.map(|row| array_value_to_string(texts, row as usize));
    let message = format!("the sequence is text, and `{}` and `{}` differ in length", a?, b?);
    Err(Error::invalid(message).with_hint(
        "Text is ordered by its bytes, so 10 would come before 9. Store the sequence as a number \
         or a time, or pad it to one length.",
    ))
}

/// Fails unless the sequence, or both columns of the validity, have one type with a total order.
fn check_ordering<'a>(fields: impl Iterator<Item = &'a Field>) -> Result<()> {
    let mut first = None;
    for Field { name, data_type, .. } in fields {
        let fault = match (first.get_or_insert(data_type), data_type.to_arrow()) {
            (_, it) if it.is_nested() || it.is_null() => "cannot order changes",
            (first, _) if *first != data_type => {
                "is not of the type with which the validity starts"
            }
            _ => continue,
        };
        let message = format!("column `{name}` of type {data_type} {fault}");
        return Err(Error::invalid(message).with_column(name));
    }
    Ok(())
}
