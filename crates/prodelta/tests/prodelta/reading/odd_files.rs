//! Files that break a rule of Parquet, and that Spark reads all the same.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, ListArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::properties::WriterProperties;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;
use prodelta::{ErrorKind, Ref, TableOptions};
use serde_json::json;

use crate::support::actions::{add, features, field, metadata, metadata_of, protocol};
use crate::support::items::{VECTORS, refused, rows_of};
use crate::support::{Folder, Place, batch, ids, longs, parquet_bytes, rows};

const ROWS: i64 = 3000;
/// It comes after several batches.
const BAD_ROW: i64 = 2500;

/// A file whose strings `name` and `tags` have Latin-1 in one row.
fn latin_file() -> Vec<u8> {
    let text =
        |id| if id == BAD_ROW { b"na\xefve".to_vec() } else { format!("n{id}").into_bytes() };
    let names: ArrayRef = Arc::new(BinaryArray::from_iter_values((0..ROWS).map(text)));
    let element = Arc::new(Field::new("element", names.data_type().clone(), true));
    let ones = OffsetBuffer::from_lengths((0..ROWS).map(|_| 1));
    let tags = Arc::new(ListArray::new(element, ones, names.clone(), None));
    let rows: RecordBatch = batch([("id", longs(0..ROWS)), ("name", names), ("tags", tags)]);
    let schema = "message m { optional int64 id; optional binary name (STRING);
        optional group tags (LIST) { repeated group list { optional binary element (STRING); } } }";
    let plain = WriterProperties::builder().set_dictionary_enabled(false).build();
    let options = ArrowWriterOptions::new()
        .with_properties(plain)
        .with_skip_arrow_metadata(true)
        .with_parquet_schema(SchemaDescriptor::new(parse_message_type(schema).unwrap().into()));
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

/// An empty table for [`latin_file`], and the action that adds that file.
fn latin_table(place: Place) -> (Folder, serde_json::Value) {
    let tags = json!({"type": "array", "elementType": "string", "containsNull": true});
    let types = [("id", json!("long")), ("name", json!("string")), ("tags", tags)];
    let columns = metadata_of(types.map(|(name, of)| field(name, of, json!({}))).to_vec());
    let (folder, file) = (Folder::empty(place), latin_file());
    let action = add("f", file.len());
    folder.write("f", file);
    folder.commit(0, &[features(&["deletionVectors"], &[]), columns]);
    (folder, action)
}

#[tokio::test]
async fn a_string_that_is_not_utf8_is_read_with_a_replacement_and_never_rewritten() {
    for place in Place::ALL {
        let (folder, file) = latin_table(place);
        folder.commit(1, &[file]);
        let table = folder.table_with(TableOptions::new().memory_limit(1 << 20));
        let name = |id| if id == BAD_ROW { "na\u{fffd}ve".to_owned() } else { format!("n{id}") };
        let row = |id| format!("id={id} name={0:?} tags=[{0:?}]", name(id));
        let mut expected = Vec::from_iter((0..ROWS).map(row));
        expected.sort();
        assert_eq!(rows_of(&table).await, expected);
        let scan = table.snapshot().await.unwrap().scan().filter("name LIKE 'na%'").stream().await;
        assert_eq!(rows(&scan.unwrap().into_batches().await.unwrap()), [row(BAD_ROW)]);
        let feed = table.changes().since(0).stream().await.unwrap().into_batches().await;
        assert_eq!(rows(&feed.unwrap()).len(), expected.len());

        refused(table.delete("id = 1").await, ErrorKind::Corrupt, "not UTF-8");
        refused(table.optimize().full().await, ErrorKind::Corrupt, "not UTF-8");
        table.alter().set_property(VECTORS.0, VECTORS.1).await.unwrap();
        table.delete("name LIKE 'na%'").await.unwrap();
        table.optimize().purge().await.unwrap();
        assert_eq!(rows_of(&table).await.len(), expected.len() - 1);
    }
}

#[tokio::test]
async fn a_merge_of_branches_stores_no_replacement() {
    let (folder, file) = latin_table(Place::Memory);
    folder.commit(1, &[file]);
    let table = folder.table();
    table.alter().set_property(VECTORS.0, VECTORS.1).await.unwrap();
    table.create_branch("work").await.unwrap();
    table.branch("work").unwrap().delete(format!("id = {BAD_ROW}")).await.unwrap();
    table.delete("id = 1").await.unwrap();
    refused(
        table.merge_branch(Ref::named("work")).key(["id"]).await,
        ErrorKind::Corrupt,
        "not UTF-8",
    );
}

#[tokio::test]
async fn a_field_of_an_unexpected_type_in_a_footer_is_skipped() {
    let mut file = parquet_bytes(&ids([1, 2]), WriterProperties::default());
    let trailer = file.split_off(file.len() - 9);
    // In place of the footer's stop byte: field 3, the count of rows, once more and as text.
    let stray = [&[0x08, 6, 3][..], b"\xff\xff\xff", &[0]].concat();
    let length = u32::from_le_bytes(trailer[1..5].try_into().unwrap()) + stray.len() as u32 - 1;
    file.extend([&stray[..], &length.to_le_bytes(), b"PAR1"].concat());
    let folder = Folder::empty(Place::Memory);
    folder.commit(0, &[protocol(), metadata(&[("id", "long")]), add("f", file.len())]);
    folder.write("f", file);
    assert_eq!(rows_of(&folder.table()).await, ["id=1", "id=2"]);
}
