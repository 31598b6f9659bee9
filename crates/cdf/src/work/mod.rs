//! Parts of a read that travel to other threads or machines (spec/work-item.md).

mod feed_part;
mod item;
mod shuffle;

pub use self::item::WorkItem;
pub use self::shuffle::{Shuffle, ShuffleReceiver};

const FORMAT_VERSION: u32 = 1;

/// The bytes of `stored`, which has a field `version`.
fn to_json(stored: &impl serde::Serialize) -> prodelta_log::Result<Vec<u8>> {
    serde_json::to_vec(stored).map_err(|error| prodelta_log::Error::internal(error.to_string()))
}
