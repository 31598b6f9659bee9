//! Batches that are kept to be read again: the first few in memory, and the rest on disk.

use arrow::array::RecordBatch;
use futures::{StreamExt, stream};
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_core::{Reservation, Result, Runtime};
use prodelta_zset::{Spill, retained_bytes};

/// A spool is read only once or twice, so it leaves the memory to work that gains more from it.
const MAX_HELD_BATCHES: usize = 2;

/// Batches of one schema, in order and with their boundaries.
#[derive(Debug)]
pub(crate) struct Spool {
    held: Vec<RecordBatch>,
    memory: Reservation,
    max_held_bytes: usize,
    spilled: Option<Spill>,
}

impl Spool {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        Self {
            held: Vec::new(),
            memory: runtime.budget().reserve(0),
            max_held_bytes: MAX_HELD_BATCHES * runtime.batch_bytes(),
            spilled: None,
        }
    }

    /// Appends `batch` if that needs no disk, and says whether it did.
    pub(crate) fn try_hold(&mut self, batch: &RecordBatch) -> bool {
        let bytes = retained_bytes(batch);
        let fits = self.spilled.is_none()
            && self.memory.bytes() + bytes <= self.max_held_bytes
            && self.memory.try_grow(bytes);
        self.held.extend(fits.then(|| batch.clone()));
        fits
    }

    /// Appends `batch`. After an error, the spool must not be used.
    pub(crate) async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if !self.try_hold(&batch) {
            let spilled = self.spilled.take();
            self.spilled = Some(compute(move || spill(spilled, &batch)).await?);
        }
        Ok(())
    }

    /// Like [`Self::push`], but it may block on I/O.
    pub(crate) fn push_blocking(&mut self, batch: &RecordBatch) -> Result<()> {
        if !self.try_hold(batch) {
            self.spilled = Some(spill(self.spilled.take(), batch)?);
        }
        Ok(())
    }

    /// The batches so far. The iterator may block on I/O.
    pub(crate) fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let spilled = self.spilled.as_ref().map(Spill::reader);
        self.held.clone().into_iter().map(Ok).chain(spilled.into_iter().flatten())
    }

    pub(crate) fn stream(&self) -> TryStream<RecordBatch> {
        match self.spilled {
            Some(_) => pump(self.batches(), 1),
            None => stream::iter(self.batches()).boxed(),
        }
    }
}

fn spill(spilled: Option<Spill>, batch: &RecordBatch) -> Result<Spill> {
    let mut spilled = spilled.map_or_else(|| Spill::new(batch.schema()), Ok)?;
    spilled.push(batch)?;
    Ok(spilled)
}
