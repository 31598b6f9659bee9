//! One attempt to create or refresh a view, which is one commit.

use std::sync::Arc;

use datafusion::logical_expr::Volatility;
use futures::TryStreamExt;
use futures::future::{join, try_join_all};
use prodelta_cdf::Compare;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_expr::schema_with_padding;
use prodelta_log::configuration::property;
use prodelta_log::protocol::Feature;
use prodelta_snapshot::Snapshot;
use prodelta_sql::Dialect;
use prodelta_write::configuration::{ConfigurationBuilder, replace_schema};
use prodelta_write::{Operation, TransactionState};

use crate::graph::{Changes, Pass};
use crate::job::{Definition, Job};
use crate::metadata::{SourceVersion, ViewMetadata};
use crate::plan::{Plan, Query};
use crate::round::Round;
use crate::sink;
use crate::sources::Snapshots;
use crate::state::{Run, ViewState};

/// Default properties of a view. Deletion vectors and small pages make it cheap to delete a few
/// rows of a large table.
const PROPERTIES: [(&str, &str); 2] =
    [(property::DELETION_VECTORS, "true"), (property::PAGE_ROWS, "2048")];

/// After a large change, a view with more rows is written anew, which costs less than comparing it.
const MAX_COMPARED_ROWS: u64 = 100_000;

pub(crate) struct Attempt<'a> {
    pub(crate) job: &'a Job,
    pub(crate) round: &'a mut Round,
    pub(crate) progress: &'a mut Progress,
}

/// What an attempt started from and produced, for cleaning up after it.
#[derive(Default)]
pub(crate) struct Progress {
    pub(crate) base: Option<Snapshot>,
    pub(crate) state: Option<Arc<ViewState>>,
    pub(crate) metadata: Option<ViewMetadata>,
}

impl Operation for Attempt<'_> {
    fn may_create(&self) -> bool {
        self.job.new.is_some()
    }

    async fn stage(mut self, transaction: &mut TransactionState) -> Result<()> {
        let job = self.job;
        self.progress.base = transaction.base().ok().cloned();
        let (sql, dialect, recorded) = self.query(transaction).await?;
        let query = Query::parse(&sql, dialect)?;
        let sources = self.sources(&query, transaction, recorded.as_ref()).await?;
        let versions =
            try_join_all(Vec::from_iter(sources.values().map(SourceVersion::of))).await?;
        let versions = sources.keys().cloned().zip(versions).collect();
        let mut old = recorded.filter(|_| !job.is_full && job.new.is_none());
        let is_inherited = old.take_if(|old| old.inherited).is_some();
        old.iter().try_for_each(|old| old.check_table_ids(&sources))?;
        let is_at = |old: &ViewMetadata| old.is_at(&versions);
        let mut old = match old {
            Some(old) if !is_as_recorded(transaction.base()?, &old).await? => {
                transaction.warn("the view was changed from elsewhere, and is rebuilt".to_owned());
                None
            }
            // A view in DataFusion's dialect goes on even if it is up to date. An earlier release
            // may have given it wrong rows, which only its fingerprint shows.
            Some(old) if is_at(&old) && old.time.is_none() && dialect == Dialect::Spark => {
                return Ok(());
            }
            old => old,
        };
        let now_ms = transaction.context().now_ms();
        let plan = query.plan(&sources, now_ms).await.map_err(|error| match job.new {
            None if error.kind() == ErrorKind::Invalid => error
                .with_new_hint("The query no longer fits its sources' columns. Create the view with `replace`.")
                .with_option("replace"),
            _ => error,
        })?;
        let (fingerprint, time) =
            (plan.root.fingerprint(), (plan.volatility != Volatility::Immutable).then_some(now_ms));
        let same_columns = transaction.base().is_ok_and(|view| {
            schema_with_padding(view.schema()) == schema_with_padding(&plan.schema)
        });
        if old.take_if(|old| old.fingerprint != fingerprint || !same_columns).is_some() {
            transaction.warn(
                "the query's plan or a source's columns changed, so the view is rebuilt".into(),
            );
        }
        let same_sources = old.as_ref().is_some_and(is_at);
        if same_sources && time.is_none() {
            return Ok(());
        }

        // Rebasing over another refresh would apply the same changes twice.
        transaction.forbid_rebase();
        transaction.name(match (&job.new, transaction.table_exists()) {
            (None, _) => "REFRESH VIEW",
            (Some(_), true) => "REPLACE VIEW",
            (Some(_), false) => "CREATE VIEW",
        });
        if !same_columns || job.new.is_some() {
            configure_table(transaction, &plan, job.new.as_ref())?;
        }
        let is_incremental = match &old {
            None if is_inherited && same_columns => {
                self.recompute(transaction, &plan, &sources).await.map(|()| false)?
            }
            None => {
                let (_, rows) = self.start(transaction, &plan, &sources, None)?;
                sink::replace(transaction, rows).await.map(|()| false)?
            }
            Some(_) if plan.why_recomputed.is_some() => {
                let (_, rows) = self.start(transaction, &plan, &sources, None)?;
                if !sink::apply_difference(transaction, rows).await? && same_sources {
                    return Ok(());
                }
                false
            }
            Some(old) => self.catch_up(transaction, (&query, &plan), &sources, old).await?,
        };
        transaction.parameter("incremental", is_incremental);
        let state = match &self.progress.state {
            Some(state) => state.finish().await?.clone(),
            None => Vec::new(),
        };
        let version = self.version();
        let metadata = ViewMetadata {
            sql,
            dialect,
            version,
            sources: versions,
            time,
            fingerprint,
            state,
            inherited: false,
        };
        transaction
            .set_domain(self.progress.metadata.insert(metadata).to_domain(transaction.log())?);
        Ok(())
    }
}

impl Attempt<'_> {
    /// The view's version that this attempt would commit.
    fn version(&self) -> Version {
        self.progress.base.as_ref().map_or(0, |view| view.version() + 1)
    }

    /// The query to run, and the metadata of the view that is there.
    async fn query(
        &self,
        transaction: &mut TransactionState,
    ) -> Result<(String, Dialect, Option<ViewMetadata>)> {
        let Some(Definition { sql, may_replace, .. }) = &self.job.new else {
            let recorded = ViewMetadata::of(transaction.base()?).await?;
            return Ok((recorded.sql.clone(), recorded.dialect, Some(recorded)));
        };
        let recorded = match transaction.existing() {
            None => transaction.require_own_folder().await.map(|()| None)?,
            Some(view) if *may_replace => Some(ViewMetadata::of(view).await?),
            Some(_) => {
                return Err(Error::new(ErrorKind::AlreadyExists, "there is a table here already")
                    .with_hint(
                        "Choose another location, or give a view another query with `replace`.",
                    )
                    .with_option("replace"));
            }
        };
        Ok((sql.clone(), Dialect::Spark, recorded))
    }

    async fn sources(
        &mut self,
        query: &Query,
        transaction: &TransactionState,
        recorded: Option<&ViewMetadata>,
    ) -> Result<Snapshots> {
        let (names, given) = (query.tables()?, &self.job.given);
        if self.job.new.is_none() {
            given.check_used(&names)?;
        }
        let latest = given.latest(&names, transaction.log(), recorded).await?;
        refuse_cycle(&latest, self.progress.base.as_ref())?;
        self.round.sources_for(self.job, latest, recorded).await
    }

    /// Starts the graph of `plan`, from the `old` state and sources or from nothing.
    fn start(
        &mut self,
        transaction: &TransactionState,
        plan: &Plan,
        sources: &Snapshots,
        old: Option<(&[Vec<Run>], Snapshots)>,
    ) -> Result<(Arc<Pass>, Changes)> {
        let ((stored, old_sources), context) = (old.unzip(), transaction.context());
        let state =
            ViewState::new(transaction.storage(), &plan.layouts, stored, Some(self.version()))?;
        let state = self.progress.state.insert(Arc::new(state)).clone();
        let pass = Pass::new(sources.clone(), old_sources, state, context);
        let changes = sink::as_stored(plan.root.start(&pass), &plan.schema, context);
        Ok((pass, changes))
    }

    /// Applies the changes since `old`. If they are too many, it recomputes the view and returns false.
    async fn catch_up(
        &mut self,
        transaction: &mut TransactionState,
        (query, plan): (&Query, &Plan),
        sources: &Snapshots,
        old: &ViewMetadata,
    ) -> Result<bool> {
        let start = (old.state.as_slice(), old.snapshots(sources).await?);
        let (pass, changes) = self.start(transaction, plan, sources, Some(start))?;
        match sink::patch(transaction, changes).await {
            // The sink has staged nothing, as it first reads all changes.
            Err(_) if pass.change_size.is_too_large() => pass.state.discard().await,
            patched => {
                let (patch, _) = patched?;
                let (written, stored) = join(patch.finish(transaction), pass.state.finish()).await;
                return written.and(stored).map(|_| true);
            }
        }
        // A graph runs once.
        let plan = query.plan(sources, transaction.context().now_ms()).await?;
        self.recompute(transaction, &plan, sources).await.map(|()| false)
    }

    /// Builds the state anew, and gives the view the rows that come out.
    async fn recompute(
        &mut self,
        transaction: &mut TransactionState,
        plan: &Plan,
        sources: &Snapshots,
    ) -> Result<()> {
        let (_, rows) = self.start(transaction, plan, sources, None)?;
        match transaction.base()?.summary().await?.num_rows {
            Some(..=MAX_COMPARED_ROWS) => sink::apply_difference(transaction, rows).await.map(drop),
            _ => sink::replace(transaction, rows).await,
        }
    }
}

/// Gives the view's table the columns of `plan`, and the properties of a `new` definition.
fn configure_table(
    transaction: &mut TransactionState,
    plan: &Plan,
    new: Option<&Definition>,
) -> Result<()> {
    let mut builder;
    if let Some(view) = transaction.existing() {
        builder = ConfigurationBuilder::of(view.config());
        builder.schema = replace_schema(&builder.schema, plan.schema.clone());
        for (field, planned) in builder.schema.fields.iter_mut().zip(&plan.schema.fields) {
            field.metadata.extend(planned.metadata.clone());
        }
    } else {
        builder = ConfigurationBuilder::new(plan.schema.clone());
        builder.features.push(Feature::DOMAIN_METADATA);
        PROPERTIES.into_iter().try_for_each(|(key, value)| builder.set_property(key, value))?;
    }
    let mut given = new.iter().flat_map(|new| &new.properties);
    given.try_for_each(|(key, value)| builder.set_property(key, value))?;
    transaction.reconfigure(builder)
}

/// Whether `view` still has the rows that were committed with `metadata`. A compaction keeps them,
/// and a foreign write does not.
pub(crate) async fn is_as_recorded(view: &Snapshot, metadata: &ViewMetadata) -> Result<bool> {
    if view.version() == metadata.version {
        return Ok(true);
    }
    let is_same = async {
        let recorded = Snapshot::load(view.log(), Some(metadata.version)).await?;
        if recorded.schema().to_arrow() != view.schema().to_arrow() {
            return Ok(false);
        }
        let mut changes =
            Compare::new(Some(recorded), Some(view.clone())).keyless().start().await?;
        Ok::<_, Error>(changes.chunks.try_next().await?.is_none())
    };
    is_same
        .await
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(false) } else { Err(error) })
}

fn refuse_cycle(sources: &Snapshots, view: Option<&Snapshot>) -> Result<()> {
    let is_view =
        |snapshot: &Snapshot| view.is_some_and(|view| view.table_id() == snapshot.table_id());
    match sources.iter().find(|(_, snapshot)| is_view(snapshot)) {
        Some((name, _)) => Err(Error::invalid(format!("source `{name}` is the view itself"))),
        None => Ok(()),
    }
}
