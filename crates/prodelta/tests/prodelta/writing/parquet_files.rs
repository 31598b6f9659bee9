//! What every Parquet file of ours has: checksums, portable float bounds and a calendar.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, ListArray, StructArray};
use arrow::datatypes::Float64Type;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::properties::WriterProperties;
use prodelta::{ErrorKind, Scan};

use super::*;
use crate::support::{doubles, parquet_bytes};

const SMALL_PAGES: (&str, &str) = ("prodelta.pageRows", "40");

fn lists(values: impl Iterator<Item = Vec<f64>>) -> ArrayRef {
    let lists = values.map(|list| Some(list.into_iter().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
}

fn first_file(folder: &Folder) -> String {
    logged(folder, 0, "add")[0]["path"].as_str().unwrap().to_owned()
}

fn footer(file: Vec<u8>) -> ParquetMetaData {
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    reader.parse_and_finish(&Bytes::from(file)).unwrap()
}

async fn read(scan: Scan) -> Result<Vec<RecordBatch>> {
    scan.stream().await?.into_batches().await
}

#[tokio::test]
async fn a_flipped_bit_anywhere_in_a_data_file_is_an_error_or_harmless() {
    let part = |first: i64| {
        let ids = first..first + 40;
        batch([
            ("id", longs(ids.clone())),
            ("text", strings(ids.clone().map(|id| ["a", "b", "c"][id as usize % 3]))),
            ("x", doubles(ids.clone().map(|id| (id % 7 > 0).then_some((id % 5) as f64)))),
            ("list", lists(ids.clone().map(|id| vec![(id % 4) as f64; id as usize % 3]))),
            ("nan", lists(ids.map(|id| vec![f64::NAN; id as usize % 3]))),
        ])
    };
    let folder = Folder::empty(Place::Memory);
    let write = folder.table().append([0, 40, 80].map(part).to_vec());
    write.property(SMALL_PAGES.0, SMALL_PAGES.1).await.unwrap();
    let (file, state) = (first_file(&folder), folder.table().snapshot().await.unwrap());
    let (whole, mut refusals) = (folder.read(&file), 0);
    let index = footer(whole.clone());
    assert!(
        (0..5)
            .all(|leaf| index.page_index_for_row_group(0).page_locations(leaf).unwrap().len() == 3)
    );
    // One read goes through all pages but stops before their end, and one skips by the page index.
    for (turn, filter) in ["id % 120 < 100", "id BETWEEN 60 AND 90"].into_iter().enumerate() {
        folder.write(&file, whole.clone());
        let right = read(state.scan().filter(filter)).await.unwrap();
        let flips = (turn..whole.len()).step_by(2).map(|at| (at, at / 2 % 8));
        for (at, bit) in flips {
            let mut damaged = whole.clone();
            damaged[at] ^= 1 << bit;
            folder.write(&file, damaged);
            match read(state.scan().filter(filter)).await {
                Ok(found) => assert!(found == right, "{filter}: byte {at}, bit {bit}"),
                Err(error) => {
                    let is_blamed =
                        matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unsupported);
                    assert!(is_blamed && error.file() == Some(&file), "byte {at}: {error:?}");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals > whole.len() / 2);
}

#[tokio::test]
async fn another_reader_finds_a_checksum_in_every_page_of_every_kind_of_file() {
    let sidecars = ("delta.checkpointPolicy", "v2");
    let (folder, table) =
        table_of(items(&[(1, "a", 2), (2, "b", 3)]), &[], &[FEED, sidecars]).await;
    table.delete("id = 1").await.unwrap();
    table.checkpoint().await.unwrap();
    table.create_tag("kept", prodelta::Ref::latest()).await.unwrap();
    let files = Vec::from_iter(folder.files().into_iter().filter(|it| it.ends_with(".parquet")));
    for kind in ["part-", "_change_data/", "_sidecars/", "_pins/"] {
        let whole = folder.read(files.iter().find(|file| file.contains(kind)).expect(kind));
        let metadata = footer(whole.clone());
        let entries = metadata.file_metadata().key_value_metadata().unwrap();
        assert_eq!(entries[0].key, "org.apache.spark.version");
        for chunk in metadata.row_groups().iter().flat_map(|group| group.columns()) {
            let (start, length) = chunk.byte_range();
            let dictionary_end = chunk.dictionary_page_offset().map(|_| chunk.data_page_offset());
            for end in dictionary_end.into_iter().chain([(start + length) as i64]) {
                let mut damaged = whole.clone();
                damaged[end as usize - 1] ^= 1;
                let reader =
                    ParquetRecordBatchReaderBuilder::try_new(Bytes::from(damaged)).unwrap();
                let error = reader.build().unwrap().find_map(|batch| batch.err());
                let said = error.map(|error| error.to_string()).unwrap_or_default();
                assert!(said.contains("CRC"), "{kind} {}: {said}", chunk.column_path());
            }
        }
    }
}

#[tokio::test]
async fn a_copy_of_our_checksums_in_another_writers_footer_is_ignored() {
    let (folder, table) = table_of(items(&[(1, "a", 2)]), &[], &[]).await;
    let file = first_file(&folder);
    let copied = footer(folder.read(&file)).file_metadata().key_value_metadata().cloned();
    let properties = WriterProperties::builder().set_key_value_metadata(copied).build();
    let options = ArrowWriterOptions::new().with_properties(properties);
    let (rows, options) = (items(&[(1, "a", 2)]), options.with_skip_arrow_metadata(true));
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap();
    writer.write(&rows).unwrap();
    folder.write(&file, writer.into_inner().unwrap());
    assert_items(&table, &[(1, "a", 2)]).await;
}

#[tokio::test]
async fn a_zero_bound_covers_both_zeros() {
    for zero in [0.0, -0.0] {
        let narrow: ArrayRef = Arc::new(Float32Array::from(vec![zero as f32; 9]));
        let inner = StructArray::from(batch([("f", narrow)]));
        let written = batch([
            ("d", doubles([zero; 9])),
            ("s", Arc::new(inner)),
            ("l", lists(std::iter::repeat_n(vec![zero], 9))),
        ]);
        let (folder, table) = table_of(written, &[], &[]).await;
        let metadata = footer(folder.read(&first_file(&folder)));
        for (leaf, chunk) in metadata.row_group(0).columns().iter().enumerate() {
            let known = chunk.statistics().unwrap();
            let signs = [known.min_bytes_opt(), known.max_bytes_opt()].map(|it| it.unwrap().last());
            assert_eq!(signs, [Some(&0x80), Some(&0)]);
            let page = match metadata.page_index_for_row_group(0).column_index(leaf).unwrap() {
                ColumnIndexMetaData::FLOAT(it) => {
                    format!("{:?}", (it.min_values(), it.max_values()))
                }
                ColumnIndexMetaData::DOUBLE(it) => {
                    format!("{:?}", (it.min_values(), it.max_values()))
                }
                other => panic!("{other:?}"),
            };
            assert_eq!(page, "([-0.0], [0.0])");
        }
        let has_dictionary =
            |leaf| metadata.row_group(0).column(leaf).dictionary_page_offset().is_some();
        assert_eq!([0, 1].map(has_dictionary), [zero.is_sign_positive(); 2]);
        let stats = stats(&logged(&folder, 0, "add")[0]);
        assert_eq!(stats["minValues"].to_string(), r#"{"d":-0.0,"s":{"f":-0.0}}"#);
        assert_eq!(stats["maxValues"].to_string(), r#"{"d":0.0,"s":{"f":0.0}}"#);
        let state = table.snapshot().await.unwrap();
        for (filter, count) in [("d = 0", 1), ("d = -0.0D", 1), ("d < 0", 0), ("s.f > -0.0D", 0)] {
            assert_eq!(read(state.scan().filter(filter)).await.unwrap().len(), count, "{filter}");
        }
        assert!(table.verify().deep().await.unwrap().problems.is_empty());
    }
}

/// A file of three lists, whose footer counts `total` rows in all and `in_group` in its row group.
fn miscounted(total: u8, in_group: u8) -> Vec<u8> {
    let rows = batch([("l", lists((1..=3).map(|n| vec![n.into(); 2])))]);
    let mut file = parquet_bytes(&rows, WriterProperties::default());
    // In Thrift, 0x16 starts the next field if it is an integer, which is stored doubled.
    for (next_field, count) in [(&b"\x19\x1c\x19"[..], total), (b"\x26\x08", in_group)] {
        let old = [b"\x16\x06", next_field].concat();
        let at = file.windows(old.len()).rposition(|window| window == old).unwrap();
        file[at + 1] = count * 2;
    }
    file
}

#[tokio::test]
async fn the_row_groups_tell_how_many_rows_a_file_has() {
    for total in [0, 2, 9] {
        let folder = Folder::empty(Place::Memory);
        folder.write("a", miscounted(total, 3));
        let table = folder.table();
        table.convert().await.unwrap();
        folder.write("b", miscounted(total, 3));
        let staged = table.stage_parquet(["b"]).await.unwrap();
        table.transaction().add_files(staged).await.unwrap();
        for version in [0, 1] {
            assert_eq!(stats(&logged(&folder, version, "add")[0])["numRecords"], 3);
        }
        assert_eq!(rows_of(&table).await.len(), 6);
    }
    for (total, in_group) in [(0, 0), (2, 2), (3, 2), (4, 4)] {
        let folder = Folder::empty(Place::Memory);
        folder.write("a", miscounted(total, in_group));
        let found = async {
            folder.table().convert().await?;
            scan(&folder.table()).await
        };
        assert_eq!(found.await.unwrap_err().file(), Some("a"));
    }
}

#[tokio::test]
async fn an_input_without_columns_overwrites_nothing() {
    let (_folder, table) = table_of(items(&[(1, "a", 2)]), &[], &[]).await;
    let write = || table.write(Vec::new()).mode(prodelta::WriteMode::Overwrite);
    refused(write().await, ErrorKind::Invalid, "no columns");
    refused(write().replace_where("id > 0").await, ErrorKind::Invalid, "no columns");
    assert_items(&table, &[(1, "a", 2)]).await;
}
