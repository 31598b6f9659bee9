//! Writing a stream of messages exactly once.

use std::collections::BTreeMap;
use std::time::Duration;

use prodelta::{Error, Ingest};
use pyo3::prelude::*;
use tokio::sync::Mutex;

use crate::arguments::{Given, Names, Pairs};
use crate::errors::invalid;
use crate::records::{Record, record};
use crate::runtime::wait;
use crate::table::Table;
use crate::{input, rejects};

/// Appends the messages of a partitioned source, and commits their offsets with their rows.
///
/// It commits in the background. After an error it has stopped: start a new one. In a `with` block
/// it is closed at the end, or forgets the waiting messages after an exception.
#[pyclass(module = "prodelta", frozen)]
pub(crate) struct StreamWriter {
    /// `None` once it is closed.
    open: Mutex<Option<prodelta::StreamWriter>>,
    process: u32,
}

#[derive(FromPyObject)]
enum Partition {
    Name(String),
    Number(i64),
}

#[pymethods]
impl Table {
    /// Starts a `StreamWriter`, which goes on where the last one with the same `name` left off.
    ///
    /// It commits when `max_rows` or `max_bytes` wait, or a message has waited for `max_delay`
    /// seconds. `rejects` is called with each bad row, on another thread.
    #[pyo3(signature = (
        name, *, max_rows=None, max_bytes=None, max_delay=None, merge_schema=false,
        partition_by=None, cluster_by=None, properties=None, rejects=None
    ))]
    fn ingest(
        &self,
        py: Python<'_>,
        name: String,
        max_rows: Option<usize>,
        max_bytes: Option<usize>,
        max_delay: Option<f64>,
        merge_schema: bool,
        partition_by: Option<Names>,
        cluster_by: Option<Names>,
        properties: Option<Pairs>,
        rejects: Option<rejects::Callback>,
    ) -> PyResult<StreamWriter> {
        let max_delay = max_delay.map(Duration::try_from_secs_f64).transpose();
        let max_delay = max_delay.map_err(|_| invalid("`max_delay` is no number of seconds"))?;
        let ingest = (self.connected()?.ingest(name))
            .with(max_rows, Ingest::max_rows)
            .with(max_bytes, Ingest::max_bytes)
            .with(max_delay, Ingest::max_delay)
            .with_flag(merge_schema, Ingest::merge_schema)
            .with_names(partition_by, Ingest::partition_by)
            .with_names(cluster_by, Ingest::cluster_by)
            .with_pairs(properties, Ingest::property)
            .with(rejects, |ingest, function| {
                ingest.rejects(move |partition, offset, row| {
                    rejects::call(&function, Some((partition, offset)), row)
                })
            });
        Ok(StreamWriter { open: Mutex::new(Some(wait(py, ingest)?)), process: std::process::id() })
    }
}

impl StreamWriter {
    /// The child of a fork has none of the threads that commit.
    fn here(&self) -> PyResult<&Mutex<Option<prodelta::StreamWriter>>> {
        match self.process == std::process::id() {
            true => Ok(&self.open),
            false => Err(invalid("a stream writer belongs to the process that started it")),
        }
    }
}

#[pymethods]
impl StreamWriter {
    /// For each partition, the offset of the last message that is in the table.
    fn offsets(&self, py: Python<'_>) -> PyResult<BTreeMap<String, i64>> {
        let open = self.here()?;
        wait(py, async { Ok(open.lock().await.as_ref().ok_or_else(closed)?.offsets()) })
    }

    /// Takes the rows of one message. It is skipped unless `offset` is greater than all that
    /// `partition` had before.
    fn write(&self, partition: Partition, offset: i64, rows: &Bound<'_, PyAny>) -> PyResult<()> {
        let (open, input) = (self.here()?, input::rows(rows)?);
        let partition = match partition {
            Partition::Name(name) => name,
            Partition::Number(number) => number.to_string(),
        };
        wait(rows.py(), async {
            open.lock().await.as_mut().ok_or_else(closed)?.write(partition, offset, input).await
        })
    }

    /// Commits the messages so far, and waits for that.
    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        let open = self.here()?;
        wait(py, async { open.lock().await.as_mut().ok_or_else(closed)?.flush().await })
    }

    /// Commits the messages so far, and waits for any checkpoint and compaction.
    fn close<'py>(&self, py: Python<'py>) -> Record<'py> {
        let open = self.here()?;
        let done = wait(py, async { open.lock().await.take().ok_or_else(closed)?.close().await })?;
        record!(py, Ingested from done { commits, rows, rejected_rows, warnings })
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (kind, _error, _traceback, /))]
    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (open, has_failed) = (self.here()?, !kind.is_none());
        wait(kind.py(), async {
            match open.lock().await.take().filter(|_| !has_failed) {
                Some(writer) => writer.close().await.map(drop),
                None => Ok(()),
            }
        })
    }
}

fn closed() -> Error {
    Error::invalid("the stream writer is closed")
}
