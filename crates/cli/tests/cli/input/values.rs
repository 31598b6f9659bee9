//! The types and spellings of values in text.

use super::{columns, load};
use crate::support::Shell;

#[test]
fn the_inferred_type_loses_nothing() {
    for (values, wanted_type, wanted_values) in [
        ("1 -2 n/a", "bigint", "1 -2 "),
        ("00123 456", "string", "00123 456"),
        ("+4930123 7", "string", "+4930123 7"),
        ("1 2.5 NaN -inf", "double", "1.0 2.5 NaN -Infinity"),
        ("Nan Inf", "string", "Nan Inf"),
        ("9223372036854775808 1", "decimal(38,0)", "9223372036854775808 1"),
        ("9007199254740993 0.5", "decimal(38,1)", "9007199254740993.0 0.5"),
        ("1e999 1", "string", "1e999 1"),
        ("TRUE false", "boolean", "true false"),
        ("NA NULL", "string", "NA NULL"),
        ("1.2.3 10.11.12", "string", "1.2.3 10.11.12"),
        ("2026-02-28 2026-02-30", "string", "2026-02-28 2026-02-30"),
        ("2026-03-01 2026-03-01T08:30", "timestamp_ntz", "2026-03-01T00:00:00 2026-03-01T08:30:00"),
        ("2026-03-01T08:30:00+02:00", "timestamp", "2026-03-01T06:30:00Z"),
        (
            "2026-03-01T08:30:00Z 2026-03-01T08:30:00",
            "string",
            "2026-03-01T08:30:00Z 2026-03-01T08:30:00",
        ),
    ] {
        let lines = |words: &str| format!("{}\n", words.replace(' ', "\n"));
        let loaded = load("in.csv", format!("x\n{}", lines(values)), "");
        assert_eq!(loaded, (format!("x {wanted_type}"), lines(wanted_values)), "{values}");
    }
}

#[test]
fn a_late_value_or_file_decides_for_the_early_ones() {
    let shell = Shell::new();
    shell.write("a.csv", format!("n,code,day\n{}0.5,007,\n", "1,7,03/04/2026\n".repeat(20_000)));
    shell.write("b.csv", "DAY,code,n\n04/25/2026,8,2\n");
    shell.ok("write t a.csv b.csv");
    assert_eq!(columns(&shell, "t"), "n double, code string, day date");
    assert_eq!(shell.ok("scan t --where 'n = 1' --limit 1"), "n,code,day\n1.0,7,2026-03-04\n");
}

#[test]
fn an_ambiguous_value_names_the_option_that_settles_it() {
    for (text, message, option, wanted) in [
        (
            "a,x\nb,03/04/2026\n",
            "`03/04/2026` may have the day or the month first",
            "--date-order mdy",
            "b,2026-03-04\n",
        ),
        (
            "a,x\nb,\"1,234\"\n",
            "`1,234` may have a decimal mark or a thousands separator",
            "--decimal-mark point",
            "b,1234\n",
        ),
        (
            "a;x\nb;1.234\n",
            "`1.234` may have a decimal mark or a thousands separator",
            "--decimal-mark comma",
            "b,1234\n",
        ),
        ("a,x\n\"1,2\",1.234\n", "`1.234` may have", "--decimal-mark point", "\"1,2\",1.234\n"),
        (
            "a,x\n13/1/2026,1/13/2026\n",
            "`1/13/2026` has the month first, but",
            "--date-order dmy",
            "2026-01-13,1/13/2026\n",
        ),
    ] {
        let shell = Shell::new();
        shell.write("in.csv", text);
        shell.fails("write t in.csv", &format!("line 2, column `x`: {message}"));
        shell.fails("write t in.csv", option);
        assert_eq!(load("in.csv", text, option).1, wanted);
    }
}

#[test]
fn a_stray_value_that_makes_a_column_text_is_named() {
    let shell = Shell::new();
    shell.write("in.csv", "a,b\n1,5\n-,(3.5)\n2,6\n");
    shell.check(
        "
        $ prodelta write t in.csv
        Committed version 0: [..]
        ! Warning: column `a` is read as text, as line 3 of `in.csv` has `-`. To change that, see --type and --null.
        ! Warning: column `b` is read as text, as line 3 of `in.csv` has `(3.5)`. [..]
        $ prodelta write u in.csv --null - --type b=decimal(4,2)
        Committed version 0: [..]
        $ prodelta scan u
        a,b
        1,5.00
        ,-3.50
        2,6.00
        $ prodelta write u in.csv --type b=int
        ! Error: column `b` is decimal(4,2) already, not int
        ! Hint: --type gives the types of new columns only.
        [exit 1]
        $ prodelta write v in.csv --type a=string --type b=string --type c=int
        ! Error: there is no column `c`
        ! Hint: The columns are `a`, `b`.
        [exit 1]
        ",
    );
}

#[test]
fn a_known_type_takes_every_exact_spelling() {
    for (data_type, value, wanted) in [
        ("int", "12.0", "12"),
        ("int", "007", "7"),
        ("string", "1.50", "1.50"),
        ("boolean", "Yes", "true"),
        ("date", "20260314", "2026-03-14"),
        ("date", "2026-03-14 00:00:00", "2026-03-14"),
        ("timestamp", "3/14/2026 1:05 PM", "2026-03-14T13:05:00Z"),
        ("binary", "0x00FF", "00ff"),
    ] {
        let loaded = load("in.csv", format!("x\n{value}\n"), &format!("--type x={data_type}"));
        assert_eq!(loaded, (format!("x {data_type}"), format!("{wanted}\n")));
    }
}

#[test]
fn no_value_is_rounded_to_fit() {
    for (data_type, value) in [
        ("int", "1.5"),
        ("tinyint", "128"),
        ("decimal(4,2)", "1.005"),
        ("decimal(4,2)", "100"),
        ("float", "1e39"),
        ("date", "2026-03-14 09:00"),
        ("date", "14.03.26"),
        ("timestamp", "2026-03-14T09:00:00.0000001Z"),
        ("timestamp_ntz", "2026-03-14T09:00:00+01:00"),
        ("binary", "abc"),
    ] {
        let shell = Shell::new();
        shell.write("in.csv", format!("x\n\n{value}\n"));
        let message =
            format!("line 3, column `x`: `{value}` is not a valid {data_type} (file in.csv");
        shell.fails(&format!("write t in.csv --type x={data_type}"), &message);
    }
}

#[test]
fn addresses_and_serial_numbers_stay_text() {
    let (columns, rows) = load("a.csv", "ip,code,x,\n10.100.200.101,12E3,1E+05,last\n", "");
    assert_eq!(columns, "ip string, code string, x double, column_4 string");
    assert_eq!(rows, "10.100.200.101,12E3,100000.0,last\n");
    assert_eq!(load("a.jsonl", r#"{"x":12E3}"#, "").0, "x double");
}

#[test]
fn a_file_with_semicolons_settles_no_decimal_mark_for_one_with_commas() {
    let shell = Shell::new();
    shell.write("a.csv", "id,weight\n1,1.250\n");
    shell.write("b.csv", "id;weight\n2;2,5\n");
    shell.fails("write t a.csv b.csv", "`1.250` may have a decimal mark or a thousands separator");
}
