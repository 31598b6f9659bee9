//! Converting, completing and validating a caller's rows before they are written.

mod checks;
mod convert;
mod identity;
mod input;
mod rules;

pub use self::convert::convert;
pub use self::input::Input;
pub(crate) use self::input::{InputMapping, not_in_table};
pub use self::rules::RowRules;
