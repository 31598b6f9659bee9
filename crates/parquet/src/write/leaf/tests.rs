//! The `parquet` crate must read what is encoded here, and must find the same bounds.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{
    BinaryViewArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int8Array,
    Int32Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray,
};
use arrow::compute::concat;
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::PageIndexPolicy;

use super::*;
use crate::{ColumnJob, FileFormat};

type Reader = ParquetRecordBatchReaderBuilder<Bytes>;

fn schema_of(array: &ArrayRef) -> Arc<Schema> {
    Arc::new(Schema::new(vec![Field::new("c", array.data_type().clone(), true)]))
}

fn open(file: Vec<u8>, array: &ArrayRef) -> Reader {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    Reader::try_new_with_options(file.into(), options.with_schema(schema_of(array))).unwrap()
}

/// A file of `array` from our encoder, which gets it in two slices.
fn ours(array: &ArrayRef, page_rows: usize, codec: Compression) -> Reader {
    let format = FileFormat::new(schema_of(array), codec, NonZero::new(page_rows)).unwrap();
    let cut = array.len() / 3;
    let arrays = vec![array.slice(0, cut), array.slice(cut, array.len() - cut)];
    let mut file = format.start_file().unwrap();
    let start = file.append(ColumnJob::encoding(0, arrays).run(&format).unwrap()).unwrap();
    open([start.concat(), file.finish().unwrap().1].concat(), array)
}

/// A file from the `parquet` crate's writer, with a row group for each of `parts`.
fn theirs(parts: &[ArrayRef]) -> Reader {
    let schema = schema_of(&parts[0]);
    let mut file = ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();
    for part in parts {
        file.write(&RecordBatch::try_new(schema.clone(), vec![part.clone()]).unwrap()).unwrap();
        file.flush().unwrap();
    }
    open(file.into_inner().unwrap(), &parts[0])
}

fn converter(file: &Reader) -> StatisticsConverter<'_> {
    StatisticsConverter::try_new("c", file.schema(), file.parquet_schema()).unwrap()
}

fn group_statistics(file: &Reader) -> [ArrayRef; 3] {
    let (of, groups) = (converter(file), file.metadata().row_groups());
    let nulls = Arc::new(of.row_group_null_counts(groups).unwrap());
    [of.row_group_mins(groups).unwrap(), of.row_group_maxes(groups).unwrap(), nulls]
}

fn page_statistics(file: &Reader) -> [ArrayRef; 3] {
    let (of, index) = (converter(file), file.metadata().page_index().unwrap().as_ref());
    let nulls = Arc::new(of.data_page_null_counts(index, &[0]).unwrap());
    [of.data_page_mins(index, &[0]).unwrap(), of.data_page_maxes(index, &[0]).unwrap(), nulls]
}

/// The rows of each page.
fn pages(file: &Reader, array: &ArrayRef) -> Vec<ArrayRef> {
    let index = file.metadata().page_index_for_row_group(0);
    let starts = index.page_locations(0).unwrap().iter().map(|page| page.first_row_index as usize);
    let borders: Vec<_> = starts.chain([array.len()]).collect();
    borders.windows(2).map(|pair| array.slice(pair[0], pair[1] - pair[0])).collect()
}

fn check(array: &ArrayRef, file: Reader) {
    assert_eq!(group_statistics(&file), group_statistics(&theirs(std::slice::from_ref(array))));
    assert_eq!(page_statistics(&file), group_statistics(&theirs(&pages(&file, array))));
    let read = Vec::from_iter(file.build().unwrap().map(|batch| batch.unwrap().column(0).clone()));
    assert_eq!(&concat(&Vec::from_iter(read.iter().map(AsRef::as_ref))).unwrap(), array);
}

/// Numbers of a random range, in runs of random lengths, of which a random share is null.
fn numbers(rng: &mut Rng) -> Vec<Option<i64>> {
    let (bits, longest_run) = (rng.u32(0..64), rng.choice([1, 1, 40]).unwrap());
    let (rows, null_share) = (rng.usize(1..700), rng.choice([0.0, 0.0, 0.3, 1.0]).unwrap());
    let run = || {
        let number = (rng.f64() >= null_share).then(|| rng.i64(..) >> bits);
        vec![number; rng.usize(1..=longest_run)]
    };
    std::iter::repeat_with(run).flatten().take(rows).collect()
}

fn of_every_type(numbers: &[Option<i64>]) -> [ArrayRef; 13] {
    let wide = || numbers.iter().copied();
    let narrow = || wide().map(|number| number.map(|number| number as i32));
    let decimals = |digits: u8| {
        let values = wide().map(|number| Some(i128::from(number?) % 10_i128.pow(digits.into())));
        Arc::new(Decimal128Array::from_iter(values).with_precision_and_scale(digits, 2).unwrap())
    };
    let text = |number: i64| {
        let piece = ["a", "é", "\u{7f}", "\u{d7ff}", "\u{10ffff}"][number.rem_euclid(5) as usize];
        format!("{}{number}", piece.repeat(number.rem_euclid(70) as usize))
    };
    [
        Arc::new(Int64Array::from_iter(wide())),
        Arc::new(TimestampMicrosecondArray::from_iter(wide())),
        Arc::new(Int32Array::from_iter(narrow())),
        Arc::new(Date32Array::from_iter(narrow())),
        decimals(9),
        decimals(18),
        decimals(19),
        decimals(38),
        Arc::new(Int8Array::from_iter(wide().map(|number| Some(number? as i8)))),
        Arc::new(BooleanArray::from_iter(wide().map(|number| Some(number? % 2 == 0)))),
        Arc::new(Float64Array::from_iter(wide().map(|number| Some(number? as f64 + 0.5)))),
        Arc::new(StringViewArray::from_iter(wide().map(|number| number.map(text)))),
        Arc::new(BinaryViewArray::from_iter(wide().map(|number| number.map(i64::to_le_bytes)))),
    ]
}

#[test]
fn random_columns_read_back_with_the_bounds_that_the_parquet_crate_finds() {
    let (gzip, zstd) =
        (Compression::GZIP(Default::default()), Compression::ZSTD(Default::default()));
    let codecs = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::LZ4_RAW, gzip, zstd];
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        for array in of_every_type(&numbers(&mut rng)) {
            println!("seed {seed}, {}", array.data_type());
            check(&array, ours(&array, rng.usize(20..400), codecs[seed as usize % codecs.len()]));
        }
    }
}

#[test]
fn long_values_end_their_pages_early() {
    let long = |row: u8| (!row.is_multiple_of(3)).then(|| row.to_string().repeat(PAGE_BYTES / 2));
    let array: ArrayRef = Arc::new(StringViewArray::from_iter((0..9).map(long)));
    let file = ours(&array, 1000, Compression::SNAPPY);
    assert_eq!(Vec::from_iter(pages(&file, &array).iter().map(|page| page.len())), [3, 3, 3]);
    check(&array, file);
}

#[test]
fn the_values_before_a_dictionary_is_full_keep_their_keys() {
    let mut rng = Rng::with_seed(0);
    let text = |_| String::from_iter((0..1000).map(|_| rng.alphanumeric()));
    let texts = Vec::from_iter((0..1100).map(text));
    let rows = (0..11_000).map(|row| &texts[if row < 10_000 { row % 1000 } else { row % 1100 }]);
    let array: ArrayRef = Arc::new(StringViewArray::from_iter_values(rows));
    let file = ours(&array, 5000, Compression::SNAPPY);
    let chunk = file.metadata().row_group(0).column(0);
    assert!(chunk.compressed_size() < 2_100_000, "{}", chunk.compressed_size());
    let data_encodings = Vec::from_iter(chunk.page_encoding_stats_mask().unwrap().encodings());
    assert_eq!(data_encodings, [Encoding::PLAIN, Encoding::RLE_DICTIONARY]);
    check(&array, file);
}

#[test]
fn numbers_go_on_in_plain_pages_once_the_dictionary_is_full() {
    let numbers = (0..700_000).map(|row| (row % 9 > 0).then_some(row / 4));
    let array: ArrayRef = Arc::new(Int64Array::from_iter(numbers));
    check(&array, ours(&array, 20_000, Compression::SNAPPY));
}

#[test]
fn a_cut_bound_of_bytes_stays_above_them() {
    let highest = |bytes: &[u8]| {
        let known = Vec::statistics(Some(&(bytes.to_vec(), bytes.to_vec())), 0);
        (known.max_bytes_opt().unwrap().to_vec(), known.max_is_exact())
    };
    assert_eq!(highest(&[7; 64]), (vec![7; 64], true));
    assert_eq!(highest(&[&[1, 7][..], &[255; 70]].concat()), (vec![1, 8], false));
    assert_eq!(highest(&[255; 70]), (vec![255; 70], true));
}
