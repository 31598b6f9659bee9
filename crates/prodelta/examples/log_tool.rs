//! Works on the log itself: lists a commit, reads its `.crc` file, deletes rows with a deletion
//! vector of its own making, and replays the log in memory.
//!
//! `cargo run -p prodelta --example log_tool`

use std::error::Error;
use std::io::{Write, stdout};
use std::sync::Arc;

use prodelta::Table;
use prodelta::arrow::array::{Int64Array, RecordBatch};
use prodelta::log::{
    Action, Actions, CommitOutcome, DataFile, DeletionVectorFile, FileKind, PreparedCommit, replay,
};
use prodelta::uuid::Uuid;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main]
async fn main() -> Result {
    let folder = tempfile::tempdir()?;
    let table = Table::new(folder.path())?;
    let numbers = Arc::new(Int64Array::from_iter_values(0..10));
    let rows = RecordBatch::try_from_iter([("n", numbers as _)])?;
    table.append(rows).property("delta.enableDeletionVectors", "true").await?;
    let log = table.log();

    let first = log.commit_bytes(0).await?.ok_or("commit 0 is gone")?;
    let file = Actions::parse(&first)?.files_of(FileKind::Add).next().ok_or("it adds no file")?;
    writeln!(stdout(), "Commit 0 adds {}, of {} bytes.", file.path, file.size)?;
    let checksum = log.checksum(0).await?.ok_or("it has no .crc file")?;
    writeln!(stdout(), "Its .crc file counts {} file.", checksum.num_files)?;

    // A real tool takes a random ID, as the file is named after it.
    let mut vectors = DeletionVectorFile::new(Uuid::from_u128(1));
    let vector = vectors.push([2, 3, 5, 7].into_iter().collect())?;
    let (path, bytes) = vectors.finish();
    log.storage().file(&path)?.write(bytes).await?;
    writeln!(stdout(), "{path} deletes {:?}.", vector.read(log.storage()).await?)?;

    // A file gets a vector by being removed, and added again with it. Its bounds may then be wider
    // than its live rows, which its statistics must say.
    let stats = file
        .stats
        .as_ref()
        .map(|json| json.replace(r#""tightBounds":true"#, r#""tightBounds":false"#));
    let masked = DataFile { deletion_vector: Some(vector), stats, ..file.clone() };
    let mut second = Vec::new();
    Action::Remove(&file).write_line(&mut second)?;
    Action::Add(&masked).write_line(&mut second)?;
    let second = PreparedCommit::new(1, second);
    let CommitOutcome::Committed = log.commit(&second).await? else {
        return Err("version 1 was not committed".into());
    };

    let summary = replay([first, second.bytes]).await?.summary().await?;
    writeln!(stdout(), "Replayed in memory, the log has {:?} rows.", summary.num_rows)?;
    Ok(())
}
