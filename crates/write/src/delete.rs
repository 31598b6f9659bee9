//! Deleting the rows that match a predicate.

use std::sync::Arc;

use prodelta_expr::Expr;
use prodelta_log::Result;
use prodelta_snapshot::HeldTable;
use prodelta_snapshot::read::bind_filter;
use serde_json::json;

use crate::draft::Draft;
use crate::edit::Editor;
use crate::files::is_on_partitions;
use crate::operation::{Operation, Request};
use crate::rows::RowRules;

/// A deletion of rows, as one commit. Await it.
#[derive(Debug)]
#[must_use = "nothing is deleted until this is awaited"]
pub struct Delete {
    request: Request,
    predicate: Expr,
}

impl Delete {
    #[doc(hidden)]
    pub fn new(table: &HeldTable, predicate: Expr) -> Self {
        Self { request: Request::new(table), predicate }
    }
}

crate::awaitable!(Delete);

impl Operation for Delete {
    async fn stage(self, draft: &mut Draft) -> Result<()> {
        let definition = draft.definition()?.clone();
        draft.require_removable()?;
        draft.name("DELETE");
        draft.parameter("predicate", json!([self.predicate.to_string()]));
        let predicate = bind_filter(&definition, &self.predicate, draft.context().now_ms())?;
        let rules = Arc::new(RowRules::none(&definition));
        let mut editor = Editor::new(draft, rules, !is_on_partitions(&predicate, &definition))?;
        editor.delete_where(draft, &predicate).await?;
        let counts = editor.finish(draft).await?;
        draft.metric("numDeletedRows", counts.deleted);
        counts.record(draft);
        Ok(())
    }
}
