//! Change feeds, plans and subscriptions.

mod bad_input;
mod blame;
mod common;
mod comparisons;
mod costs;
mod evolution;
mod histories;
mod options;
mod replaced;
mod rewrites;
mod sparks_rows;
mod subscriptions;
mod work;
