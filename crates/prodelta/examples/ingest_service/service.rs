//! Copies every event of a partitioned source into a table, exactly once.
//!
//! The source is a folder with a file of JSON Lines for each partition, and an event's offset is
//! its line. With Kafka, only the reading would differ: seek each partition past its offset.

use std::fs::{self, File, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::time::Duration;

use prodelta::{Ingested, Input, Result, Table, serde_json};

/// Runs until the source has no more events. Bad ones are appended to the file `rejects`.
pub(crate) async fn serve(source: &Path, table: &Table, rejects: &Path) -> Result<Ingested> {
    let rejects = OpenOptions::new().create(true).append(true).open(rejects)?;
    let mut writer = table
        .ingest("events")
        .max_rows(100)
        .max_delay(Duration::from_secs(1))
        .merge_schema()
        .property("delta.autoOptimize.autoCompact", "true")
        .rejects(move |partition, offset, bad| {
            let reason = bad.error.message();
            let line =
                serde_json::json!({"partition": partition, "offset": offset, "reason": reason});
            (&rejects).write_all(format!("{line}\n").as_bytes())?;
            Ok(rejects.sync_data()?)
        })
        .await?;

    let (committed, mut partitions) = (writer.offsets(), Vec::new());
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let next = committed.get(&name).map_or(0, |offset| offset + 1);
        let events = (0..).zip(BufReader::new(File::open(entry.path())?).split(b'\n'));
        partitions.push((name, events.skip_while(move |(offset, _)| *offset < next)));
    }

    // The partitions take turns, as they would with a consumer.
    let mut has_more = true;
    while std::mem::take(&mut has_more) {
        for (name, events) in &mut partitions {
            if let Some((offset, event)) = events.next() {
                writer.write(&name, offset, Input::from_json([event?])).await?;
                has_more = true;
            }
        }
    }
    writer.close().await
}
