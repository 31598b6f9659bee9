//! Telling a store's refusal, which no retry changes, from a failure that may pass.

use std::error::Error;
use std::io;

pub(super) const CHECK_ACCESS: &str =
    "Check the credentials, and that they allow this on the table's folder.";

/// What to do about `error`, if it is a refusal. A refused request has had no effect.
pub(crate) fn refusal_hint(error: &object_store::Error) -> Option<&'static str> {
    use object_store::Error::{PermissionDenied, Unauthenticated};
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    #[cfg(feature = "cloud")]
    if let Some(request) = causes.clone().find_map(|cause| cause.downcast_ref()) {
        return super::cloud::http::refusal_hint(request, causes);
    }
    let is_denied = matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
        || causes.any(|cause| cause.downcast_ref().is_some_and(is_denied_by_system));
    is_denied.then_some(CHECK_ACCESS)
}

pub(crate) fn is_denied_by_system(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
}
