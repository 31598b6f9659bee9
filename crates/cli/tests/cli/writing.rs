//! `write`, `delete`, `update` and `upsert`.

use serde_json::json;

use crate::support::Shell;

fn with_stock(options: &str) -> Shell {
    let shell = Shell::new();
    shell.write("stock.csv", "id,shop,n\n1,a,10\n2,a,20\n3,b,30\n");
    shell.ok(&format!("write t stock.csv {options}"));
    shell
}

#[test]
fn each_mode_keeps_or_replaces_its_rows() {
    let shell = with_stock("--partition-by shop");
    shell.write("b.csv", "id,shop,n\n4,b,40\n");
    shell.check(
        r#"
        $ prodelta write t b.csv --mode create
        ! Error: [..]exists[..]
        ! Hint: [..]
        [exit 1]
        $ prodelta write t b.csv
        Committed version 1: 1 row written, 1 file added.
        $ prodelta write t b.csv --mode overwrite-partitions
        Committed version 2: 1 row written, 1 file added.
        $ prodelta write t b.csv --replace-where "id > 1"
        Committed version 3: [..]
        $ prodelta scan t --at 2 | sort-rows
        id,shop,n
        1,a,10
        2,a,20
        4,b,40
        $ prodelta scan t | sort-rows
        id,shop,n
        1,a,10
        4,b,40
        $ prodelta write t b.csv --mode append --replace-where "id > 1"
        ! Error: --replace-where goes only with --mode overwrite
        [exit 1]
        $ prodelta write t b.csv --mode overwrite
        Committed version 4: [..]
        $ prodelta scan t
        id,shop,n
        4,b,40
        "#,
    );
    shell.fails("write t b.csv --replace-where 'id = 1'", "id = 1");
}

#[test]
fn the_schema_changes_only_on_request() {
    let shell = with_stock("--cluster-by id --property owner=me");
    let info = shell.json("info t");
    assert_eq!(info["properties"]["owner"], "me");
    assert!(info["features"].as_array().unwrap().contains(&json!("clustering")));
    shell.write("more.csv", "id,colour\n007,red\n");
    shell.fails("write t more.csv", "--merge-schema");
    assert_eq!(shell.run("write t more.csv --overwrite-schema").status.code(), Some(2));
    shell.check(
        "
        $ prodelta write t more.csv --merge-schema
        Committed version 1: [..]
        $ prodelta scan t --where 'id = 7'
        id,shop,n,colour
        7,,,red
        $ prodelta write t more.csv --mode overwrite --overwrite-schema
        Committed version 2: [..]
        $ prodelta scan t
        id,colour
        007,red
        ",
    );
}

#[test]
fn a_repeated_transaction_commits_nothing() {
    let shell = with_stock("--txn s3://job:1 --message 'first load'");
    assert_eq!(shell.json("history t")[0]["message"], "first load");
    for command in [
        "write t stock.csv",
        "delete t --where true",
        "update t --set n=0",
        "upsert t stock.csv --key id",
    ] {
        let report = shell.json(&format!("{command} --txn s3://job:1"));
        assert_eq!(
            [&report["version"], &report["committed"]],
            [&json!(0), &json!(false)],
            "{command}"
        );
    }
    let report = shell.json("write t stock.csv --txn s3://job:2");
    assert_eq!([&report["version"], &report["metrics"]["numOutputRows"]], [1, 3]);
    assert_eq!(shell.run("write t stock.csv --txn job").status.code(), Some(2));
}

#[test]
fn a_comma_between_assignments_or_conditions_is_explained() {
    let shell = with_stock("");
    for command in ["update t --set 'n = 1, id = 2'", "delete t --where 'n = 1, id = 2'"] {
        let said = String::from_utf8(shell.run(command).stderr).unwrap();
        assert!(said.contains("Set each column on its own, or join conditions"), "{said}");
    }
}

#[test]
fn delete_and_update_count_their_rows() {
    let shell = with_stock("--property delta.enableDeletionVectors=true");
    shell.check(
        r#"
        $ prodelta delete t --where "id = 9"
        Nothing to commit: no row matches. The table stays at version 0.
        $ prodelta delete t --where "-n < -25"
        Committed version 1: 1 row deleted.
        $ prodelta update t --set "n = id" --set "id = n" --where "id = 2"
        Committed version 2: 1 row updated.
        $ prodelta update t --set "shop = 'x=y'"
        Committed version 3: 2 rows updated.
        $ prodelta scan t | sort-rows
        id,shop,n
        1,x=y,10
        20,x=y,2
        $ prodelta update t --set "m = 1"
        ! Error: there is no column `m`[..]
        ! Hint: The columns are `id`, `shop`, `n`.
        [exit 1]
        "#,
    );
    shell.fails("upsert t stock.csv", "--key");
    shell.fails("delete nowhere --where true", "nowhere");
    for command in ["delete t", "update t", "upsert t stock.csv --key id --on true"] {
        assert_eq!(shell.run(command).status.code(), Some(2), "{command}");
    }
}

#[test]
fn upsert_sets_the_columns_that_the_file_has() {
    let shell = with_stock("");
    shell.write("new.csv", "id,n\n2,21\n4,40\n");
    shell.write("sold.csv", "item,sold\n1,3\n9,9\n");
    shell.write("last.csv", "id,colour\n1,red\n2,\n");
    shell.write("twice.csv", "id,n\n1,1\n1,2\n");
    shell.check(
        r#"
        $ prodelta upsert t new.csv --key id
        Committed version 1: 1 row updated, 1 row inserted.
        $ prodelta upsert t sold.csv --on "t.id = s.item" --set "n = t.n - s.sold" --no-insert
        Committed version 2: 1 row updated.
        $ prodelta scan t | sort-rows
        id,shop,n
        1,a,7
        2,a,21
        3,b,30
        4,,40
        $ prodelta upsert t last.csv --key id --delete-missing --merge-schema
        Committed version 3: 2 rows updated, 2 rows deleted.
        $ prodelta scan t | sort-rows
        id,shop,n,colour
        1,a,7,red
        2,a,21,
        "#,
    );
    shell.fails(
        "upsert t new.csv --key 'id, shop'",
        "lacks a part of the key: there is no column `shop`",
    );
    shell.fails("upsert t twice.csv --key id", "id = 1");
}

#[test]
fn an_upsert_warns_if_it_inserts_rows_without_a_column_that_it_leaves_out() {
    let shell = Shell::new();
    shell.write("a.csv", "id,n\n1,1\n");
    shell.write("b.csv", "sid,n\n88,5\n");
    shell.ok("write t a.csv");
    let warning = &shell.json("upsert t b.csv --on 't.id = s.sid'")["warnings"][0];
    assert!(warning.as_str().unwrap().contains("no `id` from the input, and its `sid`"));
}
