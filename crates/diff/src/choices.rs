//! What the caller chose, and what that means for the columns of two states.

use prodelta_core::Result;
use prodelta_core::schema::find_name;
use prodelta_expr::Expr;
use prodelta_snapshot::Snapshot;

use crate::tolerance::{Allowance, Tolerance};

#[derive(Debug, Clone, Default)]
pub(crate) struct Choices {
    pub(crate) key: Option<Vec<String>>,
    pub(crate) columns: Option<Vec<String>>,
    pub(crate) ignored: Vec<String>,
    pub(crate) filter: Option<Expr>,
    pub(crate) absolute: Allowance,
    pub(crate) relative: Allowance,
    /// Whether the states may be of different tables.
    pub(crate) unrelated: bool,
}

impl Choices {
    /// The same choices for two states, checked, and with names spelled as the states do.
    pub(crate) fn resolved(&self, old: Option<&Snapshot>, new: &Snapshot) -> Result<Self> {
        let (mut resolved, schema) = (self.clone(), new.schema());
        resolved.absolute.resolve(schema)?;
        resolved.relative.resolve(schema)?;
        let states = || [Some(new), old].into_iter().flatten();
        for name in &mut resolved.ignored {
            let found = states().find_map(|state| state.schema().field(name));
            *name = match found {
                Some(field) => field.name.clone(),
                None => schema.fields[schema.require(name)?].name.clone(),
            };
        }
        if let Some(old) = old.filter(|_| self.unrelated) {
            let declared =
                states().map(|it| Vec::from_iter(it.config().key_names().map(Into::into)));
            resolved.key = self.key.clone().or(declared.into_iter().find(|key| !key.is_empty()));
            for name in resolved.key.iter().flatten() {
                old.schema().require(name).map_err(|it| it.prefixed("the left side's key"))?;
                schema.require(name).map_err(|it| it.prefixed("the right side's key"))?;
            }
        }
        Ok(resolved)
    }

    pub(crate) fn ignores(&self, column: &str) -> bool {
        find_name(self.ignored.iter().map(String::as_str), column).is_some()
    }

    pub(crate) fn tolerance_of(&self, column: &str) -> Tolerance {
        Tolerance { absolute: self.absolute.of(column), relative: self.relative.of(column) }
    }
}
