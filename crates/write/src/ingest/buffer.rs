//! The messages that wait for the next commit.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use prodelta_core::{Reservation, Result, Runtime};

use crate::rows::{Encoding, Input};

const ROWS_PER_BATCH: usize = 8192;

#[derive(Debug)]
pub(super) struct Message {
    pub(super) partition: String,
    pub(super) offset: i64,
    pub(super) encoding: Encoding,
    pub(super) batches: Vec<RecordBatch>,
}

/// Where the rows of a message start among those of a commit.
#[derive(Debug)]
pub(super) struct MessageStart {
    pub(super) position: u64,
    pub(super) partition: String,
    pub(super) offset: i64,
}

#[derive(Debug)]
pub(super) struct Buffer {
    /// For each partition, the offset of its last message here.
    pub(super) offsets: BTreeMap<String, i64>,
    pub(super) starts: Vec<MessageStart>,
    /// The batches in order, in runs of one encoding and schema.
    runs: Vec<(Encoding, Vec<RecordBatch>)>,
    pub(super) rows: usize,
    pub(super) memory: Reservation,
}

impl Buffer {
    pub(super) fn new(runtime: &Runtime) -> Self {
        Self {
            offsets: BTreeMap::new(),
            starts: Vec::new(),
            runs: Vec::new(),
            rows: 0,
            memory: runtime.budget().reserve(0),
        }
    }

    /// Appends `message`, and says whether the runtime had memory for it.
    pub(super) fn push(&mut self, message: Message) -> bool {
        let Message { partition, offset, encoding, batches } = message;
        let bytes = batches.iter().map(RecordBatch::get_array_memory_size).sum::<usize>()
            + size_of::<MessageStart>()
            + partition.len();
        self.offsets.insert(partition.clone(), offset);
        self.starts.push(MessageStart { position: self.rows as u64, partition, offset });
        for batch in batches.into_iter().filter(|batch| batch.num_rows() > 0) {
            self.rows += batch.num_rows();
            match self.runs.last_mut() {
                Some((of_run, run)) if *of_run == encoding && run[0].schema() == batch.schema() => {
                    run.push(batch);
                }
                _ => self.runs.push((encoding, vec![batch])),
            }
        }
        let fits = self.memory.try_grow(bytes);
        if !fits {
            self.memory.grow(bytes);
        }
        fits
    }

    /// Takes the rows, with small batches joined. Each run is the batches of one [`Input`].
    pub(super) fn take_runs(&mut self) -> Result<Vec<(Encoding, Vec<RecordBatch>)>> {
        let runs = self.runs.drain(..).map(|(encoding, run)| {
            let (mut joined, mut waiting, mut rows) = (Vec::new(), Vec::new(), 0);
            let mut run = run.into_iter().peekable();
            while let Some(batch) = run.next() {
                rows += batch.num_rows();
                waiting.push(batch);
                if run.peek().is_none_or(|next| rows + next.num_rows() > ROWS_PER_BATCH) {
                    joined.push(concat_batches(waiting[0].schema_ref(), &waiting)?);
                    (waiting, rows) = (Vec::new(), 0);
                }
            }
            Ok((encoding, joined))
        });
        runs.collect()
    }
}

pub(super) fn inputs(runs: &[(Encoding, Vec<RecordBatch>)]) -> Vec<Input> {
    runs.iter().map(|(encoding, batches)| Input::of_batches(batches.clone(), *encoding)).collect()
}
