//! Picks a few values out of a file's JSON statistics, and skips over the rest.

use std::fmt;

use arrow::array::{Array, StringArray, StringViewArray, StringViewBuilder};
use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The text of the value at each of `paths`, for each document. It is null where the value is
/// absent or no scalar, and for a malformed document: statistics are optional.
pub(super) fn pick(documents: &StringArray, paths: &[Vec<&str>]) -> Vec<StringViewArray> {
    let mut root = Wanted::default();
    for (slot, path) in paths.iter().enumerate() {
        path.iter().fold(&mut root, |node, key| node.child(key)).slot = Some(slot);
    }
    let builder = |_| StringViewBuilder::with_capacity(documents.len());
    let mut columns: Vec<_> = paths.iter().map(builder).collect();
    let mut found = vec![None; paths.len()];
    for document in documents {
        let parsed = document.is_some_and(|text| {
            let seed = Pick { wanted: &root, found: &mut found };
            seed.deserialize(&mut serde_json::Deserializer::from_str(text)).is_ok()
        });
        for (column, value) in columns.iter_mut().zip(&mut found) {
            append(column, value.take().filter(|_| parsed));
        }
    }
    columns.iter_mut().map(StringViewBuilder::finish).collect()
}

fn append(column: &mut StringViewBuilder, json: Option<&str>) {
    let Some(json) = json.filter(|json| !json.starts_with(['{', '[', 'n'])) else {
        return column.append_null();
    };
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        // Half a surrogate pair, left by a cut in Java, fails here and so counts as unknown.
        Some(escaped) if escaped.contains('\\') => {
            column.append_option(serde_json::from_str::<String>(json).ok());
        }
        plain => column.append_value(plain.unwrap_or(json)),
    }
}

/// A tree of the wanted keys.
#[derive(Default)]
struct Wanted<'a> {
    children: Vec<(&'a str, Wanted<'a>)>,
    /// Where a leaf's value goes.
    slot: Option<usize>,
}

impl<'a> Wanted<'a> {
    fn child(&mut self, key: &'a str) -> &mut Self {
        let index =
            self.children.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                self.children.push((key, Self::default()));
                self.children.len() - 1
            });
        &mut self.children[index].1
    }
}

struct Pick<'a, 'de> {
    wanted: &'a Wanted<'a>,
    found: &'a mut [Option<&'de str>],
}

impl<'de> DeserializeSeed<'de> for Pick<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Pick<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(child) = map.next_key_seed(Lookup(self.wanted))? {
            match child {
                None => drop(map.next_value::<IgnoredAny>()?),
                Some(Wanted { slot: Some(slot), .. }) => {
                    self.found[*slot] = Some(map.next_value::<&RawValue>()?.get());
                }
                Some(wanted) => map.next_value_seed(Pick { wanted, found: self.found })?,
            }
        }
        Ok(())
    }
}

/// Finds a key among a node's children without copying it.
struct Lookup<'a>(&'a Wanted<'a>);

impl<'de, 'a> DeserializeSeed<'de> for Lookup<'a> {
    type Value = Option<&'a Wanted<'a>>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Lookup<'a> {
    type Value = Option<&'a Wanted<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.children.iter().find(|(known, _)| *known == key).map(|(_, child)| child))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_exact_text_and_anything_odd_is_unknown() {
        let documents = StringArray::from(vec![
            Some(r#"{"n":999999999999999999,"m":{"other":[1],"a b":{"c":"x\"y"}}}"#),
            Some(r#"{"n":null,"m":{"a b":{"c":"null"}}}"#),
            Some(r#"{"n":{"deep":1},"m":null}"#),
            Some(r#"{"n":1,"m":"#),
            None,
        ]);
        let picked = pick(&documents, &[vec!["n"], vec!["m", "a b", "c"]]);
        let texts = |index: usize| picked[index].iter().collect::<Vec<_>>();
        assert_eq!(texts(0), [Some("999999999999999999"), None, None, None, None]);
        assert_eq!(texts(1), [Some("x\"y"), Some("null"), None, None, None]);
    }
}
