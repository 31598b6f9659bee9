//! `upsert` of captured changes.

use serde_json::json;

use crate::support::Shell;

const CAPTURE: &str = r#"--sequence seq --delete-where "op = 'D'" --except op"#;

#[test]
fn a_missing_table_is_created_and_remembers_its_key() {
    let shell = Shell::new();
    shell.write("a.csv", "id,shop,n\n1,a,1\n2,b,2\n");
    shell.write("b.csv", "id,shop,n\n2,b,20\n3,b,30\n");
    shell.fails("upsert t a.csv", "--key");
    shell.fails("upsert t a.csv --on 't.id = s.id'", "table");
    shell.ok("upsert t a.csv --key id --partition-by shop --property owner=me");
    let info = shell.json("info t");
    assert_eq!(info["partition_columns"], json!(["shop"]));
    assert_eq!([&info["properties"]["owner"], &info["properties"]["prodelta.key"]], ["me", "id"]);
    shell.ok("upsert t b.csv");
    assert_eq!(shell.sorted_lines("scan t"), ["1,a,1", "2,b,20", "3,b,30", "id,shop,n"]);
}

#[test]
fn the_greatest_sequence_wins_also_over_a_deleted_key() {
    let shell = Shell::new();
    shell.write("1.csv", "op,id,price,seq\nU,1,2.5,10\nI,1,1.5,9\nI,2,7,3\nD,4,,5\n");
    shell.write("2.jsonl", r#"{"op": "D", "id": 2, "seq": 8}"#);
    shell.write("3.jsonl", "");
    shell.write("4.csv", "op,id,price,seq\nU,2,8,7\nU,1,0,2\nI,4,4,4\nI,3,3,1\n");
    for file in ["1.csv --key id", "2.jsonl", "3.jsonl", "4.csv"] {
        shell.ok(&format!("upsert t {file} {CAPTURE}"));
    }
    assert_eq!(shell.sorted_lines("scan t"), ["1,2.5,10", "3,3.0,1", "id,price,seq"]);
}

#[test]
fn validity_keeps_every_version_of_a_row() {
    let shell = Shell::new();
    shell.write("1.csv", "id,v,seq,op\n1,a,1,I\n1,b,3,U\n2,x,1,I\n");
    shell.write("2.csv", "id,v,seq,op\n2,,4,D\n");
    for file in ["1.csv", "2.csv"] {
        shell.ok(&format!("upsert t {file} --key id {CAPTURE} --validity since,until"));
    }
    assert_eq!(
        shell.sorted_lines("scan t --columns id,v,since,until"),
        ["1,a,1,3", "1,b,3,", "2,x,1,4", "id,v,since,until"]
    );
}

#[test]
fn options_that_contradict_each_other_are_refused() {
    let shell = Shell::new();
    for options in [
        "--validity a,b",
        "--sequence s --validity a",
        "--sequence s --validity a,b,c",
        "--sequence s --on true",
        "--sequence s --delete-missing",
        "--rejects bad.jsonl --delete-missing",
    ] {
        let status = shell.run(&format!("upsert t a.csv {options}")).status;
        assert_eq!(status.code(), Some(2), "{options}");
    }
}

#[test]
fn an_excepted_column_is_not_taken_for_a_misnamed_one() {
    let shell = Shell::new();
    shell.write("a.csv", "id,n\n1,1\n");
    shell.write("b.csv", "id,note\n2,x\n");
    shell.ok("write t a.csv");
    let report = shell.json("upsert t b.csv --on 't.id = s.id' --except note");
    assert_eq!(report["warnings"], json!([]));
    assert_eq!(shell.sorted_lines("scan t"), ["1,1", "2,", "id,n"]);
}
