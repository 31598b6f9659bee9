//! `sql` and `view`.

use std::io::{BufRead, BufReader};

use crate::support::Shell;

fn shop() -> Shell {
    let shell = Shell::new();
    shell.write("orders.csv", "id,customer,amount\n1,ann,30\n2,bo,45\n3,ann,5\n");
    shell.ok("write orders orders.csv");
    shell
}

const CREATE: &str = "view create totals --source orders=orders \
    --sql 'SELECT customer, sum(amount) AS total FROM orders GROUP BY customer'";

#[test]
fn the_manuals_view_example_runs() {
    Shell::new().check_page(include_str!("../../../../docs/views.md"));
}

#[test]
fn the_manuals_sql_example_runs() {
    Shell::new().check_page(include_str!("../../../../docs/sql.md"));
}

#[test]
fn a_view_that_differs_fails_its_verification() {
    let shell = shop();
    shell.ok(CREATE);
    shell.check(
        "
        $ prodelta delete totals --where 'total = 45'
        Committed version 1: 1 row deleted.
        $ prodelta view verify totals
        The view lacks 1 row and has 0 rows too many.
          missing: [..]bo[..]45[..]
        To rebuild it, refresh it with --full.
        [exit 1]
        $ prodelta view refresh totals
        Committed version 2: 2 rows written.
        ! Warning: the view was changed from elsewhere, and is rebuilt
        ",
    );
}

#[test]
fn a_follower_refreshes_as_commits_arrive() {
    let shell = shop();
    shell.ok(CREATE);
    let mut follower =
        shell.command("view refresh totals --follow --interval 0.02").spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let first = lines.next();
    shell.ok("delete orders --where 'id = 2'");
    let second = lines.next();
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(
        first.unwrap(),
        "Nothing to commit: no source has changed. The table stays at version 0."
    );
    assert_eq!(second.unwrap(), "Committed version 1: 1 row deleted.");
}

#[test]
fn results_of_types_that_no_table_has_are_printed() {
    shop().check(
        r#"
        $ prodelta sql "SELECT INTERVAL '1' DAY AS i, TIME '10:30:00' AS t, to_timestamp_nanos(0) AS s, [1, 2] AS l, string_agg(customer, '+' ORDER BY id) AS c, cardinality([1]) AS u FROM o" --table o=orders --format jsonl
        {"i":"1 days","t":"10:30:00","s":"1970-01-01T00:00:00","l":[1,2],"c":"ann+bo+ann","u":1}
        $ prodelta sql "SELECT a.id, b.id FROM o a, o b" --table o=orders --format jsonl
        ! Error: two columns are named `id`
        ! Hint: [..]
        [exit 1]
        $ prodelta sql "SELECT 1" --at o=1
        ! Error: --at names `o`, and no --table does
        [exit 1]
        "#,
    );
}

#[test]
fn a_script_reads_paths_and_gives_its_last_result() {
    let shell = shop();
    shell.write("names.csv", "customer,city\nann,Oslo\nbo,Rome\n");
    let script = "\u{feff}CREATE TABLE 'cities' AS FROM 'names.csv';\r
        DELETE FROM 'orders' WHERE customer IN (SELECT customer FROM 'cities' WHERE city = 'Rome');\r
        COPY (SELECT id FROM 'orders' ORDER BY id) TO 'ids.json';\r
        SELECT sum(id) AS s FROM 'ids.json';";
    shell.write("job.sql", script);
    assert_eq!(shell.ok("sql --file job.sql"), "s\n4\n");
    assert_eq!(
        shell.pipe(b"SELECT max(city) m FROM n", "sql --table n=names.csv").stdout,
        b"m\nRome\n"
    );
    shell.fails(
        r#"sql "DELETE FROM 'orders' WHERE id = 1; SELECT 1 / 0; DELETE FROM 'orders'""#,
        "statement 2",
    );
    assert_eq!(shell.ok("scan orders --columns id"), "id\n3\n");
    shell.fails(r#"sql "DELETE FROM 'names.csv'""#, "not a Delta table");
}

#[test]
fn a_branch_is_changed_and_a_view_is_known_as_one() {
    let shell = shop();
    shell.ok("branch create orders work");
    assert_eq!(shell.ok(r#"sql "DELETE FROM 'orders'" --branch work"#), "count\n3\n");
    assert_eq!(shell.json("info orders")["num_rows"], 3);
    shell.ok(CREATE);
    assert!(shell.ok("info totals").starts_with("View of "));
    assert!(shell.json("info orders")["view_query"].is_null());
}
