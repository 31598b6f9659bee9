//! The encoding and layout of CSV.

use super::load;
use crate::support::Shell;

const CLEAN: &str = "id,town,price,day\n1,Genève,1250.75,2025-11-28\n2,Bergen,,2025-02-03\n";

fn utf_16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn untidy_files_give_the_clean_files_table() {
    let semicolons = CLEAN.replace(',', ";");
    let forms: [(&str, Vec<u8>); _] = [
        ("mark and CRLF", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into()),
        ("CR", CLEAN.trim_end().replace('\n', "\r").into()),
        ("UTF-16", utf_16(&format!("\u{feff}{}", CLEAN.replace(',', "\t")), u16::to_le_bytes)),
        ("UTF-16 without a mark", utf_16(CLEAN, u16::to_be_bytes)),
        ("Windows-1252", CLEAN.chars().map(|c| c as u8).collect()),
        ("decimal comma", semicolons.replace("1250.75", "1.250,75").into()),
        ("thousands", CLEAN.replace("1250.75", "\"1,250.75\"").into()),
        ("bars and spaces", CLEAN.replace(',', " | ").into()),
        ("declared delimiter", format!("sep=;\n{semicolons}").into()),
        ("title", format!("Prices, by town\n\n{semicolons}\n;;;\n").into()),
        ("padded title", format!("Prices,,,\n{CLEAN}").into()),
        ("details", format!("By,me,today\nFrom,shop\n\n{CLEAN}").into()),
        ("trailing delimiter", CLEAN.replace('\n', ",\n").into()),
        (
            "day first",
            CLEAN.replace("2025-11-28", "28/11/2025").replace("2025-02-03", "3/2/2025").into(),
        ),
        (
            "month first",
            CLEAN.replace("2025-11-28", "11/28/2025").replace("2025-02-03", "2/3/2025").into(),
        ),
        ("month name", CLEAN.replace("2025-11-28", "28 Nov 2025").into()),
    ];
    for (name, bytes) in forms {
        let (columns, rows) = load("in.csv", bytes, "");
        assert_eq!(columns, "id bigint, town string, price double, day date", "{name}");
        assert_eq!(rows, CLEAN.split_once('\n').unwrap().1, "{name}");
    }
}

#[test]
fn a_tie_between_delimiters_goes_to_the_one_that_leaves_clean_fields() {
    // The input, its row as `scan` prints it, and the delimiter that a warning names.
    let cases = [
        ("name;price, EUR\nAnn;1,5\n", "Ann,1.5", Some(";")),
        ("length,m;width,m\n1,5;2,5\n", "1.5,2.5", Some(";")),
        ("name|price,EUR\nAnn|1,5\n", "Ann,1.5", Some("|")),
        ("id;last, first\n1;Lee, Ann\n", "1,\"Lee, Ann\"", Some(";")),
        ("id\tlast, first\n1\tLee, Ann\n", "1,\"Lee, Ann\"", Some("\\t")),
        ("id,\"a|b\"\n1,\"x|y\"\n", "1,\"x|y\"", None),
        ("id,\"a|b|c\"\n1,\"x|y|z\"\n", "1,\"x|y|z\"", None),
        ("id;\"a|b\"\n1;\"x|y\"\n", "1,\"x|y\"", Some(";")),
        ("id|\"a,b,c\"\n1|\"x,y,z\"\n", "1,\"x,y,z\"", Some("|")),
        // Nothing tells these apart, and giving more fields counts for nothing.
        ("id,a|b|c\n1,x|y|z\n", "1,\"x|y|z\"", Some(",")),
        ("id, name, a|b\n1, Ann, x|y\n", "1,Ann,\"x|y\"", Some(",")),
        ("id;a|b\n1;x|y\n", "1,\"x|y\"", Some(";")),
        ("id\ta|b\n1\tx|y\n", "1,\"x|y\"", Some("\\t")),
    ];
    for (text, row, guessed) in cases {
        let shell = Shell::new();
        shell.write("in.csv", text);
        let written = shell.run("write t in.csv --property delta.columnMapping.mode=name");
        let said = String::from_utf8(written.stderr).unwrap();
        let named = said.split_once("is split at `").and_then(|(_, rest)| rest.split('`').next());
        assert_eq!(named, guessed, "{text:?}: {said}");
        assert_eq!(shell.ok("scan t").lines().nth(1), Some(row), "{text:?}");
    }
    assert_eq!(load("in.csv", "1,5;2,5\n3,5;4,5\n", "--no-header").1, "1.5,2.5\n3.5,4.5\n");
}

#[test]
fn older_encodings_are_read_with_any_line_ends() {
    let cases: [(&[u8], &str); _] = [
        (b"Gen\xe8ve \x80", "Genève €"),
        (b"\x8eR\x93c\x82\xb3\x82\xf1\x82\xcd\x93\x8c\x8b\x9e", "山田さんは東京"),
        (b"\xd5\xc5\xc8\xfd\xd4\xda\xb1\xb1\xbe\xa9\xca\xd0\xb9\xa4\xd7\xf7", "张三在北京市工作"),
        (
            b"\xe9\xd7\xc1\xce \xd6\xc9\xd7\xc5\xd4 \xd7 \xed\xcf\xd3\xcb\xd7\xc5",
            "Иван живет в Москве",
        ),
    ];
    for (bytes, text) in cases {
        for end in [&b"\n"[..], b"\r"] {
            let file = [b"id,note", end, b"1,", bytes, end].concat();
            assert_eq!(load("in.csv", file, "").1, format!("1,{text}\n"), "{end:?}");
        }
    }
}

#[test]
fn what_was_guessed_is_said() {
    let shell = Shell::new();
    shell.write("in.csv", b"Report\n\ntown;price;day\nZ\xfcrich;1,5;03.04.2026\n;;\n");
    shell.check(
        "
        $ prodelta write t in.csv
        Committed version 0: 1 row written, 1 file added.
        ! Warning: `in.csv` is not UTF-8, and is read as windows-1252. If that is wrong, give --encoding.
        ! Warning: `in.csv` is read from line 3, its header. If that is wrong, give --skip-lines.
        ! Warning: skipped 1 empty row of `in.csv`. To read them as nulls, give --keep-empty-rows.
        ! Numbers are read with a decimal comma.
        ! Dates are read with the day first.
        $ prodelta write t in.csv --encoding koi8-r --skip-lines 2 --keep-empty-rows --quiet
        Committed version 1: 2 rows written, 1 file added.
        $ prodelta scan t | sort-rows
        town,price,day
        ,,
        Zürich,1.5,2026-04-03
        ZЭrich,1.5,2026-04-03
        ",
    );
}

#[test]
fn a_header_is_matched_loosely_to_the_table() {
    let shell = Shell::new();
    shell.write("first.csv", "order_id,note\n1,a\n");
    shell.write("next.csv", "Note\nExported,today\nNOTE , Order ID\n007,2\n");
    shell.write("bare.csv", "3,c\n");
    shell.check(
        "
        $ prodelta write t first.csv
        Committed version 0: [..]
        $ prodelta write t next.csv
        Committed version 1: [..]
        ! Warning: `next.csv` is read from line 3, [..]
        $ prodelta write t bare.csv
        ! Error: line 1: `3` looks like a value, not like the name of a column (file bare.csv)
        ! Hint: If this is the header, give --skip-lines 0. If there is none, give --no-header.
        [exit 1]
        $ prodelta write t bare.csv --no-header
        Committed version 2: [..]
        $ prodelta scan t | sort-rows
        order_id,note
        1,a
        2,007
        3,c
        ",
    );
}

#[test]
fn a_header_without_a_line_end_is_no_row() {
    assert_eq!(load("in.csv", "id,name", ""), ("id string, name string".into(), String::new()));
}

#[test]
fn no_row_is_taken_for_a_header_or_a_title() {
    assert_eq!(
        load("in.csv", ",a\n0,x\n", ""),
        ("column_1 bigint, a string".into(), "0,x\n".into())
    );
    assert_eq!(load("in.csv", "name\nAnn Lee\n\nBo\n", "").1, "Ann Lee\n\nBo\n");
    assert_eq!(load("in.csv", "a,b,c\nx,,\n\np,q,r\n", "").1, "x,,\np,q,r\n");
    assert_eq!(
        load("in.tsv", "a,b\tc\nx,y\tz\n", "--property delta.columnMapping.mode=name").1,
        "\"x,y\",z\n"
    );
    assert_eq!(load("in.csv", "town,2025\nx,1\n", "--skip-lines 0").0, "town string, 2025 bigint");
}

#[test]
fn empty_quotes_are_null_only_if_everything_is_quoted() {
    let rows = "\"x\",\"\"\n";
    assert_eq!(load("in.csv", format!("a,b\n{rows}"), "").1, "x,\"\"\n");
    assert_eq!(load("in.csv", format!("\"a\",\"b\"\n{rows}"), "").1, "x,\n");
    assert_eq!(load("in.csv", format!("\"a\",\"b\"\n{rows}"), "--null x").1, ",\"\"\n");
}

#[test]
fn a_broken_file_names_its_line_and_creates_nothing() {
    let cases: [(&[u8], &str); _] = [
        (b"", "the input is empty"),
        (b"a,b\n1,\"two\nlines\"\n3\n", "line 4: the row has 1 field, but the header has 2"),
        (b"a,b\r\n1,2\r\n1,2,3\r\n", "line 3: the row has 3 fields, but the header has 2"),
        (b"a,b\n1,\"open\n2,x\n", "line 2: field 2 opens a quote that never closes"),
        (b"a,b\n1,\"5\" disk\"\n", "line 2: field 2 goes on after its closing quote"),
        (b"a,A\n1,2\n", "line 1: two columns are named `A`"),
        (b"a,b\n\xc3\xa9,\xc3\xa9\n1,\xff\n", "line 3: the text is not valid UTF-8"),
        (b"a,b\n1,\xff\n\xc3\xa9,\xc3\xa9\n", "line 2: the text is not valid UTF-8"),
        (b"a,b\r\xc3\xa9,\xc3\xa9\r1,\xff\r", "line 3: the text is not valid UTF-8"),
        (b"\xfd7zXZ\0", "the input is compressed with xz"),
    ];
    for (bytes, message) in cases {
        let shell = Shell::new();
        shell.write("in.csv", bytes);
        shell.fails("write t in.csv", &format!("{message} (file in.csv)"));
        assert!(!shell.path("t").exists(), "{message}");
    }
}

#[test]
fn rows_and_line_numbers_survive_the_ends_of_blocks() {
    let rows: String =
        (0..20_000).map(|id| format!("{id},\"é \"\"{id}\"\"\r\nof many\"\r\n")).collect();
    let shell = Shell::new();
    shell.write("in.csv", format!("id,note\r\n{rows}"));
    shell.ok("write t in.csv");
    assert!(
        shell.ok("scan t --threads 1") == format!("id,note\n{rows}").replace("many\"\r", "many\"")
    );
    shell.write("in.csv", format!("id,note\r\n{rows}x,y\r\n"));
    shell
        .fails("write t in.csv", "line 40002, column `id`: `x` is not a valid bigint (file in.csv");
    assert_eq!(shell.json("info t")["version"], 0);
}

#[test]
fn text_keeps_its_blanks_unless_the_header_pads_every_delimiter() {
    let rows = " 1 , x ,\t2026-03-14 \n2,  , - \n";
    let (kept, trimmed) = ("1,\" x \",2026-03-14\n2,\"  \",\n", "1,x,2026-03-14\n2,,\n");
    for (header, wanted) in [
        ("id,note,day", kept),
        ("id,note ,day ", kept),
        ("id,\" note\",\" day\"", kept),
        ("id, note, day", trimmed),
        ("id ,note ,day", trimmed),
        ("\"id\", \"note\", \"day\",", trimmed),
    ] {
        let (columns, found) = load("a.csv", format!("{header}\n{rows}"), "--null -");
        assert_eq!((&*columns, &*found), ("id bigint, note string, day date", wanted), "{header}");
    }
    assert_eq!(load("a.csv", rows, "--no-header --null -").1, kept);
    assert_eq!(load("a.csv", "note \n x\n \n\ny\n", "").1, "\" x\"\n\" \"\n\ny\n");
    assert_eq!(load("a.csv", "a,b\n , \n  \nx,y\n", "").1, "\" \",\" \"\nx,y\n");
    let typed = "--type a=binary --type b=array<int> --type c=boolean";
    assert_eq!(
        load("a.csv", "a,b,c\n ff , [1] , yes\n00, NA , \n", typed).1,
        "ff,[1],true\n00,,\n"
    );
}
