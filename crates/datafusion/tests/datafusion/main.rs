//! Tests of SQL on tables, and of views against it. They share one binary.

// A helper that fails should stop its test as a failed assertion does.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod dialect;
mod lake;
mod sql;
mod views;
