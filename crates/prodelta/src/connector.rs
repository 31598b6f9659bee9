//! What a front end needs beside [`Table`](crate::Table). The command line, the Python package and
//! the DataFusion provider are written with this alone.
//!
//! | To | Use |
//! |-|-|
//! | Read a table on an engine's own threads | [`Scan::partitions`](crate::Scan::partitions) |
//! | Plan a scan with another Parquet reader | [`FileEntry`](crate::FileEntry) |
//! | See one state throughout a statement | [`Table::head_of`](crate::Table::head_of), [`Table::pin`](crate::Table::pin) |
//! | Write what was computed from that state | [`Write::based_on`](crate::Write::based_on) |
//! | Stay within the table's limits | [`Runtime`](crate::Runtime), [`MemoryBudget`], [`split_batches`] |
//! | Run blocking work beside a stream | [`compute`], [`pump`], [`ahead`], [`deferred`] |
//! | Spare a short job the changes of thread | [`inline_at_first`] |
//! | Hand rows to a library without Arrow's views | [`without_views`], [`retyped`] |
//! | Read and write Parquet files outside a table | [`ParquetReader`], [`ParquetWriter`] |
//! | Filter or set rows by an engine's own expressions | [`RowExpr`](crate::RowExpr), [`convert`], [`KeyIndex`] |
//! | Spell values as text or JSON | [`Cells`] |
//! | Keep the secrets of URLs out of a message | [`redacted`] |
//! | Show progress | [`PROGRESS_TARGET`] |

pub use prodelta_core::arrays::{split_batches, truncate_nanoseconds};
pub use prodelta_core::pandas::RangeIndex;
pub use prodelta_core::panics::in_decoder;
pub use prodelta_core::progress::TARGET as PROGRESS_TARGET;
pub use prodelta_core::schema::{NameIndex, find_name, retyped, without_views};
pub use prodelta_core::storage::redacted;
pub use prodelta_core::tasks::{Task, TryStream, ahead, compute, deferred, inline_at_first, pump};
pub use prodelta_core::{Cells, MemoryBudget, Reservation};
pub use prodelta_expr::epoch_days;
pub use prodelta_parquet::{ParquetReader, ParquetWriter};
pub use prodelta_write::convert;
pub use prodelta_zset::KeyIndex;

/// The names of the features of `state`, less those that its columns and properties leave unused.
pub fn features_in_force(state: &crate::Snapshot) -> Vec<String> {
    prodelta_write::configuration::features_in_force(state.config())
}
