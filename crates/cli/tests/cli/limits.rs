//! Input at and beyond the stated limits, under a cap on memory, and a disk that is full.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::json;

use crate::support::{Shell, text};

/// In KiB. Without their checks, the inputs below would ask for twice as much, or overflow a stack.
const MEMORY_CAP: &str = "ulimit -d 1000000";
const FIRST_COMMIT: &str = "t/_delta_log/00000000000000000000.json";

impl Shell {
    /// The status and the standard error of a command that runs after `setup` in a shell.
    fn limited(&self, setup: &str, arguments: &str) -> (Option<i32>, String) {
        let plain = self.command(&format!("{arguments} --threads 2"));
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"{setup} && exec "$@""#), "sh"]).arg(plain.get_program());
        let output = shell.args(plain.get_args()).current_dir(self.path("")).output().unwrap();
        (output.status.code(), text(&output.stderr))
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, parts: &[&str]) {
        let (status, said) = self.limited(MEMORY_CAP, arguments);
        assert!(
            status == Some(1) && parts.iter().all(|part| said.contains(part)),
            "{status:?}: {said}"
        );
    }

    #[track_caller]
    fn manages(&self, arguments: &str) {
        let (status, said) = self.limited(MEMORY_CAP, arguments);
        assert_eq!(status, Some(0), "{said}");
    }

    /// A table `t` of one string column `a`, whose only file is `f`.
    fn with_data_file(bytes: &[u8]) -> Self {
        let shell = Self::with_schema(
            r#""string""#,
            &json!({"add": {"path": "f", "size": bytes.len()}}).to_string(),
        );
        shell.write("t/f", bytes);
        shell
    }

    fn with_schema(type_of_a: &str, more: &str) -> Self {
        let shell = Self::new();
        let schema = format!(r#"{{"type":"struct","fields":[{{"name":"a","type":{type_of_a}}}]}}"#);
        let protocol = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}});
        let metadata = json!({"metaData": {"id": "t", "schemaString": schema}});
        fs::create_dir_all(shell.path("t/_delta_log")).unwrap();
        shell.write(FIRST_COMMIT, format!("{protocol}\n{metadata}\n{more}\n"));
        shell
    }
}

fn nested(open: &str, core: &str, close: &str, levels: usize) -> String {
    open.repeat(levels) + core + &close.repeat(levels)
}

#[test]
fn a_column_nests_40_levels_deep_and_no_more() {
    for (open, close) in [(r#"{"x":"#, "}"), ("[", "]")] {
        let (shell, row) =
            (Shell::new(), |levels| format!("{{\"a\":{}}}\n", nested(open, "1", close, levels)));
        shell.write("deep.jsonl", row(40));
        for command in [
            "write t deep.jsonl",
            "write t deep.jsonl",
            "checkpoint t",
            "diff t 0 1",
            "verify t --deep",
        ] {
            shell.manages(command);
        }
        assert_eq!(shell.ok("scan t --format jsonl"), row(40).repeat(2));
        shell.write("deeper.jsonl", row(41));
        shell.refuses("write u deeper.jsonl", &["more than 40 levels"]);
        shell.write("deepest.jsonl", row(1_000_000));
        shell.refuses("write u deepest.jsonl", &["deep"]);
    }
    let deepest = nested(r#"{"type":"array","elementType":"#, r#""long""#, "}", 100_000);
    Shell::with_schema(&deepest, "").refuses("info t", &["more than 40 levels"]);
}

#[test]
fn an_expression_nests_200_levels_deep_and_no_more() {
    let shell = Shell::with_data_file(&parquet_file());
    shell.manages(&format!(r#"scan t --where "{}""#, nested("(", "a = a", ")", 190)));
    for (open, close) in [("(", ")"), ("NOT ", ""), ("lower(", ")"), ("", "||a")] {
        shell.refuses(
            &format!(r#"scan t --where "{}""#, nested(open, "a", close, 15_000)),
            &["200 levels"],
        );
    }
}

#[test]
fn a_line_of_the_log_and_a_record_of_input_have_a_longest_length() {
    let numbers = format!(r#"{{"commitInfo":[{}0]}}"#, "0,".repeat(33 << 20));
    Shell::with_schema(r#""long""#, &numbers)
        .refuses("info t", &["longer than 64 MiB", "00000.json"]);
    let shell = Shell::new();
    shell.write("endless.csv", format!("a,b\n1,2\n3,\"{}", "x".repeat(65 << 20)));
    shell.refuses("write t endless.csv", &["longer than 64 MiB", "line 3"]);
}

#[test]
fn a_deletion_vector_cannot_declare_more_than_it_has() {
    let bytes = parquet_file();
    let vector = json!({"storageType": "p", "pathOrInlineDv": "f", "sizeInBytes": u32::MAX, "cardinality": 1});
    let add = json!({"add": {"path": "f", "size": bytes.len(), "deletionVector": vector}});
    let shell = Shell::with_schema(r#""string""#, &add.to_string());
    shell.write("t/f", bytes);
    shell.refuses("scan t", &["deletion vector is damaged"]);
}

/// 1,000 rows of `a`, with a dictionary page of one entry and then a data page.
fn parquet_file() -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows().schema(), Some(properties.build())).unwrap();
    writer.write(&rows()).unwrap();
    writer.into_inner().unwrap()
}

fn rows() -> RecordBatch {
    let values: ArrayRef = Arc::new(StringArray::from(vec!["some text"; 1000]));
    RecordBatch::try_from_iter([("a", values)]).unwrap()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    [&bytes[..at], new, &bytes[at + old.len()..]].concat()
}

fn with_footer(file: &[u8], edit: impl FnOnce(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let (rest, trailer) = file.split_last_chunk::<8>().unwrap();
    let (pages, footer) =
        rest.split_at(rest.len() - u32::from_le_bytes(*trailer.first_chunk().unwrap()) as usize);
    let footer = edit(footer);
    [pages, &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn a_parquet_file_cannot_declare_more_than_it_has() {
    // In Thrift, 0x15 and 0x16 start the next field if it is an integer, which is stored doubled.
    const HUGE: [u8; 5] = [0xfe, 0xff, 0xff, 0xff, 0x0f];
    const THOUSAND: [u8; 3] = [0x16, 0xd0, 0x0f];
    let file = parquet_file();
    let huge_after = |start: &[u8], old: u8| {
        replaced(&file, &[start, &[old]].concat(), &[start, &HUGE].concat())
    };
    let huge_page = huge_after(b"PAR1\x15\x04\x15", 26);
    let huge_dictionary = huge_after(b"\x4c\x15", 2);
    let many_rows = with_footer(&file, |footer| {
        let huge = [&[0x16][..], &HUGE].concat();
        (0..3).fold(footer.to_vec(), |footer, _| replaced(&footer, &THOUSAND, &huge))
    });
    let deep_schema = with_footer(&file, |_| {
        let (version_and_list, group) =
            (b"\x15\x02\x19\xfc\xc0\x9a\x0c", b"\x35\x00\x18\x01a\x15\x02\x00");
        [&version_and_list[..], &group.repeat(200_000), b"\x00"].concat()
    });
    let long_footer = [&file[..file.len() - 8], &[0xff; 4], b"PAR1"].concat();
    for (bytes, cause) in [
        (huge_page, "a page declares more"),
        (huge_dictionary, "a page declares more"),
        (many_rows, "a row group has more than"),
        (deep_schema, "more than 100 levels"),
        (long_footer, "too short"),
    ] {
        let shell = Shell::with_data_file(&bytes);
        shell.refuses("scan t", &[cause, "file f"]);
        shell.refuses("write u t/f --input-format parquet", &[cause, "file t/f"]);
    }
}

#[test]
fn an_arrow_stream_cannot_declare_more_than_it_has() {
    for codec in [None, Some(CompressionType::ZSTD), Some(CompressionType::LZ4_FRAME)] {
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let mut writer =
            StreamWriter::try_new_with_options(Vec::new(), &rows().schema(), options).unwrap();
        writer.write(&rows()).unwrap();
        let (stream, shell) = (writer.into_inner().unwrap(), Shell::new());
        // The lengths of the message's body and of its buffers, packed and unpacked.
        let lengths = stream.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).enumerate();
        let lengths = Vec::from_iter(lengths.filter(|(_, length)| (64..20_000).contains(length)));
        assert!(lengths.len() >= 3);
        for (word, _) in lengths {
            let huge = (1_u64 << 33).to_le_bytes();
            shell.write(
                "rows.arrow",
                [&stream[..word * 8], &huge, &stream[word * 8 + 8..]].concat(),
            );
            let (status, said) = shell.limited(MEMORY_CAP, &format!("write t{word} rows.arrow"));
            assert!(
                status == Some(0) || (status == Some(1) && said.contains("rows.arrow")),
                "{codec:?}: {said}"
            );
        }
    }
}

#[test]
fn a_disk_that_fills_leaves_the_table_as_it_was_and_no_file_behind() {
    // In blocks of 512 bytes. With the signal ignored, a write beyond the limit fails.
    const SMALL_DISK: &str = "trap '' XFSZ && ulimit -f 8";
    let shell = Shell::new();
    shell.write("few.csv", "id\n1\n");
    shell.write("many.csv", (0..50_000).fold("id\n".to_owned(), |all, id| format!("{all}{id}\n")));
    shell.ok("write t few.csv");
    let files =
        || ["t", "t/_delta_log"].map(|folder| fs::read_dir(shell.path(folder)).unwrap().count());
    let before = files();
    let too_large_a_commit = format!("write t few.csv --message {}", "x".repeat(5000));
    for command in ["write t many.csv", "upsert t many.csv --key id", &too_large_a_commit] {
        let (status, said) = shell.limited(SMALL_DISK, command);
        assert!(status == Some(1) && said.contains("File too large"), "{said}");
        assert!(!said.contains("may or may not"), "{said}");
        assert_eq!((files(), shell.ok("scan t")), (before, "id\n1\n".to_owned()));
    }
}
