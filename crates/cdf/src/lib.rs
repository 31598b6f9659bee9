//! What changed between two states of a Delta Lake table.
//!
//! A state is a set of data files, each with a bitmap of live rows. `plan` subtracts two states
//! using only the log, `run` reads what is left and cancels the rows that were only copied, and
//! `columns` gives the rows of every version one shape. `work` spreads that over machines.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod changes;
mod columns;
mod compare;
mod counts;
mod cursor;
mod options;
mod plan;
mod run;
mod subscription;
mod work;

pub use changes::{Changes, changes};
pub use columns::counterpart;
pub use compare::{Compare, Comparison};
pub use counts::RowCounts;
pub use cursor::Cursor;
pub use options::{Algorithm, Identity, Images};
pub use plan::{ChangePlan, CommitChanges, FileChange, PlanReport, RetypedColumn, aligned_with};
pub use subscription::{Delivery, Subscribe, Subscription};
pub use work::{Shuffle, ShuffleReceiver, WorkItem, run_receiver, run_work_item};
