//! Creating, altering and describing tables and views.

use prodelta::{ErrorKind, TableOptions};

use crate::lake::{Lake, answer};

#[tokio::test]
async fn a_table_is_created_with_its_rules() {
    let session = Lake::new(0, TableOptions::new()).open_session();
    let script = r#"
        CREATE TABLE orders (
            id bigint GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 5),
            "net price" decimal(5, 2) NOT NULL COMMENT 'in euros; net',
            twice decimal(7, 2) GENERATED ALWAYS AS ("net price" * 2),
            tags map<string, array<int>>,
            state string DEFAULT 'new' -- a comment; with a semicolon
        ) USING delta PARTITIONED BY (state) LOCATION 'memory://lake/orders'
        TBLPROPERTIES (delta.columnMapping.mode = 'name', 'delta.feature.allowColumnDefaults' = supported);
        INSERT INTO Orders (`net price`) VALUES (1.5);
        SELECT * FROM delta.`memory://lake/orders`"#;
    assert_eq!(answer(&session, script).await.unwrap(), ["10|1.50|3.00|null|new"]);
    assert_eq!(
        answer(&session, "DESCRIBE TABLE orders").await.unwrap(),
        [
            "id|bigint|YES|null",
            "net price|decimal(5,2)|NO|in euros; net",
            "state|string|YES|null",
            "tags|map<string,array<int>>|YES|null",
            "twice|decimal(7,2)|YES|null"
        ]
    );
    assert!(
        answer(&session, "SHOW TABLES")
            .await
            .unwrap()
            .contains(&"orders|memory://lake/orders".to_owned())
    );
    let history = answer(&session, "DESCRIBE HISTORY orders LIMIT 1").await.unwrap();
    assert!(
        matches!(&history[..], [last] if last.starts_with("1|") && last.contains("|WRITE|")),
        "{history:?}"
    );
}

#[tokio::test]
async fn a_table_is_replaced_only_when_that_is_asked() {
    let session = Lake::of("SELECT 1 AS n").await.open_session();
    let error = answer(&session, "CREATE TABLE a AS SELECT 2 AS n").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    for (sql, version) in [
        ("CREATE TABLE IF NOT EXISTS a AS SELECT 3 AS n", "0"),
        ("CREATE TABLE IF NOT EXISTS a (m int)", "0"),
        ("CREATE OR REPLACE TABLE a AS SELECT n + 1 AS m, row_number() OVER () AS r FROM a", "1"),
    ] {
        assert_eq!(answer(&session, sql).await.expect(sql), [version]);
    }
    assert_eq!(answer(&session, "SELECT m, r FROM a").await.unwrap(), ["2|1"]);
    assert!(answer(&session, "DESCRIBE a").await.unwrap()[1].starts_with("r|bigint|"));
}

#[tokio::test]
async fn a_table_is_altered() {
    let session = Lake::of("SELECT 1 AS n, '2.5' AS s, 0 AS gone").await.open_session();
    let script = "
        ALTER TABLE a SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name', delta.enableTypeWidening = true);
        ALTER TABLE a ADD COLUMNS (p struct<x:int>, q date COMMENT 'when');
        ALTER TABLE a ADD COLUMN p.y string;
        ALTER TABLE a DROP COLUMN gone;
        ALTER TABLE a RENAME COLUMN n TO m;
        ALTER TABLE a ALTER COLUMN m TYPE bigint;
        ALTER TABLE a ALTER COLUMN s TYPE double;
        ALTER TABLE a ALTER m SET NOT NULL;
        ALTER TABLE a ADD CONSTRAINT positive CHECK (m > 0);
        DESCRIBE a";
    assert_eq!(
        answer(&session, script).await.unwrap(),
        [
            "m|bigint|NO|null",
            "p|struct<x:int,y:string>|YES|null",
            "q|date|YES|when",
            "s|double|YES|null"
        ]
    );
    assert!(
        answer(&session, "UPDATE a SET m = 0").await.unwrap_err().message().contains("positive")
    );
    let script = "ALTER TABLE a DROP CONSTRAINT positive; UPDATE a SET m = 0; SELECT m, s FROM a";
    assert_eq!(answer(&session, script).await.unwrap(), ["0|2.5"]);
}

#[tokio::test]
async fn a_materialized_view_follows_its_sources() {
    let session = Lake::of("SELECT 1 AS n").await.open_session();
    let script = "
        CREATE MATERIALIZED VIEW v AS SELECT sum(x.N) AS total FROM a x JOIN 'memory://lake/a' y ON x.n = y.n;
        INSERT INTO a VALUES (2);
        REFRESH MATERIALIZED VIEW v;
        SELECT total FROM v";
    assert_eq!(answer(&session, script).await.unwrap(), ["3"]);
    let error =
        answer(&session, "CREATE MATERIALIZED VIEW b AS SELECT * FROM a VERSION AS OF 0").await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Unsupported);
}

#[tokio::test]
async fn a_table_is_emptied_or_replaced_by_other_columns() {
    let session = Lake::of("SELECT 1 AS n").await.open_session();
    assert_eq!(answer(&session, "TRUNCATE TABLE a; SELECT count(*) FROM a").await.unwrap(), ["0"]);
    let script = "CREATE OR REPLACE TABLE a (s varchar, x double precision); DESCRIBE a";
    assert_eq!(answer(&session, script).await.unwrap(), ["s|string|YES|null", "x|double|YES|null"]);
    for (sql, cause) in [
        ("CREATE OR REPLACE TABLE a (s string NOT NULL)", "only a type"),
        ("CREATE OR REPLACE TABLE a (s varchar(3))", "`varchar`"),
        ("ALTER TABLE a ADD COLUMN IF NOT EXISTS s string", "no IF EXISTS"),
        ("SELECT t FROM (SELECT [1] AS l) e CROSS JOIN unnest(e.l) AS u(t)", "this lateral join"),
        ("SELECT 1; OPTIMIZE a", "(those before it have run): there is no statement OPTIMIZE"),
    ] {
        let error = answer(&session, sql).await.unwrap_err();
        assert!(error.message().contains(cause), "{sql}: {error}");
    }
}

#[tokio::test]
async fn a_correlated_scalar_subquery_needs_no_aggregate() {
    let rows = "SELECT * FROM (VALUES (1, 10), (2, 20), (2, 30)) t(k, n)";
    let session = Lake::of(rows).await.open_session();
    let of_keys = |inner: &str, keys: &str| {
        format!("SELECT (SELECT n FROM a WHERE a.k = o.k {inner}) FROM (VALUES {keys}) o(k)")
    };
    assert_eq!(answer(&session, &of_keys("", "(1), (3)")).await.unwrap(), ["10", "null"]);
    let latest = of_keys("ORDER BY n DESC LIMIT 1", "(1), (2), (3)");
    assert_eq!(answer(&session, &latest).await.unwrap(), ["10", "30", "null"]);
    let error = answer(&session, &of_keys("", "(1), (2)")).await.unwrap_err();
    assert!(error.message().contains("more than one row"), "{error}");
}
