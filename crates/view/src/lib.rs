//! Views over Delta Lake tables that are refreshed for the cost of what changed (spec/views.md).
//!
//! A view is a Delta table that stores the result of a query. A refresh goes through these modules:
//!
//! 1. `plan` has DataFusion plan the query, and lowers that plan to a `graph` of `operators`.
//! 2. Each operator turns the changes of its inputs into the changes of its output. A join or an
//!    aggregate also needs rows of earlier refreshes, which it keeps in the view's `state`.
//! 3. `sink` writes the changes of the last operator to the table, and an `attempt` commits
//!    them together with the view's `metadata`.
//!
//! A `job` repeats its attempt after a conflict, and a `round` runs the jobs of views that read each
//! other.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod attempt;
mod change_size;
mod explain;
mod graph;
mod job;
mod location;
mod metadata;
mod operators;
mod plan;
mod refresh;
mod round;
mod sink;
mod sources;
mod state;
mod status;
mod verify;

pub use crate::explain::explain;
pub use crate::metadata::query_of;
pub use crate::refresh::{
    CreateView, RefreshMode, RefreshView, Refreshed, create_view, refresh_view,
};
pub use crate::status::{SourceStatus, ViewStatus, status};
pub use crate::verify::{ViewVerification, verify};
