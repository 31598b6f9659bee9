//! The state of a Delta Lake table at one version, and its rows.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

#[doc(hidden)]
pub mod family;
mod files;
#[doc(hidden)]
pub mod filter_as_sql;
mod held;
mod history;
mod located;
#[doc(hidden)]
pub mod read;
mod reference;
mod row_stream;
mod scan;
#[doc(hidden)]
pub mod skipping;
mod state;
mod verify;

pub use files::{FileEntry, Summary};
#[doc(hidden)]
pub use held::HeldTable;
#[doc(hidden)]
pub use history::Timeline;
pub use history::{HistoryEntry, format_time};
#[doc(hidden)]
pub use located::{Located, Resolved, TooLate};
pub use reference::Ref;
pub use row_stream::RowStream;
#[doc(hidden)]
pub use scan::Choice;
pub use scan::Scan;
pub use state::Snapshot;
pub use verify::{Verification, Verify};
