//! Creating and refreshing a view, each as one commit.

use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::{BoxFuture, try_join_all};
use prodelta_cdf::Compare;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_expr::schema_with_padding;
use prodelta_log::configuration::property;
use prodelta_log::protocol::Feature;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use prodelta_sql::Dialect;
use prodelta_write::configuration::{ConfigurationBuilder, replace_schema};
use prodelta_write::{Operation, Outcome, Request, TransactionState};

use crate::graph::Pass;
use crate::metadata::{SourceVersion, ViewMetadata};
use crate::plan::{Plan, Query};
use crate::sink;
use crate::sources::{GivenSources, Snapshots};
use crate::state::{ViewState, clean_up};

/// Default properties of a view. Deletion vectors and small pages make it cheap to delete a few
/// rows of a large table.
const PROPERTIES: [(&str, &str); 2] =
    [(property::DELETION_VECTORS, "true"), (property::PAGE_ROWS, "2048")];

/// Creates a view, with the rows that its query gives now. Await it to run it.
#[derive(Debug, Clone)]
#[must_use = "nothing is created until this is awaited"]
pub struct CreateView(Job);

/// Brings a view up to date with its sources. Await it to run it, or a clone to run it again.
///
/// It commits nothing if no source has a new version. If the view has to be rebuilt, a warning
/// says why, and the metrics have `numOutputRows`.
#[derive(Debug, Clone)]
#[must_use = "nothing is refreshed until this is awaited"]
pub struct RefreshView(Job);

#[derive(Debug, Clone)]
struct Job {
    request: Request,
    given: GivenSources,
    /// The query and the properties of a new view.
    new: Option<(String, Vec<(String, String)>)>,
    is_full: bool,
}

/// The work of `Table::create_view`.
pub fn create_view(view: &TableHandle, sql: String) -> CreateView {
    CreateView(Job { new: Some((sql, Vec::new())), ..refresh_view(view).0 })
}

impl CreateView {
    /// Makes `table`, a `&Table`, the one that the query calls `name`. An unused one is ignored.
    pub fn source(mut self, name: impl Into<String>, table: impl Into<TableHandle>) -> Self {
        self.0.given.add(name.into(), table.into());
        self
    }

    /// Sets a property of the view's table. Deletion vectors are enabled unless this says otherwise.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        if let Some((_, properties)) = &mut self.0.new {
            properties.push((key.into(), value.into()));
        }
        self
    }
}

/// The work of `Table::refresh_view`.
pub fn refresh_view(view: &TableHandle) -> RefreshView {
    RefreshView(Job {
        request: Request::new(view),
        given: GivenSources::default(),
        new: None,
        is_full: false,
    })
}

impl RefreshView {
    /// Reads the source `name` from `table`, a `&Table`, in place of its recorded location. Later
    /// refreshes use the new location too.
    pub fn source(mut self, name: impl Into<String>, table: impl Into<TableHandle>) -> Self {
        self.0.given.add(name.into(), table.into());
        self
    }

    /// Rebuilds the view from the sources' latest versions, which needs none of their history.
    pub fn full(mut self) -> Self {
        self.0.is_full = true;
        self
    }
}

impl IntoFuture for CreateView {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.0.run())
    }
}

impl IntoFuture for RefreshView {
    type Output = Result<Outcome>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.0.run())
    }
}

/// What an attempt started from and produced, for cleaning up after it.
#[derive(Default)]
struct AttemptProgress {
    base: Option<Snapshot>,
    state: Option<Arc<ViewState>>,
    metadata: Option<ViewMetadata>,
}

prodelta_write::recordable!(CreateView, 0.request);
prodelta_write::recordable!(RefreshView, 0.request);

impl Job {
    #[tracing::instrument(
        name = "refresh_view",
        skip_all,
        fields(table = %self.request.table.storage())
    )]
    async fn run(self) -> Result<Outcome> {
        let (view, mut attempts) = (&self.request.table, 0);
        loop {
            let mut progress = AttemptProgress::default();
            let error = match self.request.clone().run(Attempt(&self, &mut progress)).await {
                Ok(mut outcome) => {
                    if let Some(metadata) = &progress.metadata
                        && let Err(error) = clean_up(view.storage(), metadata).await
                    {
                        outcome.warnings.push(format!("old state files were not deleted: {error}"));
                    }
                    return Ok(outcome);
                }
                // The commit may still land, so its state files must not be deleted.
                Err(error) if error.is_in_doubt() => return Err(error),
                Err(error) => error,
            };
            if let Some(state) = progress.state {
                state.discard().await;
            }
            // Retry after any error, not only a conflict, if the view has a new version: the
            // refresh that won may have deleted state files that this attempt was reading.
            let latest = view.latest_if_exists().await.ok().flatten();
            let version = |snapshot: Option<Snapshot>| snapshot.map(|snapshot| snapshot.version());
            attempts += 1;
            if version(latest) == version(progress.base) || attempts > self.request.retries() {
                return Err(error);
            }
        }
    }
}

struct Attempt<'a>(&'a Job, &'a mut AttemptProgress);

impl Operation for Attempt<'_> {
    fn may_create(&self) -> bool {
        self.0.new.is_some()
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let Self(job, progress) = self;
        progress.base = transaction.base().ok().cloned();
        let (sql, old) = match &job.new {
            Some(_) if transaction.table_exists() => {
                return Err(Error::new(ErrorKind::AlreadyExists, "there is a table here already")
                    .with_hint("Choose another location. A view is updated by refreshing it."));
            }
            Some((sql, _)) => {
                transaction.require_own_folder().await?;
                (sql.clone(), None)
            }
            None => ViewMetadata::of(transaction.base()?)
                .await
                .map(|old| (old.sql.clone(), Some(old)))?,
        };
        let dialect = old.as_ref().map_or(Dialect::Spark, |old| old.dialect);
        let query = Query::parse(&sql, dialect)?;
        let sources = job.given.latest(&query.tables()?, transaction.log(), old.as_ref()).await?;
        let versions =
            try_join_all(Vec::from_iter(sources.values().map(SourceVersion::of))).await?;
        let versions = sources.keys().cloned().zip(versions).collect();
        let old = old.filter(|_| !job.is_full);
        old.iter().try_for_each(|old| old.check_table_ids(&sources))?;
        let mut old = match old {
            Some(old) if !is_as_recorded(transaction.base()?, &old).await? => {
                transaction.warn("the view was changed from elsewhere, and is rebuilt".to_owned());
                None
            }
            // A view in DataFusion's dialect goes on even if it is up to date. An earlier release
            // may have given it wrong rows, which only its fingerprint shows.
            Some(old) if old.is_at(&versions) && dialect == Dialect::Spark => return Ok(()),
            old => old,
        };
        refuse_cycle(&sources, progress.base.as_ref())?;
        let plan = query.plan(&sources).await?;
        let fingerprint = plan.root.fingerprint();
        let same_columns = transaction.base().is_ok_and(|view| {
            schema_with_padding(view.schema()) == schema_with_padding(&plan.schema)
        });
        if old.take_if(|old| old.fingerprint != fingerprint || !same_columns).is_some() {
            transaction.warn(
                "the query's plan or a source's columns changed, so the view is rebuilt".into(),
            );
        }
        if old.as_ref().is_some_and(|old| old.is_at(&versions)) {
            return Ok(());
        }

        // Rebasing over another refresh would apply the same changes twice.
        transaction.forbid_rebase();
        transaction.name(if job.new.is_some() { "CREATE VIEW" } else { "REFRESH VIEW" });
        transaction.parameter("incremental", old.is_some());
        if !same_columns {
            configure_table(transaction, &plan, job)?;
        }
        let version = progress.base.as_ref().map_or(0, |view| view.version() + 1);
        let stored = old.as_ref().map(|old| old.state.as_slice());
        let state = ViewState::new(transaction.storage(), &plan.layouts, stored, Some(version))?;
        let state = progress.state.insert(Arc::new(state)).clone();
        let old_sources = match &old {
            Some(old) => Some(old.snapshots(&sources).await?),
            None => None,
        };
        let pass = Pass {
            sources,
            old_sources,
            state: state.clone(),
            context: transaction.context().clone(),
        };
        let changes =
            sink::as_stored(plan.root.start(&Arc::new(pass)), &plan.schema, transaction.context());
        match old {
            Some(_) => sink::apply(transaction, changes).await?,
            None => sink::replace(transaction, changes).await?,
        }
        let metadata = ViewMetadata {
            sql,
            dialect,
            version,
            sources: versions,
            fingerprint,
            state: state.finish().await?,
        };
        transaction.set_domain(progress.metadata.insert(metadata).to_domain()?);
        Ok(())
    }
}

/// Gives the view's table the columns of `plan`, and a new view its properties.
fn configure_table(transaction: &mut TransactionState, plan: &Plan, job: &Job) -> Result<()> {
    let Some((_, properties)) = &job.new else {
        let mut builder = ConfigurationBuilder::of(transaction.base()?.config());
        builder.schema = replace_schema(&builder.schema, plan.schema.clone());
        for (field, planned) in builder.schema.fields.iter_mut().zip(&plan.schema.fields) {
            field.metadata.extend(planned.metadata.clone());
        }
        return transaction.reconfigure(builder);
    };
    let mut builder = ConfigurationBuilder::new(plan.schema.clone());
    builder.features.push(Feature::DOMAIN_METADATA);
    let given = properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    PROPERTIES
        .into_iter()
        .chain(given)
        .try_for_each(|(key, value)| builder.set_property(key, value))?;
    transaction.reconfigure(builder)
}

/// Whether `view` still has the rows that were committed with `metadata`. A compaction keeps them,
/// and a foreign write does not.
async fn is_as_recorded(view: &Snapshot, metadata: &ViewMetadata) -> Result<bool> {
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
