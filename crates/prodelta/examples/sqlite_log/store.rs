//! A log store that keeps the commits of any number of tables in one SQLite database.

use std::sync::{Mutex, MutexGuard, PoisonError};

use prodelta::futures::future::{self, BoxFuture};
use prodelta::log::{
    CommitOutcome, CommitSource, FileInfo, LogSegment, LogStore, Maintenance, PreparedCommit,
    Storage,
};
use prodelta::{Error, ErrorKind, Result, Version};
use rusqlite::{Connection, params};

#[derive(Debug)]
pub(crate) struct SqliteLog(Mutex<Connection>);

impl SqliteLog {
    pub(crate) fn new(database: Connection) -> rusqlite::Result<Self> {
        database.execute_batch(
            "CREATE TABLE IF NOT EXISTS commits (
                 url TEXT, version INTEGER, time_ms INTEGER, actions BLOB, PRIMARY KEY (url, version)
             )",
        )?;
        Ok(Self(Mutex::new(database)))
    }

    fn database(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_commits(&self, table: &Storage, segment: &mut LogSegment) -> rusqlite::Result<()> {
        let database = self.database();
        let mut query = database.prepare(
            "SELECT version, time_ms, actions FROM commits WHERE url = ? AND version >= ?",
        )?;
        let mut rows = query.query(params![table.url(), segment.from.cast_signed()])?;
        while let Some(row) = rows.next()? {
            let (version, actions): (i64, Vec<u8>) = (row.get(0)?, row.get(2)?);
            let info = FileInfo { size: actions.len() as u64, modified_ms: row.get(1)? };
            segment.insert_commit(
                version.cast_unsigned(),
                info,
                CommitSource::Inline(actions.into()),
            );
        }
        Ok(())
    }
}

impl LogStore for SqliteLog {
    fn segment<'a>(
        &'a self,
        table: &'a Storage,
        from: Version,
    ) -> BoxFuture<'a, Result<LogSegment>> {
        Box::pin(async move {
            // Checkpoints are files. They are listed first, so that each has its commit.
            let mut segment = LogSegment::list(table, from).await?;
            self.add_commits(table, &mut segment).map_err(unavailable)?;
            Ok(segment)
        })
    }

    fn commit<'a>(
        &'a self,
        table: &'a Storage,
        commit: &'a PreparedCommit,
    ) -> BoxFuture<'a, Result<CommitOutcome>> {
        // The primary key lets one writer win each version.
        let inserted = self.database().execute(
            "INSERT OR IGNORE INTO commits VALUES (?, ?, CAST(unixepoch('subsec') * 1000 AS INTEGER), ?)",
            params![table.url(), commit.version.cast_signed(), &commit.bytes[..]],
        );
        Box::pin(future::ok(match inserted {
            Ok(0) => CommitOutcome::Conflict,
            Ok(_) => CommitOutcome::Committed,
            Err(error) => CommitOutcome::Unknown(unavailable(error)),
        }))
    }

    fn allows(&self, work: Maintenance) -> bool {
        work == Maintenance::Checkpoints
    }
}

fn unavailable(error: rusqlite::Error) -> Error {
    Error::wrap(ErrorKind::Unavailable, error)
}
