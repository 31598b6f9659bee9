//! A store that turns a request down is not asked again, and leaves nothing in doubt.
#![cfg(feature = "cloud")]

use std::sync::mpsc;

use prodelta::{Credentials, DataType, Error, ErrorKind, Field, Schema};

use super::server::serve;
use super::*;

/// Creates a table on an empty S3 bucket that answers its PUTs with `statuses`, repeating the last.
/// Gives the error, and the number of PUTs.
async fn create_against(statuses: &'static [u16]) -> (Error, usize) {
    let (count_put, puts) = mpsc::channel();
    let mut statuses = statuses.iter().chain(std::iter::repeat(&statuses[statuses.len() - 1]));
    let endpoint = serve(move |request| match request {
        put if put.starts_with("PUT") => {
            count_put.send(()).unwrap();
            (*statuses.next().unwrap(), String::new())
        }
        list if list.contains("list-type") => (200, "<ListBucketResult></ListBucketResult>".into()),
        // S3 answers so for a missing file, unless the whole bucket may be listed.
        hint if hint.contains("_last_checkpoint") => (403, String::new()),
        _ => (404, String::new()),
    });
    let options = s3_options(&endpoint, "testsecret");
    let table = Lake::remote("s3://test", options).table("t");
    let error = table.create(Schema::new([Field::new("id", DataType::Long)])).await.unwrap_err();
    (error, puts.try_iter().count())
}

#[tokio::test]
async fn a_refused_commit_is_sent_once_and_is_not_in_doubt() {
    for (statuses, hint) in
        [(&[401], "credentials"), (&[403], "credentials"), (&[501], "put-if-absent")]
    {
        let (error, puts) = create_against(statuses).await;
        crate::support::assert_error(&error, ErrorKind::Refused, &[&statuses[0].to_string(), hint]);
        assert_eq!((error.is_in_doubt(), puts), (false, 1));
    }
}

#[tokio::test]
async fn a_refusal_after_a_failure_leaves_the_first_attempt_in_doubt() {
    let (error, _) = create_against(&[500, 403]).await;
    assert_eq!((error.kind(), error.is_in_doubt()), (ErrorKind::Unavailable, true));
}

#[test]
fn hadoops_older_schemes_are_known() {
    let azure = TableOptions::new().storage_option("azure_skip_signature", "true");
    Table::with_options("wasbs://lake@account.blob.core.windows.net/t", azure).unwrap();
    Table::with_options("s3n://lake/t", s3_options("http://127.0.0.1:1", "secret")).unwrap();
}

#[tokio::test]
async fn files_are_deleted_singly_where_azure_refuses_a_batch() {
    let (note, deletes) = mpsc::channel();
    let endpoint = serve(move |request| match request.strip_prefix("DELETE ") {
        Some(rest) => note.send(rest.to_owned()).map(|()| (202, String::new())).unwrap(),
        None => (400, String::new()),
    });
    let options = TableOptions::new()
        .storage_option("azure_endpoint", endpoint)
        .storage_option("allow_http", "true")
        .credentials(|| async { Ok(Credentials::azure_token("entra")) });
    let lake = Lake { url: "abfss://lake@me.dfs.core.windows.net".into(), options, _folder: None };
    lake.table("t").log().storage().file("a b").unwrap().delete().await.unwrap();
    let sent = deletes.try_recv().unwrap();
    assert!(sent.starts_with("/lake/t/a%20b ") && sent.contains("Bearer entra"), "{sent}");
}
