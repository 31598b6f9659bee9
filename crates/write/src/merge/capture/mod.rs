//! Change capture: applying events that come late, twice or out of order.
//!
//! The events of each key are first resolved against each other, against the marks of deleted keys
//! and, for a history, against the key's rows in the table. What is left is the source of a merge.

mod events;
mod history;
mod timeline;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::schema::keys;
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{DataType, Error, Field, Result, Runtime, Schema};
use prodelta_expr::{BoundExpr, Expr, Scope, col};
use prodelta_log::configuration::TableConfiguration;
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, filter_schema};
use prodelta_zset::Partitioner;

use self::events::DELETES;
pub(super) use self::events::Events;
pub(super) use self::history::set_names;
use self::timeline::Fact;
use super::Clause;
use super::statement::{SOURCE, Statement, TARGET};
use crate::column_paths::quoted;
use crate::configuration::dependents::is_computed;
use crate::deleted_keys::DeletedKeys;
use crate::row_level::among;
use crate::rows::Spool;
use crate::transaction::{KeySet, TransactionState};

/// How a merge takes its source as a stream of changes. By default it does not.
#[derive(Debug, Clone, Default)]
pub(super) struct Capture {
    pub(super) sequence: Option<String>,
    pub(super) delete_where: Option<Expr>,
    /// The columns from which and until which a row of a history is valid.
    pub(super) validity: Option<[String; 2]>,
}

impl Capture {
    /// Checks that `statement` goes with this, and leaves the validity out of its key.
    pub(super) fn prepare(
        &mut self,
        statement: &mut Statement,
        table: Option<&TableConfiguration>,
    ) -> Result<()> {
        table.map(|table| self.follow_history(statement, table)).transpose()?;
        let is_plain = |clauses: &[Clause]| matches!(clauses, [only] if only.copies_source && only.sets.is_empty() && only.condition.is_none());
        if let Some([from, _]) = &self.validity {
            statement.key.retain(|name| !name.eq_ignore_ascii_case(from));
        }
        let fault = match (&self.sequence, &self.validity) {
            (None, Some(_)) => "a history needs a sequence column",
            (None, None) if self.delete_where.is_none() => return Ok(()),
            _ if !statement.is_by_key() || statement.key.is_empty() => {
                "changes can be applied only by a key of the table's own columns"
            }
            (Some(_), _) if !statement.not_matched_by_source.is_empty() => {
                "rows that the source lacks have no sequence value to be changed with"
            }
            (_, Some(_)) if !is_plain(&statement.matched) || !is_plain(&statement.not_matched) => {
                "a history can be kept only by a plain upsert"
            }
            (Some(name), None) if statement.is_excepted(name) => {
                "the sequence column must be stored, as later changes are compared with it"
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(fault))
    }

    /// The columns that events have even if all values are null, as those of JSON may not show.
    pub(super) fn expected_fields(&self, statement: &Statement, known: &Schema) -> Vec<Field> {
        if self.sequence.is_none() && self.delete_where.is_none() {
            return Vec::new();
        }
        let typed = statement.key.iter().chain(&self.sequence).filter_map(|it| known.field(it));
        let untyped = statement.except.iter().map(|name| Field::new(name, DataType::Void));
        typed.map(|it| Field::new(&it.name, it.data_type.clone())).chain(untyped).collect()
    }

    /// `known`, with the type of a sequence column that a history stores only as its validity.
    pub(super) fn with_sequence_type(&self, mut known: Schema) -> Schema {
        if let (Some(sequence), Some([from, _])) = (&self.sequence, &self.validity)
            && let (None, Some(from)) = (known.field(sequence), known.field(from))
        {
            known.fields.push(Field::new(sequence, from.data_type.clone()));
        }
        known
    }

    /// The columns that a history has besides those of `source`.
    pub(super) fn validity_fields(&self, source: &Schema) -> Result<Vec<Field>> {
        let Some(sequence) = &self.sequence else { return Ok(Vec::new()) };
        let sequence =
            source.require(sequence).map_err(|it| it.prefixed("the input lacks the sequence"))?;
        let fields = self.validity.iter().flatten().map(|name| match source.field(name) {
            None => Ok(Field::new(name, source.fields[sequence].data_type.clone())),
            Some(_) => Err(Error::invalid(format!(
                "the input has a column `{name}`, which the history sets"
            ))
            .with_column(name)),
        });
        fields.collect()
    }

    pub(super) fn describe(&self, transaction: &mut TransactionState) {
        self.sequence.iter().for_each(|it| transaction.parameter("sequence", it.as_str()));
        self.delete_where
            .iter()
            .for_each(|it| transaction.parameter("deleteWhere", it.to_string()));
        self.validity.iter().for_each(|it| transaction.parameter("validity", it.to_vec()));
    }

    /// The layout of the events, unless the merge is an ordinary one. It makes `statement` the
    /// merge of the resolved events.
    pub(super) fn bind(
        &self,
        source: &Schema,
        statement: &mut Statement,
        transaction: &TransactionState,
    ) -> Result<Option<Arc<Events>>> {
        if self.sequence.is_none() && self.delete_where.is_none() {
            return Ok(None);
        }
        let events = Events::new(self, source, statement, transaction)?;
        let (t, s) = (|name: &str| col(TARGET).field(name), |name: &str| col(SOURCE).field(name));
        let (mut deletes, mut updates) = (s(DELETES), !s(DELETES));
        match (&self.sequence, &self.validity) {
            (_, Some([from, to])) => {
                statement.key.push(from.clone());
                statement.matched = vec![Clause::update().set(to, s(to))];
                updates = updates.and(!t(to).null_safe_eq(s(to)));
            }
            (Some(name), None) => {
                deletes = deletes.and(t(name).is_null().or(s(name).gt_eq(t(name))));
                updates = updates.and(t(name).is_null().or(s(name).gt(t(name))));
                reset_missing_columns(statement, source, transaction.config()?.schema());
            }
            (None, None) => {}
        }
        let delete = self.delete_where.is_some().then(|| Clause::delete().when(deletes));
        let updating = statement.matched.drain(..).map(|clause| clause.when(updates.clone()));
        statement.matched = delete.into_iter().chain(updating).collect();
        let inserting = statement.not_matched.drain(..).map(|clause| clause.when(!s(DELETES)));
        statement.not_matched = inserting.collect();
        statement.except.push(DELETES.to_owned());
        Ok(Some(Arc::new(events)))
    }
}

/// Has an update by an event replace the whole row. A column that kept its value would depend on
/// which earlier events happened to win.
fn reset_missing_columns(statement: &mut Statement, source: &Schema, table: &Schema) {
    let is_missing = |field: &&Field| {
        let name = &field.name;
        source.field(name).is_none() && !statement.is_excepted(name) && !is_computed(field)
    };
    for field in Vec::from_iter(table.fields.iter().filter(is_missing)) {
        let column = quoted(std::slice::from_ref(&field.name));
        let default = field.metadata_text(keys::DEFAULT).unwrap_or("NULL");
        let updates = statement.matched.iter_mut().filter(|clause| clause.copies_source);
        for clause in updates.filter(|clause| !clause.is_set(&field.name)) {
            clause.sets.push((column.clone(), default.into()));
        }
    }
}

/// The rows to merge for the `source` events. New marks are staged in `transaction`.
pub(super) async fn resolve(
    events: Arc<Events>,
    mut source: TryStream<RecordBatch>,
    transaction: &mut TransactionState,
) -> Result<TryStream<RecordBatch>> {
    let runtime = transaction.context().runtime.clone();
    let mut by_key = Partitioner::new(events.schema.clone(), events.key.clone(), runtime.budget())?;
    let (mut keys, mut keys_memory) = (Some(Vec::new()), runtime.budget().reserve(0));
    while let Some(rows) = source.try_next().await? {
        let key = rows.project(&events.key)?;
        keys = keys.filter(|_| keys_memory.try_grow(2 * key.get_array_memory_size()));
        keys.iter_mut().for_each(|keys| keys.push(key.clone()));
        by_key = compute(move || by_key.push(rows).map(|()| by_key)).await?;
    }
    if keys.as_ref().is_some_and(Vec::is_empty) {
        return Ok(stream::empty().boxed());
    }
    let keys = keys.map(|keys| key_set(&keys, &runtime)).transpose()?.flatten();
    drop(keys_memory);

    let mut deleted_keys = None;
    if let Some(columns) = events.mark_columns() {
        let marks = DeletedKeys::open(transaction, &columns).await?;
        let found = marks.read(bounds(&marks.key_columns()?, keys.as_ref())?)?;
        let mut known = events.of_table(found, &[Fact::Mark], keys.clone(), &runtime);
        if let Some(columns) = &events.earlier_mark_columns {
            let earlier = DeletedKeys::open(transaction, columns).await?;
            let found = earlier.read(bounds(&earlier.key_columns()?, keys.as_ref())?)?;
            let found = events.of_table(found, &[Fact::Mark], keys.clone(), &runtime);
            known = known.chain(found).boxed();
        }
        if events.is_history() || events.is_ordered_by_bytes() {
            known = known.chain(read_rows(&events, keys, transaction).await?).boxed();
        }
        while let Some(rows) = known.try_next().await? {
            by_key = compute(move || by_key.push(rows).map(|()| by_key)).await?;
        }
        deleted_keys = Some(marks);
    }

    let resolved = compute(move || {
        let (mut merged, mut marks, mut count) = (Spool::new(&runtime), Spool::new(&runtime), 0);
        for batches in by_key.finish() {
            count += events.resolve(&batches?, &mut merged, &mut marks)?;
        }
        Ok((merged, marks, count))
    });
    let (merged, marks, count) = resolved.await?;
    if let Some(deleted_keys) = deleted_keys {
        deleted_keys.add(marks, count, transaction).await?;
    }
    Ok(merged.stream())
}

/// The start of each row that the table has for `keys`, and in a history its end.
async fn read_rows(
    events: &Arc<Events>,
    keys: Option<Arc<KeySet>>,
    transaction: &mut TransactionState,
) -> Result<TryStream<RecordBatch>> {
    let config = transaction.config()?.clone();
    let (scope, columns) = (Scope::new(&filter_schema(&config)), &events.table_columns);
    let key = columns[..events.key.len()].iter().map(|&at| &config.schema().fields[at].name);
    let key = key.map(|name| col(name).bind(&scope)).collect::<Result<Vec<_>>>()?;
    let filter = bounds(&key, keys.as_ref())?;
    let files =
        transaction.read_files_by_key(Some(&filter), keys.clone().map(|it| (key, it))).await?;
    let columns = columns.iter().copied().map(ReadColumn::Table).collect();
    let reader = RowReader::new(transaction.storage(), &config, columns, Some(filter));
    let rows = reader.read_all(stream::iter(files).map(|file| Ok(FileRead::live(file))));
    let facts: &[_] = if events.is_history() { &[Fact::Start, Fact::End] } else { &[Fact::Start] };
    Ok(events.of_table(rows, facts, keys, reader.runtime()))
}

fn key_set(keys: &[RecordBatch], runtime: &Runtime) -> Result<Option<Arc<KeySet>>> {
    let columns = (0..keys[0].num_columns())
        .map(|at| concat(&Vec::from_iter(keys.iter().map(|keys| keys.column(at).as_ref()))));
    Ok(KeySet::new(columns.collect::<Result<_, _>>()?, runtime))
}

/// A predicate on `key` that holds for all `keys`, and perhaps for others.
fn bounds(key: &[BoundExpr], keys: Option<&Arc<KeySet>>) -> Result<BoundExpr> {
    let values = keys.into_iter().flat_map(|keys| keys.columns());
    let terms = key.iter().zip(values).filter_map(|(key, it)| among(key, it, true).transpose());
    Ok(BoundExpr::all(terms.collect::<Result<_>>()?))
}
