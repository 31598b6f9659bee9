//! Rows and logs of any size, the same in every run.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use futures::{StreamExt, stream};
use prodelta::arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Int64Array, RecordBatch, StringArray,
};
use prodelta::{Result, RowStream};
use serde_json::json;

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

/// A commit's lines that add the `files`, with the statistics of 1,000 orders each. None exists.
pub fn add_actions(files: Range<i64>) -> String {
    let line = |file: i64| {
        let (first, last) = (file * 1000, file * 1000 + 999);
        let stats = json!({
            "numRecords": 1000,
            "minValues": {"id": first, "part": file % 97, "mode": WORDS[0]},
            "maxValues": {"id": last, "part": 199_999, "mode": WORDS[3]},
            "nullCount": {"id": 0, "part": 0, "mode": 0},
        });
        let name = Rng::with_seed(file.cast_unsigned()).u128(..);
        let add = json!({"add": {
            "path": format!("part-{name:032x}.snappy.parquet"),
            "partitionValues": {},
            "size": 90_000 + file % 1000,
            "modificationTime": 1_700_000_000_000 + file,
            "dataChange": true,
            "stats": stats.to_string(),
        }});
        format!("{add}\n")
    };
    files.map(line).collect()
}
