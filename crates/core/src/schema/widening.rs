//! Type changes that need no rewrite (PROTOCOL.md, "Type Widening").

use serde_json::Value;

use super::{DataType, Field, keys};
use crate::{Error, Result};

impl DataType {
    /// Whether the protocol lets a column of this type become `wider`.
    pub fn widens_to(&self, wider: &Self) -> bool {
        use DataType::*;
        match (self, wider) {
            (Byte, Short | Integer | Long) | (Short, Integer | Long) | (Integer, Long) => true,
            (Byte | Short | Integer | Float, Double) | (Date, TimestampNtz) => true,
            (Byte | Short | Integer, Decimal { precision, scale }) => *precision >= 10 + scale,
            (Long, Decimal { precision, scale }) => *precision >= 20 + scale,
            (Decimal { precision: p1, scale: s1 }, Decimal { precision: p2, scale: s2 }) => {
                self != wider && s2 >= s1 && p2.saturating_sub(*s2) >= p1.saturating_sub(*s1)
            }
            _ => false,
        }
    }

    /// The type in which values of both are compared, if they are two numbers or two times.
    ///
    /// As in SQL, a number meets a float as a `double`. A time without a zone is taken as UTC.
    pub fn common_type(&self, other: &Self) -> Option<Self> {
        use DataType::*;
        let digits = |of: &Self| match *of {
            Byte | Short | Integer => Some((10, 0)),
            Long => Some((20, 0)),
            Decimal { precision, scale } => Some((precision.saturating_sub(scale), scale)),
            _ => None,
        };
        let is_number = |of| matches!(of, &Float | &Double) || digits(of).is_some();
        match (self, other) {
            _ if self == other || other.widens_to(self) => Some(self.clone()),
            _ if self.widens_to(other) => Some(other.clone()),
            (Date | TimestampNtz, Timestamp) | (Timestamp, Date | TimestampNtz) => Some(Timestamp),
            _ => match digits(self).zip(digits(other)) {
                Some((ours, theirs)) => {
                    let (whole, scale) = (ours.0.max(theirs.0), ours.1.max(theirs.1));
                    Some(Decimal { precision: (whole + scale).min(38), scale })
                }
                None => (is_number(self) && is_number(other)).then_some(Double),
            },
        }
    }
}

impl Field {
    /// The recorded changes of this field's type, or of its elements', as (from, to).
    pub fn type_changes(&self) -> Result<Vec<(DataType, DataType)>> {
        let changes = self.metadata.get(keys::TYPE_CHANGES).and_then(Value::as_array);
        let pair = |change: &Value| {
            Ok((DataType::from_json(&change["fromType"])?, DataType::from_json(&change["toType"])?))
        };
        changes.into_iter().flatten().map(pair).collect()
    }

    /// Refuses a recorded type change that a reader could not apply.
    pub fn check_type_changes(&self) -> Result<()> {
        match self.type_changes()?.iter().find(|(from, to)| from != to && !from.widens_to(to)) {
            None => Ok(()),
            Some((from, to)) => Err(Error::unsupported(format!(
                "column `{}` was changed from {from} to {to}, which is not a supported widening",
                self.name
            ))
            .with_column(&self.name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_widening_keeps_every_value() {
        let decimal = |precision, scale| DataType::Decimal { precision, scale };
        assert!(DataType::Integer.widens_to(&decimal(12, 2)));
        assert!(!DataType::Integer.widens_to(&decimal(11, 2)));
        assert!(!DataType::Long.widens_to(&DataType::Double));
        assert!(decimal(5, 2).widens_to(&decimal(7, 4)));
        assert!(!decimal(5, 2).widens_to(&decimal(6, 4)));
        assert!(!DataType::Date.widens_to(&DataType::Timestamp));
    }
}
