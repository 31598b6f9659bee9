//! `prodelta lake`, and `sql --lake`.

use serde_json::json;

use crate::support::Shell;

/// The lake `l` with the table `t`, and the branch `b`.
fn lake() -> Shell {
    let shell = Shell::new();
    shell.write("a.csv", "id,n\n1,0\n");
    for command in
        ["write l/t a.csv --property prodelta.key=id", "lake create l", "lake branch create l b"]
    {
        shell.ok(command);
    }
    shell
}

#[test]
fn the_manuals_example_runs() {
    Shell::new().check_page(include_str!("../../../../docs/lakes.md"));
}

#[test]
fn sql_creates_and_drops_tables_on_a_branch_and_changes_no_past_state() {
    lake().check(
        r#"
        $ prodelta lake tag create l v1
        Created tag `v1` of the lake at main.
        $ prodelta sql --lake l --branch b "CREATE TABLE u AS SELECT id + 1 AS id FROM T; CREATE MATERIALIZED VIEW v AS SELECT sum(id) AS s FROM u; INSERT INTO u VALUES (5); REFRESH MATERIALIZED VIEW v; DROP TABLE t; DROP TABLE IF EXISTS t; SELECT * FROM v"
        s
        7
        $ prodelta lake merge l b
        Committed lake commit 1.
        t@1: table dropped.
        u@0: table created.
        v@0: table created.
        $ prodelta sql --lake l "SHOW TABLES"
        table_name,location
        u,l/u
        v,l/v
        $ prodelta sql --lake l "SELECT * FROM t"
        ! Error: the session has no table `t`
        ! Hint: SHOW TABLES lists those of the lake. A path goes in 'single quotes'.
        [exit 1]
        $ prodelta sql --lake l --at v1 "SELECT * FROM t"
        id,n
        1,0
        $ prodelta sql --lake l --at 0 "DELETE FROM t"
        ! Error: only the latest state of a table or branch can be changed
        [exit 1]
        $ prodelta sql --lake l --at v1 "CREATE TABLE w (id int)"
        ! Error: `v1` is a past state of the lake, which cannot be changed
        [exit 1]
        $ prodelta sql --table t=l/u "DROP TABLE t"
        ! Error: only a table of a lake can be dropped
        ! Hint: To be rid of another, delete its folder.
        [exit 1]
        $ prodelta lake history l
        commit  time                      branch  operation     details
        ──────  ────────────────────────  ──────  ────────────  ───────────────────────
             1  [..]  main    MERGE BRANCH  source=b; t@1, u@0, v@0
             0  [..]  main    CREATE LAKE   t@0
        "#,
    );
}

#[test]
fn a_conflict_is_reported_and_settled_on_the_branch() {
    let shell = lake();
    shell.ok("update l/t --set n=1 --branch b");
    shell.ok("update l/t --set n=2");
    let output = shell.run("lake merge l b --json");
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["committed"]), (Some(3), &json!(false)));
    assert_eq!(report["tables"][0]["conflicts"][0]["key"], json!({"id": 1}));

    shell.write("settled.csv", "id,n\n1,3\n");
    shell.ok("merge l/t main --into b --resolutions settled.csv");
    assert_eq!(shell.json("lake merge l b")["versions"], json!({"t": 2}));
    assert_eq!(shell.ok("scan l/t"), "id,n\n1,3\n");
    let diff = shell.json("lake diff l 0 main --html page.html");
    assert_eq!(
        (&diff["tables"][0]["change"], &diff["tables"][0]["summary"]["modified"]),
        (&json!("modified"), &json!(1))
    );
    assert!(shell.read("page.html").starts_with(b"<!DOCTYPE html>"));
}

#[test]
fn a_check_can_change_nothing() {
    let shell = lake();
    shell.ok("write l/t a.csv --branch b");
    for check in
        ["INSERT INTO t VALUES (9, 9)", "DELETE FROM t", "SELECT 1 WHERE false; DELETE FROM t"]
    {
        shell.fails(&format!("lake merge l b --check \"{check}\""), "the check");
    }
    assert_eq!(shell.json("lake tables l")[0]["version"], 0);
}
