//! Credentials that expire, and asking for new ones in time.

use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use tokio::sync::Mutex;

use crate::{Context, Result};

/// Renewal starts this long before the expiry, or at half of a shorter life.
const MARGIN_MS: i64 = 5 * 60_000;
/// Credentials that seem expired already, as under a wrong clock, are still used this long.
const MIN_USE_MS: i64 = 1000;

/// Access to a cloud store. `Debug` shows no secret.
#[derive(Clone)]
#[cfg_attr(not(feature = "cloud"), expect(dead_code, reason = "only cloud stores read them"))]
pub struct Credentials {
    pub(super) secret: Secret,
    pub(super) expires_ms: Option<i64>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "cloud"), expect(dead_code, reason = "only cloud stores read them"))]
pub(super) enum Secret {
    Aws { key_id: String, secret_key: String, session_token: Option<String> },
    AzureSas(String),
    AzureToken(String),
    GcsToken(String),
}

/// Gives fresh [`Credentials`] each time that it is called.
pub type CredentialSource = Arc<dyn Fn() -> BoxFuture<'static, Result<Credentials>> + Send + Sync>;

impl Credentials {
    /// The keys of an AWS user or session.
    pub fn aws(
        key_id: impl Into<String>,
        secret_key: impl Into<String>,
        session_token: Option<String>,
    ) -> Self {
        let (key_id, secret_key) = (key_id.into(), secret_key.into());
        Self::of(Secret::Aws { key_id, secret_key, session_token })
    }

    /// A shared access signature of Azure, as the query of a URL.
    pub fn azure_sas(token: impl Into<String>) -> Self {
        Self::of(Secret::AzureSas(token.into()))
    }

    /// An access token of Microsoft Entra ID.
    pub fn azure_token(token: impl Into<String>) -> Self {
        Self::of(Secret::AzureToken(token.into()))
    }

    /// An OAuth access token of Google Cloud.
    pub fn gcs_token(token: impl Into<String>) -> Self {
        Self::of(Secret::GcsToken(token.into()))
    }

    /// The same credentials, to be replaced before `time`. Otherwise they are kept for good.
    #[must_use]
    pub fn expiring_at(self, time: DateTime<Utc>) -> Self {
        Self { expires_ms: Some(time.timestamp_millis()), ..self }
    }

    fn of(secret: Secret) -> Self {
        Self { secret, expires_ms: None }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("expires_ms", &self.expires_ms).finish_non_exhaustive()
    }
}

/// A secret that is fetched on first use, and again before it expires.
pub struct Renewed<T>(Mutex<Option<Held<T>>>);

struct Held<T> {
    secret: T,
    renew_ms: i64,
    expires_ms: i64,
}

impl<T: Clone> Renewed<T> {
    /// The secret. If it is due, `fetch` gives a new one with its expiry, while other callers wait.
    /// If that fails, the old one serves for as long as it is valid.
    pub async fn get<F>(&self, context: &Context, fetch: impl FnOnce() -> F) -> Result<T>
    where
        F: Future<Output = Result<(T, Option<i64>)>>,
    {
        let mut held = self.0.lock().await;
        if let Some(held) = held.as_ref().filter(|held| context.now_ms() < held.renew_ms) {
            return Ok(held.secret.clone());
        }
        let (fetched, now_ms) = (fetch().await, context.now_ms());
        let (secret, expires_ms) = match (fetched, held.take()) {
            (Ok((secret, expires_ms)), _) => (secret, expires_ms.unwrap_or(i64::MAX)),
            (Err(error), Some(old)) if now_ms < old.expires_ms => {
                tracing::warn!(%error, "the credentials were not renewed");
                (old.secret, old.expires_ms)
            }
            (Err(error), _) => return Err(error),
        };
        let margin_ms = (expires_ms.saturating_sub(now_ms) / 2).min(MARGIN_MS);
        let renew_ms = expires_ms.saturating_sub(margin_ms).max(now_ms.saturating_add(MIN_USE_MS));
        Ok(held.insert(Held { secret, renew_ms, expires_ms }).secret.clone())
    }
}

impl<T> Default for Renewed<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> fmt::Debug for Renewed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewed").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, future};

    use super::*;
    use crate::Error;

    #[test]
    fn a_secret_is_renewed_early_and_outlasts_a_failed_renewal() {
        let renewed = Renewed::default();
        let at = |minute: i64, fresh: Option<&'static str>| {
            let clock = Arc::new(move || minute * 60_000);
            let fresh = fresh.map(|it| (it, Some((minute + 60) * 60_000)));
            let fetch = || future::ready(fresh.ok_or_else(|| Error::invalid("no")));
            renewed.get(&Context { clock, ..Context::default() }, fetch).now_or_never()?.ok()
        };
        assert_eq!([at(0, Some("a")), at(54, Some("b"))], [Some("a"); 2]);
        assert_eq!([at(55, Some("b")), at(112, None)], [Some("b"); 2]);
        assert_eq!([at(115, None), at(115, Some("c"))], [None, Some("c")]);
    }
}
