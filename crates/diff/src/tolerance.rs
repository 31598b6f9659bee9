//! How far two numbers may lie apart and still count as equal.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use prodelta_core::{Error, Result, Schema};
use prodelta_zset::equal_rows;

/// One kind of tolerance, as the caller gave it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Allowance {
    pub(crate) default: f64,
    /// A later one for a column beats an earlier one.
    pub(crate) by_column: Vec<(String, f64)>,
}

impl Allowance {
    /// Checks the amounts, and spells the names as `schema` does.
    pub(crate) fn resolve(&mut self, schema: &Schema) -> Result<()> {
        let mut amounts = self.by_column.iter().map(|(_, amount)| *amount).chain([self.default]);
        if let Some(wrong) = amounts.find(|amount| !amount.is_finite() || *amount < 0.0) {
            return Err(Error::invalid(format!("a tolerance cannot be {wrong}"))
                .with_hint("Give a number of 0 or more."));
        }
        for (name, _) in &mut self.by_column {
            let field = &schema.fields[schema.require(name)?];
            if !Tolerance::applies_to(&field.data_type.to_arrow()) {
                let message = format!("column `{name}` has no numbers for a tolerance to apply to");
                return Err(Error::invalid(message).with_column(&field.name));
            }
            name.clone_from(&field.name);
        }
        Ok(())
    }

    pub(crate) fn of(&self, column: &str) -> f64 {
        self.by_column.iter().rfind(|(name, _)| name == column).map_or(self.default, |(_, it)| *it)
    }

    /// The same for a state in which the columns have other names, or are missing.
    pub(crate) fn renamed(&self, name_there: impl Fn(&String) -> Option<String>) -> Self {
        let named = self.by_column.iter().filter_map(|(name, it)| Some((name_there(name)?, *it)));
        Self { default: self.default, by_column: named.collect() }
    }
}

/// Two numbers count as equal if they differ by at most `absolute`, plus `relative` times the
/// larger of their magnitudes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Tolerance {
    pub(crate) absolute: f64,
    pub(crate) relative: f64,
}

impl Tolerance {
    pub(crate) const NONE: Self = Self { absolute: 0.0, relative: 0.0 };

    /// Whether it can make a difference to values of this type.
    fn applies_to(data_type: &DataType) -> bool {
        match data_type {
            DataType::Struct(fields) => fields.iter().any(|it| Self::applies_to(it.data_type())),
            DataType::List(item) => Self::applies_to(item.data_type()),
            other => other.is_numeric(),
        }
    }

    /// For each row, whether `old` and `new` count as equal.
    pub(crate) fn equal(self, old: &ArrayRef, new: &ArrayRef) -> Result<BooleanBuffer> {
        let exact = equal_rows(std::slice::from_ref(old), std::slice::from_ref(new), new.len())?;
        if self == Self::NONE || !Self::applies_to(new.data_type()) {
            return Ok(exact);
        }
        let mut close = match new.data_type() {
            DataType::Struct(_) => {
                let mut fields = old.as_struct().columns().iter().zip(new.as_struct().columns());
                let all = BooleanBuffer::new_set(new.len());
                fields.try_fold(all, |all, (old, new)| self.equal(old, new).map(|it| &all & &it))?
            }
            DataType::List(_) => self.close_lists(old, new)?,
            _ => self.close_numbers(old, new)?,
        };
        for nulls in [old.nulls(), new.nulls()].into_iter().flatten() {
            close = &close & nulls.inner();
        }
        Ok(&exact | &close)
    }

    fn close_numbers(self, old: &ArrayRef, new: &ArrayRef) -> Result<BooleanBuffer> {
        let allows = |gap: f64, larger: f64| {
            gap.is_finite() && gap <= self.absolute + self.relative * larger
        };
        if new.data_type().is_floating() {
            let (old, new) = (cast(old, &DataType::Float64)?, cast(new, &DataType::Float64)?);
            let [old, new] = [&old, &new].map(|it| it.as_primitive::<Float64Type>().values());
            return Ok(BooleanBuffer::collect_bool(new.len(), |row| {
                allows((old[row] - new[row]).abs(), old[row].abs().max(new[row].abs()))
            }));
        }
        // Exact numbers are subtracted exactly, so that a gap of one cent is within 0.01.
        let (exact_type, unit) = match *new.data_type() {
            DataType::Decimal128(_, scale) => (new.data_type().clone(), 10_f64.powi(scale.into())),
            _ => (DataType::Decimal128(20, 0), 1.0),
        };
        let (old, new) = (cast(old, &exact_type)?, cast(new, &exact_type)?);
        let [old, new] = [&old, &new].map(|it| it.as_primitive::<Decimal128Type>().values());
        Ok(BooleanBuffer::collect_bool(new.len(), |row| {
            let larger = old[row].unsigned_abs().max(new[row].unsigned_abs());
            allows(old[row].abs_diff(new[row]) as f64 / unit, larger as f64 / unit)
        }))
    }

    fn close_lists(self, old: &ArrayRef, new: &ArrayRef) -> Result<BooleanBuffer> {
        let (old, new) = (old.as_list::<i32>(), new.as_list::<i32>());
        let is_as_long = |row: &usize| old.value_length(*row) == new.value_length(*row);
        let [old_items, new_items] = [old, new].map(|list| {
            let offsets = list.value_offsets();
            let items = (0..list.len()).filter(is_as_long);
            let items = items.flat_map(|row| offsets[row] as u32..offsets[row + 1] as u32);
            take(list.values(), &UInt32Array::from_iter_values(items), None)
        });
        let (items, mut end) = (self.equal(&old_items?, &new_items?)?, 0);
        Ok(BooleanBuffer::from_iter((0..new.len()).map(|row| {
            is_as_long(&row) && {
                let length = new.value_length(row) as usize;
                end += length;
                items.slice(end - length, length).count_set_bits() == length
            }
        })))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Decimal128Array, Float64Array, Int64Array, ListArray};

    use super::*;

    fn equal(
        (absolute, relative): (f64, f64),
        old: impl Array + 'static,
        new: impl Array + 'static,
    ) -> String {
        let found = Tolerance { absolute, relative }
            .equal(&(Arc::new(old) as _), &(Arc::new(new) as _))
            .unwrap();
        found.iter().map(|is_equal| if is_equal { '=' } else { '~' }).collect()
    }

    #[test]
    fn null_nan_and_infinity_equal_only_themselves() {
        let (nan, infinity) = (Some(f64::NAN), Some(f64::INFINITY));
        let old = Float64Array::from(vec![Some(1.0), None, None, nan, nan, infinity, infinity]);
        let new = Float64Array::from(vec![
            Some(2.0),
            None,
            Some(0.0),
            nan,
            Some(1.0),
            infinity,
            Some(1.0),
        ]);
        assert_eq!(equal((5.0, 9.0), old, new), "==~=~=~");
    }

    #[test]
    fn exact_numbers_are_subtracted_exactly() {
        let cents = |values: [i128; 2]| {
            Decimal128Array::from(values.to_vec()).with_precision_and_scale(10, 2).unwrap()
        };
        assert_eq!(equal((0.01, 0.0), cents([110, 110]), cents([111, 112])), "=~");
        let old = Int64Array::from(vec![i64::MAX, i64::MAX, i64::MIN]);
        let new = Int64Array::from(vec![i64::MAX - 1, i64::MAX - 2, i64::MAX]);
        assert_eq!(equal((1.0, 0.0), old, new), "=~~");
    }

    #[test]
    fn lists_are_close_if_all_their_items_are() {
        let lists = |lists: [&[f64]; 4]| {
            let lists = lists.map(|list| Some(list.iter().copied().map(Some)));
            ListArray::from_iter_primitive::<Float64Type, _, _>(lists)
        };
        let old = lists([&[100.0], &[1.0, 2.0], &[100.0, 100.0], &[200.0]]);
        let new = lists([&[101.0], &[1.0], &[100.0, 105.0], &[198.5]]);
        assert_eq!(equal((0.0, 0.01), old, new), "=~~=");
    }
}
