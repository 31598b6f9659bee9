//! Queries, `INSERT`, table functions and `DIFF`.

use std::sync::Arc;

use futures::TryStreamExt;
use prodelta::{DataType, ErrorKind, Field, Ref, Schema, TableOptions};
use prodelta_datafusion::datafusion::datasource::MemTable;
use prodelta_datafusion::datafusion::prelude::SessionContext;
use prodelta_datafusion::{DeltaProvider, Session};

use crate::lake::{Lake, answer};

/// Table `a` has the IDs 0 to 299, in a file for each `n`. Version 1 deletes 0, and 2 updates 1.
async fn lake() -> (Lake, Session) {
    let mut lake = Lake::new(0, TableOptions::new());
    let (table, rows) = (lake.table("a"), lake.rows(300, 50));
    table
        .append(rows)
        .partition_by(["n"])
        .property("delta.enableDeletionVectors", "true")
        .await
        .unwrap();
    table.delete("id = 0").await.unwrap();
    table.update().set("s", "'new'").filter("id = 1").await.unwrap();
    let session = lake.session("v").threads(4);
    (lake, session)
}

#[tokio::test]
async fn a_pushed_filter_keeps_the_rows_that_datafusion_would() {
    let (lake, session) = lake().await;
    let state = lake.table("a").snapshot().await.unwrap();
    let rows = state.scan().stream().await.unwrap();
    let context = SessionContext::new_with_config(prodelta_sql::config());
    let plain = MemTable::try_new(rows.schema(), vec![rows.into_batches().await.unwrap()]);
    context.register_table("a", Arc::new(plain.unwrap())).unwrap();
    for (filter, is_pushed) in [
        ("n = 3 AND 20 < k", true),
        ("NOT (k IN (1, 2, 3, 4, 5) OR s >= 'red') OR day IS NULL", true),
        ("Price <= 4.5 AND day <> DATE '2024-10-05'", true),
        ("s IS DISTINCT FROM 'é'", true),
        ("k IN (1, 2, 3, 4, NULL) IS NULL", false),
        ("x > 5 OR k = n", false),
    ] {
        let sql = format!("SELECT id, day FROM a WHERE {filter}");
        let wanted = context.sql(&sql).await.unwrap().count().await.unwrap();
        assert_eq!(
            (answer(&session, &sql).await.unwrap().len(), wanted > 0),
            (wanted, true),
            "{sql}"
        );
        let plan = answer(&session, &format!("EXPLAIN {sql}")).await.unwrap().concat();
        assert_eq!(!plan.contains("FilterExec"), is_pushed, "{plan}");
    }
}

#[tokio::test]
async fn a_plan_shows_pruning_limits_partitions_and_a_count_from_the_log() {
    let (_lake, session) = lake().await;
    for (sql, wanted) in [
        ("SELECT id FROM a WHERE n = 3 AND id > 1 LIMIT 5", "limit=5"),
        ("SELECT id FROM a WHERE n = 99", "files=0"),
        ("SELECT id FROM a", "partitions=4"),
        ("SELECT count(*) FROM a", "299 as count(*)"),
    ] {
        let plan = answer(&session, &format!("EXPLAIN {sql}")).await.unwrap().concat();
        assert!(plan.contains(wanted), "{plan}");
    }
    assert_eq!(answer(&session, "SELECT id FROM A LIMIT 5").await.unwrap().len(), 5);
    assert_eq!(answer(&session, "SELECT count(*) FROM a WHERE id < 10").await.unwrap(), ["9"]);
}

#[tokio::test]
async fn any_state_can_be_read_and_only_the_latest_written() {
    let (lake, session) = lake().await;
    let table = lake.table("a");
    table.create_branch("work").await.unwrap();
    let session = session.table_at("old", &table, 0).table_at("work", &table, Ref::named("work"));
    assert_eq!(
        answer(&session, "INSERT INTO work SELECT * FROM old WHERE id < 2").await.unwrap(),
        ["2"]
    );
    let counts = "SELECT (SELECT count(*) FROM a) a, (SELECT count(*) FROM work) w, count(*) FROM table_at('a', 0)";
    assert_eq!(answer(&session, counts).await.unwrap(), ["299|301|300"]);
    let error = answer(&session, "INSERT INTO old SELECT * FROM a").await.unwrap_err();
    assert!(error.message().contains("latest state"), "{error}");
    answer(&session, "INSERT OVERWRITE a SELECT * FROM a WHERE id = 5").await.unwrap();
    assert_eq!(answer(&session, "SELECT id FROM a").await.unwrap(), ["5"]);

    let context = SessionContext::new();
    context.register_table("t", Arc::new(DeltaProvider::open(&table, 1).await.unwrap())).unwrap();
    assert_eq!(context.table("t").await.unwrap().count().await.unwrap(), 299);
}

#[tokio::test]
async fn a_table_is_read_as_of_a_version_or_a_time() {
    let (lake, session) = lake().await;
    let table = lake.table("a");
    table.create_branch("work").await.unwrap();
    table.branch("work").unwrap().delete("id < 100").await.unwrap();
    let session = session.table_at("w", &table, Ref::named("work"));
    let time =
        table.at(1).await.unwrap().history().await.unwrap().try_next().await.unwrap().unwrap().time;
    for (from, wanted) in [
        ("a VERSION AS OF 0", "300"),
        ("A FOR VERSION AS OF 1 AS old WHERE OLD.id >= 0", "299"),
        ("a VERSION AS OF 'work'", "200"),
        ("a VERSION AS OF 'main~2'", "300"),
        ("w VERSION AS OF 3", "200"),
        (
            &format!("a TIMESTAMP AS OF '{}' WHERE s IS DISTINCT FROM 'new'", time.to_rfc3339()),
            "299",
        ),
        ("a VERSION AS OF 0 x LEFT ANTI JOIN a ON x.id = a.id", "1"),
        ("changes('a', '~1')", "2"),
    ] {
        let sql = format!("SELECT count(*) AS version FROM {from}");
        assert_eq!(answer(&session, &sql).await.unwrap(), [wanted], "{sql}");
    }
}

#[tokio::test]
async fn an_analyzed_plan_counts_the_rows_and_files_of_a_scan() {
    let (_lake, session) = lake().await;
    let plan =
        answer(&session, "EXPLAIN ANALYZE SELECT id FROM a WHERE id = 7 AND n IS NOT NULL").await;
    let plan = plan.unwrap().concat();
    let scan = plan.lines().find(|line| line.contains("DeltaScanExec")).unwrap();
    assert!(scan.contains("output_rows=1,") && scan.contains("files_scanned="), "{plan}");
}

#[tokio::test]
async fn an_insert_takes_the_tables_defaults_and_keeps_its_rules() {
    let lake = Lake::new(0, TableOptions::new());
    let (table, session) = (lake.table("a"), lake.session("v"));
    table
        .create(Schema::new(["id", "n"].map(|name| Field::new(name, DataType::Long))))
        .await
        .unwrap();
    let alter = table.alter().set_property("delta.feature.allowColumnDefaults", "supported");
    alter.set_default("n", "7").add_constraint("positive", "id > 0").await.unwrap();
    answer(&session, "INSERT INTO a (id) VALUES (1)").await.unwrap();
    answer(&session, "INSERT INTO a (n, id) VALUES (NULL, 2)").await.unwrap();
    let error = answer(&session, "INSERT INTO a VALUES (3, 0), (0, 0)").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.message().contains("positive"), "{error}");
    answer(&session, "INSERT INTO a (id) SELECT max(id) + 1 FROM a LIMIT 1").await.unwrap();

    let context = SessionContext::new();
    let provider = DeltaProvider::open(&table, Ref::latest()).await.unwrap();
    context.register_table("t", Arc::new(provider)).unwrap();
    context.sql("INSERT INTO t (id) VALUES (4)").await.unwrap().collect().await.unwrap();
    assert_eq!(answer(&session, "SELECT * FROM a").await.unwrap(), ["1|7", "2|null", "3|7", "4|7"]);
}

#[tokio::test]
async fn functions_and_the_diff_statement_give_changes() {
    let (_lake, session) = lake().await;
    for (sql, wanted) in [
        (
            "SELECT id, _commit_version FROM changes('a', 0) WHERE _change_type <> 'insert'",
            &["0|1", "1|2"][..],
        ),
        (
            "SELECT _change_type FROM net_changes(a, 1, NULL, 'id')",
            &["update_postimage", "update_preimage"],
        ),
        ("SELECT count(*) FROM net_changes('a') n JOIN a ON n.id = a.id", &["299"]),
        (
            "SELECT _change, id, after.s FROM diff('a', 0, 'main', 'id')",
            &["deleted|0|null", "modified|1|new"],
        ),
        (
            "WITH c AS (SELECT id FROM changes('a', 0, 1)) SELECT * FROM c UNION ALL SELECT * FROM c",
            &["0", "0"],
        ),
    ] {
        assert_eq!(answer(&session, sql).await.unwrap(), wanted, "{sql}");
    }
    let diff =
        answer(&session, "DIFF a KEY (id) WHERE s = 'new' FROM VERSION 0 TO BRANCH main").await;
    assert!(matches!(&diff.unwrap()[..], [only] if only.starts_with("modified|1|[s]|")));
}

#[tokio::test]
async fn a_statement_that_cannot_run_says_why() {
    let (_lake, session) = lake().await;
    for (sql, kind, cause) in [
        ("SELECT * FROM changes('a', 9)", ErrorKind::NotFound, "9"),
        ("SELECT * FROM changes('nowhere')", ErrorKind::NotFound, "no table `nowhere`"),
        ("SELECT * FROM diff('a', 0)", ErrorKind::Invalid, "diff(table, from, to, key)"),
        ("SELECT * FROM b", ErrorKind::NotFound, "no Delta table"),
        ("SELECT n FROM a INTERSECT ALL SELECT k FROM a", ErrorKind::Unsupported, "INTERSECT ALL"),
        ("CREATE TABLE c AS SELECT 1", ErrorKind::NotFound, "no table `c`"),
        ("DROP TABLE a", ErrorKind::Unsupported, "only a table of a lake"),
        ("EXPLAIN ANALYZE DELETE FROM a", ErrorKind::Unsupported, "DELETE"),
        ("COPY a TO 'never-written.csv'", ErrorKind::Unsupported, "no paths"),
        ("EXPLAIN ANALYZE COPY a TO 'never-written.csv'", ErrorKind::Unsupported, "COPY"),
        ("SELECT * FROM '/etc'", ErrorKind::NotFound, "no table `/etc`"),
        ("SELECT * FROM a VERSION AS OF n", ErrorKind::Invalid, "takes a constant"),
        ("SELECT * FROM a TIMESTAMP AS OF '1'", ErrorKind::Invalid, "not a time"),
        ("SELECT 1; SELECT nope FROM a", ErrorKind::Invalid, "statement 2"),
        ("-- nothing", ErrorKind::Invalid, "no statement"),
        ("SELECT id FROM a TABLESAMPLE (1 ROWS)", ErrorKind::Unsupported, "TABLESAMPLE"),
        ("SELECT k FROM a FULL JOIN a b USING (k)", ErrorKind::Unsupported, "USING"),
        ("SELECT * FROM a z NATURAL LEFT JOIN a", ErrorKind::Unsupported, "NATURAL"),
        ("SELECT idd FROM a", ErrorKind::Invalid, "No field named"),
        ("DIFF a FROM VERSION 0", ErrorKind::Invalid, "TO"),
    ] {
        let error = answer(&session, sql).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "{sql}: {error:?}");
    }
}
