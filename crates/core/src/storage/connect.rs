//! From a path or URL to the store that holds it.

use std::fmt;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use url::Url;

#[cfg(feature = "cloud")]
use super::cloud::connect as cloud_store;
use super::{CredentialSource, StorageConfig};
use crate::{Context, Error, ErrorKind, Result};

/// What the keys that choose an identity have in their names, in any of their spellings.
const IDENTITY_KEYS: [&str; 7] =
    ["access_key", "account_key", "sas_", "token", "client_secret", "service_account", "profile"];

/// Credentials and other settings of a cloud store. `Debug` hides the values.
#[derive(Clone, Default)]
pub struct StoreOptions {
    /// Keys in lower case, with their values. A later one beats an earlier one.
    pub pairs: Vec<(String, String)>,
    /// Beats any keys among the pairs or in the environment.
    pub credentials: Option<CredentialSource>,
}

impl StoreOptions {
    /// The value of `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.pairs.iter().rfind(|(other, _)| other == key).map(|(_, value)| value.as_str())
    }

    /// Whether they say who to be.
    pub fn has_credentials(&self) -> bool {
        let is_identity = |key: &str| IDENTITY_KEYS.iter().any(|part| key.contains(part));
        self.credentials.is_some() || self.pairs.iter().any(|(key, _)| is_identity(key))
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.pairs.iter().map(|(key, _)| key)).finish()
    }
}

/// One bucket, container or file system.
#[derive(Clone)]
pub(super) struct Bucket {
    pub(super) id: BucketId,
    /// Any URL in it.
    pub(super) origin: Url,
    pub(super) store: Arc<dyn ObjectStore>,
    /// Set when reads may go to the file system directly.
    pub(super) local: Option<Arc<LocalFileSystem>>,
}

/// Equal for two URLs in one bucket, however their schemes are spelled.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct BucketId {
    service: String,
    name: String,
    /// Azure's storage account, where the URL names it.
    account: Option<String>,
}

impl BucketId {
    pub(super) fn of(url: &Url) -> Self {
        let service = match url.scheme() {
            "s3a" | "s3n" => "s3",
            "abfs" | "abfss" | "adl" | "azure" | "wasb" | "wasbs" => "az",
            other => other,
        };
        let host = url.host_str().unwrap_or_default();
        let (name, account) = match url.username() {
            container if service == "az" && !container.is_empty() => {
                (container, host.split('.').next())
            }
            _ => (host, None),
        };
        Self { service: service.into(), name: name.into(), account: account.map(Into::into) }
    }
}

/// The settings that decide, beside a URL, which server has a file.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Server {
    /// The address of the caller's own store.
    store: Option<usize>,
    options: Vec<(String, String)>,
}

impl Server {
    pub(super) fn of(config: &StorageConfig) -> Self {
        const PARTS_OF_KEYS: [&str; 5] = ["endpoint", "url", "account", "profile", "emulator"];
        let mut options = config.options.pairs.clone();
        options.retain(|(key, _)| PARTS_OF_KEYS.iter().any(|part| key.contains(part)));
        Self { store: config.store.as_ref().map(|store| Arc::as_ptr(store).addr()), options }
    }
}

impl Bucket {
    pub(super) fn connect(url: &Url, options: &StoreOptions, context: &Context) -> Result<Self> {
        let id = BucketId::of(url);
        if id.service == "file" {
            let local = Arc::new(LocalFileSystem::new().with_fsync(true));
            return Ok(Self { id, origin: url.clone(), store: local.clone(), local: Some(local) });
        }
        Ok(Self {
            store: cloud_store(&id.service, url, options, context)?,
            id,
            origin: url.clone(),
            local: None,
        })
    }
}

#[cfg(not(feature = "cloud"))]
fn cloud_store(_: &str, url: &Url, _: &StoreOptions, _: &Context) -> Result<Arc<dyn ObjectStore>> {
    Err(unknown_scheme(url).with_hint("Use a path, or build with the feature `cloud`."))
}

pub(super) fn unknown_scheme(url: &Url) -> Error {
    Error::unsupported(format!("`{}://` URLs are not supported", url.scheme()))
}

/// Whether `text` starts like `s3://` or `file:/`. One letter before the colon is a Windows drive.
pub(super) fn has_scheme(text: &str) -> bool {
    text.split_once(":/").is_some_and(|(scheme, _)| {
        scheme.len() > 1
            && scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    })
}

/// Parses a URL, or turns a path of the local file system into one.
pub(super) fn parse_location(text: &str) -> Result<Url> {
    if !has_scheme(text) {
        return local_url(text.as_ref());
    }
    // The text stays out of these messages: it may hold a secret.
    let url = Url::parse(text)
        .map_err(|e| Error::wrap(ErrorKind::Invalid, e).prefixed("the URL is not valid"))?;
    if url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err(Error::invalid("a table's URL cannot have a password, a query or a fragment")
            .with_hint("Give credentials as storage options. Write `?` as %3F and `#` as %23."));
    }
    if url.scheme() != "file" {
        return Ok(url);
    }
    let path = url.to_file_path().map_err(|()| {
        Error::invalid(format!("`{url}` names no local file")).with_hint("Start it with file:///.")
    })?;
    local_url(&path)
}

/// Resolves links and `..` in the part of `path` that exists, so that one table has one URL.
fn local_url(path: &std::path::Path) -> Result<Url> {
    let invalid = || Error::invalid(format!("`{}` is not a usable path", path.display()));
    let absolute = std::path::absolute(path).map_err(|_| invalid())?;
    let resolved = absolute.ancestors().find_map(|existing| {
        Some(existing.canonicalize().ok()?.join(absolute.strip_prefix(existing).ok()?))
    });
    Url::from_file_path(resolved.ok_or_else(invalid)?).map_err(|()| invalid())
}
