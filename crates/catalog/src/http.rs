//! Requests to the catalog over HTTP. Only this file sees the token.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use prodelta_core::storage::Renewed;
use prodelta_core::{Context, ENGINE, Error, ErrorKind, Result};
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, redirect};
use serde::Deserialize;

use crate::client::CHECK_ADDRESS;
use crate::settings::{Identity, Settings};
use crate::{Reply, Request, Transport};

const TIMEOUT: Duration = Duration::from_secs(60);
/// A shorter token is a placeholder such as `none`, which would match harmless words.
const MIN_SECRET_BYTES: usize = 8;

pub(crate) struct Http {
    settings: Settings,
    context: Context,
    client: reqwest::Client,
    oauth_token: Renewed<String>,
}

impl Http {
    pub(crate) fn new(settings: Settings, context: Context) -> Result<Self> {
        // A redirect, or the proxy of a local address, would take the token elsewhere.
        let builder = reqwest::Client::builder().redirect(redirect::Policy::none());
        let builder = if settings.is_loopback() { builder.no_proxy() } else { builder };
        let agent = ENGINE.replace(" version ", "/");
        let client = builder.user_agent(agent).timeout(TIMEOUT).build().map_err(unreachable)?;
        Ok(Self { settings, context, client, oauth_token: Renewed::default() })
    }

    async fn token(&self) -> Result<Option<String>> {
        match &self.settings.identity {
            Identity::Anonymous => Ok(None),
            Identity::Token(token) => Ok(Some(token.clone())),
            Identity::Client { id, secret } => {
                self.oauth_token.get(&self.context, || self.log_in(id, secret)).await.map(Some)
            }
        }
    }

    async fn log_in(&self, id: &str, secret: &str) -> Result<(String, Option<i64>)> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: u32,
        }
        let request = (self.client.post(format!("{}oidc/v1/token", self.settings.server)))
            .basic_auth(id, Some(secret))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body("grant_type=client_credentials&scope=all-apis");
        let (now_ms, Reply { status, body }) = (self.context.now_ms(), exchange(request).await?);
        let grant: Grant = serde_json::from_slice(&body).map_err(|_| {
            let passes = status == 429 || status >= 500;
            let kind = if passes { ErrorKind::Unavailable } else { ErrorKind::Refused };
            Error::new(kind, format!("the workspace gave no token for the client (HTTP {status})"))
        })?;
        Ok((grant.access_token, Some(now_ms + 1000 * i64::from(grant.expires_in))))
    }
}

impl Transport for Http {
    fn send(&self, Request { path, body }: Request) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            let url = format!("{}api/2.1/unity-catalog/{path}", self.settings.server);
            let request = match body {
                Some(body) => self
                    .client
                    .post(url)
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.to_string()),
                None => self.client.get(url),
            };
            let token = self.token().await?;
            let mut reply =
                exchange(token.iter().fold(request, RequestBuilder::bearer_auth)).await?;
            // A server may quote the token that it turns down.
            if let Some(token) =
                token.filter(|it| reply.status >= 300 && it.len() >= MIN_SECRET_BYTES)
            {
                reply.body = Bytes::from(String::from_utf8_lossy(&reply.body).replace(&token, "…"));
            }
            Ok(reply)
        })
    }
}

async fn exchange(request: RequestBuilder) -> Result<Reply> {
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status().as_u16();
    Ok(Reply { status, body: response.bytes().await.map_err(unreachable)? })
}

fn unreachable(error: reqwest::Error) -> Error {
    let first: &dyn std::error::Error = &error;
    let causes = std::iter::successors(Some(first), |cause| cause.source());
    let causes = Vec::from_iter(causes.map(ToString::to_string)).join(": ");
    let kind = if error.is_builder() { ErrorKind::Invalid } else { ErrorKind::Unavailable };
    Error::new(kind, format!("cannot reach the catalog: {causes}")).with_hint(CHECK_ADDRESS)
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Http").field(&self.settings.server.as_str()).finish()
    }
}
