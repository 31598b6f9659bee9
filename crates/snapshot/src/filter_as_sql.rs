//! Stores a filter as its SQL, for `#[serde(with)]`.

use prodelta_expr::Expr;
use serde::ser::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Writes the filter's SQL, or null.
pub fn serialize<S: Serializer>(filter: &Option<Expr>, out: S) -> Result<S::Ok, S::Error> {
    let not_sql = || S::Error::custom("a filter that is not SQL cannot go to another process");
    filter.as_ref().map(|it| it.as_sql().ok_or_else(not_sql)).transpose()?.serialize(out)
}

/// Reads what [`serialize`] wrote.
pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Expr>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.map(Expr::from))
}
