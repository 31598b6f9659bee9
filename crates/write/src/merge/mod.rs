//! `MERGE`: updating, deleting and inserting rows by how they match a source's.

mod bind;
mod clause;
mod join;
mod new_keys;
mod run;

use prodelta_expr::{Expr, col};
use prodelta_log::{Error, Result, Schema};
use prodelta_snapshot::HeldTable;
use prodelta_snapshot::read::{ROW_ID, ROW_VERSION};
use serde_json::json;

use self::bind::Plan;
pub use self::clause::Clause;
use crate::design::{Design, merge_schemas};
use crate::draft::Draft;
use crate::operation::{Operation, Request};
use crate::rows::Input;

const TARGET: &str = "t";
const SOURCE: &str = "s";

/// A merge of a source's rows into a table, as one commit. Add clauses, then await it.
///
/// Each row takes the first clause of its kind whose condition holds. If two source rows match one
/// row of the table, the merge fails, unless it only inserts or deletes every match. A merge by key
/// also fails if it would insert two rows with one key.
#[derive(Debug)]
#[must_use = "nothing is merged until this is awaited"]
pub struct Merge {
    request: Request,
    source: Input,
    statement: Statement,
    merge_schema: bool,
}

#[derive(Debug, Default)]
struct Statement {
    /// `None` for a key without columns.
    on: Option<Expr>,
    /// Whether `on` compares a key, which no two inserted rows may share.
    is_by_key: bool,
    matched: Vec<Clause>,
    not_matched: Vec<Clause>,
    not_matched_by_source: Vec<Clause>,
}

impl Merge {
    #[doc(hidden)]
    pub fn new(table: &HeldTable, source: Input, on: Option<Expr>) -> Self {
        let statement = Statement { on, ..Statement::default() };
        Self { request: Request::new(table), source, statement, merge_schema: false }
    }

    #[doc(hidden)]
    pub fn on_key(table: &HeldTable, source: Input, key: Vec<String>) -> Self {
        let same = |name: String| col(TARGET).field(&name).null_safe_eq(col(SOURCE).field(name));
        // New rows have no row ID yet, and each gets its own.
        let is_by_key = !key.iter().any(|name| describes_row(name));
        let mut merge = Self::new(table, source, key.into_iter().map(same).reduce(Expr::and));
        merge.statement.is_by_key = is_by_key;
        merge
    }

    /// Updates or deletes rows of the table that match a source row.
    pub fn when_matched(mut self, clause: Clause) -> Self {
        self.statement.matched.push(clause);
        self
    }

    /// Inserts source rows that match no row of the table.
    pub fn when_not_matched(mut self, clause: Clause) -> Self {
        self.statement.not_matched.push(clause);
        self
    }

    /// Updates or deletes rows of the table that match no source row.
    pub fn when_not_matched_by_source(mut self, clause: Clause) -> Self {
        self.statement.not_matched_by_source.push(clause);
        self
    }

    /// Adds to the table the source's new columns that a clause sets.
    pub fn merge_schema(mut self) -> Self {
        self.merge_schema = true;
        self
    }
}

crate::awaitable!(Merge);

impl Operation for Merge {
    async fn stage(self, draft: &mut Draft) -> Result<()> {
        let (statement, source_schema) = (self.statement, self.source.schema()?);
        draft.base()?;
        statement.describe(draft);
        if source_schema.fields.is_empty() {
            return Err(Error::invalid("the source has no columns"));
        }
        let before = draft.definition()?.clone();
        if self.merge_schema {
            let mut design = Design::of(&before);
            let incoming = draft.without_untyped(statement.stored(&source_schema), before.schema());
            merge_schemas(&mut design.schema, &incoming, Some(&before));
            draft.redesign(design)?;
        }
        let plan = Plan::new(&statement, source_schema, draft)?;
        if plan.changes_rows() {
            draft.require_removable()?;
        }
        let changed_any_row = run::run(plan, self.source, draft).await?;
        if !changed_any_row && self.merge_schema {
            draft.keep_definition();
        }
        Ok(())
    }
}

impl Statement {
    fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.matched.iter().chain(&self.not_matched).chain(&self.not_matched_by_source)
    }

    /// The columns of `source` that the clauses store under their own names.
    fn stored(&self, source: &Schema) -> Schema {
        let is_stored = |name: &str| {
            self.clauses().any(|clause| {
                let is_set =
                    clause.sets.iter().any(|(column, _)| column.eq_ignore_ascii_case(name));
                is_set || (clause.copies_source && !describes_row(name))
            })
        };
        Schema::new(source.fields.iter().filter(|field| is_stored(&field.name)).cloned())
    }

    fn describe(&self, draft: &mut Draft) {
        let logged =
            |clauses: &[Clause]| json!(Vec::from_iter(clauses.iter().map(Clause::to_json)));
        draft.name("MERGE");
        draft.parameter("predicate", json!(Vec::from_iter(self.on.iter().map(Expr::to_string))));
        draft.parameter("matchedPredicates", logged(&self.matched));
        draft.parameter("notMatchedPredicates", logged(&self.not_matched));
        draft.parameter("notMatchedBySourcePredicates", logged(&self.not_matched_by_source));
    }
}

/// Whether a scan adds a column of this name, which is then not one to store.
fn describes_row(name: &str) -> bool {
    [ROW_ID, ROW_VERSION].iter().any(|ours| ours.eq_ignore_ascii_case(name))
}
