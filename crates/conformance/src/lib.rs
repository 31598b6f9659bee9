//! Writes and runs test cases for any reader of Delta Lake tables (spec/conformance.md).
//!
//! The program `prodelta-conformance` is the interface. This library serves it and the fuzzer, and
//! is no promise to other programs.

#[doc(hidden)]
pub mod case;
#[doc(hidden)]
pub mod compare;
#[doc(hidden)]
pub mod generate;
#[doc(hidden)]
pub mod model;
#[doc(hidden)]
pub mod question;
#[doc(hidden)]
pub mod reader;
#[doc(hidden)]
pub mod report;
