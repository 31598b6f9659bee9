//! Folders and patterns as input.

use std::fs;

use crate::support::Shell;

fn drop_folder() -> Shell {
    let shell = Shell::new();
    fs::create_dir_all(shell.path("drop/late")).unwrap();
    for (file, text) in [
        ("1.csv", "id\n1\n"),
        ("late/2.jsonl", r#"{"id":2}"#),
        ("_SUCCESS", ""),
        (".1.csv.crc", "x"),
    ] {
        shell.write(&format!("drop/{file}"), text);
    }
    shell
}

#[test]
fn each_row_can_name_its_file() {
    let shell = drop_folder();
    shell.ok("write t drop --source-column origin");
    shell.ok("write t drop/*.csv --source-column origin");
    assert_eq!(
        shell.sorted_lines("scan t"),
        ["1,drop/1.csv", "1,drop/1.csv", "2,drop/late/2.jsonl", "id,origin"]
    );
    shell.fails("write t drop --source-column ID", "has a column `ID` already");
}

#[test]
fn a_folder_that_is_not_plainly_rows_is_refused() {
    let shell = drop_folder();
    shell.ok("write t drop");
    shell.fails("write u t", "is a Delta table");
    shell.fails("write t drop/*.parquet --mode overwrite", "no input file");
    shell.fails("write t drop --rejects drop/late/2.jsonl", "would be overwritten");
    shell.write("drop/README.md", "# Notes");
    shell.fails("write t drop", "README.md` has a name that tells no format");
    fs::create_dir_all(shell.path("hive/day=1")).unwrap();
    shell.fails("write t hive", "is a partition");
    shell.fails("write t hive/*", "is a partition");
    assert_eq!(shell.json("info t")["version"], 0);
}

#[test]
fn a_pattern_reaches_every_depth_but_no_hidden_folder() {
    let shell = drop_folder();
    fs::create_dir_all(shell.path("drop/_temporary")).unwrap();
    shell.write("drop/_temporary/3.csv", "id\n3\n");
    shell.ok("write all drop/**");
    assert_eq!(shell.sorted_lines("scan all"), ["1", "2", "id"]);
    shell.ok("write some drop/**/*.csv");
    assert_eq!(shell.sorted_lines("scan some"), ["1", "id"]);
}
