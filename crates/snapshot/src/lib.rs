//! The state of a Delta Lake table at one version, and its rows.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod files;
mod held;
mod history;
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
pub use reference::Ref;
#[doc(hidden)]
pub use reference::{Resolved, TooLate};
pub use row_stream::RowStream;
pub use scan::Scan;
pub use state::Snapshot;
pub use verify::{Verification, Verify};
