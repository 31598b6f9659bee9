//! What the benchmarks share.

mod data;
mod distant;
pub mod lakes;
pub mod round_trips;

use std::time::{Duration, Instant};

use futures::TryStreamExt;
use prodelta::{Result, RowStream, Table};

pub use self::data::{add_actions, orders};

/// Decodes every column of the latest state, and gives the number of rows.
pub async fn scan(table: &Table) -> Result<usize> {
    count(table.snapshot().await?.scan().stream().await?).await
}

/// Reads all `rows`, and gives their number.
pub async fn count(rows: RowStream) -> Result<usize> {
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
