//! Columns, filters and limits: whatever is skipped on the way, the rows are exact.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, RecordBatch,
};
use arrow::compute::filter_record_batch;
use fastrand::Rng;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use prodelta::{ErrorKind, col, lit};

use super::common::*;
use super::deletion_vectors::vector;
use crate::support::actions::{Edit, features, metadata};
use crate::support::{
    Folder, Place, assert_same_rows, batch, doubles, int64s, longs, rows, strings,
};

const COLUMNS: [(&str, &str); 9] = [
    ("id", "long"),
    ("n", "long"),
    ("x", "double"),
    ("text", "string"),
    ("day", "date"),
    ("ratio", "float"),
    ("small", "decimal(7,2)"),
    ("price", "decimal(15,2)"),
    ("large", "decimal(25,2)"),
];

/// A predicate as SQL, and as a function of a row's `id` and `n`.
type Predicate = (&'static str, fn(i64, Option<i64>) -> bool);

const PREDICATES: [Predicate; 9] = [
    ("true", |_, _| true),
    ("id BETWEEN 130 AND 170", |id, _| (130..=170).contains(&id)),
    ("n IS NULL", |_, n| n.is_none()),
    ("NOT (n < 3)", |_, n| n.is_some_and(|n| n >= 3)),
    ("x > 100", |_, n| n.is_some_and(|n| n == 7 || n > 100)),
    ("id % 97 = 0 OR n <=> 2", |id, n| id % 97 == 0 || n == Some(2)),
    ("price < 0.05 AND id >= 40", |id, n| n.is_some_and(|n| n < 5) && id >= 40),
    ("text LIKE '% 1' AND day > DATE '1969-01-01'", |_, n| n == Some(1)),
    ("large IN (0.01, -0.02) AND small <> 0", |_, n| n == Some(1) || n == Some(-2)),
];

/// Every column but `id` shows `numbers` in its own type, with NaN for 7.
fn rows_of(numbers: &[Option<i64>]) -> RecordBatch {
    let each = || numbers.iter().copied();
    let decimals = |precision| -> ArrayRef {
        let values: Decimal128Array = each().map(|n| n.map(i128::from)).collect();
        Arc::new(values.with_precision_and_scale(precision, 2).unwrap())
    };
    let texts: Vec<_> = each().map(|n| Some(format!("the number is {}", n?))).collect();
    let columns = [
        longs(0..numbers.len() as i64),
        longs(each()),
        doubles(each().map(|n| n.map(|n| if n == 7 { f64::NAN } else { n as f64 }))),
        strings(texts.iter().map(Option::as_deref)),
        Arc::new(each().map(|n| n.map(|n| n as i32)).collect::<Date32Array>()),
        Arc::new(each().map(|n| n.map(|n| n as f32)).collect::<Float32Array>()),
        decimals(7),
        decimals(15),
        decimals(25),
    ];
    batch(COLUMNS.iter().map(|(name, _)| *name).zip(columns))
}

/// Runs of equal values and of nulls, so that pages get every kind of encoded run.
fn random_numbers(rng: &mut Rng) -> Vec<Option<i64>> {
    let (spread, nulls) = ([1, 12, 3000][rng.usize(..3)], [0.0, 0.3][rng.usize(..2)]);
    let mut numbers = Vec::new();
    while numbers.len() < 400 {
        let number = (rng.f64() >= nulls).then(|| rng.i64(-2..spread));
        numbers.extend(std::iter::repeat_n(number, if rng.u8(..20) == 0 { 30 } else { 1 }));
    }
    numbers
}

fn random_layout(rng: &mut Rng) -> WriterProperties {
    let versions = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0];
    (split([90, 1000][rng.usize(..2)], [7, 64, 1000][rng.usize(..3)]).into_builder())
        .set_writer_version(versions[rng.usize(..2)])
        .set_compression([Compression::UNCOMPRESSED, Compression::SNAPPY][rng.usize(..2)])
        .set_statistics_enabled([EnabledStatistics::None, EnabledStatistics::Page][rng.usize(..2)])
        .set_dictionary_enabled(rng.u8(..4) > 0)
        .set_dictionary_page_size_limit([100, 1 << 20][rng.usize(..2)])
        .build()
}

#[tokio::test]
async fn scans_match_a_plain_model_for_any_layout_vector_and_filter() {
    for seed in 0..40 {
        let (rng, folder) =
            (&mut Rng::with_seed(seed), Folder::empty(Place::ALL[seed as usize % 2]));
        let numbers = random_numbers(rng);
        let (all, share) = (rows_of(&numbers), [0.0, 0.01, 0.5, 0.99][rng.usize(..4)]);
        let deleted: Vec<u64> = (0..numbers.len() as u64).filter(|_| rng.f64() < share).collect();
        let file = file_with(&folder, "f", &all, random_layout(rng));
        let file = file.with("deletionVector", vector(&folder, deleted.clone()).1);
        folder.commit(0, &[features(&["deletionVectors"], &[]), metadata(&COLUMNS), file]);
        let snapshot = latest(&folder).await;
        for (sql, passes) in PREDICATES {
            let kept = (0..).zip(&numbers).map(|(id, n)| {
                Some(passes(id, *n) && deleted.binary_search(&id.cast_unsigned()).is_err())
            });
            let expected = filter_record_batch(&all, &kept.collect::<BooleanArray>()).unwrap();
            let chosen: Vec<usize> = (0..COLUMNS.len()).filter(|_| rng.bool()).collect();
            let scan = snapshot.scan().filter(sql).columns(chosen.iter().map(|c| COLUMNS[*c].0));
            let expected = [expected.project(&chosen).unwrap()];
            assert_same_rows(&read(scan).await.unwrap(), &expected, &format!("{sql}, seed {seed}"));
        }
    }
}

#[tokio::test]
async fn rows_keep_their_values_across_batches() {
    let folder = Folder::empty(Place::Disk);
    let values = batch([("id", longs(0..70_000)), ("n", longs((0..70_000).map(|id| id % 1000)))]);
    let file = folder.data_file("f", &values);
    let file = file.with("deletionVector", vector(&folder, (0..70_000).step_by(3)).1);
    folder.commit(0, &[features(&["deletionVectors"], &[]), metadata(&COLUMNS[..2]), file]);
    let found = read(latest(&folder).await.scan().filter("n < 900").columns(["id"])).await.unwrap();
    let expected: Vec<_> = (0..70_000).filter(|id| id % 3 > 0 && id % 1000 < 900).collect();
    assert!(found.len() > 1);
    assert_eq!(int64s(&found, "id"), expected);
    let scattered: Vec<_> = expected.into_iter().filter(|id| id % 1000 == 7).collect();
    assert_eq!(ids_where(&folder, "n = 7").await, scattered);
}

#[tokio::test]
async fn columns_come_in_the_order_given_and_filters_add_up() {
    let folder = Folder::copy_of("copy_on_write", Place::Memory);
    let scan = folder.table().at(0).await.unwrap().scan().columns(["NAME", "id", "id"]);
    let found = read(scan.filter("part = 1").filter(col("id").lt(lit(2)))).await.unwrap();
    assert_eq!(rows(&found), ["name=\"name-1\" id=1"]);
}

#[tokio::test]
async fn a_limit_gives_exactly_that_many_rows() {
    let snapshot = latest(&counting_table(Place::Memory, 4)).await;
    for (limit, count) in [(0, 0), (3, 3), (9, 5)] {
        assert_eq!(ids_of(snapshot.scan().limit(limit)).await.len(), count);
    }
}

#[tokio::test]
async fn an_unknown_column_is_refused_before_the_first_row_with_those_that_exist() {
    let scan = latest(&Folder::copy_of("copy_on_write", Place::Memory)).await.scan();
    for wrong in [scan.clone().columns(["amuont"]), scan.filter("amuont > 1")] {
        let error = wrong.stream().await.unwrap_err();
        assert_error(&error, ErrorKind::Invalid, &["`amuont`", "amount"]);
    }
}

#[tokio::test]
async fn a_filter_on_a_struct_field_reads_none_of_its_siblings() {
    let folder = Folder::empty(Place::Memory);
    let (table, mut rng) = (folder.table(), Rng::with_seed(1));
    let documents = (0..3000).map(|id| {
        let noise: String = (0..1000).map(|_| rng.alphanumeric()).collect();
        let geo = (id % 5 > 0).then(|| serde_json::json!({"lat": id % 7, "city": "x"}));
        let who = (id % 11 > 0).then(|| serde_json::json!({"noise": noise, "geo": geo}));
        serde_json::json!({"id": id, "who": who}).to_string()
    });
    table.append(prodelta::Input::from_json(documents)).await.unwrap();
    table.alter().add_column("who.geo.later", prodelta::DataType::Long).await.unwrap();
    let state = table.snapshot().await.unwrap();
    type Passes = fn(&i64) -> bool;
    let cases: [(_, Passes); 3] = [
        ("who.geo.lat = 3", |id| id % 7 == 3 && id % 5 > 0 && id % 11 > 0),
        ("who.geo IS NULL OR who.geo.lat = 3", |id| id % 7 == 3 || id % 5 == 0 || id % 11 == 0),
        ("coalesce(who.geo.later, id) < 2", |id| *id < 2),
    ];
    for (filter, passes) in cases {
        folder.spy().take_requests();
        let rows = state.scan().columns(["id"]).filter(filter).stream().await.unwrap();
        let found = int64s(&rows.into_batches().await.unwrap(), "id");
        assert_eq!(found, Vec::from_iter((0..3000).filter(passes)), "{filter}");
        let bytes: u64 = folder.spy().take_requests().iter().map(|request| request.bytes).sum();
        assert!(bytes < 1_000_000, "{filter} read {bytes} bytes");
    }
}
