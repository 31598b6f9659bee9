//! Transactions and data files for Delta Lake tables.
