//! When each commit was made, and by what.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use prodelta_core::tasks::until_error;
use prodelta_core::{Error, Result, Version};
use prodelta_log::actions::CommitInfo;
use prodelta_log::commits::{read_commit, read_each_commit};
use prodelta_log::configuration::property;
use prodelta_log::segment::{LogSegment, commit_name};
use serde_json::Value;

use crate::Snapshot;

/// One commit in a table's history. Writers choose what to record, so most of it is optional.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The version that the commit made.
    pub version: Version,
    /// The time by which time travel finds it.
    pub time: DateTime<Utc>,
    /// What was done, such as `WRITE` or `DELETE`.
    pub operation: Option<String>,
    /// The operation's settings.
    pub parameters: BTreeMap<String, String>,
    /// What the operation counted.
    pub metrics: BTreeMap<String, String>,
    /// Who did it.
    pub user: Option<String>,
    /// The message that the writer attached.
    pub message: Option<String>,
    /// The software that wrote it.
    pub engine: Option<String>,
    /// The writer's own fields of `commitInfo`.
    pub metadata: BTreeMap<String, Value>,
}

/// Dates the commits of a log as Spark does: by their in-commit timestamps where those are on,
/// and else by file time, each at least a millisecond after the one before.
#[derive(Debug, Clone)]
pub struct Timeline {
    snapshot: Snapshot,
    segment: Arc<LogSegment>,
    file_times: Arc<BTreeMap<Version, i64>>,
    in_commit_since: Option<Version>,
}

impl Timeline {
    /// The commits from version `from`, or earlier, up to the snapshot's.
    pub async fn load(snapshot: &Snapshot, from: Version) -> Result<Self> {
        let segment = snapshot.segment_from(from).await?;
        let mut previous = i64::MIN;
        let file_times = segment.commits.range(..=snapshot.version()).map(|(version, file)| {
            previous = file.modified_ms.max(previous.saturating_add(1));
            (*version, previous)
        });
        Ok(Self {
            snapshot: snapshot.clone(),
            file_times: Arc::new(file_times.collect()),
            segment,
            in_commit_since: snapshot.config().in_commit_timestamps_since()?,
        })
    }

    /// The log that the commits were found in.
    pub fn segment(&self) -> &LogSegment {
        &self.segment
    }

    /// The time in milliseconds of commit `version`, whose `commitInfo` is `info`.
    pub fn time_of(&self, version: Version, info: Option<&CommitInfo>) -> Result<i64> {
        let time = match self.in_commit_since {
            Some(since) if version >= since => info
                .and_then(CommitInfo::in_commit_timestamp)
                .ok_or_else(|| Error::corrupt("the commit lacks its in-commit timestamp")),
            _ => (self.file_times.get(&version).copied())
                .ok_or_else(|| Error::not_found(format!("commit {version} is gone"))),
        };
        time.map_err(|error| error.with_file(commit_name(version)))
    }

    async fn read_time(&self, version: Version) -> Result<i64> {
        if self.in_commit_since.is_none_or(|since| version < since) {
            return self.time_of(version, None);
        }
        let commit = read_commit(self.snapshot.log(), version, self.snapshot.checksum()).await?;
        self.time_of(version, commit.commit_info.as_ref())
    }

    /// The last version committed at or before `time_ms`.
    pub async fn version_at(&self, time_ms: i64, too_late: TooLate) -> Result<Version> {
        let (latest, wanted) = (self.snapshot.version(), format_time(time_ms));
        let oldest = self.segment.oldest_readable().unwrap_or(latest);
        let oldest = oldest.max(self.segment.unbroken_since(latest)).min(latest);
        let last_time = self.read_time(latest).await?;
        if time_ms > last_time && too_late == TooLate::Refuse {
            let last = format_time(last_time);
            return Err(Error::not_found(format!("{wanted} is after the last commit"))
                .with_hint(format!("The latest version is {latest}, committed at {last}.")));
        }
        // Copying a table resets its file times, so the two kinds of time are never compared.
        let switch_ms = self.snapshot.config().integer(property::IN_COMMIT_TIMESTAMPS_TIME)?;
        let (mut low, mut high) = match (self.in_commit_since, switch_ms) {
            (Some(since), Some(switch_ms)) if since > oldest && time_ms < switch_ms => {
                (oldest, latest.min(since - 1))
            }
            (Some(since), _) => (oldest.max(since).min(latest), latest),
            (None, _) => (oldest, latest),
        };
        let first_time = self.read_time(low).await?;
        if time_ms < first_time {
            let first = format_time(first_time);
            return Err(Error::not_found(format!("{wanted} is before the table's history"))
                .with_hint(format!("The oldest version is {low}, committed at {first}.")));
        }
        while low < high {
            let middle = high - (high - low) / 2;
            match self.read_time(middle).await? <= time_ms {
                true => low = middle,
                false => high = middle - 1,
            }
        }
        Ok(low)
    }

    /// Describes commit `version`, whose `commitInfo` is `info`.
    pub fn entry(&self, version: Version, info: Option<&CommitInfo>) -> Result<HistoryEntry> {
        let text = |key| Some(info?.text(key)?.to_owned());
        let map = |key: &str| {
            let entries = info.and_then(|info| info.0[key].as_object()).into_iter().flatten();
            let as_text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
            entries.map(|(key, value)| (key.clone(), as_text(value))).collect()
        };
        let fields = info.and_then(|info| info.0.as_object()).into_iter().flatten();
        let custom = fields.filter(|(key, _)| !CommitInfo::is_standard_key(key));
        Ok(HistoryEntry {
            version,
            time: DateTime::from_timestamp_millis(self.time_of(version, info)?)
                .ok_or_else(|| Error::corrupt("the commit's time is out of range"))?,
            operation: text("operation"),
            parameters: map("operationParameters"),
            metrics: map("operationMetrics"),
            user: text("userName"),
            message: text("userMetadata"),
            engine: text("engineInfo"),
            metadata: custom.map(|(key, value)| (key.clone(), value.clone())).collect(),
        })
    }
}

impl Snapshot {
    /// The commits up to this version that the log still has, newest first.
    pub async fn history(&self) -> Result<BoxStream<'static, Result<HistoryEntry>>> {
        let timeline = Timeline::load(self, 0).await.map_err(self.with_context())?;
        let versions: Vec<_> = timeline.file_times.keys().rev().copied().collect();
        let entries =
            read_each_commit(self.log(), versions.into_iter(), self.checksum()).map(move |read| {
                read.and_then(|(at, commit)| timeline.entry(at, commit.commit_info.as_ref()))
            });
        Ok(until_error(entries.map_err(self.with_context())))
    }
}

/// Milliseconds since the Unix epoch as RFC 3339.
pub fn format_time(time_ms: i64) -> String {
    DateTime::from_timestamp_millis(time_ms).map_or_else(
        || format!("{time_ms} ms"),
        |time| time.to_rfc3339_opts(SecondsFormat::Millis, true),
    )
}

/// What to make of a time after the last commit, whose state could still change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TooLate {
    /// It is an error.
    Refuse,
    /// It stands for the latest state.
    TakeLatest,
}
