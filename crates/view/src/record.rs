//! What a view's log says of it, in the metadata domain `prodelta.view`.

use std::collections::BTreeMap;

use prodelta_core::versioned::Format;
use prodelta_core::{Error, Result, Version};
use prodelta_log::actions::DomainMetadata;
use prodelta_log::checksum::Digest;
use prodelta_log::commits::commit_digest;
use prodelta_snapshot::Snapshot;
use prodelta_sql::Dialect;
use serde::{Deserialize, Serialize};

use crate::memory::Run;

const DOMAIN: &str = "prodelta.view";
const FORMAT: Format =
    Format { name: "the view's record", field: "formatVersion", versions: 1..=2 };

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) sql: String,
    /// Format version 1 lacks it.
    #[serde(default = "first_dialect")]
    pub(crate) dialect: Dialect,
    /// The view's version that this was committed with.
    pub(crate) version: Version,
    pub(crate) sources: BTreeMap<String, SourceState>,
    /// Of the graph that `memory` belongs to.
    pub(crate) fingerprint: String,
    /// The runs of each arrangement, oldest first.
    pub(crate) memory: Vec<Vec<Run>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SourceState {
    pub(crate) location: String,
    pub(crate) table_id: String,
    pub(crate) version: Version,
    /// Tells that commit from another with its number. Format version 1 lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) commit: Option<Digest>,
}

fn first_dialect() -> Dialect {
    Dialect::DataFusion
}

impl Record {
    pub(crate) async fn of(view: &Snapshot) -> Result<Self> {
        let Some(domain) = view.domains().await?.remove(DOMAIN) else {
            return Err(Error::invalid("the table is not a view"));
        };
        FORMAT.from_json(domain.configuration.as_bytes())
    }

    /// Whether the view was last refreshed to exactly these `sources`.
    pub(crate) fn is_at(&self, sources: &BTreeMap<String, SourceState>) -> bool {
        self.sources.len() == sources.len()
            && sources.iter().all(|(name, now)| {
                self.sources.get(name).is_some_and(|known| {
                    SourceState { commit: known.commit.or(now.commit), ..known.clone() } == *now
                })
            })
    }

    pub(crate) fn to_domain(&self) -> Result<DomainMetadata> {
        let configuration = FORMAT.to_json(self)?;
        Ok(DomainMetadata { domain: DOMAIN.to_owned(), configuration, removed: false })
    }
}

impl SourceState {
    pub(crate) async fn of(state: &Snapshot) -> Result<Self> {
        let (location, table_id) = (state.storage().url(), state.table_id().to_owned());
        let commit = commit_digest(state.log(), state.version()).await?;
        Ok(Self { location, table_id, version: state.version(), commit })
    }
}
