//! A table's place on a store, and the files that its log may point to.

#[cfg(feature = "cloud")]
mod cloud;
mod connect;
mod copy;
mod credentials;
mod home;
mod https;
mod local_listing;
mod location;
mod new_file;
mod no_links;
mod redact;
mod refusal;
mod spelling;
mod upload;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, PoisonError};

use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::ObjectStore;
use object_store::path::Path;
use percent_encoding::{percent_decode_str, percent_encode_byte};
use url::{Position, Url};

pub use self::connect::StoreOptions;
use self::connect::{Bucket, BucketId, Server, has_scheme};
pub use self::copy::link_all;
pub use self::credentials::{CredentialSource, Credentials, Renewed};
pub use self::home::no_such_name;
use self::home::{Home, Prefix};
use self::https::native_url;
use self::local_listing::list_local;
use self::location::absent_as_none;
pub use self::location::{Fetched, FileInfo, Location};
pub use self::new_file::{NewFile, NewFileSet};
pub use self::redact::redacted;
pub(crate) use self::refusal::{is_denied_by_system, refusal_hint};
pub use self::spelling::{Spellings, folded};
pub use self::upload::Upload;
use crate::tasks::TryStream;
use crate::{Context, Error, ErrorKind, Result, Runtime};

/// Requests in flight to a remote store, where latency and not the CPU sets the pace.
const REMOTE_CONCURRENCY: usize = 128;
const LOCAL_CONCURRENCY: usize = 8;

/// Besides letters and digits, the ASCII that Java's `URI` leaves as it is in a path.
const PLAIN_IN_LOG: &str = "/=-_.~!$&'()*+,:;@";

/// How to reach a table.
#[derive(Clone, Default)]
pub struct StorageConfig {
    /// The caller's own store, rooted at the URL's bucket.
    pub store: Option<Arc<dyn ObjectStore>>,
    /// Credentials and other settings of a cloud store.
    pub options: StoreOptions,
    /// Places outside the table's bucket into which its log may point.
    pub allowed_paths: Vec<String>,
    /// What the table's operations may use.
    pub context: Context,
}

/// The folder of one table. Cheap to clone.
#[derive(Clone)]
pub struct Storage(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    /// The location as the caller spelled it.
    name: String,
    home: Home,
    allowed: Vec<Prefix>,
    context: Context,
    server: Server,
}

impl Storage {
    /// The table at a path or URL. No request is made.
    pub fn open(location: &str, config: StorageConfig) -> Result<Self> {
        Self::new(location, Home::Fixed(Prefix::open(location, &config)?), config)
    }

    /// The table that a catalog has under `name`. It has no files until it is [bound](Self::bind).
    #[doc(hidden)]
    pub fn named(name: &str, config: StorageConfig) -> Result<Self> {
        Self::new(name, Home::Named { root: Arc::default(), below: Path::ROOT }, config)
    }

    fn new(name: &str, home: Home, mut config: StorageConfig) -> Result<Self> {
        let server = Server::of(&config);
        config.store = None;
        let allowed = config.allowed_paths.iter().map(|prefix| {
            // Options for one cloud mean nothing to another.
            let plain = || StorageConfig { options: StoreOptions::default(), ..config.clone() };
            Prefix::open(prefix, &config).or_else(|_| Prefix::open(prefix, &plain()))
        });
        let (name, allowed) = (name.to_owned(), allowed.collect::<Result<_>>()?);
        Ok(Self(Arc::new(Inner { name, home, allowed, context: config.context, server })))
    }

    /// Makes a [name](Self::named) lead to the folder at `location`, for all who have it.
    #[doc(hidden)]
    pub fn bind(&self, location: &str, config: &StorageConfig) -> Result<()> {
        if let Home::Named { root, .. } = &self.0.home {
            let folder = Prefix::open(location, config)?;
            *root.write().unwrap_or_else(PoisonError::into_inner) = Some(folder);
        }
        Ok(())
    }

    /// Whether the table is known by its name in a catalog, or lies below one that is.
    pub fn is_named(&self) -> bool {
        matches!(self.0.home, Home::Named { .. })
    }

    /// The table in the folder `relative`, reached in the same way.
    pub fn below(&self, relative: &str) -> Result<Self> {
        let name = format!("{}/{relative}", self.0.name.trim_end_matches('/'));
        Ok(self.moved(name, self.0.home.at(join(self.0.home.path(), relative)?)))
    }

    /// If this is the table at `folder/NAME` below another, that one and `NAME`.
    pub fn above(&self, folder: &str) -> Option<(Self, String)> {
        let (parent, own) = self.0.home.path().as_ref().rsplit_once('/')?;
        let (path, last) = parent.rsplit_once('/').unwrap_or(("", parent));
        let home = self.0.home.at(Path::parse(path).ok().filter(|_| last == folder)?);
        let name = self.0.name.trim_end_matches('/');
        let spelled = name.strip_suffix(&format!("/{folder}/{own}")).map(str::to_owned);
        Some((self.moved(spelled.unwrap_or(format!("{name}/../..")), home), own.to_owned()))
    }

    fn moved(&self, name: String, home: Home) -> Self {
        Self(Arc::new(Inner { name, home, ..Inner::clone(&self.0) }))
    }

    /// The absolute URL of the folder. Until a catalog has given one, it is the table's name.
    pub fn url(&self) -> String {
        self.0.home.prefix().map_or_else(|_| self.0.name.clone(), |home| home.url().into())
    }

    /// Another table, at a [URL](Self::url) that this one's log gives. It must lie where a file of
    /// this table [could](Self::resolve).
    pub fn other_table(&self, url: &str) -> Result<Self> {
        Url::parse(url).map_err(|_| Error::corrupt(format!("`{url}` is no URL")))?;
        let Location { bucket, path, .. } = self.resolve(url)?;
        Ok(self.moved(url.to_owned(), Home::Fixed(Prefix { bucket, path })))
    }

    /// The runtime, cache, clock and IDs of the table's operations.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The memory, threads and requests that work on this table may use.
    pub fn runtime(&self) -> &Runtime {
        &self.0.context.runtime
    }

    /// The same table, read from storage alone.
    #[must_use]
    pub fn without_cache(&self) -> Self {
        let mut inner = Inner::clone(&self.0);
        inner.context.cache = None;
        Self(Arc::new(inner))
    }

    /// The folder, however it was spelled, for a cache's keys.
    pub fn place(&self) -> impl fmt::Debug + use<> {
        self.folder()
    }

    /// Whether both are one folder, however they were spelled, or by whatever links.
    pub fn is_same_folder(&self, other: &Self) -> bool {
        let real =
            |table: &Self| table.file("any").ok()?.local_path()?.parent()?.canonicalize().ok();
        self.folder() == other.folder()
            || real(self).is_some_and(|folder| Some(folder) == real(other))
    }

    /// Whether a URL surely leads both to the same file. Two endpoints may each have a bucket of
    /// one name.
    pub fn has_same_server(&self, other: &Self) -> bool {
        self.0.server == other.0.server
    }

    /// A name that leads nowhere stands for itself.
    fn folder(&self) -> Result<(BucketId, Path), String> {
        let home = self.0.home.prefix().map_err(|_| self.0.name.clone())?;
        Ok((home.bucket.id.clone(), home.path.clone()))
    }

    /// Whether the folder is on a local disk that is read directly.
    pub fn is_local(&self) -> bool {
        self.0.home.prefix().is_ok_and(|home| home.bucket.local.is_some())
    }

    /// How many small files to request at once.
    pub fn concurrency(&self) -> usize {
        if self.is_local() { LOCAL_CONCURRENCY } else { REMOTE_CONCURRENCY }
    }

    /// The file at `relative`, which is not percent-encoded.
    pub fn file(&self, relative: &str) -> Result<Location> {
        let home = self.0.home.prefix()?;
        Ok(self.locate(&home, &home.bucket, join(&home.path, relative)?))
    }

    /// The file that a path in the log names: a URI, relative to the table or absolute.
    ///
    /// A log is data from elsewhere, so it may point only into the table's own bucket or file
    /// system, and into the allowed paths.
    pub fn resolve(&self, uri: &str) -> Result<Location> {
        if !has_scheme(uri) {
            return self.file(&decode(uri)?);
        }
        let url = Url::parse(uri).map_err(|error| {
            Error::wrap(ErrorKind::Corrupt, error).prefixed(format!("`{uri}` is not a valid path"))
        })?;
        let home = self.0.home.prefix()?;
        let native = native_url(&url).filter(|_| BucketId::of(&url) != home.bucket.id);
        let url = native.map_or(url, |(native, _)| native);
        let (id, path) = (BucketId::of(&url), join(&Path::ROOT, &decode(url.path())?)?);
        if id == home.bucket.id {
            return Ok(self.locate(&home, &home.bucket, path));
        }
        let allows = |prefix: &&Prefix| prefix.bucket.id == id && path.prefix_matches(&prefix.path);
        match self.0.allowed.iter().find(allows) {
            Some(prefix) => {
                Ok(Location { name: uri.into(), ..self.locate(&home, &prefix.bucket, path) })
            }
            None => Err(Error::invalid(format!("the log points outside the table's store: {uri}"))
                .with_hint("If you trust the table, allow that place with `allow_path`.")
                .with_option("allow_path")),
        }
    }

    /// A path in the log as Hadoop spells it: absolute, and not percent-encoded.
    pub fn hadoop_path(&self, uri: &str) -> Result<String> {
        if has_scheme(uri) {
            return Ok(decode(uri)?.into_owned());
        }
        let Location { bucket, path, .. } = self.resolve(uri)?;
        Ok(format!("{}/{path}", &bucket.origin[..Position::BeforePath]))
    }

    /// The path of `location` within the table's folder, if it lies there.
    pub fn relative<'a>(&self, location: &'a Location) -> Option<&'a str> {
        let home = self.0.home.prefix().ok()?;
        strip_folder(&location.path, &home.path).filter(|_| location.bucket.id == home.bucket.id)
    }

    /// The files directly in `folder` whose names sort after `after`, in no order.
    pub async fn list_folder(&self, folder: &str, after: &str) -> Result<Vec<(String, FileInfo)>> {
        let (folder, after) = (self.file(folder)?, after.to_owned());
        if let Some(path) = folder.local_path() {
            let listed =
                list_local(self.runtime(), path, after).await.map_err(folder.with_context());
            return Ok(absent_as_none(listed)?.unwrap_or_default());
        }
        let listing = match after.as_str() {
            "" => folder.store().list(Some(&folder.path)),
            _ => folder.store().list_with_offset(Some(&folder.path), &join(&folder.path, &after)?),
        };
        let direct = listing.map_err(folder.with_context()).try_filter_map(|meta| {
            let name = strip_folder(&meta.location, &folder.path);
            let name = name.filter(|name| !name.contains('/') && **name > *after);
            future::ok(name.map(|name| (name.to_owned(), FileInfo::of(&meta))))
        });
        direct.try_collect().await
    }

    /// Every file of the table at any depth, in no order.
    pub fn list_all(&self) -> TryStream<(Location, FileInfo)> {
        let (storage, home) = match self.0.home.prefix() {
            Ok(home) => (self.clone(), home.into_owned()),
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        let listing = home.bucket.store.list(Some(&home.path)).map_err(Error::from);
        let located = listing.map_ok(move |meta| {
            let info = FileInfo::of(&meta);
            (storage.locate(&home, &home.bucket, meta.location), info)
        });
        located.boxed()
    }

    /// The paths on the store of the table's files at any depth, from about `first` on. Most stores
    /// give them in order.
    pub fn list_from(&self, first: &str) -> TryStream<Path> {
        let Prefix { bucket, path } = &match self.0.home.prefix() {
            Ok(home) => home.into_owned(),
            Err(error) => return stream::iter([Err(error)]).boxed(),
        };
        // A listing starts after its offset.
        let before = &first[..first.floor_char_boundary(first.len().saturating_sub(1))];
        let offset = Path::parse(before).unwrap_or_default();
        let listing = bucket.store.list_with_offset(Some(path), &offset);
        listing.map_ok(|meta| meta.location).map_err(Error::from).boxed()
    }

    fn locate(&self, home: &Prefix, bucket: &Arc<Bucket>, path: Path) -> Location {
        let name = match strip_folder(&path, &home.path) {
            Some(relative) => relative.into(),
            None => format!("/{path}").into(),
        };
        Location { bucket: bucket.clone(), path, name, runtime: self.runtime().clone() }
    }
}

/// The spelling in the log of a path within the table. It is exactly Spark's, as engines compare
/// spellings: with another, their removes miss our adds, and Spark's vacuum deletes live files.
pub fn encode_path(relative: &str) -> String {
    // Before the first slash, a colon would be taken for the end of a scheme.
    let has_early_colon = relative.split('/').next().is_some_and(|first| first.contains(':'));
    let mut encoded = String::from(if has_early_colon { "./" } else { "" });
    for c in relative.chars() {
        let is_plain = match c.is_ascii() {
            true => c.is_ascii_alphanumeric() || PLAIN_IN_LOG.contains(c),
            false => !c.is_control() && !c.is_whitespace(),
        };
        match is_plain {
            true => encoded.push(c),
            false => encoded.extend(c.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte)),
        }
    }
    encoded
}

fn decode(uri: &str) -> Result<Cow<'_, str>> {
    let decoded = percent_decode_str(uri).decode_utf8();
    decoded.map_err(|_| Error::corrupt(format!("the path `{uri}` is not UTF-8 once decoded")))
}

/// Follows `path` from `base`, or from the bucket's root if it starts with a slash.
fn join(base: &Path, path: &str) -> Result<Path> {
    let base = if path.starts_with('/') { "" } else { base.as_ref() };
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.pop().is_some() => {}
            _ => parts.push(part),
        }
    }
    Path::parse(parts.join("/")).map_err(|error| {
        Error::wrap(ErrorKind::Invalid, error).prefixed(format!("`{path}` is not a usable path"))
    })
}

fn strip_folder<'a>(path: &'a Path, folder: &Path) -> Option<&'a str> {
    let rest = path.as_ref().strip_prefix(folder.as_ref())?;
    if folder.is_root() { Some(rest) } else { rest.strip_prefix('/') }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Storage").field(&self.0.name).finish()
    }
}

impl fmt::Debug for StorageConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StorageConfig").field("options", &self.options).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;

    use super::*;

    fn remote(allowed: &[&str]) -> Storage {
        let config = StorageConfig {
            store: Some(Arc::new(InMemory::new())),
            allowed_paths: allowed.iter().map(|path| (*path).to_owned()).collect(),
            ..Default::default()
        };
        Storage::open("s3://lake/my%20table", config).unwrap()
    }

    #[test]
    fn a_log_path_is_decoded_once() {
        let location = remote(&[]).resolve("p=a%253Ab%20c+d/f").unwrap();
        assert_eq!(location.path().as_ref(), "my table/p=a%3Ab c+d/f");
        assert_eq!(remote(&[]).resolve(&encode_path("p=a%3Ab c+d/f")).unwrap(), location);
    }

    #[test]
    fn a_path_is_escaped_as_spark_escapes_it() {
        for (path, logged) in [
            ("p=a@b+(c),'d'*é/t=1:2/f", "p=a@b+(c),'d'*é/t=1:2/f"),
            ("p=a b%#?[\u{3000}/f", "p=a%20b%25%23%3F%5B%E3%80%80/f"),
            ("ab:/f", "./ab:/f"),
        ] {
            assert_eq!(encode_path(path), logged);
            assert_eq!(remote(&[]).resolve(logged).unwrap(), remote(&[]).file(path).unwrap());
        }
    }

    #[test]
    fn spellings_of_one_place_are_equal() {
        let storage = remote(&[]);
        let plain = storage.resolve("a/f").unwrap();
        for other in ["s3a://lake/my%20table/a/f", "/my%20table/a/f", "../my%20table/./a//f"] {
            assert_eq!(storage.resolve(other).unwrap(), plain, "{other}");
        }
        assert_eq!(storage.relative(&plain), Some("a/f"));
        assert_eq!(storage.relative(&storage.resolve("../my%20table2/f").unwrap()), None);
    }

    #[test]
    fn a_remote_log_reaches_only_allowed_places() {
        for uri in ["file:///srv/data/f", "s3://other/f", "../../f"] {
            assert!(remote(&[]).resolve(uri).is_err(), "{uri}");
        }
        let storage = remote(&["file:///srv/data"]);
        assert!(storage.resolve("file:/srv/data/f").unwrap().local_path().is_some());
        for uri in ["file:///srv/data2/f", "file:///srv/data/../f", "file:///srv/data/..%2Ff"] {
            assert!(storage.resolve(uri).is_err(), "{uri}");
        }
    }

    #[test]
    fn a_secret_in_a_url_is_refused_and_not_repeated() {
        let error = Storage::open("s3://key:hunter2@lake/t", StorageConfig::default()).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
}
