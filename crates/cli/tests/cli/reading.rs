//! The commands that only read.

use crate::support::Shell;

#[test]
fn a_missing_table_fails_and_a_wrong_option_is_a_usage_error() {
    Shell::new().check(
        "
        $ prodelta scan nowhere
        ! Error: [..]nowhere[..]
        ! Hint: [..]
        [exit 1]
        $ prodelta scan t --limit many
        ! Error: invalid value 'many' for '--limit <N>': invalid digit found in string
        !
        ! For more information, try '--help'.
        [exit 2]
        ",
    );
}

fn with_history() -> Shell {
    let shell = Shell::new();
    shell.write("in.csv", "id,shop\n1,a\n2,a\n3,b\n");
    shell.ok("write t in.csv --partition-by shop --property delta.enableDeletionVectors=true");
    shell.ok("delete t --where id=1 --message 'Sold out'");
    shell
}

#[test]
fn scan_picks_a_state_columns_and_rows() {
    with_history().check(
        r#"
        $ prodelta scan t --at 0 --columns "shop, ID" --where "id < 3" | sort-rows
        shop,id
        a,1
        a,2
        $ prodelta scan t --where "shop = 'a'" --limit 1
        id,shop
        2,a
        $ prodelta scan t --at 2
        ! Error: version 2 does not exist (table t)
        ! Hint: Versions 0 to 1 can be read.
        [exit 1]
        $ prodelta scan t --columns price
        ! Error: there is no column `price` (version 1, table t)
        ! Hint: The columns are `id`, `shop`.
        [exit 1]
        "#,
    );
}

#[test]
fn reports_are_for_people_or_json() {
    let shell = with_history();
    shell.check(
        r#"
        $ prodelta info t
        Version         1
        Rows            2
        Data            [..] in 2 files
        Deleted         1 row in 1 deletion vector
        Partitioned by  shop
        Protocol        reader 3, writer 7
        Features        [..]deletionVectors[..]
        Table ID        [..]

        Columns
          id    bigint
          shop  string

        Properties
          delta.enableDeletionVectors  true
        $ prodelta history t --limit 1
        version  time                      operation  details
        ───────  ────────────────────────  ─────────  ─[..]
              1  [..]Z  DELETE     Sold out; predicate=[..]
        $ prodelta files t --where "shop = 'a'"
        [..]size  rows  deleted  path
        ─[..]
        [..] B     1        1  shop=a/[..].parquet
        "#,
    );
    let info = shell.json("info t --at 0");
    assert_eq!([&info["version"], &info["num_files"], &info["num_rows"]], [0, 2, 3]);
    assert_eq!(shell.json("history t")[1]["operation"], "WRITE");
    assert_eq!(shell.json("files t --where id=3")[0]["partition_values"]["shop"], "b");
}

#[test]
fn completions_know_the_options() {
    assert!(Shell::new().ok("completions bash").contains("--replace-where"));
}
