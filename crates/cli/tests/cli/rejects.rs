//! The file of `--rejects`, and what becomes of the table. `input::rejects` has the kinds of rows.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Shell, text};

/// A table `t` of one row, whose `n` must be positive. It is at version 1.
pub(crate) fn with_rule() -> Shell {
    let shell = Shell::new();
    shell.write("first.csv", "id,n,note\n1,1,a\n");
    shell.write("mixed.csv", "id,n\n1,2\n3,-1\n4,many\n");
    shell.ok("write t first.csv");
    shell.ok("alter t add-constraint positive 'n > 0'");
    shell
}

/// The lines of `bad.jsonl`.
pub(crate) fn rejects(shell: &Shell) -> Vec<Value> {
    text(&shell.read("bad.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn files(shell: &Shell) -> usize {
    fs::read_dir(shell.path("")).unwrap().count()
}

#[test]
fn the_report_and_a_warning_count_the_rows() {
    let shell = with_rule();
    shell.write("bad.csv", "id,n\n3,-1\n4,many\n");
    shell.check(
        "
        $ prodelta upsert t mixed.csv --key id --rejects bad.jsonl
        Committed version 2: 1 row updated, 2 rows set aside.
        ! Warning: 2 rows set aside in `bad.jsonl`.
        $ prodelta write t mixed.csv --rejects bad.jsonl
        Committed version 3: 1 row written, 1 file added, 2 rows set aside.
        ! Warning: 2 rows set aside in `bad.jsonl`.
        $ prodelta write t bad.csv --rejects bad.jsonl
        Nothing to commit: 2 rows set aside. The table stays at version 3.
        ! Warning: 2 rows set aside in `bad.jsonl`.
        ",
    );
    assert_eq!(Vec::from_iter(rejects(&shell).iter().map(|row| &row["file"])), ["bad.csv"; 2]);
    let before = files(&shell);
    let report = shell.json("write t first.csv --rejects bad.jsonl");
    assert_eq!(
        [&report["metrics"]["numRejectedRows"], &report["warnings"]],
        [&json!(0), &json!([])]
    );
    assert_eq!((rejects(&shell).len(), files(&shell)), (0, before));
}

#[test]
fn a_run_that_fails_or_is_a_replay_leaves_the_earlier_file() {
    let shell = with_rule();
    shell.write("open.csv", "id,n\n5,x\n6,\"6\n");
    shell.write("twice.csv", "id,n\n5,x\n6,6\n6,7\n");
    shell.ok("write t mixed.csv --rejects bad.jsonl --txn job:1");
    let (earlier, before) = (shell.read("bad.jsonl"), files(&shell));
    assert_eq!(rejects(&shell).len(), 2);
    for (command, status) in [
        ("write t mixed.csv --txn job:1", 0),
        ("upsert t first.csv --key id --txn job:1", 0),
        ("write t open.csv", 1),
        ("upsert t twice.csv --key id", 1),
        ("write t first.csv --if-version 0", 3),
    ] {
        let output = shell.run(&format!("{command} --rejects bad.jsonl"));
        assert_eq!(output.status.code(), Some(status), "{command}");
        assert!(shell.read("bad.jsonl") == earlier && files(&shell) == before, "{command}");
    }
}

#[test]
fn the_file_is_never_an_input() {
    let shell = with_rule();
    let before = shell.read("mixed.csv");
    shell.fails("write t first.csv mixed.csv --rejects t/../mixed.csv", "is an input");
    shell.fails("write t mixed.csv --rejects -", "takes a file");
    if cfg!(target_os = "linux") {
        let mut command = shell.command("write t - --rejects mixed.csv");
        let output = command.stdin(fs::File::open(shell.path("mixed.csv")).unwrap()).output();
        assert!(text(&output.unwrap().stderr).contains("is an input"));
    }
    assert_eq!(shell.read("mixed.csv"), before);
}

#[test]
fn nothing_is_committed_unless_the_rejects_are_written() {
    let shell = with_rule();
    shell.fails("write t mixed.csv --rejects nowhere/bad.jsonl", "cannot write");
    if cfg!(target_os = "linux") {
        shell.fails("write t mixed.csv --rejects /dev/full", "cannot write `/dev/full`");
        shell.fails("upsert t mixed.csv --key id --rejects /dev/full", "cannot write `/dev/full`");
    }
    assert_eq!(shell.json("info t")["version"], 1);
}

#[test]
fn an_overwrite_needs_a_row_that_is_left() {
    let shell = with_rule();
    for (file, rows) in [
        ("values.csv", "id,n\n2,many\n"),
        ("fields.csv", "id,n\n2\n"),
        ("both.csv", "id,n\n2,many\n3,-1\n"),
        ("page.jsonl", "<html>\n"),
        ("values.jsonl", "{\"n\": \"many\"}\n"),
    ] {
        shell.write(file, rows);
        for mode in ["--mode overwrite", "--replace-where 'id > 0'"] {
            shell.fails(&format!("write t {file} {mode} --rejects bad.jsonl"), "rejected");
        }
    }
    shell.fails("write t mixed.csv values.csv --mode overwrite --rejects bad.jsonl", "values.csv");
    assert_eq!(shell.json("info t")["version"], 1);
    shell.ok("write t mixed.csv --mode overwrite --rejects bad.jsonl");
    assert_eq!(shell.ok("scan t"), "id,n,note\n1,2,\n");
}
