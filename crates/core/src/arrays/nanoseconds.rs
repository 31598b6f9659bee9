//! Cutting timestamps to the microseconds that Delta stores.

use arrow::array::{Array, ArrayData, PrimitiveArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, TimeUnit, TimestampNanosecondType};

use super::assemble;
use crate::Result;

/// `rows` with each timestamp, at any depth, moved back to a whole microsecond. No type changes.
pub fn truncate_nanoseconds(rows: &RecordBatch) -> Result<RecordBatch> {
    let columns = rows.columns().iter().map(|column| truncated(column.to_data()).map(make_array));
    assemble(rows.schema_ref(), columns.collect::<Result<_>>()?, rows.num_rows())
}

fn truncated(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type().clone() {
        nanoseconds @ DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            let times = PrimitiveArray::<TimestampNanosecondType>::from(data);
            let whole = |time: i64| time.saturating_sub(time.rem_euclid(1000));
            times.unary::<_, TimestampNanosecondType>(whole).with_data_type(nanoseconds).into_data()
        }
        _ if data.child_data().is_empty() => data,
        _ => {
            let children = data.child_data().iter().cloned().map(truncated);
            let children = children.collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}
