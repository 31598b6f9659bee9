//! Finding a state in the log, with as few requests as it allows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use prodelta_log::checksum::{Checksum, Digest};
use prodelta_log::commits::read_span;
use prodelta_log::definition::Definition;
use prodelta_log::listing::{Listing, checksum_path, commit_path};
use prodelta_log::storage::Storage;
use prodelta_log::{Error, Result, Version};
use tokio::sync::OnceCell;

use super::base::{Base, usable_checkpoints};
use super::cached::read_commits;
use super::{Anchor, Snapshot, State};
use crate::{HeldTable, Ref};

/// How many commits may land while a checkpoint is written, for a held state to still notice it.
const LOOK_BACK: Version = 100;

#[doc(hidden)]
impl Snapshot {
    /// The state at `version`, or the latest.
    pub async fn load(storage: &Storage, version: Option<Version>) -> Result<Self> {
        let missing = || {
            Error::not_found("there is no Delta table here: `_delta_log` has no commit")
                .with_hint("Check the path. Writing rows to it creates a table.")
                .with_table(storage)
        };
        Self::load_if_exists(storage, version).await?.ok_or_else(missing)
    }

    #[tracing::instrument(name = "read_log", skip_all, fields(table = %storage))]
    pub async fn load_if_exists(
        storage: &Storage,
        version: Option<Version>,
    ) -> Result<Option<Self>> {
        let loaded = async {
            let listing = Arc::new(Listing::load_for(storage, version).await?);
            let Some(latest) = listing.latest() else { return Ok(None) };
            Self::from_listing(storage, listing, version.unwrap_or(latest)).await.map(Some)
        };
        loaded.await.map_err(|error: Error| error.with_table(storage))
    }

    /// The state that `reference` names.
    pub async fn at(storage: &Storage, reference: &Ref) -> Result<Self> {
        HeldTable::new(storage.clone()).at(reference).await
    }

    /// The state at `version`, using `listing` in place of a new one.
    pub async fn from_listing(
        storage: &Storage,
        listing: Arc<Listing>,
        version: Version,
    ) -> Result<Self> {
        if listing.latest().is_none_or(|latest| version > latest) {
            return Err(unreachable_version(storage, version).await?);
        }
        let oldest = match usable_checkpoints(&listing, version).next() {
            Some(checkpoint) => checkpoint.version,
            None if listing.unbroken_since(version) == 0 => 0,
            None => return Err(unreachable_version(storage, version).await?),
        };
        let checksum = newest_checksum(storage, &listing, oldest..=version).await?;
        let base_version = checksum.as_ref().map_or(version, |checksum| checksum.version);
        let base = Arc::new(Base::new(storage, listing.clone(), base_version, checksum.clone()));
        let (mut protocol, mut metadata) = base.protocol_and_metadata().await?;
        let (after_base, id) = (base_version + 1..=version, Some(metadata.id.as_str()));
        let recent = read_commits(storage, &listing, after_base, None, id).await?;
        for actions in &recent {
            protocol = actions.protocol.clone().unwrap_or(protocol);
            metadata = actions.metadata.clone().unwrap_or(metadata);
        }
        let definition =
            Definition::new(protocol, metadata).map_err(|e| e.with_version(version))?;
        Ok(Self(Arc::new(State {
            version,
            definition: Arc::new(definition),
            base,
            recent,
            checksum,
            anchor: Anchor::Listed(listing.commits.get(&version).copied()),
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
        let storage = self.storage();
        match self.catch_up().await.map_err(|error| error.with_table(storage))? {
            Some(latest) => Ok(Some(latest)),
            None => Self::load_if_exists(storage, None).await,
        }
    }

    /// Fails if the listing shows that a commit on top of this state could not be read, or would
    /// hide a lost one. A blind append reads no commit, and would not notice otherwise.
    pub async fn check_continuable(&self) -> Result<()> {
        let (listing, next) = (&self.0.base.listing, self.version() + 1);
        let replayed = self.checkpoint_version().map_or(0, |checkpoint| checkpoint + 1)..;
        if let Some(checksum) = &self.0.checksum {
            for (&version, file) in listing.commits.range(replayed) {
                let checked = checksum.check_commit_size(version, file.size);
                checked.map_err(|error| error.with_file(commit_path(version)))?;
            }
        }
        // The companion is written second, so it is looked for first.
        let exists = async |path: String| {
            self.storage().file(&path)?.head().await.map(|file| file.is_some())
        };
        if listing.checksums.contains(&next)
            && exists(checksum_path(next)).await?
            && !exists(commit_path(next)).await?
        {
            return Err(Error::corrupt(
                "the newest commit is missing, though its .crc file is there",
            )
            .with_file(commit_path(next))
            .with_hint(
                "Restore it from a backup. If it was deleted on purpose, delete its .crc file too.",
            ));
        }
        Ok(())
    }

    /// Whether a clean-up may delete `commit`. One that is interrupted leaves gaps, as a store
    /// deletes many files at once.
    pub(crate) async fn has_expired(
        storage: &Storage,
        listing: &Listing,
        commit: Version,
    ) -> Result<bool> {
        let Some(latest) = listing.latest().filter(|_| listing.oldest_readable().is_some()) else {
            return Ok(false);
        };
        let latest = Box::pin(Self::from_listing(storage, Arc::new(listing.clone()), latest)).await;
        match latest.and_then(|state| state.definition().log_cutoff_ms(storage.context().now_ms()))
        {
            Ok(cutoff_ms) => {
                Ok(listing.checkpoint_as_of(cutoff_ms).is_some_and(|kept| commit < kept.version))
            }
            Err(error) if error.is_from_storage() => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// `None` if the log no longer continues this state: it was cleaned up, or made anew.
    async fn catch_up(&self) -> Result<Option<Self>> {
        let (storage, held) = (self.storage(), self.version());
        let written = async {
            let Anchor::Written(_) = self.0.anchor else { return Ok(None) };
            storage.file(&commit_path(held))?.read_if_exists().await
        };
        // A checkpoint of an earlier version may have been finished since. Clean-up then deletes
        // what came before it, and with that the files that this state reads.
        let unchecked = self.checkpoint_version().map_or(0, |checkpoint| checkpoint + 1);
        let from = unchecked.clamp(held.saturating_sub(LOOK_BACK), held);
        let (listing, written) = futures::try_join!(Listing::load(storage, from), written)?;
        let same_log = match self.0.anchor {
            Anchor::Listed(file) => file.is_some() && listing.commits.get(&held) == file.as_ref(),
            Anchor::Written(digest) => written.is_some_and(|bytes| Digest::of(&bytes) == digest),
        };
        let unbroken = |latest: &Version| same_log && listing.unbroken_since(*latest) <= held;
        let Some(latest) = listing.latest().filter(unbroken) else { return Ok(None) };
        // Starting from a newer checkpoint lets go of the commits held so far.
        if listing.checkpoints.last().map(|newest| newest.version) > self.checkpoint_version() {
            return Self::from_listing(storage, Arc::new(listing), latest).await.map(Some);
        }
        let unseen = self.0.checksum.as_ref().map_or(held + 1, |known| known.version + 1);
        let checksum = newest_checksum(storage, &listing, unseen..=latest).await?;
        let mut state = self.clone();
        if latest > held {
            let newer = read_span(storage, &listing, held + 1..=latest, checksum.clone()).await?;
            let anchor = Anchor::Listed(listing.commits.get(&latest).copied());
            state = self.advanced(latest, newer, anchor).map_err(|e| e.with_version(latest))?;
        }
        Ok(Some(checksum.map_or(state.clone(), |checksum| state.with_checksum(checksum))))
    }
}

/// The newest companion among `versions`. A damaged one is passed over for the one before it.
async fn newest_checksum(
    storage: &Storage,
    listing: &Listing,
    versions: RangeInclusive<Version>,
) -> Result<Option<Arc<Checksum>>> {
    const MOST_TRIED: usize = 2;
    let listed = listing.checksums.iter().rev().filter(|version| versions.contains(version));
    for version in listed.take(MOST_TRIED).copied().collect::<Vec<_>>() {
        let bytes = storage.file(&checksum_path(version))?.read_if_exists().await?;
        if let Some(Ok(Some(checksum))) = bytes.map(|bytes| Checksum::parse(version, &bytes)) {
            return Ok(Some(Arc::new(checksum)));
        }
    }
    Ok(None)
}

/// Why `version` cannot be rebuilt, and which versions can.
async fn unreachable_version(storage: &Storage, version: Version) -> Result<Error> {
    let listing = Listing::load(storage, 0).await?;
    let latest = listing.latest().unwrap_or(0);
    let readable = match listing.oldest_readable() {
        Some(oldest) if oldest == latest => format!("Only version {latest} can be read."),
        Some(oldest) => format!("Versions {oldest} to {latest} can be read."),
        None => "Restore it from a backup, or read an earlier version.".to_owned(),
    };
    if version > latest {
        return Ok(
            Error::not_found(format!("version {version} does not exist")).with_hint(readable)
        );
    }
    let missing = listing.unbroken_since(version).saturating_sub(1);
    let has_older = listing.commits.range(..missing).next().is_some()
        || listing.checkpoints.first().is_some_and(|oldest| oldest.version < missing);
    let is_cleaned_up = listing.oldest_readable().is_some()
        && (!has_older || Snapshot::has_expired(storage, &listing, missing).await?);
    let error = match is_cleaned_up {
        true => Error::not_found(format!("version {version} is no longer in the log")),
        false => Error::corrupt(format!("the log has a gap: commit {missing} is missing"))
            .with_file(commit_path(missing)),
    };
    Ok(error.with_hint(readable))
}
