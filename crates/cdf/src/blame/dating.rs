//! Matching live rows with the inserts of ever older commits, within the memory limit.
//!
//! A round partitions the undated rows together with at least as many inserts, since fewer could
//! not date them all. So the rounds together cost no more than twice the inserts that they read.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::assemble;
use prodelta_core::tasks::{TryStream, compute, pump};
use prodelta_core::{Error, Result, Runtime};
use prodelta_zset::{Partitioner, compact, group_rows};

use crate::plan::Dating;

/// The tag of a live row. That of an insert is the position of its dating in the round.
const LIVE: u32 = u32::MAX;
const ROWS_AT_ONCE: usize = 8192;

pub(super) enum Event {
    Inserted(Arc<Dating>, RecordBatch),
    /// The history ends, and every row that is left has this dating.
    End(Arc<Dating>),
}

/// Live rows, each with a position in `datings`.
pub(super) struct Dated {
    pub(super) rows: RecordBatch,
    pub(super) tags: Vec<u32>,
    pub(super) datings: Arc<[Arc<Dating>]>,
}

/// Dates the `live` rows by `events`, which come from the newest back. It reads no more of those
/// than it needs.
pub(super) async fn date_rows(
    schema: &Schema,
    mut live: TryStream<RecordBatch>,
    events: TryStream<Event>,
    runtime: &Runtime,
) -> Result<TryStream<Dated>> {
    let tag = Arc::new(Field::new("", DataType::UInt32, false));
    let schema =
        Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().cloned().chain([tag]))));
    let mut round = Round::new(&schema, runtime)?;
    while let Some(rows) = live.try_next().await? {
        round = round.push(rows, LIVE).await?;
    }
    let start = (round, events, stream::empty().boxed());
    let dated = stream::try_unfold(start, |(mut round, mut events, mut results)| async move {
        loop {
            match results.try_next().await? {
                Some(Outcome::Dated(dated)) => return Ok(Some((dated, (round, events, results)))),
                Some(Outcome::Undated(rows)) => round = round.push(rows, LIVE).await?,
                None if round.undated == 0 => return Ok(None),
                None => {
                    let next = Round::new(&round.schema, &round.runtime)?;
                    (results, round) = (round.run(&mut events).await?, next);
                }
            }
        }
    });
    Ok(dated.boxed())
}

enum Outcome {
    Dated(Dated),
    Undated(RecordBatch),
}

struct Round {
    /// The compared columns, and the tag.
    schema: SchemaRef,
    runtime: Runtime,
    parts: Partitioner,
    undated: usize,
}

impl Round {
    fn new(schema: &SchemaRef, runtime: &Runtime) -> Result<Self> {
        let compared = (0..schema.fields().len() - 1).collect();
        let parts = Partitioner::new(schema.clone(), compared, runtime.budget())?;
        Ok(Self { schema: schema.clone(), runtime: runtime.clone(), parts, undated: 0 })
    }

    async fn push(mut self, rows: RecordBatch, tag: u32) -> Result<Self> {
        let (_, mut columns, count) = rows.into_parts();
        self.undated += if tag == LIVE { count } else { 0 };
        columns.push(Arc::new(UInt32Array::from_value(tag, count)));
        let tagged = assemble(&self.schema, columns, count)?;
        compute(move || self.parts.push(tagged).map(|()| self)).await
    }

    async fn run(mut self, events: &mut TryStream<Event>) -> Result<TryStream<Outcome>> {
        let (mut datings, mut inserts, mut rest) = (Vec::<Arc<Dating>>::new(), 0, None);
        while inserts < self.undated && rest.is_none() {
            let event = events.try_next().await?;
            match event.ok_or_else(|| Error::internal("a history has no end"))? {
                Event::Inserted(_, rows) if rows.num_rows() == 0 => {}
                Event::Inserted(dating, rows) => {
                    if datings.last().is_none_or(|last| !Arc::ptr_eq(last, &dating)) {
                        datings.push(dating);
                    }
                    inserts += rows.num_rows();
                    self = self.push(rows, datings.len() as u32 - 1).await?;
                }
                Event::End(dating) => {
                    rest = Some(datings.len() as u32);
                    datings.push(dating);
                }
            }
        }
        let (schema, datings) = (self.schema, Arc::<[_]>::from(datings));
        let outcomes = self.parts.finish().flat_map(move |part| {
            let matched = part.and_then(|part| Matched::new(concat_batches(&schema, &part)?, rest));
            let (matched, error) =
                matched.map_or_else(|it| (None, Some(it)), |it| (Some(it), None));
            let datings = datings.clone();
            matched
                .into_iter()
                .flat_map(move |it| it.outcomes(datings.clone()))
                .chain(error.map(Err))
        });
        Ok(pump(outcomes, 2))
    }
}

/// The live rows of one partition, by their positions in `rows`.
struct Matched {
    rows: RecordBatch,
    /// Each with its tag.
    dated: Vec<(u32, u32)>,
    undated: Vec<u32>,
}

impl Matched {
    /// Equal live rows take the newest inserts, one each. Those without one get the tag `rest`.
    fn new(mut rows: RecordBatch, rest: Option<u32>) -> Result<Self> {
        let tags = rows.remove_column(rows.num_columns() - 1);
        let tags = tags.as_primitive::<UInt32Type>().values();
        let groups = group_rows(rows.columns(), rows.num_rows())?;
        // Each group has a stack of its live rows that wait, linked through `below`.
        let (mut tops, mut below) = (vec![None; groups.first_rows.len()], vec![None; tags.len()]);
        let mut found = vec![rest; tags.len()];
        for ((row, &tag), &group) in (0_u32..).zip(tags).zip(&groups.group_of) {
            let top = &mut tops[group as usize];
            if tag == LIVE {
                below[row as usize] = top.replace(row);
            } else if let Some(live) = *top {
                (found[live as usize], *top) = (Some(tag), below[live as usize]);
            }
        }
        let (mut dated, mut undated) = (Vec::new(), Vec::new());
        for row in (0..tags.len()).filter(|&row| tags[row] == LIVE) {
            match found[row] {
                Some(tag) => dated.push((row as u32, tag)),
                None => undated.push(row as u32),
            }
        }
        Ok(Self { rows, dated, undated })
    }

    fn outcomes(self, datings: Arc<[Arc<Dating>]>) -> impl Iterator<Item = Result<Outcome>> {
        let (mut dated, mut undated) = (self.dated.into_iter(), self.undated.into_iter());
        let taken = move |rows: Vec<u32>| take_record_batch(&self.rows, &UInt32Array::from(rows));
        std::iter::from_fn(move || {
            let (rows, tags): (Vec<_>, Vec<_>) = dated.by_ref().take(ROWS_AT_ONCE).unzip();
            if !rows.is_empty() {
                let dated = |rows| Outcome::Dated(Dated { rows, tags, datings: datings.clone() });
                return Some(taken(rows).map(dated).map_err(Error::from));
            }
            let rows = Vec::from_iter(undated.by_ref().take(ROWS_AT_ONCE));
            // A copy lets the partition's text go.
            (!rows.is_empty()).then(|| Ok(Outcome::Undated(compact(&taken(rows)?)?)))
        })
    }
}
