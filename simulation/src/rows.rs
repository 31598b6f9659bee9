//! The model's rows and edits, in prodelta's terms.

use std::sync::Arc;

use prodelta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use prodelta::arrow::datatypes::Int64Type;
use prodelta::{Begin, Error, Outcome, Ref, Result, Snapshot, Strategy, Table, Transaction};

use crate::model::{Edit, Filter, PARTS, Row, Rows, sum_of};
use crate::{Verdict, Violation, promise};

/// What is recorded with a commit.
pub(crate) struct Label {
    pub(crate) attempt: usize,
    pub(crate) txn: Option<(String, i64)>,
}

/// Evaluates `$run!(builder)` for an edit of rows, and `$other` for any other.
macro_rules! match_row_edit {
    ($table:expr, $edit:expr, $run:ident, $($other:tt)*) => {{
        let update = |filter: &Filter| $table.update().filter(filter.sql());
        match $edit {
            Edit::Append(rows) => $run!($table.append(to_batch(rows)?)),
            Edit::Upsert(rows) => $run!($table.upsert(to_batch(rows)?, ["id"])),
            Edit::ReplacePart(part, rows) => {
                $run!($table.write(to_batch(rows)?).replace_where(Filter::Part(part).sql()))
            }
            Edit::Delete(filter) => $run!($table.delete(filter.sql())),
            Edit::Scramble(filter, by) => {
                $run!(update(filter).set("n", format!("(n * 7 + {by}) % 1000")))
            }
            Edit::Move(filter, to) => $run!(update(filter).set("part", format!("'{to}'"))),
            $($other)*
        }
    }};
}

/// Runs `edit` within `transaction`.
async fn step(table: &Table, transaction: &mut Transaction, edit: &Edit) -> Result<Outcome> {
    macro_rules! run {
        ($builder:expr) => {
            transaction.run($builder).await
        };
    }
    match_row_edit!(table, edit, run,
        Edit::Sum(filter, id) => {
            let read = transaction.scan(filter.sql()).await?.stream().await?.into_batches().await?;
            let read = from_batches(&read).map_err(|Violation(what)| Error::internal(what))?;
            run!(table.upsert(to_batch(&sum_of(&read, *id))?, ["id"]))
        }
        _ => Err(Error::internal("a transaction takes only edits of rows")),
    )
}

pub(crate) async fn perform(table: &Table, edit: &Edit, label: Label) -> Result<Outcome> {
    macro_rules! run {
        ($builder:expr) => {{
            let builder = $builder.message(label.attempt.to_string());
            label.txn.into_iter().fold(builder, |builder, (app, n)| builder.txn(app, n)).await
        }};
    }
    match_row_edit!(table, edit, run,
        Edit::Sum(..) => Err(Error::internal("a sum needs a transaction")),
        Edit::Transaction(edits) => {
            let state = table.snapshot().await?;
            let is_replay = match &label.txn {
                Some((app, n)) => state.app_version(app).await? >= Some(*n),
                None => false,
            };
            let mut transaction = state.begin();
            // A replay sees its appended rows twice, which a sum would take for a fault.
            for edit in edits.iter().filter(|edit| !(is_replay && matches!(edit, Edit::Sum(..)))) {
                step(table, &mut transaction, edit).await?;
            }
            run!(transaction)
        }
        Edit::Optimize => run!(table.optimize()),
        Edit::SetProperty => run!(table.alter().set_property("step", label.attempt.to_string())),
        Edit::Restore(version) => run!(table.restore(*version)),
        Edit::Merge { branch, version, source_wins } => {
            let strategy = if *source_wins { Strategy::Source } else { Strategy::Target };
            let merge = table.merge_branch(Ref::version(*version).on(branch));
            run!(merge.key(["id"]).strategy(strategy)).map(|report| report.outcome)
        }
    )
}

pub(crate) fn to_batch(rows: &Rows) -> Result<RecordBatch> {
    let columns: [(_, ArrayRef, _); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(rows.keys().copied())), true),
        ("part", Arc::new(StringArray::from_iter_values(rows.values().map(|row| row.0))), true),
        ("n", Arc::new(Int64Array::from_iter_values(rows.values().map(|row| row.1))), true),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

pub(crate) async fn scan(state: &Snapshot, with_row_ids: bool) -> Result<Vec<RecordBatch>> {
    let scan = if with_row_ids { state.scan().row_ids() } else { state.scan() };
    scan.stream().await?.into_batches().await
}

/// The rows of `batches`, in which no `id` may stand twice.
pub(crate) fn from_batches(batches: &[RecordBatch]) -> Verdict<Rows> {
    let mut rows = Rows::new();
    for batch in batches {
        for at in 0..batch.num_rows() {
            let (id, row) = row_at(batch, at)?;
            promise!(rows.insert(id, row).is_none(), "row {id} is there twice");
        }
    }
    Ok(rows)
}

pub(crate) fn row_at(batch: &RecordBatch, at: usize) -> Verdict<(i64, Row)> {
    let found = batch["part"].as_string_view().value(at);
    let part = PARTS.into_iter().find(|part| *part == found);
    let part = part.ok_or_else(|| Violation(format!("nobody wrote the part `{found}`")))?;
    Ok((number_at(batch, "id", at), (part, number_at(batch, "n", at))))
}

pub(crate) fn number_at(batch: &RecordBatch, column: &str, at: usize) -> i64 {
    batch[column].as_primitive::<Int64Type>().value(at)
}
