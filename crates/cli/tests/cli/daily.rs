//! Trying a change first, reading branches, and types that drift.

use crate::support::Shell;

fn shell() -> Shell {
    let shell = Shell::new();
    shell.write("a.csv", "id,km\n1,10\n2,20\n");
    shell.ok("write t a.csv");
    shell
}

#[test]
fn a_dry_run_counts_and_leaves_no_file() {
    let shell = shell();
    shell.write("b.csv", "id,km\n2,21\n3,30\n");
    shell.check(
        r#"
        $ prodelta delete t --where "id = 1" --dry-run
        Dry run: 1 row would be deleted. Nothing was committed.
        $ prodelta update t --set "km = 0" --where "id > 5" --dry-run
        Dry run: no row matches. Nothing was committed.
        $ prodelta upsert t b.csv --key id --dry-run
        Dry run: 1 row would be updated, 1 row would be inserted. Nothing was committed.
        $ prodelta upsert new b.csv --key id --dry-run
        Dry run: 2 rows would be inserted. Nothing was committed.
        "#,
    );
    assert_eq!(std::fs::read_dir(shell.path("t")).unwrap().count(), 2);
    assert!(!shell.path("new").exists());
    assert_eq!(shell.json("info t")["version"], 0);
}

#[test]
fn a_branch_is_read_and_keeps_its_unmerged_commits() {
    let shell = shell();
    shell.ok("branch create t work");
    shell.ok("delete t --where 'id = 1' --branch work");
    shell.check(
        "
        $ prodelta scan t --branch work
        id,km
        2,20
        $ prodelta scan t --at work~1 --where 'id = 1'
        id,km
        1,10
        $ prodelta diff t --branch work --format csv
        [..]
        deleted,[..]
        $ prodelta tag create t v --branch work
        Created tag `v` at work@1.
        $ prodelta tag delete t v
        Deleted tag `v`.
        $ prodelta branch delete t work
        ! Error: branch `work` has 1 commit that is not merged[..]
        ! Hint: Merge it first, or give its changes up with --force.
        [exit 1]
        $ prodelta merge t work
        Committed version 1[..]
        $ prodelta branch delete t work
        Deleted branch `work`.
        ",
    );
    shell.fails("scan t --at main~5", "before version 0");
}

#[test]
fn a_type_that_drifts_is_retyped_without_loss() {
    let shell = shell();
    shell.write("b.csv", "id,km\n3,0.5\n");
    shell.fails("write t b.csv", "`prodelta alter TABLE retype-column`");
    shell.ok("alter t retype-column km double");
    shell.ok("write t b.csv");
    shell.fails("alter t retype-column km int", "0.5");
    assert_eq!(shell.sorted_lines("scan t"), ["1,10.0", "2,20.0", "3,0.5", "id,km"]);
}

#[test]
fn compressed_and_json_output_is_read_back() {
    let shell = shell();
    for (file, start) in
        [("o.csv.gz", &b"\x1f\x8b"[..]), ("o.jsonl.zst", b"\x28\xb5"), ("o.json", b"[\n{")]
    {
        shell.ok(&format!("scan t -o {file}"));
        assert!(shell.read(file).starts_with(start), "{file}");
        shell.ok(&format!("write copy {file} --mode overwrite"));
        assert_eq!(shell.sorted_lines("scan copy"), shell.sorted_lines("scan t"));
    }
    assert_eq!(shell.ok("scan t --where false --format json"), "[\n]\n");
}

#[test]
fn info_lists_the_features_that_are_used() {
    let shell = shell();
    assert!(!shell.ok("info t").contains("Features"));
    shell.ok("alter t add-constraint positive 'id > 0'");
    assert_eq!(shell.json("info t")["features_in_force"], serde_json::json!(["checkConstraints"]));
}
