//! Double quotes, `char(n)` and cut values, in every operation that takes an expression.

use prodelta::{Clause, DataType, ErrorKind, Field, Schema};
use serde_json::json;

use crate::support::actions::{self, Edit};
use crate::support::items::{items, refused, rows_of};
use crate::support::{Folder, Place, batch, longs, strings};

#[tokio::test]
async fn a_name_in_double_quotes_is_refused() {
    let folder = Folder::empty(Place::Memory);
    let (table, rows) = (folder.table(), items(&[(1, "open", 10), (2, "void", 20)]));
    table.append(rows.clone()).await.unwrap();
    let test = r#""P" != 'open'"#;
    let merge = |on| table.merge(rows.clone(), on);
    let keyed = || merge("t.id = s.id");
    let (text, other) = (Field::new("p", DataType::String), Folder::empty(Place::Memory));
    let generated = Field::new("q", DataType::String).generated_as(r#"upper("p")"#);
    let defaults = table.alter().set_property("delta.feature.allowColumnDefaults", "supported");
    for outcome in [
        table.delete(test).await,
        table.update().set("n", "0").filter(test).await,
        table.update().set("p", r#"upper("p")"#).await,
        table.overwrite(rows.clone()).replace_where(test).await,
        merge(r#"t.p <> "s.p""#).when_matched(Clause::delete()).await,
        keyed().when_matched(Clause::delete().when(test)).await,
        table.alter().add_constraint("c", test).await,
        table.alter().set_property("delta.constraints.c", test).await,
        defaults.set_default("p", r#""id""#).await,
        other.table().create(Schema::new([text, generated])).await,
    ] {
        refused(outcome, ErrorKind::Invalid, "spells the name of a column");
    }
    let state = table.snapshot().await.unwrap();
    for rows in [
        state.scan().filter(test).stream().await,
        table.changes().filter(test).stream().await,
        table.diff(prodelta::Ref::empty(), 0).filter(test).stream().await,
    ] {
        refused(rows, ErrorKind::Invalid, "spells the name of a column");
    }
    assert_eq!(state.version(), 0);
    table.delete(r#"p = "void""#).await.unwrap();
    assert_eq!(rows_of(&table).await.len(), 1);
}

#[tokio::test]
async fn double_quotes_in_a_stored_constraint_make_a_string() {
    let folder = Folder::empty(Place::Memory);
    let mut metadata = actions::metadata(&[("id", "long"), ("p", "string"), ("n", "long")]);
    metadata["metaData"]["configuration"] = json!({"delta.constraints.c": r#"p <> "id""#});
    let protocol = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 3}});
    folder.commit(0, &[protocol, metadata]);
    let table = folder.table();
    table.append(items(&[(1, "1", 0)])).await.unwrap();
    refused(table.append(items(&[(1, "id", 0)])).await, ErrorKind::Invalid, "constraint `c`");
    table.alter().add_constraint("other", "id > 0").await.unwrap();
}

#[tokio::test]
async fn a_new_default_or_generated_column_cuts_no_fraction() {
    let [n, half] = ["n", "half"].map(|name| Field::new(name, DataType::Integer));
    let create = async |column: Field| {
        let create = Folder::empty(Place::Memory).table().create(Schema::new([n.clone(), column]));
        create.property("delta.feature.allowColumnDefaults", "supported").await
    };
    refused(create(half.clone().with_default("1.7")).await, ErrorKind::Invalid, "exactly");
    refused(create(half.clone().generated_as("n / 2")).await, ErrorKind::Invalid, "would cut");
    create(half.generated_as("n div 2")).await.unwrap();
}

/// A table whose `char(5)` column has `ab` in one file with its blanks, and in one without.
fn codes() -> Folder {
    let folder = Folder::empty(Place::Memory);
    let code =
        actions::field("code", json!("string"), json!({"__CHAR_VARCHAR_TYPE_STRING": "char(5)"}));
    let metadata = actions::metadata_of(vec![actions::field("id", json!("long"), json!({})), code]);
    let files = [(1, "ab   "), (2, "ab"), (3, "b")].map(|(id, code)| {
        let rows = batch([("id", longs([id])), ("code", strings([code]))]);
        let (bounds, nulls) = (json!({"code": code}), json!({"code": 0}));
        let stats =
            json!({"numRecords": 1, "minValues": bounds, "maxValues": bounds, "nullCount": nulls});
        folder.data_file(&format!("{id}.parquet"), &rows).with_stats(stats)
    });
    folder.commit(0, &[&[actions::protocol(), metadata], &files[..]].concat());
    folder
}

#[tokio::test]
async fn a_char_matches_whether_or_not_its_file_has_the_blanks() {
    for test in ["code = 'ab'", "code IN ('ab  ', 'x')", "code <= 'ab'", "code LIKE 'ab %'"] {
        let table = codes().table();
        table.delete(test).await.unwrap();
        let left = rows_of(&table).await;
        assert!(matches!(&left[..], [only] if only.starts_with("id=3")), "{test}: {left:?}");
    }
    let (table, source) = (codes().table(), batch([("code", strings(["ab"]))]));
    table.merge_on_key(source, ["code"]).when_matched(Clause::delete()).await.unwrap();
    assert_eq!(rows_of(&table).await.len(), 1);
}
