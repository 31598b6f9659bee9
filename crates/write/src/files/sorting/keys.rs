//! A row's sort key: bytes that compare as Spark compares its values.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use prodelta_core::arrays::struct_child;
use prodelta_core::{Error, Result};

use crate::files::settings::ListedColumn;

/// Makes keys of a batch's last column, which numbers its partitions, and then the sort columns.
pub(super) struct SortKeys {
    columns: Vec<ListedColumn>,
    converter: RowConverter,
}

impl SortKeys {
    pub(super) fn new(columns: &[ListedColumn]) -> Result<Self> {
        let fields = columns.iter().map(|ListedColumn { data_type, descending, .. }| {
            let options = SortOptions { descending: *descending, nulls_first: !descending };
            SortField::new_with_options(data_type.to_arrow(), options)
        });
        let fields = [SortField::new(ArrowType::UInt32)].into_iter().chain(fields);
        Ok(Self { columns: columns.to_vec(), converter: RowConverter::new(fields.collect())? })
    }

    pub(super) fn of(&self, rows: &RecordBatch) -> Result<Rows> {
        let mut values = vec![rows.column(rows.num_columns() - 1).clone()];
        for ListedColumn { column, fields, .. } in &self.columns {
            let top = rows.column(*column).clone();
            let leaf = fields.iter().try_fold(top, |parent, name| struct_child(&parent, name));
            values
                .push(normalised(leaf.ok_or_else(|| Error::internal("a sort column is absent"))?));
        }
        Ok(self.converter.convert_columns(&values)?)
    }
}

/// Arrow orders floats by their bits. For Spark both zeros are equal, and every NaN is greatest.
fn normalised(values: ArrayRef) -> ArrayRef {
    // Adding zero turns -0.0 into 0.0.
    match values.data_type() {
        ArrowType::Float32 => Arc::new(
            (values.as_primitive::<Float32Type>())
                .unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN.abs() } else { x + 0.0 }),
        ),
        ArrowType::Float64 => Arc::new(
            (values.as_primitive::<Float64Type>())
                .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN.abs() } else { x + 0.0 }),
        ),
        _ => values,
    }
}
