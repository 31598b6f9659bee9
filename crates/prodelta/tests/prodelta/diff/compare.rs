//! Comparing two tables or a table and other rows, and the tolerances that diffs share with that.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int32Array, NullArray};
use futures::stream;
use prodelta::{DiffSide, ErrorKind, RowStream, Runtime, Snapshot, TextStyle, compare};

use super::*;
use crate::support::items::{refused, table_of};
use crate::support::{Kind, doubles, options_of};

async fn side(rows: RecordBatch) -> DiffSide {
    let rows = RowStream::new(rows.schema(), stream::iter([Ok(rows)]));
    DiffSide::of_rows("rows", rows, &Runtime::new()).await.unwrap()
}

async fn state(table: &Table) -> Snapshot {
    table.snapshot().await.unwrap()
}

async fn summed(diff: Diff) -> [u64; 4] {
    sums(&diff.report().await.unwrap())
}

#[tokio::test]
async fn tables_at_one_address_on_two_stores_are_read_apart_and_not_written() {
    let (left_folder, left) = table_of(people(&[(1, "a", 1), (2, "b", 2)]), &[], &[]).await;
    // The right table has the left one's log, but another file under the same name.
    let (other, _) = table_of(people(&[(1, "a", 1), (2, "b", 3)]), &[], &[]).await;
    let data_file =
        |folder: &Folder| folder.files().into_iter().find(|it| it.ends_with(".parquet")).unwrap();
    let right_folder = Folder::empty(Place::Memory);
    left_folder.files().iter().for_each(|file| right_folder.write(file, left_folder.read(file)));
    right_folder.write(&data_file(&left_folder), other.read(&data_file(&other)));

    left_folder.spy().take_requests();
    let compared = compare(state(&left).await, state(&right_folder.table()).await);
    assert_eq!(summed(compared.key(["id"])).await, [0, 1, 0, 1]);
    for request in [left_folder, right_folder].iter().flat_map(|it| it.spy().take_requests()) {
        assert!(matches!(request.kind, Kind::Get | Kind::Head | Kind::List), "{request:?}");
    }
}

#[tokio::test]
async fn columns_match_by_name_whatever_their_order_and_mapping() {
    let keyed = [MAPPED, ("prodelta.key", "id")];
    let (_folder, left) = table_of(people(&[(1, "a", 1), (2, "b", 2)]), &[], &keyed).await;
    let rows = batch([("n", longs([1, 5])), ("NAME", strings(["a", "b"])), ("id", longs([1, 2]))]);
    let (_other, right) = table_of(rows, &[], &[MAPPED]).await;
    let report = compare(state(&left).await, state(&right).await).report().await.unwrap();
    assert_eq!((sums(&report), &*report.columns[0].name), ([0, 1, 0, 1], "n"));
    assert_eq!(report.timeline, None);
}

#[tokio::test]
async fn numbers_of_any_two_types_meet_and_other_types_are_refused() {
    let decimals = |values: [i128; 2], precision, scale| -> ArrayRef {
        Arc::new(
            Decimal128Array::from(values.to_vec())
                .with_precision_and_scale(precision, scale)
                .unwrap(),
        )
    };
    let of = async |values: ArrayRef| side(batch([("id", longs([1, 2])), ("x y", values)])).await;
    let unit = 10_i128.pow(18);
    for (left, right) in [
        (longs([7, 8]), doubles([7.0, 8.5])),
        (Arc::new(Int32Array::from(vec![7, 8])), decimals([700, 850], 5, 2)),
        (decimals([70, 80], 12, 1), decimals([7000, 8001], 6, 3)),
        (decimals([123_456 * unit / 1000, unit], 38, 18), doubles([123.456, 2.0])),
        (Arc::new(NullArray::new(2)), strings([None, Some("a")])),
    ] {
        let (left, right) = (of(left).await, of(right).await);
        assert_eq!(summed(compare(left.clone(), right.clone()).key(["id"])).await, [0, 1, 0, 1]);
        assert_eq!(summed(compare(right, left).key(["id"])).await, [0, 1, 0, 1]);
    }
    let unlike = compare(of(longs([1, 2])).await, of(strings(["1", "2"])).await).key(["id"]);
    refused(
        unlike.clone().report().await,
        ErrorKind::Invalid,
        "on the left and string on the right",
    );
    assert!(!unlike.ignore(["x y"]).report().await.unwrap().differs());
}

#[tokio::test]
async fn tolerances_and_ignored_columns_hold_in_a_diff_and_its_timeline() {
    let first = batch([
        ("id", longs([1, 2, 3])),
        ("x", doubles([1.0, 100.0, 5.0])),
        ("n", longs([0, 0, 0])),
    ]);
    let (_folder, table) = table_of(first, &[], &[]).await;
    table.update().set("x", "x + 0.5").filter("id < 3").await.unwrap();
    table.update().set("n", "1").filter("id = 3").await.unwrap();
    let diff = table.diff(0, 2).key(["id"]);
    for (lenient, modified) in [
        (diff.clone().tolerance(0.5), [0, 1]),
        (diff.clone().relative_tolerance(0.01), [1, 1]),
        (diff.clone().tolerance(1.0).column_tolerance("X", 0.0), [2, 0]),
        (diff.clone().column_relative_tolerance("x", 0.01).ignore(["n"]), [1, 0]),
        (diff.clone().ignore(["n"]).filter("n >= 0"), [2, 0]),
    ] {
        let (report, total) = (lenient.clone().report().await.unwrap(), modified[0] + modified[1]);
        assert_eq!(sums(&report), [0, total, 0, 3 - total]);
        let steps = report.timeline.unwrap().into_iter().map(|step| step.counts.unwrap().modified);
        assert_eq!(Vec::from_iter(steps), modified);
        assert_eq!(changes(lenient).await.len() as u64, total);
    }
    for (wrong, cause) in [
        (table.diff(0, 2).tolerance(1.0), "needs a key"),
        (diff.clone().tolerance(-1.0), "cannot be -1"),
        (diff.clone().ignore(["id"]), "is in the key"),
        (diff.clone().ignore(["nope"]), "nope"),
    ] {
        refused(wrong.report().await, ErrorKind::Invalid, cause);
    }
}

#[tokio::test]
async fn a_key_that_repeats_is_reported_even_if_both_sides_agree_on_it() {
    for seed in 0..2 {
        let (folder, _) =
            table_of(people(&[(1, "a", 1), (1, "a", 1), (2, "b", 1), (3, "c", 1)]), &[], &[]).await;
        let right =
            people(&[(1, "a", 1), (1, "a", 1), (2, "b", 2), (2, "b", 3), (2, "b", 3), (3, "c", 2)]);
        let compared =
            compare(side(right).await, state(&folder.table_with(options_of(seed))).await)
                .key(["id"]);
        let report = compared.clone().report().await.unwrap();
        assert_eq!(sums(&report), [1, 1, 3, 2]);
        let repeated = &report.repeated_keys;
        let examples = repeated.examples.iter().map(|it| (&*it.key, it.old_rows, it.new_rows));
        assert_eq!((repeated.old, repeated.new), (2, 1));
        assert_eq!(Vec::from_iter(examples), [("id = 2", 3, 1), ("id = 1", 2, 2)]);
        for shown in [report.to_text(TextStyle::new(80)), report.to_html(), report.to_json()] {
            assert!(shown.contains("id = 2"), "{shown}");
        }
        let filtered = compared.filter("n = 3").report().await.unwrap().repeated_keys;
        assert_eq!((filtered.old, filtered.new), (1, 0));
    }
}

#[tokio::test]
async fn files_that_a_clone_shares_are_not_opened() {
    let (folder, main) = table_of(people(&[(1, "a", 1), (2, "b", 2)]), &["name"], &[]).await;
    main.create_branch("clone").await.unwrap();
    let clone = main.branch("clone").unwrap();
    clone.update().set("n", "9").filter("name = 'a'").await.unwrap();
    folder.spy().take_requests();
    assert_eq!(
        summed(compare(state(&main).await, state(&clone).await).key(["id"])).await,
        [0, 1, 0, 1]
    );
    assert!(!folder.spy().take_requests().iter().any(|request| request.path.contains("name=b")));
}
