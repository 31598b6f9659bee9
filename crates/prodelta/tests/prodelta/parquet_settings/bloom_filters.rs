//! Scans, deletes, updates and merges skip row groups by the bloom filters that we write.

use arrow::compute::cast;
use arrow::datatypes::DataType;
use prodelta::{Cache, TableOptions, parse_schema, parse_type};

use super::*;
use crate::support::ids;

/// Four row groups of even numbers. Each spans nearly the whole range, so statistics skip none.
async fn evens(properties: &[(&str, &str)]) -> (Folder, Table, String) {
    let rows = ids((0..4).flat_map(|group| (0..1000).map(move |row| 8 * row + 2 * group)));
    let (folder, table) = table_of(rows, &[], &[&[(ROWS, "1000")], properties].concat()).await;
    let file = added(&folder, 0).remove(0);
    (folder, table, file)
}

#[tokio::test]
async fn a_scan_reads_only_the_row_groups_that_may_have_its_values() {
    let (folder, table, file) = evens(&[(BLOOM, "id")]).await;
    destroy_pages(&folder, &file, &[1]);
    let cases: [(_, &[i64]); 5] = [
        ("id = 802", &[802]),
        ("id = 803", &[]),
        ("id IN (802, 803, 810, NULL)", &[802, 810]),
        ("id = 803 OR id <=> 802", &[802]),
        ("id % 2 = 0 AND id = 802.0", &[802]),
    ];
    for (filter, expected) in cases {
        assert_eq!(ids_where(&table, filter).await.unwrap(), expected, "{filter}");
    }
    for filter in ["id = 804", "id <> 803", "id = 803 OR id % 2 = 1"] {
        assert!(ids_where(&table, filter).await.is_err(), "{filter}");
    }
}

#[tokio::test]
async fn deletes_updates_and_merges_skip_too() {
    let (folder, table, file) = evens(&[(BLOOM, "id"), VECTORS]).await;
    let whole = folder.read(&file);
    destroy_pages(&folder, &file, &[1]);
    assert_eq!(table.delete("id IN (802, 803)").await.unwrap().metrics["numDeletedRows"], 1);
    let update = table.update().set("id", "-id").filter("id = 810");
    assert_eq!(update.await.unwrap().metrics["numUpdatedRows"], 1);
    for (first, count) in [(1002, 3), (2002, 150)] {
        let keys = (0..count).flat_map(|row| [first + 8 * row, first + 8 * row + 1]);
        let metrics = table.upsert(ids(keys), ["id"]).await.unwrap().metrics;
        assert_eq!(metrics["numTargetRowsUpdated"], count as u64);
        assert_eq!(metrics["numTargetRowsInserted"], count as u64);
    }
    folder.write(&file, whole);
    assert_eq!(ids_where(&table, "true").await.unwrap().len(), 4000 - 1 + 153);
}

#[tokio::test]
async fn a_merge_finds_null_keys_and_keys_of_a_wider_type() {
    let keys = longs((0..100).map(|id| (id > 0).then_some(id)));
    let narrow = batch([("id", cast(&keys, &DataType::Int32).unwrap())]);
    let (_, table) = table_of(narrow, &[], &[(BLOOM, "id"), (ROWS, "1")]).await;
    let source = batch([("id", longs((0..40).map(|id| (id > 0).then_some(id))))]);
    for (on, matches) in [("t.id = s.id", 39), ("t.id <=> s.id", 40)] {
        let merge = table.merge(source.clone(), on).when_matched(prodelta::Clause::update_all());
        assert_eq!(merge.await.unwrap().metrics["numTargetRowsUpdated"], matches, "{on}");
    }
}

#[tokio::test]
async fn a_row_group_that_a_merge_skipped_is_not_cached_as_empty() {
    let (folder, ..) = evens(&[(BLOOM, "id"), VECTORS]).await;
    let table = folder.table_with(TableOptions::new().cache(&Cache::new()));
    // The outer keys put every row within the source's range, so no row is filtered.
    for (key, matches) in [(803, 0), (802, 1)] {
        let source = ids([-1, key].into_iter().chain(9000..9020));
        let merge = table.merge(source, "t.id = s.id").when_matched(prodelta::Clause::delete());
        let metrics = merge.await.unwrap().metrics;
        assert_eq!(metrics.get("numTargetRowsDeleted").copied().unwrap_or(0), matches);
    }
}

#[tokio::test]
async fn every_type_is_found_and_skipped_also_after_widening() {
    // Each case has a type, a wider one, and three rising values, of which the second is absent.
    let cases = [
        ("tinyint", "bigint", ["-5", "1", "7"]),
        ("smallint", "decimal(12,2)", ["-5", "1", "7"]),
        ("int", "double", ["-5", "1", "7"]),
        ("bigint", "decimal(25,1)", ["-5", "1", "7"]),
        ("float", "double", ["-0.0", "0.25", "0.5"]),
        ("double", "double", ["-1.5", "-1", "0.0"]),
        ("decimal(5,2)", "decimal(20,4)", ["-1.25", "0.01", "3.5"]),
        ("decimal(15,2)", "decimal(16,3)", ["-1.25", "0.01", "3.5"]),
        ("decimal(25,2)", "decimal(38,2)", ["-1.25", "0.01", "3.5"]),
        ("date", "timestamp_ntz", ["1000-01-01", "2000-01-01", "2026-01-01"]),
        ("timestamp", "timestamp", ["1960-01-01 10:00:00.5", "2000-01-01", "2026-01-01"]),
        ("string", "string", ["", "a long text that no view can hold in itself", "é"]),
        ("binary", "binary", ["a", "b", "c"]),
    ];
    for (narrow, wide, [low, absent, high]) in cases {
        let folder = Folder::empty(Place::Memory);
        let table = folder.table();
        let schema =
            parse_schema(&format!("id bigint, v {narrow}, s struct<v: {narrow}>")).unwrap();
        let create = table.create(schema).property("delta.enableTypeWidening", "true");
        create.property(BLOOM, "v, s.v").await.unwrap();
        let source = batch([("id", longs(0..3)), ("v", strings([Some(low), None, Some(high)]))]);
        let value = format!("CAST(s.v AS {narrow})");
        let insert = prodelta::Clause::insert().set("id", "s.id").set("v", value.as_str());
        let insert = insert.set("s", format!("named_struct('v', {value})"));
        table.merge(source, "false").when_not_matched(insert).await.unwrap();
        let file = &added(&folder, 1)[0];
        let whole = folder.read(file);
        for data_type in [narrow, wide] {
            for column in ["v", "s.v"] {
                table.alter().widen_column(column, parse_type(data_type).unwrap()).await.unwrap();
                let equals = |text: &str| format!("{column} = CAST('{text}' AS {data_type})");
                folder.write(file, whole.clone());
                for (text, id) in [(low.replace("-0.0", "0"), 0), (high.replace("0.0", "-0.0"), 2)]
                {
                    let found = ids_where(&table, &equals(&text)).await.unwrap();
                    assert_eq!(found, [id], "{}", equals(&text));
                }
                assert_eq!(ids_where(&table, &format!("{column} <=> NULL")).await.unwrap(), [1]);
                destroy_pages(&folder, file, &[]);
                let found = ids_where(&table, &equals(absent)).await;
                assert!(found.is_ok_and(|ids| ids.is_empty()), "{}", equals(absent));
            }
        }
    }
}

#[tokio::test]
async fn a_flipped_bit_in_a_filter_hides_no_row() {
    let (folder, table) = table_of(ids([5, 7, 9, 6]), &[], &[(BLOOM, "id"), (ROWS, "3")]).await;
    let file = &added(&folder, 0)[0];
    let (whole, chunk) = (folder.read(file), footer(&folder, file).row_group(0).column(0).clone());
    let start = chunk.bloom_filter_offset().unwrap() as usize;
    for bit in 0..8 * chunk.bloom_filter_length().unwrap() as usize {
        let mut damaged = whole.clone();
        damaged[start + bit / 8] ^= 1 << (bit % 8);
        folder.write(file, damaged);
        assert_eq!(ids_where(&table, "id = 7").await.unwrap(), [7], "bit {bit}");
    }
}

#[tokio::test]
async fn a_search_reads_one_segment_of_a_large_filter_and_nothing_extra_without_one() {
    let rows = ids(scattered(120_000).map(|n| 2 * n));
    let mut costs = Vec::new();
    for filtered in ["id", ""] {
        let (folder, table) =
            table_of(rows.clone(), &[], &[(BLOOM, filtered), (ROWS, "60000")]).await;
        for filter in ["id = 100001", "id > 100000 AND id < 100002"] {
            folder.spy().take_requests();
            assert!(ids_where(&table, filter).await.unwrap().is_empty());
            let made = folder.spy().take_requests().into_iter();
            let made = Vec::from_iter(made.filter(|it| it.path.ends_with(".parquet")));
            costs.push((made.len(), made.iter().map(|it| it.bytes).sum::<u64>()));
        }
        assert_eq!(ids_where(&table, "id IN (2, 100000, 100001)").await.unwrap(), [2, 100_000]);
    }
    // The file's tail of 128 KiB, and at most 32 KiB of each of the two filters of 256 KiB.
    assert!(costs[0].0 <= 3 && costs[0].1 <= (128 + 64) << 10, "{costs:?}");
    assert!(costs[0].1 < costs[1].1 / 2, "{costs:?}");
    assert_eq!(costs[2], costs[3]);
}
