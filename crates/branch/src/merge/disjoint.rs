//! Merging one commit without a key, which is sound while the sides changed different rows.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::UInt64Type;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{Error, MemoryBudget, Result};
use prodelta_zset::{Partitioner, describe_row, group_rows};

use super::decide::Role;
use super::report::RowFindings;
use super::rows::{MergeShape, labelled};

/// Fails if `ours`, which have the target's roles, remove or add a row that `theirs` do too.
pub(super) async fn require_disjoint(
    theirs: &RowFindings,
    ours: TryStream<RecordBatch>,
    shape: &MergeShape,
    budget: MemoryBudget,
) -> Result<()> {
    let (schema, columns) = (Role::schema(&shape.schema), 0..shape.schema.fields().len());
    let mut parts = Partitioner::new(schema.clone(), columns.collect(), budget)?;
    let mut rows = labelled(theirs.changes(), Role::SourceBase, Role::Source).chain(ours);
    while let Some(rows) = rows.try_next().await? {
        parts = compute(move || parts.push(rows).map(|()| parts)).await?;
    }
    compute(move || parts.finish().try_for_each(|part| check(concat_batches(&schema, &part?)?)))
        .await
}

fn check(mut rows: RecordBatch) -> Result<()> {
    let roles = rows.remove_column(rows.num_columns() - 1);
    let roles = roles.as_primitive::<UInt64Type>().values();
    let groups = group_rows(rows.columns(), rows.num_rows())?;
    // A row that only got another row ID is both removed and added, which is no change.
    let mut sums = vec![(0_i64, 0_i64); groups.first_rows.len()];
    for (&group, &role) in groups.group_of.iter().zip(roles) {
        let (theirs, ours) = &mut sums[group as usize];
        let has = |wanted: Role| i64::from(role == wanted.code(None));
        *theirs += has(Role::Source) - has(Role::SourceBase);
        *ours += has(Role::Target) - has(Role::TargetBase);
    }
    match sums.iter().position(|(theirs, ours)| *theirs != 0 && *ours != 0) {
        None => Ok(()),
        Some(group) => {
            let shown = Vec::from_iter(0..rows.num_columns().min(5));
            let row = describe_row(&rows, &shown, groups.first_rows[group] as usize);
            Err(Error::invalid(format!("another commit changed the row with {row} too, so this needs a key"))
                .with_hint("If this commit's change was undone or applied before, nothing is left to do. Else name the key (`key`).")
                .with_option("key"))
        }
    }
}
