//! The HTTP client of the cloud stores: when it gives up on a request, and which replies are final.

use std::error::Error;
use std::pin::pin;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use futures::future::{Either, select};
use futures_timer::Delay;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, RetryError};

use super::azure_batch::{deletes_in, send_singly};
use crate::storage::refusal::CHECK_ACCESS;

const BAD_REQUEST: u16 = 400;
const NOT_IMPLEMENTED: u16 = 501;
/// How long a store may stay silent.
const PATIENCE: Duration = Duration::from_secs(30);
/// A smaller body is sent within that time.
const SMALL_BODY_BYTES: usize = 32 << 10;
/// Uploads get [`PATIENCE`] again for each this many bytes in flight, which allows for 0.5 Mbit/s.
const BYTES_PER_PATIENCE: usize = 2 << 20;

pub(in crate::storage) fn refusal_hint<'a>(
    request: &RetryError,
    mut causes: impl Iterator<Item = &'a (dyn Error + 'static)>,
) -> Option<&'static str> {
    // An attempt before the refused one may have landed. Only the text tells of attempts.
    if request.to_string().contains(" retries, max_retries") {
        return None;
    }
    let status = request.status().map(|status| status.as_u16());
    if status == Some(NOT_IMPLEMENTED) || causes.any(|cause| cause.is::<NotImplemented>()) {
        return Some(
            "The store does not implement the request. Writing needs put-if-absent, which older \
             S3-compatible stores lack.",
        );
    }
    matches!(status, Some(401 | 403)).then_some(CHECK_ACCESS)
}

#[derive(Debug)]
pub(super) struct Connector;

#[derive(Debug)]
struct Client {
    usual: HttpClient,
    /// `None` if the user has set a timeout for whole requests.
    uploads: Option<Uploads>,
    allows_http: bool,
}

/// A client's read timeout runs while a body is being sent, so large ones need a client without it.
#[derive(Debug)]
struct Uploads {
    options: ClientOptions,
    client: OnceLock<HttpClient>,
    patience: Duration,
    bytes_in_flight: AtomicUsize,
}

/// Counts as in flight until it is dropped.
struct InFlight<'a>(&'a AtomicUsize, usize);

#[derive(Debug)]
struct NotImplemented;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Client::new(options, PATIENCE).map(HttpClient::new)
    }
}

impl Client {
    /// `object_store` limits the time of a whole request, which fails any transfer on a slow link.
    /// Unless the user has set a timeout, we limit the silence instead.
    fn new(options: &ClientOptions, patience: Duration) -> object_store::Result<Self> {
        let is_set =
            |key| options.get_config_value(&key) != ClientOptions::new().get_config_value(&key);
        let allows_http = is_set(ClientConfigKey::AllowHttp);
        if is_set(ClientConfigKey::Timeout) || is_set(ClientConfigKey::ReadTimeout) {
            return Ok(Self {
                usual: ReqwestConnector::default().connect(options)?,
                uploads: None,
                allows_http,
            });
        }
        let options = options.clone().with_timeout_disabled();
        let usual =
            ReqwestConnector::default().connect(&options.clone().with_read_timeout(patience))?;
        let (client, bytes_in_flight) = Default::default();
        let uploads = Some(Uploads { options, client, patience, bytes_in_flight });
        Ok(Self { usual, uploads, allows_http })
    }
}

#[async_trait::async_trait]
impl HttpService for Client {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // The client would refuse it too, as a "builder error".
        if request.uri().scheme_str() == Some("http") && !self.allows_http {
            let error = crate::Error::invalid("the store's endpoint is plain http")
                .with_hint("Use https, or set the storage option allow_http=true.");
            return Err(HttpError::new(HttpErrorKind::Unknown, error));
        }
        let deletes = deletes_in(&request);
        let response = match &self.uploads {
            Some(uploads) if request.body().content_length() > SMALL_BODY_BYTES => {
                uploads.send(request).await?
            }
            _ => self.usual.execute(request).await?,
        };
        match (response.status().as_u16(), deletes) {
            (BAD_REQUEST, Some(deletes)) => send_singly(&self.usual, deletes).await,
            // `object_store` retries every 5xx reply, but gives up on this error.
            (NOT_IMPLEMENTED, _) => Err(HttpError::new(HttpErrorKind::Unknown, NotImplemented)),
            _ => Ok(response),
        }
    }
}

impl Uploads {
    /// The progress of a body cannot be seen, so the time allowed follows all that shares the link.
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let in_flight = InFlight(&self.bytes_in_flight, request.body().content_length());
        let mut most_bytes = in_flight.0.fetch_add(in_flight.1, Relaxed) + in_flight.1;
        let (mut reply, mut waits) = (pin!(self.client()?.execute(request)), 0);
        while waits <= most_bytes / BYTES_PER_PATIENCE {
            if let Either::Left((reply, _)) = select(&mut reply, Delay::new(self.patience)).await {
                return reply;
            }
            (most_bytes, waits) = (most_bytes.max(in_flight.0.load(Relaxed)), waits + 1);
        }
        Err(HttpError::new(HttpErrorKind::Timeout, io::Error::from(io::ErrorKind::TimedOut)))
    }

    /// Made on first use, as loading the certificates would slow down every short read.
    fn client(&self) -> Result<&HttpClient, HttpError> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let made = ReqwestConnector::default().connect(&self.options);
        let made = made.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        Ok(self.client.get_or_init(|| made))
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

impl fmt::Display for NotImplemented {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("501 Not Implemented")
    }
}

impl Error for NotImplemented {}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    /// Sends `bytes` to a server that takes them only after four times the client's patience.
    async fn send_to_a_slow_server(bytes: usize) -> Result<HttpResponse, HttpError> {
        let (server, patience) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Duration::from_millis(500));
        let mut request = HttpRequest::new(vec![0; bytes].into());
        *request.uri_mut() = format!("http://{}/", server.local_addr().unwrap()).parse().unwrap();
        std::thread::spawn(move || {
            let (mut client, _) = server.accept()?;
            std::thread::sleep(4 * patience);
            client.read_exact(&mut vec![0; bytes])?;
            client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")?;
            io::copy(&mut client, &mut io::sink())
        });
        Client::new(&ClientOptions::new().with_allow_http(true), patience)
            .unwrap()
            .call(request)
            .await
    }

    #[tokio::test]
    async fn the_time_that_a_request_may_take_grows_with_its_body() {
        let [small, medium, large] = [10, 1 << 20, 128 << 20].map(send_to_a_slow_server);
        let (small, medium, large) = futures::join!(small, medium, large);
        assert_eq!([small, medium].map(|it| it.unwrap_err().kind()), [HttpErrorKind::Timeout; 2]);
        assert_eq!(large.unwrap().status(), 200);
    }
}
