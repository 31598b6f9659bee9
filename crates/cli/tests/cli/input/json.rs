//! JSON Lines.

use super::{columns, load};
use crate::support::Shell;

#[test]
fn types_come_from_all_rows_at_any_depth() {
    let rows = r#"{"id": 1, "zip": "123", "o": {"a": []}, "e": {}}
        {"ID": 2, "zip": "456", "o": {"a": [1, 2.5], "day": "2026-03-14"}, "x": "NaN"}
        {"id": 3, "x": 1, "none": null}"#;
    let (columns, rows) = load("in.jsonl", rows, "");
    assert_eq!(
        columns,
        "id bigint, zip string, o struct<a:array<double>,day:date>, e map<string,string>, x double, none string"
    );
    assert_eq!(
        rows.lines().nth(1),
        Some(r#"2,456,"{""a"":[1.0,2.5],""day"":""2026-03-14""}",,NaN,"#)
    );
}

#[test]
fn an_array_of_rows_may_span_lines_and_blocks() {
    let rows: Vec<_> = (1..=30_000).map(|n| format!("  {{\n    \"n\": -{n}.5e0\n  }}")).collect();
    let (_, loaded) = load("in.json", format!("\u{feff}[\n{}\n]\n", rows.join(",\n")), "");
    let sum: f64 = loaded.lines().map(|line| line.parse::<f64>().unwrap()).sum();
    assert_eq!(sum, -(30_000.0 * 30_001.0 / 2.0 + 15_000.0));
}

#[test]
fn a_new_nested_field_can_be_merged() {
    let shell = Shell::new();
    shell.write("a.jsonl", r#"{"o": {"a": "x"}}"#);
    shell.write("b.jsonl", r#"{"o": {"a": 1.50, "b": true}}"#);
    shell.ok("write t a.jsonl");
    shell.fails("write t b.jsonl", "--merge-schema");
    shell.ok("write t b.jsonl --merge-schema");
    assert_eq!(columns(&shell, "t"), "o struct<a:string,b:boolean>");
    let rows = [r#"{"o":{"a":"1.50","b":true}}"#, r#"{"o":{"a":"x","b":null}}"#];
    assert_eq!(shell.sorted_lines("scan t --format jsonl"), rows);
}

#[test]
fn a_variant_keeps_its_digits() {
    let row = r#"{"v":[0.1234567890123456789012,99999999999999999999,"x",null]}"#;
    let shell = Shell::new();
    shell.write("in.jsonl", row);
    shell.ok("write t in.jsonl --type v=variant");
    assert_eq!(shell.ok("scan t --format jsonl").trim_end(), row);
}

#[test]
fn a_broken_row_names_its_line() {
    let deep = format!("{{\"b\": {}{}}}", "[".repeat(5000), "]".repeat(5000));
    for (second, options, message) in [
        (r#"{"a": NaN}"#, "", "line 2: the row is not valid JSON: expected value at `NaN}`"),
        (r#"{"a": 1"#, "", "line 2: the row is not valid JSON: EOF while parsing an object"),
        ("7", "", "line 2: `7` is not a JSON object"),
        (r#"[{"a": 1}"#, "", "line 2: the array of rows is not closed"),
        (r#"{"a": 1, "A": 2}"#, "", "line 2: the key `A` appears twice"),
        (r#"{"a": [1]}"#, "", "line 2, column `a`: `[1]` is not of the same kind"),
        (
            r#"{"b": {"c": "x"}}"#,
            "--type b=struct<c:int>",
            "line 2, column `b.c`: `\"x\"` is not a valid int",
        ),
        (
            r#"{"b": {"k": 1, "k": 2}}"#,
            "--type b=map<string,int>",
            "column `b`: the key `k` appears twice",
        ),
        (r#"{"b": "\ud800"}"#, "", "line 2, column `b`"),
        (&deep, "", "line 2: the value nests more than"),
        (&deep, "--type b=variant", "line 2, column `b`: the value nests more than"),
    ] {
        let shell = Shell::new();
        shell.write("in.jsonl", format!("{{\"a\": 1}}\n{second}"));
        shell.fails(&format!("write t in.jsonl {options}"), message);
    }
}
