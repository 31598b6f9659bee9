//! JSON objects of our own formats, which say their version in `formatVersion`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<T> {
    format_version: u32,
    #[serde(flatten)]
    content: T,
}

pub fn to_json(format_version: u32, content: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(&Versioned { format_version, content });
    json.map_err(|error| Error::internal(error.to_string()))
}

/// Fails unless `json` has `format_version`. Errors call it `what`.
pub fn from_json<T: DeserializeOwned>(format_version: u32, json: &[u8], what: &str) -> Result<T> {
    let damaged = |error| Error::corrupt(format!("{what} is damaged: {error}"));
    let stored: Versioned<serde_json::Value> = serde_json::from_slice(json).map_err(damaged)?;
    if stored.format_version != format_version {
        let message = format!("{what} has format version {}", stored.format_version);
        return Err(Error::unsupported(message).with_hint("Use a newer prodelta."));
    }
    serde_json::from_value(stored.content).map_err(damaged)
}
