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
use crate::memory::{Memory, clean_up};
use crate::plan::{Plan, Query};
use crate::record::{Record, SourceState};
use crate::sink;
use crate::sources::{Given, States};

/// How often a refresh starts over because the view moved.
const MAX_ATTEMPTS: u32 = 10;
/// With these, taking a few rows out of a large view reads and writes little.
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
    given: Given,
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
        given: Given::default(),
        new: None,
        is_full: false,
    })
}

impl RefreshView {
    /// Finds the source `name` at `table`, a `&Table`, and not where it was. The view remembers it.
    pub fn source(mut self, name: impl Into<String>, table: impl Into<TableHandle>) -> Self {
        self.0.given.add(name.into(), table.into());
        self
    }

    /// Rebuilds the view from the sources' latest states, which needs none of their history.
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

/// What an attempt began on and made.
#[derive(Default)]
struct Traces {
    base: Option<Snapshot>,
    memory: Option<Arc<Memory>>,
    record: Option<Record>,
}

impl Job {
    #[tracing::instrument(
        name = "refresh_view",
        skip_all,
        fields(table = %self.request.table.storage())
    )]
    async fn run(self) -> Result<Outcome> {
        let (view, mut attempts) = (&self.request.table, 0);
        loop {
            let mut traces = Traces::default();
            let error = match self.request.clone().run(Attempt(&self, &mut traces)).await {
                Ok(mut outcome) => {
                    if let Some(record) = &traces.record
                        && let Err(error) = clean_up(view.storage(), record).await
                    {
                        outcome.warnings.push(format!("old memory was not deleted: {error}"));
                    }
                    return Ok(outcome);
                }
                // The commit may yet land, and then needs its memory.
                Err(error) if error.is_in_doubt() => return Err(error),
                Err(error) => error,
            };
            if let Some(memory) = traces.memory {
                memory.discard().await;
            }
            // A rival that won has also deleted the memory that this attempt was reading.
            let latest = view.latest_if_exists().await.ok().flatten();
            let version = |state: Option<Snapshot>| state.map(|state| state.version());
            attempts += 1;
            if version(latest) == version(traces.base) || attempts == MAX_ATTEMPTS {
                return Err(error);
            }
        }
    }
}

struct Attempt<'a>(&'a Job, &'a mut Traces);

impl Operation for Attempt<'_> {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let Self(job, traces) = self;
        traces.base = transaction.base().ok().cloned();
        let (sql, old) = match &job.new {
            Some(_) if transaction.table_exists() => {
                return Err(Error::new(ErrorKind::AlreadyExists, "there is a table here already")
                    .with_hint("Choose another location. A view is updated by refreshing it."));
            }
            Some((sql, _)) => {
                transaction.require_own_folder().await?;
                (sql.clone(), None)
            }
            None => {
                Record::of(transaction.base()?).await.map(|old| (old.sql.clone(), Some(old)))?
            }
        };
        let dialect = old.as_ref().map_or(Dialect::Spark, |old| old.dialect);
        let query = Query::parse(&sql, dialect)?;
        let sources = job.given.latest(&query.tables()?, transaction.log(), old.as_ref()).await?;
        let states = try_join_all(Vec::from_iter(sources.values().map(SourceState::of))).await?;
        let states = sources.keys().cloned().zip(states).collect();
        let mut old = match old.filter(|_| !job.is_full) {
            Some(old) if !is_as_recorded(transaction.base()?, &old).await? => {
                transaction.warn("the view was changed from elsewhere, and is rebuilt".to_owned());
                None
            }
            // A view in the other dialect may have wrong rows, which only its plan shows.
            Some(old) if old.is_at(&states) && dialect == Dialect::Spark => return Ok(()),
            old => old,
        };
        refuse_cycle(&sources, traces.base.as_ref())?;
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
        if old.as_ref().is_some_and(|old| old.is_at(&states)) {
            return Ok(());
        }

        // Changes on top of another refresh would count twice.
        transaction.forbid_rebase();
        transaction.name(if job.new.is_some() { "CREATE VIEW" } else { "REFRESH VIEW" });
        transaction.parameter("incremental", old.is_some());
        if !same_columns {
            define(transaction, &plan, job)?;
        }
        let version = traces.base.as_ref().map_or(0, |view| view.version() + 1);
        let stored = old.as_ref().map(|old| old.memory.as_slice());
        let memory = Memory::new(transaction.storage(), &plan.layouts, stored, Some(version))?;
        let memory = traces.memory.insert(Arc::new(memory)).clone();
        let old_sources = match &old {
            Some(old) => Some(old.states(&sources).await?),
            None => None,
        };
        let pass = Pass {
            sources,
            old_sources,
            memory: memory.clone(),
            context: transaction.context().clone(),
        };
        let changes =
            sink::as_stored(plan.root.start(&Arc::new(pass)), &plan.schema, transaction.context());
        match old {
            Some(_) => sink::apply(transaction, changes).await?,
            None => sink::replace(transaction, changes).await?,
        }
        let record = Record {
            sql,
            dialect,
            version,
            sources: states,
            fingerprint,
            memory: memory.finish().await?,
        };
        transaction.set_domain(traces.record.insert(record).to_domain()?);
        Ok(())
    }
}

fn define(transaction: &mut TransactionState, plan: &Plan, job: &Job) -> Result<()> {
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

/// Whether `view` has the rows that were committed with `record`, as it has after a compaction.
async fn is_as_recorded(view: &Snapshot, record: &Record) -> Result<bool> {
    if view.version() == record.version {
        return Ok(true);
    }
    let is_same = async {
        let recorded = Snapshot::load(view.log(), Some(record.version)).await?;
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

fn refuse_cycle(sources: &States, view: Option<&Snapshot>) -> Result<()> {
    let is_view = |state: &Snapshot| view.is_some_and(|view| view.table_id() == state.table_id());
    match sources.iter().find(|(_, state)| is_view(state)) {
        Some((name, _)) => Err(Error::invalid(format!("source `{name}` is the view itself"))),
        None => Ok(()),
    }
}
