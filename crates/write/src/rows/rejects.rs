//! Setting bad rows aside, so that the good ones can be written.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use futures::{StreamExt, TryStreamExt, future};
use prodelta_core::tasks::{TryStream, compute};
use prodelta_core::{Error, ErrorKind, Result, Runtime};
use roaring::RoaringTreemap;

use super::Input;

/// A row of the input that was not written.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Rejected {
    /// Its index among the input's rows, from 0.
    pub position: u64,
    /// The row as it was given. A JSON document is in the binary column `json`.
    pub row: RecordBatch,
    /// What is wrong with it.
    pub error: Error,
}

/// The caller's function for bad rows. It gets each once, however often the operation runs.
#[derive(Clone)]
pub(crate) struct Rejects {
    sink: Arc<dyn Fn(Rejected) -> Result<()> + Send + Sync>,
    reported: Arc<Mutex<RoaringTreemap>>,
}

impl Rejects {
    pub(crate) fn new(sink: impl Fn(Rejected) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), reported: Arc::default() }
    }

    /// Reports the `bad` ones among the rows at `positions`. It fails if a row that an earlier
    /// attempt reported is now good, as that row would be both written and set aside.
    fn report(&self, positions: Range<u64>, bad: Vec<Rejected>) -> Result<()> {
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        let count = bad.len() as u64;
        for row in bad {
            let position = positions.start + row.position;
            if !reported.contains(position) {
                (self.sink)(Rejected { position, ..row })?;
                reported.insert(position);
            }
        }
        match reported.range_cardinality(positions) == count {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Conflict, "the table now takes a rejected row")),
        }
    }
}

impl fmt::Debug for Rejects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejects").finish_non_exhaustive()
    }
}

/// Defines `rejects` for a builder with a field of that name.
macro_rules! rejects_method {
    () => {
        /// Hands each row that does not fit its columns or breaks a rule to `sink`, and writes the
        /// others. `sink` is called in the input's order and before the commit, and may block. If
        /// it fails, nothing is committed.
        pub fn rejects(
            mut self,
            sink: impl Fn($crate::Rejected) -> prodelta_core::Result<()> + Send + Sync + 'static,
        ) -> Self {
            self.rejects = Some($crate::rows::Rejects::new(sink));
            self
        }
    };
}
pub(crate) use rejects_method;

/// One pass over an operation's inputs, which counts their rows and sets the bad ones aside.
#[derive(Debug, Clone)]
pub(crate) struct Screen {
    rejects: Option<Rejects>,
    seen: Arc<AtomicU64>,
    rejected: Arc<AtomicU64>,
}

/// What became of one batch. The positions count from its start.
#[derive(Default)]
struct Sifted {
    accepted: Vec<RecordBatch>,
    rejected: Vec<Rejected>,
}

impl Screen {
    pub(crate) fn new(rejects: Option<Rejects>) -> Self {
        Self { rejects, seen: Arc::default(), rejected: Arc::default() }
    }

    /// Whether a bad row is set aside, and is no error.
    pub(crate) fn is_lenient(&self) -> bool {
        self.rejects.is_some()
    }

    pub(crate) fn num_seen(&self) -> u64 {
        self.seen.load(Relaxed)
    }

    /// `None` unless it is lenient.
    pub(crate) fn num_rejected(&self) -> Option<u64> {
        self.is_lenient().then(|| self.rejected.load(Relaxed))
    }

    /// What `accept` makes of the rows of `input`. Read the streams of several inputs in turn.
    pub(crate) fn pass(
        &self,
        input: Input,
        runtime: &Runtime,
        accept: impl Fn(&RecordBatch) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> TryStream<RecordBatch> {
        let Self { rejects, seen, rejected } = self.clone();
        let Some(rejects) = rejects else {
            return input.map(runtime, move |batch| {
                seen.fetch_add(batch.num_rows() as u64, Relaxed);
                accept(&batch)
            });
        };
        let sifted = input.map(runtime, move |batch| {
            let (mut sifted, count) = (Sifted::default(), batch.num_rows() as u32);
            sifted.sift(&batch, 0..count, &accept)?;
            let schema = sifted.accepted.first().map(RecordBatch::schema);
            let rows = schema.map(|it| concat_batches(&it, &sifted.accepted)).transpose()?;
            Ok((u64::from(count), rows, sifted.rejected))
        });
        let reported = sifted.and_then(move |(count, rows, bad)| {
            let (first, rejects) = (seen.fetch_add(count, Relaxed), rejects.clone());
            rejected.fetch_add(bad.len() as u64, Relaxed);
            compute(move || rejects.report(first..first + count, bad).map(|()| rows))
        });
        reported.try_filter_map(future::ok).boxed()
    }
}

impl Sifted {
    /// Finds the bad rows among `rows` by halving, so that any check on whole batches serves.
    fn sift(
        &mut self,
        batch: &RecordBatch,
        rows: Range<u32>,
        accept: &impl Fn(&RecordBatch) -> Result<RecordBatch>,
    ) -> Result<()> {
        // A slice would not do: that of a list still has the items of all rows.
        let part = match rows.len() == batch.num_rows() {
            true => batch.clone(),
            false => take_record_batch(batch, &UInt32Array::from_iter_values(rows.clone()))?,
        };
        match accept(&part) {
            Ok(accepted) => self.accepted.push(accepted),
            Err(error) if error.kind() != ErrorKind::Invalid => return Err(error),
            Err(error) if rows.len() == 1 => {
                self.rejected.push(Rejected { position: rows.start.into(), row: part, error });
            }
            Err(_) => {
                let middle = rows.start.midpoint(rows.end);
                self.sift(batch, rows.start..middle, accept)?;
                self.sift(batch, middle..rows.end, accept)?;
            }
        }
        Ok(())
    }
}
