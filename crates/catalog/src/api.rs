//! What the catalog says of a table, in the shapes of its two APIs.

use std::collections::BTreeMap;

use prodelta_core::storage::FileInfo;
use prodelta_core::{Error, Result, Version};
use serde::Deserialize;

use crate::client::{Client, Failure};
use crate::name::{TableName, escaped};

/// The API that a table is reached by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    /// `delta/v1`, which can order commits.
    Delta,
    /// The one that every server has, for tables whose folder has their whole log.
    General,
}

/// The catalog's entry for a table, at one moment.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) api: Api,
    pub(crate) id: String,
    pub(crate) location: String,
    /// Whether the catalog owns the folder.
    pub(crate) is_managed: bool,
    /// Set if the catalog orders the commits.
    pub(crate) tail: Option<Tail>,
}

/// The end of a log, which `_delta_log` may lack.
#[derive(Debug, Clone)]
pub(crate) struct Tail {
    pub(crate) latest: Version,
    /// The commits after the last that is known to be published, without a gap.
    pub(crate) staged: BTreeMap<Version, StagedCommit>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct StagedCommit {
    version: Version,
    pub(crate) file_name: String,
    file_size: u64,
    file_modification_timestamp: i64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct LoadedTable {
    metadata: TableMetadata,
    commits: Option<Vec<StagedCommit>>,
    latest_table_version: Option<i64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct TableMetadata {
    table_type: String,
    table_uuid: String,
    location: String,
    properties: BTreeMap<String, Option<String>>,
}

#[derive(Deserialize)]
struct GeneralTable {
    table_id: String,
    table_type: String,
    data_source_format: Option<String>,
    storage_location: Option<String>,
}

impl Entry {
    /// Whether it is recent enough to say where commit `version` is.
    pub(crate) fn covers(&self, version: Version) -> bool {
        self.tail.as_ref().is_none_or(|tail| version <= tail.latest)
    }
}

impl StagedCommit {
    pub(crate) fn info(&self) -> FileInfo {
        FileInfo { size: self.file_size, modified_ms: self.file_modification_timestamp }
    }
}

impl LoadedTable {
    pub(crate) fn into_entry(self) -> Result<Entry> {
        let TableMetadata { table_type, table_uuid: id, location, properties } = self.metadata;
        let tail = (properties.contains_key("delta.feature.catalogManaged"))
            .then(|| Tail::new(self.latest_table_version, self.commits.unwrap_or_default()));
        let (is_managed, tail) = (table_type == "MANAGED", tail.transpose()?);
        Ok(Entry { api: Api::Delta, id, location, is_managed, tail })
    }
}

impl Tail {
    fn new(latest: Option<i64>, commits: Vec<StagedCommit>) -> Result<Self> {
        let broken = |what| Error::corrupt(format!("the catalog's list of commits {what}"));
        let latest = latest.and_then(|latest| Version::try_from(latest).ok());
        let latest = latest.ok_or_else(|| broken("lacks the latest version"))?;
        let staged = BTreeMap::from_iter(commits.into_iter().map(|it| (it.version, it)));
        if !staged.keys().rev().copied().eq((1..=latest).rev().take(staged.len())) {
            return Err(broken("has a gap"));
        }
        match staged.values().any(|commit| commit.file_name.contains(['/', '\\'])) {
            true => Err(broken("names a file in another folder")),
            false => Ok(Self { latest, staged }),
        }
    }
}

impl Client {
    /// The best API that the server and we have in common.
    pub(crate) async fn negotiate(&self, name: &TableName) -> Result<Api> {
        let path =
            format!("delta/v1/config?catalog={}&protocol-versions=1.0", escaped(&name.catalog));
        match self.get::<serde::de::IgnoredAny>(path).await {
            Ok(_) => Ok(Api::Delta),
            Err(Failure { status: 400 | 404 | 501, name, .. })
                if name != "NoSuchCatalogException" =>
            {
                Ok(Api::General)
            }
            Err(failure) => Err(failure.into()),
        }
    }

    /// The entry for `name`, or `None` if its schema has no such table.
    pub(crate) async fn load(&self, name: &TableName, api: Api) -> Result<Option<Entry>> {
        if api == Api::Delta {
            match self.get::<LoadedTable>(name.path()).await {
                Ok(table) => return table.into_entry().map(Some),
                Err(failure) if failure.name == "NoSuchTableException" => return Ok(None),
                Err(failure) if failure.name == "UnsupportedTableFormatException" => {}
                Err(failure) => return Err(failure.into()),
            }
        }
        let table: GeneralTable = match self.get(name.general_path()).await {
            Err(failure) if failure.name.starts_with("TABLE_") && failure.status == 404 => {
                return Ok(None);
            }
            other => other?,
        };
        match (table.data_source_format.as_deref(), table.storage_location) {
            (Some("DELTA"), Some(location)) => {
                let (id, is_managed) = (table.table_id, table.table_type != "EXTERNAL");
                Ok(Some(Entry { api: Api::General, id, location, is_managed, tail: None }))
            }
            (format, _) => Err(Error::unsupported(format!(
                "it is no Delta table: the catalog has it as {}",
                format.unwrap_or(&table.table_type)
            ))),
        }
    }
}
