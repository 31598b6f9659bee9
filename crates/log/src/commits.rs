//! Reading commits from storage.

use std::ops::RangeInclusive;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future, stream};

use crate::actions::{ActionParser, Actions, FileList};
use crate::checksum::{Checksum, Digest};
use crate::listing::{Listing, commit_path, compaction_path};
use crate::storage::{Fetched, Storage};
use crate::tasks::{TryStream, compute, map_parallel, spawn};
use crate::{Error, ErrorKind, Result, Version};

/// Small commits are parsed together, up to this much, to spare a hand-over to a thread for each.
const GROUP_BYTES: u64 = 1 << 20;
const GROUP_FILES: usize = 32;
/// The statistics in a longer span of commits are kept compressed.
const MOST_PLAIN_BYTES: u64 = 8 << 20;

/// A commit, or a compaction of several.
#[derive(Debug, Clone, Copy)]
struct Source {
    first: Version,
    last: Version,
    size: u64,
}

impl Source {
    fn path(&self) -> String {
        match self.first == self.last {
            true => commit_path(self.first),
            false => compaction_path(self.first, self.last),
        }
    }

    async fn fetch(self, storage: Storage) -> Result<(Self, Fetched)> {
        let fetched = storage.file(&self.path())?.fetch().await;
        Ok((self, fetched.map_err(|error| self.explain(error))?))
    }

    /// Gives the bytes that it parsed.
    fn parse(
        &self,
        file: Fetched,
        into: &mut ActionParser,
        known: Option<&Checksum>,
    ) -> Result<Bytes> {
        let parsed = file.read().and_then(|bytes| {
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
    storage: &Storage,
    version: Version,
    known: Option<Arc<Checksum>>,
) -> Result<Actions> {
    let source = Source { first: version, last: version, size: 0 };
    let (source, file) = source.fetch(storage.clone()).await?;
    compute(move || {
        let mut parser = ActionParser::default();
        let bytes = source.parse(file, &mut parser, known.as_deref())?;
        Ok(Actions { digest: Some(Digest::of(&bytes)), ..parser.finish() })
    })
    .await
}

/// What tells commit `version` from another that took its number, if the log still has it.
pub async fn commit_digest(storage: &Storage, version: Version) -> Result<Option<Digest>> {
    let bytes = storage.file(&commit_path(version))?.read_if_exists().await?;
    Ok(bytes.as_deref().map(Digest::of))
}

/// Whether commit `version` is no longer the one with the digest `known`, as when the table came
/// back from a backup and was written again. Without either digest, nothing says so.
pub async fn was_replaced(
    storage: &Storage,
    version: Version,
    known: Option<Digest>,
) -> Result<bool> {
    let Some(known) = known else { return Ok(false) };
    Ok(commit_digest(storage, version).await?.is_some_and(|found| found != known))
}

/// Reads each of `versions` on its own, several at a time, in the order given.
pub fn read_each_commit(
    storage: &Storage,
    versions: impl Iterator<Item = Version> + Send + 'static,
    known: Option<Arc<Checksum>>,
) -> TryStream<(Version, Actions)> {
    let (storage, concurrency) = (storage.clone(), storage.concurrency());
    let reads = stream::iter(versions).map(move |version| {
        let (storage, known) = (storage.clone(), known.clone());
        spawn(async move { Ok((version, read_commit(&storage, version, known).await?)) })
    });
    reads.buffered(concurrency).boxed()
}

/// Reads what `versions` did, oldest first, through log compaction files where they fit.
pub async fn read_span(
    storage: &Storage,
    listing: &Listing,
    versions: RangeInclusive<Version>,
    known: Option<Arc<Checksum>>,
) -> Result<Vec<Arc<Actions>>> {
    let threads = storage.context().threads;
    let groups_in_flight = storage.concurrency().div_ceil(GROUP_FILES).max(threads);
    let (storage, sources) = (storage.clone(), sources(listing, versions));
    let is_long = sources.iter().map(|source| source.size).sum::<u64>() > MOST_PLAIN_BYTES;
    let fetched = stream::iter(grouped(sources)).map(move |group| {
        let fetches: Vec<_> = group.into_iter().map(|file| file.fetch(storage.clone())).collect();
        future::try_join_all(fetches)
    });
    let parse = move |group| {
        let mut actions = parse_group(group, known.as_deref())?;
        if is_long {
            actions.files.iter_mut().for_each(FileList::pack);
        }
        Ok(Arc::new(actions))
    };
    // One more than the cores, so that none idles while the oldest group is still being parsed.
    map_parallel(fetched.buffered(groups_in_flight), threads + 1, parse).try_collect().await
}

fn parse_group(group: Vec<(Source, Fetched)>, known: Option<&Checksum>) -> Result<Actions> {
    let bytes = group.iter().map(|(source, _)| source.size).sum::<u64>().min(GROUP_BYTES);
    let mut parser = ActionParser::with_capacity(bytes as usize);
    for (source, file) in group {
        source.parse(file, &mut parser, known)?;
    }
    Ok(parser.finish())
}

fn sources(listing: &Listing, versions: RangeInclusive<Version>) -> Vec<Source> {
    let (mut first, end) = versions.into_inner();
    let mut sources = Vec::new();
    while first <= end {
        let longest = listing.compactions.range((first, first)..=(first, end)).next_back();
        let (last, size) = match longest {
            Some(((_, last), size)) if *last > first => (*last, *size),
            _ => (first, listing.commits.get(&first).map_or(0, |commit| commit.size)),
        };
        sources.push(Source { first, last, size });
        first = last + 1;
    }
    sources
}

fn grouped(sources: Vec<Source>) -> Vec<Vec<Source>> {
    let mut groups: Vec<Vec<Source>> = Vec::new();
    for source in sources {
        let bytes = |group: &[Source]| group.iter().map(|source| source.size).sum::<u64>();
        match groups.last_mut() {
            Some(open) if open.len() < GROUP_FILES && bytes(open) + source.size <= GROUP_BYTES => {
                open.push(source);
            }
            _ => groups.push(vec![source]),
        }
    }
    groups
}
