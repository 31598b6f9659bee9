//! From a path or URL to the store that holds it.

use std::fmt;
use std::sync::Arc;

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use url::Url;

use crate::{Error, ErrorKind, Result};

/// Credentials and other settings of a cloud store. `Debug` hides the values.
#[derive(Clone, Default)]
pub struct StoreOptions(pub Vec<(String, String)>);

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(key, _)| key)).finish()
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

impl Bucket {
    pub(super) fn connect(url: &Url, options: &StoreOptions) -> Result<Self> {
        let id = BucketId::of(url);
        if id.service == "file" {
            let local = Arc::new(LocalFileSystem::new().with_fsync(true));
            return Ok(Self { id, origin: url.clone(), store: local.clone(), local: Some(local) });
        }
        Ok(Self {
            store: cloud_store(&id.service, url, options)?,
            id,
            origin: url.clone(),
            local: None,
        })
    }
}

#[cfg(feature = "cloud")]
fn cloud_store(service: &str, url: &Url, options: &StoreOptions) -> Result<Arc<dyn ObjectStore>> {
    // `object_store` does not know Hadoop's older schemes.
    let scheme = match url.scheme() {
        "s3n" => "s3",
        "wasb" | "wasbs" => "abfss",
        other => other,
    };
    let known = format!("{scheme}{}", &url[url::Position::AfterScheme..]);
    macro_rules! build {
        ($builder:ty) => {{
            let mut builder =
                <$builder>::from_env().with_url(known).with_http_connector(super::http::Connector);
            for (key, value) in &options.0 {
                builder = builder.with_config(key.to_ascii_lowercase().parse()?, value);
            }
            Ok(Arc::new(builder.build()?))
        }};
    }
    match service {
        "s3" => build!(object_store::aws::AmazonS3Builder),
        "gs" => build!(object_store::gcp::GoogleCloudStorageBuilder),
        "az" => build!(object_store::azure::MicrosoftAzureBuilder),
        _ => Err(unknown_scheme(url).with_hint("Use a path, or a file, s3, gs, az or abfss URL.")),
    }
}

#[cfg(not(feature = "cloud"))]
fn cloud_store(_: &str, url: &Url, _: &StoreOptions) -> Result<Arc<dyn ObjectStore>> {
    Err(unknown_scheme(url).with_hint("Use a path, or build with the feature `cloud`."))
}

fn unknown_scheme(url: &Url) -> Error {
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
