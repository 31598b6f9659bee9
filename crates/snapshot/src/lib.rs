//! The state of a Delta Lake table at one version, and its rows. Nothing here writes or deletes.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod columns;
mod files;
pub mod filter_as_sql;
mod history;
pub mod read;
mod row_stream;
mod scan;
mod scan_partition;
pub mod skipping;
mod state;

pub use files::{FileEntry, Summary};
pub use history::{HistoryEntry, Timeline, TooLate, format_time};
pub use row_stream::RowStream;
pub use scan::{Choice, Scan};
pub use scan_partition::ScanPartition;
pub use state::{Snapshot, has_expired};
