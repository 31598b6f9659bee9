//! Keeping a table small and quick to read.

/// Lets a builder that commits nothing be awaited, by its `async fn run(self)`.
macro_rules! runnable {
    ($builder:ty => $output:ty) => {
        impl IntoFuture for $builder {
            type Output = prodelta_log::Result<$output>;
            type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Self::Output> + Send>>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.run())
            }
        }
    };
}

mod checkpoint;
mod convert;
pub(crate) mod folder;
mod footers;
mod log_cleanup;
mod log_compaction;
mod manifests;
mod optimize;
mod originals;
mod restore;
mod take_over;
mod vacuum;

use prodelta_log::Result;
use prodelta_snapshot::Snapshot;

pub use self::checkpoint::{Checkpoint, Checkpointed};
pub use self::convert::Convert;
pub(crate) use self::footers::with_row_counts;
pub use self::log_compaction::CompactLog;
pub(crate) use self::manifests::renew_manifests;
pub use self::optimize::Optimize;
pub use self::restore::Restore;
pub use self::vacuum::{Vacuum, Vacuumed};
#[doc(hidden)]
pub use self::{
    checkpoint::write_checkpoint_copy, folder::empty_folder, folder::list_folder,
    restore::restore_state, take_over::have_same_files, vacuum::free_kept_files,
};

const DAY_MS: i64 = 86_400_000;

/// Checkpoints the state that a commit made if the table's interval says so, then cleans the log.
pub(crate) async fn after_commit(snapshot: &Snapshot) -> Result<()> {
    checkpoint::on_interval(snapshot).await.map_err(snapshot.blame())
}
