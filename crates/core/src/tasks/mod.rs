//! Running work beside the caller, on the caller's Tokio runtime.
//!
//! Decoding and encoding go to blocking threads, so that reactor threads stay free. No such thread
//! ever waits for a consumer: a stream that is left unread cannot hold up a runtime's shutdown, and
//! a small blocking pool cannot deadlock. Dropping a future or stream stops its work.
//!
//! A program that owns its thread may start a job there instead, with [`inline_at_first`].

mod inline;

use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, future};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::JoinHandle;
use tracing::{Instrument, Span};

pub use self::inline::{inline_at_first, use_threads_if};
use crate::{Error, Result};

/// A stream that ends at its first error.
pub type TryStream<T> = BoxStream<'static, Result<T>>;

/// A task's result. Its type is erased, or Tokio's task code would be compiled anew for every use.
type Erased = Box<dyn Any + Send>;

thread_local! {
    static IS_SIMULATED: Cell<bool> = const { Cell::new(false) };
    /// Set while [`eagerly`] polls its future.
    static IS_EAGER: Cell<bool> = const { Cell::new(false) };
}

/// Keeps all work that this thread starts on this thread, and all waiting on its runtime's clock.
/// On a paused runtime of one thread, everything then happens in the same order in every run.
pub fn simulate_on_this_thread() {
    IS_SIMULATED.set(true);
}

/// Work that has started, and is cancelled when dropped.
#[derive(Debug)]
#[must_use = "dropping a task cancels it"]
pub struct Task<T>(Running, PhantomData<fn() -> T>);

#[derive(Debug)]
enum Running {
    /// `None` if there was no runtime to start it on.
    Spawned(Option<JoinHandle<Erased>>),
    /// Started without the runtime, on the calling thread. Dropping the receiver cancels it.
    Local(oneshot::Receiver<Erased>),
}

impl<T: 'static> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        // A task that only waited for another hands on that one's failure as a bare error.
        let failure = |other: Erased| match other.downcast() {
            Ok(error) => *error,
            Err(_) => Error::internal("a task gave a result of another type"),
        };
        self.0.poll(cx).map(|result| *result?.downcast().map_err(failure)?)
    }
}

impl Running {
    fn blocking(work: Box<dyn FnOnce() -> Erased + Send>) -> Self {
        if IS_EAGER.get() {
            let (sender, result) = oneshot::channel();
            drop(sender.send(work()));
            return Self::Local(result);
        }
        if IS_SIMULATED.get() {
            return Self::asynchronous(Box::pin(async { work() }));
        }
        if inline::is_on() { inline::compute(work) } else { Self::on_blocking_thread(work) }
    }

    fn on_blocking_thread(work: Box<dyn FnOnce() -> Erased + Send>) -> Self {
        let span = Span::current();
        let work = move || span.in_scope(work);
        Self::Spawned(Handle::try_current().ok().map(|runtime| runtime.spawn_blocking(work)))
    }

    fn permitted(
        permits: Option<&Arc<Semaphore>>,
        work: Box<dyn FnOnce() -> Erased + Send>,
    ) -> Self {
        let Some(permits) = permits.filter(|_| !IS_EAGER.get()).cloned() else {
            return Self::blocking(work);
        };
        let start = |permit| {
            Self::blocking(Box::new(move || {
                let _held = permit;
                work()
            }))
        };
        match permits.clone().try_acquire_owned() {
            Ok(permit) => start(Some(permit)),
            Err(_) => Self::asynchronous(Box::pin(async move {
                start(permits.acquire_owned().await.ok()).outcome().await
            })),
        }
    }

    fn asynchronous(work: BoxFuture<'static, Erased>) -> Self {
        if inline::is_on() {
            return inline::spawn(work);
        }
        Self::Spawned(
            Handle::try_current().ok().map(|runtime| runtime.spawn(work.in_current_span())),
        )
    }

    /// Its result, or a bare error if it failed to run.
    async fn outcome(mut self) -> Erased {
        future::poll_fn(|cx| self.poll(cx)).await.unwrap_or_else(|error| Box::new(error))
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Erased>> {
        let handle = match self {
            Self::Spawned(Some(handle)) => handle,
            Self::Spawned(None) => {
                return Poll::Ready(Err(Error::invalid(
                    "prodelta must be called on a Tokio runtime",
                )));
            }
            Self::Local(result) => {
                return result.poll_unpin(cx).map_err(|_| Error::internal("a result was lost"));
            }
        };
        handle.poll_unpin(cx).map_err(|error| match error.try_into_panic() {
            Ok(panic) => worker_failure(&*panic),
            Err(_) => Error::internal("the runtime shut down"),
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Self::Spawned(Some(handle)) = self {
            handle.abort();
        }
    }
}

fn worker_failure(panic: &(dyn Any + Send)) -> Error {
    Error::internal(format!("a worker failed: {}", panic_message(panic)))
}

pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// Starts `work` on a blocking thread, outside any [`Runtime`](crate::Runtime)'s count of threads.
/// It is for work that is short, or that waits for a disk or for the caller's code.
pub fn compute<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
    Task(Running::blocking(Box::new(|| Box::new(work()))), PhantomData)
}

/// Like [`compute`], but never [inline](inline_at_first), as the caller has other work meanwhile.
pub fn compute_beside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Task<T> {
    match inline::is_on() {
        true => Task(Running::on_blocking_thread(Box::new(|| Box::new(work()))), PhantomData),
        false => compute(work),
    }
}

/// Like [`compute`], holding one of the `permits` while `work` runs.
pub(crate) fn compute_with<T: Send + 'static>(
    permits: Option<&Arc<Semaphore>>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Task<T> {
    Task(Running::permitted(permits, Box::new(|| Box::new(work()))), PhantomData)
}

/// Polls `work` on a blocking thread that holds one of the `permits`. What it computes or pumps is
/// done right there. While it waits, it holds neither a thread nor a permit.
pub(crate) fn eagerly<T: Send + 'static>(
    permits: &Arc<Semaphore>,
    work: BoxFuture<'static, Result<T>>,
) -> Task<T> {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_EAGER.set(self.0);
        }
    }
    let (permits, wakeup) = (permits.clone(), Arc::new(Wakeup(Notify::new())));
    let waker = Waker::from(wakeup.clone());
    let poll = move |mut work: BoxFuture<'static, Result<T>>| {
        let waker = waker.clone();
        compute_with(Some(&permits), move || {
            let _also_after_a_panic = Restore(IS_EAGER.replace(true));
            Ok(match work.poll_unpin(&mut Context::from_waker(&waker)) {
                Poll::Ready(done) => ControlFlow::Break(done),
                Poll::Pending => ControlFlow::Continue(work),
            })
        })
    };
    spawn(async move {
        let mut work = work;
        loop {
            match poll(work).await? {
                ControlFlow::Break(done) => return done,
                ControlFlow::Continue(rest) => work = rest,
            }
            wakeup.0.notified().await;
        }
    })
}

struct Wakeup(Notify);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

/// Starts `work`, which then goes on whether or not it is polled.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
    Task(Running::asynchronous(Box::pin(work.map(|done| Box::new(done) as Erased))), PhantomData)
}

/// Waits, also on a runtime without timers, where Tokio's own sleep panics.
pub async fn pause(time: Duration) {
    match IS_SIMULATED.get() {
        true => tokio::time::sleep(time).await,
        false => futures_timer::Delay::new(time).await,
    }
}

/// Polls `items` within `span`, which closes when they end.
pub fn in_span<T: Send + 'static>(mut items: TryStream<T>, span: Span) -> TryStream<T> {
    until_error(stream::poll_fn(move |cx| span.in_scope(|| items.poll_next_unpin(cx))))
}

/// Starts to run `items` on blocking threads, at most `capacity` items ahead of the consumer.
pub fn pump<T: Send + 'static>(
    items: impl Iterator<Item = Result<T>> + Send + 'static,
    capacity: usize,
) -> TryStream<T> {
    pump_with(None, items, capacity)
}

/// Like [`pump`], holding one of the `permits` while `items` runs.
pub(crate) fn pump_with<T: Send + 'static>(
    permits: Option<Arc<Semaphore>>,
    items: impl Iterator<Item = Result<T>> + Send + 'static,
    capacity: usize,
) -> TryStream<T> {
    if IS_EAGER.get() {
        return until_error(stream::iter(items));
    }
    let (sender, receiver) = mpsc::channel(capacity.max(1));
    let mut items: Box<dyn Iterator<Item = Result<T>> + Send> = Box::new(items);
    let producer = spawn(async move {
        loop {
            let eager = sender.clone();
            let stalled = compute_with(permits.as_ref(), move || {
                while let Some(item) = items.next() {
                    match eager.try_send(item?) {
                        Ok(()) => {}
                        Err(TrySendError::Full(item)) => return Ok(Some((item, items))),
                        Err(TrySendError::Closed(_)) => break,
                    }
                }
                Ok(None)
            });
            let Some((item, rest)) = stalled.await? else { return Ok(()) };
            if sender.send(item).await.is_err() {
                return Ok(());
            }
            items = rest;
        }
    });
    received(receiver, producer)
}

/// Starts to poll `items`, at most `capacity` items ahead of the consumer.
pub fn ahead<T: Send + 'static>(items: TryStream<T>, capacity: usize) -> TryStream<T> {
    ahead_with(spawn, items, capacity)
}

/// Like [`ahead`], in the task that `start` makes.
pub(crate) fn ahead_with<T: Send + 'static>(
    start: impl FnOnce(BoxFuture<'static, Result<()>>) -> Task<()>,
    mut items: TryStream<T>,
    capacity: usize,
) -> TryStream<T> {
    let (sender, receiver) = mpsc::channel(capacity.max(1));
    let producer = start(Box::pin(async move {
        while let Some(item) = items.try_next().await? {
            if sender.send(item).await.is_err() {
                break;
            }
        }
        Ok(())
    }));
    received(receiver, producer)
}

/// The items sent, then the producer's error if it has one: a failure never looks like the end.
fn received<T: Send + 'static>(
    mut receiver: mpsc::Receiver<T>,
    producer: Task<()>,
) -> TryStream<T> {
    let failure = stream::once(producer).filter_map(|done| future::ready(done.err().map(Err)));
    stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(Ok).chain(failure).boxed()
}

/// The items of all `streams` as they come, running `width` streams at once.
pub fn interleave<T: Send + 'static>(
    streams: impl Stream<Item = Result<TryStream<T>>> + Send + 'static,
    width: usize,
) -> TryStream<T> {
    until_error(streams.boxed().try_flatten_unordered(width.max(1)))
}

/// The items of all `streams` in order, with `width` of them running `capacity` items ahead.
pub fn concatenate<T: Send + 'static>(
    streams: impl Stream<Item = Result<TryStream<T>>> + Send + 'static,
    width: usize,
    capacity: usize,
) -> TryStream<T> {
    let started = streams.map_ok(move |stream| ahead(stream, capacity)).boxed();
    until_error(ahead(started, width.saturating_sub(2)).try_flatten())
}

/// The stream that `open` gives, opened when it is first polled.
pub fn deferred<T: Send + 'static>(
    open: impl Future<Output = Result<TryStream<T>>> + Send + 'static,
) -> TryStream<T> {
    stream::once(open).try_flatten().boxed()
}

/// Ends `items` after its first error, and drops it, which stops its work.
pub fn until_error<'a, T: Send + 'static>(
    items: impl Stream<Item = Result<T>> + Send + 'a,
) -> BoxStream<'a, Result<T>> {
    let step = |mut items: BoxStream<'a, Result<T>>| async move {
        Ok(items.try_next().await?.map(|item| (item, items)))
    };
    stream::try_unfold(items.boxed(), step).boxed()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn run<T>(work: impl Future<Output = T>) -> T {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.max_blocking_threads(1).build().unwrap().block_on(work)
    }

    #[test]
    fn many_pumps_share_one_blocking_thread_in_order() {
        let got: Vec<i32> = run(async {
            let streams = stream::iter(0..8).map(|n| Ok(pump((n * 50..n * 50 + 50).map(Ok), 1)));
            concatenate(streams, 4, 1).try_collect().await.unwrap()
        });
        assert_eq!(got, (0..400).collect::<Vec<_>>());
    }

    #[test]
    fn a_panic_is_an_error_and_not_an_early_end() {
        let items = (0..3).map(|n| if n < 2 { Ok(n) } else { panic!("bad page") });
        let got: Vec<_> = run(async { pump(items, 8).collect().await });
        assert_eq!(got.len(), 3);
        assert!(got[2].as_ref().unwrap_err().message().contains("bad page"));
    }

    #[test]
    fn eager_work_stays_on_one_thread_and_can_still_wait() {
        let here = || Ok(std::thread::current().id());
        let work = async move {
            let (first, pumped) = (here()?, pump(std::iter::repeat_with(here).take(9), 1));
            assert_eq!(compute(here).await?, first);
            assert_eq!(pumped.try_collect::<Vec<_>>().await?, [first; 9]);
            let seven = spawn(async { compute(|| Ok(7)).await }).await;
            assert!(IS_EAGER.get(), "it is eager after a wait too");
            seven
        };
        let permits = Arc::new(Semaphore::new(1));
        assert_eq!(run(async { eagerly(&permits, work.boxed()).await }).unwrap(), 7);
    }

    #[test]
    fn without_a_runtime_work_is_refused() {
        let error = futures::executor::block_on(compute(|| Ok(()))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
    }
}
