//! Tests of the public API. They share one binary, which keeps linking cheap.

// A helper that fails should stop its test as a failed assertion does.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod branches;
mod changes;
mod diff;
mod jobs;
mod lakes;
mod log;
mod log_store;
mod maintenance;
mod parquet_settings;
mod reading;
mod runtime;
mod spec;
mod stores;
mod support;
mod tracing;
#[cfg(feature = "sql")]
mod views;
mod writing;
