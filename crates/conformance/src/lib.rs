//! Writes and runs test cases for any reader of Delta Lake tables (spec/conformance.md).
//!
//! The program `prodelta-conformance` is the interface. This library serves it and the fuzzer, and
//! is no promise to other programs.

#![expect(missing_docs, reason = "spec/conformance.md describes its types and fields")]

pub mod case;
pub mod compare;
pub mod generate;
pub mod model;
pub mod question;
pub mod reader;
pub mod report;
