//! What a merge found and did. Rows wait in temporary files, as there may be any number.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringViewArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prodelta_cdf::RowCounts;
use prodelta_core::tasks::{TryStream, deferred, pump};
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::{CommitId, Ref};
use prodelta_snapshot::RowStream;
use prodelta_write::Outcome;
use prodelta_zset::{Paired, Spill};

use super::Conflict;
use super::conflict::{SIDES, conflict_schema};
use super::rows::MergeShape;

/// The parts of a stored batch of changes, in order.
const CHANGE_TYPES: [&str; 4] = ["delete", "insert", "update_preimage", "update_postimage"];

/// What a merge did or, with conflicts or in a dry run, would do.
#[derive(Debug)]
#[non_exhaustive]
pub struct MergeReport {
    /// The target's version afterwards, and whether there was a commit.
    pub outcome: Outcome,
    /// The state that was compared from. `None` if there was nothing to merge.
    pub base: Option<Ref>,
    /// The target's rows that change, leaving out those in conflict. `None` for a fast-forward, in
    /// which the target takes the source's files. Only a dry run tries to compare its rows.
    pub counts: Option<RowCounts>,
    /// How the target's columns and properties change, in words.
    pub schema_changes: Vec<String>,
    /// If there are any, no row has been compared.
    pub schema_conflicts: Vec<SchemaConflict>,
    /// The rows that are left in conflict.
    pub num_conflicts: u64,
    /// The conflicts that were settled.
    pub num_resolved: u64,
    stored: Option<RowFindings>,
    /// The target, for the error of [`Self::check`].
    table: String,
}

/// Changes to the columns or properties that cannot both be made. No strategy settles one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaConflict {
    /// The column concerned, if there is one.
    pub column: Option<String>,
    /// What is wrong, in words.
    pub reason: String,
}

impl MergeReport {
    /// Whether rows or the schema are in conflict, so that nothing was committed.
    pub fn has_conflicts(&self) -> bool {
        self.num_conflicts > 0 || !self.schema_conflicts.is_empty()
    }

    /// Fails with [`ErrorKind::MergeConflict`] if it [has conflicts](Self::has_conflicts).
    pub fn check(&self) -> Result<()> {
        let message = match (self.schema_conflicts.first(), self.num_conflicts) {
            (Some(first), _) => format!("the definitions conflict: {}", first.reason),
            (None, 0) => return Ok(()),
            (None, 1) => "1 row is in conflict".to_owned(),
            (None, rows) => format!("{rows} rows are in conflict"),
        };
        Err(Error::new(ErrorKind::MergeConflict, message)
            .with_table(&self.table)
            .with_hint("Nothing was committed. A dry run shows each conflict."))
    }

    /// Each row that is in conflict, in no order.
    pub fn conflicts(&self) -> BoxStream<'static, Result<Conflict>> {
        let Some(found) = &self.stored else { return stream::empty().boxed() };
        let shape = found.shape.clone();
        let each = read(&found.conflicts).map_ok(move |rows| {
            let (shape, starts) = (shape.clone(), (0..rows.num_rows()).step_by(SIDES.len()));
            stream::iter(
                starts.map(move |at| Ok(Conflict::new(rows.slice(at, SIDES.len()), &shape))),
            )
        });
        each.try_flatten().boxed()
    }

    /// The conflicts as rows to edit, three for each. `None` if no row was compared.
    ///
    /// After the table's columns come `_side` (`base`, `source` or `target`), `_deleted` (that side
    /// has no row), `_conflicting_columns` and `_conflict_id`.
    /// Keep one row of each key, and give them back as
    /// [resolutions](super::MergeBranch::resolutions).
    pub fn conflict_rows(&self) -> Option<RowStream> {
        let found = self.stored.as_ref()?;
        Some(RowStream::new(conflict_schema(&found.shape.schema), read(&found.conflicts)))
    }

    /// The changes to the target's rows, with `_change_type` as in a feed. `None` if no row was
    /// compared.
    pub fn changes(&self) -> Option<RowStream> {
        let found = self.stored.as_ref()?;
        let label = Arc::new(Field::new("_change_type", DataType::Utf8View, false));
        let fields = found.shape.schema.fields().iter().cloned().chain([label]);
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let labelled = schema.clone();
        let batches = found.stored().map(move |stored| {
            let (rows, lengths) = stored?;
            let types = CHANGE_TYPES.into_iter().zip(lengths).flat_map(|(of, n)| repeat_n(of, n));
            let types = Arc::new(StringViewArray::from_iter_values(types)) as _;
            let columns = rows.columns().iter().cloned().chain([types]).collect();
            Ok(RecordBatch::try_new(labelled.clone(), columns)?)
        });
        Some(RowStream::new(schema, batches))
    }
}

/// What one attempt has found so far.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub(super) base: Option<CommitId>,
    pub(super) is_fast_forward: bool,
    pub(super) schema_changes: Vec<String>,
    pub(super) schema_conflicts: Vec<SchemaConflict>,
    pub(super) rows: Option<RowFindings>,
}

impl Findings {
    pub(super) fn has_conflicts(&self) -> bool {
        !self.schema_conflicts.is_empty() || self.rows.iter().any(|rows| rows.num_conflicts > 0)
    }

    pub(super) fn into_report(self, outcome: Outcome, table: String) -> MergeReport {
        let found = self.rows.as_ref().map(|rows| (rows.counts, rows.num_conflicts, rows.resolved));
        let (counts, num_conflicts, num_resolved) = found.unwrap_or_default();
        MergeReport {
            outcome,
            base: self.base.map(|commit| Ref::version(commit.version).on(commit.log)),
            counts: (!self.is_fast_forward || found.is_some()).then_some(counts),
            schema_changes: self.schema_changes,
            schema_conflicts: self.schema_conflicts,
            num_conflicts,
            num_resolved,
            stored: self.rows,
            table,
        }
    }
}

/// The changes that the target needs, and the conflicts, in temporary files. Adding to them does
/// blocking I/O.
#[derive(Debug)]
pub(super) struct RowFindings {
    shape: Arc<MergeShape>,
    pub(super) counts: RowCounts,
    pub(super) resolved: u64,
    num_conflicts: u64,
    conflicts: Spill,
    changes: Spill,
    /// For each batch of `changes`, how many of its rows are of each of the [`CHANGE_TYPES`].
    lengths: Vec<[usize; 4]>,
}

impl RowFindings {
    pub(super) fn new(shape: &Arc<MergeShape>) -> Result<Self> {
        Ok(Self {
            shape: shape.clone(),
            counts: RowCounts::default(),
            resolved: 0,
            num_conflicts: 0,
            conflicts: Spill::new(conflict_schema(&shape.schema))?,
            changes: Spill::new(shape.schema.clone())?,
            lengths: Vec::new(),
        })
    }

    /// Records `changes`, and fails if a new row breaks a constraint.
    pub(super) fn change(&mut self, changes: Paired) -> Result<()> {
        let Paired { deleted, inserted, before, after } = changes;
        self.counts.added += inserted.num_rows() as u64;
        self.counts.modified += after.num_rows() as u64;
        self.counts.deleted += deleted.num_rows() as u64;
        let after = self.shape.completed(Some(&before), &after)?;
        let parts = [deleted, self.shape.completed(None, &inserted)?, before, after];
        self.lengths.push(parts.each_ref().map(RecordBatch::num_rows));
        self.changes.push(&concat_batches(&self.shape.schema, &parts)?)
    }

    pub(super) fn conflict(&mut self, rows: &RecordBatch) -> Result<()> {
        self.num_conflicts += (rows.num_rows() / SIDES.len()) as u64;
        self.conflicts.push(rows)
    }

    pub(super) fn changes(&self) -> TryStream<Paired> {
        let split = self.stored().map_ok(|(rows, lengths)| {
            let mut end = 0;
            let [deleted, inserted, before, after] = lengths.map(|length| {
                end += length;
                rows.slice(end - length, length)
            });
            Paired { deleted, inserted, before, after }
        });
        split.boxed()
    }

    fn stored(&self) -> TryStream<(RecordBatch, [usize; 4])> {
        let batches = read(&self.changes).zip(stream::iter(self.lengths.clone()));
        batches.map(|(rows, lengths)| Ok((rows?, lengths))).boxed()
    }
}

fn read(rows: &Spill) -> TryStream<RecordBatch> {
    let reader = rows.reader();
    deferred(async { Ok(pump(reader, 1)) })
}
