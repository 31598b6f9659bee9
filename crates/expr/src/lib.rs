//! Spark SQL expressions over Arrow: parsing, evaluation and pruning.
//!
//! An [`Expr`] is text or a tree of names. Binding it to a schema resolves the names, makes every
//! conversion explicit and folds constants. The result is evaluated on record batches, or used to
//! prune files by their statistics. The meaning is that of Spark 4.2 in ANSI mode, in UTC.
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod bind;
mod bound;
mod calendar;
mod cast;
mod cell;
mod embedding;
mod eval;
mod expr;
mod functions;
mod json;
mod literal;
mod lookup;
mod padding;
mod prune;
mod row_expr;
mod scope;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod variant;
mod zone;

pub use crate::expr::{Expr, col, lit};
pub use crate::literal::Literal;
pub use crate::row_expr::RowExpr;
pub use crate::syntax::{parse_schema, parse_type};
pub use crate::{
    bound::{BoundExpr, ColumnPath},
    calendar::epoch_days,
    cast::{cast_text, try_cast_text},
    embedding::Step,
    expr::parse_assignment,
    functions::function_names,
    lookup::Lookup,
    padding::{Padding, padded, schema_with_padding},
    prune::{Bounds, ColumnStatistics, Statistics, StatisticsNeed, Verdict},
    scope::{Scope, check_comparable},
    syntax::{Comparison, parse_column_path, unescape},
    types::common_type,
};
