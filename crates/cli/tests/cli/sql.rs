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
    assert_eq!(first.unwrap(), "Nothing to commit. The table stays at version 0.");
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
