//! The values of identity columns.

use prodelta_core::schema::keys;
use prodelta_core::{DataType, Field};
use prodelta_log::configuration::TableConfiguration;
use prodelta_log::protocol::Feature;

/// An identity column whose values only the table may set. One that takes explicit values promises
/// nothing of them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Identity {
    pub(crate) start: i64,
    pub(crate) step: i64,
    pub(crate) high_water_mark: Option<i64>,
}

impl Identity {
    pub(crate) fn of(config: &TableConfiguration, field: &Field) -> Option<Self> {
        let number = |key| field.metadata.get(key)?.as_i64();
        let explicit = field.metadata.get(keys::IDENTITY_ALLOW_EXPLICIT);
        let identity = Self {
            start: number(keys::IDENTITY_START)?,
            step: number(keys::IDENTITY_STEP).filter(|step| *step != 0)?,
            high_water_mark: number(keys::IDENTITY_HIGH_WATER_MARK),
        };
        let applies = config.protocol().has(Feature::IDENTITY_COLUMNS)
            && field.data_type == DataType::Long
            && explicit.is_none_or(|allowed| *allowed != true);
        applies.then_some(identity)
    }

    /// Whether the table has yet to give out `value`.
    pub(crate) fn is_beyond_mark(&self, value: i64) -> bool {
        self.high_water_mark
            .is_none_or(|mark| if self.step > 0 { value > mark } else { value < mark })
    }

    /// Why the table cannot have generated `value`, if it cannot.
    pub(super) fn fault(&self, value: Option<i64>) -> Option<String> {
        let Self { start, step, .. } = *self;
        let Some(value) = value else { return Some("a null".to_owned()) };
        let distance = i128::from(value) - i128::from(start);
        if distance % i128::from(step) != 0 || distance / i128::from(step) < 0 {
            return Some(format!("{value}, which steps of {step} from {start} do not reach"));
        }
        self.is_beyond_mark(value).then(|| format!("{value}, which is beyond its high-water mark"))
    }
}
