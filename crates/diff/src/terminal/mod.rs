//! Text for a terminal: escaped, measured, cut and aligned. Diff reports and the command line's
//! tables are both laid out with it.

mod cell;
mod escape;
mod grid;

pub use self::cell::Align;
pub(crate) use self::cell::{GAP, cut, excerpt, widen};
pub use self::escape::{printable, printable_lines};
pub use self::grid::Grid;
