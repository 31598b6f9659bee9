//! Input that is compressed, cut short or empty: only all of it is committed.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::support::{Shell, text};

const FORMATS: [&str; 4] = ["csv", "jsonl", "arrow", "parquet"];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A shell with a table `t`, and its rows as CSV.
fn with_rows(count: usize) -> (Shell, String) {
    let (shell, rows) = (Shell::new(), (0..count).map(|id| format!("{id},row {id}\n")));
    let csv = format!("id,name\n{}", String::from_iter(rows));
    shell.write("rows.csv", &csv);
    shell.ok("write t rows.csv");
    (shell, csv)
}

fn printed(shell: &Shell, format: &str) -> Vec<u8> {
    shell.run(&format!("scan t --format {format}")).stdout
}

#[test]
fn every_format_is_read_from_all_members_of_gzip_and_zstd_and_only_if_they_are_whole() {
    let (shell, csv) = with_rows(500);
    for format in FORMATS {
        let plain = printed(&shell, format);
        let (first, second) = plain.split_at(plain.len() / 2);
        for (extension, packed) in [
            ("gz", [first, second].map(gzip).concat()),
            ("zst", [first, second].map(zstd).concat()),
        ] {
            let (name, copy) =
                (format!("rows.{format}.{extension}"), format!("{format}-{extension}"));
            shell.write(&name, &packed);
            shell.ok(&format!("write {copy} {name}"));
            assert!(shell.pipe(&packed, &format!("write piped-{copy} -")).status.success());
            assert!(shell.ok(&format!("scan {copy}")) == csv, "{name}");
            assert!(shell.ok(&format!("scan piped-{copy}")) == csv, "{name}");

            let mut flipped = packed.clone();
            flipped[packed.len() * 3 / 4] ^= 4;
            for bad in [&packed[..packed.len() * 3 / 4], &packed[..packed.len() - 1], &flipped] {
                shell.write(&name, bad);
                shell.fails(&format!("write t {name}"), &name);
                assert_eq!(shell.pipe(bad, "write t -").status.code(), Some(1), "{name}");
            }
            shell.write(&name, &packed[..packed.len() - 1]);
            shell.fails(&format!("write t {name}"), "cannot decompress the input as ");
        }
    }
    assert_eq!(shell.json("info t")["version"], 0);
}

#[test]
fn a_name_tells_the_format_within_and_other_packings_are_refused() {
    let shell = Shell::new();
    shell.write("one.tsv.gz", gzip(b"a\n1,x\n"));
    shell.ok("write t one.tsv.gz");
    assert_eq!(shell.ok("scan t"), "a\n\"1,x\"\n");
    let tar = [&[b'a'; 257][..], b"ustar\x0000"].concat();
    for (name, bytes, cause) in [
        ("start.csv.gz", b"\x1e\x8b\x08 and so on".to_vec(), "as gzip"),
        ("twice.gz", gzip(&gzip(b"a\n1\n")), "compressed twice"),
        ("a.tar.gz", gzip(&tar), "a tar archive"),
        ("a.bz2", b"BZh91AY&SY".to_vec(), "bzip2"),
    ] {
        shell.write(name, bytes);
        shell.fails(&format!("write u {name}"), cause);
    }
}

#[test]
fn an_arrow_stream_must_end_with_its_marker() {
    let (shell, csv) = with_rows(3);
    let whole = printed(&shell, "arrow");
    for (bytes, cause) in [
        (&whole[..whole.len() - 8], "end-of-stream marker"),
        (&whole[..whole.len() - 6], "end-of-stream marker"),
        (&whole.repeat(2), "more bytes follow"),
    ] {
        let said = text(&shell.pipe(bytes, "write t - --mode overwrite").stderr);
        assert!(said.contains(cause), "{said}");
        shell.write("rows.arrows", bytes);
        shell.fails("write t rows.arrows", cause);
    }
    assert_eq!(shell.ok("scan t"), csv);
}

#[test]
fn an_empty_file_deletes_no_row() {
    let (shell, csv) = with_rows(3);
    let no_columns =
        arrow::ipc::writer::StreamWriter::try_new(Vec::new(), &arrow::datatypes::Schema::empty());
    shell.write("one.jsonl", r#"{"id": 1, "name": "row 1"}"#);
    for (name, bytes) in [
        ("none.jsonl", Vec::new()),
        ("blanks.jsonl", b" \n\n".to_vec()),
        ("array.json", b"[]".to_vec()),
        ("object.json", b"{}".to_vec()),
        ("none.jsonl.gz", gzip(b"")),
        ("none.csv", Vec::new()),
        ("none.arrow", no_columns.unwrap().into_inner().unwrap()),
    ] {
        shell.write(name, bytes);
        for command in [
            format!("upsert t {name} --key id --delete-missing"),
            format!("upsert t one.jsonl {name} --key id --delete-missing"),
            format!("write t {name} --mode overwrite"),
            format!("write t {name} --replace-where 'id > 0'"),
            format!("write t one.jsonl {name} --mode overwrite-partitions"),
        ] {
            shell.fails(&command, "the input is empty");
        }
    }
    shell.ok("write t none.jsonl");
    shell.ok("upsert t none.jsonl --key id");
    assert_eq!(shell.ok("scan t"), csv);
    shell.write("header.csv", "id,name\n");
    shell.ok("upsert t header.csv --key id --delete-missing");
    assert_eq!(shell.ok("scan t"), "id,name\n");
}

#[test]
fn a_flipped_bit_in_printed_parquet_is_noticed() {
    let (shell, _) = with_rows(500);
    let mut file = printed(&shell, "parquet");
    file[500] ^= 1;
    shell.write("rows.parquet", file);
    shell.fails("write t rows.parquet", "does not match its checksum");
}
