//! Skipping the row groups whose bloom filters lack the values that a filter seeks.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use futures::{StreamExt, stream};
use prodelta_core::tasks::{TryStream, deferred};
use prodelta_expr::{ColumnPath, Lookup, Padding};
use prodelta_parquet::{BloomProbe, BloomSearch};

use super::layout::ValueSource;
use super::pruning::FooterPruner;

/// What a filter seeks in the bloom filters of one file.
#[derive(Debug, Clone)]
pub(super) struct BloomPruner {
    lookup: Arc<Lookup>,
    /// Has a probe for each term of `lookup`.
    search: Arc<BloomSearch>,
}

impl BloomPruner {
    /// `None` if the file has no bloom filter for the filter's columns, or no value is sought.
    pub(super) fn new(pruner: &FooterPruner<'_>) -> Option<Self> {
        if !pruner.layout.leaves.iter().any(|&leaf| pruner.parquet.has_bloom_filter(leaf)) {
            return None;
        }
        let lookup = pruner.filter.lookup()?;
        let probes = lookup.terms().iter().map(|(path, values)| probe(pruner, path, values));
        let search = BloomSearch::new(pruner.parquet.clone(), probes.collect());
        Some(Self { lookup: Arc::new(lookup), search: Arc::new(search) })
    }

    /// `rows`, which are those of `row_group`, or nothing if its bloom filters rule out a match.
    ///
    /// The filters are read when the rows are first polled, so only a few are held at once.
    pub(super) fn guard(
        &self,
        row_group: usize,
        rows: TryStream<RecordBatch>,
    ) -> TryStream<RecordBatch> {
        // No filter is read if even the best answers could not rule the row group out.
        if self.lookup.may_match(&self.search.unanswerable(row_group)) {
            return rows;
        }
        let Self { lookup, search } = self.clone();
        deferred(async move {
            let found = search.run(row_group).await?;
            Ok(if lookup.may_match(&found) { rows } else { stream::empty().boxed() })
        })
    }
}

fn probe(pruner: &FooterPruner<'_>, path: &ColumnPath, values: &ArrayRef) -> Option<BloomProbe> {
    // A file may hold a `char(n)` with any part of its padding.
    if let ValueSource::Stored { field, .. } = &pruner.layout.sources[path.column]
        && Padding::of_column(field).is_some()
    {
        return None;
    }
    let leaf = pruner.leaf(path).filter(|leaf| pruner.parquet.has_bloom_filter(leaf.index))?;
    pruner.parquet.bloom_probe(leaf.index, leaf.stored.data_type(), values, &leaf.data_type)
}
