//! Finding a state in the log, with as few requests as it allows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_log::checksum::{Checksum, Digest};
use prodelta_log::commits::read_span;
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::segment::{LogSegment, checksum_path, commit_name};
use tokio::sync::OnceCell;

use super::cached::read_commits;
use super::segment_reader::{SegmentReader, usable_checkpoints};
use super::{Anchor, Inner, Snapshot};

/// How many commits may land while a checkpoint is written, for a held state to still notice it.
const LOOK_BACK: Version = 100;

impl Snapshot {
    /// The state at `version`, or the latest.
    pub async fn load(log: &DeltaLog, version: Option<Version>) -> Result<Self> {
        Self::load_if_exists(log, version).await?.ok_or_else(|| log.no_table().with_table(log))
    }

    /// Like [`Self::load`], but gives `None` if there is no table.
    #[tracing::instrument(name = "read_log", skip_all, fields(table = %log))]
    pub async fn load_if_exists(log: &DeltaLog, version: Option<Version>) -> Result<Option<Self>> {
        let loaded = async {
            let segment = Arc::new(log.segment_for(version).await?);
            let Some(latest) = segment.latest() else { return Ok(None) };
            Self::from_segment(log, segment, version.unwrap_or(latest)).await.map(Some)
        };
        loaded.await.map_err(|error: Error| error.with_table(log))
    }

    /// The state at `version`, using `segment` in place of a new one.
    #[doc(hidden)]
    pub async fn from_segment(
        log: &DeltaLog,
        segment: Arc<LogSegment>,
        version: Version,
    ) -> Result<Self> {
        Self::from_segment_knowing(log, segment, version, None).await
    }

    /// Like [`Self::from_segment`]. If `known` is the `.crc` file of `version`, none is read.
    async fn from_segment_knowing(
        log: &DeltaLog,
        segment: Arc<LogSegment>,
        version: Version,
        known: Option<Arc<Checksum>>,
    ) -> Result<Self> {
        if segment.latest().is_none_or(|latest| version > latest) {
            return Err(unreachable_version(log, version).await?);
        }
        let oldest = match usable_checkpoints(&segment, version).next() {
            Some(checkpoint) => checkpoint.version,
            None if segment.unbroken_since(version) == 0 => 0,
            None => return Err(unreachable_version(log, version).await?),
        };
        let checksum = match known.filter(|known| known.version == version) {
            None => newest_checksum(log, &segment, oldest..=version).await?,
            known => known,
        };
        let base_version = checksum.as_ref().map_or(version, |checksum| checksum.version);
        let base =
            Arc::new(SegmentReader::new(log, segment.clone(), base_version, checksum.clone()));
        let (mut protocol, mut metadata) = base.protocol_and_metadata().await?;
        let (after_base, id) = (base_version + 1..=version, Some(metadata.id.as_str()));
        let recent = read_commits(log, &segment, after_base, None, id).await?;
        for actions in &recent {
            protocol = actions.protocol.clone().unwrap_or(protocol);
            metadata = actions.metadata.clone().unwrap_or(metadata);
        }
        log.check_access(&protocol)?;
        let config =
            TableConfiguration::new(protocol, metadata).map_err(|e| e.with_version(version))?;
        Ok(Self(Arc::new(Inner {
            version,
            config: Arc::new(config),
            base,
            recent,
            checksum,
            anchor: Anchor::Listed(segment.commits.get(&version).copied()),
            reconciled: OnceCell::new(),
        })))
    }

    /// The latest state, or `None` if the table is gone. Only newer commits are read.
    #[tracing::instrument(
        name = "read_log",
        skip_all,
        fields(table = %self.storage(), since = self.version())
    )]
    pub async fn refreshed(&self) -> Result<Option<Self>> {
        let log = self.log();
        match self.catch_up().await.map_err(|error| error.with_table(log))? {
            Some(latest) => Ok(Some(latest)),
            None => Self::load_if_exists(log, None).await,
        }
    }

    /// Fails if the listing shows that a commit on top of this state could not be read, or would
    /// hide a lost one. A blind append reads no commit, and would not notice otherwise.
    #[doc(hidden)]
    pub async fn check_continuable(&self) -> Result<()> {
        let (segment, next) = (&self.0.base.segment, self.version() + 1);
        let replayed = self.checkpoint_version().map_or(0, |checkpoint| checkpoint + 1)..;
        if let Some(checksum) = &self.0.checksum {
            for (&version, file) in segment.commits.range(replayed) {
                let checked = checksum.check_commit_size(version, file.size);
                checked.map_err(|error| error.with_file(commit_name(version)))?;
            }
        }
        // The `.crc` file is written second, so it is looked for first.

        if segment.checksums.contains(&next)
            && self.storage().file(&checksum_path(next))?.head().await?.is_some()
            && self.log().commit_file_info(next).await?.is_none()
        {
            return Err(Error::corrupt(
                "the newest commit is missing, though its .crc file is there",
            )
            .with_file(commit_name(next))
            .with_hint(
                "Restore it from a backup. If it was deleted on purpose, delete its .crc file too.",
            ));
        }
        Ok(())
    }

    /// `None` if the log no longer continues this state: it was cleaned up, or made anew.
    async fn catch_up(&self) -> Result<Option<Self>> {
        let (log, held) = (self.log(), self.version());
        let written = async {
            let Anchor::Written(_) = self.0.anchor else { return Ok(None) };
            log.commit_bytes(held).await
        };
        // A checkpoint of an earlier version may have been finished since. Clean-up then deletes
        // what came before it, and with that the files that this state reads.
        let unchecked = self.checkpoint_version().map_or(0, |checkpoint| checkpoint + 1);
        let from = unchecked.clamp(held.saturating_sub(LOOK_BACK), held);
        let (segment, written) = futures::try_join!(log.segment(from), written)?;
        let same_log = match self.0.anchor {
            Anchor::Listed(file) => file.is_some() && segment.commits.get(&held) == file.as_ref(),
            Anchor::Written(digest) => written.is_some_and(|bytes| Digest::of(&bytes) == digest),
        };
        let unbroken = |latest: &Version| same_log && segment.unbroken_since(*latest) <= held;
        let Some(latest) = segment.latest().filter(unbroken) else { return Ok(None) };
        // Starting from a newer checkpoint lets go of the commits held so far.
        if segment.checkpoints.last().map(|newest| newest.version) > self.checkpoint_version() {
            return Self::from_segment_knowing(log, Arc::new(segment), latest, self.checksum())
                .await
                .map(Some);
        }
        let unseen = self.0.checksum.as_ref().map_or(held + 1, |known| known.version + 1);
        let checksum = newest_checksum(log, &segment, unseen..=latest).await?;
        let mut state = self.clone();
        if latest > held {
            let newer = read_span(log, &segment, held + 1..=latest, checksum.clone()).await?;
            let anchor = Anchor::Listed(segment.commits.get(&latest).copied());
            state = self.advanced(latest, newer, anchor).map_err(|e| e.with_version(latest))?;
        }
        Ok(Some(checksum.map_or(state.clone(), |checksum| state.with_checksum(checksum))))
    }
}

/// The newest `.crc` file among `versions`. If it is damaged, the one before is tried.
async fn newest_checksum(
    log: &DeltaLog,
    segment: &LogSegment,
    versions: RangeInclusive<Version>,
) -> Result<Option<Arc<Checksum>>> {
    const MAX_TRIED: usize = 2;
    let listed = segment.checksums.iter().rev().filter(|version| versions.contains(version));
    for version in listed.take(MAX_TRIED).copied().collect::<Vec<_>>() {
        match log.checksum(version).await {
            Ok(Some(checksum)) => return Ok(Some(Arc::new(checksum))),
            Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

/// Why `version` cannot be rebuilt, and which versions can.
async fn unreachable_version(log: &DeltaLog, version: Version) -> Result<Error> {
    let segment = log.segment(0).await?;
    let latest = segment.latest().unwrap_or(0);
    let readable = match segment.oldest_readable() {
        Some(oldest) if oldest == latest => format!("Only version {latest} can be read."),
        Some(oldest) => format!("Versions {oldest} to {latest} can be read."),
        None => "Restore it from a backup, or read an earlier version.".to_owned(),
    };
    if version > latest {
        return Ok(
            Error::not_found(format!("version {version} does not exist")).with_hint(readable)
        );
    }
    let missing = segment.unbroken_since(version).saturating_sub(1);
    let has_older = segment.commits.range(..missing).next().is_some()
        || segment.checkpoints.first().is_some_and(|oldest| oldest.version < missing);
    let is_cleaned_up = segment.oldest_readable().is_some()
        && (!has_older || has_expired(log, &segment, missing).await?);
    let error = match is_cleaned_up {
        true => Error::not_found(format!("version {version} is no longer in the log")),
        false => Error::corrupt(format!("the log has a gap: commit {missing} is missing"))
            .with_file(commit_name(missing)),
    };
    Ok(error.with_hint(readable))
}

/// Whether a clean-up may delete `commit`. One that is interrupted leaves gaps, as a store
/// deletes many files at once.
pub async fn has_expired(log: &DeltaLog, segment: &LogSegment, commit: Version) -> Result<bool> {
    let Some(latest) = segment.latest().filter(|_| segment.oldest_readable().is_some()) else {
        return Ok(false);
    };
    let latest = Box::pin(Snapshot::from_segment(log, Arc::new(segment.clone()), latest)).await;
    match latest.and_then(|state| state.config().log_cutoff_ms(log.storage().context().now_ms())) {
        Ok(cutoff_ms) => {
            Ok(segment.checkpoint_as_of(cutoff_ms).is_some_and(|kept| commit < kept.version))
        }
        Err(error) if error.is_from_storage() => Err(error),
        Err(_) => Ok(false),
    }
}
