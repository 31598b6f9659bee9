//! Converting, completing and validating a caller's rows before they are written.

mod checks;
mod convert;
mod decode;
mod identity;
mod input;
mod mapping;
mod rejects;
mod rules;
mod spool;
mod value_limits;
mod wkb;

pub use self::convert::convert;
pub(crate) use self::convert::{check_convertible, not_in_table};
pub(crate) use self::decode::{Decoder, Encoding, NewFields};
pub use self::input::Input;
pub(crate) use self::mapping::InputMapping;
pub use self::rejects::Rejected;
pub(crate) use self::rejects::{Rejects, Screen, rejects_method};
pub use self::rules::RowRules;
pub(crate) use self::rules::{default_values, in_column};
pub(crate) use self::spool::Spool;

/// Spark allows these in a column's name only under column mapping.
pub(crate) const NEEDS_MAPPING: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];
