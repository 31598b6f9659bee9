//! Unity Catalog's Delta API for one managed table, as far as prodelta calls it.

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use prodelta::object_store::path::Path;
use prodelta::{Error, ErrorKind, Version};
use prodelta_catalog::{Reply, Request, Transport};
use serde_json::{Value, json};

use crate::Store;
use crate::bucket::Bucket;
use crate::client::Client;
use crate::weather::Access;

pub(crate) const TABLE_NAME: &str = "uc://lake.s.t";
const ID: &str = "the-id";
const LOCATION: &str = "memory://lake/t";
/// Few, so that writers meet the limit after a failed publish.
const MAX_UNPUBLISHED: usize = 2;

#[derive(Default)]
pub(crate) struct Catalog {
    /// `None` until the table is created.
    latest: Option<Version>,
    /// The ratified commits that nobody has reported as published.
    unpublished: BTreeMap<Version, Value>,
}

/// The status, and the API's name for the error.
type Refusal = (u16, &'static str);

impl Transport for Client {
    fn send(&self, request: Request) -> BoxFuture<'_, prodelta::Result<Reply>> {
        Box::pin(async move {
            let access = match &request.body {
                Some(body) if body["updates"].is_array() || body["columns"].is_object() => {
                    Access::Commit
                }
                _ => Access::Read,
            };
            let path = Path::from(format!("catalog/{}", request.path));
            let reply =
                Client::send(self, access, &path, move |bucket| Ok(answer(bucket, &request)));
            let reply =
                reply.await.map_err(|it| Error::new(ErrorKind::Unavailable, it.to_string()))?;
            let (status, body) = match reply {
                Ok(body) => (200, body),
                Err((status, name)) => (status, json!({"error": {"type": name, "message": name}})),
            };
            Ok(Reply { status, body: body.to_string().into() })
        })
    }
}

fn answer(bucket: &mut Bucket, Request { path, body }: &Request) -> Result<Value, Refusal> {
    let exists = bucket.catalog.latest.is_some();
    match (path.rsplit('/').next().unwrap_or_default(), body) {
        ("staging-tables" | "tables", _) if exists => return Err((409, "AlreadyExistsException")),
        ("staging-tables", _) => {
            let features = json!({"reader-features": ["catalogManaged", "vacuumProtocolCheck"]});
            return Ok(json!({
                "table-id": ID,
                "location": LOCATION,
                "required-protocol": features,
                "required-properties": {"delta.enableInCommitTimestamps": "true"},
            }));
        }
        ("tables", _) => bucket.catalog.latest = Some(0),
        ("t", _) if !exists => return Err((404, "NoSuchTableException")),
        ("t", Some(body)) => {
            body["updates"]
                .as_array()
                .into_iter()
                .flatten()
                .try_for_each(|it| update(bucket, it))?;
        }
        ("t", None) => {}
        _ => return Ok(json!({})),
    }
    let Catalog { latest, unpublished } = &bucket.catalog;
    Ok(json!({
        "metadata": {
            "table-type": "MANAGED",
            "table-uuid": ID,
            "location": LOCATION,
            "properties": {"delta.feature.catalogManaged": "supported"},
        },
        "commits": Vec::from_iter(unpublished.values().rev()),
        "latest-table-version": latest,
    }))
}

fn update(bucket: &mut Bucket, update: &Value) -> Result<(), Refusal> {
    if let Some(published) = update["latest-published-version"].as_u64() {
        bucket.catalog.unpublished.retain(|version, _| *version > published);
    }
    let commit = &update["commit"];
    let (Some(version), Some(name)) = (commit["version"].as_u64(), commit["file-name"].as_str())
    else {
        return Ok(());
    };
    if bucket.catalog.latest >= Some(version) && bucket.store != Store::CatalogWithoutOrder {
        return Err((409, "CommitVersionConflictException"));
    }
    if bucket.catalog.unpublished.len() >= MAX_UNPUBLISHED {
        return Err((429, "ResourceExhaustedException"));
    }
    // The real catalog does not look at the file either, so a missing one is the writer's fault.
    let staged = bucket.get(&Path::from(format!("t/_delta_log/_staged_commits/{name}")));
    let bytes = staged.map(|(_, bytes)| bytes).unwrap_or_default();
    bucket.oracle.lock().witness_ratified(version, &bytes);
    bucket.catalog.latest = bucket.catalog.latest.max(Some(version));
    bucket.catalog.unpublished.insert(version, commit.clone());
    Ok(())
}
