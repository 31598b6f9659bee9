//! Deleting one by one where Azure's batches are refused, as on OneLake.
//!
//! `object_store` deletes only in batches. Each part of a batch is a whole request, signed by
//! itself, so it can be sent as it is.

use std::fmt::Write;

use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse};
use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};

const BOUNDARY: &str = "batchresponse";

/// The deletes in `request`, if it is a batch.
pub(super) fn deletes_in(request: &HttpRequest) -> Option<Vec<HttpRequest>> {
    let uri = request.uri();
    uri.query()?.split('&').find(|pair| *pair == "comp=batch")?;
    let origin = format!("{}://{}", uri.scheme_str()?, uri.authority()?);
    let parts = str::from_utf8(request.body().as_bytes()?).ok()?.split("\r\nDELETE ").skip(1);
    let deletes = parts.map(|part| {
        let mut lines = part.lines().take_while(|line| !line.is_empty());
        let mut delete = HttpRequest::new(Vec::new().into());
        *delete.method_mut() = Method::DELETE;
        *delete.uri_mut() = format!("{origin}{}", lines.next()?.split(' ').next()?).parse().ok()?;
        for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
            delete.headers_mut().append(name.parse::<HeaderName>().ok()?, value.parse().ok()?);
        }
        Some(delete)
    });
    deletes.collect()
}

/// Sends `deletes`, and gives the reply that their batch would have had.
pub(super) async fn send_singly(
    client: &HttpClient,
    deletes: Vec<HttpRequest>,
) -> Result<HttpResponse, HttpError> {
    let mut body = String::new();
    for (number, delete) in deletes.into_iter().enumerate() {
        let reply = client.execute(delete).await?;
        let status = reply.status();
        // As the reply to the whole batch, it is retried or explained like any other.
        if !status.is_success() && status != StatusCode::NOT_FOUND {
            return Ok(reply);
        }
        let head = format!("Content-Type: application/http\r\nContent-ID: {number}");
        write!(
            body,
            "--{BOUNDARY}\r\n{head}\r\n\r\nHTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n\r\n"
        )
        .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
    }
    let mut reply = HttpResponse::new(format!("{body}--{BOUNDARY}--\r\n").into());
    let content_type = HeaderValue::from_static("multipart/mixed; boundary=batchresponse");
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(reply)
}
