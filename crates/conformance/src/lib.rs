//! Writes and runs test cases for any reader or writer of Delta Lake tables (spec/conformance.md).
//!
//! The program `prodelta-conformance` is the interface. This library serves it and the fuzzer, and
//! is no promise to other programs.

#![expect(missing_docs, reason = "spec/conformance.md describes its types and fields")]

pub mod case;
pub mod compare;
pub mod generate;
mod judge;
pub mod model;
pub mod operation;
pub mod process;
pub mod question;
pub mod reader;
pub mod report;
pub mod trial;
pub mod writer;
