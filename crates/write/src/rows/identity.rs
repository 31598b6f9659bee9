//! Numbering the rows of an identity column (PROTOCOL.md, "Identity Columns").

use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::Int64Array;
use prodelta_core::schema::keys;
use prodelta_core::{DataType, Error, Field, Result};

/// The generator of an identity column's values.
#[derive(Debug)]
pub(super) struct Identity {
    first: i128,
    step: i128,
    given: AtomicU64,
    pub(super) allows_explicit: bool,
}

impl Identity {
    pub(super) fn of(field: &Field) -> Result<Option<Self>> {
        let number = |key| Some(i128::from(field.metadata.get(key)?.as_i64()?));
        let Some(start) = number(keys::IDENTITY_START) else { return Ok(None) };
        let step = number(keys::IDENTITY_STEP).unwrap_or(0);
        if step == 0 || field.data_type != DataType::Long {
            return Err(Error::invalid(
                "an identity column must be a bigint with a step other than 0",
            ));
        }
        // Start at the first `start + n * step` beyond the high-water mark. The mark itself may lie
        // off that sequence, or before `start`.
        let steps = number(keys::IDENTITY_HIGH_WATER_MARK)
            .map_or(0, |mark| (((mark - start) * step.signum()).div_euclid(step.abs()) + 1).max(0));
        let allows_explicit = field.metadata.get(keys::IDENTITY_ALLOW_EXPLICIT);
        Ok(Some(Self {
            first: start + steps * step,
            step,
            given: AtomicU64::new(0),
            allows_explicit: allows_explicit.is_some_and(|allowed| *allowed == true),
        }))
    }

    pub(super) fn take(&self, count: usize) -> Result<Int64Array> {
        let first = self.given.fetch_add(count as u64, Ordering::Relaxed);
        let values = (first..first + count as u64).map(|index| self.value(index));
        let used_up = || Error::invalid("the identity values are used up");
        values.collect::<Option<Vec<_>>>().map(Into::into).ok_or_else(used_up)
    }

    /// The last value given out, if there was any.
    pub(super) fn high_water_mark(&self) -> Option<i64> {
        self.value(self.given.load(Ordering::Relaxed).checked_sub(1)?)
    }

    fn value(&self, index: u64) -> Option<i64> {
        self.step.checked_mul(index.into())?.checked_add(self.first)?.try_into().ok()
    }
}
