//! Java's regular expressions, run by the `regex` crate.

use std::ops::Range;

use prodelta_core::{Error, Result};
use regex::{CaptureLocations, Regex};

use super::regex_syntax::{Translation, translate};

pub(super) struct JavaRegex {
    java: String,
    regex: Regex,
    syntax: Translation,
}

/// A search through one text at a time.
pub(super) struct Matcher<'a> {
    regex: &'a JavaRegex,
    found: CaptureLocations,
    end: usize,
}

impl JavaRegex {
    /// A pattern whose matches have the same extent and groups as in Java.
    pub(super) fn new(java: &str) -> Result<Self> {
        Self::compile(java, true)
    }

    /// A pattern that is good only for [`Self::is_match`].
    pub(super) fn for_testing(java: &str) -> Result<Self> {
        Self::compile(java, false)
    }

    fn compile(java: &str, needs_extent: bool) -> Result<Self> {
        let refusal = |cause: &str| {
            Error::unsupported(format!("the pattern '{java}' is not supported: it has {cause}"))
        };
        let syntax = translate(java, needs_extent).map_err(refusal)?;
        let regex = Regex::new(&syntax.rust)
            .map_err(|error| refusal("a malformed or very large part").with_source(error))?;
        Ok(Self { java: java.to_owned(), regex, syntax })
    }

    /// The number of groups, without group 0.
    pub(super) fn group_count(&self) -> usize {
        self.syntax.groups.len() - 1
    }

    pub(super) fn group_named(&self, name: &str) -> Option<usize> {
        let number = self.regex.capture_names().position(|known| known == Some(name))?;
        self.syntax.groups.iter().position(|group| *group == number)
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool> {
        self.check(text).map(|()| self.regex.is_match(text))
    }

    pub(super) fn matcher(&self) -> Matcher<'_> {
        Matcher { regex: self, found: self.regex.capture_locations(), end: 0 }
    }

    /// Whether other letters are word characters for `\b` depends on the version of Java.
    fn check(&self, text: &str) -> Result<()> {
        if !self.syntax.has_word_boundary || text.is_ascii() {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            r"the \b in '{}' is not supported for text that is not ASCII",
            self.java
        )))
    }
}

impl Matcher<'_> {
    /// The first match after `previous`. As in Java, an empty match may follow another directly.
    pub(super) fn find(
        &mut self,
        text: &str,
        previous: Option<&Range<usize>>,
    ) -> Result<Option<Range<usize>>> {
        let start = match previous {
            None => self.regex.check(text).map(|()| 0)?,
            Some(previous) if !previous.is_empty() => previous.end,
            Some(previous) => match text[previous.end..].chars().next() {
                None => return Ok(None),
                Some(c) if c.len_utf16() == 1 => previous.end + c.len_utf8(),
                // Java would go on in the middle of the surrogate pair.
                Some(c) => {
                    return Err(Error::unsupported(format!(
                        "an empty match of '{}' before '{c}' is not supported",
                        self.regex.java
                    )));
                }
            },
        };
        let Some(whole) = self.regex.regex.captures_read_at(&mut self.found, text, start) else {
            return Ok(None);
        };
        let marked = self.regex.syntax.ends.iter().find_map(|end| self.found.get(*end));
        self.end = marked.map_or(whole.end(), |(at, _)| at);
        Ok(Some(whole.start()..self.end))
    }

    /// A group of the last match, which is empty if it took no part.
    pub(super) fn group<'t>(&self, text: &'t str, number: usize) -> Result<&'t str> {
        let group = self.regex.syntax.groups.get(number).ok_or_else(|| {
            Error::invalid(format!("the pattern '{}' has no such group", self.regex.java))
        })?;
        Ok(self
            .found
            .get(*group)
            .map_or("", |(start, end)| &text[start.min(self.end)..end.min(self.end)]))
    }
}
