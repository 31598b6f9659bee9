//! Reads and writes Delta Lake tables, and says what changed in them.
//!
//! Start at [`Table`]. Rows go in and come out as Arrow batches. Every operation runs on the
//! caller's Tokio runtime, and keeps decoding and encoding off its reactor threads.
//!
//! ```
//! # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/orders.rs")); }
//! # use doc::orders;
//! # doc::run(async |_, folder| {
//! let table = prodelta::Table::open(format!("{folder}/orders")).await?;
//! let before = table.snapshot().await?.version();
//!
//! table.upsert(orders(&[(3, "paid", 120), (4, "open", 42)]), ["id"]).await?;
//! table.delete("status = 'void'").await?;
//!
//! let diff = table.diff(before, prodelta::Ref::latest()).key(["id"]).report().await?;
//! assert_eq!((diff.counts.added, diff.counts.modified, diff.counts.deleted), (1, 1, 1));
//! # Ok(()) });
//! ```
//!
//! A [`Lake`] spans many tables. Tools that work on the log itself start at [`log`], and front ends at [`connector`].
//!
//! | Feature | Gives |
//! |-|-|
//! | `cloud` (default) | Tables at `s3`, `gs`, `az` and `abfss` URLs, and in Unity Catalog |
//! | `sql` | Views. It compiles DataFusion |

mod branches;
mod changes;
pub mod connector;
mod diff;
mod lake;
pub mod log;
mod maintenance;
mod options;
mod table;
#[cfg(feature = "sql")]
mod views;
mod work;
mod writing;

pub use arrow;
pub use bytes;
pub use chrono;
pub use futures;
pub use object_store;
pub use prodelta_core::storage::Credentials;
pub use prodelta_core::{
    Cache, CachePart, CacheUsage, DataType, Error, ErrorKind, Field, Result, Runtime, Schema,
    Version,
};
pub use prodelta_expr::{Expr, Literal, RowExpr, col, lit, parse_schema, parse_type};
pub use prodelta_refs::Ref;
pub use prodelta_snapshot::{
    FileEntry, HistoryEntry, RowStream, Scan, ScanPartition, Snapshot, Summary,
};
pub use prodelta_verify::{Verification, Verify};
pub use roaring;
pub use serde_json;
pub use uuid;

pub use self::branches::*;
pub use self::changes::*;
pub use self::diff::*;
pub use self::lake::*;
pub use self::maintenance::*;
pub use self::options::TableOptions;
pub use self::table::Table;
#[cfg(feature = "sql")]
pub use self::views::*;
pub use self::work::*;
pub use self::writing::*;

/// Runs the programs of the manual's recipes as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/recipes.md")]
struct Recipes;
