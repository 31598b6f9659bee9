//! Diffs that must be refused.

use futures::TryStreamExt;
use prodelta::{Diff, ErrorKind};

use super::{MAPPED, edited, people, sums};
use crate::support::{Folder, Kind, Place, When, batch, longs, strings};

/// Asserts that `diff` fails before its first row, saying `words`.
async fn assert_refused(diff: Diff, kind: ErrorKind, words: &str) {
    let error = diff.stream().await.unwrap_err();
    assert!(error.to_string().contains(words) && error.table().is_some(), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
}

#[tokio::test]
async fn unknown_names_and_versions_are_refused() {
    let (_folder, table) = edited(MAPPED).await;
    let diff = table.diff(0, 3);
    let unknown = table.snapshot().await.unwrap().schema().require("nope").unwrap_err().kind();
    for diff in [diff.clone().key(["nope"]), diff.clone().columns(["nope"])] {
        assert_refused(diff, unknown, "`nope`").await;
    }
    assert_refused(diff.key([""; 0]), ErrorKind::Invalid, "no columns").await;
    assert_refused(table.diff(9, 0), ErrorKind::NotFound, "version 9").await;
}

#[tokio::test]
async fn a_repeated_key_is_shown_and_leaves_no_report() {
    let (_folder, table) = edited(MAPPED).await;
    table.append(people(&[(4, "again", 0)])).await.unwrap();
    for (from, to) in [(0, 4), (4, 0)] {
        let mut rows = table.diff(from, to).key(["id"]).start().await.unwrap();
        let error = (&mut rows).try_collect::<Vec<_>>().await.unwrap_err();
        assert!(error.message().contains("id = 4") && error.hint().is_some(), "{error}");
        assert!(rows.report().await.is_err());
    }
}

#[tokio::test]
async fn incompatible_types_are_refused_unless_left_out() {
    let table = Folder::empty(Place::Memory).table();
    for x in [longs([1]), strings(["1"])] {
        table.overwrite(batch([("id", longs([1])), ("x", x)])).overwrite_schema().await.unwrap();
    }
    for (from, to) in [(0, 1), (1, 0)] {
        assert_refused(table.diff(from, to), ErrorKind::Invalid, "column `x` changed from").await;
        let report = table.diff(from, to).columns(["id"]).report().await.unwrap();
        assert_eq!(sums(&report), [0, 0, 0, 1]);
    }
}

#[tokio::test]
async fn a_key_named_like_one_of_ours_only_allows_a_report() {
    let table = Folder::empty(Place::Memory).table();
    for n in [1, 2] {
        table.overwrite(batch([("Before", longs([1])), ("after", longs([n]))])).await.unwrap();
    }
    let diff = table.diff(0, 1).key(["before"]);
    assert_refused(diff.clone(), ErrorKind::Invalid, "`Before`").await;
    assert_eq!(sums(&diff.report().await.unwrap()), [0, 1, 0, 0]);
}

#[tokio::test]
async fn vacuumed_files_are_refused_before_any_row() {
    let (folder, table) = edited(MAPPED).await;
    let actions = folder.actions(0);
    folder.delete(actions.iter().find_map(|action| action["add"]["path"].as_str()).unwrap());
    assert_refused(table.diff(0, 3).key(["id"]), ErrorKind::NotFound, "vacuum").await;
}

#[tokio::test]
async fn failing_storage_is_not_taken_for_a_gap_in_the_timeline() {
    let (folder, table) = edited(MAPPED).await;
    folder.spy().fail_next(When::Before, Kind::Get, "01.crc");
    let error = table.diff(0, 3).key(["id"]).report().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}
