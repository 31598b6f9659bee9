//! Which rows `--rejects` takes, and what it says of them.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Int64Array, LargeListArray, RecordBatch, TimestampNanosecondArray,
};
use arrow::datatypes::{Int8Type, Int32Type};
use serde_json::{Value, json};

use super::binary::{arrow_stream, parquet};
use super::columns;
use crate::rejects::{rejects, with_rule};
use crate::support::Shell;

fn lines(rejects: &[Value]) -> Vec<u64> {
    rejects.iter().map(|row| row["line"].as_u64().unwrap()).collect()
}

#[test]
fn each_kind_of_bad_csv_row_is_kept_with_its_line() {
    let shell = with_rule();
    let rows = "3,-3,\"two\r\nlines\"\r\n\r\n4,many,\r\n5,5\r\n6,6,\"say \"hi\" now\"\r\n7,7,ok\r\n\
                8,-8,\r\n9,9,a,b";
    shell.write("in.csv", format!("id,n,note\r\n{rows}"));
    shell.ok("write t in.csv --rejects bad.jsonl");
    assert_eq!(shell.sorted_lines("scan t"), ["1,1,a", "7,7,ok", "id,n,note"]);
    let bad = rejects(&shell);
    assert_eq!(lines(&bad), [2, 5, 6, 7, 9, 10]);
    assert_eq!(bad[0]["row"], json!({"id": 3, "n": -3, "note": "two\r\nlines"}));
    assert!(bad[0]["reason"].as_str().unwrap().contains("positive"));
    let (reason, row) =
        ("column `n`: `many` is not a valid bigint", json!({"id": "4", "n": "many", "note": null}));
    assert_eq!(bad[1], json!({"file": "in.csv", "line": 5, "reason": reason, "row": row}));
    assert_eq!(bad[2]["reason"], "the row has 2 fields, but the header has 3");
    let texts = [2, 3, 5].map(|index| &bad[index]["text"]);
    assert_eq!(texts, ["5,5", "6,6,\"say \"hi\" now\"", "9,9,a,b"]);
}

#[test]
fn each_kind_of_bad_json_line_is_kept_whole() {
    let shell = with_rule();
    let deep = format!(r#"{{"id": 9, "x": {}{}}}"#, "[".repeat(200), "]".repeat(200));
    let unsplit = [
        r#"{"id": 2, "n":"#,
        "not json",
        "[1, 2]",
        "null",
        r#"{"id": 3, "n": 3}, "note": "x"}"#,
        r#"{"id": 4, "n": 4, "x": "\ud800"}"#,
        &deep,
    ];
    let rest = r#"{"id": 5, "n": 5}
        {"id": 6, "extra": true, "n": "many"}
        {"id": 7, "n": 7, "x": 1, "X": 2}
        {"id": 8, "n": -8}
        {"id": 10, "n": 1"#;
    let rest = rest.replace("  ", "");
    shell.write("in.jsonl", format!("{}\n{rest}", unsplit.join("\n")));
    shell.ok("write t in.jsonl --rejects bad.jsonl");
    assert_eq!(shell.sorted_lines("scan t"), ["1,1,a", "5,5,", "id,n,note"]);
    let bad = rejects(&shell);
    assert_eq!(lines(&bad), [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12]);
    assert_eq!(Vec::from_iter(bad[..7].iter().map(|row| row["text"].as_str().unwrap())), unsplit);
    assert_eq!(bad[7]["reason"], r#"column `n`: `"many"` is not a valid bigint"#);
    assert_eq!(bad[7]["row"], json!({"id": 6, "extra": true, "n": "many"}));

    let array = "[\n {\"id\": 20,\n  \"n\": 1.5},\n 7,\n {\"id\": 21, \"n\": 1}\n]";
    shell.write("in.json", array);
    assert_eq!(shell.json("write t in.json --rejects bad.jsonl")["metrics"]["numOutputRows"], 1);
    assert_eq!(lines(&rejects(&shell)), [2, 4]);
}

#[test]
fn what_cannot_be_split_into_rows_fails_the_whole() {
    let shell = with_rule();
    for (file, bytes, message) in [
        ("a.csv", &b"id,n,note\n2,2,\"open\n3,3,x\n"[..], "line 2: field 3 opens a quote"),
        ("b.csv", b"id,n,note\n2,2,\"open\n3,3,\"x\"\n", "line 2: field 3 goes on after"),
        ("c.csv", b"id,n,note\n2,2,\xc3\xa9\xc3\xa9\n3,3,\xff\n", "line 3: the text is not valid"),
        ("d.json", b"{\n \"id\": x,\n \"parts\": [\n  {\"id\": 9, \"n\": 9}\n ]\n}", "one line"),
        ("e.json", b"{\"id\": 2,\n\"n\": 2}\n{\"id\": x,\n\"y\":\n{\"id\": 9}\n}", "one line"),
        ("f.json", b"[{\"id\": 2, \"n\": 2},\n{\"id\": x}]", "line 2: the row is not valid JSON"),
    ] {
        shell.write(file, bytes);
        shell.fails(&format!("write t {file} --rejects bad.jsonl"), message);
    }
    assert_eq!(shell.json("info t")["num_rows"], 1);
}

#[test]
fn a_bad_row_decides_no_type_spelling_or_null() {
    let load = |text: &str, options: &str| {
        let shell = Shell::new();
        shell.write("in.csv", text);
        shell.ok(&format!("write t in.csv --type n=int --rejects bad.jsonl {options}"));
        (columns(&shell, "t"), shell.ok("scan t"), lines(&rejects(&shell)))
    };
    let (types, rows, bad) = load("n,x,day\n1,1.234,03.04.2026\nmany,\"1,5\",03/25/2026\n", "");
    assert_eq!((&*types, bad), ("n int, x double, day date", vec![3]));
    assert_eq!(rows, "n,x,day\n1,1.234,2026-04-03\n");

    // Line 4 is a number with a decimal comma, and so is bad only once the mark is settled.
    let (types, _, bad) = load("n,p,x\n1,1.5,1\n2,2.5,2\n3,\"3,5\",word\n", "--type p=double");
    assert_eq!((&*types, bad), ("n int, p double, x bigint", vec![4]));

    let (_, rows, bad) = load("n;p\n1;1,5\n2;x\n3;1.234\n", "--type p=double");
    assert_eq!((&*rows, bad), ("n,p\n1,1.5\n3,1234.0\n", vec![3]));

    let (_, rows, bad) = load("\"n\",\"s\"\n\"1\",\"\"\n\"2\",\"a\"\ntotal\n", "");
    assert_eq!((&*rows, bad), ("n,s\n1,\n2,a\n", vec![4]));
}

#[test]
fn places_stay_right_across_batches_and_files() {
    let shell = with_rule();
    let (mut text, mut wanted) = ("id,n\n".to_owned(), Vec::new());
    for line in 2..30_000_u64 {
        let n = match line {
            9_000..18_000 => "1,1",
            _ if line % 1013 == 0 => "x",
            _ if line % 1019 == 0 => "-1",
            _ => "1",
        };
        text += &format!("{line},{n}\n");
        wanted.extend((n != "1").then_some(line));
    }
    let n = Int64Array::from_iter_values((1..=300).map(|row| if row == 250 { -1 } else { 1 }));
    let n: ArrayRef = Arc::new(n);
    shell.write("a.csv", text);
    shell.write("b", parquet(&RecordBatch::try_from_iter([("id", n.clone()), ("n", n)]).unwrap()));
    let report = shell.json("write t a.csv b a.csv --rejects bad.jsonl --threads 4");
    let bad = rejects(&shell);
    let (first, rest) = bad.split_at(wanted.len());
    assert!(lines(first) == wanted && lines(&rest[1..]) == wanted);
    assert_eq!([&rest[0]["file"], &rest[0]["row_number"]], [&json!("b"), &json!(250)]);
    assert_eq!(report["metrics"]["numRejectedRows"], bad.len());
    assert_eq!(report["metrics"]["numOutputRows"], 2 * 29_998 + 300 - bad.len());
}

#[test]
fn a_refused_arrow_row_keeps_its_exact_values() {
    let at = TimestampNanosecondArray::from(vec![1_000, 1_001]).with_timezone("UTC");
    let list = LargeListArray::from_iter_primitive::<Int32Type, _, _>([None, Some([Some(7)])]);
    let word: DictionaryArray<Int8Type> = ["a", "b"].into_iter().collect();
    let columns: [(_, ArrayRef); 3] =
        [("at", Arc::new(at)), ("list", Arc::new(list)), ("word", Arc::new(word))];
    let shell = Shell::new();
    shell.write("in", arrow_stream(&RecordBatch::try_from_iter(columns).unwrap()));
    shell.ok("write t in --rejects bad.jsonl");
    let row = json!({"at": "1970-01-01T00:00:00.000001001Z", "list": [7], "word": "b"});
    assert_eq!(Vec::from_iter(rejects(&shell).iter().map(|bad| &bad["row"])), [&row]);
}

#[test]
fn a_repaired_row_loads_to_the_same_values() {
    let shell = Shell::new();
    let row = r#"0.10000000000000000001,"{""a"": [1]}","""x""", y "#;
    shell.write("in.csv", format!("n,d,o,v,s\n1,{row}\nmany,{row}\n"));
    shell.ok("write t in.csv --rejects bad.jsonl --type n=int --type d=decimal(30,20) \
              --type o=struct<a:array<int>> --type v=variant");
    shell.write("again.jsonl", rejects(&shell)[0]["row"].to_string().replace("many", "1"));
    shell.ok("write t again.jsonl");
    let rows = shell.sorted_lines("scan t --format jsonl");
    let wanted = r#"{"n":1,"d":0.10000000000000000001,"o":{"a":[1]},"v":"x","s":" y "}"#;
    assert_eq!(rows, [wanted; 2]);
}
