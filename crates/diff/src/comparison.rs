//! Two states and what to compare of them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{TryStreamExt, future};
use prodelta_cdf::{Compare, Identity, RepeatedKeys, aligned_by_name, aligned_with};
use prodelta_core::Result;
use prodelta_core::tasks::TryStream;
use prodelta_snapshot::Snapshot;
use prodelta_snapshot::read::bind_filter;
use prodelta_zset::Paired;
use tempfile::TempDir;

use crate::choices::Choices;
use crate::layout::DiffLayout;
use crate::schema_change::{SchemaChange, renaming, schema_changes};

/// Two states, and the caller's choices resolved against their schemas. `None` is the empty state.
#[derive(Debug, Clone)]
pub(crate) struct Comparison {
    pub(crate) old: Option<Snapshot>,
    pub(crate) new: Option<Snapshot>,
    /// The state that names the columns: the new one, unless it is empty.
    pub(crate) columns_of: Snapshot,
    pub(crate) choices: Choices,
    /// The chosen columns that `columns_of` has, spelled as it does. `None` is all.
    pub(crate) chosen: Option<Vec<String>>,
    /// The chosen columns that only the old state has.
    pub(crate) dropped: Vec<String>,
    /// The columns that the filter reads.
    pub(crate) filtered: Vec<String>,
    /// The temporary folders that the states lie in, which must outlive the reading.
    pub(crate) folders: Vec<Arc<TempDir>>,
}

/// A comparison that is planned, and not yet read.
pub(crate) struct Planned {
    pub(crate) identity: Identity,
    pub(crate) layout: Arc<DiffLayout>,
    pub(crate) chunks: TryStream<Paired>,
    pub(crate) repeated_keys: TryStream<RepeatedKeys>,
}

impl Comparison {
    pub(crate) async fn new(
        old: Option<Snapshot>,
        new: Option<Snapshot>,
        columns_of: Snapshot,
        choices: &Choices,
    ) -> Result<Self> {
        let old = match (old, &new) {
            (Some(old), Some(new)) if choices.unrelated => Some(aligned_by_name(old, new)?),
            (Some(old), Some(new)) => Some(aligned_with(old, new).await?),
            (old, _) => old,
        };
        let choices = choices.resolved(old.as_ref(), &columns_of)?;
        let (schema, config) = (columns_of.schema(), columns_of.config());
        let mut dropped = Vec::new();
        if let Some(old) = &old {
            let name_now = renaming(old, &columns_of);
            for field in &old.schema().fields {
                let is_named = |name: &String| old.schema().field(name) == Some(field);
                let is_chosen = choices.columns.as_ref().is_none_or(|all| all.iter().any(is_named));
                if is_chosen && !choices.ignores(&field.name) && name_now(&field.name).is_none() {
                    dropped.push(field.name.clone());
                }
            }
        }
        let is_only_dropped = |name: &str| {
            let was = old.as_ref().and_then(|old| old.schema().field(name));
            schema.field(name).is_none() && was.is_some_and(|was| dropped.contains(&was.name))
        };
        let chosen = choices.columns.as_ref().map(|names| {
            let live = names.iter().filter(|name| !is_only_dropped(name));
            live.map(|name| Ok(schema.fields[schema.require(name)?].name.clone())).collect()
        });
        let mut chosen = Option::<Result<Vec<String>>>::transpose(chosen)?;
        if !choices.ignored.is_empty() {
            let all = || schema.fields.iter().map(|field| field.name.clone()).collect();
            chosen.get_or_insert_with(all).retain(|name| !choices.ignores(name));
        }
        let mut filtered = Vec::new();
        if let Some(filter) = &choices.filter {
            let now_ms = columns_of.storage().context().now_ms();
            let used = bind_filter(config, filter, now_ms)?.columns().into_iter();
            filtered.extend(used.filter_map(|at| Some(schema.fields.get(at)?.name.clone())));
        }
        Ok(Self { old, new, columns_of, choices, chosen, dropped, filtered, folders: Vec::new() })
    }

    /// Finds the files to read, and checks that they exist.
    pub(crate) async fn plan_uncached(&self) -> Result<Planned> {
        let mut compare = match (&self.old, &self.new) {
            (None, None) => {
                Compare::new(Some(self.columns_of.clone()), Some(self.columns_of.clone()))
            }
            (old, new) => Compare::new(old.clone(), new.clone()),
        };
        if self.choices.unrelated {
            compare = compare.unrelated();
        }
        if let Some(key) = &self.choices.key {
            compare = compare.key(key);
        }
        if let Some(chosen) = &self.chosen {
            // The filter's columns are compared anyway, and counting needs their values.
            compare = compare.columns(chosen.iter().chain(&self.filtered));
        }
        if let Some(filter) = &self.choices.filter {
            compare = compare.filter(filter.clone());
        }
        if !self.dropped.is_empty() {
            compare = compare.dropped_columns();
        }
        let started = compare.start().await?;
        let layout = Arc::new(DiffLayout::new(&started, self)?);
        let prodelta_cdf::Comparison { identity, mut chunks, repeated_keys, .. } = started;
        if layout.is_lenient {
            let (runtime, layout) = (self.columns_of.storage().runtime(), layout.clone());
            chunks = runtime.map(chunks, move |pairs| layout.without_equal_rows(pairs));
        }
        Ok(Planned { identity, layout, chunks, repeated_keys })
    }

    /// The changes to the columns of `layout`. The empty state has no schema to differ from.
    pub(crate) fn schema_changes(&self, layout: &DiffLayout) -> Vec<SchemaChange> {
        let (Some(old), Some(new)) = (&self.old, &self.new) else { return Vec::new() };
        let compared = layout.compared_names();
        let mut changes = schema_changes(old, new, |name| compared.contains(name), &self.dropped);
        // The types of a file or a frame are often only inferred, so its values alone count.
        changes.retain(|it| self.folders.is_empty() || !matches!(it, SchemaChange::Retyped { .. }));
        changes
    }

    /// The rows of the new state that pass the filter. Without one, statistics mostly say.
    pub(crate) async fn count_new_rows(&self) -> Result<u64> {
        let Some(new) = &self.new else { return Ok(0) };
        let mut scan = new.scan().columns(Vec::<String>::new());
        match &self.choices.filter {
            Some(filter) => scan = scan.filter(filter.clone()),
            None => {
                if let Some(rows) = new.summary().await?.num_rows {
                    return Ok(rows);
                }
            }
        }
        let add = |sum, batch: RecordBatch| future::ok(sum + batch.num_rows() as u64);
        scan.stream().await?.try_fold(0, add).await
    }
}
