//! The files, dated by the fake clock. Each change is atomic, and seen at once.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use chrono::DateTime;
use prodelta::object_store::path::Path;
use prodelta::object_store::{Error, ObjectMeta, Result};
use tokio::sync::Notify;

use crate::Store;
use crate::catalog::Catalog;
use crate::oracle::Oracle;
use crate::world::{Clock, Shared};

pub(crate) const LAKE_FOLDER: &str = "tables";

pub(crate) struct Bucket {
    clock: Clock,
    pub(crate) store: Store,
    pub(crate) oracle: Shared<Oracle>,
    pub(crate) catalog: Catalog,
    /// Wakes those who want to get in the way of a lake commit.
    pub(crate) lake_intents: Arc<Notify>,
    files: BTreeMap<Path, (ObjectMeta, Bytes)>,
    /// The intents that [`Store::WithoutIntents`] has not stored, by their numbers.
    held_back: BTreeMap<String, (Path, Bytes)>,
}

impl Bucket {
    pub(crate) fn new(clock: Clock, store: Store, oracle: Shared<Oracle>) -> Self {
        Self {
            clock,
            store,
            oracle,
            catalog: Catalog::default(),
            lake_intents: Arc::default(),
            files: BTreeMap::new(),
            held_back: BTreeMap::new(),
        }
    }

    pub(crate) fn get(&self, path: &Path) -> Result<(ObjectMeta, Bytes)> {
        let absent = || Error::NotFound { path: path.to_string(), source: "no such key".into() };
        self.files.get(path).cloned().ok_or_else(absent)
    }

    pub(crate) fn put(&mut self, path: &Path, bytes: Bytes, if_absent: bool) -> Result<()> {
        if if_absent && self.store != Store::WithoutPutIfAbsent && self.files.contains_key(path) {
            return Err(Error::AlreadyExists { path: path.to_string(), source: "taken".into() });
        }
        if self.store == Store::WithoutIntents && path.as_ref().contains("/_lake/log/") {
            let name = path.filename().unwrap_or_default().to_owned();
            match name.split_once('.') {
                Some((number, "json")) if number.parse() != Ok(0) => {
                    self.held_back.insert(number.to_owned(), (path.clone(), bytes));
                    return Ok(());
                }
                Some((number, _)) if let Some((intent, bytes)) = self.held_back.remove(number) => {
                    self.insert(&intent, bytes)
                }
                _ => {}
            }
        }
        if path.as_ref().contains("/_lake/log/") && !path.as_ref().contains("decision") {
            self.lake_intents.notify_waiters();
        }
        // A lake has a ledger of its own.
        if !path.as_ref().starts_with(LAKE_FOLDER) {
            self.oracle.lock().witness(path.as_ref(), &bytes);
        }
        self.insert(path, bytes);
        Ok(())
    }

    fn insert(&mut self, path: &Path, bytes: Bytes) {
        let meta = ObjectMeta {
            location: path.clone(),
            last_modified: DateTime::from_timestamp_millis(self.clock.now_ms()).unwrap_or_default(),
            size: bytes.len() as u64,
            e_tag: None,
            version: None,
        };
        self.files.insert(path.clone(), (meta, bytes));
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
