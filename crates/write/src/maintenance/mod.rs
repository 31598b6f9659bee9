//! Table maintenance: optimize, vacuum, checkpoints, log compaction, restore, convert, and
//! dropping a feature.

mod checkpoint;
mod convert;
mod drop_feature;
mod footers;
mod log_compaction;
mod optimize;
mod originals;
mod restore;
mod take_over;
mod vacuum;

pub use self::checkpoint::{Checkpoint, Checkpointed, checkpoint};
pub use self::convert::{Convert, convert};
pub use self::drop_feature::{DropFeature, drop_feature};
pub(crate) use self::footers::with_row_counts;
pub use self::log_compaction::{CompactLog, compact_log};
pub(crate) use self::optimize::AutoCompact;
pub use self::optimize::{Optimize, compact_by_tiers, optimize};
pub use self::restore::{Restore, restore, restore_state};
pub use self::take_over::{copy_table, have_same_files};
pub use self::vacuum::{Vacuum, Vacuumed, free_kept_files, vacuum};
