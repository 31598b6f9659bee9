//! Reading commits from storage.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};
use prodelta_core::storage::{Fetched, Storage};
use prodelta_core::tasks::{TryStream, compute, spawn};
use prodelta_core::{Error, ErrorKind, Result, Version};

use crate::DeltaLog;
use crate::actions::{ActionParser, Actions, FileList};
use crate::checksum::{Checksum, Digest};
use crate::segment::{CommitSource, LogSegment, commit_path, compaction_path};

/// Small commits are parsed together, up to this much, to spare a hand-over to a thread for each.
const GROUP_BYTES: u64 = 1 << 20;
const GROUP_FILES: usize = 32;
/// The commits that are downloaded ahead of the parser.
const MAX_FETCHED_BYTES: u64 = 12 << 20;
const MIN_GROUPS_IN_FLIGHT: u64 = 4;
/// The statistics in a longer span of commits are kept compressed.
const MAX_PLAIN_BYTES: u64 = 8 << 20;

/// A commit, or a compaction of several.
#[derive(Debug, Clone, Copy)]
struct CommitSpan {
    first: Version,
    last: Version,
    size: u64,
}

/// The lines of a [`CommitSpan`], which a blocking thread can read without waiting for the network.
enum Content {
    File(Fetched),
    Inline(Bytes),
}

impl CommitSpan {
    fn path(&self) -> String {
        match self.first == self.last {
            true => commit_path(self.first),
            false => compaction_path(self.first, self.last),
        }
    }

    /// `source` is where the store has the commit, or `None` if it has none.
    async fn fetch(
        self,
        storage: Storage,
        source: Option<CommitSource>,
    ) -> Result<(Self, Content)> {
        let fetched = match source {
            Some(CommitSource::Inline(bytes)) => return Ok((self, Content::Inline(bytes))),
            Some(CommitSource::Published) => storage.file(&self.path())?.fetch().await,
            Some(CommitSource::Staged(file)) => file.fetch().await,
            None => Err(Error::not_found("the log store does not have it")),
        };
        Ok((self, Content::File(fetched.map_err(|error| self.explain(error))?)))
    }

    /// Gives the bytes that it parsed.
    fn parse(
        &self,
        content: Content,
        into: &mut ActionParser,
        known: Option<&Checksum>,
    ) -> Result<Bytes> {
        let bytes = match content {
            Content::File(file) => file.read(),
            Content::Inline(bytes) => Ok(bytes),
        };
        let parsed = bytes.and_then(|bytes| {
            if let Some(checksum) = known.filter(|_| self.first == self.last) {
                checksum.check_commit(self.first, &bytes)?;
            }
            if bytes.trim_ascii().is_empty() {
                return Err(Error::corrupt("the log file is cut short: it is empty"));
            }
            into.push(&bytes).map(|()| bytes)
        });
        parsed.map_err(|error| self.explain(error))
    }

    fn explain(&self, error: Error) -> Error {
        let error = match (error.kind(), self.first.checked_sub(1)) {
            (ErrorKind::NotFound, _) => Error::not_found(format!("commit {} is gone", self.first)),
            (ErrorKind::Corrupt, _) if self.first != self.last => {
                error.with_hint("Delete it: it only repeats the commits that it is named after.")
            }
            (ErrorKind::Corrupt, Some(before)) => {
                error.with_hint(format!("Restore it from a backup, or read version {before}."))
            }
            _ => error,
        };
        error.with_file(self.path())
    }
}

/// Reads one commit, checking it against `known` if that covers it.
pub async fn read_commit(
    log: &DeltaLog,
    version: Version,
    known: Option<Arc<Checksum>>,
) -> Result<Actions> {
    let source = CommitSpan { first: version, last: version, size: 0 };
    let (source, file) = source.fetch(log.storage().clone(), log.find(version).await?).await?;
    compute(move || {
        let mut parser = ActionParser::default();
        let bytes = source.parse(file, &mut parser, known.as_deref())?;
        Ok(Actions { digest: Some(Digest::of(&bytes)), ..parser.finish() })
    })
    .await
}

/// What tells commit `version` from another that took its number, if the log still has it.
pub async fn commit_digest(log: &DeltaLog, version: Version) -> Result<Option<Digest>> {
    Ok(log.commit_bytes(version).await?.as_deref().map(Digest::of))
}

/// Whether commit `version` is no longer the one with the digest `known`, as when the table came
/// back from a backup and was written again. Without either digest, nothing says so.
pub async fn was_replaced(log: &DeltaLog, version: Version, known: Option<Digest>) -> Result<bool> {
    let Some(known) = known else { return Ok(false) };
    Ok(commit_digest(log, version).await?.is_some_and(|found| found != known))
}

/// Reads each of `versions` on its own, several at a time, in the order given.
pub fn read_each_commit(
    log: &DeltaLog,
    versions: impl Iterator<Item = Version> + Send + 'static,
    known: Option<Arc<Checksum>>,
) -> TryStream<(Version, Actions)> {
    let (log, concurrency) = (log.clone(), log.storage().concurrency());
    let reads = stream::iter(versions).map(move |version| {
        let (log, known) = (log.clone(), known.clone());
        spawn(async move { Ok((version, read_commit(&log, version, known).await?)) })
    });
    reads.buffered(concurrency).boxed()
}

/// Reads what `versions` did, oldest first, through log compaction files where they fit.
pub async fn read_span(
    log: &DeltaLog,
    segment: &LogSegment,
    versions: RangeInclusive<Version>,
    known: Option<Arc<Checksum>>,
) -> Result<Vec<Arc<Actions>>> {
    let (storage, runtime) = (log.storage().clone(), log.storage().runtime());
    let sources = sources(segment, versions);
    // A group waits for its slowest file, so it takes spare groups to keep all requests busy.
    let group_bytes = sources.iter().map(|source| source.size).fold(GROUP_BYTES, u64::max);
    let groups_in_flight = (MAX_FETCHED_BYTES / group_bytes).max(MIN_GROUPS_IN_FLIGHT) as usize;
    let is_long = sources.iter().map(|source| source.size).sum::<u64>() > MAX_PLAIN_BYTES;
    let located = |span: CommitSpan| {
        let source = segment.source(span.first).filter(|_| span.first == span.last);
        (span, source.unwrap_or(CommitSource::Published))
    };
    let groups = Vec::from_iter(
        grouped(sources).into_iter().map(|group| Vec::from_iter(group.into_iter().map(located))),
    );
    let fetched = stream::iter(groups).map(move |group| {
        let fetches =
            group.into_iter().map(|(span, source)| span.fetch(storage.clone(), Some(source)));
        future::try_join_all(Vec::from_iter(fetches))
    });
    let parse = move |group| {
        let mut actions = parse_group(group, known.as_deref())?;
        if is_long {
            actions.files.iter_mut().for_each(FileList::pack);
        }
        Ok(Arc::new(actions))
    };
    runtime.map(fetched.buffered(groups_in_flight), parse).try_collect().await
}

fn parse_group(group: Vec<(CommitSpan, Content)>, known: Option<&Checksum>) -> Result<Actions> {
    let bytes = group.iter().map(|(source, _)| source.size).sum::<u64>().min(GROUP_BYTES);
    let mut parser = ActionParser::with_capacity(bytes as usize);
    for (source, file) in group {
        source.parse(file, &mut parser, known)?;
    }
    Ok(parser.finish())
}

fn sources(segment: &LogSegment, versions: RangeInclusive<Version>) -> Vec<CommitSpan> {
    let (mut first, end) = versions.into_inner();
    let mut sources = Vec::new();
    while first <= end {
        let longest = segment.compactions.range((first, first)..=(first, end)).next_back();
        let (last, size) = match longest {
            Some(((_, last), size)) if *last > first => (*last, *size),
            _ => (first, segment.commits.get(&first).map_or(0, |commit| commit.size)),
        };
        sources.push(CommitSpan { first, last, size });
        first = last + 1;
    }
    sources
}

fn grouped(sources: Vec<CommitSpan>) -> Vec<Vec<CommitSpan>> {
    let mut groups: Vec<Vec<CommitSpan>> = Vec::new();
    for source in sources {
        let bytes = |group: &[CommitSpan]| group.iter().map(|source| source.size).sum::<u64>();
        match groups.last_mut() {
            Some(open) if open.len() < GROUP_FILES && bytes(open) + source.size <= GROUP_BYTES => {
                open.push(source);
            }
            _ => groups.push(vec![source]),
        }
    }
    groups
}
