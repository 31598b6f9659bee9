//! A table's properties, and the options of its format.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::null_as_default;
use super::parse::Text;

/// A map from text to text. A key whose value is null reads as absent, but is written back: Spark
/// compares the properties in a `.crc` file with the log's, nulls included.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct TextMap {
    values: BTreeMap<String, String>,
    nulls: BTreeSet<String>,
}

impl TextMap {
    /// Removes `key`, null or not, and says whether it was there.
    pub fn unset(&mut self, key: &str) -> bool {
        self.values.remove(key).is_some() | self.nulls.remove(key)
    }

    /// The same null keys, with other `values`.
    #[must_use]
    pub fn with_values(&self, values: BTreeMap<String, String>) -> Self {
        Self { values, nulls: self.nulls.clone() }
    }
}

impl Deref for TextMap {
    type Target = BTreeMap<String, String>;

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}

impl DerefMut for TextMap {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.values
    }
}

impl Serialize for TextMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let nulls = self.nulls.iter().map(|key| (key, None));
        let values = self.values.iter().map(|(key, value)| (key, Some(value)));
        BTreeMap::from_iter(nulls.chain(values)).serialize(serializer)
    }
}

/// Like Spark, takes a number or a boolean for its text.
impl<'de> Deserialize<'de> for TextMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let logged: BTreeMap<String, Option<Text<'de>>> = null_as_default(deserializer)?;
        let mut map = Self::default();
        for (key, value) in logged {
            match value {
                Some(text) => drop(map.values.insert(key, text.0.into_owned())),
                None => drop(map.nulls.insert(key)),
            }
        }
        Ok(map)
    }
}
