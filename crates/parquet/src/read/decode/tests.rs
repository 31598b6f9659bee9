//! Lists and maps must come out as the `parquet` crate gives them.

use std::sync::Arc;

use arrow::array::{
    Array, AsArray, BooleanArray, Int32Array, ListArray, MapArray, RecordBatch, StringViewArray,
    StructArray,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int32Type};
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;
use prodelta_core::storage::{Storage, StorageConfig};

use super::*;
use crate::read::{FileBytes, ParquetFile, RowGroupReader, Strings};

fn open_file(bytes: Vec<u8>) -> ParquetFile {
    let source = FileBytes::downloaded(bytes.len() as u64, vec![(0, bytes.into())]);
    let location = Storage::open("/", StorageConfig::default()).unwrap().file("f").unwrap();
    ParquetFile::read_footer(location, source, Strings::Views).unwrap()
}

fn read(reader: RowGroupReader, batch_rows: usize) -> Result<RecordBatch> {
    let batches = reader.batches(batch_rows).collect::<Result<Vec<_>>>()?;
    Ok(concat_batches(batches[0].schema_ref(), &batches)?)
}

/// A random field and its values. It may have a list or a map only if `may_repeat`.
fn column(
    rng: &mut Rng,
    name: &str,
    rows: usize,
    depth: u8,
    may_repeat: bool,
) -> (Field, ArrayRef) {
    let (is_nullable, share_of_nulls) = (rng.bool(), [0.0, 0.02, 0.5][rng.usize(..3)]);
    let nulls = is_nullable.then(|| (0..rows).map(|_| rng.f64() >= share_of_nulls).collect());
    let longest = [1, 4, 40][rng.usize(..3)];
    let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| rng.usize(..=longest)));
    let elements = offsets[rows] as usize;
    let array: ArrayRef = match rng.u8(if depth == 0 { 0..2 } else { 0..7 }) {
        0 => Arc::new(Int32Array::new((0..rows).map(|_| rng.i32(0..99)).collect(), nulls)),
        1 => {
            let texts = (0..rows).map(|_| "é".repeat(rng.usize(..20)));
            let (views, buffers, _) = StringViewArray::from_iter_values(texts).into_parts();
            Arc::new(StringViewArray::new(views, buffers, nulls))
        }
        2..=4 if may_repeat => {
            let (field, values) = column(rng, "element", elements, depth - 1, false);
            Arc::new(ListArray::new(field.into(), offsets, values, nulls))
        }
        5 if may_repeat => {
            let (field, values) = column(rng, "value", elements, depth - 1, false);
            let keys: ArrayRef = Arc::new(Int32Array::from_iter_values(0..elements as i32));
            let pair = vec![Field::new("key", DataType::Int32, false), field];
            let entries = StructArray::new(pair.into(), vec![keys, values], None);
            let entry = Field::new("key_value", entries.data_type().clone(), false);
            Arc::new(MapArray::new(entry.into(), offsets, entries, nulls, false))
        }
        _ => {
            let fields = ["a", "b"].map(|name| column(rng, name, rows, depth - 1, may_repeat));
            let (fields, columns): (Vec<_>, _) = fields.into_iter().unzip();
            Arc::new(StructArray::new(fields.into(), columns, nulls))
        }
    };
    (Field::new(name, array.data_type().clone(), is_nullable), array)
}

#[test]
fn any_nesting_with_one_list_or_map_is_decoded_here_as_the_parquet_crate_does() {
    let mut repeated = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let rows = rng.usize(100..400);
        let (field, array) = column(rng, "c", rows, 3, true);
        let batch = RecordBatch::try_from_iter_with_nullable([("c", array, field.is_nullable())]);
        let batch = batch.unwrap();
        let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
        let properties = WriterProperties::builder()
            .set_writer_version(versions[rng.usize(..2)])
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(rng.bool())
            .set_dictionary_page_size_limit(rng.usize(50..2000))
            .set_write_batch_size(5)
            .set_data_page_row_count_limit(rng.usize(1..400));
        let writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()));
        let mut writer = writer.unwrap();
        writer.write(&batch).unwrap();
        let bytes = writer.into_inner().unwrap();

        let file = open_file(bytes.clone());
        let schema = file.metadata().file_metadata().schema_descr_ptr();
        let is_wanted =
            |leaf: &usize| *leaf == 0 || seed % 2 == 0 || schema.column(*leaf).name() != "b";
        let leaves = Vec::from_iter((0..schema.num_columns()).filter(is_wanted));
        let theirs = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(bytes)).unwrap();
        let theirs = theirs.with_projection(ProjectionMask::leaves(&schema, leaves.clone()));
        let expected = theirs.with_batch_size(rows).build().unwrap().next().unwrap().unwrap();
        for mask in [None, Some(BooleanBuffer::collect_bool(rows, |_| rng.u8(..3) > 0))] {
            let selection = mask.clone().map(RowSelection::from_boolean_buffer);
            let (file, leaves) = (file.clone(), leaves.clone());
            let reader = RowGroupReader { file, row_group: 0, leaves, selection };
            assert!(open(&reader, &reader.leaves).is_some(), "seed {seed}");
            let mask = BooleanArray::from(mask.unwrap_or(BooleanBuffer::new_set(rows)));
            let found = read(reader, rng.usize(1..300)).unwrap();
            found.column(0).to_data().validate_full().unwrap();
            let expected = filter_record_batch(&expected, &mask).unwrap();
            assert_eq!(found.column(0), expected.column(0), "seed {seed}");
        }
        repeated += usize::from(schema.columns().iter().any(|it| it.max_rep_level() > 0));
    }
    assert!(repeated > 150, "{repeated}");
}

/// A repetition and a definition level.
type Levels = (u8, u8);

/// A file with the `fields` in a list's repeated group, each from its pages, that claims `rows`.
/// The values count up from 1.
fn handmade(fields: &str, leaves: &[&[&[Levels]]], rows: u64) -> RowGroupReader {
    let schema =
        format!("message m {{ optional group c (LIST) {{ repeated group list {{ {fields} }} }} }}");
    let schema = Arc::new(parse_message_type(&schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let columns = file.schema_descr().columns().to_vec();
    let mut group = file.next_row_group().unwrap();
    for (pages, column) in leaves.iter().zip(columns) {
        let (mut chunk, mut values) = (TrackedWrite::new(Vec::new()), 1_i32..);
        for page in *pages {
            let runs = |level: fn(&Levels) -> u8| {
                let length = (2 * page.len() as u32).to_le_bytes();
                length.into_iter().chain(page.iter().flat_map(move |it| [1 << 1, level(it)]))
            };
            let count = page.iter().filter(|it| i16::from(it.1) == column.max_def_level()).count();
            let plain = values.by_ref().take(count).flat_map(i32::to_le_bytes);
            let buf = Bytes::from_iter(runs(|it| it.0).chain(runs(|it| it.1)).chain(plain));
            let length = buf.len();
            let page = Page::DataPage {
                buf,
                num_values: page.len() as u32,
                encoding: Encoding::PLAIN,
                def_level_encoding: Encoding::RLE,
                rep_level_encoding: Encoding::RLE,
                statistics: None,
            };
            SerializedPageWriter::new(&mut chunk)
                .write_page(CompressedPage::new(page, length))
                .unwrap();
        }
        let chunk = Bytes::from(chunk.into_inner().unwrap());
        let metadata = ColumnChunkMetaData::builder(column)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(pages.concat().len() as i64)
            .set_total_compressed_size(chunk.len() as i64);
        let written = ColumnCloseResult {
            bytes_written: chunk.len() as u64,
            rows_written: rows,
            metadata: metadata.build().unwrap(),
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&chunk, written).unwrap();
    }
    group.close().unwrap();
    let (file, leaves) = (open_file(file.into_inner().unwrap()), (0..leaves.len()).collect());
    let reader = RowGroupReader { file, row_group: 0, leaves, selection: None };
    assert!(open(&reader, &reader.leaves).is_some());
    reader
}

const NUMBER: &str = "optional int32 element;";

#[test]
fn a_list_may_go_on_over_several_pages() {
    let pages: [&[Levels]; 6] = [
        &[(0, 3), (0, 3)],
        &[(1, 2), (1, 3)],
        &[],
        &[(1, 3), (0, 0), (0, 1)],
        &[(0, 3)],
        &[(1, 3)],
    ];
    let expected = ListArray::from_iter_primitive::<Int32Type, _, _>([
        Some(vec![Some(1)]),
        Some(vec![Some(2), None, Some(3), Some(4)]),
        None,
        Some(vec![]),
        Some(vec![Some(5), Some(6)]),
    ]);
    for batch_rows in 1..=5 {
        let found = read(handmade(NUMBER, &[&pages], 5), batch_rows).unwrap();
        let found = found.column(0).as_list::<i32>();
        assert_eq!(Vec::from_iter(found.iter()), Vec::from_iter(expected.iter()));
    }
}

#[test]
fn levels_that_cannot_be_right_are_refused() {
    let refusal = |fields, leaves: &[&[&[Levels]]], rows| {
        read(handmade(fields, leaves, rows), 10).unwrap_err().message().to_owned()
    };
    let two_rows: &[&[Levels]] = &[&[(0, 3), (1, 3)], &[(0, 3)]];
    assert!(refusal(NUMBER, &[two_rows], 1).contains("disagree on its rows"));
    assert!(refusal(NUMBER, &[two_rows], 3).contains("disagree on its rows"));
    assert!(refusal(NUMBER, &[&[&[(1, 3), (0, 3)]]], 1).contains("middle of a list"));
    let pair = "required group element { optional int32 a; optional int32 b; }";
    let cut_otherwise: &[&[Levels]] = &[&[(0, 3), (0, 3), (1, 3)]];
    assert!(refusal(pair, &[two_rows, cut_otherwise], 2).contains("disagree on its length"));
}
