//! The `WHEN` clauses of a merge.

use prodelta_expr::Expr;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Update,
    Delete,
    Insert,
}

/// What a [`Merge`](crate::Merge) does with a row. In its SQL the table is `t`, the source `s`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Clause {
    pub(super) action: Action,
    /// Whether columns that are not in `sets` are copied from the source, as in `UPDATE SET *`.
    pub(super) copies_source: bool,
    pub(super) sets: Vec<(String, Expr)>,
    pub(super) condition: Option<Expr>,
}

impl Clause {
    /// Updates the columns given by [`set`](Self::set).
    pub fn update() -> Self {
        Self::new(Action::Update, false)
    }

    /// Updates every column that the source has. The others keep their values.
    pub fn update_all() -> Self {
        Self::new(Action::Update, true)
    }

    /// Inserts a row with the columns given by [`set`](Self::set).
    pub fn insert() -> Self {
        Self::new(Action::Insert, false)
    }

    /// Inserts the source's row. Columns that it lacks get their default, or null.
    pub fn insert_all() -> Self {
        Self::new(Action::Insert, true)
    }

    /// Deletes the table's row.
    pub fn delete() -> Self {
        Self::new(Action::Delete, false)
    }

    /// Sets `column`, or a struct's field such as `address.city`.
    pub fn set(mut self, column: impl Into<String>, value: impl Into<Expr>) -> Self {
        self.sets.push((column.into(), value.into()));
        self
    }

    /// Applies the clause only where `condition` is true. Other rows go on to the next clause.
    pub fn when(mut self, condition: impl Into<Expr>) -> Self {
        self.condition = self.condition.into_iter().chain([condition.into()]).reduce(Expr::and);
        self
    }

    fn new(action: Action, copies_source: bool) -> Self {
        Self { action, copies_source, sets: Vec::new(), condition: None }
    }

    pub(super) fn is_set(&self, column: &str) -> bool {
        self.sets.iter().any(|(name, _)| name.eq_ignore_ascii_case(column))
    }

    /// The clause as Spark logs it in `operationParameters`.
    pub(super) fn to_json(&self) -> Value {
        let mut json = json!({"actionType": format!("{:?}", self.action).to_lowercase()});
        if let Some(condition) = &self.condition {
            json["predicate"] = condition.to_string().into();
        }
        json
    }
}
