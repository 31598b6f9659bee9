//! Comparing each side's rows with the base's, and working out what the target must change.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_cdf::{Algorithm, Compare};
use prodelta_core::schema::keys;
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_expr::BoundExpr;
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_refs::{MAIN, RefStore};
use prodelta_snapshot::Snapshot;
use prodelta_write::{RowRules, key_filter};
use prodelta_zset::{Paired, Partitioner, retained_bytes};

use super::appends::has_only_appended;
use super::base::MergeBase;
use super::config::{is_same, read_as_merged};
use super::decide::{MergeResult, Role};
use super::disjoint::require_disjoint;
use super::latest::settle_by_time;
use super::report::RowFindings;
use super::three_way::ThreeWay;
use super::{Options, Strategy};

/// The positions of the key's columns: those of `options`, or else those of the table's property.
pub(super) fn key_columns(merged: &TableConfiguration, options: &Options) -> Result<Vec<usize>> {
    let names: Vec<&str> = match options.key.as_slice() {
        _ if options.ignores_key => Vec::new(),
        [] => merged.key_names().collect(),
        given => given.iter().map(String::as_str).collect(),
    };
    names.into_iter().map(|name| merged.schema().require(name)).collect()
}

/// The merged table's columns, and what its rows must satisfy.
#[derive(Debug)]
pub(super) struct MergeShape {
    pub(super) config: TableConfiguration,
    pub(super) schema: SchemaRef,
    pub(super) key: Vec<usize>,
    pub(super) rules: RowRules,
    /// Whether the rules may be new to the target, so that its own changes must pass them too.
    pub(super) checks_target: bool,
    /// Whether some rows may be the caller's, and not a side's.
    takes_resolutions: bool,
}

impl MergeShape {
    pub(super) fn is_generated(&self, column: usize) -> bool {
        self.config.schema().fields[column].metadata.contains_key(keys::GENERATION_EXPRESSION)
    }

    /// `rows` with their generated columns, checked against the constraints.
    ///
    /// A generated value is recomputed, except where its inputs equal those of the `old` row, or
    /// where a side inserted the row with that value.
    pub(super) fn completed(
        &self,
        old: Option<&RecordBatch>,
        rows: &RecordBatch,
    ) -> Result<RecordBatch> {
        let old = old.or(Some(rows).filter(|_| !self.takes_resolutions));
        let columns = rows.columns().iter().enumerate();
        let given = columns.map(|(at, values)| (!self.is_generated(at)).then(|| values.clone()));
        self.rules.complete_from(old, given.collect(), rows.num_rows())
    }

    /// The rows that differ between two states, in this shape.
    pub(super) async fn compare(
        &self,
        old: &Snapshot,
        new: &Snapshot,
    ) -> Result<TryStream<Paired>> {
        self.compare_among(old, new, None).await
    }

    /// Like [`Self::compare`], but perhaps only for the keys that pass `sought`.
    async fn compare_among(
        &self,
        old: &Snapshot,
        new: &Snapshot,
        sought: Option<BoundExpr>,
    ) -> Result<TryStream<Paired>> {
        let fields = &self.config.schema().fields;
        let is_as_logged = [old, new].iter().all(|state| state.schema().fields == *fields);
        let (old, new) = (read_as_merged(old, &self.config)?, read_as_merged(new, &self.config)?);
        let algorithm = if is_as_logged { Algorithm::Auto } else { Algorithm::Files };
        let mut compare = Compare::new(Some(old), Some(new))
            .of_pinned_states()
            .to_be_stored()
            .algorithm(algorithm)
            .may_skip_unless(sought);
        compare = match self.key.as_slice() {
            [] => compare.keyless(),
            key => compare.key(key.iter().map(|&column| &fields[column].name)),
        };
        let schema = self.schema.clone();
        let chunks = compare.start().await?.chunks.map(move |chunk| {
            // Row IDs may follow the table's columns.
            let own = |rows: RecordBatch| {
                RecordBatch::try_new(
                    schema.clone(),
                    rows.columns()[..schema.fields().len()].to_vec(),
                )
            };
            let Paired { deleted, inserted, before, after } = chunk?;
            let (deleted, inserted) = (own(deleted)?, own(inserted)?);
            Ok(Paired { deleted, inserted, before: own(before)?, after: own(after)? })
        });
        Ok(chunks.boxed())
    }
}

pub(super) struct RowMerge<'a> {
    base: &'a MergeBase,
    states: ThreeWay<&'a Snapshot>,
    shape: Arc<MergeShape>,
    options: &'a Options,
}

impl<'a> RowMerge<'a> {
    pub(super) fn new(
        base: &'a MergeBase,
        states: ThreeWay<&'a Snapshot>,
        merged: &TableConfiguration,
        key: Vec<usize>,
        options: &'a Options,
    ) -> Result<Self> {
        let shape = MergeShape {
            schema: merged.schema().to_arrow().into(),
            key,
            rules: RowRules::new(merged, states.target.storage().context())?,
            checks_target: !is_same(merged, states.target.config()),
            takes_resolutions: options.resolutions.is_some() || options.resolver.is_some(),
            config: merged.clone(),
        };
        Ok(Self { base, states, shape: Arc::new(shape), options })
    }

    pub(super) async fn run(self) -> Result<RowFindings> {
        let (shape, ThreeWay { base, source, target }) = (&self.shape, self.states);
        let found = RowFindings::new(shape)?;
        let has_resolutions = self.options.resolutions.is_some();
        let theirs = shape.compare(&self.base_of_source().await, source).await?;
        let Some(theirs) = unless_empty(theirs, has_resolutions).await? else {
            if shape.checks_target {
                self.check(shape.compare(base, target).await?).await?;
            }
            return Ok(found);
        };
        // The target's changes matter only where they meet the source's, unless they must be checked.
        let (theirs, sought) = match shape.checks_target || has_resolutions || shape.key.is_empty()
        {
            true => (theirs, None),
            false => with_key_filter(theirs, shape).await?,
        };
        match unless_empty(shape.compare_among(base, target, sought).await?, has_resolutions)
            .await?
        {
            None => self.take_all(theirs, found).await,
            Some(ours) if shape.key.is_empty() => match self.base.picked_ms {
                Some(_) if !has_resolutions => self.take_if_disjoint(theirs, ours, found).await,
                None if self.options.is_of_lake => match self.has_an_appending_side().await? {
                    true => self.take_all_beside(theirs, found).await,
                    false => Err(Error::new(
                        ErrorKind::MergeConflict,
                        "both sides changed rows, so the merge needs a key",
                    )
                    .with_hint(format!(
                        "Name the table's key (`key`), or set its property {}.",
                        property::KEY
                    ))
                    .with_option("key")),
                },
                _ => Err(Error::invalid("both sides changed rows, so the merge needs a key")
                    .with_hint(format!(
                        "Name its columns (`key`), or set the property {}.",
                        property::KEY
                    ))
                    .with_option("key")),
            },
            Some(ours) => self.three_way_merge(theirs, ours, found).await,
        }
    }

    /// The state to compare the source with. Without a key, that is the source's own first version
    /// if it forked from the base, since row IDs pair rows only within one log.
    async fn base_of_source(&self) -> Snapshot {
        let (source, commit) = (self.states.source.log(), &self.base.commit);
        let name = RefStore::name_of(source.storage());
        if self.shape.key.is_empty()
            && name != MAIN
            && let Ok(Some(entry)) = RefStore::of(source).entry(&name).await
            && entry.from.as_ref() == Some(commit)
            && !entry.deep
            && let Ok(first) = Snapshot::load(source, Some(commit.version)).await
        {
            return first;
        }
        self.states.base.clone()
    }

    async fn check(&self, mut changes: TryStream<Paired>) -> Result<()> {
        while let Some(Paired { inserted, after, .. }) = changes.try_next().await? {
            let shape = self.shape.clone();
            compute(move || shape.rules.check(&inserted).and(shape.rules.check(&after))).await?;
        }
        Ok(())
    }

    /// Takes every change of the source, as the target has changed no row.
    async fn take_all(
        &self,
        mut theirs: TryStream<Paired>,
        mut found: RowFindings,
    ) -> Result<RowFindings> {
        while let Some(changes) = theirs.try_next().await? {
            found = compute(move || found.change(changes).map(|()| found)).await?;
        }
        Ok(found)
    }

    async fn has_an_appending_side(&self) -> Result<bool> {
        Ok(has_only_appended(self.base, self.states.source).await?
            || has_only_appended(self.base, self.states.target).await?)
    }

    /// Takes every change of the source, beside those of the target.
    async fn take_all_beside(
        &self,
        theirs: TryStream<Paired>,
        found: RowFindings,
    ) -> Result<RowFindings> {
        if self.shape.checks_target {
            self.check(self.shape.compare(self.states.base, self.states.target).await?).await?;
        }
        self.take_all(theirs, found).await
    }

    /// Takes every change of the source, and fails if the target changed one of those rows.
    async fn take_if_disjoint(
        &self,
        theirs: TryStream<Paired>,
        ours: TryStream<Paired>,
        found: RowFindings,
    ) -> Result<RowFindings> {
        let (shape, target) = (&self.shape, self.states.target);
        let found = self.take_all_beside(theirs, found).await?;
        let ours = labelled(ours, Role::TargetBase, Role::Target);
        require_disjoint(&found, ours, shape, target.storage().runtime().budget()).await?;
        Ok(found)
    }

    /// Partitions both sides' changes and the resolutions by key, and merges each partition.
    async fn three_way_merge(
        &self,
        theirs: TryStream<Paired>,
        ours: TryStream<Paired>,
        mut found: RowFindings,
    ) -> Result<RowFindings> {
        let (shape, context) = (&self.shape, self.states.target.storage().context());
        let theirs = labelled(theirs, Role::SourceBase, Role::Source);
        let resolved = self.options.resolutions.as_ref().map(|rows| rows.labelled(shape));
        let mut rows = (theirs.chain(labelled(ours, Role::TargetBase, Role::Target)))
            .chain(stream::iter(resolved.transpose()?).flatten());
        // The partitions get a budget apart from the comparisons'. Each is copied while it is
        // merged.
        let budget = context.runtime.budget();
        let mut parts = Partitioner::new(Role::schema(&shape.schema), shape.key.clone(), budget)?;
        while let Some(rows) = rows.try_next().await? {
            parts = compute(move || parts.push(rows).map(|()| parts)).await?;
        }
        let (part_shape, options) = (shape.clone(), self.options.clone());
        let results =
            parts.finish().map(move |part| MergeResult::new(&part_shape, &part?, &options));
        let mut results = pump(results, 1);
        while let Some(mut result) = results.try_next().await? {
            if self.options.strategy == Strategy::Latest {
                settle_by_time(&mut result, self.base, self.states, shape).await?;
            }
            found = compute(move || result.record(&mut found).map(|()| found)).await?;
        }
        Ok(found)
    }
}

/// `changes`, or `None` if there are none. With `wanted`, an empty stream takes the place of
/// `None`.
async fn unless_empty(
    mut changes: TryStream<Paired>,
    wanted: bool,
) -> Result<Option<TryStream<Paired>>> {
    Ok(match changes.try_next().await? {
        Some(first) => Some(stream::once(future::ok(first)).chain(changes).boxed()),
        None => wanted.then(|| stream::empty().boxed()),
    })
}

/// `changes`, and if they are few, a predicate that holds for all their keys.
async fn with_key_filter(
    mut changes: TryStream<Paired>,
    shape: &MergeShape,
) -> Result<(TryStream<Paired>, Option<BoundExpr>)> {
    const MAX_HELD_BYTES: usize = 8 << 20;
    let (mut held, mut keys, mut bytes) = (Vec::new(), Vec::new(), 0);
    while let Some(chunk) = changes.try_next().await? {
        for rows in [&chunk.deleted, &chunk.inserted, &chunk.after] {
            keys.push(rows.project(&shape.key)?);
        }
        let parts = [&chunk.deleted, &chunk.inserted, &chunk.before, &chunk.after];
        bytes += parts.into_iter().map(retained_bytes).sum::<usize>();
        held.push(Ok(chunk));
        if bytes > MAX_HELD_BYTES {
            return Ok((stream::iter(held).chain(changes).boxed(), None));
        }
    }
    let keys = concat_batches(&shape.schema.project(&shape.key)?.into(), &keys)?;
    Ok((stream::iter(held).boxed(), Some(key_filter(&shape.config, &shape.key, keys.columns())?)))
}

pub(super) fn labelled(changes: TryStream<Paired>, old: Role, new: Role) -> TryStream<RecordBatch> {
    let batches = changes.map_ok(move |Paired { deleted, inserted, before, after }| {
        let parts = [(old, deleted), (old, before), (new, after), (new, inserted)].into_iter();
        let parts = parts.filter(|(_, rows)| rows.num_rows() > 0);
        stream::iter(
            parts.map(|(role, rows)| Role::label(&rows, vec![role.code(None); rows.num_rows()])),
        )
    });
    batches.try_flatten().boxed()
}
