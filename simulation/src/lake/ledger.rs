//! What readers of the lake may see. Each publish adds the row of one *token* to several tables.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Rows;
use crate::{Verdict, promise};

/// The row of each table that everybody updates, so that there are conflicts. Tokens are positive,
/// and the rows of the outside writer negative.
pub(super) const HOT_ROW: i64 = 0;
pub(super) const APPEND_ONLY: &str = "c";

/// The rows of each table, by name.
pub(super) type Contents = BTreeMap<String, Rows>;

#[derive(Default)]
pub(super) struct Ledger {
    /// The tables that each token goes to.
    tokens: BTreeMap<i64, Vec<String>>,
    /// The tokens that were acknowledged, or that some reader has seen.
    published: BTreeSet<i64>,
    /// The tokens whose publishers were told that nothing was committed.
    denied: BTreeSet<i64>,
    /// The outside writer's acknowledged rows.
    outside: Vec<(&'static str, i64)>,
    /// The table whose hot row the latest publisher updates.
    pub(super) contested: Option<String>,
}

impl Ledger {
    pub(super) fn new_token(&mut self, tables: impl Fn(i64) -> Vec<String>) -> (i64, Vec<String>) {
        let token = self.tokens.len() as i64 + 1;
        (token, self.tokens.entry(token).or_insert(tables(token)).clone())
    }

    pub(super) fn acknowledge(&mut self, token: i64) {
        self.published.insert(token);
    }

    pub(super) fn deny(&mut self, token: i64) -> Verdict {
        promise!(!self.published.contains(&token), "token {token} was seen, and then refused");
        self.denied.insert(token);
        Ok(())
    }

    pub(super) fn acknowledge_outside(&mut self, table: &'static str, id: i64) {
        self.outside.push((table, id));
    }

    /// The tokens that a read which begins now must see.
    pub(super) fn published(&self) -> BTreeSet<i64> {
        self.published.clone()
    }

    /// Checks a read that began when the tokens `owed` were published.
    pub(super) fn observe(&mut self, found: &Contents, owed: &BTreeSet<i64>) -> Verdict {
        let seen = self.whole_tokens(found)?;
        promise!(seen.is_superset(owed), "only the tokens {seen:?}, after {owed:?} were published");
        self.published.extend(seen);
        Ok(())
    }

    /// Fails unless `found`, the state called `what`, has just the `expected` tokens, each once.
    pub(super) fn require_exactly(
        &self,
        found: &Contents,
        expected: &[i64],
        what: &str,
    ) -> Verdict {
        let seen = self.whole_tokens(found)?;
        let is_right = seen.len() == expected.len() && expected.iter().all(|it| seen.contains(it));
        promise!(is_right, "{what} has the tokens {seen:?}, and the history {expected:?}");
        Ok(())
    }

    pub(super) fn require_outside_rows(&self, found: &Contents) -> Verdict {
        for (table, id) in &self.outside {
            promise!(
                found[*table].contains_key(id),
                "the outside writer's row {id} of `{table}` is lost"
            );
        }
        Ok(())
    }

    /// The tokens in `found`. Each must be in all of its tables.
    pub(super) fn whole_tokens(&self, found: &Contents) -> Verdict<BTreeSet<i64>> {
        let mut seen = BTreeSet::new();
        for (name, rows) in found {
            promise!(!rows.is_empty(), "the table `{name}` without its rows");
            seen.extend(rows.keys().filter(|id| **id > 0));
            seen.extend(rows.get(&HOT_ROW).map(|row| row.1).filter(|token| *token > 0));
        }
        for token in &seen {
            promise!(!self.denied.contains(token), "token {token}, whose publisher was refused");
            for table in &self.tokens[token] {
                let is_there = found.get(table).is_some_and(|rows| rows.contains_key(token));
                promise!(is_there, "a part of a lake commit: token {token} is not in `{table}`");
            }
        }
        Ok(seen)
    }
}
