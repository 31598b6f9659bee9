//! Opening tables and scanning them.

mod checkpoints;
mod checksums;
mod common;
mod deletion_vectors;
mod features;
mod filters;
mod log;
mod odd_files;
mod other_engines;
mod paths;
mod requests;
mod row_ids;
mod statistics;
mod time_travel;
mod types;
