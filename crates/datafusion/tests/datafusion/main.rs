//! Tests of SQL on tables, and of views against it. They share one binary.

// A helper that fails should stop its test as a failed assertion does.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod chars;
mod collations;
mod definitions;
mod dialect;
mod expressions;
mod inserts;
mod lake;
mod names;
mod own_context;
mod races;
mod row_changes;
#[allow(dead_code, reason = "these tests need only a part of it")]
#[path = "../../../prodelta/tests/prodelta/support/spy.rs"]
mod spy;
mod sql;
mod views;
