//! Telling updates from inserts and deletes.

use arrow::array::RecordBatch;
use prodelta_core::{Error, Result};

use crate::batch::{key_columns, take_rows};
use crate::compare::group_rows;
use crate::describe::describe_row;
use crate::zset::ZSet;

/// Changed rows, classified by what happened to their key.
#[derive(Debug, Clone)]
pub struct Paired {
    /// Old rows whose key has no new row.
    pub deleted: RecordBatch,
    /// New rows whose key has no old row.
    pub inserted: RecordBatch,
    /// The old rows of updates.
    pub before: RecordBatch,
    /// The new rows of updates, in the order of `before`.
    pub after: RecordBatch,
}

/// Pairs the old and new rows of consolidated `changes` by `key`, in order of first appearance.
/// Fails, showing the key, if one has several old or several new rows.
pub fn pair_by_key(changes: &ZSet, key: &[usize]) -> Result<Paired> {
    if key.is_empty() {
        return Err(Error::invalid("the key has no columns"));
    }
    let rows = changes.rows();
    let groups = group_rows(&key_columns(rows, key)?, changes.len())?;

    let mut images = vec![(None, None); groups.first_rows.len()];
    for (row, (&group, &weight)) in groups.group_of.iter().zip(changes.weights()).enumerate() {
        let (old, new) = &mut images[group as usize];
        let (image, side) = match weight {
            0 => continue,
            ..0 => (old, "old"),
            1.. => (new, "new"),
        };
        if image.replace(row as u32).is_some() || weight.abs() > 1 {
            let key = describe_row(rows, key, row);
            let message = format!("the key is not unique: more than one {side} row has {key}");
            return Err(Error::invalid(message).with_hint(
                "Add columns to the key until it identifies a row, or compare whole rows.",
            ));
        }
    }

    let [mut deleted, mut inserted, mut before, mut after] = [const { Vec::new() }; 4];
    for pair in images {
        match pair {
            (Some(old), Some(new)) => {
                before.push(old);
                after.push(new);
            }
            (Some(old), None) => deleted.push(old),
            (None, Some(new)) => inserted.push(new),
            (None, None) => {}
        }
    }
    Ok(Paired {
        deleted: take_rows(rows, deleted)?,
        inserted: take_rows(rows, inserted)?,
        before: take_rows(rows, before)?,
        after: take_rows(rows, after)?,
    })
}
