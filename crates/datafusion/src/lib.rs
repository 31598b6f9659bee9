//! Delta Lake tables, their changes and their diffs in DataFusion.
//!
//! A [`Session`] runs SQL on the latest state of its tables. To read one state in a context of
//! your own, register a [`DeltaProvider`].
//!
//! ```no_run
//! # async fn example() -> prodelta::Result<()> {
//! let orders = prodelta::Table::open("s3://lake/orders").await?;
//! let session = prodelta_datafusion::Session::new().table("orders", &orders);
//! let rows = session.rows("SELECT status, count(*) FROM orders GROUP BY status").await?;
//! let diff = session.rows("DIFF orders KEY (id) FROM VERSION 3 TO BRANCH backfill").await?;
//! # Ok(()) }
//! ```

mod diff_statement;
mod filters;
mod functions;
mod insert;
mod provider;
mod scan;
mod session;

pub use datafusion;
use datafusion::error::DataFusionError;

pub use crate::provider::DeltaProvider;
pub use crate::session::Session;

fn external(error: prodelta::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
