//! Finding a column by its name. As in Spark, case does not matter.

use std::collections::HashMap;
use std::sync::OnceLock;

/// Up to this many names, comparing with each is quicker than building a table.
const MAX_SEARCHED: usize = 32;

/// The position of `wanted` among `names`: an exact match, or else one that ignores case.
pub fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let wanted = wanted.to_lowercase();
        names.into_iter().position(|name| match name.is_ascii() {
            true => name.eq_ignore_ascii_case(&wanted),
            false => name.to_lowercase() == wanted,
        })
    })
}

/// Does what [`find_name`] does, for many lookups among the same names.
#[derive(Debug, Clone, Default)]
pub struct NameIndex {
    names: Vec<String>,
    exact: OnceLock<HashMap<String, usize>>,
    folded: OnceLock<HashMap<String, usize>>,
}

impl NameIndex {
    /// An index of `names`.
    pub fn new(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds a name after the others.
    pub fn push(&mut self, name: &str) {
        let position = self.names.len();
        self.exact.get_mut().map(|known| known.entry(name.to_owned()).or_insert(position));
        self.folded.get_mut().map(|known| known.entry(name.to_lowercase()).or_insert(position));
        self.names.push(name.to_owned());
    }

    /// The position of `wanted`: an exact match, or else one that ignores case.
    pub fn find(&self, wanted: &str) -> Option<usize> {
        if self.names.len() <= MAX_SEARCHED {
            return find_name(self.names.iter().map(String::as_str), wanted);
        }
        // Of equal names the first wins, as it is inserted last.
        let table = |key: fn(&str) -> String| {
            self.names.iter().enumerate().rev().map(|(at, name)| (key(name), at)).collect()
        };
        let exact = self.exact.get_or_init(|| table(str::to_owned)).get(wanted);
        let folded =
            || self.folded.get_or_init(|| table(str::to_lowercase)).get(&wanted.to_lowercase());
        exact.or_else(folded).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_finds_what_a_search_does_at_any_size() {
        let special = ["Id", "ID", "id", "Größe", "\u{212a}", "Id"].map(String::from);
        let names = Vec::from_iter(special.iter().cloned().chain((0..99).map(|n| format!("C{n}"))));
        let mut index = NameIndex::default();
        for (count, name) in (1..).zip(&names) {
            index.push(name);
            for wanted in ["id", "iD", "ID", "Id", "GRÖßE", "k", "c40", "C98", "none"] {
                let expected = find_name(names[..count].iter().map(String::as_str), wanted);
                assert_eq!(index.find(wanted), expected, "{wanted} among {count}");
            }
        }
        assert_eq!(["iD", "id", "k", "c40"].map(|it| index.find(it)), [0, 2, 4, 46].map(Some));
    }
}
