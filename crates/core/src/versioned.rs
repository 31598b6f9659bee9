//! The envelope of our own formats: a JSON object with a field that holds the format's version.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::{Error, ErrorKind, Result};

/// One of our formats. Each has a page in `spec/`.
#[derive(Debug)]
pub struct Format {
    /// What errors call it, such as "the cursor".
    pub name: &'static str,
    /// The field with the version.
    pub field: &'static str,
    /// The versions that are read. The last is written.
    pub versions: RangeInclusive<u32>,
}

impl Format {
    /// The JSON object of `content`, with the version as its first field.
    pub fn to_json(&self, content: &impl Serialize) -> Result<String> {
        #[derive(Serialize)]
        struct Envelope<T> {
            #[serde(flatten)]
            version: Map<String, Value>,
            #[serde(flatten)]
            content: T,
        }
        let version = Map::from_iter([(self.field.to_owned(), (*self.versions.end()).into())]);
        let json = serde_json::to_string(&Envelope { version, content });
        json.map_err(|error| Error::wrap(ErrorKind::Internal, error))
    }

    /// Parses `json`. Its version is checked first, as a newer one may have any other fields.
    pub fn from_json<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T> {
        let damaged = |error| {
            Error::wrap(ErrorKind::Corrupt, error).prefixed(format!("{} is damaged", self.name))
        };
        let fields: HashMap<String, &RawValue> = serde_json::from_slice(json).map_err(damaged)?;
        let missing = || damaged(serde::de::Error::missing_field(self.field));
        let version = fields.get(self.field).ok_or_else(missing)?;
        self.check(serde_json::from_str(version.get()).map_err(damaged)?)?;
        serde_json::from_slice(json).map_err(damaged)
    }

    /// Fails unless this release reads `version`.
    pub fn check(&self, version: u32) -> Result<()> {
        if self.versions.contains(&version) {
            return Ok(());
        }
        Err(Error::unsupported(format!("{} has format version {version}", self.name))
            .with_hint("Use a newer prodelta."))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[test]
    fn the_version_is_checked_before_the_content() {
        #[derive(Debug, PartialEq, Serialize, Deserialize)]
        struct Content {
            n: u8,
        }
        let format = Format { name: "the thing", field: "v", versions: 1..=2 };
        assert_eq!(format.to_json(&Content { n: 7 }).unwrap(), r#"{"v":2,"n":7}"#);
        for (json, expected) in [
            (r#"{"n":7,"v":1}"#, Ok(Content { n: 7 })),
            (r#"{"v":3,"n":"other"}"#, Err(ErrorKind::Unsupported)),
            (r#"{"v":2,"n":"other"}"#, Err(ErrorKind::Corrupt)),
            (r#"{"n":7}"#, Err(ErrorKind::Corrupt)),
            ("[2]", Err(ErrorKind::Corrupt)),
        ] {
            assert_eq!(format.from_json(json.as_bytes()).map_err(|e| e.kind()), expected, "{json}");
        }
    }
}
