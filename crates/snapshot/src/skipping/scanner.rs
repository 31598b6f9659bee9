//! Finds a few values in a JSON object.
//!
//! A table can have millions of statistics documents. Skipping the other values unparsed, and
//! stopping at the last wanted one, is several times faster than `serde_json`.

use prodelta_core::words::{self, equal};

/// Puts the raw JSON text of each wanted value in its slot. Stops where `document` is malformed.
pub(super) fn scan<'a>(document: &'a str, wanted: &Wanted<'_>, slots: &mut [Option<&'a str>]) {
    Scanner { text: document, at: 0 }.members(wanted, slots);
}

/// A tree of the wanted keys.
#[derive(Default)]
pub(super) struct Wanted<'a> {
    children: Vec<(&'a str, Wanted<'a>)>,
    /// This node's key as most writers spell it, with quotes and the colon, for a quick match.
    spelled: String,
    /// Where a leaf's value goes.
    slot: Option<usize>,
}

impl<'a> Wanted<'a> {
    /// Builds the tree. The value at the `n`th of `paths` goes to slot `n`.
    pub(super) fn new(paths: impl Iterator<Item = &'a [&'a str]>) -> Self {
        let mut root = Self::default();
        for (slot, path) in paths.enumerate() {
            path.iter().fold(&mut root, |node, key| node.child(key)).slot = Some(slot);
        }
        root
    }

    fn child(&mut self, key: &'a str) -> &mut Self {
        let index =
            self.children.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                let spelled = format!("{}:", serde_json::Value::from(key));
                self.children.push((key, Self { spelled, ..Self::default() }));
                self.children.len() - 1
            });
        &mut self.children[index].1
    }

    /// The child for the key `json`, which still has its quotes and escapes.
    fn find(&self, json: &str) -> Option<&Self> {
        let named = |key: &str| self.children.iter().find(|(known, _)| *known == key);
        let found = match json.bytes().any(|byte| byte == b'\\') {
            true => named(&serde_json::from_str::<String>(json).ok()?),
            false => named(&json[1..json.len() - 1]),
        };
        found.map(|(_, child)| child)
    }
}

/// A cursor in a JSON document. Its methods return `None` where the document is malformed.
struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    /// Enters an object, and reads up to its last wanted member or its closing brace.
    fn members(&mut self, wanted: &Wanted<'_>, found: &mut [Option<&'a str>]) -> Option<()> {
        self.expect(b'{')?;
        let mut missing = wanted.children.len();
        while missing > 0 && self.peek()? != b'}' {
            let child = self.key(wanted)?;
            match (child, self.peek()?) {
                (Some(Wanted { slot: Some(slot), .. }), _) => found[*slot] = Some(self.value()?),
                (Some(child), b'{') => {
                    self.members(child, found)?;
                    self.leave()?;
                }
                _ => drop(self.value()?),
            }
            missing -= usize::from(child.is_some());
            self.at += usize::from(self.peek()? == b',');
        }
        Some(())
    }

    /// Moves past a key and its colon, and finds it among the children of `wanted`.
    #[inline(always)]
    fn key<'w>(&mut self, wanted: &'w Wanted<'w>) -> Option<Option<&'w Wanted<'w>>> {
        let rest = self.rest();
        for (_, child) in &wanted.children {
            // Keys are short and most differ early, so this loop is cheaper than `memcmp`.
            let spelled = child.spelled.as_bytes();
            if rest.len() >= spelled.len() && spelled.iter().zip(rest).all(|(a, b)| a == b) {
                self.at += spelled.len();
                return Some(Some(child));
            }
        }
        let child = wanted.find(self.string()?);
        self.expect(b':').map(|()| child)
    }

    /// Moves past a value, and returns its raw text.
    #[inline(always)]
    fn value(&mut self) -> Option<&'a str> {
        let start = self.at;
        match self.peek()? {
            b'"' => return self.string(),
            b'{' | b'[' => {
                self.at += 1;
                self.leave()?;
            }
            _ => self.at += self.rest().iter().position(|b| matches!(b, b',' | b'}' | ..=b' '))?,
        }
        self.text.get(start..self.at)
    }

    /// Moves past a string, and returns it with its quotes and escapes.
    fn string(&mut self) -> Option<&'a str> {
        self.expect(b'"')?;
        let (start, bytes) = (self.at - 1, self.text.as_bytes());
        let mut at = self.at;
        loop {
            match bytes.get(at)? {
                b'"' => break,
                b'\\' => at += 2,
                _ => at += 1,
            }
        }
        self.at = at + 1;
        self.text.get(start..self.at)
    }

    /// Moves past the end of the object or array that is open.
    fn leave(&mut self) -> Option<()> {
        if let Some(length) = flat_remainder(self.rest()) {
            self.at += length;
            return Some(());
        }
        let mut depth = 1_usize;
        while depth > 0 {
            match self.peek()? {
                b'"' => self.at -= self.string().map(|_| 1)?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.at += 1;
        }
        Some(())
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Option<()> {
        (self.peek()? == byte).then(|| self.at += 1)
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                ..=b' ' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }
}

/// The length of `bytes` up to and including the brace that closes the current object, scanning a
/// word at a time. `None` if a bracket, an opening brace or an escape comes first, or if the brace
/// is in a string.
fn flat_remainder(bytes: &[u8]) -> Option<usize> {
    let mut quotes = 0;
    for (at, word) in words::of(bytes) {
        // Brackets differ from braces only in this bit.
        let either = word | words::repeated(0x20);
        let stops = equal(either, b'{') | equal(either, b'}') | equal(word, b'\\');
        // An odd number of quotes before the first stop means that it lies in a string.
        quotes ^= equal(word, b'"') & stops.wrapping_sub(1) & !stops;
        if stops != 0 {
            let at = at + words::first(stops);
            return (bytes[at] == b'}' && quotes.count_ones() % 2 == 0).then_some(at + 1);
        }
    }
    None
}
