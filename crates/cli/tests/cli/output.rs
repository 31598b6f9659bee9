//! Rows and messages on their way out.

use std::io::Read;

use crate::support::{Shell, text};

fn table_of(rows: &str) -> Shell {
    let shell = Shell::new();
    shell.write("in.jsonl", rows);
    shell.ok("write t in.jsonl");
    shell
}

#[test]
fn every_text_format_tells_null_from_empty() {
    let rows = r#"{"id": 1, "name": "a,\"b\"", "tags": ["x"]} {"id": 20, "name": ""} {"id": 3}"#;
    table_of(rows).check(
        r#"
        $ prodelta scan t
        id,name,tags
        1,"a,""b""","[""x""]"
        20,"",
        3,,
        $ prodelta scan t --format jsonl
        {"id":1,"name":"a,\"b\"","tags":["x"]}
        {"id":20,"name":"","tags":null}
        {"id":3,"name":null,"tags":null}
        $ prodelta scan t --format table
        id  name   tags
        ──  ─────  ─────
         1  a,"b"  ["x"]
        20         NULL
         3  NULL   NULL
        (3 rows)
        "#,
    );
}

#[test]
fn a_file_gets_the_format_of_its_name() {
    let shell = table_of(r#"{"a": 1, "b": "x"}"#);
    for (name, start) in [
        ("o.csv", &b"a,b\n1,x\n"[..]),
        ("o.TSV", b"a\tb\n1\tx\n"),
        ("o.jsonl", b"{\"a\":1,"),
        ("o.arrows", b"\xff\xff\xff\xff"),
        ("o.parquet", b"PAR1"),
    ] {
        assert_eq!(shell.ok(&format!("scan t -o {name}")), "");
        assert!(shell.read(name).starts_with(start), "{name}");
    }
    shell.fails("scan t -o o.ods", "the name `o.ods` does not tell a format");
    shell.fails("scan t -o no/o.csv", "cannot write `no/o.csv`");
}

#[test]
fn a_failed_scan_leaves_the_old_file() {
    let shell = table_of(r#"{"a": 1}"#);
    shell.write("o.csv", "old");
    let file = shell.json("files t")[0]["path"].as_str().unwrap().to_owned();
    shell.write(&format!("t/{file}"), "damaged");
    shell.fails("scan t -o o.csv", &file);
    assert_eq!(shell.read("o.csv"), b"old");
    assert_eq!(std::fs::read_dir(shell.path("")).unwrap().count(), 3);
}

#[test]
fn a_closed_pipe_is_silent() {
    let rows: String =
        (0..20_000_u64).map(|n| format!("{{\"a\": \"row {}\"}}", n.pow(4))).collect();
    let shell = table_of(&rows);
    for format in ["table", "csv", "jsonl", "arrow", "parquet"] {
        let mut child = shell.command(&format!("scan t --format {format}")).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), text(&output.stderr)),
            (Some(0), String::new()),
            "{format}"
        );
    }
    for command in
        ["info t", "history t", "files t --json", "completions zsh", "--help", "write t in.jsonl"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let output = shell.command(command).stdout(closed).output().unwrap();
        assert_eq!(
            (output.status.code(), text(&output.stderr)),
            (Some(0), String::new()),
            "{command}"
        );
    }
    assert_eq!(shell.json("info t")["version"], 1);
}

#[test]
fn control_characters_never_reach_a_report_or_a_message() {
    let shell = Shell::new();
    shell.write("in.csv", "n,a\x1b\n1,\x1b[2J\u{9b}\n");
    shell.write("bad\x1b.csv", "n\n\x1b[2J\n");
    shell.ok("write t in.csv --message \x1b[2J --property note=\x1b[2J");
    for command in [
        "scan t --format table",
        "info t",
        "info t --json",
        "history t",
        "history t --json",
        "scan t --columns nothing",
        "scan t --limit \x1b",
        "write t bad\x1b.csv",
    ] {
        let output = shell.run(command);
        let said = text(&[output.stdout, output.stderr].concat());
        assert!(said.contains("\\u001b") || command.contains("--limit"), "{command}: {said}");
        assert!(!said.contains(['\x1b', '\u{9b}']), "{command}: {said}");
    }
    // Data for another program is exact.
    assert_eq!(shell.ok("scan t"), "n,a\x1b\n1,\x1b[2J\u{9b}\n");
}
