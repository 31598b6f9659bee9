//! A store that turns a request down is not asked again, and leaves nothing in doubt.
#![cfg(feature = "cloud")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use prodelta::{DataType, Error, ErrorKind, Field, Schema};

use super::*;

/// Creates a table on an empty S3 bucket that answers its PUTs with `statuses`, repeating the last.
/// Gives the error, and the number of PUTs.
async fn create_against(statuses: &'static [u16]) -> (Error, usize) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = s3_options(&format!("http://{}", server.local_addr().unwrap()), "testsecret");
    let (count_put, puts) = mpsc::channel();
    std::thread::spawn(move || {
        let mut statuses = statuses.iter().chain(std::iter::repeat(&statuses[statuses.len() - 1]));
        for mut client in server.incoming().flatten() {
            let mut request = BufReader::new(&client);
            let lines = request.by_ref().lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            request.read_exact(&mut vec![0; length.map_or(0, |it| it.parse().unwrap())]).unwrap();
            // A client drops the request that has lost a race.
            let Some(first) = head.first() else { continue };
            let (status, body) = match first {
                put if put.starts_with("PUT") => {
                    count_put.send(()).unwrap();
                    (*statuses.next().unwrap(), "")
                }
                list if list.contains("list-type") => {
                    (200, "<ListBucketResult></ListBucketResult>")
                }
                // S3 answers so for a missing file, unless the whole bucket may be listed.
                hint if hint.contains("_last_checkpoint") => (403, ""),
                _ => (404, ""),
            };
            let head = format!(
                "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}",
                body.len()
            );
            drop(write!(client, "{head}\r\n\r\n{body}"));
        }
    });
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
