//! Parquet and Arrow, and several files in one write.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, DurationSecondArray, Int32Array, Int64Array, RecordBatch,
    TimestampNanosecondArray, TimestampSecondArray,
};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{columns, load};
use crate::support::Shell;

fn batch(name: &str, values: impl arrow::array::Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([(name, Arc::new(values) as ArrayRef)]).unwrap()
}

pub(super) fn parquet(rows: &RecordBatch) -> Vec<u8> {
    let small_groups = WriterProperties::builder().set_max_row_group_row_count(Some(100)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(small_groups)).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

fn arrow_file(rows: &RecordBatch) -> Vec<u8> {
    let mut writer = FileWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

pub(super) fn arrow_stream(rows: &RecordBatch) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn rows_keep_their_order_in_every_container() {
    let rows = batch("n", Int64Array::from_iter_values(0..3000));
    let wanted: String = (0..3000).map(|n| format!("{n}\n")).collect();
    for bytes in [parquet(&rows), arrow_file(&rows), arrow_stream(&rows)] {
        assert!(load("a%20#1", &bytes, "--threads 4").1 == wanted);
    }
}

#[test]
fn an_int96_timestamp_keeps_its_year() {
    let shell = Shell::with_table("legacy_layout");
    let file = shell.json("files t")[0]["path"].as_str().unwrap().to_owned();
    shell.ok(&format!("write copy t/{file}"));
    let rows = shell.sorted_lines("scan copy --format jsonl");
    assert!(rows.iter().any(|row| row.contains("9999-12-31T")));
    assert_eq!(rows, shell.sorted_lines("scan t --format jsonl"));
}

#[test]
fn dates_in_sparks_legacy_calendar_keep_their_spelling() {
    let shell = Shell::with_table("ancient_dates");
    let files = shell.json("files t");
    let paths = files
        .as_array()
        .unwrap()
        .iter()
        .map(|file| format!(" t/{}", file["path"].as_str().unwrap()));
    shell.ok(&format!("write copy{}", paths.collect::<String>()));
    assert_eq!(shell.sorted_lines("scan copy"), shell.sorted_lines("scan t"));
}

#[test]
fn a_damaged_file_is_named_and_nothing_is_committed() {
    let rows = batch("n", Int64Array::from_iter_values(0..3000));
    let (whole, shell) = (parquet(&rows), Shell::new());
    let mut bad_page = whole.clone();
    bad_page[2000..6000].fill(0xff);
    shell.write("good.parquet", &whole);
    let (damaged, not_arrow) = ("the Parquet file is damaged", "cannot read the input as Arrow");
    for (name, message, bytes) in [
        ("cut.parquet", damaged, &whole[..whole.len() - 9]),
        ("page.parquet", damaged, &bad_page),
        ("empty.parquet", damaged, &[]),
        ("cut.arrow", not_arrow, &arrow_file(&rows)[..2000]),
        ("cut.arrows", not_arrow, &arrow_stream(&rows)[..2000]),
        ("text.arrow", not_arrow, b"id,name\n1,a\n"),
    ] {
        shell.write(name, bytes);
        let command = format!("write t good.parquet {name}");
        shell.fails(&command, &format!("Error: {message}: "));
        shell.fails(&command, &format!("(file {name}"));
    }
    assert!(!shell.run("info t").status.success());
}

#[test]
fn files_of_any_format_share_one_schema() {
    let shell = Shell::new();
    shell.write("int.parquet", parquet(&batch("n", Int32Array::from(vec![1]))));
    shell.write("long.arrow", arrow_file(&batch("N", Int64Array::from(vec![1 << 40]))));
    shell.write("wide.csv", "n,note\n3,x\n");
    shell.write("seconds.arrow", arrow_file(&batch("n", TimestampSecondArray::from(vec![1]))));
    shell.write("nanos.arrow", arrow_file(&batch("n", TimestampNanosecondArray::from(vec![1]))));
    shell.check(
        "
        $ prodelta write t int.parquet long.arrow wide.csv
        ! Error: `wide.csv` has a column `note`, but `int.parquet` does not
        ! Hint: Give --merge-schema to make it null there.
        [exit 1]
        $ prodelta write t int.parquet seconds.arrow
        ! Error: column `n` is int in `int.parquet`, but timestamp_ntz in `seconds.arrow`
        ! Hint: Write the files one at a time.
        [exit 1]
        $ prodelta write t seconds.arrow nanos.arrow
        ! Error: column `n`: a timestamp is finer than a microsecond (file nanos.arrow[..]
        ! Hint: To drop the rest, use --truncate-nanoseconds.
        [exit 1]
        $ prodelta write t int.parquet wide.csv long.arrow --merge-schema
        Committed version 0: 3 rows written, 1 file added.
        $ prodelta scan t
        n,note
        1,
        3,x
        1099511627776,
        ",
    );
    assert_eq!(columns(&shell, "t"), "n bigint, note string");
}

#[test]
fn what_is_no_file_is_refused() {
    Shell::with_table("all_types").check(
        "
        $ prodelta write u missing.csv
        ! Error: cannot read `missing.csv`: [..]
        [exit 1]
        $ prodelta write u t
        ! Error: `t` is a Delta table, whose files are not its rows
        ! Hint: Pipe its rows from `prodelta scan --format arrow`, or use `prodelta sql`.
        [exit 1]
        $ prodelta write t/_delta_log/00000000000000000000.json t
        ! Error: `t/[..].json` is a file, but a table is a folder
        ! Hint: The table comes first: `prodelta COMMAND TABLE ...`.
        [exit 1]
        $ prodelta write u - -
        ! Error: standard input, `-`, can be read only once
        [exit 1]
        $ prodelta write t - --mode overwrite
        ! Error: the input is empty (file <stdin>)
        ! Hint: [..]
        [exit 1]
        ",
    );
}

#[test]
fn a_duration_is_refused_and_does_not_lose_its_unit() {
    let shell = Shell::new();
    shell.write("a.parquet", parquet(&batch("wait", DurationSecondArray::from(vec![1]))));
    shell.fails("write t a.parquet", "column `wait`: Delta has no type for Arrow's Duration");
}

#[test]
fn compressed_arrow_is_read() {
    let rows = batch("n", Int64Array::from(vec![7; 100]));
    for codec in [CompressionType::LZ4_FRAME, CompressionType::ZSTD] {
        let options = IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
        let mut writer =
            FileWriter::try_new_with_options(Vec::new(), &rows.schema(), options).unwrap();
        writer.write(&rows).unwrap();
        assert_eq!(load("a.feather", writer.into_inner().unwrap(), "").1, "7\n".repeat(100));
    }
}

#[test]
fn a_footers_total_of_zero_loses_no_rows() {
    let mut file = parquet(&batch("n", BooleanArray::from(vec![true, false, true])));
    // In Thrift, the total of 3 rows and then the start of the row groups.
    let at = file.windows(5).rposition(|bytes| bytes == b"\x16\x06\x19\x1c\x19").unwrap();
    file[at + 1] = 0;
    assert_eq!(load("a.parquet", file, "").1, "true\nfalse\ntrue\n");
}

#[cfg(feature = "sql")]
#[test]
fn no_time_is_printed_to_parquet_as_a_bare_number() {
    let shell = Shell::with_table("all_types");
    let seconds = "SELECT arrow_cast(5, 'Timestamp(Second, None)') AS at";
    shell.ok(&format!(r#"sql "{seconds}" --table t=t -o a.parquet"#));
    shell.ok("write u a.parquet");
    assert_eq!(columns(&shell, "u"), "at timestamp_ntz");
    let duration = "SELECT arrow_cast(5, 'Duration(Second)') AS wait";
    shell.fails(&format!(r#"sql "{duration}" --table t=t -o b.parquet"#), "the duration `wait`");
}

#[cfg(feature = "sql")]
#[test]
fn printed_parquet_keeps_the_order_of_rows_over_row_groups_and_any_type_of_a_query() {
    let shell = Shell::new();
    let rows = (0..200_000).map(|n| format!("{n},text of row {n}\n"));
    shell.write("rows.csv", format!("n,text\n{}", String::from_iter(rows)));
    shell.ok("write t rows.csv");
    let query = "SELECT n, text, arrow_cast(n % 7, 'UInt8') AS small, 1 AS one FROM t ORDER BY n";
    shell.ok(&format!(r#"sql "{query}" --table t=t -o a.parquet --memory-limit 32MB"#));
    shell.ok("write u a.parquet");
    assert!(shell.ok("scan u") == shell.ok(&format!(r#"sql "{query}" --table t=t"#)));
}
