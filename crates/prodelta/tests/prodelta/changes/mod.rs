//! Change feeds, plans and subscriptions.

mod bad_input;
mod common;
mod comparisons;
mod costs;
mod evolution;
mod histories;
mod options;
mod replaced;
mod rewrites;
mod sparks_rows;
mod sqlite_copy;
mod subscriptions;
mod work;
