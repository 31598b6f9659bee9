//! The files of a log.

use std::sync::Arc;

use prodelta::arrow::array::{RecordBatch, new_null_array};
use prodelta::{ErrorKind, Schema};
use prodelta_log::actions::{Action, Actions, DataFile, FileKind};
use prodelta_log::checksum::Checksum;
use serde_json::json;

use crate::harness::{FIRST_COMMIT, Folder, block_on, rows_of, unless_refused, use_log};

/// The bytes are a table's first commit.
pub fn commit(bytes: &[u8]) {
    let files = |bytes: &[u8]| -> Option<[Vec<DataFile>; 3]> {
        let actions = unless_refused(Actions::parse(bytes))?;
        Some(
            [FileKind::Add, FileKind::Remove, FileKind::Cdc].map(|k| actions.files_of(k).collect()),
        )
    };
    let parsed = files(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        // The space keeps a line from our fast parser, and leaves it to serde_json.
        let spaced =
            text.replace(r#"{"add""#, r#"{ "add""#).replace(r#"{"remove""#, r#"{ "remove""#);
        assert_eq!(files(spaced.as_bytes()), parsed);
    }
    let Some([added, ..]) = parsed else { return };
    let mut written = Vec::new();
    added.iter().for_each(|file| Action::Add(file).write_line(&mut written).unwrap());
    assert_eq!(files(&written).unwrap()[0], added);
    block_on(async { use_log(&Folder::default().with(FIRST_COMMIT, bytes).await.table()).await });
}

/// The bytes are a `schemaString`. An odd length turns column mapping on.
pub fn schema(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let Some(schema) = unless_refused(Schema::from_json_string(text)) else { return };
    assert_eq!(
        Schema::from_json_string(&schema.to_json_string()).unwrap().to_arrow(),
        schema.to_arrow()
    );
    let mode = if text.len() % 2 == 1 { "name" } else { "none" };
    let metadata = json!({"metaData": {
        "id": "t",
        "schemaString": text,
        "configuration": {"delta.columnMapping.mode": mode},
    }});
    let columns = Arc::new(schema.to_arrow());
    let nulls = columns.fields().iter().map(|field| new_null_array(field.data_type(), 1)).collect();
    block_on(async {
        let table = Folder::default().with_actions(&[metadata]).await.table();
        if let Ok(row) = RecordBatch::try_new(columns, nulls)
            && unless_refused(table.append(row).await).is_some()
        {
            let read = rows_of(table.snapshot().await.unwrap().scan()).await;
            assert_eq!(read.unwrap().num_rows(), 1);
        }
        use_log(&table).await
    });
}

/// The bytes are a Parquet file: first as a checkpoint, and then as a table's data.
pub fn checkpoint(bytes: &[u8]) {
    const CHECKPOINT: &str = "_delta_log/00000000000000000003.checkpoint.parquet";
    const DATA: &str = "data.parquet";
    block_on(async {
        if use_log(&Folder::default().with(CHECKPOINT, bytes).await.table()).await.is_some() {
            return;
        }
        let table = Folder::default().with(DATA, bytes).await.table();
        let read = async {
            table.convert().await?;
            let state = table.snapshot().await?;
            let first = prodelta::col(&state.schema().fields[0].name);
            rows_of(state.scan().limit(10_000)).await?;
            rows_of(state.scan().filter(first.is_not_null()).limit(10_000)).await
        };
        let read = read.await.inspect_err(|error| {
            assert!(error.kind() != ErrorKind::Corrupt || error.file() == Some(DATA), "{error}");
        });
        unless_refused(read);
    });
}

/// The bytes are the `.crc` file of a sound commit.
pub fn crc(bytes: &[u8]) {
    let Some(checksum) = unless_refused(Checksum::parse(0, bytes)).flatten() else { return };
    let ours = Checksum { digests: Checksum::next_digests(None, 0, b"commit"), ..checksum };
    assert_eq!(Checksum::parse(0, &ours.to_bytes().unwrap()).unwrap().as_ref(), Some(&ours));
    let file = json!({"add": {"path": "f", "size": 5, "stats": r#"{"numRecords":1}"#}});
    let (protocol, metadata) =
        (json!({"protocol": ours.protocol}), json!({"metaData": ours.metadata}));
    block_on(async {
        let folder = Folder::default().with_actions(&[protocol, metadata, file]).await;
        use_log(&folder.with("_delta_log/00000000000000000000.crc", bytes).await.table()).await
    });
}
