//! What holds in every database.

use std::time::Duration;

use fastrand::Rng;
use prodelta::{DataType, ErrorKind, Input, Table, WriteMode, parse_schema};
use prodelta_sync::{DatabaseSync, SyncMode};

use crate::support::Site;

const ID: &[&str] = &["id"];

pub(crate) async fn random_histories_are_followed(site: Site) {
    let (table, mut random) = (&site.table, Rng::with_seed(7));
    let schema = parse_schema("id bigint, part string, n bigint").unwrap();
    table.create(schema).property("delta.enableRowTracking", "true").await.unwrap();
    let key = ["id", "part"];
    site.synced("keyed", &key).await;
    site.synced("keyless", &[]).await;
    for _ in 0..40 {
        let id = ["null", "1", "2", "3"][random.usize(..4)];
        let part = ["null", "\"\"", "\"a\""][random.usize(..3)];
        let row = Input::from_json([format!(
            r#"{{"id": {id}, "part": {part}, "n": {}}}"#,
            random.u8(..3)
        )]);
        let version = table.snapshot().await.unwrap().version();
        match random.u8(..12) {
            0 | 1 => table.delete(format!("id <=> {id}")).await,
            2 => table.update().set("n", "n + 1").await,
            3 => table.optimize().await,
            4 => table.restore(random.u64(..=version)).await,
            5 => table.write(row).mode(WriteMode::Overwrite).await,
            _ => table.upsert(row, key).await,
        }
        .unwrap();
        for (copy, key) in [("keyed", &key[..]), ("keyless", &[])] {
            if random.bool() {
                assert_eq!(site.synced(copy, key).await.reload_reason, None);
            }
        }
    }
    // Without a key, as many equal rows go as the table lost.
    let twice = [r#"{"id": 9}"#, r#"{"id": 9}"#];
    site.append(&twice).await;
    let before = table.snapshot().await.unwrap().version();
    site.append(&twice).await;
    site.synced("keyless", &[]).await;
    table.restore(before).await.unwrap();
    assert_eq!(site.synced("keyless", &[]).await.deleted, 2);
}

pub(crate) async fn columns_are_followed_without_a_load(site: Site) {
    let (table, schema) = (&site.table, parse_schema("id int, a int, b string, c string").unwrap());
    let create = table.create(schema).property("delta.columnMapping.mode", "name");
    create.property("delta.enableTypeWidening", "true").await.unwrap();
    site.append(&[r#"{"id": 1, "a": 2, "b": "x", "c": "y"}"#]).await;
    site.synced("copy", ID).await;
    site.run("CREATE INDEX mine ON copy (b)").await;
    for alter in [
        table.alter().add_column("d", DataType::Long),
        table.alter().widen_column("a", DataType::Long).widen_column("id", DataType::Long),
        table.alter().rename_column("b", "t").rename_column("c", "b").rename_column("t", "c"),
        table.alter().rename_column("id", "key").drop_column("b"),
    ] {
        alter.await.unwrap();
        table.update().set("d", "coalesce(d, 0) + 1").await.unwrap();
        let synced = site.synced("copy", &[]).await;
        assert_eq!((synced.mode, synced.updated), (SyncMode::Incremental, 1), "{synced:?}");
    }
    site.append(&[r#"{"key": 5000000000, "a": 5000000000}"#]).await;
    assert_eq!(site.synced("copy", &[]).await.inserted, 1);

    table.alter().retype_column("a", DataType::String).await.unwrap();
    assert_eq!(site.synced("copy", &[]).await.mode, SyncMode::Full);
    table.restore(1).await.unwrap();
    site.synced("copy", ID).await;
    assert_eq!(site.synced("copy", &["a"]).await.reload_reason.unwrap(), "the key changed");
    // The user's index is still there.
    site.run("DROP INDEX mine").await;
}

pub(crate) async fn a_lost_history_or_a_changed_copy_is_loaded_again(site: Site) {
    let (table, rows) = (&site.table, [r#"{"id": 1, "n": 1}"#, r#"{"id": 2, "n": 2}"#]);
    let reason = async || site.synced("copy", ID).await.reload_reason.unwrap();
    site.append(&rows).await;
    site.synced("copy", ID).await;
    assert_eq!(site.synced("copy", ID).await.mode, SyncMode::Unchanged);

    table.update().set("n", "n + 1").await.unwrap();
    table.vacuum().retain(Duration::ZERO).force().await.unwrap();
    assert!(reason().await.contains("vacuum"));

    site.run("DELETE FROM copy WHERE id = 1").await;
    table.update().set("n", "n + 1").await.unwrap();
    assert!(reason().await.contains("did not have the rows"));

    std::fs::remove_dir_all(table.location()).unwrap();
    Table::new(table.location()).unwrap().append(Input::from_json(&rows[1..])).await.unwrap();
    assert!(reason().await.contains("ID"));

    site.run("DELETE FROM copy").await;
    assert_eq!(site.sync("copy").reload().catch_up().await.unwrap().inserted, 1);

    site.run("DROP TABLE copy").await;
    assert_eq!(site.synced("copy", ID).await.mode, SyncMode::Full);
}

pub(crate) async fn names_and_values_stay_text(site: Site) {
    let hostile = r#"x"); DROP TABLE other; --'$1?\"#;
    let row = |id: u8| {
        serde_json::json!({hostile: format!("{id}{hostile}\n\\N"), "select": id}).to_string()
    };
    let fields = [(hostile, DataType::String), ("select", DataType::Long)];
    let schema = prodelta::Schema::new(fields.map(|(name, of)| prodelta::Field::new(name, of)));
    site.table.create(schema).await.unwrap();
    site.run("CREATE TABLE other (n integer)").await;
    site.append(&[&row(1), &row(2)]).await;
    site.synced(hostile, &[hostile]).await;
    site.table.delete("`select` = 1").await.unwrap();
    site.table.update().set("`select`", "7").await.unwrap();
    assert_eq!(site.synced(hostile, &[]).await.mode, SyncMode::Incremental);
    assert_eq!(site.run("SELECT count(*) FROM other").await, ["0"]);
    if site.is_postgres() {
        let error = site.sync(&"n".repeat(64)).catch_up().await.unwrap_err();
        assert!(error.message().contains("63 bytes"), "{error}");
    }
}

pub(crate) async fn a_table_that_is_not_this_copy_is_left_alone(site: Site) {
    let assert_refused = async |mut sync: DatabaseSync, expected: &str| {
        assert_eq!(sync.catch_up().await.unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(site.run("SELECT id FROM copy").await, [expected]);
    };
    site.append(&[r#"{"id": 1}"#]).await;
    site.synced("copy", ID).await;
    let other = Table::new(site.folder.path().join("other")).unwrap();
    other.append(Input::from_json([r#"{"id": 2}"#])).await.unwrap();
    assert_refused(DatabaseSync::new(&other, &site.url, "copy").unwrap(), "1").await;

    // The record of the old copy is still there.
    site.run("DROP TABLE copy").await;
    site.run("CREATE TABLE copy AS SELECT 7 AS id").await;
    assert_refused(site.sync("copy"), "7").await;
}

pub(crate) async fn a_repeated_key_leaves_the_copy_as_it_was(site: Site) {
    site.append(&[r#"{"id": 1, "n": 1}"#]).await;
    site.synced("copy", ID).await;
    site.append(&[r#"{"id": 2, "n": 2, "new": 0}"#, r#"{"id": 1, "n": 3}"#]).await;
    for into in ["copy", "fresh"] {
        let error = site.sync(into).key(["id"]).catch_up().await.unwrap_err();
        assert!(error.message().contains("has a value twice"), "{error}");
    }
    assert_eq!(site.run("SELECT * FROM copy").await, ["1|1"]);
    site.table.delete("n = 1").await.unwrap();
    site.synced("copy", ID).await;
}

pub(crate) async fn an_update_takes_no_row_from_the_users_own_tables(site: Site) {
    site.append(&[r#"{"id": 1, "n": 1}"#]).await;
    for (copy, key) in [("keyed", ID), ("keyless", &[])] {
        site.synced(copy, key).await;
        site.run(&format!("CREATE UNIQUE INDEX {copy}_id ON {copy} (id)")).await;
        site.run(&format!(
            "CREATE TABLE kids_{copy} (id bigint REFERENCES {copy} (id) ON DELETE CASCADE)"
        ))
        .await;
        site.run(&format!("INSERT INTO kids_{copy} VALUES (1)")).await;
        site.table.update().set("n", "n + 1").await.unwrap();
        let is_refused = site.sync(copy).catch_up().await.is_err();
        assert_eq!(is_refused, site.is_postgres() && key.is_empty());
        assert_eq!(site.run(&format!("SELECT id FROM kids_{copy}")).await, ["1"]);
    }
}

pub(crate) async fn every_type_has_its_mapping(site: Site) {
    // A type, a value in SQL, and that value as PostgreSQL and as SQLite give it back.
    let cases = [
        ("boolean", "true", "t", "1"),
        ("tinyint", "-128", "-128", "-128"),
        ("bigint", "9223372036854775807", "9223372036854775807", "9223372036854775807"),
        ("float", "0.5", "0.5", "0.5"),
        ("double", "CAST('NaN' AS double)", "NaN", "NaN"),
        ("double", "CAST('-Infinity' AS double)", "-Infinity", "-inf"),
        (
            "decimal(38,5)",
            "-123456789012345678901234567890123.00001",
            "-123456789012345678901234567890123.00001",
            "-123456789012345678901234567890123.00001",
        ),
        ("decimal(5,2)", "0", "0.00", "0.00"),
        ("string", "'007'", "007", "007"),
        ("binary", "X'00ff'", "\\x00ff", "[0, 255]"),
        ("date", "DATE'0001-02-03'", "0001-02-03", "0001-02-03"),
        (
            "timestamp",
            "TIMESTAMP'1969-12-31 23:59:59.5Z'",
            "1969-12-31 23:59:59.5+00",
            "1969-12-31 23:59:59.500",
        ),
        (
            "timestamp_ntz",
            "TIMESTAMP_NTZ'9999-12-31 01:02:03'",
            "9999-12-31 01:02:03",
            "9999-12-31 01:02:03",
        ),
    ];
    let columns = cases.iter().enumerate().map(|(at, case)| format!("c{at} {}", case.0));
    let nested = "s struct<a: array<double>, m: map<string, binary>>, v variant";
    let schema = format!("{}, {nested}", Vec::from_iter(columns).join(", "));
    site.table.create(parse_schema(&schema).unwrap()).await.unwrap();
    site.append(&[r#"{"s": {"a": [1.5, null], "m": {"k": null}}, "v": {"x": [1, "y"]}}"#]).await;
    site.sync("copy").catch_up().await.unwrap();
    let update = cases
        .iter()
        .enumerate()
        .fold(site.table.update(), |it, (at, case)| it.set(format!("c{at}"), case.1));
    update.await.unwrap();

    let values = cases.iter().map(|case| if site.is_postgres() { case.2 } else { case.3 });
    let expected = format!(
        r#"{}|{{"a":[1.5,null],"m":{{"k":null}}}}|{{"x":[1,"y"]}}"#,
        Vec::from_iter(values).join("|")
    );
    for (into, mode) in [("copy", SyncMode::Incremental), ("fresh", SyncMode::Full)] {
        assert_eq!(site.sync(into).catch_up().await.unwrap().mode, mode);
        let found = site.run(&format!("SELECT * FROM {into}")).await.concat();
        assert_eq!(found.replace(", ", ",").replace(": ", ":"), expected.replace(", ", ","));
    }
    // Without a key, the row is found again by all of these values.
    site.table.delete("true").await.unwrap();
    assert_eq!(site.sync("copy").catch_up().await.unwrap().deleted, 1);
}

pub(crate) async fn rivals_take_turns(site: Site) {
    for round in 1..=3 {
        site.append(&[r#"{"id": 1}"#]).await;
        let rivals = ["copy", "copy", "copy", "other"].map(|into| {
            let mut sync = site.sync(into);
            tokio::spawn(async move { sync.catch_up().await.unwrap().inserted })
        });
        assert_eq!(futures::future::try_join_all(rivals).await.unwrap().iter().sum::<u64>(), 2);
        assert_eq!(site.run("SELECT count(*) FROM copy").await, [round.to_string()]);
    }
}
