//! Views over Delta Lake tables that are refreshed for the cost of what changed (spec/views.md).
//!
//! DataFusion plans a view's query, which `plan` turns into a graph of `operators`. Each turns the
//! changes of its inputs into those of its output, with the help of `memory`.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod explain;
mod graph;
mod memory;
mod operators;
mod plan;
mod record;
mod refresh;
mod sink;
mod sources;
mod verify;

pub use crate::explain::explain;
pub use crate::refresh::{CreateView, RefreshView, create_view, refresh_view};
pub use crate::verify::{ViewVerification, verify};
