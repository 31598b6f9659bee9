//! Comparing a view with a recomputation.

use datafusion::logical_expr::Volatility;
use futures::TryStreamExt;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;
use prodelta_zset::{ZSet, describe_row};

use crate::graph::Pass;
use crate::metadata::ViewMetadata;
use crate::plan::Query;
use crate::sink;
use crate::sources::GivenSources;
use crate::state::ViewState;

const MAX_EXAMPLES: usize = 5;

/// How a view compares with its query, run anew on the source versions that it was last refreshed
/// to.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ViewVerification {
    /// The rows that the query gives and the view lacks.
    pub missing_rows: u64,
    /// The rows that the view has and the query does not give.
    pub extra_rows: u64,
    /// A few of the missing and extra rows, as text.
    pub examples: Vec<String>,
    /// What is wrong with the view's state (the rows that its operators keep), if anything.
    pub damage: Option<Error>,
    /// The sources that have newer versions, which is no fault.
    pub newer_sources: Vec<String>,
}

impl ViewVerification {
    /// Whether the view has the right rows and its state is undamaged.
    pub fn is_sound(&self) -> bool {
        self.missing_rows + self.extra_rows == 0 && self.damage.is_none()
    }

    fn note(&mut self, differences: &ZSet) {
        let columns = Vec::from_iter(0..differences.rows().num_columns());
        for (row, &weight) in differences.weights().iter().enumerate() {
            let (count, word) = match weight > 0 {
                true => (&mut self.missing_rows, "missing"),
                false => (&mut self.extra_rows, "extra"),
            };
            *count += 1;
            if self.examples.len() < MAX_EXAMPLES {
                self.examples
                    .push(format!("{word}: {}", describe_row(differences.rows(), &columns, row)));
            }
        }
    }
}

/// The work of `Table::verify_view`: recomputes the view, and reads all of its stored state.
#[tracing::instrument(name = "verify_view", skip_all, fields(table = %view.storage()))]
pub async fn verify(view: &TableHandle) -> Result<ViewVerification> {
    let view = view.latest().await?;
    compare(&view).await.map_err(|error| error.with_table(view.storage()))
}

async fn compare(view: &Snapshot) -> Result<ViewVerification> {
    let (metadata, storage) = (ViewMetadata::of(view).await?, view.storage().without_cache());
    let query = Query::parse(&metadata.sql, metadata.dialect)?;
    let log = view.log().of_table(storage.clone());
    let latest = GivenSources::default().latest(&query.tables()?, &log, Some(&metadata)).await?;
    let sources =
        if metadata.inherited { latest.clone() } else { metadata.snapshots(&latest).await? };
    let plan = query.plan(&sources, metadata.time.unwrap_or_default()).await?;
    if plan.volatility == Volatility::Volatile {
        return Err(Error::unsupported("the view's query gives other rows each time that it runs"));
    }
    if plan.schema.to_arrow() != view.schema().to_arrow() {
        return Err(Error::invalid("the view no longer has its query's columns")
            .with_hint("A refresh rebuilds it."));
    }
    let newer =
        latest.iter().filter(|(name, snapshot)| snapshot.version() > sources[*name].version());
    let newer_sources = newer.map(|(name, _)| name.clone()).collect();
    let mut found = ViewVerification { newer_sources, ..ViewVerification::default() };
    // State with another fingerprint need not be checked, as the next refresh rebuilds it.
    if plan.root.fingerprint() == metadata.fingerprint {
        let stored = async {
            ViewState::new(&storage, &plan.layouts, Some(&metadata.state), None)?.check().await
        };
        match stored.await {
            Err(error) if error.kind() == ErrorKind::Corrupt => found.damage = Some(error),
            checked => checked?,
        }
    }

    let (state, context) =
        (ViewState::new(&storage, &plan.layouts, None, None)?, storage.context());
    let pass = Pass::new(sources, None, state.into(), context);
    let wanted = sink::as_stored(plan.root.start(&pass), &plan.schema, context);
    let (changes, schema) = (sink::against(wanted, view).await?, view.schema().to_arrow());
    let mut differences = sink::consolidated(changes, schema.into(), context).await?;
    while let Some(differences) = differences.try_next().await? {
        found.note(&differences);
    }
    Ok(found)
}
