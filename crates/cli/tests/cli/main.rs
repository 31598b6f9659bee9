//! Tests that run the `prodelta` binary. They share one binary, which keeps linking cheap.

// A helper that fails should stop its test as a failed assertion does.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod branches;
mod capture;
mod changes;
mod commits;
mod daily;
mod diff;
mod input;
#[cfg(feature = "sql")]
mod lakes;
#[cfg(target_os = "linux")]
mod limits;
mod maintenance;
mod output;
mod reading;
#[cfg(feature = "sql")]
mod reference;
mod rejects;
#[cfg(feature = "sql")]
mod sql;
mod support;
#[cfg(feature = "sync")]
mod sync;
mod versions;
mod views;
mod writing;
