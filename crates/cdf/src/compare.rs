//! The net change between any two states, for the crates that build on it.

use std::fmt;
use std::ops::Range;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::tasks::{TryStream, until_error};
use prodelta_core::{Error, Result};
use prodelta_expr::{BoundExpr, Expr};
use prodelta_snapshot::Snapshot;
use prodelta_zset::Paired;

use crate::columns::{Pairing, Target};
use crate::options::{Algorithm, Identity, Request, names};
use crate::plan::{NetRequest, Prepared};
use crate::run::{RepeatedKeys, paired, repeated_keys};

/// With less to read, testing the keys first would save nothing.
const MIN_SKIPPING_BYTES: u64 = 8 << 20;

/// Compares two states, in either order and of one log or two. The options mean what they do in
/// [`Changes`](crate::Changes).
#[derive(Debug, Clone)]
#[must_use = "nothing is read until `start` is called"]
pub struct Compare(NetRequest, Option<BoundExpr>);

/// The rows in which two states differ.
pub struct Comparison {
    /// What paired the old and new rows.
    pub identity: Identity,
    /// The schema of every batch: the key and the chosen columns (or all, in the new state's
    /// order), then any dropped columns, then `_row_id` if it is the identity or was asked for.
    ///
    /// A column has the wider of its two types. If the new state is empty, the old one's are used.
    pub schema: SchemaRef,
    /// The positions of the identity's columns. Empty for whole rows.
    pub key: Vec<usize>,
    /// The positions of the columns that only the old state has, under their old names, which a
    /// new column may have taken. They are null in new rows, and are not compared.
    pub dropped: Range<usize>,
    /// The changes. All rows of one identity are in the same chunk, and no chunk is empty. Nothing
    /// is read until the stream is polled.
    pub chunks: TryStream<Paired>,
    /// For [unrelated](Compare::unrelated) states, the keys that repeat outside the files that
    /// both share. Nothing is read until the stream is polled.
    pub repeated_keys: TryStream<RepeatedKeys>,
}

impl Compare {
    /// `None` is the empty state. At least one state must be given.
    pub fn new(old: Option<Snapshot>, new: Option<Snapshot>) -> Self {
        Self(
            NetRequest { shows_identity: true, ..NetRequest::new(old, new, Request::default()) },
            None,
        )
    }

    /// Pairs old and new rows by these columns.
    pub fn key(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.request.key = names(columns);
        self
    }

    /// Ignores the table property `prodelta.key`, which need then be neither read nor unique.
    pub fn keyless(mut self) -> Self {
        self.0.request.keyless = true;
        self
    }

    /// Declares that the states may be of different tables. Columns then match by name and meet in
    /// a common type. The rows of a key that repeats are not paired, and may be in several chunks.
    pub fn unrelated(mut self) -> Self {
        self.0.request.unrelated = true;
        self
    }

    /// Compares and returns only the key and these columns.
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.request.columns = names(columns);
        self
    }

    /// Keeps the changes in which either image satisfies `predicate`.
    pub fn filter(mut self, predicate: impl Into<Expr>) -> Self {
        self.0.request.add_filter(predicate.into());
        self
    }

    /// Allows it to leave out the changes whose key fails `predicate`, which is bound to the
    /// columns of the new state. It does so where there is much to read.
    pub fn may_skip_unless(mut self, predicate: Option<BoundExpr>) -> Self {
        self.1 = predicate;
        self
    }

    /// Adds the column `_row_id`. Both states must track rows.
    pub fn row_ids(mut self) -> Self {
        self.0.request.row_ids = true;
        self
    }

    /// Also returns the old values of the columns that the new state lacks.
    pub fn dropped_columns(mut self) -> Self {
        self.0.shows_dropped = true;
        self
    }

    /// Declares that pins protect both states from vacuum. The commits between them are not
    /// protected, so their files are used only while they are recent.
    pub fn of_pinned_states(mut self) -> Self {
        self.0.avoids_expiring = true;
        self
    }

    /// Declares that the rows will be written to a table. A string that is not UTF-8 is then an
    /// error, where it would get U+FFFD.
    pub fn to_be_stored(mut self) -> Self {
        self.0.is_stored_again = true;
        self
    }

    /// Insists on one way to find the changes.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.0.algorithm = algorithm;
        self
    }

    /// Plans the comparison, and checks that its files exist.
    pub async fn start(self) -> Result<Comparison> {
        // Of two unrelated tables, either may be at fault.
        let named = self.0.new.iter().chain(&self.0.old).find(|_| !self.0.request.unrelated);
        let table = named.map(|end| end.storage().clone());
        let add_context = move |error: Error| match &table {
            Some(table) => error.with_table(table),
            None => error,
        };
        let (mut prepared, step) = self.0.plan().await.map_err(&add_context)?;
        if let Some(sought) = self.1.filter(|_| step.bytes() >= MIN_SKIPPING_BYTES) {
            let target = Target { sought: Some(sought), ..Target::clone(&prepared.target) };
            prepared = Prepared::new(target, prepared.origins.to_vec());
        }
        let (target, shape) = (prepared.target.clone(), prepared.shape(step.pairing)?);
        let returned = shape.returned.clone();
        let is_key = |at: &usize| {
            shape.pairing != Pairing::WholeRow && shape.identity.contains(&returned[*at])
        };
        let dropped_end = returned.len() - usize::from(target.request.row_ids);
        let (schema, key) =
            (shape.schema.project(&returned)?, (0..returned.len()).filter(is_key).collect());
        let repeated_keys = match shape.unrelated && shape.pairing == Pairing::Key {
            true => repeated_keys(&prepared, step.clone()),
            false => stream::empty().boxed(),
        };
        let chunks = paired(&prepared, step).try_filter(|chunk| {
            let Paired { deleted, inserted, before, .. } = chunk;
            future::ready([deleted, inserted, before].iter().any(|rows| rows.num_rows() > 0))
        });
        let chunks = chunks.map(move |chunk| {
            let Paired { deleted, inserted, before, after } = chunk.map_err(&add_context)?;
            Ok(Paired {
                deleted: deleted.project(&returned)?,
                inserted: inserted.project(&returned)?,
                before: before.project(&returned)?,
                after: after.project(&returned)?,
            })
        });
        Ok(Comparison {
            identity: target.identity(shape.pairing),
            schema: schema.into(),
            key,
            dropped: dropped_end - target.dropped.len()..dropped_end,
            chunks: until_error(chunks),
            repeated_keys,
        })
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Comparison");
        fields
            .field("identity", &self.identity)
            .field("schema", &self.schema)
            .finish_non_exhaustive()
    }
}
