//! Starting a job on the caller's own thread.
//!
//! Waking another thread costs tens of microseconds, and a small job does that hundreds of times.

use std::cell::{Cell, RefCell};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::future::{self, BoxFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;
use tokio::task::yield_now;
use tracing::Instrument;

use super::{Erased, Running, worker_failure};

type LocalTask = BoxFuture<'static, ()>;

thread_local! {
    /// Set during a [`Turn`].
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The tasks that have been started in this turn.
    static STARTED: RefCell<Vec<LocalTask>> = const { RefCell::new(Vec::new()) };
}

/// One poll of a job and of its tasks. Dropping it, as a panic does, leaves the thread as it was.
struct Turn;

impl Turn {
    fn begin(deadline: Instant) -> Self {
        DEADLINE.set(Some(deadline));
        Self
    }

    /// Adds the new tasks to `tasks`, and returns the deadline, which may have moved.
    fn end(self, tasks: &mut FuturesUnordered<LocalTask>) -> Instant {
        tasks.extend(STARTED.take());
        DEADLINE.get().unwrap_or_else(Instant::now)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        DEADLINE.set(None);
        drop(STARTED.take());
    }
}

/// Awaits `job`. For its first `time`, the tasks that it starts run on this thread too. Those that are
/// left then move to the runtime's threads, and [`use_threads_if`] moves them earlier.
///
/// It blocks this thread, which must therefore be none of the runtime's workers.
pub async fn inline_at_first<T>(time: Duration, job: impl Future<Output = T>) -> T {
    let (mut deadline, mut job) = (Instant::now() + time, pin!(job));
    let mut tasks = FuturesUnordered::new();
    let early = future::poll_fn(|cx| {
        while Instant::now() < deadline {
            let turn = Turn::begin(deadline);
            while let Poll::Ready(Some(())) = tasks.poll_next_unpin(cx) {}
            let (done, polled_tasks) = (job.as_mut().poll(cx), tasks.len());
            deadline = turn.end(&mut tasks);
            // A new task has no waker until it is polled, so it needs another turn at once.
            if done.is_ready() || (tasks.len() == polled_tasks && Instant::now() < deadline) {
                return done.map(Some);
            }
        }
        Poll::Ready(None)
    });
    let early = early.await;
    tasks.into_iter().for_each(|task| drop(tokio::spawn(task)));
    match early {
        Some(done) => done,
        None => job.await,
    }
}

/// Moves the current job's tasks to the runtime's threads if it `is_large`. It does nothing outside
/// [`inline_at_first`].
pub async fn use_threads_if(is_large: impl FnOnce() -> bool) {
    if is_on() && is_large() {
        DEADLINE.set(Some(Instant::now()));
        // The calling task must move too, before it starts on the large work.
        yield_now().await;
    }
}

/// Whether work that starts now stays on this thread.
pub(super) fn is_on() -> bool {
    DEADLINE.get().is_some_and(|deadline| Instant::now() < deadline)
}

/// Starts `work` as a task of the job that this thread is polling.
pub(super) fn spawn(work: BoxFuture<'static, Erased>) -> Running {
    let (mut sender, result) = oneshot::channel();
    let work = AssertUnwindSafe(work.in_current_span()).catch_unwind();
    let task = async move {
        let done = match future::select(pin!(unconstrained(sender.closed())), work).await {
            future::Either::Left(_cancelled) => return,
            future::Either::Right((done, _)) => done,
        };
        drop(sender.send(done.unwrap_or_else(|panic| Box::new(worker_failure(&*panic)))));
    };
    STARTED.with_borrow_mut(|started| started.push(Box::pin(task)));
    Running::Local(result)
}

/// Like [`spawn`], for work that blocks. It gets a thread if the time is up before it runs.
pub(super) fn compute(work: Box<dyn FnOnce() -> Erased + Send>) -> Running {
    spawn(Box::pin(async {
        match is_on() {
            true => work(),
            false => Running::on_blocking_thread(work).outcome().await,
        }
    }))
}

#[cfg(test)]
mod tests {
    use std::thread::{self, ThreadId};

    use futures::TryStreamExt;

    use super::*;
    use crate::tasks::{compute, compute_beside, pump, spawn};
    use crate::{Result, Runtime};

    const LONG: Duration = Duration::from_secs(3600);

    fn run<T>(time: Duration, job: impl Future<Output = T>) -> T {
        let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
        runtime.block_on(inline_at_first(time, job))
    }

    fn here() -> Result<ThreadId> {
        Ok(thread::current().id())
    }

    #[test]
    fn work_stays_on_the_thread_only_within_the_time() {
        for (time, stays) in [(LONG, true), (Duration::ZERO, false)] {
            let threads = run(time, async {
                let pumped = pump(std::iter::repeat_with(here).take(3), 1);
                let mut threads: Vec<_> = pumped.try_collect().await.unwrap();
                threads.push(spawn(async { compute(here).await }).await.unwrap());
                assert_ne!(compute_beside(here).await.unwrap(), here().unwrap());
                threads
            });
            assert!(threads.iter().all(|thread| (*thread == here().unwrap()) == stays));
        }
    }

    #[test]
    fn tasks_that_are_under_way_move_to_threads_when_the_job_turns_out_large() {
        let threads = run(LONG, async {
            let (release, released) = oneshot::channel::<()>();
            let waiting = spawn(async { Ok([here()?, released.map(|_| here()).await?]) });
            compute(here).await.unwrap();
            let large = Runtime::new().eagerly(async {
                use_threads_if(|| true).await;
                here()
            });
            let large = large.await.unwrap();
            release.send(()).unwrap();
            let [before, after] = waiting.await.unwrap();
            [before, after, large]
        });
        assert_eq!(threads.map(|thread| thread == here().unwrap()), [true, false, false]);
    }

    #[test]
    fn a_panic_is_an_error_and_dropping_a_task_cancels_it() {
        run(LONG, async {
            let error = compute::<()>(|| panic!("bad page")).await.unwrap_err();
            assert!(error.message().contains("bad page"), "{error}");
            let (held, dropped) = oneshot::channel::<()>();
            drop(spawn(async move { Ok((future::pending::<()>().await, held)) }));
            assert!(dropped.await.is_err());
        });
    }

    #[test]
    fn a_task_outlives_the_job_that_started_it() {
        let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
        let task = runtime.block_on(inline_at_first(LONG, async { Some(compute(|| Ok(7))) }));
        assert_eq!(runtime.block_on(task.unwrap()).unwrap(), 7);
    }
}
