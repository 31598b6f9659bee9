//! Strings in double quotes that were probably meant as names, as other dialects take them.

use prodelta_core::{Error, Result};

use crate::syntax::{Ast, Form};
use crate::{BoundExpr, Scope};

/// Refuses the root of `ast` if it is such a string, or tests one. `args` are its bound operands.
pub(super) fn check(ast: &Ast, args: &[BoundExpr], scope: &Scope) -> Result<()> {
    if scope.is_stored() {
        return Ok(());
    }
    let tested = match &ast.form {
        Form::DoubleQuoted(text) if scope.spells_column(text) => {
            return Err(refusal(text, "spells the name of a column"));
        }
        Form::Compare(_) => &ast.args[..],
        Form::In | Form::Between | Form::Like { .. } | Form::LikeEach { .. } | Form::IsNull => {
            &ast.args[..1]
        }
        _ => return Ok(()),
    };
    // A misspelt name would make the test true or false for every row.
    let text = tested.iter().find_map(|side| match &side.form {
        Form::DoubleQuoted(text) => Some(text),
        _ => None,
    });
    match text.filter(|_| !args.iter().any(BoundExpr::uses_columns)) {
        Some(text) => Err(refusal(text, "is tested against no column")),
        None => Ok(()),
    }
}

fn refusal(text: &str, fault: &str) -> Error {
    Error::invalid(format!("\"{text}\" is a string in Spark SQL, but {fault}")).with_hint(
        "Put a column's name in `backticks`, each part of a path by itself, and a string in \
         'single quotes'.",
    )
}
