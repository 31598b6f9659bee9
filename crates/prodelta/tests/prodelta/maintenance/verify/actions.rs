//! Mistakes that the actions of a commit show.

use serde_json::json;

use super::planted::{
    CONSISTENCY, FILES, Planted, domain, edited, operation, plain, quiet, versions,
};
use crate::maintenance::{VECTORS, numbers, table_of, with_properties};
use crate::support::actions::{Edit, features, lines, log_file, metadata, protocol, remove};

const ENTRIES: &str = "Delta Log Entries";

#[tokio::test]
async fn no_two_actions_of_a_commit_may_reconcile() {
    let t = Planted::new();
    let (p, m, a) = (&features(&[], &["domainMetadata"]), &plain(), &t.ids("a", &[1]));
    let txn = |app: &str| json!({"txn": {"appId": app, "version": 1}});
    let d = &domain("d", json!({}));
    t.assert_sound(&[&[p, m, a, &txn("x"), &txn("y"), d], &[p, m, a, &txn("x"), d]]).await;
    t.assert_breaks(&[&[p, p, m]], ENTRIES, "more than one `protocol`").await;
    t.assert_breaks(&[&[p, m, m]], ENTRIES, "more than one `metaData`").await;
    t.assert_breaks(&[&[p, m, &txn("x"), &txn("x")]], ENTRIES, "`txn` action for \"x\"").await;
    t.assert_breaks(&[&[p, m, d, d]], "Action Reconciliation", "`domainMetadata` action").await;
    t.assert_breaks(&[&[p, m, a, a]], FILES, "more than one `add` for `a`").await;
    let r = &remove(a);
    t.assert_breaks(&[&[p, m, a], &[r, r]], FILES, "more than one `remove` for `a`").await;
    t.assert_breaks(&[&[p, m, a], &[r, a]], ENTRIES, "both adds and removes `a`").await;
}

#[tokio::test]
async fn a_finding_names_its_commit_and_a_repeated_mistake_is_cut_short() {
    let t = Planted::new();
    let strays = Vec::from_iter(
        (0..150).map(|n| json!({"remove": {"path": n.to_string(), "dataChange": true}})),
    );
    let found = t.verify(&[&[&protocol(), &plain()], &Vec::from_iter(&strays)]).await.problems;
    assert_eq!((found[0].file(), found[0].version()), (Some(&*log_file(1, "json")), Some(1)));
    assert_eq!((found.len(), found[99].message()), (100, "the commit has 51 more problems"));
}

#[tokio::test]
async fn actions_must_have_the_protocols_form() {
    let t = Planted::new();
    let (p, m, a) = (&protocol(), &plain(), &t.ids("a", &[1]));
    for field in ["partitionValues", "modificationTime"] {
        let lacking = &edited(a, json!({field: null}));
        t.assert_breaks(&[&[p, m, lacking]], FILES, &format!("line 3 lacks `{field}`")).await;
    }
    let unnamed = &edited(m, json!({"id": null}));
    t.assert_breaks(&[&[p, unnamed]], "Change Metadata", "lacks `id`").await;
    t.assert_breaks(&[&[p], &[m]], "Change Metadata", "the first commit lacks").await;
    let no_size = &edited(&remove(a), json!({"size": null}));
    t.assert_breaks(&[&[p, m, a], &[no_size]], FILES, "lacks `size`").await;
    let negative = &edited(&remove(a), json!({"size": -1}));
    t.assert_breaks(&[&[p, m, a], &[negative]], FILES, "a negative size").await;
    let spaced = &t.ids("a b", &[1]);
    t.assert_breaks(&[&[p, m, spaced]], FILES, "not encoded as a URI").await;
    t.assert_sound(&[&[p, m, &edited(spaced, json!({"path": "a%20b"}))]]).await;
    let marker = &json!({"checkpointMetadata": {"version": 0}});
    t.assert_breaks(&[&[p, m, marker]], "Action Reconciliation", "only in a checkpoint").await;
    let garbled = &edited(a, json!({"stats": "{"}));
    t.write_log(&[&[p, m, garbled], &[&remove(a)]]);
    t.assert_finds(&[("Per-file Statistics", "no JSON object")]).await;
    t.write_log(&[]);
    t.0.write(&log_file(0, "json"), format!("{p}\n{m:#}\n"));
    t.assert_finds(&[(ENTRIES, "line 2 is not one whole action")]).await;
}

#[tokio::test]
async fn a_remove_must_describe_a_live_file_and_a_file_is_never_overwritten() {
    let t = Planted::new();
    let (p, m, a) = (&protocol(), &plain(), &t.ids("a", &[1]));
    let r = &remove(a);
    t.assert_sound(&[&[p, m, a], &[r], &[a]]).await;
    t.assert_breaks(&[&[p, m], &[r]], FILES, "`a`, which is not in the table").await;
    t.assert_breaks(&[&[p, m, a], &[r], &[r]], FILES, "which is not in the table").await;
    t.assert_breaks(&[&[p, m, a], &[&edited(r, json!({"size": 1}))]], FILES, "another size").await;
    t.assert_sound(&[&[p, m], &[&quiet(&edited(r, json!({"path": "deletion_vector_1.bin"})))]])
        .await;
    let longer = &t.ids("a", &[1, 2, 3]);
    t.assert_breaks(&[&[p, m, a], &[longer]], "Data Files", "and is added with").await;
}

#[tokio::test]
async fn an_append_only_table_may_only_rearrange_its_rows() {
    let t = Planted::new();
    let (p, m) = (&protocol(), &with_properties(json!({"delta.appendOnly": "true"})));
    let (a, b) = (&t.ids("a", &[1]), &t.ids("b", &[1]));
    t.assert_breaks(&[&[p, m, a], &[&remove(a)]], "Append-only Tables", "the rows of `a`").await;
    t.assert_sound(&[&[p, m, a], &[&quiet(&remove(a)), &quiet(b)]]).await;
    t.assert_sound(&[&[p, m, a], &[&plain()], &[&remove(a)], &[m]]).await;
}

#[tokio::test]
async fn each_file_needs_a_value_for_just_the_partition_columns() {
    let t = Planted::new();
    let (p, flat) = (&protocol(), &metadata(&[("id", "long"), ("p", "integer")]));
    let (m, a) = (&edited(flat, json!({"partitionColumns": ["p"]})), &t.ids("a", &[1]));
    let placed = |values| edited(a, json!({"partitionValues": values}));
    let one = &placed(json!({"p": "1"}));
    t.assert_sound(&[&[p, m, &placed(json!({"p": null}))]]).await;
    t.assert_breaks(&[&[p, m, a]], CONSISTENCY, "no value for partition column `p`").await;
    t.assert_breaks(&[&[p, m, a], &[&remove(a)]], CONSISTENCY, "no value for").await;
    t.assert_breaks(&[&[p, flat, a], &[m]], CONSISTENCY, "no value for").await;
    t.assert_breaks(&[&[p, flat, one]], FILES, "`p`, no partition column").await;
    t.assert_breaks(&[&[p, m, &placed(json!({"p": "x"}))]], "Partition Value", "`p`").await;
    t.assert_sound(&[&[p, m, one], &[&remove(&placed(json!({"p": "01"})))]]).await;
    let elsewhere = &remove(&placed(json!({"p": "2"})));
    t.assert_breaks(&[&[p, m, one], &[elsewhere]], FILES, "other partition values").await;
}

#[tokio::test]
async fn deletion_vectors_follow_their_rules() {
    const VECTOR: &str = "Deletion Vectors";
    let (folder, table) = table_of(numbers(0..10), &[VECTORS]).await;
    table.delete("id = 0").await.unwrap();
    let t = Planted(folder);
    let [p, m, a] = &["protocol", "metaData", "add"].map(|kind| t.logged(0, kind));
    let (r, masked) = (&t.logged(1, "remove"), &t.logged(1, "add"));
    t.assert_sound(&[&[p, m, a], &[r, masked]]).await;
    t.assert_breaks(&[&[p, m, a], &[masked]], FILES, "stays live with its old one").await;
    t.assert_breaks(&[&[p, m, a], &[r, masked], &[r]], FILES, "has another deletion vector").await;
    let uncounted = &edited(masked, json!({"stats": null}));
    t.assert_breaks(&[&[p, m, a], &[r, uncounted]], VECTOR, "lack `numRecords`").await;
    let off = &edited(m, json!({"configuration": {}}));
    t.assert_breaks(&[&[p, off, a], &[r, masked]], VECTOR, "is new, but").await;
    t.assert_sound(&[&[p, m, a], &[r, masked], &[off], &[&quiet(masked)]]).await;
    t.assert_sound(&[&[&operation("CLONE"), p, off, masked]]).await;
    t.assert_breaks(&[&[&versions(1, 2), off, masked]], VECTOR, "needs the feature").await;
    t.assert_breaks(&[&[p, m, a], &[&quiet(r), &quiet(masked)]], FILES, "remove 10 and add 9")
        .await;

    let bounded =
        |min| masked.clone().with_stats(json!({"numRecords": 10, "minValues": {"id": min}}));
    t.assert_sound(&[&[p, m, &bounded(1)]]).await;
    t.assert_breaks(&[&[p, m, &bounded(0)]], "Per-file Statistics", "`tightBounds`").await;
    let mut inline = masked.clone();
    inline["add"]["deletionVector"]["storageType"] = json!("i");
    t.assert_breaks(&[&[p, m, &inline], &[&remove(&inline)]], VECTOR, "has an offset").await;
}

#[tokio::test]
async fn a_checkpoint_must_be_of_a_kind_that_the_protocol_allows() {
    const V2: &str = "V2 Checkpoint Table Feature";
    let t = Planted::new();
    let (m, v2) = (&plain(), &features(&["v2Checkpoint"], &[]));
    let named = log_file(0, "checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json");
    for (p, expected) in [(v2, &[][..]), (&protocol(), &[(V2, "named by a UUID")])] {
        t.write_log(&[&[p, m]]);
        t.0.write(&named, lines(&[p.clone(), m.clone()]));
        t.assert_finds(expected).await;
    }
    t.write_log(&[&[v2, m]]);
    t.0.table().checkpoint().await.unwrap();
    let whole = t.0.read(&log_file(0, "checkpoint.parquet"));
    for part in 1..=2 {
        t.0.write(&log_file(0, &format!("checkpoint.{part:010}.0000000002.parquet")), &*whole);
    }
    t.assert_finds(&[("Checkpoints", "a multi-part one")]).await;
}

#[tokio::test]
async fn summaries_must_have_the_logs_transactions_domains_and_timestamp() {
    let t = Planted::new();
    let (p, m) = (&features(&[], &["domainMetadata"]), &plain());
    let (txn, info) = (json!({"appId": "x", "version": 1}), json!({"inCommitTimestamp": 5}));
    let commit = [&json!({"commitInfo": info}), p, m, &json!({"txn": txn}), &domain("d", json!(1))];
    for (key, value, words) in [
        ("setTransactions", json!([]), "other `txn` actions"),
        ("domainMetadata", json!([]), "other domain metadata"),
        ("inCommitTimestampOpt", json!(6), "another in-commit timestamp"),
    ] {
        let crc = json!({
            "tableSizeBytes": 0, "numFiles": 0, "numMetadata": 1, "numProtocol": 1,
            "metadata": m["metaData"], "protocol": p["protocol"], key: value,
        });
        t.write_log(&[&commit]);
        t.0.write(&log_file(0, "crc"), crc.to_string());
        t.assert_finds(&[("Version Checksum File", words)]).await;
    }
    t.write_log(&[&[p, m]]);
    t.0.table().checkpoint().await.unwrap();
    t.0.commit(0, &[p.clone(), m.clone(), json!({"txn": txn})]);
    let found = t.0.table().verify().deep().await.unwrap().problems;
    assert!(found.iter().any(|e| e.message().ends_with("other `txn` actions")), "{found:#?}");
}
