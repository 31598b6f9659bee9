//! The `.crc` file of a commit: a summary of the table's state. See `spec/crc.md`.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use arrow::buffer::BooleanBuffer;
use prodelta_core::{Error, ErrorKind, Result, Schema, Version};
use serde::{Deserialize, Serialize};

use crate::actions::{AppTransaction, DomainMetadata, FileList, Metadata, Protocol};
use crate::segment::checksum_path;

const FORMAT_VERSION: u32 = 1;
const MAX_DIGESTS: usize = 100;
/// Ends the part of a `.crc` file that its own CRC-32 covers.
const SEAL: &str = r#","crc32":"#;

/// The length and CRC-32 of a commit file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest(u64, u32);

impl Digest {
    /// The digest of a commit's `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.len() as u64, crc32fast::hash(bytes))
    }
}

/// Sums over a table's live files.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Totals {
    /// The live files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The files that have a deletion vector.
    pub deletion_vectors: u64,
    /// The rows that those mask.
    pub deleted_rows: u64,
}

impl Totals {
    /// Counts one file, with the rows that its deletion vector masks if it has one.
    pub fn add(&mut self, size: u64, deleted: Option<u64>) {
        *self += Self {
            files: 1,
            bytes: size,
            deletion_vectors: deleted.is_some().into(),
            deleted_rows: deleted.unwrap_or(0),
        };
    }

    /// The sums over `rows` of `list`.
    pub fn of(list: &FileList, rows: &BooleanBuffer) -> Self {
        let mut totals = Self::default();
        rows.set_indices().for_each(|row| totals.add(list.size(row), list.num_deleted(row)));
        totals
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.deletion_vectors += other.deletion_vectors;
        self.deleted_rows = self.deleted_rows.saturating_add(other.deleted_rows);
    }
}

/// A table's state at one version, without its files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checksum {
    /// The version that it describes. The file has it only in its name.
    #[serde(skip)]
    pub version: Version,
    /// The `txnId` in that version's `commitInfo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn_id: Option<String>,
    /// The size of the live files.
    pub table_size_bytes: u64,
    /// The live files.
    pub num_files: u64,
    /// The rows that deletion vectors mask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_deleted_records_opt: Option<u64>,
    /// The live files that have a deletion vector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub num_deletion_vectors_opt: Option<u64>,
    /// Always 1.
    pub num_metadata: u64,
    /// Always 1.
    pub num_protocol: u64,
    /// That version's in-commit timestamp.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_commit_timestamp_opt: Option<i64>,
    /// All of them, or `None` for unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_transactions: Option<Vec<AppTransaction>>,
    /// All live ones, or `None` for unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_metadata: Option<Vec<DomainMetadata>>,
    /// The table's schema and properties.
    pub metadata: Metadata,
    /// What clients must support.
    pub protocol: Protocol,
    /// Of recent commits, by version. Empty if another engine wrote the `.crc` file.
    #[serde(skip)]
    pub digests: BTreeMap<Version, Digest>,
}

#[derive(Serialize, Deserialize)]
struct Extension {
    version: u32,
    #[serde(default)]
    commits: serde_json::Value,
}

/// What decides how a `.crc` file is read.
#[derive(Deserialize)]
struct Outline {
    prodelta: Option<Extension>,
    metadata: Option<serde::de::IgnoredAny>,
    protocol: Option<serde::de::IgnoredAny>,
}

impl Checksum {
    /// Parses the `.crc` file of `version`. An early engine's lacks the metadata, and gives `None`.
    pub fn parse(version: Version, bytes: &[u8]) -> Result<Option<Self>> {
        let damaged = |why: &dyn std::fmt::Display| {
            Error::corrupt(format!("the checksum file is damaged: {why}"))
                .with_file(checksum_path(version))
                .with_hint("Delete it: the table does not need it.")
        };
        let outline: Outline = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        let sealed = memchr::memmem::rfind(bytes, SEAL.as_bytes()).map(|at| bytes.split_at(at));
        let intact = sealed.map(|(body, rest)| rest.trim_ascii_end() == seal(body).as_bytes());
        // With its seal, a `.crc` file is ours even if the damage is in the name of our field.
        if intact == Some(false) || (intact.is_none() && outline.prodelta.is_some()) {
            return Err(damaged(&"its own CRC-32 does not match"));
        }
        if outline.metadata.is_none() || outline.protocol.is_none() {
            return Ok(None);
        }
        let mut checksum: Self = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        checksum.version = version;
        if let Some(ours) = outline.prodelta.filter(|ours| ours.version == FORMAT_VERSION) {
            checksum.digests = serde_json::from_value(ours.commits).map_err(|e| damaged(&e))?;
            if checksum.digests.last_key_value().map(|(last, _)| *last) != Some(version) {
                return Err(damaged(&"it belongs to another version"));
            }
        }
        Ok(Some(checksum))
    }

    /// One line of JSON, as Spark parses only the first.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let internal = |error: serde_json::Error| Error::wrap(ErrorKind::Internal, error);
        let mut bytes = serde_json::to_vec(self).map_err(internal)?;
        let commits = serde_json::to_value(&self.digests).map_err(internal)?;
        bytes.pop();
        bytes.extend(br#","prodelta":"#);
        serde_json::to_writer(&mut bytes, &Extension { version: FORMAT_VERSION, commits })
            .map_err(internal)?;
        bytes.pop();
        bytes.extend(seal(&bytes).as_bytes());
        bytes.push(b'\n');
        Ok(bytes)
    }

    /// The digests for the `.crc` file of a new commit, given the last `.crc` file known.
    pub fn next_digests(
        last: Option<&Self>,
        version: Version,
        commit: &[u8],
    ) -> BTreeMap<Version, Digest> {
        let earlier = last.iter().flat_map(|last| last.digests.iter().rev());
        let earlier = earlier.take(MAX_DIGESTS - 1).map(|(version, digest)| (*version, *digest));
        earlier.chain([(version, Digest::of(commit))]).collect()
    }

    /// Fails if this `.crc` file knows commit `version` to have had other bytes.
    pub fn check_commit(&self, version: Version, bytes: &[u8]) -> Result<()> {
        self.check_digest(version, |known| *known == Digest::of(bytes))
    }

    /// Like [`Self::check_commit`], by the length alone.
    pub fn check_commit_size(&self, version: Version, size: u64) -> Result<()> {
        self.check_digest(version, |known| known.0 == size)
    }

    fn check_digest(&self, version: Version, fits: impl Fn(&Digest) -> bool) -> Result<()> {
        if self.digests.get(&version).is_none_or(fits) {
            return Ok(());
        }
        Err(Error::corrupt("the commit has changed since it was written").with_hint(format!(
            "Restore it from a backup. If it was edited on purpose, delete the .crc files in \
             _delta_log from version {version} on."
        )))
    }

    /// Fails if replay gave other totals.
    pub fn check_totals(&self, replayed: Totals) -> Result<()> {
        let pairs = [
            ("files", Some(self.num_files), replayed.files),
            ("bytes", Some(self.table_size_bytes), replayed.bytes),
            ("deletion vectors", self.num_deletion_vectors_opt, replayed.deletion_vectors),
            ("deleted rows", self.num_deleted_records_opt, replayed.deleted_rows),
        ];
        match pairs.into_iter().find(|(_, noted, found)| noted.is_some_and(|n| n != *found)) {
            Some((what, Some(noted), found)) => {
                Err(self.mismatch(&format!("{noted} {what}, but the log has {found}")))
            }
            _ => Ok(()),
        }
    }

    /// Fails if the log has another protocol or other metadata.
    pub fn check_configuration(
        &self,
        protocol: Option<&Protocol>,
        metadata: Option<&Metadata>,
    ) -> Result<()> {
        let ours = &self.metadata;
        let schema = |metadata: &Metadata| Schema::from_json_string(&metadata.schema_string).ok();
        let same = |theirs: &Metadata| {
            (&theirs.id, &theirs.partition_columns, &*theirs.configuration)
                == (&ours.id, &ours.partition_columns, &*ours.configuration)
                && (theirs.schema_string == ours.schema_string || schema(theirs) == schema(ours))
        };
        if let Some(logged) = protocol.filter(|logged| !logged.is_equivalent(&self.protocol)) {
            logged.check_readable()?;
            return Err(self.mismatch("another protocol than the log"));
        }
        match metadata {
            Some(logged) if !same(logged) => Err(self.mismatch("other metadata than the log")),
            _ => Ok(()),
        }
    }

    fn mismatch(&self, what: &str) -> Error {
        Error::corrupt(format!("the checksum file records {what}"))
            .with_file(checksum_path(self.version))
            .with_hint(
                "A commit or checkpoint was cut or edited: restore it from a backup. If the log is \
                 right, delete the checksum file.",
            )
    }
}

fn seal(body: &[u8]) -> String {
    format!("{SEAL}{}}}}}", crc32fast::hash(body))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOREIGN: &str = r#"{"tableSizeBytes":5,"numFiles":1,"numMetadata":1,"numProtocol":1,"histogramOpt":{},"setTransactions":[],"metadata":{"id":"x"},"protocol":{"minReaderVersion":1,"minWriterVersion":2}}"#;

    fn ours(version: Version, last: Option<&Checksum>) -> Checksum {
        let foreign = Checksum::parse(version, FOREIGN.as_bytes()).unwrap().unwrap();
        Checksum { digests: Checksum::next_digests(last, version, b"commit"), ..foreign }
    }

    #[test]
    fn an_empty_list_is_known_and_an_absent_one_is_not() {
        let checksum = Checksum::parse(0, FOREIGN.as_bytes()).unwrap().unwrap();
        assert_eq!((checksum.set_transactions, checksum.domain_metadata), (Some(vec![]), None));
        assert_eq!(Checksum::parse(0, br#"{"numFiles":1}"#).unwrap(), None);
    }

    #[test]
    fn the_file_is_one_line_in_which_every_flipped_bit_is_noticed() {
        let checksum = ours(7, None);
        let bytes = checksum.to_bytes().unwrap();
        assert_eq!(bytes.iter().position(|byte| *byte == b'\n'), Some(bytes.len() - 1));
        assert_eq!(Checksum::parse(7, &bytes).unwrap().unwrap(), checksum);
        assert!(Checksum::parse(8, &bytes).is_err());
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(Checksum::parse(7, &flipped).is_err(), "bit {bit}");
        }
    }

    #[test]
    fn the_last_hundred_commits_are_covered() {
        let last = (1..=150).fold(ours(0, None), |last, version| ours(version, Some(&last)));
        assert!(last.check_commit(51, b"commit").is_ok());
        assert!(last.check_commit(51, b"commix").is_err());
        assert!(last.check_commit(50, b"commix").is_ok());
    }
}
