//! What all actors share: the clock, the bucket, the oracle, and what the seed decided.

use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep_until};

use crate::bucket::Bucket;
use crate::oracle::Oracle;
use crate::weather::Weather;
use crate::{Store, Tally};

pub(crate) const DAY: Duration = Duration::from_secs(86_400);
/// 13:00 UTC on some day.
const START_MS: i64 = 1_800_018_000_000;
/// What was removed yesterday is kept, and what was removed the day before is not.
const RETENTION: &str = "interval 36 hours";

#[derive(Clone)]
pub(crate) struct World {
    pub(crate) setting: Arc<Setting>,
    pub(crate) clock: Clock,
    pub(crate) diary: Diary,
    pub(crate) bucket: Shared<Bucket>,
    pub(crate) oracle: Shared<Oracle>,
    rng: Shared<Rng>,
    is_calm: Arc<AtomicBool>,
}

pub(crate) struct Setting {
    pub(crate) days: u32,
    pub(crate) weather: Weather,
    pub(crate) properties: Vec<(&'static str, String)>,
    pub(crate) is_partitioned: bool,
    pub(crate) tracks_rows: bool,
    /// Whether a catalog manages the table.
    pub(crate) is_managed: bool,
}

impl World {
    pub(crate) fn new(seed: u64, store: Store, keeps_trace: bool) -> Self {
        let (mut rng, clock) = (Rng::with_seed(seed), Clock(Instant::now()));
        let oracle = Shared::new(Oracle::default());
        let diary = Diary { clock, keeps_trace, pages: Shared::new(Default::default()) };
        let setting = Arc::new(Setting::draw(
            &mut rng,
            matches!(store, Store::Catalog | Store::CatalogWithoutOrder),
        ));
        diary.note(|| format!("the table has {:?}", setting.properties));
        let bucket = Shared::new(Bucket::new(clock, store, oracle.clone()));
        Self {
            setting,
            clock,
            diary,
            bucket,
            oracle,
            rng: Shared::new(rng),
            is_calm: Arc::default(),
        }
    }

    /// A source of chance that no other actor draws from.
    pub(crate) fn new_rng(&self) -> Rng {
        self.rng.lock().fork()
    }

    /// No request fails from now on.
    pub(crate) fn calm_down(&self) {
        self.is_calm.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_calm(&self) -> bool {
        self.is_calm.load(Ordering::Relaxed)
    }
}

impl Setting {
    fn draw(rng: &mut Rng, is_managed: bool) -> Self {
        let tracks_rows = rng.bool();
        let mut properties = vec![
            ("delta.deletedFileRetentionDuration", RETENTION.to_owned()),
            ("delta.logRetentionDuration", RETENTION.to_owned()),
            ("delta.checkpointInterval", rng.u32(3..30).to_string()),
            ("delta.enableRowTracking", tracks_rows.to_string()),
        ];
        let optional = [
            ("delta.enableDeletionVectors", "true"),
            ("delta.enableChangeDataFeed", "true"),
            ("delta.enableInCommitTimestamps", "true"),
            ("delta.columnMapping.mode", "name"),
            ("delta.checkpointPolicy", "v2"),
        ];
        let chosen = optional.into_iter().filter(|_| rng.bool());
        properties.extend(chosen.map(|(key, value)| (key, value.to_owned())));
        let (days, weather) = ([1, 1, 1, 2, 3, 3, 3, 4][rng.usize(..8)], Weather::draw(rng));
        Self { days, weather, properties, is_partitioned: rng.bool(), tracks_rows, is_managed }
    }
}

/// The time of a paused runtime, which jumps whenever all tasks wait.
#[derive(Clone, Copy)]
pub(crate) struct Clock(Instant);

impl Clock {
    pub(crate) fn elapsed(self) -> Duration {
        self.0.elapsed()
    }

    pub(crate) fn now_ms(self) -> i64 {
        START_MS + self.elapsed().as_millis() as i64
    }

    pub(crate) async fn wait_for_day(self, day: u32) {
        sleep_until(self.0 + day * DAY).await;
    }
}

#[derive(Clone)]
pub(crate) struct Diary {
    clock: Clock,
    keeps_trace: bool,
    pages: Shared<(Tally, Vec<String>)>,
}

impl Diary {
    pub(crate) fn count(&self, what: &'static str, times: u64) {
        *self.pages.lock().0.entry(what).or_default() += times;
    }

    pub(crate) fn note(&self, line: impl FnOnce() -> String) {
        if self.keeps_trace {
            let (ms, day_ms) = (self.clock.elapsed().as_millis(), DAY.as_millis());
            let line = format!("day {} {:>6} ms  {}", ms / day_ms, ms % day_ms, line());
            self.pages.lock().1.push(line);
        }
    }

    pub(crate) fn take(&self) -> (Tally, Vec<String>) {
        take(&mut self.pages.lock())
    }
}

/// There is one thread, but a store must be `Sync`.
pub(crate) struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
