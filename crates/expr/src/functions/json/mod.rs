//! Functions on JSON text.

mod path;
mod read;
mod schema;
mod write;

use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["get_json_object"], 2..=2, path::bind),
    Function(&["from_json"], 2..=3, read::bind),
    Function(&["to_json"], 1..=2, write::bind),
    Function(&["schema_of_json"], 1..=2, schema::bind),
];
