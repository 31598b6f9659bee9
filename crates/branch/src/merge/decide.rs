//! The three-way merge of rows: what becomes of each key that either side changed.
//!
//! Values are compared a column at a time, over all contested keys at once.

use std::num::NonZero;
use std::slice;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, take, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use prodelta_core::{Error, Result};
use prodelta_zset::{Paired, describe_row, equal_at, group_rows};

use super::report::RowFindings;
use super::rows::MergeShape;
use super::three_way::ThreeWay;
use super::{Options, Strategy};

const ROWS_AT_ONCE: usize = 8192;

/// Where a row comes from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Role {
    /// The base's row of a key that the source changed.
    SourceBase,
    /// The source's new row.
    Source,
    /// The base's row of a key that the target changed.
    TargetBase,
    /// The target's new row.
    Target,
    /// A row that the caller gave as a resolution.
    Resolved,
    /// A resolution that deletes its key.
    ResolvedAsDeleted,
}

impl Role {
    pub(super) fn schema(table: &Schema) -> SchemaRef {
        let role = Arc::new(Field::new("", DataType::UInt64, false));
        Arc::new(Schema::new(Vec::from_iter(table.fields().iter().cloned().chain([role]))))
    }

    /// The role as a number. For a resolution, the upper 32 bits are the ID of the conflict that it
    /// answers.
    pub(super) fn code(self, conflict_id: Option<NonZero<u32>>) -> u64 {
        u64::from(conflict_id.map_or(0, NonZero::get)) << 32 | self as u64
    }

    pub(super) fn label(rows: &RecordBatch, roles: Vec<u64>) -> Result<RecordBatch> {
        let columns =
            rows.columns().iter().cloned().chain([Arc::new(UInt64Array::from(roles)) as _]);
        Ok(RecordBatch::try_new(Self::schema(rows.schema_ref()), columns.collect())?)
    }
}

/// An index into [`MergeResult::rows`], or `None` where a side has no row.
pub(super) type Row = Option<u32>;

/// A key that both sides changed, in ways that do not combine.
#[derive(Debug)]
pub(super) struct KeyConflict {
    pub(super) rows: ThreeWay<Row>,
    /// Any one of `rows`, from which to read the key.
    pub(super) key_row: u32,
    /// The columns in conflict.
    pub(super) columns: Vec<usize>,
    /// The caller's resolution, if there is one. `Some(None)` deletes the key.
    pub(super) resolved: Option<Row>,
    /// The ID of the conflict that the resolution was written for, if it names one.
    pub(super) conflict_id: Option<NonZero<u32>>,
}

/// A change to one row of the target.
#[derive(Debug)]
struct Change {
    old: Row,
    new: Row,
    /// The columns that keep their old values.
    kept: Vec<usize>,
}

/// The result of the merge for one hash partition of the keys.
#[derive(Debug)]
pub(super) struct MergeResult {
    pub(super) shape: Arc<MergeShape>,
    /// The partition's rows, in every [`Role`].
    pub(super) rows: RecordBatch,
    /// The conflicts that are still unresolved.
    pub(super) conflicts: Vec<KeyConflict>,
    changes: Vec<Change>,
    /// The target's own changed rows that stay as they are.
    unchanged: Vec<u32>,
    /// How many conflicts were resolved.
    resolved: u64,
}

impl MergeResult {
    pub(super) fn new(
        shape: &Arc<MergeShape>,
        part: &[RecordBatch],
        options: &Options,
    ) -> Result<Self> {
        let mut rows = concat_batches(&Role::schema(&shape.schema), part)?;
        let roles = rows.remove_column(rows.num_columns() - 1);
        let (conflicts, changes, unchanged) = Default::default();
        let mut result =
            Self { shape: shape.clone(), rows, conflicts, changes, unchanged, resolved: 0 };
        let codes = roles.as_primitive::<UInt64Type>().values();
        let (mut contested, mut bases) = (Vec::new(), Vec::new());
        for slots in result.by_key(codes)? {
            let [source_base, source, target_base, target, row, deleted] = slots;
            let resolved = row.map(Some).or(deleted.map(|_| None));
            match (source_base.or(source), target_base.or(target)) {
                (Some(key_row), Some(_)) if source_base.is_some() != target_base.is_some() => {
                    return Err(result.duplicate_key(key_row));
                }
                (Some(key_row), Some(_)) => {
                    let rows = ThreeWay { base: source_base, source, target };
                    let conflict_id = row.or(deleted).map(|row| codes[row as usize] >> 32);
                    let conflict_id = conflict_id.and_then(|id| NonZero::new(id as u32));
                    contested.push(KeyConflict {
                        rows,
                        key_row,
                        columns: Vec::new(),
                        resolved,
                        conflict_id,
                    });
                    bases.extend(source_base.zip(target_base));
                }
                _ if let Some(row) = row.or(deleted) => return Err(result.needless_resolution(row)),
                (Some(_), None) => result.change(source_base, source),
                (None, _) => result.unchanged.extend(target),
            }
        }
        result.require_one_base(bases)?;
        result.combine(contested, options.strategy != Strategy::Manual)?;
        result.resolve(options)?;
        Ok(result)
    }

    /// For each key, its row in each [`Role`].
    fn by_key(&self, codes: &[u64]) -> Result<Vec<[Row; 6]>> {
        let groups = group_rows(self.rows.project(&self.shape.key)?.columns(), codes.len())?;
        let mut keys = vec![[None; 6]; groups.first_rows.len()];
        for ((row, group), &code) in (0..).zip(groups.group_of).zip(codes) {
            let role = code as u8;
            let slots = &mut keys[group as usize];
            let is_resolved = slots[Role::Resolved as usize..].iter().any(Option::is_some);
            if role >= Role::Resolved as u8 && is_resolved {
                let message =
                    format!("the resolutions have several rows with {}", self.key_of(row));
                return Err(Error::invalid(message).with_hint("Keep one row for each key."));
            }
            if slots[role as usize].replace(row).is_some() {
                return Err(self.duplicate_key(row));
            }
        }
        Ok(keys)
    }

    /// Fails if the two sides changed different base rows with the same key, which is then not
    /// unique.
    fn require_one_base(&self, bases: Vec<(u32, u32)>) -> Result<()> {
        let (theirs, ours): (Vec<_>, Vec<_>) = bases.into_iter().unzip();
        let differs = !&equal_at(self.rows.columns(), &theirs, self.rows.columns(), &ours)?;
        differs.set_indices().next().map_or(Ok(()), |at| Err(self.duplicate_key(theirs[at])))
    }

    /// Decides each key that both sides changed: the edits agree, combine or conflict. Edits to
    /// different columns combine only if `combines`.
    fn combine(&mut self, contested: Vec<KeyConflict>, combines: bool) -> Result<()> {
        let side = |row: fn(&ThreeWay<Row>) -> Row| -> Vec<u32> {
            contested.iter().map(|key| row(&key.rows).unwrap_or(key.key_row)).collect()
        };
        let (base, source, target) = (side(|r| r.base), side(|r| r.source), side(|r| r.target));
        let same = |left: &[u32], right: &[u32]| -> Result<Vec<BooleanBuffer>> {
            let columns = self.rows.columns().iter().map(slice::from_ref);
            columns.map(|values| equal_at(values, left, values, right)).collect()
        };
        let (source_kept, target_kept) = (same(&base, &source)?, same(&base, &target)?);
        let agreed = same(&source, &target)?;
        let mut stored: Vec<usize> = (0..self.rows.num_columns()).collect();
        stored.retain(|&column| !self.shape.is_generated(column));
        for (at, mut key) in contested.into_iter().enumerate() {
            let unlike = |same: &[BooleanBuffer]| -> Vec<usize> {
                stored.iter().copied().filter(|&column| !same[column].value(at)).collect()
            };
            let (ThreeWay { base, source, target }, mut kept) = (key.rows, Vec::new());
            key.columns = match (source, target) {
                (None, None) => Vec::new(),
                (None, Some(_)) => unlike(&target_kept),
                (Some(_), None) => unlike(&source_kept),
                (Some(_), Some(_)) => unlike(&agreed),
            };
            let mut takes_any = false;
            if combines && [base, source, target].iter().all(Option::is_some) {
                kept.extend(key.columns.extract_if(.., |column| source_kept[*column].value(at)));
                takes_any = !key.columns.is_empty();
                key.columns.retain(|column| !target_kept[*column].value(at));
            }
            match (key.columns.is_empty() && source.is_some() == target.is_some(), key.resolved) {
                (false, _) => self.conflicts.push(key),
                (true, Some(_)) => return Err(self.needless_resolution(key.key_row)),
                (true, None) if takes_any => {
                    self.changes.push(Change { old: target, new: source, kept })
                }
                (true, None) => self.unchanged.extend(target),
            }
        }
        Ok(())
    }

    /// Resolves `conflict` with the row `chosen`. `None` deletes the key.
    pub(super) fn settle(&mut self, conflict: &KeyConflict, chosen: Row) -> Result<()> {
        self.resolved += 1;
        let is_as_it_was = match (conflict.rows.target, chosen) {
            (old, new) if old == new => true,
            (Some(old), Some(new)) if chosen != conflict.rows.source => {
                equal_at(self.rows.columns(), &[old], self.rows.columns(), &[new])?.value(0)
            }
            _ => false,
        };
        match is_as_it_was {
            true => self.unchanged.extend(conflict.rows.target),
            false => self.change(conflict.rows.target, chosen),
        }
        Ok(())
    }

    fn change(&mut self, old: Row, new: Row) {
        self.changes.push(Change { old, new, kept: Vec::new() });
    }

    /// Adds the changes and the unresolved conflicts to `found`, and checks the constraints.
    pub(super) fn record(self, found: &mut RowFindings) -> Result<()> {
        found.resolved += self.resolved;
        for conflicts in self.conflicts.chunks(ROWS_AT_ONCE) {
            found.conflict(&self.conflict_rows(conflicts)?)?;
        }
        for rows in self.unchanged.chunks(ROWS_AT_ONCE).filter(|_| self.shape.checks_target) {
            self.shape.rules.check(&self.taken(rows.iter().copied())?)?;
        }
        for changes in self.changes.chunks(ROWS_AT_ONCE) {
            let updates = || changes.iter().filter(|c| c.old.is_some() && c.new.is_some());
            let after = self.rows.columns().iter().enumerate().map(|(column, values)| {
                let rows = updates().map(|c| if c.kept.contains(&column) { c.old } else { c.new });
                take(values, &rows.collect::<UInt32Array>(), None)
            });
            found.change(Paired {
                deleted: self
                    .taken(changes.iter().filter_map(|c| c.old.filter(|_| c.new.is_none())))?,
                inserted: self
                    .taken(changes.iter().filter_map(|c| c.new.filter(|_| c.old.is_none())))?,
                before: self.taken(updates().filter_map(|change| change.old))?,
                after: RecordBatch::try_new(self.rows.schema(), after.collect::<Result<_, _>>()?)?,
            })?;
        }
        Ok(())
    }

    pub(super) fn taken(&self, rows: impl Iterator<Item = u32>) -> Result<RecordBatch> {
        Ok(take_record_batch(&self.rows, &UInt32Array::from_iter_values(rows))?)
    }

    pub(super) fn key_of(&self, row: u32) -> String {
        describe_row(&self.rows, &self.shape.key, row as usize)
    }

    fn duplicate_key(&self, row: u32) -> Error {
        Error::invalid(format!("the key is not unique: more than one row has {}", self.key_of(row)))
            .with_hint("Add columns to the key until it identifies a row.")
    }

    fn needless_resolution(&self, row: u32) -> Error {
        Error::invalid(format!(
            "the resolutions have {}, which is in no conflict",
            self.key_of(row)
        ))
        .with_hint("Take that row out, or write the conflicts to a file again.")
    }
}
