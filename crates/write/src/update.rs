//! Setting columns in the rows that match a predicate.

use std::sync::Arc;

use prodelta_expr::{Expr, Scope, lit};
use prodelta_log::{Error, Result};
use prodelta_snapshot::HeldTable;
use prodelta_snapshot::read::{bind_filter, filter_schema};
use serde_json::json;

use crate::draft::Draft;
use crate::edit::{Assignments, Editor, Step, Steps, find_where};
use crate::operation::{Operation, Request};
use crate::rows::RowRules;

/// An update of rows, as one commit. Await it.
#[derive(Debug)]
#[must_use = "nothing is updated until this is awaited"]
pub struct Update {
    request: Request,
    sets: Vec<(String, Expr)>,
    filter: Option<Expr>,
}

impl Update {
    #[doc(hidden)]
    pub fn new(table: &HeldTable) -> Self {
        Self { request: Request::new(table), sets: Vec::new(), filter: None }
    }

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
}

crate::awaitable!(Update);

impl Operation for Update {
    async fn stage(self, draft: &mut Draft) -> Result<()> {
        let (definition, now_ms) = (draft.definition()?.clone(), draft.context().now_ms());
        draft.require_removable()?;
        if self.sets.is_empty() {
            return Err(Error::invalid("the update sets no column"));
        }
        draft.name("UPDATE");
        draft
            .parameter("predicate", json!(Vec::from_iter(self.filter.iter().map(Expr::to_string))));
        let predicate = bind_filter(&definition, &self.filter.unwrap_or(lit(true)), now_ms)?;
        let rules = Arc::new(RowRules::new(&definition, draft.context())?);
        let scope = Scope::new(&filter_schema(&definition)).with_now(now_ms.saturating_mul(1000));
        let mut assignments = Assignments::new(&rules, false);
        for (column, value) in &self.sets {
            assignments.set(column, value, &rules, &scope)?;
        }
        let steps = Steps(vec![Step { condition: None, assignments: Some(assignments) }]);

        let files = draft.read_files(Some(&predicate)).await?;
        let found = find_where(draft.storage(), &definition, files, predicate);
        let mut editor = Editor::new(draft, rules, true)?;
        editor.apply(found, &Arc::new(steps), None).await?;
        let counts = editor.finish(draft).await?;
        draft.metric("numUpdatedRows", counts.updated);
        counts.record(draft);
        Ok(())
    }
}
