//! Rows that both sides changed.

use std::sync::Arc;

use arrow::array::BooleanArray;
use futures::TryStreamExt;
use prodelta::{Conflict, Resolution, Strategy, TableOptions};

use super::*;
use crate::support::{batch, int64s, longs, strings};

/// Key 1 combines, 2 has two values, 3 is edited and deleted, and 4 is added twice.
async fn diverged() -> (Folder, Table) {
    let (folder, main, work) = forked(&[VECTORS]).await;
    let theirs = items(&[(1, "a", 11), (2, "s", 21), (3, "b", 31), (4, "s", 40)]);
    work.upsert(theirs, ["id"]).await.unwrap();
    main.upsert(items(&[(1, "t", 10), (2, "a", 22), (4, "t", 40)]), ["id"]).await.unwrap();
    main.delete("id = 3").await.unwrap();
    (folder, main)
}

fn described(conflict: &Conflict) -> String {
    let sides = [conflict.base(), conflict.source(), conflict.target()];
    let sides = sides.map(|row| row.map_or("-".into(), |row| int64s(&[row], "n")[0].to_string()));
    format!("{} {:?} {}", rows(&[conflict.key()])[0], conflict.columns(), sides.join(" "))
}

#[tokio::test]
async fn each_conflict_has_its_columns_and_three_rows() {
    let (_folder, main) = diverged().await;
    let all = [
        r#"id=1 ["p", "n"] 10 11 10"#,
        r#"id=2 ["n"] 20 21 22"#,
        r#"id=3 ["n"] 30 31 -"#,
        r#"id=4 ["p"] - 40 40"#,
    ];
    let report = merge(&main, "work").attempt().await.unwrap();
    let mut found: Vec<_> =
        report.conflicts().map_ok(|c| described(&c)).try_collect().await.unwrap();
    found.sort();
    assert_eq!(
        (found, report.outcome.committed),
        (all[1..].iter().map(|s| s.to_string()).collect(), false)
    );
    let report = merge(&main, "work").strategy(Strategy::Manual).attempt().await.unwrap();
    let found: Vec<_> = report.conflicts().map_ok(|c| described(&c)).try_collect().await.unwrap();
    assert!(found.len() == 4 && found.contains(&all[0].to_owned()), "{found:?}");
    assert!(report.check().unwrap_err().table().is_some());
    refused(merge(&main, "work").await, ErrorKind::MergeConflict, "3 rows");
}

#[tokio::test]
async fn a_strategy_takes_a_conflicting_row_whole() {
    let (_folder, main) = diverged().await;
    assert_eq!(merge(&main, "work").strategy(Strategy::Source).await.unwrap().num_resolved, 3);
    assert_items(&main, &[(1, "t", 11), (2, "s", 21), (3, "b", 31), (4, "s", 40)]).await;
    let (_folder, main) = diverged().await;
    merge(&main, "work").strategy(Strategy::Target).await.unwrap();
    assert_items(&main, &[(1, "t", 11), (2, "a", 22), (4, "t", 40)]).await;
}

#[tokio::test]
async fn latest_goes_by_the_commit_that_changed_the_row() {
    let (folder, _, _) = forked(&[TIMESTAMPS]).await;
    let far_ms = 4_000_000_000_000;
    let on = |branch: &str, second: i64| {
        let options = TableOptions::new().clock(move || far_ms + 1000 * second);
        folder.table_with(options).branch(branch).unwrap()
    };
    set(&on("work", 1), 1, "n", "11").await;
    set(&on("main", 2), 1, "n", "12").await;
    set(&on("main", 3), 2, "n", "22").await;
    // This copies row 1 to a new file, and does not change it.
    set(&on("work", 4), 2, "n", "21").await;
    merge(&on("main", 5), "work").strategy(Strategy::Latest).await.unwrap();
    assert_items(&folder.table(), &[(1, "a", 12), (2, "a", 21), START[2]]).await;

    set(&on("work", 6), 3, "n", "31").await;
    set(&on("main", 6), 3, "n", "32").await;
    let tied = merge(&on("main", 7), "work").strategy(Strategy::Latest).await;
    refused(tied, ErrorKind::MergeConflict, "1 row");
}

#[tokio::test]
async fn a_callers_function_is_asked_before_the_strategy() {
    let (_folder, main) = diverged().await;
    let answer = |id| {
        move |conflict: &Conflict| {
            Ok(match int64s(&[conflict.key()], "id")[0] {
                2 => Resolution::Row(items(&[(id, "both", 43)])),
                4 => Resolution::Delete,
                _ => Resolution::Unresolved,
            })
        }
    };
    refused(merge(&main, "work").resolve_with(answer(9)).await, ErrorKind::Invalid, "resolution");
    merge(&main, "work").strategy(Strategy::Source).resolve_with(answer(2)).await.unwrap();
    assert_items(&main, &[(1, "t", 11), (2, "both", 43), (3, "b", 31)]).await;
}

#[tokio::test]
async fn resolutions_are_one_whole_row_for_each_conflict() {
    let (_folder, main) = diverged().await;
    let with = |rows| merge(&main, "work").resolutions(rows);
    refused(with(items(&[(2, "x", 0)])).await, ErrorKind::MergeConflict, "2 rows");
    refused(with(items(&[(1, "x", 0)])).await, ErrorKind::Invalid, "in no conflict");
    refused(with(items(&[(2, "x", 0), (2, "y", 0)])).await, ErrorKind::Invalid, "several rows");
    let twice = with(items(&[(2, "x", 0)])).resolutions(items(&[(3, "x", 0)]));
    assert_eq!(twice.dry_run().await.unwrap().num_resolved, 2);
    refused(with(batch([("id", longs([2]))])).await, ErrorKind::Invalid, "lacks column `p`");
    let deleted = Arc::new(BooleanArray::from(vec![None, Some(false), Some(true)]));
    let rows = batch([
        ("id", longs([2, 3, 4])),
        ("p", strings(["x", "y", "z"])),
        ("n", longs([1, 2, 3])),
        ("_deleted", deleted),
    ]);
    with(rows).await.unwrap();
    assert_items(&main, &[(1, "t", 11), (2, "x", 1), (3, "y", 2)]).await;
}

#[tokio::test]
async fn a_merge_beyond_the_memory_limit_gives_the_same_rows() {
    let all = |p, n| items(&Vec::from_iter((0..20_000).map(|id| (id, p, n))));
    let (folder, main) = table_of(all("a", 0), &[], &[]).await;
    fork(&main, "work").await.update().set("n", "1").await.unwrap();
    main.update().set("p", "'b'").await.unwrap();
    merge(&folder.table_with(TableOptions::new().memory_limit(1 << 20)), "work").await.unwrap();
    assert_eq!(rows_of(&main).await, rows(&[all("b", 1)]));
}

#[tokio::test]
async fn two_rows_of_one_key_are_not_taken_for_one() {
    let (_folder, main) = table_of(items(&[(1, "a", 10), (1, "b", 10)]), &[], &[]).await;
    fork(&main, "work").await.delete("p = 'a'").await.unwrap();
    main.delete("p = 'b'").await.unwrap();
    refused(merge(&main, "work").await, ErrorKind::Invalid, "the key is not unique");
}

#[tokio::test]
async fn a_resolution_does_not_overwrite_a_later_edit() {
    let (_folder, main, work) = forked(&[]).await;
    set(&work, 1, "n", "11").await;
    set(&main, 1, "n", "12").await;
    let written = merge(&main, "work").dry_run().await.unwrap().conflict_rows().unwrap();
    let sources_row = written.into_batches().await.unwrap()[0].slice(1, 1);
    set(&main, 1, "p", "'newer'").await;
    let resolve = || merge(&main, "work").resolutions(sources_row.clone());
    refused(resolve().await, ErrorKind::Invalid, "has changed since its conflict");
    set(&main, 1, "p", "'a'").await;
    assert_eq!(resolve().await.unwrap().num_resolved, 1);
}

#[tokio::test]
async fn a_row_that_outgrows_the_memory_limit_is_judged_whole() {
    let large = "x".repeat(100_000);
    let (folder, _) = table_of(items(&[(1, &large, 0), (2, &large, 0)]), &[], &[]).await;
    let main = folder.table_with(TableOptions::new().memory_limit(1 << 18));
    let work = fork(&main, "work").await;
    set(&main, 1, "p", "'small'").await;
    set(&work, 1, "n", "1").await;
    set(&main, 2, "n", "2").await;
    set(&work, 2, "n", "3").await;
    assert_eq!(merge(&main, "work").dry_run().await.unwrap().num_conflicts, 1);
    merge(&main, "work").strategy(Strategy::Target).await.unwrap();
    assert_items(&main, &[(1, "small", 1), (2, &large, 2)]).await;
}

#[tokio::test]
async fn a_second_row_of_a_key_that_neither_side_touched_is_refused() {
    let (_folder, main, work) = forked(&[]).await;
    work.append(items(&[(4, "c", 40), (2, "c", 0)])).await.unwrap();
    set(&main, 1, "n", "11").await;
    refused(merge(&main, "work").await, ErrorKind::Invalid, "not unique");
    work.delete("n = 0").await.unwrap();
    merge(&main, "work").await.unwrap();
    assert_items(&main, &[(1, "a", 11), START[1], START[2], (4, "c", 40)]).await;
}

#[tokio::test]
async fn a_few_changes_meet_those_of_a_target_that_was_rewritten_whole() {
    // Values that do not compress, so that the target is read only for the source's keys.
    let noise = || (0..400_000_i64).map(|id| id.wrapping_mul(0x2545_f491_4f6c_dd1d));
    let ids = (0..400_000).map(|id| (id > 0).then_some(id));
    let all =
        batch([("id", longs(ids)), ("n", longs(vec![0; 400_000])), ("noise", longs(noise()))]);
    let (_folder, main) = table_of(all, &[], &[]).await;
    let work = fork(&main, "work").await;
    work.update().set("n", "1").filter("id IS NULL OR id IN (5, 200001, 399999)").await.unwrap();
    main.update().set("n", "2").filter("id IS NULL OR id % 1000 = 1").await.unwrap();
    main.delete("id = 399999").await.unwrap();
    let report = merge(&main, "work").attempt().await.unwrap();
    let found = report.conflicts().map_ok(|conflict| rows(&[conflict.key()]).remove(0));
    let mut found: Vec<_> = found.try_collect().await.unwrap();
    found.sort();
    assert_eq!(found, ["id=200001", "id=399999", "id=null"]);
}
