//! Every operation writes as the properties say, and the properties follow their columns.

use parquet::basic::Compression;
use parquet::file::metadata::SortingColumn;
use prodelta::{ErrorKind, TableOptions};

use super::*;
use crate::support::actions::{Edit, metadata, protocol};
use crate::support::{doubles, ids};

fn rows_with(ids: impl Iterator<Item = i64>) -> RecordBatch {
    items(&Vec::from_iter(ids.map(|id| (id, "a", -id))))
}

fn group_rows(folder: &Folder, file: &str) -> Vec<i64> {
    footer(folder, file).row_groups().iter().map(|group| group.num_rows()).collect()
}

#[tokio::test]
async fn every_operation_honours_the_settings() {
    // Snappy takes our own encoder, and the other codecs the `parquet` crate's.
    let zstd = Compression::ZSTD(Default::default());
    for (name, codec) in [("snappy", Compression::SNAPPY), ("zstd(9)", zstd)] {
        let settings = [(COMPRESSION, name), (ROWS, "100"), (SORT, "n"), (BLOOM, "id, p"), FEED];
        let (folder, table) = table_of(rows_with(scattered(450)), &[], &settings).await;
        table.upsert(rows_with(400..620), ["id"]).await.unwrap();
        table.update().set("n", "id").filter("id % 2 = 0").await.unwrap();
        table.delete("id % 7 = 0").await.unwrap();
        let staged = table.stage(rows_with(1000..1250)).await.unwrap();
        table.transaction().add_files(staged).await.unwrap();
        table.optimize().await.unwrap();
        for (version, total) in (0..).zip([450, 620, 620, 531, 250, 781]) {
            let [file] = &added(&folder, version)[..] else { panic!("version {version}") };
            let expected = Vec::from_iter((0..total).step_by(100).map(|at| 100.min(total - at)));
            assert_eq!(group_rows(&folder, file), expected);
            assert!(stored_longs(&folder, file, "n").is_sorted(), "version {version}");
            for group in footer(&folder, file).row_groups() {
                let by_n = SortingColumn { column_idx: 2, descending: false, nulls_first: true };
                assert_eq!(group.sorting_columns(), Some(&vec![by_n]));
                let chunks = group.columns().iter();
                let found = chunks.map(|it| (it.compression(), it.bloom_filter_offset().is_some()));
                assert_eq!(Vec::from_iter(found), [(codec, true), (codec, true), (codec, false)]);
            }
        }
        let changes = footer(&folder, logged(&folder, 2, "cdc")[0]["path"].as_str().unwrap());
        let (group, chunk) = (changes.row_group(0), changes.row_group(0).column(0));
        assert_eq!((group.num_rows(), group.sorting_columns()), (100, None));
        assert_eq!((chunk.compression(), chunk.bloom_filter_offset()), (codec, None));
        assert!(table.verify().deep().await.unwrap().problems.is_empty());
    }
}

#[tokio::test]
async fn our_compression_goes_before_deltas_and_its_level_counts() {
    let texts = Vec::from_iter(scattered(5000).map(|n| format!("order {} of {}", n * n, n % 97)));
    let rows = batch([("text", strings(texts.iter().map(String::as_str)))]);
    for (fast, small, ending) in
        [("zstd(1)", "ZSTD( 19 )", ".zstd.parquet"), ("gzip(1)", "gzip(9)", ".gz.parquet")]
    {
        let mut sizes = Vec::new();
        for level in [fast, small] {
            let settings = [(COMPRESSION, level), ("delta.parquet.compression.codec", "snappy")];
            let (folder, _) = table_of(rows.clone(), &[], &settings).await;
            assert!(added(&folder, 0)[0].ends_with(ending));
            sizes.push(folder.read(&added(&folder, 0)[0]).len());
        }
        assert!(sizes[1] < sizes[0], "{small}: {sizes:?}");
    }
}

#[tokio::test]
async fn only_memory_cuts_a_row_group_short() {
    let settings = [(ROWS, "30000"), ("delta.targetFileSize", "1kb")];
    let (folder, _) = table_of(ids(0..70_000), &[], &settings).await;
    let sizes = |version| {
        Vec::from_iter(added(&folder, version).iter().flat_map(|file| group_rows(&folder, file)))
    };
    assert_eq!(sizes(0), [30_000, 30_000, 10_000]);
    let cramped = folder.table_with(TableOptions::new().memory_limit(1 << 20));
    cramped.append(ids(0..70_000)).await.unwrap();
    assert!(sizes(1).iter().all(|rows| *rows < 30_000), "{:?}", sizes(1));
}

#[tokio::test]
async fn bad_values_are_refused_when_set() {
    let flags = std::sync::Arc::new(arrow::array::BooleanArray::from(vec![true]));
    let inner = arrow::array::StructArray::from(batch([("x", doubles([1.0]))]));
    let columns = [("id", longs([1])), ("p", longs([1])), ("flag", flags as _)];
    let rows = batch(columns.into_iter().chain([("s", std::sync::Arc::new(inner) as _)]));
    let (_, table) = table_of(rows, &["p"], &[]).await;
    let cases = [
        (COMPRESSION, "zstd(23)", "zstd(1) to zstd(22)"),
        (COMPRESSION, "zstd(0)", "zstd(1) to zstd(22)"),
        (COMPRESSION, "zstd(9", "zstd(1) to zstd(22)"),
        (COMPRESSION, "gzip(10)", "gzip(1) to gzip(9)"),
        (COMPRESSION, "snappy(1)", "not snappy"),
        (COMPRESSION, "lzo", "not snappy"),
        ("delta.parquet.compression.codec", "zstd(9)", "not snappy"),
        (ROWS, "0", "a whole number from 1"),
        (ROWS, "2000000000", "a whole number from 1"),
        (BLOOM, "id, di", "no column `di`"),
        (BLOOM, "id desc", "no column `id desc`"),
        (BLOOM, "p", "`p` is a partition column"),
        (BLOOM, "flag", "takes no bloom filter"),
        (BLOOM, "s", "takes no bloom filter"),
        (SORT, "s.y", "no column `y`"),
        (SORT, "s DESC", "by which no file is sorted"),
        (SORT, "id, ID desc", "named twice"),
    ];
    for (key, value, cause) in cases {
        let error =
            refused(table.alter().set_property(key, value).await, ErrorKind::Invalid, cause);
        assert!(error.message().contains(key), "{error}");
    }
}

#[tokio::test]
async fn the_lists_follow_renamed_and_dropped_columns() {
    let settings = [MAPPING, (SORT, "N desc, id"), (BLOOM, "n")];
    let (folder, table) = table_of(rows_with(0..3), &[], &settings).await;
    let lists = async || {
        let state = table.snapshot().await.unwrap();
        [SORT, BLOOM].map(|key| state.properties().get(key).cloned().unwrap_or("unset".into()))
    };
    table.alter().rename_column("n", "a, b").await.unwrap();
    assert_eq!(lists().await, ["`a, b` desc,id", "`a, b`"]);
    table.append(batch([("id", longs([7, 8, 9])), ("a, b", longs([1, 3, 2]))])).await.unwrap();
    let file = &added(&folder, 2)[0];
    assert_eq!(stored(&folder, file).column(0), &longs([8, 9, 7]));
    assert!(footer(&folder, file).row_group(0).column(2).bloom_filter_offset().is_some());
    table.alter().drop_column("a, b").await.unwrap();
    assert_eq!(lists().await, ["id", "unset"]);
}

#[tokio::test]
async fn a_column_that_another_engine_dropped_stops_no_write() {
    let folder = Folder::empty(Place::Memory);
    let lists = serde_json::json!({SORT: "gone, id", BLOOM: "gone"});
    folder.commit(0, &[protocol(), metadata(&[("id", "long")]).with("configuration", lists)]);
    folder.table().append(ids([2, 3, 1])).await.unwrap();
    assert_eq!(stored_longs(&folder, &added(&folder, 1)[0], "id"), [1, 2, 3]);
    folder.table().alter().set_property(ROWS, "5").await.unwrap();
}
