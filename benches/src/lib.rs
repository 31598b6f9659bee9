//! The data that the benchmarks share, and timing.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use prodelta::arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Int64Array, RecordBatch, StringArray,
};
use prodelta::{Result, RowStream, Table};

const BATCH_ROWS: i64 = 65_536;
const WORDS: [&str; 8] = ["air", "mail", "ship", "truck", "rail", "open", "final", "pending"];

/// Order lines with the keys `ids`: 16 columns of numbers, dates and text, always the same.
pub fn orders(ids: Range<i64>) -> Result<RowStream> {
    let end = ids.end;
    let starts = stream::iter(ids.step_by(BATCH_ROWS as usize));
    let batches = starts.map(move |start| batch(start..end.min(start + BATCH_ROWS)));
    Ok(RowStream::new(batch(0..0)?.schema(), batches))
}

fn batch(ids: Range<i64>) -> Result<RecordBatch> {
    let mut random = Rng::with_seed(ids.start.cast_unsigned());
    let mut columns: Vec<(&str, ArrayRef)> =
        vec![("id", Arc::new(Int64Array::from_iter_values(ids.clone())))];
    for (name, most) in [("part", 200_000), ("supplier", 10_000), ("line", 7)] {
        let values = ids.clone().map(|_| random.i64(0..most));
        columns.push((name, Arc::new(Int64Array::from_iter_values(values))));
    }
    for (name, most) in [("quantity", 50), ("price", 10_000_000), ("discount", 10), ("tax", 8)] {
        let values = Decimal128Array::from_iter_values(ids.clone().map(|_| random.i128(0..most)));
        columns.push((name, Arc::new(values.with_precision_and_scale(15, 2)?)));
    }
    for name in ["ordered", "shipped", "received"] {
        let days = ids.clone().map(|_| random.i32(18_000..20_500));
        columns.push((name, Arc::new(Date32Array::from_iter_values(days))));
    }
    for (name, words) in [("flag", 1), ("status", 1), ("mode", 1), ("terms", 2), ("comment", 7)] {
        let mut word = |_| WORDS[random.usize(..WORDS.len())];
        let texts = ids.clone().map(|_| Vec::from_iter((0..words).map(&mut word)).join(" "));
        columns.push((name, Arc::new(StringArray::from_iter_values(texts))));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// Decodes every column of the latest state, and gives the number of rows.
pub async fn scan(table: &Table) -> Result<usize> {
    let rows = table.snapshot().await?.scan().stream().await?;
    rows.try_fold(0, async |count, batch| Ok(count + batch.num_rows())).await
}

/// The result of `work`, and how long it took.
pub async fn timed<T>(work: impl IntoFuture<Output = Result<T>>) -> Result<(T, Duration)> {
    let start = Instant::now();
    Ok((work.await?, start.elapsed()))
}

/// The middle one of `times`, in milliseconds.
pub fn median_ms(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times.get(times.len() / 2).map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
}
