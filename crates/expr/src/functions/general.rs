//! Functions that take any type.

use super::{Function, MANY};
use crate::bind;

pub(super) const FUNCTIONS: &[Function] =
    &[Function(&["coalesce"], 1..=MANY, |call| bind::coalesce(call.args))];
