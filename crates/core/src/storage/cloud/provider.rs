//! Handing renewed [`Credentials`] to `object_store`.

use std::fmt;
use std::sync::Arc;

use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::{AzureCredential, split_sas};
use object_store::gcp::GcpCredential;

use crate::storage::credentials::{CredentialSource, Credentials, Renewed, Secret};
use crate::{Context, Error, ErrorKind, Result};

/// Gives the credentials of one cloud, whose type is `T`.
pub(super) struct Provider<T> {
    source: CredentialSource,
    context: Context,
    held: Renewed<Arc<T>>,
}

pub(super) trait OfCloud: Sized + Send + Sync {
    const CLOUD: &str;

    /// `None` for a secret of another cloud, which must not be sent to this one.
    fn of(secret: Secret) -> Option<Self>;
}

impl<T> Provider<T> {
    pub(super) fn new(source: CredentialSource, context: &Context) -> Self {
        Self { source, context: context.clone(), held: Renewed::default() }
    }
}

impl<T: OfCloud> Provider<T> {
    async fn fetch(&self) -> Result<(Arc<T>, Option<i64>)> {
        let Credentials { secret, expires_ms } = (self.source)().await?;
        let unfit = || Error::invalid(format!("they are not valid for {}", T::CLOUD));
        Ok((Arc::new(T::of(secret).ok_or_else(unfit)?), expires_ms))
    }
}

#[async_trait::async_trait]
impl<T: OfCloud> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        self.held.get(&self.context, || self.fetch()).await.map_err(|error| {
            // Any other kind would be taken for a statement about the file that was asked for.
            let kind = if error.is_from_storage() { error.kind() } else { ErrorKind::Refused };
            let source = Box::new(error.with_kind(kind).prefixed("cannot get credentials"));
            object_store::Error::Generic { store: T::CLOUD, source }
        })
    }
}

impl OfCloud for AwsCredential {
    const CLOUD: &str = "S3";

    fn of(secret: Secret) -> Option<Self> {
        let Secret::Aws { key_id, secret_key, session_token: token } = secret else { return None };
        let is_usable = is_header_value(&key_id) && token.as_deref().is_none_or(is_header_value);
        is_usable.then_some(Self { key_id, secret_key, token })
    }
}

impl OfCloud for AzureCredential {
    const CLOUD: &str = "Azure";

    fn of(secret: Secret) -> Option<Self> {
        match secret {
            Secret::AzureSas(token) => split_sas(&token).ok().map(Self::SASToken),
            Secret::AzureToken(token) if is_header_value(&token) => Some(Self::BearerToken(token)),
            _ => None,
        }
    }
}

impl OfCloud for GcpCredential {
    const CLOUD: &str = "GCS";

    fn of(secret: Secret) -> Option<Self> {
        let Secret::GcsToken(bearer) = secret else { return None };
        is_header_value(&bearer).then_some(Self { bearer })
    }
}

/// `object_store` panics on anything else, such as a token with its line end.
fn is_header_value(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

impl<T> fmt::Debug for Provider<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").finish_non_exhaustive()
    }
}
