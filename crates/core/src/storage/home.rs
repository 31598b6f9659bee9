//! A table's folder: known from the start, or once a catalog has said where a name leads.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use object_store::path::Path;
use url::Url;

use super::connect::{Bucket, BucketId, parse_location};
use super::https::native_url;
use super::{StorageConfig, decode, join};
use crate::{Error, Result};

/// A folder in a bucket.
#[derive(Clone)]
pub(super) struct Prefix {
    pub(super) bucket: Arc<Bucket>,
    pub(super) path: Path,
}

impl Prefix {
    /// The folder at a path or URL. No request is made.
    pub(super) fn open(location: &str, config: &StorageConfig) -> Result<Self> {
        let mut url = parse_location(location)?;
        let bucket = match config.store.clone() {
            Some(store) => {
                Bucket { id: BucketId::of(&url), origin: url.clone(), store, local: None }
            }
            None => {
                let mut options = config.options.clone();
                if let Some((native, region)) = native_url(&url) {
                    options.pairs.extend(region.map(|region| ("aws_region".to_owned(), region)));
                    url = native;
                }
                Bucket::connect(&url, &options, &config.context)?
            }
        };
        Ok(Self { bucket: Arc::new(bucket), path: join(&Path::ROOT, &decode(url.path())?)? })
    }

    pub(super) fn url(&self) -> Url {
        let mut url = self.bucket.origin.clone();
        url.set_path(&super::encode_path(self.path.as_ref()));
        url
    }
}

#[derive(Clone)]
pub(super) enum Home {
    Fixed(Prefix),
    /// The folder `below` the one that a name stands for. All who have the name share the `root`.
    Named {
        root: Arc<RwLock<Option<Prefix>>>,
        below: Path,
    },
}

impl Home {
    /// Fails for a name that leads nowhere.
    pub(super) fn prefix(&self) -> Result<Cow<'_, Prefix>> {
        let (root, below) = match self {
            Self::Fixed(prefix) => return Ok(Cow::Borrowed(prefix)),
            Self::Named { root, below } => (root, below),
        };
        let root = root.read().unwrap_or_else(PoisonError::into_inner).clone();
        let root = root.ok_or_else(no_such_name)?;
        Ok(Cow::Owned(Prefix { path: join(&root.path, below.as_ref())?, ..root }))
    }

    /// The path from the bucket's root, or from the named folder.
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Fixed(Prefix { path, .. }) | Self::Named { below: path, .. } => path,
        }
    }

    /// The home whose [`Self::path`] is `path`.
    pub(super) fn at(&self, path: Path) -> Self {
        match self {
            Self::Fixed(prefix) => Self::Fixed(Prefix { bucket: prefix.bucket.clone(), path }),
            Self::Named { root, .. } => Self::Named { root: root.clone(), below: path },
        }
    }
}

/// The error for a name under which a catalog has no table.
pub fn no_such_name() -> Error {
    Error::not_found("the catalog has no such table")
        .with_hint("Check the name. Writing rows to it creates a table.")
}
