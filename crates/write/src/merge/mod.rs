//! `MERGE`: updating, deleting and inserting rows by how they match a source's.

mod bind;
mod clause;
mod join;
mod new_keys;
mod run;

use prodelta_core::{Error, Result, Schema};
use prodelta_expr::{Expr, col};
use prodelta_refs::TableHandle;
use prodelta_snapshot::read::{ROW_ID, ROW_VERSION};
use serde_json::json;

use self::bind::Plan;
pub use self::clause::Clause;
use crate::configuration::{ConfigurationBuilder, merge_schemas};
use crate::rows::Input;
use crate::transaction::{Operation, Request, TransactionState, based_on_a_read};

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
    /// `None` if the merge is by an empty key, which binding refuses.
    on: Option<Expr>,
    /// Whether `on` compares a key, which no two inserted rows may share.
    is_by_key: bool,
    matched: Vec<Clause>,
    not_matched: Vec<Clause>,
    not_matched_by_source: Vec<Clause>,
}

/// The work of `Table::merge`.
pub fn merge(table: &TableHandle, source: Input, on: Option<Expr>) -> Merge {
    let statement = Statement { on, ..Statement::default() };
    Merge { request: Request::new(table), source, statement, merge_schema: false }
}

/// The work of `Table::merge_on_key`.
pub fn merge_on_key(table: &TableHandle, source: Input, key: Vec<String>) -> Merge {
    let same = |name: String| col(TARGET).field(&name).null_safe_eq(col(SOURCE).field(name));
    // A key with a row-tracking column cannot be checked for duplicates: new rows have no value
    // there yet.
    let is_by_key = !key.iter().any(|name| is_row_tracking_column(name));
    let mut merge = merge(table, source, key.into_iter().map(same).reduce(Expr::and));
    merge.statement.is_by_key = is_by_key;
    merge
}

impl Merge {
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
based_on_a_read!(Merge);

impl Operation for Merge {
    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let (statement, source_schema) = (self.statement, self.source.schema()?);
        transaction.base()?;
        statement.describe(transaction);
        if source_schema.fields.is_empty() {
            return Err(Error::invalid("the source has no columns"));
        }
        let before = transaction.config()?.clone();
        if self.merge_schema {
            let mut builder = ConfigurationBuilder::of(&before);
            let incoming =
                transaction.without_untyped(statement.stored(&source_schema), before.schema());
            merge_schemas(&mut builder.schema, &incoming, Some(&before));
            transaction.reconfigure(builder)?;
        }
        let plan = Plan::new(&statement, source_schema, transaction)?;
        if plan.changes_rows() {
            transaction.require_removable()?;
        }
        let changed_any_row = run::run(plan, self.source, transaction).await?;
        if !changed_any_row && self.merge_schema {
            transaction.keep_config();
        }
        Ok(())
    }
}

impl Statement {
    fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.matched.iter().chain(&self.not_matched).chain(&self.not_matched_by_source)
    }

    /// The columns of `source` that a clause writes to a column of the same name. Schema evolution
    /// adds only these.
    fn stored(&self, source: &Schema) -> Schema {
        let is_stored = |name: &str| {
            self.clauses().any(|clause| {
                let is_set =
                    clause.sets.iter().any(|(column, _)| column.eq_ignore_ascii_case(name));
                is_set || (clause.copies_source && !is_row_tracking_column(name))
            })
        };
        Schema::new(source.fields.iter().filter(|field| is_stored(&field.name)).cloned())
    }

    fn describe(&self, transaction: &mut TransactionState) {
        let logged =
            |clauses: &[Clause]| json!(Vec::from_iter(clauses.iter().map(Clause::to_json)));
        transaction.name("MERGE");
        transaction
            .parameter("predicate", json!(Vec::from_iter(self.on.iter().map(Expr::to_string))));
        transaction.parameter("matchedPredicates", logged(&self.matched));
        transaction.parameter("notMatchedPredicates", logged(&self.not_matched));
        transaction.parameter("notMatchedBySourcePredicates", logged(&self.not_matched_by_source));
    }
}

/// Whether `name` is a row-tracking column that a scan adds, and so not data to store.
fn is_row_tracking_column(name: &str) -> bool {
    [ROW_ID, ROW_VERSION].iter().any(|ours| ours.eq_ignore_ascii_case(name))
}
