//! Rewrites that carry row groups and pages over, from our files and from another writer's.

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use bytes::Bytes;
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use prodelta::ErrorKind;

use super::*;
use crate::support::actions::{add, remove};
use crate::support::{assert_same_rows, parquet_bytes, random_column, seeds};

const ROWS: i64 = 900;
/// Only a row group of about the table's size is carried over.
const GROUPS: (&str, &str) = ("prodelta.rowGroupRows", "300");

fn path_of_file(folder: &Folder, version: u64) -> String {
    logged(folder, version, "add")[0]["path"].as_str().unwrap().to_owned()
}

fn open(folder: &Folder, version: u64) -> ParquetRecordBatchReaderBuilder<Bytes> {
    let file = Bytes::from(folder.read(&path_of_file(folder, version)));
    ParquetRecordBatchReaderBuilder::try_new(file).unwrap()
}

fn random_layout(rng: &mut Rng) -> WriterProperties {
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    let codecs =
        [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())];
    let page_rows = rng.choice([7, 64, 1000]).unwrap();
    WriterProperties::builder()
        .set_max_row_group_row_count(Some(300))
        .set_data_page_row_count_limit(page_rows)
        .set_write_batch_size(page_rows)
        .set_writer_version(rng.choice(versions).unwrap())
        .set_compression(rng.choice(codecs).unwrap())
        .set_dictionary_enabled(rng.u8(..4) > 0)
        .set_dictionary_page_size_limit(rng.choice([100, 1 << 20]).unwrap())
        .build()
}

#[tokio::test]
async fn columns_of_any_type_and_layout_survive_one_rewrite_after_another() {
    for seed in seeds(120) {
        let (rng, case) = (&mut Rng::with_seed(seed), format!("seed {seed}"));
        let depths = [("a", 0), ("b", 0), ("c", 0), ("d", rng.usize(..4))];
        let columns = depths.map(|(name, depth)| (name, random_column(rng, ROWS as usize, depth)));
        let all = batch([("id", longs(0..ROWS))].into_iter().chain(columns));
        let (folder, table) = table_of(all.clone(), &[], &[GROUPS]).await;
        if rng.bool() {
            let theirs = parquet_bytes(&all, random_layout(rng));
            let ours = folder.actions(0).into_iter().find(|it| it["add"].is_object()).unwrap();
            folder.commit(1, &[remove(&ours), add("theirs.parquet", theirs.len())]);
            folder.write("theirs.parquet", theirs);
        }
        let mut kept = vec![true; ROWS as usize];
        for _ in 0..3 {
            let expected = [filter_record_batch(&all, &BooleanArray::from(kept.clone())).unwrap()];
            assert_same_rows(&scan(&table).await.unwrap(), &expected, &case);

            let (start, step) = (rng.usize(..850), rng.usize(1..30));
            let gone = start..=start + rng.usize(..50) * rng.choice([1, 10]).unwrap() / 2;
            let filter = format!("id BETWEEN {start} AND {} AND id % {step} = 0", gone.end());
            let commit = table.delete(filter).await.unwrap();
            (kept.iter_mut().enumerate())
                .for_each(|(id, it)| *it &= !gone.contains(&id) || id % step > 0);
            if commit.committed {
                let expected =
                    [filter_record_batch(&all, &BooleanArray::from(kept.clone())).unwrap()];
                let reader = open(&folder, commit.version).build().unwrap();
                assert_same_rows(&Vec::from_iter(reader.map(|it| it.unwrap())), &expected, &case);
            }
        }
        let report = table.verify().deep().await.unwrap();
        assert!(report.problems.is_empty(), "{case}: {report:?}");
    }
}

/// Three row groups with few distinct texts, of which `secret` is in row 450 alone.
async fn table_with_a_secret() -> (Folder, Table) {
    let texts = (0..ROWS).map(|id| if id == 450 { "secret" } else { ["a", "z"][id as usize % 2] });
    let rows = batch([("id", longs(0..ROWS)), ("text", strings(texts))]);
    table_of(rows, &[], &[GROUPS, ("prodelta.compression", "none")]).await
}

#[tokio::test]
async fn a_deleted_value_is_in_no_dictionary_of_the_new_file() {
    let (folder, table) = table_with_a_secret().await;
    table.delete("id = 450").await.unwrap();
    let has_it =
        |version| folder.read(&path_of_file(&folder, version)).windows(6).any(|it| it == b"secret");
    assert_eq!([has_it(0), has_it(1)], [true, false]);
    let sizes =
        open(&folder, 1).metadata().row_groups().iter().map(|it| it.num_rows()).collect::<Vec<_>>();
    assert_eq!(sizes, [300, 299, 300]);
}

#[tokio::test]
async fn damage_is_not_carried_into_a_new_file() {
    for row_group in 0..2 {
        let (folder, table) = table_with_a_secret().await;
        let (start, length) =
            open(&folder, 0).metadata().row_group(row_group).column(1).byte_range();
        let path = path_of_file(&folder, 0);
        let mut bytes = folder.read(&path);
        bytes[(start + length) as usize - 1] ^= 1;
        folder.write(&path, bytes);
        refused(table.delete("id = 450").await, ErrorKind::Corrupt, "checksum");
    }
}
