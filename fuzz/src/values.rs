//! What a log says of one data file.

use std::sync::{Arc, LazyLock};

use prodelta::arrow::array::{Array, ArrayRef, Int32Array, RecordBatch};
use prodelta::{DataType, Expr, Field};
use prodelta_conformance::compare::difference;
use prodelta_log::actions::{Actions, FileKind};
use prodelta_log::deletion_vector::DeletionVector;
use prodelta_snapshot::read::bind_filter;
use prodelta_snapshot::skipping::{
    FileFilter, LoggedStatistics, StatisticsColumn, parse_partition_values,
};
use serde_json::{Value, json};

use crate::harness::{EVERY_TYPE, Folder, block_on, rows_of, unless_refused};

/// The bytes are the statistics of a file with columns of every type.
pub fn statistics(bytes: &[u8]) {
    const FILTER: &str = "text LIKE 'a%' OR number IN (1, 7) OR NOT flag OR tiny < 0 OR big > 1.5 \
        OR single = 0.1 OR real > 1 OR price = 0.01 OR exact < 1 OR bytes IS NULL OR point.x > 1 \
        OR day > DATE '2024-01-01' OR instant < '2024-01-01' OR local >= '2024-01-01'";
    static FILES: LazyLock<FileFilter> = LazyLock::new(|| {
        let config = EVERY_TYPE.0.config();
        FileFilter::new(config, &bind_filter(config, &Expr::from(FILTER), 0).unwrap())
    });
    let Ok(text) = str::from_utf8(bytes) else { return };
    let line = json!({"add": {"path": "f", "size": 1, "stats": text}}).to_string();
    let files = &Actions::parse(line.as_bytes()).unwrap().files[0];
    let columns = StatisticsColumn::all(EVERY_TYPE.0.config()).into_iter().map(|(_, c)| c);
    // Statistics only save work, so no text is bad enough to refuse a table for.
    let counts = LoggedStatistics::read(files, &Vec::from_iter(columns)).unwrap().num_records;
    assert_eq!(FILES.may_match(files).unwrap().len(), 1);
    if let Ok(whole) = serde_json::from_str::<Value>(text)
        && let Some(count) = whole["numRecords"].as_i64()
        && text.matches("numRecords").count() == 1
        && !text.contains('\\')
    {
        assert_eq!(counts.iter().next(), Some(Some(count)));
    }
}

/// The first byte picks a type, and the rest are a partition value. If it can be read, it must
/// come back from a table that is partitioned by it.
pub fn partition_value(bytes: &[u8]) {
    use DataType::*;
    let decimal = |precision, scale| DataType::decimal(precision, scale).unwrap();
    let types = [
        String,
        Integer,
        Long,
        Date,
        Timestamp,
        TimestampNtz,
        Boolean,
        Double,
        Float,
        Binary,
        Byte,
        Short,
        decimal(5, 2),
        decimal(38, 0),
        decimal(38, 38),
        decimal(20, 10),
    ];
    let Some((kind, Ok(text))) = bytes.split_first().map(|(k, rest)| (k, str::from_utf8(rest)))
    else {
        return;
    };
    let field = Field::new("p", types[usize::from(*kind) % types.len()].clone());
    // The log's parser takes an empty value for null.
    let texts = [Some(text).filter(|text| !text.is_empty())].into_iter();
    let Some(value) = unless_refused(parse_partition_values(texts, &field)) else { return };
    let row = RecordBatch::try_from_iter([("n", numbers(1)), ("p", value.clone())]).unwrap();
    block_on(async {
        let folder = Folder::default();
        unless_refused(folder.table().append(row.clone()).partition_by(["p"]).await)?;
        let state = folder.table().snapshot().await.unwrap();
        let filter = if value.is_null(0) { "p IS NULL" } else { "p IS NOT NULL" };
        assert_eq!(difference(&rows_of(state.scan().filter(filter)).await.unwrap(), &row), None);
        Some(())
    });
}

/// The first line is a descriptor. The rest is tried as its file, and as an inline bitmap.
pub fn deletion_vector(bytes: &[u8]) {
    const ROWS: u64 = 300;
    static PLAIN: LazyLock<(Folder, Value)> = LazyLock::new(|| {
        block_on(async {
            let (folder, vectors) = (Folder::default(), "delta.enableDeletionVectors");
            let rows = RecordBatch::try_from_iter([("n", numbers(ROWS as i32))]).unwrap();
            folder.table().append(rows).property(vectors, "true").await.unwrap();
            let commit =
                prodelta_log::commits::read_commit(folder.table().log(), 0, None).await.unwrap();
            let file = commit.files_of(FileKind::Add).next().unwrap();
            (folder, json!({"path": file.path, "size": file.size, "dataChange": true}))
        })
    });
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let descriptor = serde_json::from_slice::<DeletionVector>(parts.next().unwrap_or_default());
    let (Ok(vector), rest) = (descriptor, parts.next().unwrap_or_default()) else { return };
    unless_refused(vector.decode_file(rest));
    let padded = [rest, &[0; 3][..rest.len().wrapping_neg() % 4]].concat();
    let inline = DeletionVector {
        storage_type: "i".to_owned(),
        path_or_inline_dv: z85::encode(padded),
        size_in_bytes: rest.len() as u32,
        ..vector.clone()
    };
    let (folder, file) = &*PLAIN;
    for vector in [vector, inline] {
        let mut masked = file.clone();
        masked["deletionVector"] = json!(vector);
        let commit = format!("{}\n{}\n", json!({"remove": file}), json!({"add": masked}));
        block_on(async {
            let table =
                folder.copy().with("_delta_log/00000000000000000001.json", commit).await.table();
            let state = unless_refused(table.snapshot().await)?;
            let live = unless_refused(rows_of(state.scan()).await)?.num_rows() as u64;
            assert_eq!(live + vector.cardinality, ROWS);
            let feed =
                table.changes().since(0).stream().await.unwrap().into_batches().await.unwrap();
            assert_eq!(
                feed.iter().map(RecordBatch::num_rows).sum::<usize>() as u64,
                vector.cardinality
            );
            Some(())
        });
    }
}

fn numbers(count: i32) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(0..count))
}
