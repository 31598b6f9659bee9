//! Telling a store's refusal, which no retry changes, from a failure that may pass.

use std::error::Error;
use std::io;

const CHECK_ACCESS: &str = "Check the credentials, and that they allow this on the table's folder.";

/// What to do about `error`, if it is a refusal. A refused request has had no effect.
pub(crate) fn refusal_hint(error: &object_store::Error) -> Option<&'static str> {
    use object_store::Error::{PermissionDenied, Unauthenticated};
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    #[cfg(feature = "cloud")]
    if let Some(request) = causes.clone().find_map(|cause| cause.downcast_ref()) {
        return http::refusal_hint(request, causes);
    }
    let is_denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
        || causes.any(|cause| cause.downcast_ref().is_some_and(is_denied_by_system));
    is_denied.then_some(CHECK_ACCESS)
}

pub(crate) fn is_denied_by_system(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}

#[cfg(feature = "cloud")]
pub(super) mod http {
    use std::error::Error;
    use std::fmt;

    use object_store::client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpService, ReqwestConnector,
    };
    use object_store::{ClientOptions, RetryError};

    const NOT_IMPLEMENTED: u16 = 501;

    pub(super) fn refusal_hint<'a>(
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
                "The store does not implement the request. Writing needs put-if-absent, which \
                 older S3-compatible stores lack.",
            );
        }
        matches!(status, Some(401 | 403)).then_some(super::CHECK_ACCESS)
    }

    /// `object_store` retries every 5xx reply. This turns a 501 into an error that it gives up on.
    #[derive(Debug)]
    pub(crate) struct Connector;

    #[derive(Debug)]
    struct Client(HttpClient);

    #[derive(Debug)]
    struct NotImplemented;

    impl HttpConnector for Connector {
        fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
            Ok(HttpClient::new(Client(ReqwestConnector::default().connect(options)?)))
        }
    }

    #[async_trait::async_trait]
    impl HttpService for Client {
        async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
            let response = self.0.execute(request).await?;
            match response.status().as_u16() {
                NOT_IMPLEMENTED => Err(HttpError::new(HttpErrorKind::Unknown, NotImplemented)),
                _ => Ok(response),
            }
        }
    }

    impl fmt::Display for NotImplemented {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("501 Not Implemented")
        }
    }

    impl Error for NotImplemented {}
}
