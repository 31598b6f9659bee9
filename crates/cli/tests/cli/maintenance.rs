//! `alter`, `restore`, `optimize`, `convert`, `checkpoint`, `vacuum` and `verify`.

use std::fs;

use serde_json::json;

use crate::support::Shell;

/// Table `t` at version 1, with two files.
fn with_two_files(options: &str) -> Shell {
    let shell = Shell::new();
    shell.write("a.csv", "id,n\n1,10\n2,20\n");
    shell.write("b.csv", "id,n\n3,30\n");
    shell.ok(&format!("write t a.csv {options}"));
    shell.ok("write t b.csv");
    shell
}

#[test]
fn columns_are_altered_once_the_table_has_the_features() {
    with_two_files("").check(
        r#"
        $ prodelta alter t rename-column n amount
        ! Error: cannot rename column `n`: column mapping is off[..]
        ! Hint: Set the property delta.columnMapping.mode=name first.[..]
        [exit 1]
        $ prodelta alter t set delta.columnMapping.mode=name delta.enableTypeWidening=true
        Committed version 2.
        $ prodelta alter t rename-column n amount
        Committed version 3.
        $ prodelta alter t widen-column amount decimal(22,2)
        Committed version 4.
        $ prodelta alter t add-column note string
        Committed version 5.
        $ prodelta alter t drop-column id
        Committed version 6.
        $ prodelta scan t | sort-rows
        amount,note
        10.00,
        20.00,
        30.00,
        $ prodelta restore t --to 0
        Committed version 7: 1 file removed.
        $ prodelta scan t | sort-rows
        id,n
        1,10
        2,20
        "#,
    );
}

#[test]
fn every_other_change_commits_and_takes_the_commit_options_on_either_side() {
    let shell = with_two_files("");
    let changes = [
        "add-constraint positive '-n < 0'",
        "drop-constraint positive",
        "set-not-null n",
        "drop-not-null n",
        "set-default n -1",
        "drop-default n",
        "comment n 'in stock'",
        "set owner=me",
        "unset owner",
        "cluster-by id,n",
        "cluster-by --none",
    ];
    for (version, change) in (2..).zip(changes) {
        assert_eq!(shell.json(&format!("alter t {change}"))["version"], version, "{change}");
    }
    assert_eq!(shell.json("alter t --txn job:1 set a=1")["committed"], true);
    assert_eq!(shell.json("alter t set a=2 --txn job:1")["committed"], false);
    assert_eq!(shell.run("alter t cluster-by").status.code(), Some(2));
}

#[test]
fn optimize_then_vacuum_leaves_only_the_new_file() {
    let shell = with_two_files("--property delta.enableDeletionVectors=true");
    shell.ok("delete t --where id=1");
    shell.check(
        r#"
        $ prodelta optimize t --zorder id,n
        Committed version 3: 2 files rewritten, 1 file added, 1 deletion vector purged.
        $ prodelta optimize t
        Nothing to commit: no file would gain by a rewrite. The table stays at version 3.
        $ prodelta vacuum t
        Deleted 0 files (0 B).
        $ prodelta vacuum t --retain-hours 0
        ! Error: a retention of 0 hours is shorter than the table's 168 hours[..]
        ! Hint: [..]--force[..]
        [exit 1]
        $ prodelta vacuum t --retain-hours 0 --force --dry-run
        deletion_vector_[..].bin
        part-[..].parquet
        part-[..].parquet
        Would delete 3 files ([..]).
        $ prodelta vacuum t --retain-hours 0 --force
        Deleted 3 files ([..]).
        $ prodelta restore t --to 1
        ! Error: a file that the restored version needs is gone[..]
        ! Hint: [..]
        [exit 1]
        $ prodelta verify t --deep
        Checked 8 log files, 0 deletion vectors and 1 data file with 2 rows. Version 3 is sound.
        "#,
    );
    assert_eq!(shell.run("vacuum t --retain-hours=-1").status.code(), Some(2));
}

#[test]
fn a_log_is_compacted_and_checkpointed_once() {
    with_two_files("").check(
        "
        $ prodelta checkpoint t --compact
        Compacted commits 0 to 1.
        $ prodelta checkpoint t
        Wrote a checkpoint of version 1.
        $ prodelta checkpoint t
        Version 1 has a checkpoint already.
        $ prodelta checkpoint t --compact
        There are no commits to compact.
        ",
    );
}

#[test]
fn a_directory_is_converted_in_place() {
    let shell = with_two_files("--partition-by n");
    fs::remove_dir_all(shell.path("t/_delta_log")).unwrap();
    shell.check(
        "
        $ prodelta convert t --partition-type n=decimal(4,1)
        Committed version 0: 3 files converted.
        $ prodelta scan t --where id=3
        id,n
        3,30.0
        ",
    );
}

#[test]
fn only_a_deep_verification_names_the_missing_data_files() {
    let shell = with_two_files("--partition-by n");
    for folder in ["t/n=10", "t/n=30"] {
        fs::remove_dir_all(shell.path(folder)).unwrap();
    }
    assert_eq!(shell.json("verify t")["problems"], json!([]));
    shell.check(
        "
        $ prodelta verify t --deep
        n=10/part-[..]: a data file is missing
          Restore it[..]
        n=30/part-[..]: a data file is missing
          Restore it[..]
        Checked 4 log files, 0 deletion vectors and 3 data files with 1 row.
        ! Error: found 2 problems
        [exit 1]
        ",
    );
}
