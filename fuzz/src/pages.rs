//! The pages of a Parquet file, which our own decoder reads.

use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::{WriterProperties, WriterVersion};
use prodelta::arrow::array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, ListBuilder, RecordBatch, StringViewArray,
    StringViewBuilder,
};
use prodelta::arrow::datatypes::{DataType, Field};
use prodelta::{ErrorKind, col, lit};

use crate::harness::{Folder, block_on, rows_of, unless_refused};

const DATA: &str = "data.parquet";

/// The first two bytes choose a file without checksums. Each further three overwrite one byte of its
/// pages, so that the footer stays sound and every input reaches the decoder.
pub fn pages(bytes: &[u8]) {
    let Some((&[layout, spread], edits)) = bytes.split_first_chunk() else { return };
    let (rows, is_set) = (rows(spread), |bit: u8| layout >> bit & 1 == 1);
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(is_set(0))
        .set_writer_version(if is_set(1) {
            WriterVersion::PARQUET_2_0
        } else {
            WriterVersion::PARQUET_1_0
        })
        .set_dictionary_page_size_limit(if is_set(2) { 64 } else { 1 << 20 })
        .set_write_batch_size(16)
        .set_data_page_row_count_limit(16 << (layout >> 3 & 3));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(&rows).unwrap();
    let sound = writer.into_inner().unwrap();
    let footer =
        ParquetRecordBatchReaderBuilder::try_new(prodelta::bytes::Bytes::from(sound.clone()))
            .unwrap();
    let (start, length) = footer.metadata().row_group(0).columns().last().unwrap().byte_range();
    let (mut file, magic) = (sound.clone(), "PAR1".len());
    for [low, high, byte] in edits.as_chunks().0 {
        file[magic
            + usize::from(u16::from_le_bytes([*low, *high]))
                % ((start + length) as usize - magic)] = *byte;
    }
    block_on(async {
        let folder = Folder::default().with(DATA, &sound).await;
        folder.table().convert().await.unwrap();
        let state = folder.with(DATA, &file).await.table().snapshot().await.unwrap();
        let filters = [
            lit(true),
            col("int").gt(lit(3)),
            col("text").eq(lit("value 2")),
            col("long").is_null(),
        ];
        for (at, filter) in filters.into_iter().enumerate() {
            let read = rows_of(state.scan().filter(filter)).await.inspect_err(|error| {
                assert!(
                    file != sound
                        && (error.kind() != ErrorKind::Corrupt || error.file() == Some(DATA)),
                    "{error}"
                );
            });
            let Some(read) = unless_refused(read) else { continue };
            read.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
            if at == 0 && file == sound {
                assert_eq!(read.columns(), rows.columns());
            }
        }
    });
}

/// Rows of up to `spread` distinct values, with runs and nulls.
fn rows(spread: u8) -> RecordBatch {
    let values =
        || (0..200).map(|row| (row % 7 != 3).then_some(row / 3 * 5 % (i32::from(spread) + 1)));
    let text = |value: i32| format!("value {value}{}", "!".repeat(value as usize % 3 * 5));
    let element = Field::new("element", DataType::Utf8View, true);
    let mut lists = ListBuilder::new(StringViewBuilder::new()).with_field(element);
    let list = |value: i32| (0..value % 4).map(move |at| (at != 2).then(|| text(value + at)));
    lists.extend(values().map(|it| it.map(list)));
    let columns: [(_, ArrayRef); 5] = [
        ("int", Arc::new(Int32Array::from_iter_values(values().map(Option::unwrap_or_default)))),
        ("long", Arc::new(Int64Array::from_iter(values().map(|it| it.map(i64::from))))),
        ("double", Arc::new(Float64Array::from_iter(values().map(|it| it.map(f64::from))))),
        ("text", Arc::new(StringViewArray::from_iter(values().map(|it| it.map(text))))),
        ("list", Arc::new(lists.finish())),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}
