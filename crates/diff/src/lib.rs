//! Compares two states of a Delta Lake table, or two tables, row by row and column by column.
//!
//! `prodelta-cdf` finds and pairs the rows that differ. Here they are laid out as one row for each
//! change, counted, sampled and presented, all in one pass.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod cached;
mod choices;
mod comparison;
mod layout;
mod render;
mod repeats;
mod report;
mod request;
mod rows;
mod sample;
mod schema_change;
mod side;
mod tally;
pub mod terminal;
mod timeline;
mod tolerance;

pub use render::{TextStyle, tables_to_html};
pub use repeats::{RepeatedKey, RepeatedKeys};
pub use report::{ColumnChanges, DiffReport, DiffState, TimelineStep};
pub use request::{Diff, compare, diff, diff_in_lake};
pub use rows::DiffRows;
pub use schema_change::SchemaChange;
pub use side::DiffSide;
