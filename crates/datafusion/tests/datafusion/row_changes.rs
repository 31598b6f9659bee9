//! `UPDATE`, `DELETE` and `MERGE`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::TryStreamExt;
use prodelta::{ErrorKind, TableOptions};
use prodelta_datafusion::Session;

use crate::lake::{Lake, answer};

/// `a` is a table to change, and `b` has a null among its keys.
async fn lake() -> (Lake, Session) {
    let lake = Lake::of("SELECT * FROM (VALUES (1, 10, 'x'), (2, 0, 'y'), (3, NULL, 'z'), (NULL, 5, 'n')) t(id, n, s)").await;
    let session = lake.open_session();
    let other =
        "CREATE TABLE b AS SELECT * FROM (VALUES (2L, 7), (3L, 8), (3L, 9), (NULL, 1)) t(id, m)";
    session.execute(other).await.unwrap();
    (lake, session)
}

#[tokio::test]
async fn a_delete_removes_the_rows_for_which_its_condition_is_true() {
    for (condition, left) in [
        ("ID = 1 OR s LIKE 'z%'", "ny"),
        ("n <> 0 AND 10 / n = 1", "nyz"),
        ("regexp_count(s, 'x') > 0", "nyz"),
        ("id IN (SELECT id FROM b)", "nx"),
        ("id IN (SELECT id * 4294967296 + 1 FROM b UNION SELECT 2)", "nxz"),
        ("id IN (SELECT id FROM b WHERE m > a.id + 5)", "nxy"),
        ("id NOT IN (SELECT id FROM b)", "nxyz"),
        ("id NOT IN (SELECT id FROM b WHERE id > 2)", "nz"),
        ("id NOT IN (SELECT id FROM b WHERE false)", ""),
        ("s = 'y' OR id NOT IN (SELECT id FROM b)", "nxz"),
        ("NOT (s = 'q' OR id IN (SELECT id FROM b))", "nxyz"),
        ("(id IN (SELECT id FROM b)) IS NULL", "yz"),
        ("EXISTS (SELECT 1 FROM b WHERE b.id = a.id AND m > 7)", "nxy"),
        ("NOT EXISTS (SELECT 1 FROM b WHERE b.id = a.id)", "yz"),
        ("NOT EXISTS (SELECT 1 FROM b)", "nxyz"),
        ("n = (SELECT max(n) FROM a)", "nyz"),
        ("(SELECT count(*) FROM b WHERE b.id = a.id) = 0", "yz"),
        ("id > ALL (SELECT id FROM b WHERE m = 7)", "nxy"),
    ] {
        let (_lake, session) = lake().await;
        let count =
            answer(&session, &format!("DELETE FROM a WHERE {condition}")).await.expect(condition);
        assert_eq!(
            answer(&session, "SELECT s FROM a").await.unwrap().concat(),
            left,
            "{condition}"
        );
        assert_eq!(count, [(4 - left.len()).to_string()], "{condition}");
    }
}

#[tokio::test]
async fn an_update_sees_the_old_row() {
    for (statement, wanted) in [
        ("UPDATE a SET id = n, n = id WHERE s = 'x'", "10|1 2|0 3|null null|5"),
        (
            "UPDATE a AS z SET z.n = (SELECT sum(m) FROM b WHERE b.id = z.id)",
            "1|null 2|7 3|17 null|null",
        ),
        (
            "UPDATE a SET n = CASE WHEN id IN (SELECT id FROM b) THEN 1 ELSE 2 END",
            "1|2 2|1 3|1 null|2",
        ),
        (
            "WITH top AS (SELECT max(m) m FROM b) UPDATE a SET n = (SELECT m FROM top) WHERE n IS NULL",
            "1|10 2|0 3|9 null|5",
        ),
        (
            "UPDATE a SET n = DEFAULT, id = strpos(s, 'y') WHERE id <= 2",
            "0|null 1|null 3|null null|5",
        ),
    ] {
        let (_lake, session) = lake().await;
        session.execute(statement).await.expect(statement);
        assert_eq!(
            answer(&session, "SELECT id, n FROM a").await.unwrap().join(" "),
            wanted,
            "{statement}"
        );
    }
    let (_lake, session) = lake().await;
    session.execute("UPDATE a SET s = uuid()").await.unwrap();
    assert_eq!(answer(&session, "SELECT count(DISTINCT s) FROM a").await.unwrap(), ["4"]);
}

#[tokio::test]
async fn a_merge_takes_each_kind_of_clause() {
    let (lake, session) = lake().await;
    let merge = "
        MERGE INTO a s USING (SELECT id + 1 AS id, count(*) AS c FROM b WHERE m > 1 GROUP BY id) AS t
        ON s.id = t.id
        WHEN MATCHED AND c > (SELECT min(m) FROM b) THEN DELETE
        WHEN MATCHED THEN UPDATE SET n = CASE WHEN c = 1 THEN 100 END, s.s = upper(s.s)
        WHEN NOT MATCHED THEN INSERT (id, n) VALUES (id, c * 2)
        WHEN NOT MATCHED BY SOURCE AND n < 6 THEN DELETE";
    assert_eq!(answer(&session, merge).await.unwrap(), ["4"]);
    assert_eq!(
        answer(&session, "SELECT * FROM a").await.unwrap(),
        ["1|10|x", "3|100|Z", "4|4|null"]
    );
    let mut history = lake.table("a").snapshot().await.unwrap().history().await.unwrap();
    let last = history.try_next().await.unwrap().unwrap();
    assert!(last.parameters["predicate"].contains("s.id = t.id"), "{last:?}");

    let all = "USING (SELECT 4 id, 0 n, 'w' s, true AS extra) ON a.id = source.id \
               WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";
    for (start, wanted) in [("MERGE", "4|0|w"), ("MERGE WITH SCHEMA EVOLUTION", "4|0|w|true")] {
        session.execute(&format!("{start} INTO a {all}")).await.unwrap();
        assert_eq!(answer(&session, "SELECT * FROM a WHERE id = 4").await.unwrap(), [wanted]);
    }
}

#[tokio::test]
async fn a_change_that_cannot_be_right_changes_nothing() {
    let (lake, session) = lake().await;
    let source = "MERGE INTO a USING b ON a.id = b.id WHEN";
    for (sql, cause) in [
        ("UPDATE a SET n = n / 3", "exactly"),
        ("UPDATE a SET n = sum(n)", "one value for each row"),
        ("UPDATE a SET n = (SELECT m FROM b)", "more than one row"),
        ("UPDATE a SET n = m FROM b", "expected WHERE"),
        ("UPDATE a SET n = 1 WHERE", "expected a condition"),
        ("UPDATE a SET n = 1) WHERE (true", "end of the statement"),
        ("DELETE FROM a id = 1", "end of the statement"),
        ("DELETE FROM a WHERE random() < 2", "not deterministic"),
        ("DELETE FROM a WHERE n", "boolean"),
        (&format!("{source} MATCHED THEN UPDATE SET n = m"), "match"),
        (&format!("{source} NOT MATCHED THEN INSERT *"), "`m`"),
        (&format!("{source} NOT MATCHED THEN INSERT VALUES (1)"), "1 values for 3 columns"),
        (&format!("{source} NOT MATCHED THEN INSERT (n) VALUES (a.n)"), "a.n"),
    ] {
        let error = session.execute(sql).await.expect_err(sql);
        assert!(
            error.kind() != ErrorKind::Internal && error.to_string().contains(cause),
            "{sql}: {error}"
        );
    }
    assert_eq!(lake.table("a").snapshot().await.unwrap().version(), 0);
}

#[tokio::test]
async fn only_the_files_that_may_match_are_opened() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::new().table("t", &prodelta::Table::new(folder.path()).unwrap());
    let create =
        "CREATE TABLE t PARTITIONED BY (p) AS SELECT * FROM (VALUES (1, 0), (2, 0)) t(p, n)";
    session.execute(create).await.unwrap();
    std::fs::remove_dir_all(folder.path().join("p=2")).unwrap();
    for sql in [
        "UPDATE t SET n = n + 1 WHERE p = 1 AND initcap(CAST(n AS string)) <> ''",
        "UPDATE t SET n = (SELECT count(*) FROM (SELECT 1 q) WHERE q = n) WHERE p < 2",
        "MERGE INTO t USING (SELECT 1L AS q) s ON p = q WHEN MATCHED THEN UPDATE SET n = 5",
        "DELETE FROM t WHERE p IN (SELECT 1)",
    ] {
        assert_eq!(answer(&session, sql).await.expect(sql), ["1"], "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_loses_a_race_runs_again_with_its_subqueries() {
    let folder = tempfile::tempdir().unwrap();
    let rival = Session::new().table("t", &prodelta::Table::new(folder.path()).unwrap());
    rival.execute("CREATE TABLE t AS SELECT 1 AS n").await.unwrap();
    let (is_first, runtime, other) =
        (Arc::new(AtomicBool::new(true)), tokio::runtime::Handle::current(), rival.clone());
    let options =
        TableOptions::new().before_commit(move || match is_first.swap(false, Ordering::SeqCst) {
            true => runtime.block_on(other.execute("INSERT INTO t VALUES (5)")).map(drop),
            false => Ok(()),
        });
    let session =
        Session::new().table("t", &prodelta::Table::with_options(folder.path(), options).unwrap());
    session.execute("DELETE FROM t WHERE n = (SELECT max(n) FROM t)").await.unwrap();
    assert_eq!(answer(&rival, "SELECT n FROM t").await.unwrap(), ["1"]);
}

#[tokio::test]
async fn answers_beyond_the_memory_limit_are_refused() {
    let lake = Lake::of("SELECT value AS id FROM range(400000)").await;
    let session = lake.session("v").threads(1).memory_limit(8 << 20);
    let error = session
        .execute("UPDATE a SET id = 0 WHERE EXISTS (SELECT 1 FROM (SELECT -1L q) WHERE q < id)")
        .await;
    assert!(error.as_ref().is_err_and(|it| it.message().contains("memory limit")), "{error:?}");
}
