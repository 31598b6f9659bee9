//! Reading less of some rows, for a library that has said what it needs of them.
//!
//! `prodelta._pushdown` turns that library's filter into SQL which keeps at least its rows. The
//! library's own filter is applied afterwards, so here a filter may always be left out.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use prodelta::{ChangePlan, Changes, Ref, Result, RowStream, Scan, Snapshot};
use pyo3::prelude::*;

use crate::arguments::Given;
use crate::errors::{invalid, to_python};
use crate::rows::Rows;
use crate::runtime::wait;

/// How rows were asked for, by which they can be narrowed, counted or split.
#[derive(Clone)]
pub(crate) enum Plan {
    Scan(Box<ScanRequest>),
    Changes(Box<FeedRequest>),
}

#[derive(Clone)]
pub(crate) struct ScanRequest {
    pub(crate) state: Snapshot,
    pub(crate) scan: Scan,
    pub(crate) has_filter: bool,
    pub(crate) limit: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct FeedRequest {
    pub(crate) plan: Arc<ChangePlan>,
    /// The request, between states that no commit moves.
    pub(crate) changes: Changes,
    /// Whether a further filter keeps each row for which it is true. Two filters must hold for
    /// the same image of an update, and a row that lacks an image may show other values.
    pub(crate) takes_filter: bool,
    /// Whether it goes commit by commit through the log of one table or branch.
    pub(crate) is_by_version: bool,
}

/// What a reader needs. The columns come in this order.
#[derive(FromPyObject)]
pub(crate) struct Needs {
    columns: Vec<String>,
    filter: Option<String>,
    /// The least and the greatest `_commit_version`.
    first_version: Option<i64>,
    last_version: Option<i64>,
}

impl ScanRequest {
    fn narrowed(&self, needs: &Needs) -> Self {
        let stored = needs.columns.iter().filter(|name| self.state.schema().field(name).is_some());
        // A filter would apply before the limit, and so reach other rows.
        let filter = needs.filter.as_ref().filter(|_| self.limit.is_none());
        let scan = self.scan.clone().columns(stored).with(filter, Scan::filter);
        Self { scan, has_filter: self.has_filter || filter.is_some(), ..self.clone() }
    }
}

impl FeedRequest {
    /// The columns are not narrowed: they decide what counts as a change.
    async fn narrowed(&self, needs: &Needs) -> Result<Self> {
        let (first, last) = (self.plan.since().map_or(0, |since| since + 1), self.plan.until());
        let within = |version: Option<i64>| {
            let version = version.filter(|_| self.is_by_version && first <= last)?;
            Some(u64::try_from(version).unwrap_or(0).clamp(first, last))
        };
        let since = within(needs.first_version).and_then(|first| first.checked_sub(1));
        let until = within(needs.last_version.max(needs.last_version.and(needs.first_version)));
        let filter = needs.filter.as_ref().filter(|_| self.takes_filter);
        let later = (self.changes.clone().with(filter, Changes::filter))
            .with(since.map(Ref::version), Changes::since);
        // An earlier end may have other columns, or pair rows in another way.
        let shorter = until.map(|until| later.clone().until(Ref::version(until)));
        for changes in
            shorter.into_iter().chain((since.is_some() || filter.is_some()).then_some(later))
        {
            if let Ok(plan) = changes.clone().plan().await
                && plan.last_state().is_same_table(self.plan.last_state())
                && (plan.schema(), plan.identity()) == (self.plan.schema(), self.plan.identity())
            {
                return Ok(Self { plan: Arc::new(plan), ..self.clone() });
            }
        }
        Ok(self.clone())
    }
}

impl Rows {
    pub(crate) async fn limited(&self, most: usize) -> Result<Self> {
        let Some(Plan::Scan(request)) = &self.plan else {
            return Ok(self.mapped(self.schema.clone(), move |rows| rows.limit(most)));
        };
        let most = request.limit.map_or(most, |limit| limit.min(most));
        let scan = request.scan.clone().limit(most);
        Self::of_scan(ScanRequest { scan, limit: Some(most), ..*request.clone() }).await
    }

    pub(crate) async fn counted(&self) -> Result<u64> {
        let Some(Plan::Scan(request)) = &self.plan else { return self.read().count_rows().await };
        let known = if request.has_filter { None } else { request.state.summary().await?.num_rows };
        match known {
            Some(rows) => Ok(request.limit.map_or(rows, |limit| rows.min(limit as u64))),
            None => request.scan.clone().columns([""; 0]).stream().await?.count_rows().await,
        }
    }

    fn projected(&self, names: &[String]) -> Result<Self> {
        let columns = names.iter().map(|name| self.schema.index_of(name));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let schema = Arc::new(self.schema.project(&columns)?);
        Ok(self.mapped(schema.clone(), move |rows| {
            let columns = columns.clone();
            RowStream::new(schema.clone(), rows.map(move |batch| Ok(batch?.project(&columns)?)))
        }))
    }
}

#[pymethods]
impl Rows {
    /// The type of each column that a filter may use. It leaves out text that is padded or collated.
    fn _filter_types(&self) -> HashMap<String, String> {
        let (state, is_feed) = match &self.plan {
            Some(Plan::Scan(request)) => (&request.state, false),
            Some(Plan::Changes(feed)) => (feed.plan.last_state(), true),
            None => return HashMap::new(),
        };
        let fields = self.schema.fields().iter().filter_map(|it| state.schema().field(it.name()));
        let plain = fields.filter(|field| {
            !field.has_collation()
                && field
                    .metadata_text("__CHAR_VARCHAR_TYPE_STRING")
                    .is_none_or(|it| it.starts_with("var"))
        });
        let types = plain.map(|field| (field.name.clone(), field.data_type.to_string()));
        types.chain(is_feed.then(|| ("_commit_version".to_owned(), "version".to_owned()))).collect()
    }

    fn _narrowed(&self, py: Python<'_>, needs: Needs) -> PyResult<Self> {
        let rows = match &self.plan {
            Some(Plan::Scan(request)) => wait(py, Self::of_scan(request.narrowed(&needs)))?,
            Some(Plan::Changes(feed)) => Self::of_changes(wait(py, feed.narrowed(&needs))?),
            None => self.clone(),
        };
        rows.projected(&needs.columns).map_err(to_python)
    }
}

/// The keys and values in the schema of an Arrow IPC file, in which pyarrow pickles an expression.
/// Their order is the expression's, and keys repeat, so no reader's dict will do.
#[pyfunction]
pub(crate) fn _ordered_metadata(file: &[u8]) -> PyResult<Vec<(String, String)>> {
    let pairs = || {
        let (rest, trailer) = file.split_last_chunk::<10>()?;
        let length = arrow::ipc::reader::read_footer_length(*trailer).ok()?;
        let footer = arrow::ipc::root_as_footer(&rest[rest.len().checked_sub(length)?..]).ok()?;
        let pairs = footer.schema()?.custom_metadata()?.iter();
        pairs
            .map(|pair| Some((pair.key()?.to_owned(), pair.value()?.to_owned())))
            .collect::<Option<_>>()
    };
    pairs().ok_or_else(|| invalid("this is no serialized expression"))
}
