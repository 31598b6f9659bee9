//! Opening tables and scanning them.

mod other_engines;
