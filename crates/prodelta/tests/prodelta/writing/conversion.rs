//! Arrow types that are not the table's own.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::{DataType as Arrow, Field as ArrowField, Int64Type, TimeUnit};
use prodelta::{DataType, ErrorKind, Field, Input, RowStream, Schema};

use super::*;
use crate::support::{doubles, ids};

/// What a column of type `to` holds after `values` are appended.
async fn stored(values: ArrayRef, to: DataType) -> Result<Vec<String>> {
    let table = Folder::empty(Place::Memory).table();
    table.create(Schema::new([Field::new("v", to)])).await?;
    table.append(batch([("V", values)])).await?;
    Ok(rows_of(&table).await)
}

fn as_type(values: ArrayRef, to: Arrow) -> ArrayRef {
    cast(&values, &to).unwrap()
}

fn nanos(count: i64) -> ArrayRef {
    as_type(longs([count]), Arrow::Timestamp(TimeUnit::Nanosecond, Some("+01:00".into())))
}

#[tokio::test]
async fn values_that_fit_are_taken_in_any_type() {
    let dictionary = Arrow::Dictionary(Arrow::Int8.into(), Arrow::Utf8.into());
    let list = LargeListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1), None])]);
    let of_ints = DataType::Array { element: DataType::Integer.into(), contains_null: true };
    let money = DataType::decimal(5, 2).unwrap();
    let cases: [(ArrayRef, DataType, &str); 11] = [
        (as_type(strings(["a"]), dictionary), DataType::String, r#""a""#),
        (as_type(strings(["a"]), Arrow::LargeUtf8), DataType::String, r#""a""#),
        (as_type(longs([200]), Arrow::UInt64), DataType::Short, "200"),
        (doubles([3.0]), DataType::Integer, "3"),
        (doubles([f64::NAN]), DataType::Float, "NaN"),
        (doubles([10.1]), money.clone(), "10.10"),
        (as_type(longs([7]), Arrow::Decimal256(38, 10)), money, "7.00"),
        (nanos(-1000), DataType::Timestamp, "1969-12-31T23:59:59.999999Z"),
        (as_type(longs([86_400_000]), Arrow::Date64), DataType::Date, "1970-01-02"),
        (Arc::new(list), of_ints, "[1, null]"),
        (Arc::new(NullArray::new(1)), DataType::Date, "null"),
    ];
    for (values, to, expected) in cases {
        assert_eq!(stored(values, to).await.unwrap(), [format!("v={expected}")]);
    }
}

#[tokio::test]
async fn a_value_that_would_change_is_refused_with_its_column() {
    let too_long = Decimal128Array::from(vec![123_456]).with_precision_and_scale(5, 2).unwrap();
    let cases: [(ArrayRef, DataType, &str); 9] = [
        (longs([1, 300]), DataType::Byte, "300"),
        (Arc::new(UInt64Array::from(vec![u64::MAX])), DataType::Long, "18446744073709551615"),
        (doubles([1.5]), DataType::Long, "1.5"),
        (doubles([0.1]), DataType::Float, "0.1"),
        (longs([(1 << 53) + 1]), DataType::Double, "9007199254740993"),
        (doubles([0.125]), DataType::decimal(5, 2).unwrap(), "0.125"),
        (Arc::new(too_long), DataType::decimal(5, 2).unwrap(), "too large"),
        (nanos(1), DataType::Timestamp, ".000000001"),
        (strings(["1"]), DataType::Long, "has string where the table has bigint"),
    ];
    for (values, to, cause) in cases {
        assert_eq!(
            refused(stored(values, to).await, ErrorKind::Invalid, cause).column(),
            Some("v")
        );
    }
}

#[tokio::test]
async fn struct_fields_are_matched_by_name() {
    let inner = |fields: RecordBatch| Arc::new(StructArray::from(fields)) as ArrayRef;
    let to = DataType::Struct(Schema::new(["a", "b"].map(|name| Field::new(name, DataType::Long))));
    let partial = stored(inner(batch([("B", longs([2]))])), to.clone()).await;
    assert_eq!(partial.unwrap(), ["v={a=null b=2}"]);
    refused(stored(inner(batch([("c", longs([2]))])), to).await, ErrorKind::Invalid, "`c`");
}

#[tokio::test]
async fn parquet_field_ids_stay_out_of_the_schema() {
    let metadata = [("PARQUET:field_id".to_owned(), "7".to_owned())];
    let field = ArrowField::new("id", Arrow::Int64, false);
    let field = field.with_metadata(std::collections::HashMap::from(metadata));
    let rows =
        RecordBatch::try_new(arrow::datatypes::Schema::new(vec![field]).into(), vec![longs([1])]);
    let (_, table) = table_of(rows.unwrap(), &[], &[]).await;
    assert_eq!(table.snapshot().await.unwrap().schema().fields, [Field::new("id", DataType::Long)]);
}

#[tokio::test]
async fn an_input_that_fails_or_changes_its_columns_commits_nothing() {
    let (folder, table) = table_of(ids([0]), &[], &[]).await;
    let files = folder.files();
    let broken = arrow::error::ArrowError::ParseError("line 9".into());
    let reader = RecordBatchIterator::new([Ok(ids([1])), Err(broken)], ids([]).schema());
    refused(table.append(Input::from_reader(reader)).await, ErrorKind::Invalid, "line 9");
    let batches = futures::stream::iter([Ok(ids([1])), Ok(batch([("n", longs([2]))]))]);
    refused(
        table.append(RowStream::new(ids([]).schema(), batches)).await,
        ErrorKind::Invalid,
        "\"n\"",
    );
    assert_eq!(folder.files(), files);
}
