//! From the rows that a caller brings to rows that the table accepts.

mod checks;
mod convert;
mod identity;
mod input;
mod rules;

pub use self::convert::convert;
pub use self::input::Input;
pub(crate) use self::input::{Intake, not_in_table};
pub use self::rules::RowRules;
