//! Row IDs and in-commit timestamps, which each commit must carry on from the last.

use serde_json::{Value, json};

use super::planted::{Planted, domain, edited, operation, plain, quiet, tracked};
use crate::maintenance::with_properties;
use crate::support::actions::{features, log_file, remove};
use crate::support::{batch, longs};

const TRACKING: &str = "Row Tracking";
const TIMESTAMPS: &str = "In-Commit Timestamps";

fn tracking() -> Value {
    features(&[], &["rowTracking", "domainMetadata"])
}

fn mark(id: i64) -> Value {
    domain("delta.rowTracking", json!({"rowIdHighWaterMark": id}))
}

fn numbered(add: &Value, base: i64, version: i64) -> Value {
    edited(add, json!({"baseRowId": base, "defaultRowCommitVersion": version}))
}

#[tokio::test]
async fn each_new_file_gets_fresh_row_ids_and_keeps_them() {
    let t = Planted::new();
    let (p, m, b) = (&tracking(), &plain(), &t.ids("b", &[3]));
    let a = &numbered(&t.ids("a", &[1, 2]), 0, 0);
    let (first, r) = (&[p, m, a, &mark(1)], &remove(a));
    t.assert_sound(&[first, &[r, &numbered(b, 2, 1), &mark(2)], &[a]]).await;
    t.assert_sound(&[first, &[&mark(9)], &[&numbered(b, 5, 2)]]).await;
    t.assert_sound(&[first, &[&operation("RESTORE"), &numbered(b, 2, 0), &mark(2)]]).await;
    for (commit, words) in [
        (&[b][..], "without `baseRowId`"),
        (&[&numbered(b, 2, 1)], "row ID 2, which is above the high-water mark"),
        (&[r, &numbered(b, 1, 1)], "given out before"),
        (&[&numbered(b, 2, 0), &mark(2)], "`defaultRowCommitVersion` 0"),
        (&[&quiet(&numbered(a, 2, 1)), &mark(3)], "again, with other row IDs"),
        (&[&edited(r, json!({"baseRowId": null}))], "is removed without"),
        (&[&mark(0)], "falls back from 1"),
    ] {
        t.assert_breaks(&[first, commit], TRACKING, words).await;
    }
    let empty = &domain("delta.rowTracking", json!({}));
    t.assert_breaks(&[&[p, m, empty]], TRACKING, "has no high-water mark").await;
}

#[tokio::test]
async fn a_replay_from_a_checkpoint_knows_its_files_and_row_ids() {
    let t = Planted::new();
    let a = &numbered(&t.ids("a", &[1, 2]), 0, 0);
    t.write_log(&[&[&tracking(), &plain(), a, &mark(1)], &[&operation("WRITE")]]);
    t.0.table().checkpoint().await.unwrap();
    t.0.delete(&log_file(0, "json"));
    t.0.commit(2, &[remove(a), numbered(&t.ids("b", &[3]), 1, 2)]);
    t.assert_finds(&[(TRACKING, "given out before")]).await;
}

#[tokio::test]
async fn enabling_row_tracking_needs_a_backfill_and_two_column_names() {
    let t = Planted::new();
    let (p, m, a) = (&tracking(), &tracked(), &t.ids("a", &[1]));
    let first = &[&features(&[], &[]), &plain(), a];
    t.assert_sound(&[first, &[p, m, &quiet(&numbered(a, 0, 1)), &mark(0)]]).await;
    t.assert_breaks(&[first, &[p, m], &[&remove(a)]], TRACKING, "a file has no row IDs").await;
    for (key, value, words) in [
        ("delta.rowTracking.materializedRowIdColumnName", Value::Null, "without the property"),
        ("delta.rowTracking.materializedRowIdColumnName", json!("id"), "another column"),
        ("delta.rowTrackingSuspended", json!("true"), "both enabled and suspended"),
    ] {
        let mut m = m.clone();
        m["metaData"]["configuration"][key] = value;
        t.assert_breaks(&[&[p, &m]], TRACKING, words).await;
    }
}

#[tokio::test]
async fn a_rewrite_that_claims_to_preserve_row_ids_must() {
    let t = Planted::new();
    let a = &numbered(&t.ids("a", &[7]), 0, 0);
    let (first, r) = (&[&tracking(), &tracked(), a, &mark(0)], &quiet(&remove(a)));
    let claim = &json!({"commitInfo": {"tags": {"delta.rowTracking.preserved": "true"}}});
    let kept = t.file("kept", &batch([("id", longs([7])), ("_id", longs([0]))]));
    let [kept, lost] = &[kept, t.ids("lost", &[7])].map(|add| quiet(&numbered(&add, 1, 1)));
    t.assert_sound(&[first, &[claim, r, kept, &mark(1)]]).await;
    t.assert_sound(&[first, &[r, lost, &mark(1)]]).await;
    t.assert_breaks(&[first, &[claim, r, lost, &mark(1)]], TRACKING, "changes row IDs").await;
}

#[tokio::test]
async fn in_commit_timestamps_come_first_and_rise() {
    let t = Planted::new();
    let at = |time: i64| json!({"commitInfo": {"inCommitTimestamp": time}});
    let (p, a) = (&features(&[], &["inCommitTimestamp"]), &t.ids("a", &[1]));
    let m = &with_properties(json!({"delta.enableInCommitTimestamps": "true"}));
    let first = &[&at(5), p, m];
    t.assert_sound(&[first, &[&at(6), a]]).await;
    t.assert_breaks(&[&[p, m]], TIMESTAMPS, "no `inCommitTimestamp`").await;
    t.assert_breaks(&[first, &[&operation("WRITE"), a]], TIMESTAMPS, "no `inCommit").await;
    t.assert_breaks(&[first, &[a, &at(6)]], TIMESTAMPS, "not the commit's first").await;
    t.assert_breaks(&[first, &[&at(5), a]], TIMESTAMPS, "not after the last one, 5").await;

    let since = |version: &str, time: &str| {
        with_properties(json!({
            "delta.enableInCommitTimestamps": "true",
            "delta.inCommitTimestampEnablementVersion": version,
            "delta.inCommitTimestampEnablementTimestamp": time,
        }))
    };
    let (first, second) = (&[p, &plain()], &[&at(5), &since("1", "5")]);
    t.assert_sound(&[first, second]).await;
    t.assert_breaks(&[first, &[&at(5), &since("0", "5")]], TIMESTAMPS, "Version` must be 1").await;
    t.assert_breaks(&[first, &[&at(5), &since("1", "4")]], TIMESTAMPS, "stamp` must be 5").await;
    t.assert_breaks(&[first, second, &[&at(6), &since("2", "5")]], TIMESTAMPS, "changes").await;
}
