//! A view's query, source versions and state files, as stored in the metadata domain
//! `prodelta.view` (spec/views.md).

use std::collections::BTreeMap;

use prodelta_core::versioned::Format;
use prodelta_core::{Error, Result, Version};
use prodelta_log::DeltaLog;
use prodelta_log::actions::DomainMetadata;
use prodelta_log::checksum::Digest;
use prodelta_log::commits::commit_digest;
use prodelta_log::protocol::Feature;
use prodelta_refs::{MAIN, RefStore, VIEW_DOMAIN, is_on_lake_branch};
use prodelta_snapshot::Snapshot;
use prodelta_sql::Dialect;
use serde::{Deserialize, Serialize};

use crate::location;
use crate::state::Run;

const FORMAT: Format =
    Format { name: "the view's metadata", field: "formatVersion", versions: 1..=2 };

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ViewMetadata {
    pub(crate) sql: String,
    /// Absent in format version 1, which means DataFusion's dialect.
    #[serde(default = "first_dialect")]
    pub(crate) dialect: Dialect,
    /// The version of the view's table that this metadata was committed in.
    pub(crate) version: Version,
    pub(crate) sources: BTreeMap<String, SourceVersion>,
    /// When the query ran, in milliseconds since the epoch, if its result depends on more than rows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<i64>,
    /// The fingerprint of the graph that `state` belongs to.
    pub(crate) fingerprint: String,
    /// The runs of each arrangement, oldest first. The stored format calls this field `memory`.
    #[serde(rename = "memory")]
    pub(crate) state: Vec<Vec<Run>>,
    /// Whether a fork or a merge has brought the view from another log. The source versions are then
    /// that log's, and there is no state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) inherited: bool,
}

/// The version of a source table that the view reflects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SourceVersion {
    /// An address here. It is stored as a [relative](crate::location) path where it can be.
    pub(crate) location: String,
    pub(crate) table_id: String,
    pub(crate) version: Version,
    /// A digest of the commit file, which shows if the table was replaced by one that reached the
    /// same version. Absent in format version 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) commit: Option<Digest>,
}

fn first_dialect() -> Dialect {
    Dialect::DataFusion
}

/// What relative locations start from. A view's branches share it.
fn home_of(view: &DeltaLog) -> String {
    RefStore::of(view).main().url()
}

/// The work of `prodelta::view_query`.
pub async fn query_of(state: &Snapshot) -> Result<Option<String>> {
    match state.domains().await?.contains_key(VIEW_DOMAIN) {
        true => Ok(Some(ViewMetadata::of(state).await?.sql)),
        false => Ok(None),
    }
}

impl ViewMetadata {
    pub(crate) async fn of(view: &Snapshot) -> Result<Self> {
        let Some(domain) = view.domains().await?.remove(VIEW_DOMAIN) else {
            return Err(Error::invalid("the table is not a view"));
        };
        let mut metadata: Self = FORMAT.from_json(domain.configuration.as_bytes())?;
        for source in metadata.sources.values_mut() {
            source.location = location::resolved(&source.location, &home_of(view.log()));
        }
        Ok(metadata)
    }

    /// The metadata of a source that is a view. A branch of a single view counts as a plain table,
    /// as a refresh would undo what was written to it.
    pub(crate) async fn of_source(source: &Snapshot) -> Result<Option<Self>> {
        let is_view = source.config().protocol().has(Feature::DOMAIN_METADATA)
            && source.domains().await?.contains_key(VIEW_DOMAIN)
            && (RefStore::name_of(source.storage()) == MAIN
                || is_on_lake_branch(source.log()).await?);
        if is_view { Self::of(source).await.map(Some) } else { Ok(None) }
    }

    /// Whether the view was last refreshed to exactly these `sources`.
    pub(crate) fn is_at(&self, sources: &BTreeMap<String, SourceVersion>) -> bool {
        self.sources.len() == sources.len()
            && sources.iter().all(|(name, now)| {
                self.sources.get(name).is_some_and(|known| {
                    SourceVersion { commit: known.commit.or(now.commit), ..known.clone() } == *now
                })
            })
    }

    pub(crate) fn to_domain(&self, view: &DeltaLog) -> Result<DomainMetadata> {
        let mut stored = self.clone();
        for source in stored.sources.values_mut() {
            source.location = location::relative(&source.location, &home_of(view));
        }
        let configuration = FORMAT.to_json(&stored)?;
        Ok(DomainMetadata { domain: VIEW_DOMAIN.to_owned(), configuration, removed: false })
    }
}

impl SourceVersion {
    pub(crate) async fn of(snapshot: &Snapshot) -> Result<Self> {
        let (location, table_id) = (snapshot.log().address(), snapshot.table_id().to_owned());
        let commit = commit_digest(snapshot.log(), snapshot.version()).await?;
        Ok(Self { location, table_id, version: snapshot.version(), commit })
    }
}
