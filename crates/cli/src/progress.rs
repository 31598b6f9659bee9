//! A line on the terminal that shows what a long command is doing, fed by the library's spans.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::field::Visit;
use tracing_subscriber::layer::{Context, Layer};

/// Work that takes less shows nothing.
const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

static WORK: LazyLock<Mutex<Work>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Work {
    /// The open spans, oldest first.
    steps: Vec<(Id, &'static str)>,
    /// Since when some span has been open.
    start: Option<Instant>,
    counts: BTreeMap<&'static str, u64>,
    line: Option<ProgressBar>,
    is_ended: bool,
}

/// Draws the line, from a thread of its own.
pub(crate) struct Progress(());

impl Progress {
    pub(crate) fn start() -> Self {
        thread::spawn(|| {
            loop {
                thread::sleep(TICK);
                work().draw();
            }
        });
        Self(())
    }
}

/// Runs `print` on a clear line.
pub(crate) fn make_way<T>(print: impl FnOnce() -> T) -> T {
    let mut work = work();
    work.clear();
    print()
}

/// Clears the line for good.
pub(crate) fn end() {
    let mut work = work();
    work.clear();
    work.is_ended = true;
}

fn work() -> MutexGuard<'static, Work> {
    WORK.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Work {
    fn draw(&mut self) {
        let elapsed = self.start.map(|start| start.elapsed()).filter(|_| !self.is_ended);
        let Some(elapsed) = elapsed.filter(|elapsed| *elapsed >= PATIENCE) else { return };
        let step = self.steps.last().map_or("", |(_, name)| name);
        let counts = self.counts.iter().map(|(what, n)| format!(", {} {what}", HumanCount(*n)));
        let text = format!("{step}: {} s{}", elapsed.as_secs(), counts.collect::<String>());
        let line = self.line.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}");
            ProgressBar::new_spinner().with_style(style.unwrap_or(ProgressStyle::default_spinner()))
        });
        line.set_message(text.replace('_', " "));
        line.tick();
    }

    fn clear(&mut self) {
        if let Some(line) = self.line.take() {
            line.finish_and_clear();
        }
    }
}

impl Visit for Work {
    fn record_u64(&mut self, field: &Field, count: u64) {
        *self.counts.entry(field.name()).or_default() += count;
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}

impl<S: Subscriber> Layer<S> for Progress {
    fn on_new_span(&self, span: &Attributes<'_>, id: &Id, _: Context<'_, S>) {
        let mut work = work();
        work.start.get_or_insert_with(Instant::now);
        work.steps.push((id.clone(), span.metadata().name()));
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        let mut work = work();
        work.steps.retain(|(open, _)| *open != id);
        if work.steps.is_empty() {
            work.clear();
            *work = Work { is_ended: work.is_ended, ..Work::default() };
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if event.metadata().target() == prodelta::connector::PROGRESS_TARGET {
            event.record(&mut *work());
        }
    }
}
