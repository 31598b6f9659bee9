//! What `scan` prints writes back to the same rows.

use crate::support::{Shell, text};

const FORMATS: [&str; 5] = ["csv", "tsv", "jsonl", "arrow", "parquet"];

/// The format is told from the content, as the rows come through a pipe.
fn check_round_trips(shell: &Shell, options: &str) {
    let wanted = shell.sorted_lines("scan t --format jsonl");
    assert!(!wanted.is_empty());
    for format in FORMATS {
        let printed = shell.run(&format!("scan t --format {format}")).stdout;
        let written = shell.pipe(&printed, &format!("write t - --mode overwrite {options}"));
        assert_eq!(
            (written.status.code(), text(&written.stderr)),
            (Some(0), String::new()),
            "{format}"
        );
        assert_eq!(shell.sorted_lines("scan t --format jsonl"), wanted, "{format}");
    }
}

#[test]
fn the_types_of_other_engines() {
    for table in ["all_types", "variant", "partition_types", "void_column"] {
        check_round_trips(&Shell::with_table(table), "");
    }
}

#[test]
fn text_that_looks_like_something_else() {
    let shell = Shell::new();
    let values = r#"[null, "", " a ", "NULL", "1,5", "a|b|c", "\"", "a\r\nb", "\u0000", "007", "\u00a0", "sep=;"]"#;
    let values: Vec<serde_json::Value> = serde_json::from_str(values).unwrap();
    shell.write(
        "in.jsonl",
        values.iter().rev().map(|value| format!("{{\"s\": {value}}}\n")).collect::<String>(),
    );
    shell.ok("write t in.jsonl");
    check_round_trips(&shell, "");
}

#[test]
fn a_row_of_nulls() {
    let shell = Shell::new();
    shell.write("in.jsonl", "{\"a\": 1, \"b\": \"\"}\n{}\n");
    shell.ok("write t in.jsonl");
    check_round_trips(&shell, "--keep-empty-rows");
}

#[test]
fn edited_rows_go_back_by_their_ids() {
    let shell = Shell::new();
    shell.write("in.csv", "name,n\na,1\na,1\nb,2\n");
    shell.ok("write t in.csv --property delta.enableRowTracking=true");
    for (format, from, to) in [("csv", "a,1,1,", "c,1,1,"), ("jsonl", "\"n\":2", "\"n\":5")] {
        let edited = shell.ok(&format!("scan t --row-ids --format {format}")).replace(from, to);
        let written = shell.pipe(edited.as_bytes(), "upsert t - --key _row_id");
        assert!(written.status.success(), "{}", text(&written.stderr));
    }
    shell.check(
        "
        $ prodelta scan t --row-ids | sort-rows
        name,n,_row_id,_row_commit_version
        a,1,0,[..]
        b,5,2,2
        c,1,1,[..]
        ",
    );
}
