//! What changed between two states of a Delta Lake table.
//!
//! A state is a set of data files, each with a bitmap of live rows. The changes are found by
//! subtracting two states. Each module below uses only those listed before it:
//!
//! - `columns` gives the rows of every version the same columns.
//! - `plan` subtracts two states using only the log, and says which rows of which files to read.
//! - `run` reads those rows, cancels the ones that were only copied, and pairs the rest.
//! - `change_plan` and `compare` put `plan` and `run` together behind public types.
//! - `work` splits a `ChangePlan` over machines.
//! - `blame` runs the steps of a history backwards.
//! - `changes` builds a request for a feed, and `subscription` repeats it as commits arrive.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod blame;
mod change_plan;
mod changes;
mod columns;
mod compare;
mod counts;
mod cursor;
mod options;
mod plan;
mod run;
mod subscription;
#[cfg(test)]
mod testing;
mod work;

pub use blame::{Blame, blame};
pub use change_plan::{ChangePlan, CommitChanges, FileChange, PlanReport, RetypedColumn};
pub use changes::{Changes, changes};
pub use columns::Counterparts;
pub use compare::{Compare, Comparison};
pub use counts::RowCounts;
pub use cursor::Cursor;
pub use options::{Algorithm, Identity, Images};
pub use plan::{aligned_by_name, aligned_with};
pub use run::RepeatedKeys;
pub use subscription::{Delivery, Subscribe, Subscription};
pub use work::{Shuffle, ShuffleReceiver, WorkItem, run_receiver, run_work_item};
