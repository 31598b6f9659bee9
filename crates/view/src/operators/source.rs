//! The changes of a table, in only the columns that the query uses.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_cdf::Compare;
use prodelta_core::tasks::deferred;
use prodelta_core::{Error, Result};
use prodelta_expr::Expr;
use prodelta_snapshot::Snapshot;
use prodelta_sql::normalised;
use prodelta_zset::{Paired, ZSet};

use crate::graph::{Changes, Operator, Pass};
use crate::sources::with_source_name;

#[derive(Debug)]
pub(crate) struct SourceScan {
    pub(crate) name: String,
    pub(crate) columns: Vec<String>,
    /// Rows that fail this need not be read.
    pub(crate) filter: Option<Expr>,
    pub(crate) schema: SchemaRef,
}

impl Operator for SourceScan {
    fn start(self: Arc<Self>, _: Vec<Changes>, pass: &Arc<Pass>) -> Changes {
        let new = pass.sources[&self.name].clone();
        let Some(old) = &pass.old_sources else { return self.changes(None, new) };
        let (old, pass, mut rows) = (old[&self.name].clone(), pass.clone(), 0);
        let counted = self.clone().changes(Some(old), new).and_then(move |set| {
            rows += set.len() as u64;
            let (scan, pass) = (self.clone(), pass.clone());
            async move { pass.change_size.note(&scan.name, rows, &pass.sources).await.map(|()| set) }
        });
        counted.boxed()
    }
}

impl SourceScan {
    /// The change from `old`, or from no rows, to `new`.
    pub(crate) fn changes(self: Arc<Self>, old: Option<Snapshot>, new: Snapshot) -> Changes {
        let (runtime, name) = (new.storage().context().runtime.clone(), self.name.clone());
        let rows = deferred(read(old, new, self.columns.clone(), self.filter.clone()));
        let rows = rows.map_err(move |error| with_source_name(error, &name));
        runtime.map(rows.try_filter(|set| future::ready(!set.is_empty())), move |set| {
            let lost = |name| Error::internal(format!("column `{name}` was not read"));
            let columns = self.columns.iter();
            let columns = columns
                .map(|name| normalised(set.rows().column_by_name(name).ok_or_else(|| lost(name))?));
            set.with_columns(&self.schema, columns.collect::<Result<_>>()?)
        })
    }
}

async fn read(
    old: Option<Snapshot>,
    new: Snapshot,
    mut columns: Vec<String>,
    filter: Option<Expr>,
) -> Result<Changes> {
    if columns.is_empty() {
        // The query uses no column, as in `count(*)`. Read the cheapest one to count the rows.
        let fields = new.schema().fields.iter();
        let narrowest =
            fields.min_by_key(|f| f.data_type.to_arrow().primitive_width().unwrap_or(99));
        columns.extend(narrowest.map(|field| field.name.clone()));
    }
    let Some(old) = old else {
        let rows = filter
            .into_iter()
            .fold(new.scan().columns(columns), |scan, it| scan.filter(it))
            .stream()
            .await?;
        return Ok(rows.map_ok(|rows| ZSet::from_rows(rows, 1)).boxed());
    };
    if old.version() == new.version() {
        return Ok(stream::empty().boxed());
    }
    let compare = Compare::new(Some(old), Some(new)).keyless().columns(columns);
    let comparison = filter.into_iter().fold(compare, Compare::filter).start().await?;
    let sets = comparison.chunks.map_ok(|Paired { deleted, inserted, before, after }| {
        let sides = [(deleted, -1), (before, -1), (after, 1), (inserted, 1)];
        stream::iter(sides.map(|(rows, weight)| Ok::<_, Error>(ZSet::from_rows(rows, weight))))
    });
    Ok(sets.try_flatten().boxed())
}
