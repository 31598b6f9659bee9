//! Merging the small values that a configuration is made of.

use super::SchemaConflict;

/// One thing as the base, the source and the target have it.
#[derive(Debug, Clone, Copy)]
pub(super) struct ThreeWay<T> {
    pub(super) base: T,
    pub(super) source: T,
    pub(super) target: T,
}

impl<T> ThreeWay<T> {
    pub(super) fn map<U>(&self, mut part: impl FnMut(&T) -> U) -> ThreeWay<U> {
        ThreeWay { base: part(&self.base), source: part(&self.source), target: part(&self.target) }
    }

    pub(super) fn all(&self) -> [&T; 3] {
        [&self.base, &self.source, &self.target]
    }
}

impl<T: PartialEq> ThreeWay<T> {
    /// The value of the side that changed it, or `None` if both did, differently.
    pub(super) fn merged(self) -> Option<T> {
        let Self { base, source, target } = self;
        if source == base || source == target {
            return Some(target);
        }
        (target == base).then_some(source)
    }
}

/// The conflicts between two configurations that have been found so far.
#[derive(Debug, Default)]
pub(super) struct SchemaConflicts(pub(super) Vec<SchemaConflict>);

impl SchemaConflicts {
    pub(super) fn of_table(&mut self, reason: impl Into<String>) {
        self.0.push(SchemaConflict { column: None, reason: reason.into() });
    }

    pub(super) fn of_column(&mut self, column: &str, what: &str) {
        let reason = format!("column `{column}` {what}");
        self.0.push(SchemaConflict { column: Some(column.to_owned()), reason });
    }
}
