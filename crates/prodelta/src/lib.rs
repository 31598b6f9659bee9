//! Reads and writes Delta Lake tables, and says what changed in them.
//!
//! Start at [`Table`]. Rows go in and come out as Arrow batches. Every operation runs on the
//! caller's Tokio runtime, and keeps decoding and encoding off its reactor threads.

mod branches;
mod changes;
mod diff;
mod maintenance;
mod options;
mod table;
#[cfg(feature = "sql")]
mod views;
mod writing;

pub use arrow;
pub use chrono;
pub use object_store;
pub use prodelta_expr::{Expr, Literal, col, lit};
pub use prodelta_log::{
    Cache, CachePart, CacheUsage, DataType, Error, ErrorKind, Field, Result, Schema, Version,
};
pub use prodelta_snapshot::{
    FileEntry, HistoryEntry, Ref, RowStream, Scan, Snapshot, Summary, Verification, Verify,
};

pub use self::branches::*;
pub use self::changes::*;
pub use self::diff::*;
pub use self::maintenance::*;
pub use self::options::TableOptions;
pub use self::table::Table;
#[cfg(feature = "sql")]
pub use self::views::*;
pub use self::writing::*;
