//! `prodelta._native`: converts Python's arguments, calls the `prodelta` crate, and converts back.
//!
//! Doc comments on the classes are their docstrings. `_native.pyi` has their types.

#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

mod address;
mod arguments;
mod branches;
mod changes;
mod clause;
mod commit;
mod credentials;
mod diff;
mod errors;
mod export;
mod foreign_reader;
mod frames;
mod ingest;
mod input;
mod lake;
mod literal;
mod maintenance;
mod polars;
mod pushdown;
mod records;
mod rejects;
mod rows;
mod runtime;
mod sides;
mod snapshot;
mod sql;
mod table;
mod transaction;
mod views;
mod work;
mod writing;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: prodelta_allocator::Populating = prodelta_allocator::Populating;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        changes::Subscription,
        clause::Clause,
        diff::{Diff, compare},
        ingest::StreamWriter,
        input::Json,
        lake::{Lake, LakeDiff, LakeTransaction, TransactionTable},
        literal::{column, literal},
        pushdown::_ordered_metadata,
        rows::{Batch, Batches, Rows},
        snapshot::Snapshot,
        sql::sql,
        table::Table,
        transaction::Transaction,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        crate::foreign_reader::close_at_exit(module.py())
    }
}
