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
    assert_eq!(refusal.kind(), ErrorKind::Refused);
    let (state, write) = (table.snapshot().await.unwrap(), table.append(ids([2])));
    let shown = format!(
        "{refusal} {refusal:?} {:?} {table:?} {state:?} {write:?} {history:?}",
        lake.options
    );
    assert!(!shown.contains("testsecret") && !shown.contains("wrongsecret"), "{shown}");
}

#[tokio::test]
async fn a_secret_in_a_requests_url_or_in_its_reply_is_in_no_error() {
    use std::io::{BufRead, BufReader, Write};
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || {
        let body = "<Error><Message>Expired</Message><Token-0>hunter2</Token-0></Error>";
        for mut client in server.incoming().flatten() {
            BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|l| !l.is_empty())
                .count();
            let head = format!(
                "HTTP/1.1 403 Forbidden\r\nConnection: close\r\nContent-Length: {}",
                body.len()
            );
            let _client_may_have_left = write!(client, "{head}\r\n\r\n{body}");
        }
    });
    let azure = TableOptions::new()
        .storage_option("azure_storage_account_name", "account")
        .storage_option("azure_storage_sas_token", "sv=1&sig=hunter2")
        .storage_option("azure_endpoint", format!("http://{address}"))
        .storage_option("azure_allow_http", "true");
    let s3 = s3_options(&format!("http://me:hunter2@{address}"), "testsecret");
    for (bucket, options) in [("az://test", azure), ("s3://test", s3)] {
        let error = Lake::remote(bucket, options).table("t").snapshot().await.unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains("Expired") && !shown.contains("hunter2"), "{shown}");
    }
}
