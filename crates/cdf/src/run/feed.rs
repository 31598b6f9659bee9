//! Changes in the columns of a feed.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray, UInt8Array,
};
use arrow::compute::take;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, future};
use prodelta_core::schema::{find_name, utc_timestamp};
use prodelta_core::tasks::{TryStream, deferred};
use prodelta_core::{DataType, Error, Field, Result};
use prodelta_zset::ZSet;

use super::labelled::{CHANGE_TYPE, Change, Labelled};
use crate::columns::{Pairing, Shape};
use crate::options::Images;
use crate::plan::{Prepared, Stamp, Step};

/// The columns that a feed adds: the first always, two more per commit, and all for an audit.
pub(crate) const FEED_COLUMNS: [(&str, DataType); 6] = [
    (CHANGE_TYPE, DataType::String),
    ("_commit_version", DataType::Long),
    ("_commit_timestamp", DataType::Timestamp),
    ("_commit_operation", DataType::String),
    ("_commit_user", DataType::String),
    ("_commit_message", DataType::String),
];

/// Runs the steps of one plan. Cheap to clone.
#[derive(Debug, Clone)]
pub(crate) struct Feed {
    pub(crate) prepared: Prepared,
    /// The pairing that gives `schema`. Steps may pair otherwise, but return the same columns.
    pub(crate) pairing: Pairing,
    pub(crate) schema: SchemaRef,
    /// How many of [`FEED_COLUMNS`] this feed has.
    added: usize,
}

impl Feed {
    pub(crate) fn new(prepared: Prepared, pairing: Pairing, per_commit: bool) -> Result<Self> {
        let request = &prepared.target.request;
        let added = match (per_commit, request.audit) {
            (false, true) => {
                return Err(Error::invalid("a net change has no operation and no user")
                    .with_hint("An audit needs the changes commit by commit."));
            }
            (false, false) => 1,
            (true, false) => 3,
            (true, true) => FEED_COLUMNS.len(),
        };
        let shape = prepared.shape(pairing)?;
        let mut fields = shape.schema.project(&shape.returned)?.fields().to_vec();
        let table_columns = fields.len() - usize::from(request.row_ids);
        for (name, _) in &FEED_COLUMNS[..added] {
            if find_name(fields.iter().map(|field| field.name().as_str()), name).is_some() {
                return Err(Error::invalid(format!("the table has a column `{name}` of its own"))
                    .with_column(*name)
                    .with_hint("Leave it out of the columns, or rename it."));
            }
        }
        let feed_columns =
            FEED_COLUMNS[..added].iter().map(|(name, of)| Field::new(*name, of.clone()).to_arrow());
        fields.splice(table_columns..table_columns, feed_columns.map(Arc::new));
        Ok(Self { schema: Arc::new(Schema::new(fields)), prepared, pairing, added })
    }

    pub(crate) fn rows(&self, step: Step) -> TryStream<RecordBatch> {
        let (feed, stamp) = (self.clone(), step.stamp.clone());
        let rows =
            self.run(step, move |changes, shape| feed.present(changes, shape, stamp.as_ref()));
        rows.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
    }

    pub(crate) fn zsets(&self, step: Step) -> TryStream<ZSet> {
        let sets = self.run(step, |Labelled { rows, changes }, shape| {
            Labelled { rows: rows.project(&shape.returned)?, changes }.into_zset()
        });
        sets.try_filter(|set| future::ready(!set.is_empty())).boxed()
    }

    fn run<T: Send + 'static>(
        &self,
        step: Step,
        finish: impl Fn(Labelled, &Shape) -> Result<T> + Send + Sync + 'static,
    ) -> TryStream<T> {
        let (prepared, version) = (self.prepared.clone(), step.stamp.as_ref().map(|s| s.version));
        let table = prepared.origins.last().map(|origin| origin.storage().clone());
        let results = deferred(async move {
            let shape = prepared.shape(step.pairing)?;
            Ok(super::labelled(&prepared, step, move |changes| finish(changes, &shape)))
        });
        let add_context = move |mut error: Error| {
            if let Some(version) = version {
                error = error.with_version(version);
            }
            if let Some(table) = &table {
                error = error.with_table(table);
            }
            error
        };
        results.map_err(add_context).boxed()
    }

    /// Turns working columns into the feed's: the returned ones, then the feed's own, then any row
    /// ID.
    pub(super) fn present(
        &self,
        changes: Labelled,
        shape: &Shape,
        stamp: Option<&Stamp>,
    ) -> Result<RecordBatch> {
        let request = &self.prepared.target.request;
        let changes = Labelled { rows: changes.rows.project(&shape.returned)?, ..changes };
        let Labelled { rows, changes } = match request.images {
            Images::Both => changes,
            Images::After | Images::Keys => changes.without(Change::Preimage)?,
            Images::Before => changes.without(Change::Postimage)?,
        };
        let count = rows.num_rows();
        let names = StringViewArray::from_iter_values(Change::ALL.map(Change::name));
        let which = UInt8Array::from_iter_values(changes.into_iter().map(|change| change as u8));
        let mut feed_columns = vec![take(&names, &which, None)?];
        if let Some(stamp) = stamp {
            let time =
                TimestampMicrosecondArray::from_value(stamp.time_ms.saturating_mul(1000), count);
            feed_columns.push(Arc::new(Int64Array::from_value(stamp.version.cast_signed(), count)));
            feed_columns.push(Arc::new(time.with_data_type(utc_timestamp())));
            let audit = [&stamp.operation, &stamp.user, &stamp.message];
            for text in audit.into_iter().take(self.added - feed_columns.len()) {
                feed_columns.push(repeated(text.as_deref(), count)?);
            }
        }
        let mut columns = rows.columns().to_vec();
        let table_columns = columns.len() - usize::from(request.row_ids);
        columns.splice(table_columns..table_columns, feed_columns);
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    pub(crate) fn is_per_commit(&self) -> bool {
        self.added > 1
    }
}

fn repeated(text: Option<&str>, count: usize) -> Result<ArrayRef> {
    Ok(take(&StringViewArray::from(vec![text]), &UInt8Array::from_value(0, count), None)?)
}
