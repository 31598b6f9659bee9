//! Deleting the rows that match a predicate.

use std::sync::Arc;

use prodelta_core::Result;
use prodelta_expr::Expr;
use prodelta_refs::TableHandle;
use prodelta_snapshot::read::bind_filter;
use serde_json::json;

use crate::files::is_on_partitions;
use crate::maintenance::AutoCompact;
use crate::row_level::RowLevelWriter;
use crate::rows::RowRules;
use crate::transaction::{Operation, Request, TransactionState, dry_run_method, row_operation};

/// A deletion of rows, as one commit. Await it.
#[derive(Debug, Clone)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct Delete {
    request: Request,
    predicate: Expr,
}

/// The work of `Table::delete`.
pub fn delete(table: &TableHandle, predicate: Expr) -> Delete {
    Delete { request: Request::new(table), predicate }
}

impl Delete {
    dry_run_method!();
}

crate::awaitable!(Delete);
row_operation!(Delete);

impl Operation for Delete {
    fn duplicate(&mut self) -> Option<Self> {
        Some(self.clone())
    }

    async fn stage(self, transaction: &mut TransactionState) -> Result<()> {
        let config = transaction.config()?.clone();
        transaction.require_removable()?;
        transaction.register_hook(&AutoCompact);
        transaction.name("DELETE");
        transaction.parameter("predicate", json!([self.predicate.to_string()]));
        let predicate = bind_filter(&config, &self.predicate, transaction.context().now_ms())?;
        let rules = Arc::new(RowRules::none(&config));
        let mut row_writer =
            RowLevelWriter::new(transaction, rules, !is_on_partitions(&predicate, &config))?;
        row_writer.delete_where(transaction, &predicate).await?;
        let counts = row_writer.finish(transaction).await?;
        transaction.metric("numDeletedRows", counts.deleted);
        counts.record(transaction);
        Ok(())
    }
}
