//! Consolidating more weighted rows than fit in memory.
//!
//! Internally, the weights are an extra last column.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use prodelta_core::arrays::assemble;
use prodelta_core::{MemoryBudget, Reservation, Result};

use super::scatter::{Digit, Scatter};
use super::splitter::{Bucket, Held, MAX_BUCKETS, Piece, Pieces, Settings, Splitter};
use crate::batch::check_key;
use crate::memory::compact;
use crate::zset::{ZSet, net_weights};

/// In-memory rows are split into parts of about this size, to fit CPU caches and run in parallel.
const PART_BYTES: usize = 8 << 20;

/// Sums the weights of equal rows. The result comes in sets, with all rows of one key in one set.
///
/// Rows cancel in memory first; only what remains is spilled, if it outgrows the budget. A key is
/// never split, even if its net rows alone exceed the budget.
#[derive(Debug)]
pub struct Consolidator {
    schema: SchemaRef,
    pub(super) splitter: Splitter,
}

impl Consolidator {
    /// A consolidator for rows of `schema`. With no `key_columns`, the whole row is the key.
    pub fn new(schema: SchemaRef, key_columns: Vec<usize>, budget: MemoryBudget) -> Result<Self> {
        Self::one_of(1, schema, key_columns, budget)
    }

    /// Like [`Self::new`], for one of `shards` that share `budget`.
    pub(super) fn one_of(
        shards: usize,
        schema: SchemaRef,
        key_columns: Vec<usize>,
        budget: MemoryBudget,
    ) -> Result<Self> {
        check_key(&schema, &key_columns)?;
        let key = if key_columns.is_empty() { whole_row(&schema) } else { key_columns };
        let mut fields = schema.fields().to_vec();
        fields.push(Arc::new(Field::new("weight", DataType::Int64, false)));
        let weighted = Arc::new(Schema::new(fields));
        let settings = Settings {
            schema: weighted,
            key,
            budget,
            shards,
            max_buckets: MAX_BUCKETS,
            reduce: Some(cancel),
        };
        Ok(Self { schema, splitter: Splitter::new(settings) })
    }

    /// Adds each row of `batch` with `weight`.
    pub fn push(&mut self, batch: RecordBatch, weight: i64) -> Result<()> {
        let weights = vec![weight; batch.num_rows()];
        self.push_zset(ZSet::new(batch, weights)?)
    }

    /// Adds weighted rows.
    pub fn push_zset(&mut self, changes: ZSet) -> Result<()> {
        self.splitter.push(&self.weighted(&changes)?)
    }

    pub(super) fn weighted(&self, changes: &ZSet) -> Result<RecordBatch> {
        let mut columns = changes.rows().columns().to_vec();
        columns.push(Arc::new(Int64Array::new(changes.weight_buffer().clone(), None)));
        assemble(&self.splitter.settings.schema, columns, changes.len())
    }

    /// The consolidated sets, in no particular order and none of them empty.
    pub fn finish(self) -> impl Iterator<Item = Result<ZSet>> + Send {
        let sets = self.into_parts().map(|part| part?.consolidate());
        sets.filter(|set| !set.as_ref().is_ok_and(ZSet::is_empty))
    }

    /// Like [`Self::finish`], but leaves most of the work to [`Part::consolidate`], which can run
    /// on any thread. The budget has room for four parts at a time.
    pub fn into_parts(self) -> Parts {
        Parts { schema: self.schema, pieces: self.splitter.finish(), ready: Vec::new() }
    }
}

/// An iterator over the [`Part`]s of a [`Consolidator`]. Advancing it may block on the disk.
#[derive(Debug)]
pub struct Parts {
    schema: SchemaRef,
    pieces: Pieces,
    ready: Vec<PartSource>,
}

impl Parts {
    fn sources(&self, piece: Piece) -> Result<Vec<PartSource>> {
        match piece {
            Piece::Held(Held { batches, reservation, digit })
                if reservation.bytes() > PART_BYTES =>
            {
                let digit =
                    digit.sized_like(Digit::first(reservation.bytes(), PART_BYTES, MAX_BUCKETS));
                let scatter = Scatter::new(batches, &self.pieces.settings.key, digit)?;
                let shared = Arc::new(Scattered { scatter, _reservation: reservation });
                let buckets = shared.scatter.buckets();
                Ok(buckets
                    .map(|(bucket, _)| PartSource::Scattered(shared.clone(), bucket))
                    .collect())
            }
            whole => Ok(vec![PartSource::Whole(whole)]),
        }
    }
}

impl Iterator for Parts {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty() {
            match self.pieces.next()?.and_then(|piece| self.sources(piece)) {
                Ok(sources) => self.ready = sources,
                Err(error) => return Some(Err(error)),
            }
        }
        let (schema, settings) = (self.schema.clone(), self.pieces.settings.clone());
        self.ready.pop().map(|source| Ok(Part { schema, settings, source }))
    }
}

/// All rows of some keys, still to be consolidated.
#[derive(Debug)]
pub struct Part {
    schema: SchemaRef,
    settings: Arc<Settings>,
    source: PartSource,
}

#[derive(Debug)]
enum PartSource {
    Whole(Piece),
    Scattered(Arc<Scattered>, usize),
}

#[derive(Debug)]
struct Scattered {
    scatter: Scatter,
    _reservation: Reservation,
}

impl Part {
    /// The net rows, which may be none. They no longer count against the budget.
    pub fn consolidate(self) -> Result<ZSet> {
        let Self { schema, settings, source } = self;
        let net = match source {
            PartSource::Scattered(shared, bucket) => cancel(&shared.scatter.gather(bucket)?)?,
            PartSource::Whole(Piece::Spilled(bucket))
                if settings.stored_cost(&bucket.batches) > settings.share_bytes() =>
            {
                cancel_large_key(&bucket, whole_row(&schema), &settings)?
            }
            PartSource::Whole(piece) => cancel_piece(piece, &settings)?,
        };
        let (columns, weights) = net.columns().split_at(schema.fields().len());
        let rows = compact(&assemble(&schema, columns.to_vec(), net.num_rows())?)?;
        ZSet::new(rows, weights[0].as_primitive::<Int64Type>().values().to_vec())
    }
}

fn whole_row(schema: &Schema) -> Vec<usize> {
    (0..schema.fields().len()).collect()
}

/// Consolidates a key that is too large for a share of the budget. Its rows are split by the hash
/// of the whole row, so that only the net rows must fit in memory.
fn cancel_large_key(bucket: &Bucket, key: Vec<usize>, settings: &Settings) -> Result<RecordBatch> {
    let mut splitter = Splitter::new(Settings { key, ..settings.clone() });
    bucket.read().try_for_each(|batch| splitter.push(&batch?))?;
    let remaining = splitter.finish().map(|piece| compact(&cancel_piece(piece?, settings)?));
    Ok(concat_batches(&settings.schema, &remaining.collect::<Result<Vec<_>>>()?)?)
}

fn cancel_piece(piece: Piece, settings: &Settings) -> Result<RecordBatch> {
    let (_reservation, batches) = match piece {
        Piece::Held(held) => (held.reservation, held.batches),
        Piece::Spilled(bucket) => (
            settings.budget.reserve(settings.stored_cost(&bucket.batches)),
            bucket.read().collect::<Result<_>>()?,
        ),
    };
    let rows = concat_batches(&settings.schema, &batches)?;
    drop(batches);
    cancel(&rows)
}

/// Consolidates rows whose last column is their weight.
fn cancel(batch: &RecordBatch) -> Result<RecordBatch> {
    let (columns, weights) = batch.columns().split_at(batch.num_columns() - 1);
    let weights = weights[0].as_primitive::<Int64Type>().values();
    let Some(net) = net_weights(columns, weights)? else {
        return Ok(batch.clone());
    };
    let (mut columns, rows) = (net.columns, net.weights.len());
    columns.push(Arc::new(Int64Array::from(net.weights)));
    assemble(batch.schema_ref(), columns, rows)
}
