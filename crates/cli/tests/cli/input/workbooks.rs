//! Excel workbooks, in and out.

use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook};

use crate::support::Shell;

#[test]
fn every_value_comes_back_from_a_workbook() {
    let shell = Shell::new();
    let rows = r#"{"s":"=1+1","n":9007199254740993,"x":0.30000000000000004,"d":"2026-03-01","t":"2026-03-01T10:00:00.000001Z","l":[1],"b":true}
{"s":"007","n":-5,"x":1e300,"d":"1850-01-01","t":"2026-03-01T00:00:00Z","l":null,"b":false}
{"s":"","n":null,"x":"NaN","d":null,"t":"2026-03-01T10:00:00.123Z","l":[],"b":null}
{"s":" _x000D_ \r\n\u0001","n":0,"x":2.5,"d":null,"t":null,"l":null,"b":null}
"#;
    shell.write("a.jsonl", rows);
    shell.ok("write t a.jsonl --type x=double --type d=date --type t=timestamp");
    let wanted = shell.sorted_lines("scan t --format jsonl");
    shell.ok("scan t -o t.xlsx");
    shell.ok("write t t.xlsx --mode overwrite");
    assert_eq!(shell.sorted_lines("scan t --format jsonl"), wanted);
}

#[test]
fn a_diff_has_old_beside_new_and_conflicts_are_resolved_in_a_sheet() {
    let shell = Shell::new();
    shell.write("a.csv", "id,s\n1,a\n");
    shell.ok("write t a.csv");
    shell.ok("branch create t work");
    shell.ok(r#"update t --set "s = '=1+1'" --branch work"#);
    shell.ok(r#"update t --set "s = 'b'""#);
    shell.ok("diff t main work --key id -o diff.xlsx");
    shell.ok("write d diff.xlsx");
    assert_eq!(shell.ok("scan d --columns before.s,after.s"), "before.s,after.s\nb,=1+1\n");
    assert_eq!(shell.run("merge t work --key id --conflicts c.xlsx").status.code(), Some(3));
    shell.ok("write c c.xlsx");
    shell.ok(r#"scan c --where "_side = 'source'" -o kept.xlsx"#);
    shell.ok("merge t work --key id --resolutions kept.xlsx");
    assert_eq!(shell.ok("scan t"), "id,s\n1,=1+1\n");
}

#[test]
fn a_workbook_as_people_keep_it_is_read_or_its_fault_is_named() {
    let (shell, mut book) = (Shell::new(), Workbook::new());
    let sheet = book.add_worksheet().set_name("Sales").unwrap();
    sheet.write(0, 0, "Report").unwrap().write_row(2, 0, ["day", "sum "]).unwrap();
    let (day, format) =
        (ExcelDateTime::from_ymd(2026, 3, 1).unwrap(), Format::new().set_num_format("dd.mm.yy"));
    sheet.write_with_format(4, 0, &day, &format).unwrap();
    sheet.write(4, 1, Formula::new("=0.1+0.2").set_result("0.30000000000000004")).unwrap();
    let broken = book.add_worksheet().set_name("Broken").unwrap();
    broken
        .write(0, 0, "n")
        .unwrap()
        .write(1, 0, Formula::new("=1/0").set_result("#DIV/0!"))
        .unwrap();
    book.save(shell.path("b.xlsx")).unwrap();

    shell.fails("write t b.xlsx", "--sheet: `Sales`, `Broken`");
    shell.fails("write t b.xlsx --sheet broken", "cell A2: it has the error #DIV/0!");
    shell.fails("write t b.xlsx --sheet Sales", "cell B3 is in a column without a name");
    shell.ok("write t b.xlsx --sheet Sales --skip-lines 1");
    assert_eq!(shell.ok("scan t"), "day,sum\n2026-03-01,0.3\n");
    assert_eq!(shell.json("info t")["columns"][0]["type"], "date");
    shell.write("cut.xlsx", &shell.read("b.xlsx")[..900]);
    shell.fails("write t cut.xlsx", "as an .xlsx workbook");
}
