//! Events that say how far a long job has come. Each counts what is new since the one before.

/// Their `tracing` target.
pub const TARGET: &str = "prodelta::progress";

/// Reports rows that were decoded.
pub fn rows_read(rows: usize) {
    tracing::trace!(target: TARGET, rows_read = rows);
}

/// Reports rows that were handed to a file writer.
pub fn rows_written(rows: usize) {
    tracing::trace!(target: TARGET, rows_written = rows);
}

/// Of a log's replay, or of a table's folder.
pub fn files_listed(files: usize) {
    tracing::trace!(target: TARGET, files_listed = files);
}
