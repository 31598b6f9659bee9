//! One commit as the source of a merge: a cherry-pick applies it, and a revert its opposite.

use std::sync::Arc;

use prodelta_core::schema::{ColumnMapping, keys};
use prodelta_core::{DataType, Error, ErrorKind, Result, Schema};
use prodelta_log::actions::{FileKind, Metadata};
use prodelta_log::commits::read_commit;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_refs::{CommitId, Ref, TableHandle};
use prodelta_snapshot::{Snapshot, Timeline, TooLate};

use super::SchemaConflict;
use super::config::is_same;
use super::dropped::counterpart;
use super::three_way::SchemaConflicts;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Apply,
    Undo,
}

#[derive(Debug)]
pub(super) struct Pick {
    direction: Direction,
    before: Snapshot,
    after: Snapshot,
    pub(super) time_ms: i64,
    /// Whether the log says that the commit changed neither rows nor columns nor properties.
    pub(super) is_idle: bool,
}

impl Pick {
    /// The commit that made the state `reference`.
    pub(super) async fn new(
        table: &TableHandle,
        reference: &Ref,
        direction: Direction,
    ) -> Result<Self> {
        let located = table.locate(reference, TooLate::Refuse).await?;
        let mut after = located.state().await?;
        // A branch's first version only repeats its parent's.
        while let Some(fork) = CommitId::fork_of(after.log()).await?
            && fork.version == after.version()
        {
            after = fork.load(after.log()).await?;
        }
        let (log, version) = (after.log(), after.version());
        let Some(previous) = version.checked_sub(1) else {
            return Err(Error::invalid("version 0 made the table, so no state comes before it")
                .with_table(table.storage())
                .with_hint("Delete or write its rows instead."));
        };
        let (before, actions, timeline) = futures::try_join!(
            Snapshot::load(log, Some(previous)),
            read_commit(log, version, after.checksum()),
            Timeline::load(&after, 0)
        )?;
        let mut files = actions.files_of(FileKind::Add).chain(actions.files_of(FileKind::Remove));
        let is_idle = !files.any(|it| it.data_change) && is_same(before.config(), after.config());
        let time_ms = timeline.time_of(version, actions.commit_info.as_ref())?;
        Ok(Self { direction, before, after, time_ms, is_idle })
    }

    /// The name in `commitInfo`.
    pub(super) fn operation(&self) -> &'static str {
        match self.direction {
            Direction::Apply => "CHERRY-PICK",
            Direction::Undo => "REVERT",
        }
    }

    pub(super) fn commit(&self) -> CommitId {
        CommitId::of(&self.after)
    }

    /// The state that the merge compares from.
    pub(super) fn base(&self) -> &Snapshot {
        match self.direction {
            Direction::Apply => &self.before,
            Direction::Undo => &self.after,
        }
    }

    /// The state that the merge takes changes from, with warnings of what it leaves as it is.
    ///
    /// Later commits may have values in a column that the commit added, or that need the type that
    /// it widened. So these stay, unless the commit is the `target`'s last.
    pub(super) fn source(&self, target: &Snapshot) -> Result<(Snapshot, Vec<String>)> {
        let (before, after) = (self.before.config(), self.after.config());
        if self.direction == Direction::Apply {
            let has = |version, field| counterpart(field, after, version).is_some();
            let fields = after.schema().fields.iter();
            let lacking = fields.filter(|field| has(before, field) && !has(target.config(), field));
            let warnings = lacking.map(|field| {
                format!("the target lacks column `{}`, so its values are left out", field.name)
            });
            return Ok((self.after.clone(), warnings.collect()));
        }
        if !self.is_undone_late(target) || before.mapping() != after.mapping() {
            return Ok((self.before.clone(), Vec::new()));
        }
        let (mut schema, mut kept) = (before.schema().clone(), Vec::new());
        keep_growth(&mut schema, after.schema(), after.mapping(), &mut kept);
        if kept.is_empty() || schema.check_unique_names().is_err() {
            return Ok((self.before.clone(), Vec::new()));
        }
        let schema_string = schema.to_json_string();
        let mut metadata = Metadata { schema_string, ..before.metadata().clone() };
        let key = property::MAX_COLUMN_ID;
        metadata.configuration.extend(after.property(key).map(|id| (key.into(), id.into())));
        let config = TableConfiguration::new(after.protocol().clone(), metadata)?;
        let warning = |what| format!("{what} stays, as later commits may need it");
        Ok((self.before.read_as(Arc::new(config)), kept.into_iter().map(warning).collect()))
    }

    /// A conflict for each mapped column that a revert would bring back. The files that later
    /// commits rewrote have lost its values.
    pub(super) fn lost_columns(&self, target: &Snapshot) -> Vec<SchemaConflict> {
        let (before, after) = (self.before.config(), self.after.config());
        let mut conflicts = SchemaConflicts::default();
        if self.is_undone_late(target) && after.mapping() != ColumnMapping::None {
            let fields = before.schema().fields.iter();
            for field in fields.filter(|field| counterpart(field, before, after).is_none()) {
                let why = "was dropped, and only a restore can bring it back after later commits";
                conflicts.of_column(&field.name, why);
            }
        }
        conflicts.0
    }

    fn is_undone_late(&self, target: &Snapshot) -> bool {
        self.direction == Direction::Undo && CommitId::of(target) != self.commit()
    }
}

/// Gives `old` the fields and the wider types of `new`, and describes each in `kept`.
fn keep_growth(old: &mut Schema, new: &Schema, mapping: ColumnMapping, kept: &mut Vec<String>) {
    for (at, field) in new.fields.iter().enumerate() {
        let name = field.physical_name(mapping);
        let Some(was) = old.fields.iter_mut().find(|it| it.physical_name(mapping) == name) else {
            kept.push(format!("column `{}`", field.name));
            old.fields.insert(at.min(old.fields.len()), field.clone());
            continue;
        };
        if widen(&mut was.data_type, &field.data_type, mapping, kept) {
            kept.push(format!("the type {} of column `{}`", field.data_type, was.name));
            let changes = field.metadata.get(keys::TYPE_CHANGES).cloned();
            was.metadata.extend(changes.map(|changes| (keys::TYPE_CHANGES.to_owned(), changes)));
        }
    }
}

/// [`keep_growth`] for one type. Says whether it was widened outside of any struct.
fn widen(
    old: &mut DataType,
    new: &DataType,
    mapping: ColumnMapping,
    kept: &mut Vec<String>,
) -> bool {
    use DataType::{Array, Map, Struct, Void};
    match (old, new) {
        (Struct(old), Struct(new)) => {
            keep_growth(old, new, mapping, kept);
            false
        }
        (Array { element: old, .. }, Array { element: new, .. }) => widen(old, new, mapping, kept),
        (Map { key: old_key, value: old_value, .. }, Map { key, value, .. }) => {
            widen(old_key, key, mapping, kept) | widen(old_value, value, mapping, kept)
        }
        (old, _) => {
            let widens = old != new && (*old == Void || old.widens_to(new));
            if widens {
                old.clone_from(new);
            }
            widens
        }
    }
}

/// `error` with a hint that fits a single commit.
pub(super) fn explain(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound if error.file().is_some() => {
            error.with_new_hint("It needs the rows from before and after the commit.")
        }
        ErrorKind::Invalid if error.message().starts_with("the key is not unique") => error
            .with_new_hint("Add columns to the key, or know rows by their values (`whole_rows`).")
            .with_option("whole_rows"),
        _ => error,
    }
}
