//! A merge as the caller states it: how rows match, and what is done with them.

use prodelta_core::{Error, Result, Schema};
use prodelta_expr::{Expr, col};
use prodelta_log::configuration::{parse_key, property};
use prodelta_snapshot::read::{ROW_ID, ROW_VERSION};
use serde_json::json;

use super::Clause;
use crate::transaction::TransactionState;

pub(super) const TARGET: &str = "t";
pub(super) const SOURCE: &str = "s";

#[derive(Debug, Clone, Default)]
pub(super) struct Statement {
    /// `None` if rows match by `key`.
    pub(super) on: Option<Expr>,
    pub(super) key: Vec<String>,
    pub(super) matched: Vec<Clause>,
    pub(super) not_matched: Vec<Clause>,
    pub(super) not_matched_by_source: Vec<Clause>,
    /// The source's columns that `update_all` and `insert_all` leave out.
    pub(super) except: Vec<String>,
}

impl Statement {
    /// The predicate by which rows match.
    pub(super) fn condition(&self) -> Option<Expr> {
        let same = |name| col(TARGET).field(name).null_safe_eq(col(SOURCE).field(name));
        self.on.clone().or_else(|| self.key.iter().map(same).reduce(Expr::and))
    }

    /// Whether rows match by a key that no two inserted rows may share. One with a row-tracking
    /// column cannot be checked, as new rows have no value there yet.
    pub(super) fn is_by_key(&self) -> bool {
        self.on.is_none() && !self.key.iter().any(|name| is_row_tracking_column(name))
    }

    /// Whether it says what the rows of a missing table would be.
    pub(super) fn can_create_table(&self) -> bool {
        self.is_by_key() && self.not_matched.iter().any(|clause| clause.copies_source)
    }

    /// Takes the key from `list`, the value of the table's `prodelta.key`.
    pub(super) fn use_default_key(&mut self, list: Option<&str>) -> Result<()> {
        self.key = parse_key(list.unwrap_or_default()).map(str::to_owned).collect();
        match self.key.is_empty() {
            true => Err(Error::invalid("the key has no columns")
                .with_hint(format!("Name them with `key`, or in the property {}.", property::KEY))
                .with_option("key")),
            false => Ok(()),
        }
    }

    pub(super) fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.matched.iter().chain(&self.not_matched).chain(&self.not_matched_by_source)
    }

    pub(super) fn is_excepted(&self, name: &str) -> bool {
        self.except.iter().any(|excepted| excepted.to_lowercase() == name.to_lowercase())
    }

    /// Fails unless `source` has the key, and stores it.
    pub(super) fn check_source(&self, source: &Schema) -> Result<()> {
        for name in &self.key {
            source.require(name).map_err(|it| it.prefixed("the input lacks a part of the key"))?;
            if self.is_excepted(name) {
                let message = format!("column `{name}` is a part of the key, and must be stored");
                return Err(Error::invalid(message).with_column(name));
            }
        }
        Ok(())
    }

    /// The columns of `source` that a clause writes to a column of the same name. Schema evolution
    /// adds only these.
    pub(super) fn stored(&self, source: &Schema) -> Schema {
        let is_stored = |name: &str| {
            self.clauses().any(|clause| clause.is_set(name) || self.copies(clause, name))
        };
        Schema::new(source.fields.iter().filter(|field| is_stored(&field.name)).cloned())
    }

    /// Whether `clause` takes the source's column `name` as it is.
    pub(super) fn copies(&self, clause: &Clause, name: &str) -> bool {
        let is_left_out = clause.is_set(name) || self.is_excepted(name);
        clause.copies_source && !is_left_out && !is_row_tracking_column(name)
    }

    pub(super) fn describe(&self, transaction: &mut TransactionState) {
        let logged =
            |clauses: &[Clause]| json!(Vec::from_iter(clauses.iter().map(Clause::to_json)));
        let on = self.condition().map(|on| on.to_string());
        transaction.name("MERGE");
        transaction.parameter("predicate", json!(Vec::from_iter(on)));
        transaction.parameter("matchedPredicates", logged(&self.matched));
        transaction.parameter("notMatchedPredicates", logged(&self.not_matched));
        transaction.parameter("notMatchedBySourcePredicates", logged(&self.not_matched_by_source));
    }
}

/// Whether `name` is a row-tracking column that a scan adds, and so not data to store.
pub(super) fn is_row_tracking_column(name: &str) -> bool {
    [ROW_ID, ROW_VERSION].iter().any(|ours| ours.eq_ignore_ascii_case(name))
}
