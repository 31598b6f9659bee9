//! Bringing the old and new rows of each identity together, when different workers read them.
//!
//! A sender hashes each row's identity to a bucket, and encodes each bucket's rows as a *shuffle
//! block* (a "parcel" in the public API). A block is an Arrow IPC stream, so the engine that moves
//! it needs none of the rows' types, and cannot change a value.

use std::collections::BTreeMap;
use std::iter::zip;
use std::num::NonZeroU32;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryBuilder, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{Error, Result};
use prodelta_snapshot::RowStream;
use prodelta_zset::{ZSet, compact, hash_rows, retained_bytes};
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::{Feed, net, of_pairs};
use crate::columns::Shape;
use crate::plan::{Prepared, Step};

/// A sender buffers this many bytes of rows before it partitions them, so that blocks are not tiny.
const BUFFER_BYTES: usize = 32 << 20;

/// The buckets of one step. A bucket's ID has the step's number in its upper half.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Buckets {
    step: u32,
    count: NonZeroU32,
    /// The planner's [`hash_sample`].
    hash_sample: u64,
}

impl Buckets {
    pub(crate) fn new(step: usize, count: Option<NonZeroU32>) -> Result<Self> {
        let count = count.ok_or_else(|| Error::invalid("a shuffle needs at least one bucket"))?;
        Ok(Self { step: step as u32, count, hash_sample: hash_sample()? })
    }

    fn id_of(self, hash: u64) -> i64 {
        // The receiver partitions by the same hash. Remixing keeps the rows of a bucket from
        // sharing bits of it.
        let mixed = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        (u64::from(self.step) << 32 | (mixed * u64::from(self.count.get())) >> 32).cast_signed()
    }
}

/// The hash of a fixed row. It differs between builds that hash rows differently.
fn hash_sample() -> Result<u64> {
    let release = format!("prodelta {}, in more than a view holds", env!("CARGO_PKG_VERSION"));
    let text: ArrayRef = Arc::new(StringViewArray::from_iter_values([release]));
    Ok(hash_rows(&[Arc::new(Int64Array::from(vec![1])), text], 1)?[0])
}

fn block_schema() -> SchemaRef {
    let fields = [("bucket", DataType::Int64), ("parcel", DataType::Binary)];
    Arc::new(Schema::new(fields.map(|(name, of)| Field::new(name, of, true)).to_vec()))
}

/// Every row that `step` reads, in blocks.
pub(crate) async fn send(prepared: &Prepared, step: Step, buckets: Buckets) -> Result<RowStream> {
    if buckets.hash_sample != hash_sample()? {
        return Err(Error::unsupported("this worker hashes rows unlike the one that planned")
            .with_hint("Install the same release of prodelta on every machine."));
    }
    let shape = prepared.shape(step.pairing)?;
    let rows = Inputs::of(step, prepared, &shape).await?.one_after_another()?;
    let sets = prepared.runtime.map(rows, |read| read.label()?.into_zset());
    let max_bytes = BUFFER_BYTES.min(prepared.budget.limit_bytes() / prepared.runtime.threads());
    let buffers = stream::try_unfold(sets.fuse(), move |mut sets| async move {
        let (mut buffer, mut bytes) = (Vec::new(), 0);
        while bytes <= max_bytes
            && let Some(set) = sets.try_next().await?
        {
            bytes += retained_bytes(set.rows());
            buffer.push(set);
        }
        Ok((!buffer.is_empty()).then_some((buffer, sets)))
    });
    let blocks = prepared.runtime.map(buffers, move |buffer| partition(&buffer, &shape, buckets));
    Ok(RowStream::new(block_schema(), blocks))
}

/// One block for each bucket that has rows in `buffer`.
fn partition(buffer: &[ZSet], shape: &Shape, buckets: Buckets) -> Result<RecordBatch> {
    let set = ZSet::concat(&shape.schema, buffer)?;
    let hashes = hash_rows(set.rows().project(&shape.identity)?.columns(), set.len())?;
    let mut rows_by_bucket = BTreeMap::<i64, Vec<u32>>::new();
    for (row, hash) in zip(0.., hashes) {
        rows_by_bucket.entry(buckets.id_of(hash)).or_default().push(row);
    }
    let ids = Int64Array::from_iter_values(rows_by_bucket.keys().copied());
    let mut blocks = BinaryBuilder::new();
    for rows in rows_by_bucket.into_values() {
        blocks.append_value(encode(&set.take(rows)?)?);
    }
    Ok(RecordBatch::try_new(block_schema(), vec![Arc::new(ids), Arc::new(blocks.finish())])?)
}

/// An IPC stream of the rows, with their weights as the last column.
fn encode(set: &ZSet) -> Result<Vec<u8>> {
    let rows = compact(set.rows())?;
    let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
    let weights: ArrayRef = Arc::new(Int64Array::from(set.weights().to_vec()));
    let columns = zip(names, rows.columns().iter().cloned()).chain([("_weight", weights)]);
    let batch = RecordBatch::try_from_iter(columns)?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

fn decode(block: &[u8], shape: &Shape) -> Result<ZSet> {
    let batch = StreamReader::try_new(block, None)?.next().ok_or_else(foreign_rows)??;
    let (weights, columns) = batch.columns().split_last().ok_or_else(foreign_rows)?;
    let weights = weights.as_primitive_opt::<Int64Type>().ok_or_else(foreign_rows)?;
    let rows = assemble(&shape.schema, columns.to_vec(), batch.num_rows())?;
    ZSet::new(rows, weights.values().to_vec())
}

fn foreign_rows() -> Error {
    Error::invalid("the rows are not parcels from this shuffle's senders")
}

/// The changes in `blocks`, which are whole buckets in ascending order.
pub(crate) fn receive(feed: Feed, steps: Vec<Step>, blocks: RowStream) -> TryStream<RecordBatch> {
    let blocks = blocks.and_then(|batch| future::ready(split_blocks(batch))).try_flatten();
    let receiver = Receiver { feed, steps, blocks: blocks.boxed().fuse(), peeked: None };
    let buckets = stream::try_unfold(receiver, |mut receiver| async move {
        Ok::<_, Error>(receiver.next_bucket().await?.map(|changes| (changes, receiver)))
    });
    buckets.try_flatten().try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
}

/// A bucket's ID, and the bytes of one of its blocks.
type ShuffleBlock = (i64, Vec<u8>);

fn split_blocks(batch: RecordBatch) -> Result<TryStream<ShuffleBlock>> {
    let column = |name| batch.column_by_name(name).filter(|column| column.null_count() == 0);
    let ids = column("bucket").and_then(|ids| ids.as_primitive_opt::<Int64Type>().cloned());
    let blocks = column("parcel").and_then(|blocks| blocks.as_binary_opt::<i32>().cloned());
    let (ids, blocks) = ids.zip(blocks).ok_or_else(foreign_rows)?;
    let rows = (0..ids.len()).map(move |row| Ok((ids.value(row), blocks.value(row).to_vec())));
    Ok(stream::iter(rows).boxed())
}

/// Consolidates incoming blocks, one bucket at a time.
struct Receiver {
    feed: Feed,
    steps: Vec<Step>,
    blocks: stream::Fuse<TryStream<ShuffleBlock>>,
    /// The first block of the next bucket.
    peeked: Option<ShuffleBlock>,
}

impl Receiver {
    async fn next_bucket(&mut self) -> Result<Option<TryStream<RecordBatch>>> {
        if self.peeked.is_none() {
            self.peeked = self.blocks.try_next().await?;
        }
        let Some(&(bucket, _)) = self.peeked.as_ref() else { return Ok(None) };
        let step = self.steps.get((bucket >> 32) as usize).ok_or_else(foreign_rows)?;
        let (feed, stamp) = (self.feed.clone(), step.stamp.clone());
        let shape = feed.prepared.shape(step.pairing)?;
        let mut sum = net::empty_sum(&shape, &feed.prepared)?;
        while let Some((_, block)) = self.peeked.take_if(|(next, _)| *next == bucket) {
            let shape = shape.clone();
            let add = move || sum.push_zset(decode(&block, &shape)?).map(|()| sum);
            sum = compute(add).await?;
            self.peeked = self.blocks.try_next().await?;
        }
        if self.peeked.as_ref().is_some_and(|(next, _)| *next < bucket) {
            return Err(Error::invalid("the parcels are not in the order of their buckets"));
        }
        let (pairs, runtime) =
            (net::paired(sum, shape.clone(), &feed.prepared), feed.prepared.runtime.clone());
        Ok(Some(of_pairs(pairs, &runtime, move |rows| feed.present(rows, &shape, stamp.as_ref()))))
    }
}
