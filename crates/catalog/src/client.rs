//! Calls of the catalog's API: retries, and what its errors mean.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use prodelta_core::{Context, Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// How often a request is sent to a catalog that fails.
pub(crate) const MAX_SENDS: u32 = 4;
const MAX_MESSAGE_CHARS: usize = 500;
/// Unity Catalog 0.8 does not keep names unique, and says this of one that it has twice.
const NAME_TAKEN_TWICE: &str = "did not return a unique result";
pub(crate) const CHECK_ADDRESS: &str =
    "Check the catalog's address. It has no path as a rule, and is https unless it says http://.";

/// Carries requests to a catalog. The simulation has its own.
pub trait Transport: fmt::Debug + Send + Sync {
    /// Sends `request` once. After an error of kind `Unavailable`, it may have been carried out.
    fn send(&self, request: Request) -> BoxFuture<'_, Result<Reply>>;
}

/// A GET, or with a body a POST.
#[derive(Debug, Clone)]
pub struct Request {
    /// Below `/api/2.1/unity-catalog/`, with any query.
    pub path: String,
    /// Its JSON.
    pub body: Option<Value>,
}

/// What the catalog answered. It has no `Debug`, as it may hold credentials.
#[expect(missing_debug_implementations)]
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// Its JSON.
    pub body: Bytes,
}

/// A call that did not succeed.
#[derive(Debug)]
pub(crate) struct Failure {
    /// 0 without a reply.
    pub(crate) status: u16,
    /// The API's name for the error, if the reply has one.
    pub(crate) name: String,
    pub(crate) error: Error,
}

#[derive(Debug, Clone)]
pub(crate) struct Client {
    transport: Arc<dyn Transport>,
    pub(crate) context: Context,
}

impl Client {
    pub(crate) fn new(transport: Arc<dyn Transport>, context: Context) -> Self {
        Self { transport, context }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: String) -> Result<T, Failure> {
        self.insist(Request { path, body: None }).await
    }

    /// Posts what does no harm if it is carried out twice.
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: String,
        body: Value,
    ) -> Result<T, Failure> {
        self.insist(Request { path, body: Some(body) }).await
    }

    async fn insist<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        for sends in 1..MAX_SENDS {
            match self.send_once(request.clone()).await {
                Err(failure) if failure.may_pass() => self.pause(sends).await,
                done => return done,
            }
        }
        self.send_once(request).await
    }

    pub(crate) async fn pause(&self, sends: u32) {
        self.context.back_off(sends + 5).await;
    }

    pub(crate) async fn send_once<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<T, Failure> {
        let unanswered = |error| Failure { status: 0, name: String::new(), error };
        let Reply { status, body } = self.transport.send(request).await.map_err(unanswered)?;
        if !(200..300).contains(&status) {
            return Err(Failure::of_reply(status, &body));
        }
        // The parser's message could quote a credential.
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|_| {
            let message = "the reply is not what Unity Catalog's API gives";
            unanswered(Error::new(ErrorKind::Unavailable, message).with_hint(CHECK_ADDRESS))
        })
    }
}

impl Failure {
    fn of_reply(status: u16, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        // The Delta API nests its errors, and the general one does not.
        let details = body.get("error").filter(|it| it.is_object()).unwrap_or(&body);
        let name = details["type"].as_str().or(details["error_code"].as_str()).unwrap_or_default();
        let said = details["message"].as_str().unwrap_or("no message");
        let said = String::from_iter(said.chars().take(MAX_MESSAGE_CHARS));
        if status == 500 && said.contains(NAME_TAKEN_TWICE) {
            let error = Error::corrupt("the catalog has several tables with this name").with_hint(
                "The server let racing writers each create it, and no client can reach them. \
                 Use another name, and create the table before the writers start.",
            );
            return Self { status, name: name.to_owned(), error };
        }
        let kind = match status {
            401 | 403 | 501 => ErrorKind::Refused,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::Conflict,
            408 | 429 | 500.. => ErrorKind::Unavailable,
            _ => ErrorKind::Invalid,
        };
        let error = Error::new(kind, format!("the catalog answered {status}: {said}"));
        let error = match status {
            300..=399 => {
                error.with_hint("Redirects are not followed. Give the catalog's own address.")
            }
            401 => error.with_hint("Check the token, and that it is set for this address."),
            403 => error.with_hint("Check the grants on the table, its schema and its catalog."),
            404 if name.is_empty() => error.with_hint(CHECK_ADDRESS),
            _ => error,
        };
        Self { status, name: name.to_owned(), error }
    }

    /// Whether the same request may succeed later.
    pub(crate) fn may_pass(&self) -> bool {
        self.error.kind() == ErrorKind::Unavailable
    }

    /// Whether the request may be carried out in spite of this, now or later.
    pub(crate) fn leaves_doubt(&self) -> bool {
        self.may_pass() && self.status != 429
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_the_server_has_twice_is_damage_and_is_not_tried_again() {
        let body = br#"{"error": {"message": "Query did not return a unique result: 2 results"}}"#;
        assert_eq!(Failure::of_reply(500, body).error.kind(), ErrorKind::Corrupt);
        assert!(Failure::of_reply(500, b"{}").may_pass());
    }
}
