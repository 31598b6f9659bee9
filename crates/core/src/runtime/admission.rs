//! Starting only as many jobs at once as memory allows.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt};
use tokio::sync::Notify;

use super::{Reservation, Runtime};
use crate::Result;
use crate::tasks::{TryStream, until_error};

/// The memory of one running job. Dropping it lets the next job start.
#[derive(Debug)]
pub struct Admission {
    memory: Reservation,
    ended: Arc<Notify>,
}

impl Admission {
    /// Passes on `jobs`, each once the bytes that come with it are reserved.
    ///
    /// A job waits only for earlier jobs of the same stream, and starts at once if none runs. So no
    /// operation waits for another, which its consumer may have left unread.
    pub fn of_each<J: Send + 'static>(
        runtime: &Runtime,
        jobs: impl Stream<Item = Result<(usize, J)>> + Send + 'static,
    ) -> TryStream<(Self, J)> {
        let (budget, ended) = (runtime.budget(), Arc::new(Notify::new()));
        let admit = move |(bytes, job): (usize, J)| {
            let (budget, ended) = (budget.clone(), ended.clone());
            async move {
                let mut memory = budget.reserve(0);
                while !memory.try_grow(bytes) {
                    if budget.reserved_bytes() == 0 {
                        memory.grow(bytes);
                        break;
                    }
                    ended.notified().await;
                }
                Ok((Self { memory, ended }, job))
            }
        };
        jobs.and_then(admit).boxed()
    }

    /// Like [`Self::of_each`], for jobs that are streams. Each holds its memory until it ends.
    pub fn of_streams<T: Send + 'static>(
        runtime: &Runtime,
        streams: impl Stream<Item = Result<(usize, TryStream<T>)>> + Send + 'static,
    ) -> TryStream<TryStream<T>> {
        let hold = |(admission, items): (Self, TryStream<T>)| {
            until_error(items.inspect(move |_| {
                let _held = &admission;
            }))
        };
        Self::of_each(runtime, streams).map_ok(hold).boxed()
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.memory.shrink(self.memory.bytes());
        self.ended.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};

    use super::*;

    #[test]
    fn a_job_waits_for_room_unless_it_is_the_only_one() {
        let runtime = Runtime::new().with_memory_limit(200);
        let jobs = stream::iter([(60, 'a'), (40, 'b'), (500, 'c'), (1, 'd')]).map(Ok);
        let mut admitted = Admission::of_each(&runtime, jobs);
        let mut next = || admitted.try_next().now_or_never().map(|job| job.unwrap().unwrap());
        let (a, b) = (next().unwrap(), next().unwrap());
        assert!(next().is_none());
        drop(a);
        assert!(next().is_none());
        drop(b);
        let c = next().unwrap();
        assert_eq!((c.1, runtime.reserved_bytes()), ('c', 500));
        assert!(next().is_none());
        drop(c);
        assert_eq!(next().unwrap().1, 'd');
    }
}
