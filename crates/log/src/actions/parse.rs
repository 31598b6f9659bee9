//! From lines of JSON to actions. Unknown actions and fields are passed over.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use prodelta_core::{Error, ErrorKind, Result};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::list_builder::FileListBuilder;
use super::{
    AppTransaction, CommitInfo, DataFile, DomainMetadata, FileKind, FileList, Metadata, Protocol,
    Sidecar, common_line,
};
use crate::checksum::Digest;
use crate::deletion_vector::DeletionVector;

const FILES_PER_LIST: usize = 8192;
/// Parsed, a line can take many times its size.
const MAX_LINE_BYTES: usize = 64 << 20;

/// The actions of one commit, or of several in a row. Where they overlap, the last one stands.
#[derive(Debug, Clone, Default)]
pub struct Actions {
    /// What the writer says of the commit.
    pub commit_info: Option<CommitInfo>,
    /// The new protocol, if it changed.
    pub protocol: Option<Protocol>,
    /// The new schema and properties, if they changed.
    pub metadata: Option<Metadata>,
    /// By application ID.
    pub transactions: BTreeMap<String, AppTransaction>,
    /// By domain, removed ones included.
    pub domains: BTreeMap<String, DomainMetadata>,
    /// Of a V2 checkpoint.
    pub sidecars: Vec<Sidecar>,
    /// Every file action, in order and not yet reconciled.
    pub files: Vec<FileList>,
    /// Of the commit's file, if one commit was read on its own.
    pub digest: Option<Digest>,
}

impl Actions {
    /// Parses one commit, log compaction file or JSON checkpoint.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut parser = ActionParser::default();
        parser.push(bytes)?;
        Ok(parser.finish())
    }

    /// The file actions of one kind, each on its own.
    pub fn files_of(&self, kind: FileKind) -> impl Iterator<Item = DataFile> {
        self.files.iter().flat_map(move |list| {
            (0..list.len()).filter(move |&row| list.kind(row) == kind).map(|row| list.get(row))
        })
    }
}

/// Parses consecutive commits into one [`Actions`], which saves a set of arrays for each.
pub struct ActionParser {
    actions: Actions,
    files: FileListBuilder,
}

impl ActionParser {
    /// Parses one commit, which follows those pushed before.
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        check_line_lengths(bytes)?;
        let text = std::str::from_utf8(bytes).map_err(|error| {
            Error::wrap(ErrorKind::Corrupt, error).prefixed("the log file is not UTF-8")
        })?;
        let (mut rest, mut scratch) = (text.trim_start_matches('\u{feff}'), Vec::new());
        loop {
            rest = rest.trim_ascii_start();
            if let Some((kind, file, after)) = common_line::parse(rest, &mut scratch) {
                self.push_file(kind, &file)?;
                rest = after;
                continue;
            }
            let mut lines = serde_json::Deserializer::from_str(rest).into_iter::<Line<'_>>();
            let Some(line) = lines.next() else { return Ok(()) };
            self.accept(
                line.map_err(|error| malformed(&error, &text[..text.len() - rest.len()]))?,
            )?;
            rest = &rest[lines.byte_offset()..];
        }
    }

    /// Makes room for the files of commits of this many bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self { actions: Actions::default(), files: FileListBuilder::with_capacity(bytes) }
    }

    /// The actions of all the commits.
    pub fn finish(mut self) -> Actions {
        self.flush();
        self.actions
    }

    fn accept(&mut self, line: Line<'_>) -> Result<()> {
        let files = [
            (FileKind::Add, &line.add),
            (FileKind::Remove, &line.remove),
            (FileKind::Cdc, &line.cdc),
        ];
        for (kind, file) in files {
            file.iter().try_for_each(|file| self.push_file(kind, file))?;
        }
        let actions = &mut self.actions;
        if let Some(info) = line.commit_info {
            actions.commit_info = Some(info);
        }
        if let Some(protocol) = line.protocol {
            actions.protocol = Some(*protocol);
        }
        if let Some(metadata) = line.meta_data {
            actions.metadata = Some(*metadata);
        }
        if let Some(txn) = line.txn {
            actions.transactions.insert(txn.app_id.clone(), *txn);
        }
        if let Some(domain) = line.domain_metadata {
            actions.domains.insert(domain.domain.clone(), *domain);
        }
        actions.sidecars.extend(line.sidecar.map(|sidecar| *sidecar));
        Ok(())
    }

    fn push_file(&mut self, kind: FileKind, file: &ParsedFile<'_>) -> Result<()> {
        self.files.push(kind, file)?;
        if self.files.len() >= FILES_PER_LIST {
            self.flush();
        }
        Ok(())
    }

    fn flush(&mut self) {
        if self.files.len() > 0 {
            let full = std::mem::replace(&mut self.files, FileListBuilder::with_capacity(0));
            self.actions.files.push(full.finish());
        }
    }
}

impl Default for ActionParser {
    fn default() -> Self {
        Self::with_capacity(0)
    }
}

fn check_line_lengths(mut bytes: &[u8]) -> Result<()> {
    while let Some(window) = bytes.get(..=MAX_LINE_BYTES) {
        let too_long = || Error::unsupported("a line of the log is longer than 64 MiB");
        bytes = &bytes[memchr::memrchr(b'\n', window).ok_or_else(too_long)? + 1..];
    }
    Ok(())
}

/// The error for the action that follows the text `before`.
fn malformed(error: &serde_json::Error, before: &str) -> Error {
    let fault = if error.is_eof() { "is cut short" } else { "has a malformed action" };
    let line = before.matches('\n').count() + error.line();
    let said = error.to_string();
    let why = said.rsplit_once(" at line ").map_or(&*said, |(why, _)| why);
    Error::corrupt(format!("the log file {fault}: {why} at line {line}"))
}

impl fmt::Debug for ActionParser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActionParser").finish_non_exhaustive()
    }
}

/// Boxed, so that the common line is cheap to move.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an action")]
struct Line<'a> {
    #[serde(borrow)]
    add: Option<Box<ParsedFile<'a>>>,
    remove: Option<Box<ParsedFile<'a>>>,
    cdc: Option<Box<ParsedFile<'a>>>,
    commit_info: Option<CommitInfo>,
    protocol: Option<Box<Protocol>>,
    meta_data: Option<Box<Metadata>>,
    txn: Option<Box<AppTransaction>>,
    domain_metadata: Option<Box<DomainMetadata>>,
    sidecar: Option<Box<Sidecar>>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", expecting = "a file action")]
pub(super) struct ParsedFile<'a> {
    #[serde(borrow)]
    pub(super) path: Cow<'a, str>,
    pub(super) partition_values: Option<TextPairs<'a>>,
    pub(super) size: Option<i64>,
    pub(super) modification_time: Option<i64>,
    pub(super) deletion_timestamp: Option<i64>,
    pub(super) data_change: Option<bool>,
    pub(super) stats: Option<Cow<'a, str>>,
    pub(super) tags: Option<TextPairs<'a>>,
    pub(super) deletion_vector: Option<DeletionVector>,
    pub(super) base_row_id: Option<i64>,
    pub(super) default_row_commit_version: Option<i64>,
    pub(super) clustering_provider: Option<String>,
}

/// Text, borrowed where it has no escapes. Like Spark, takes a number or a boolean for its text.
pub(super) struct Text<'a>(pub(super) Cow<'a, str>);

impl AsRef<str> for Text<'_> {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&serde_json::value::RawValue>::deserialize(deserializer)?.get();
        match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(escaped) if escaped.contains('\\') => {
                let text: String = serde_json::from_str(json).map_err(serde::de::Error::custom)?;
                Ok(Self(text.into()))
            }
            plain => Ok(Self(plain.unwrap_or(json).into())),
        }
    }
}

pub(super) struct TextPairs<'a>(pub(super) Vec<(Text<'a>, Option<Text<'a>>)>);

impl<'de: 'a, 'a> Deserialize<'de> for TextPairs<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Pairs;
        impl<'de> Visitor<'de> for Pairs {
            type Value = TextPairs<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of text")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<Result<_, _>>()
                    .map(TextPairs)
            }
        }
        deserializer.deserialize_map(Pairs)
    }
}

#[cfg(test)]
mod tests {
    use prodelta_core::ErrorKind;

    use super::*;
    use crate::actions::Action;

    #[test]
    fn unknown_actions_and_fields_and_any_commit_info_are_tolerated() {
        let actions = Actions::parse(
            br#"{"commitInfo":{"operationMetrics":{"a":{"b":[1]}},"operation":7}}
            {"hologram":{"x":1}}

            {"add":{"path":"f","partitionValues":{"p":1.50,"q\n":null},"size":3,"new":[]},"x":null}"#,
        )
        .unwrap();
        let files: Vec<_> = actions.files_of(FileKind::Add).collect();
        let values = vec![("p".to_owned(), Some("1.50".to_owned())), ("q\n".to_owned(), None)];
        assert_eq!((files.len(), files[0].size, &files[0].partition_values), (1, 3, &values));
        assert_eq!(actions.commit_info.unwrap().operation(), None);
    }

    #[test]
    fn a_cut_commit_says_so_and_where() {
        let error = Actions::parse(b"{\"txn\":null}\n{\"add\":{\"path\":\"f").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert!(error.message().contains("cut short") && error.message().contains("line 2"));
    }

    #[test]
    fn a_written_file_reads_back_equal() {
        let file = DataFile {
            path: "p=a%20b/f".into(),
            partition_values: vec![("p".into(), Some("a \"b".into())), ("q".into(), None)],
            size: 9,
            time_ms: 8,
            data_change: true,
            stats: Some(r#"{"numRecords":7}"#.into()),
            tags: vec![("k".into(), Some("v".into()))],
            deletion_vector: Some(DeletionVector {
                storage_type: "u".into(),
                path_or_inline_dv: "x".into(),
                offset: None,
                size_in_bytes: 34,
                cardinality: 2,
            }),
            base_row_id: Some(6),
            default_row_commit_version: Some(5),
            clustering_provider: None,
        };
        let mut bytes = Vec::new();
        Action::Add(&file).write_line(&mut bytes).unwrap();
        Action::Remove(&file).write_line(&mut bytes).unwrap();
        let actions = Actions::parse(&bytes).unwrap();
        for kind in [FileKind::Add, FileKind::Remove] {
            assert_eq!(actions.files_of(kind).collect::<Vec<_>>(), std::slice::from_ref(&file));
        }
        assert_eq!(file.num_live(), Some(5));
        assert!(String::from_utf8(bytes).unwrap().contains(r#""extendedFileMetadata":true"#));
    }
}
