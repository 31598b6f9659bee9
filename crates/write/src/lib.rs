//! Transactions and data files for Delta Lake tables.

pub mod maintenance;
