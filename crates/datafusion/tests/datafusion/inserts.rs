//! An `INSERT` stores a value as it is, or not at all.

use prodelta::{ErrorKind, Result, TableOptions, parse_schema};

use crate::lake::{Lake, answer};

/// What a column `x` of `data_type` holds after an `INSERT` of `rows`.
async fn stored(data_type: &str, rows: &str) -> Result<String> {
    let lake = Lake::new(0, TableOptions::new());
    let (table, session) = (lake.table("a"), lake.session("v"));
    table.create(parse_schema(&format!("unset int, x {data_type}"))?).await?;
    let inserted = answer(&session, &format!("INSERT INTO a (x) {rows}")).await;
    assert_eq!(table.snapshot().await?.version(), u64::from(inserted.is_ok()), "{rows}");
    inserted?;
    Ok(answer(&session, "SELECT x FROM a").await?.join(" "))
}

#[tokio::test]
async fn a_value_that_fits_is_stored_in_the_columns_type() {
    for (data_type, rows, wanted) in [
        (
            "bigint",
            "VALUES (9007199254740993), (1e0), (2.0), ('3'), (NULL)",
            "1 2 3 9007199254740993 null",
        ),
        ("int", "VALUES (CAST(1.7 AS int)), (6 / 2)", "1 3"),
        (
            "double",
            "VALUES (129.95), (0.30000000000000004), (3 / 4)",
            "0.30000000000000004 0.75 129.95",
        ),
        ("double", "SELECT * FROM (VALUES (3 / 4)) t(y)", "0.75"),
        ("int", "SELECT y * 2 FROM (VALUES (1.5)) t(y)", "3"),
        ("float", "VALUES (0.1), (2e-1), ('0.3')", "0.1 0.2 0.3"),
        (
            "decimal(5,2)",
            "VALUES (1.500), (1e-1), ('2.50000'), ('1234e-2')",
            "0.10 1.50 12.34 2.50",
        ),
        ("date", "SELECT '2024-1-31'", "2024-01-31"),
        ("timestamp", "VALUES ('2024-01-31 01:02:03.456789+01:00')", "2024-01-31T00:02:03.456789Z"),
        ("timestamp_ntz", "VALUES (DATE '2024-01-31')", "2024-01-31T00:00:00"),
        ("string", "VALUES (1.50), ('x')", "1.50 x"),
        ("array<int>", "VALUES ([1.0, 2.0])", "[1, 2]"),
        ("struct<a:int,b:int>", "SELECT named_struct('b', 2.0)", "{a: null, b: 2}"),
    ] {
        assert_eq!(stored(data_type, rows).await.unwrap(), wanted, "{rows}");
    }
    assert_ne!(stored("timestamp", "VALUES (now())").await.unwrap(), "null");
}

#[tokio::test]
async fn a_value_that_would_be_cut_or_changed_is_refused() {
    for (data_type, rows) in [
        ("int", "VALUES (1), (1.7)"),
        ("int", "VALUES (3000000000)"),
        ("int", "VALUES ('1.7')"),
        ("int", "VALUES (true)"),
        ("int", "SELECT 3 / 2"),
        ("int", "SELECT * FROM (VALUES (1.7)) t(y)"),
        ("int", "SELECT 1 UNION ALL SELECT 1.7"),
        ("int", "VALUES (1) UNION ALL VALUES (1.7)"),
        ("int", "SELECT y FROM (VALUES ('1')) t(y)"),
        ("double", "VALUES (9007199254740993)"),
        ("float", "VALUES (16777217e0)"),
        ("float", "SELECT y FROM (VALUES (1e-1)) t(y)"),
        ("decimal(5,2)", "VALUES (1.234)"),
        ("decimal(5,2)", "VALUES ('1.234')"),
        ("decimal(5,2)", "VALUES ('NaN'::double)"),
        ("date", "VALUES (TIMESTAMP '2024-01-31 12:00:00')"),
        ("date", "VALUES ('2024-01-31 12:00:00')"),
        ("timestamp", "VALUES ('2024-01-31 12:00:00.0000001')"),
        ("timestamp", "VALUES (to_timestamp_nanos(1))"),
        ("array<int>", "VALUES ([1.7])"),
        ("struct<a:int>", "SELECT named_struct('a', 1.7)"),
    ] {
        let error = stored(data_type, rows).await.expect_err(rows);
        assert_eq!(error.kind(), ErrorKind::Invalid, "{rows}: {error}");
    }
}

#[tokio::test]
async fn columns_of_any_type_may_be_left_out_of_any_query() {
    let lake = Lake::of("SELECT 1 AS x").await;
    let (table, session) = (lake.table("b"), lake.session("v"));
    let mut schema =
        parse_schema("x int, y int, z int, m map<string,int>, s struct<a:array<int>>").unwrap();
    for (column, default) in [(1, "7"), (2, "8")] {
        schema.fields[column] = schema.fields[column].clone().with_default(default);
    }
    table.create(schema).property("delta.feature.allowColumnDefaults", "supported").await.unwrap();
    for rows in [
        "VALUES (1)",
        "SELECT x FROM a WHERE false",
        "SELECT x FROM a UNION ALL SELECT 1 WHERE false",
        "SELECT DISTINCT a.x FROM a JOIN a c ON a.x = c.x",
        "SELECT (SELECT max(x) FROM a)",
        "(SELECT named_struct('n', x)['n'] FROM a ORDER BY x LIMIT 1)",
    ] {
        answer(&session, &format!("INSERT INTO b (x) {rows}")).await.expect(rows);
    }
    assert_eq!(answer(&session, "SELECT * FROM b").await.unwrap(), ["1|7|8|null|null"; 5]);
}

#[tokio::test]
async fn an_update_cuts_no_value_either() {
    let lake = Lake::of("SELECT 3 AS n, 1.25 AS cost, DATE '2024-01-31' AS day, [1] AS ns").await;
    let set = async |column, value| lake.table("a").update().set(column, value).await;
    for (column, value) in [
        ("n", "1.7"),
        ("n", "n / 2"),
        ("ns", "array(n / 2)"),
        ("cost", "1.234"),
        ("day", "day + INTERVAL 1 HOUR"),
    ] {
        let error = set(column, value).await.unwrap_err();
        assert!(error.message().contains("exactly"), "{value}: {error}");
    }
    set("n", "n / 3").await.unwrap();
    set("cost", "cost * 1.1").await.unwrap();
    assert_eq!(answer(&lake.session("v"), "SELECT n, cost FROM a").await.unwrap(), ["1|1.38"]);
}
