//! Opening local files. Small ones are opened and decoded many at a time on one thread, as handing
//! each step of each to another would cost more than the work.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::Result;
use prodelta_core::tasks::{TryStream, until_error};

use super::{FileRead, OpenFile, Plan};

const MAX_SMALL_BYTES: u64 = 128 << 10;
/// One thread takes this many small files at once.
const FILES_PER_JOB: usize = 32;

/// See [`RowReader::open_all`](super::RowReader::open_all).
pub(super) fn open_all<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
    plan: Arc<Plan>,
    reads: TryStream<FileRead>,
    then: impl Fn(OpenFile) -> F + Clone + Send + Sync + 'static,
) -> TryStream<T> {
    let runtime = plan.storage.runtime().clone();
    let (width, batch_bytes) = (runtime.threads() + 1, runtime.batch_bytes());
    let jobs = reads.ready_chunks(FILES_PER_JOB).flat_map(|reads| stream::iter(jobs(reads)));
    let started = jobs.map(move |reads| {
        let (plan, then) = (plan.clone(), then.clone());
        runtime.eagerly(async move {
            // What one job decodes is about one batch.
            let (mut files, mut room) = (Vec::new(), batch_bytes);
            for read in reads {
                let opened = async {
                    let mut file = OpenFile::open(plan.clone(), read?).await?;
                    if file.file().size <= MAX_SMALL_BYTES {
                        room -= file.decode_within(room).await?;
                    }
                    then(file).await
                };
                files.push(opened.await);
            }
            Ok(stream::iter(files))
        })
    });
    until_error(started.buffered(width).try_flatten())
}

/// Runs of small files, and each other file alone.
fn jobs(reads: Vec<Result<FileRead>>) -> Vec<Vec<Result<FileRead>>> {
    let (mut jobs, mut is_open) = (Vec::<Vec<_>>::new(), false);
    for read in reads {
        let is_small = read.as_ref().is_ok_and(|read| read.file.size <= MAX_SMALL_BYTES);
        match jobs.last_mut().filter(|_| is_open && is_small) {
            Some(job) => job.push(read),
            None => jobs.push(vec![read]),
        }
        is_open = is_small;
    }
    jobs
}
