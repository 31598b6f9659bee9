//! Stores a filter as its SQL, for `#[serde(with)]`.

use prodelta_expr::Expr;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Writes the filter's SQL, or null.
pub fn serialize<S: Serializer>(filter: &Option<Expr>, out: S) -> Result<S::Ok, S::Error> {
    filter.as_ref().map(Expr::to_string).serialize(out)
}

/// Reads what [`serialize`] wrote.
pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Expr>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.map(Expr::from))
}
