//! Delta Lake tables, their changes and their diffs in DataFusion.
//!
//! A [`Session`] runs SQL on the latest state of its tables. To read them in a context of your
//! own, call [`Session::register`] or register a [`DeltaProvider`].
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

mod answer;
mod catalog;
mod feed;
mod functions;
mod heads;
mod insert;
mod lake;
mod lowering;
mod paths;
mod planner;
mod provider;
mod scan;
mod session;
mod statements;

pub use datafusion;
use prodelta_sql::external;
pub use prodelta_sql::statements;

pub use crate::answer::Answer;
pub use crate::lake::SqlCheck;
pub use crate::paths::Paths;
pub use crate::provider::DeltaProvider;
pub use crate::session::Session;
