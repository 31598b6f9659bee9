//! `compare`, `revert`, `cherry-pick` and `blame`.

use crate::support::{Shell, text};

#[test]
fn the_manuals_examples_run() {
    Shell::new().check_page(include_str!("../../../../docs/history.md"));
    Shell::new().check_page(include_str!("../../../../docs/compare.md"));
}

#[test]
fn a_file_is_read_in_the_tables_types_unless_a_number_does_not_fit() {
    let shell = Shell::new();
    shell
        .write("t.jsonl", "{\"id\":1,\"zip\":\"007\",\"n\":2}\n{\"id\":2,\"zip\":\"1\",\"n\":3}\n");
    shell.ok("write t t.jsonl --property prodelta.key=id");
    shell.write("a.csv", "n,zip,id\n2,007,1\n3.25,1,2\n");
    for arguments in ["t a.csv", "a.csv t@0"] {
        let summary = &shell.json(&format!("compare {arguments} --stat"))["summary"];
        assert_eq!((&summary["modified"], &summary["unchanged"]), (&1.into(), &1.into()));
    }
    assert_eq!(shell.json("compare t a.csv --tolerance n=0.25")["summary"]["modified"], 0);
    assert_eq!(shell.run("compare t a.csv --ignore n --exit-code").status.code(), Some(0));
    assert_eq!(shell.run("compare t.jsonl a.csv --key id --exit-code").status.code(), Some(4));
    let piped = shell.pipe(b"id,zip,n\n1,007,2\n2,1,3\n", "compare t - --exit-code");
    assert!(piped.status.success(), "{}", text(&piped.stderr));

    shell.write("b.csv", "id,zip,n\n1,007,many\n");
    shell.fails("compare t b.csv", "many");
    shell.ok("compare t b.csv --ignore n");
    shell.fails("diff t b.csv", "prodelta compare");
    shell.write("whole.jsonl", r#"{"id":1,"l":[{"p":1}]}"#);
    shell.write("half.jsonl", r#"{"id":1,"l":[{"p":1.5}]}"#);
    shell.ok("write nested whole.jsonl");
    assert_eq!(shell.json("compare nested half.jsonl --key id")["columns"]["l"], 1);
    shell.fails("compare t a.csv -o a.csv", "would be overwritten");
    shell.ok("compare t a.csv --tolerance 0.25 --exit-code");
    shell.write("c.csv", "id,zip,n\n1,7,2\n2,1,3\n");
    for files in ["a.csv c.csv", "c.csv a.csv"] {
        assert_eq!(
            shell.json(&format!("compare {files} --key id"))["columns"]["zip"],
            1,
            "{files}"
        );
    }
    shell.fails("compare t a.csv --tolerance zip=1", "has no numbers");
}

#[test]
fn a_comparison_leaves_no_temporary_folder() {
    let shell = Shell::new();
    shell.write("a.csv", "id\n1\n");
    std::fs::create_dir(shell.path("tmp")).unwrap();
    for arguments in
        ["compare a.csv a.csv", "compare a.csv a.csv --key nope", "compare a.csv a.csv -o d.csv"]
    {
        shell.command(arguments).env("TMPDIR", shell.path("tmp")).output().unwrap();
        assert_eq!(std::fs::read_dir(shell.path("tmp")).unwrap().count(), 0, "{arguments}");
    }
}

#[test]
fn a_conflict_of_a_revert_is_settled_in_a_file_and_lost_history_is_named() {
    let shell = Shell::new();
    shell.write("a.csv", "id,n\n1,0\n");
    shell.write("mine.csv", "id,n\n1,7\n");
    shell.ok("write t a.csv --property prodelta.key=id");
    shell.ok("update t --set n=1");
    shell.ok("update t --set n=2");
    let stopped = shell.run("revert t 1");
    assert!(text(&stopped.stderr).contains("nothing was reverted: 1 row in conflict"));
    assert_eq!(stopped.status.code(), Some(3));
    shell.ok("revert t 1 --resolutions mine.csv");
    shell.ok("vacuum t --retain-hours 0 --force");
    shell.check(
        "
        $ prodelta blame t
        id,n,_commit_version,_commit_timestamp,_commit_operation,_commit_user,_commit_message,_unchanged_since
        1,7,,,,,,3
        ! Warning: the last change of 1 row lies in history that was vacuumed[..]
        ",
    );
}
