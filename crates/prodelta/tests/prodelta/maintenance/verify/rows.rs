//! Rows and columns that break the table's rules.

use std::sync::Arc;

use arrow::array::{Date32Array, Int32Array, ListArray, TimestampMicrosecondArray};
use arrow::datatypes::Int64Type;
use serde_json::{Value, json};

use super::planted::{CONSISTENCY, Planted, edited, marked, operation, plain, versions};
use crate::maintenance::with_properties;
use crate::support::actions::{features, field, metadata, metadata_of, protocol, remove};
use crate::support::{Folder, Place, batch, longs, strings};

const SCHEMA: &str = "Schema Serialization Format";
const CHECK: &str = "CHECK Constraints";

fn required(name: &str, data_type: Value) -> Value {
    json!({"name": name, "type": data_type, "nullable": false, "metadata": {}})
}

#[tokio::test]
async fn not_null_holds_for_values_missing_columns_and_elements() {
    let t = Planted::new();
    let (p, m) = (&protocol(), &metadata_of(vec![required("id", json!("long"))]));
    let null = &t.file("null", &batch([("id", longs([Some(1), None]))]));
    t.assert_sound(&[&[p, m, &t.ids("a", &[1])]]).await;
    t.assert_breaks(&[&[p, m, null]], SCHEMA, "`id` is NOT NULL").await;
    t.assert_breaks(&[&[p, &plain(), null], &[m]], SCHEMA, "`id` is NOT NULL").await;
    let lacking = &t.file("lacking", &batch([("other", longs([1]))]));
    t.assert_breaks(&[&[p, m, lacking]], SCHEMA, "`id` is NOT NULL").await;

    let list = json!({"type": "array", "elementType": "long", "containsNull": false});
    let m = &metadata_of(vec![field("l", list, json!({}))]);
    let lists = |name, last| {
        let values =
            ListArray::from_iter_primitive::<Int64Type, _, _>([None, Some([Some(1), last])]);
        t.file(name, &batch([("l", Arc::new(values) as _)]))
    };
    t.assert_sound(&[&[p, m, &lists("full", Some(2))]]).await;
    t.assert_breaks(&[&[p, m, &lists("holed", None)]], SCHEMA, "`l.element` is NOT NULL").await;
}

#[tokio::test]
async fn constraints_and_invariants_hold_from_when_they_are_set() {
    let t = Planted::new();
    let (p, m) = (&versions(1, 3), &with_properties(json!({"delta.constraints.c": "id > 1"})));
    let (bad, good) = (&t.ids("bad", &[2, 1]), &t.ids("good", &[2]));
    let words = "a row breaks constraint `c` (id > 1): id = 1";
    t.assert_breaks(&[&[p, m, bad, good]], CHECK, words).await;
    t.assert_breaks(&[&[p, m, bad], &[&remove(bad), good]], CHECK, words).await;
    t.assert_breaks(&[&[p, m, bad], &[&plain()]], CHECK, words).await;
    t.assert_breaks(&[&[p, &plain(), bad], &[m]], CHECK, words).await;
    t.assert_sound(&[&[p, &plain(), bad], &[&remove(bad), good], &[m]]).await;
    let null = &t.file("null", &batch([("id", longs([None]))]));
    t.assert_breaks(&[&[p, m, null]], CHECK, "id = NULL").await;

    let invariant = json!({"expression": {"expression": "id > 1"}}).to_string();
    let m = &marked(json!({"delta.invariants": invariant}));
    t.assert_sound(&[&[p, m, good]]).await;
    t.assert_breaks(&[&[p, m, bad]], "Column Invariants", "id = 1").await;
}

#[tokio::test]
async fn an_expression_that_cannot_be_judged_is_listed_and_the_others_are_checked() {
    let t = Planted::new();
    let (p, a) = (&versions(1, 3), &t.ids("a", &[0]));
    for sql in ["my_function(id)", "current_date() < DATE '2001-01-01'", "1 div id IS NULL"] {
        let both = json!({"delta.constraints.odd": sql, "delta.constraints.plain": "id > 0"});
        let found = t.verify(&[&[p, &with_properties(both), a]]).await;
        let ([problem], [note]) = (&found.problems[..], &found.unchecked[..]) else {
            panic!("{found:#?}")
        };
        assert!(problem.message().contains("`plain`") && note.contains("`odd`"), "{found:#?}");
    }
}

#[tokio::test]
async fn a_generated_column_must_equal_its_expression_in_some_time_zone() {
    const GENERATED: &str = "Generated Columns";
    let (t, p) = (Planted::new(), &versions(1, 4));
    let table = |input: &str, output: &str, sql: &str| {
        let generated = field("g", json!(output), json!({"delta.generationExpression": sql}));
        metadata_of(vec![field("x", json!(input), json!({})), generated])
    };
    let m = &table("long", "long", "x * 2");
    let file =
        |name, g| t.file(name, &batch([("x", longs([None, Some(2)])), ("g", longs([None, g]))]));
    t.assert_sound(&[&[p, m, &file("right", Some(4))]]).await;
    t.assert_breaks(&[&[p, m, &file("wrong", Some(5))]], GENERATED, "x = 2, g = 5").await;
    t.assert_breaks(&[&[p, m, &file("null", None)]], GENERATED, "x = 2, g = NULL").await;

    let m = &table("timestamp", "date", "CAST(x AS DATE)");
    let dated = |name, day: i32| {
        let midnight = TimestampMicrosecondArray::from(vec![0]).with_timezone("UTC");
        t.file(
            name,
            &batch([
                ("x", Arc::new(midnight) as _),
                ("g", Arc::new(Date32Array::from(vec![day])) as _),
            ]),
        )
    };
    t.assert_sound(&[&[p, m, &dated("utc", 0)]]).await;
    let found = t.verify(&[&[p, m, &dated("west", -1)]]).await;
    assert!(found.problems.is_empty() && found.unchecked[0].contains("time zone"), "{found:#?}");
    t.assert_breaks(&[&[p, m, &dated("nowhere", 1)]], GENERATED, "g = '1970-01-02'").await;

    let m = &edited(&table("string", "string", "trim(x)"), json!({"partitionColumns": ["g"]}));
    let blank = t.file("blank", &batch([("x", strings([" "]))]));
    t.assert_sound(&[&[p, m, &edited(&blank, json!({"partitionValues": {"g": null}}))]]).await;
}

#[tokio::test]
async fn identity_values_are_unique_on_their_steps_and_within_the_mark() {
    const IDENTITY: &str = "Identity Columns";
    let (t, p) = (Planted::new(), &versions(1, 6));
    let table = |step: i64, mark: i64, explicit: bool| {
        marked(json!({
            "delta.identity.start": 1,
            "delta.identity.step": step,
            "delta.identity.highWaterMark": mark,
            "delta.identity.allowExplicitInsert": explicit,
        }))
    };
    let (m, a) = (&table(2, 7, false), &t.ids("a", &[1, 5]));
    t.assert_sound(&[&[p, m, a, &t.ids("b", &[7])]]).await;
    t.assert_sound(&[&[p, &table(-2, -3, false), &t.ids("b", &[1, -3])]]).await;
    t.assert_sound(&[&[p, &table(2, 7, true), a, &t.ids("b", &[5, 8])]]).await;
    for (value, words) in [
        (9, "beyond its high-water mark"),
        (2, "do not reach"),
        (-1, "do not reach"),
        (5, "5 more than once"),
    ] {
        t.assert_breaks(&[&[p, m, a, &t.ids("b", &[value])]], IDENTITY, words).await;
    }
    let lowered = &table(2, 5, false);
    t.assert_breaks(&[&[p, m, a], &[lowered]], IDENTITY, "falls back").await;
    t.assert_sound(&[&[p, m, a], &[&operation("CHANGE COLUMN"), lowered]]).await;
    t.assert_breaks(&[&[p, m, a], &[&table(1, 7, false)]], IDENTITY, "the step").await;
}

#[tokio::test]
async fn a_file_must_have_the_tables_types() {
    let t = Planted::new();
    let (p, m) = (&protocol(), &plain());
    let narrow = &t.file("narrow", &batch([("id", Arc::new(Int32Array::from(vec![1])) as _)]));
    t.assert_breaks(&[&[p, m, narrow]], CONSISTENCY, "has int where the table has bigint").await;
    t.assert_sound(&[&[&features(&["typeWidening"], &[]), m, narrow]]).await;
    t.assert_sound(&[&[p, &metadata(&[("id", "short")]), narrow]]).await;
    let text = &t.file("text", &batch([("id", strings(["1"]))]));
    t.assert_breaks(&[&[p, m, text], &[&remove(text)]], CONSISTENCY, "has string where").await;

    let t = Planted(Folder::copy_of("variant_shredded", Place::Memory));
    let m = &edited(&t.logged(0, "metaData"), json!({"configuration": {}}));
    let (p, a) = (&features(&["variantType"], &[]), &t.logged(0, "add"));
    let found = t.verify(&[&[p, m, a]]).await.problems;
    assert!(found[0].message().contains("needs the feature `variantShredding`"), "{found:#?}");
}
