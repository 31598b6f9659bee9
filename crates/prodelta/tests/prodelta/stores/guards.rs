//! What a client of a server refuses, and keeps to itself.
#![cfg(feature = "cloud")]

use prodelta::ErrorKind;

use super::*;
use crate::support::{assert_error, ids};

#[tokio::test]
#[ignore = "needs MinIO: see .ci/with-servers"]
async fn a_store_without_put_if_absent_is_read_and_not_written() {
    let lake = Lake::minio();
    lake.table("t").append(ids([1])).await.unwrap();
    let options = lake.options.clone().storage_option("aws_conditional_put", "disabled");
    let table = Lake { options, ..lake }.table("t");
    assert_error(
        &table.append(ids([2])).await.unwrap_err(),
        ErrorKind::Unsupported,
        &["put-if-absent"],
    );
    assert_eq!(table.snapshot().await.unwrap().version(), 0);
}

#[tokio::test]
#[ignore = "needs MinIO: see .ci/with-servers"]
async fn a_secret_is_in_no_error_debug_text_or_commit() {
    let lake = Lake::minio();
    let table = lake.table("t");
    table.append(ids([1])).await.unwrap();
    let history = table.snapshot().await.unwrap().history().await.unwrap();
    let history: Vec<_> = futures::StreamExt::collect(history).await;
    let options = s3_options(&loopback("PRODELTA_TEST_S3"), "wrongsecret");
    let refusal = Lake { options, ..lake.clone() }.table("t").snapshot().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);
    let (state, write) = (table.snapshot().await.unwrap(), table.append(ids([2])));
    let shown = format!(
        "{refusal} {refusal:?} {:?} {table:?} {state:?} {write:?} {history:?}",
        lake.options
    );
    assert!(!shown.contains("testsecret") && !shown.contains("wrongsecret"), "{shown}");
}
