//! Commits that change other rows than they say.

use serde_json::{Value, json};

use super::planted::{FILES, Planted, edited, operation, plain, quiet, versions};
use crate::maintenance::with_properties;
use crate::support::actions::{protocol, remove};
use crate::support::{batch, longs, strings};

const CDC: &str = "Add CDC File";

#[tokio::test]
async fn actions_without_a_data_change_must_keep_the_rows() {
    let t = Planted::new();
    let (p, m, a, b) = (&protocol(), &plain(), &t.ids("a", &[1, 2]), &t.ids("b", &[2]));
    let (ra, rb) = (&quiet(&remove(a)), &quiet(&remove(b)));
    let (same, other) = (&t.ids("same", &[2, 1, 2]), &t.ids("other", &[1, 1, 2]));
    t.assert_sound(&[&[p, m, a, b], &[ra, rb, &quiet(same)]]).await;
    t.assert_sound(&[&[p, m, a], &[&quiet(a)]]).await;
    t.assert_breaks(&[&[p, m, a, b], &[ra, rb, &quiet(other)]], FILES, "add other rows").await;
    t.assert_breaks(&[&[p, m, a], &[&quiet(b)]], FILES, "remove 0 and add 1").await;
    let uncounted = &edited(a, json!({"stats": null}));
    let bare = &json!({"remove": {"path": "a", "dataChange": false}});
    t.assert_breaks(&[&[p, m, uncounted], &[bare]], FILES, "remove 2 and add 0").await;

    // Beside actions that do change data, the rows need only be contained.
    t.assert_sound(&[&[p, m, a], &[ra, same]]).await;
    t.assert_sound(&[&[p, m, a], &[&remove(a), &quiet(b)]]).await;
    t.assert_breaks(&[&[p, m, a], &[ra, b]], FILES, "rows that the commit does not add").await;
    let grown = [&remove(a), &quiet(same)];
    t.assert_breaks(&[&[p, m, a], &grown], FILES, "rows that the commit does not remove").await;

    // After a vacuum, only the counts are left to compare.
    t.0.delete("a");
    t.assert_sound(&[&[p, m, a, b], &[ra, rb, &quiet(other)]]).await;
    t.assert_breaks(&[&[p, m, a], &[ra]], FILES, "remove 2 and add 0").await;
}

#[tokio::test]
async fn change_files_must_have_the_commits_changes() {
    const TYPES: &str = "Change Data Files";
    let t = Planted::new();
    let cdc = |changes: &[(i64, &str)]| -> Value {
        let rows = batch([
            ("id", longs(changes.iter().map(|(id, _)| *id))),
            ("_change_type", strings(changes.iter().map(|(_, kind)| *kind))),
        ]);
        json!({"cdc": quiet(&t.file("_change_data/c", &rows))["add"]})
    };
    let (p, m) = (&versions(1, 4), &with_properties(json!({"delta.enableChangeDataFeed": "true"})));
    let (a, b) = (&t.ids("a", &[1, 2]), &t.ids("b", &[1, 3]));
    let (first, r) = (&[p, m, a], &remove(a));
    for (changes, clause, words) in [
        (&[(2, "update_preimage"), (4, "update_postimage")][..], CDC, "other changes"),
        (&[(2, "delete")], CDC, "other changes"),
        (&[(2, "update_preimage"), (3, "insert")], TYPES, "unpaired updates"),
        (&[(2, "delete"), (3, "upsert")], TYPES, "unknown `_change_type`"),
    ] {
        t.assert_breaks(&[first, &[r, b, &cdc(changes)]], clause, words).await;
    }
    let c = &cdc(&[(2, "update_preimage"), (3, "update_postimage")]);
    t.assert_sound(&[first, &[r, b, c]]).await;
    t.assert_breaks(&[first, &[c]], CDC, "other changes").await;
    t.assert_breaks(&[first, &[a]], CDC, "is added again").await;
    t.assert_sound(&[first, &[&quiet(a)]]).await;
    let manual = t.verify(&[first, &[&operation("Manual Update"), c]]).await;
    assert_eq!((manual.problems.len(), manual.unchecked.len()), (0, 1));
    t.assert_breaks(&[first, &[r, b, &edited(c, json!({"size": 9}))]], CDC, "the log says 9").await;
    let loud = &edited(c, json!({"dataChange": true}));
    t.assert_breaks(&[first, &[r, b, loud]], CDC, "`dataChange: true`").await;
    t.assert_breaks(&[&[&protocol(), &plain(), a], &[r, b, c]], CDC, "needs the feature").await;

    t.assert_breaks(&[first, &[&operation("UPDATE"), r, b]], CDC, "has no `cdc` file").await;
    t.assert_sound(&[first, &[&operation("WRITE"), r, b]]).await;
    t.assert_sound(&[first, &[&operation("MERGE"), r, &t.ids("copy", &[1, 2])]]).await;
    t.0.delete("_change_data/c");
    t.assert_sound(&[first, &[r, b, c]]).await;
}
