//! Text that is large enough to be read with the types of its first rows.

use super::columns;
use crate::support::{Shell, text};

const ROWS: usize = 200_000;
const PADDING: &str = "so that the last row lies far behind the first";

fn csv(last: &str) -> String {
    let rows = (0..ROWS).map(|id| format!("{id},{},{PADDING}\n", id % 7));
    format!("id,n,text\n{}{last}\n", String::from_iter(rows))
}

fn data_files(shell: &Shell) -> usize {
    std::fs::read_dir(shell.path("t")).unwrap().count() - 1
}

#[test]
fn the_last_row_still_decides_a_type() {
    let ends = [("-1,3,a", "bigint"), ("-1,0.5,a", "double"), ("-1,007,a", "string")];
    for (last, data_type) in ends {
        let shell = Shell::new();
        let written = shell.pipe(csv(last).as_bytes(), "write t - --input-format csv");
        assert!(written.status.success(), "{}", text(&written.stderr));
        assert_eq!(columns(&shell, "t"), format!("id bigint, n {data_type}, text string"));
        assert_eq!(shell.ok("scan t --where 'id < 0'"), format!("id,n,text\n{last}\n"));
        assert_eq!((shell.ok("scan t").lines().count(), data_files(&shell)), (ROWS + 2, 1));
    }
}

#[test]
fn the_last_row_can_add_a_json_field() {
    let rows = (0..ROWS).map(|id| format!(r#"{{"id":{id},"in":{{"text":"{PADDING}"}}}}"#) + "\n");
    let shell = Shell::new();
    shell.write("in.jsonl", String::from_iter(rows) + r#"{"id":-1,"in":{"late":true}}"#);
    shell.ok("write t in.jsonl");
    let last = shell.ok("scan t --where 'id < 0' --format jsonl");
    assert_eq!(last.trim(), r#"{"id":-1,"in":{"text":null,"late":true}}"#);
}

#[test]
fn the_last_row_can_show_another_encoding() {
    let shell = Shell::new();
    shell.write("in.csv", [csv("").trim_end().as_bytes(), b"\n-1,3,caf\xe9 cr\xe8me\n"].concat());
    shell.write("small.csv", b"id,n,text\n-1,3,caf\xe9 cr\xe8me\n");
    let [large, small] = ["in", "small"].map(|name| {
        let written = shell.run(&format!("write {name} {name}.csv")).status.success();
        (written, text(&shell.run(&format!("scan {name} --where 'id < 0'")).stdout))
    });
    assert_eq!(large, small);
}

#[test]
fn a_fault_in_the_last_row_is_named_and_commits_nothing() {
    let shell = Shell::new();
    shell.write("first.csv", "id,n,text\n-5,1,a\n");
    shell.ok("write t first.csv");
    for last in ["-1,3,a,b", "-1,three,a"] {
        shell.write("in.csv", csv(last));
        shell.fails("upsert t in.csv --key id", "200002");
    }
    assert_eq!((shell.ok("scan t").lines().count(), data_files(&shell)), (2, 1));
}

#[test]
fn one_bare_null_at_the_end_keeps_empty_quotes_text() {
    for (last, first) in [("\"8\",", r#"{"id":7,"v":""}"#), ("\"8\",\"a\"", r#"{"id":7,"v":null}"#)]
    {
        let shell = Shell::new();
        shell.write("in.csv", format!("\"id\",\"v\"\n{}{last}\n", "\"7\",\"\"\n".repeat(ROWS)));
        shell.ok("write t in.csv");
        assert_eq!(shell.ok("scan t --format jsonl --limit 1").trim(), first);
    }
}
