//! Setting columns in the rows that match a predicate.

use std::sync::Arc;

use prodelta_core::{Error, Result};
use prodelta_expr::{Expr, Scope, lit};
use prodelta_refs::TableHandle;
use prodelta_snapshot::read::{bind_filter, filter_schema};
use serde_json::json;

use crate::maintenance::AutoCompact;
use crate::row_level::{Assignments, BoundClause, Clauses, RowLevelWriter, find_where};
use crate::rows::RowRules;
use crate::transaction::{Operation, Request, TransactionState, dry_run_method, row_operation};

/// An update of rows, as one commit. Await it.
#[derive(Debug, Clone)]
#[must_use = "nothing is updated until this is awaited"]
pub struct Update {
    request: Request,
    sets: Vec<(String, Expr)>,
    filter: Option<Expr>,
}

/// The work of `Table::update`.
pub fn update(table: &TableHandle) -> Update {
    Update { request: Request::new(table), sets: Vec::new(), filter: None }
}

impl Update {
    /// Sets `column`, or a struct's field such as `address.city`. `value` sees the old row.
    pub fn set(mut self, column: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.sets.push((column.into(), value.into()));
        self
    }

    /// Updates only the rows for which `predicate` is true. Several filters must all hold.
    pub fn filter(mut self, predicate: impl Into<Expr>) -> Self {
        self.filter = self.filter.into_iter().chain([predicate.into()]).reduce(Expr::and);
        self
    }

    dry_run_method!();
}

crate::awaitable!(Update);
row_operation!(Update);

impl Operation for Update {
    fn duplicate(&mut self) -> Option<Self> {
        Some(self.clone())
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let (config, now_ms) = (transaction.config()?.clone(), transaction.context().now_ms());
        transaction.require_removable()?;
        transaction.register_hook(&AutoCompact);
        if self.sets.is_empty() {
            return Err(Error::invalid("the update sets no column"));
        }
        transaction.name("UPDATE");
        transaction
            .parameter("predicate", json!(Vec::from_iter(self.filter.iter().map(Expr::to_string))));
        let predicate = bind_filter(&config, &self.filter.unwrap_or(lit(true)), now_ms)?;
        let rules = Arc::new(RowRules::new(&config, transaction.context())?);
        let scope = Scope::new(&filter_schema(&config)).with_now(now_ms.saturating_mul(1000));
        let mut assignments = Assignments::new(&rules, false);
        for (column, value) in &self.sets {
            assignments.set(column, value, &rules, &scope)?;
        }
        let clauses =
            Clauses(vec![BoundClause { condition: None, assignments: Some(assignments) }]);

        let files = transaction.read_files(Some(&predicate)).await?;
        let found = find_where(transaction.storage(), &config, files, predicate);
        let mut row_writer = RowLevelWriter::new(transaction, rules, true)?;
        row_writer.apply(found, &Arc::new(clauses), None).await?;
        let counts = row_writer.finish(transaction).await?;
        transaction.metric("numUpdatedRows", counts.updated);
        counts.record(transaction);
        Ok(())
    }
}
