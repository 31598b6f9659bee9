//! Parts of a read that travel to other threads or machines (spec/work-item.md).

mod feed_part;
mod item;
mod shuffle;

pub use self::item::{WorkItem, run_work_item};
pub use self::shuffle::{Shuffle, ShuffleReceiver, run_receiver};
