//! The files, dated by the fake clock. Each change is atomic, and seen at once.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;
use chrono::DateTime;
use prodelta::object_store::path::Path;
use prodelta::object_store::{Error, ObjectMeta, Result};

use crate::Store;
use crate::catalog::Catalog;
use crate::oracle::Oracle;
use crate::world::{Clock, Shared};

pub(crate) struct Bucket {
    clock: Clock,
    pub(crate) store: Store,
    pub(crate) oracle: Shared<Oracle>,
    pub(crate) catalog: Catalog,
    files: BTreeMap<Path, (ObjectMeta, Bytes)>,
}

impl Bucket {
    pub(crate) fn new(clock: Clock, store: Store, oracle: Shared<Oracle>) -> Self {
        Self { clock, store, oracle, catalog: Catalog::default(), files: BTreeMap::new() }
    }

    pub(crate) fn get(&self, path: &Path) -> Result<(ObjectMeta, Bytes)> {
        let absent = || Error::NotFound { path: path.to_string(), source: "no such key".into() };
        self.files.get(path).cloned().ok_or_else(absent)
    }

    pub(crate) fn put(&mut self, path: &Path, bytes: Bytes, if_absent: bool) -> Result<()> {
        if if_absent && self.store != Store::WithoutPutIfAbsent && self.files.contains_key(path) {
            return Err(Error::AlreadyExists { path: path.to_string(), source: "taken".into() });
        }
        self.oracle.lock().witness(path.as_ref(), &bytes);
        let meta = ObjectMeta {
            location: path.clone(),
            last_modified: DateTime::from_timestamp_millis(self.clock.now_ms()).unwrap_or_default(),
            size: bytes.len() as u64,
            e_tag: None,
            version: None,
        };
        self.files.insert(path.clone(), (meta, bytes));
        Ok(())
    }

    pub(crate) fn delete(&mut self, path: &Path) {
        self.files.remove(path);
    }

    /// The files at any depth below `folder` whose paths sort after `after`, in order.
    pub(crate) fn list(&self, folder: &Path, after: &Path) -> impl Iterator<Item = &ObjectMeta> {
        let rest = self.files.range((Bound::Excluded(after.max(folder)), Bound::Unbounded));
        let below = format!("{folder}/");
        rest.map(|(_, (meta, _))| meta).filter(move |f| f.location.as_ref().starts_with(&below))
    }
}
