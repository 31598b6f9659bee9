//! Delta Lake tables, their changes and their diffs in DataFusion.
//!
//! A [`Session`] runs SQL on the latest state of its tables. To read one state in a context of
//! your own, register a [`DeltaProvider`].
//!
//! ```
//! # mod doc { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../prodelta/tests/doc/orders.rs")); }
//! # doc::run(async |orders, _| {
//! orders.delete("status = 'void'").await?;
//!
//! let session = prodelta_datafusion::Session::new().table("orders", &orders);
//! let rows = session.rows("SELECT id FROM orders WHERE amount > 100").await?;
//! assert_eq!(rows.into_batches().await?[0].num_rows(), 1);
//! let diff = session.rows("DIFF orders KEY (id) FROM VERSION 0 TO VERSION 1").await?;
//! assert_eq!(diff.into_batches().await?[0].num_rows(), 1);
//! # Ok(()) });
//! ```

mod diff_statement;
mod feed;
mod filters;
mod functions;
mod heads;
mod insert;
mod memory;
mod provider;
mod scan;
mod session;

pub use datafusion;
use prodelta_sql::external;

pub use crate::provider::DeltaProvider;
pub use crate::session::Session;
