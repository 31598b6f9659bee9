//! Giving the rows of every version the same columns.

mod alignment;
mod conversion;
mod evolution;
mod row_source;
mod shape;

use std::sync::Arc;

use prodelta_core::storage::Storage;
use prodelta_log::DeltaLog;
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::segment::LOG_FOLDER;

pub(crate) use self::alignment::{Derivation, Matching, SchemaHistory, is_aligned};
pub use self::evolution::Counterparts;
pub(crate) use self::evolution::{dropped_columns, hides_and_shows, lossless, widest};
pub(crate) use self::row_source::RowSource;
pub(crate) use self::shape::{Pairing, Shape, Target};

/// The log and the table configuration with which a file is read. A plan lists its origins once,
/// and its files refer to them by position.
#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub(crate) log: DeltaLog,
    pub(crate) config: Arc<TableConfiguration>,
    /// Whether bytes that are not UTF-8 become U+FFFD in a string. Otherwise they are an error.
    pub(crate) is_lossy: bool,
}

impl Origin {
    pub(crate) fn new(log: DeltaLog, config: Arc<TableConfiguration>) -> Self {
        Self { log, config, is_lossy: true }
    }

    pub(crate) fn storage(&self) -> &Storage {
        self.log.storage()
    }
}

/// Whether both have the same log folder. Table IDs cannot tell, as Spark's `REPLACE TABLE` changes
/// the ID.
pub(crate) fn share_a_log(a: &Storage, b: &Storage) -> bool {
    a.has_same_server(b) && a.file(LOG_FOLDER).ok() == b.file(LOG_FOLDER).ok()
}
