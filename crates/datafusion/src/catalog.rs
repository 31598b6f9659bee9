//! What the names and paths of a session stand for.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use prodelta::{Error, Lake, Ref, Result, Snapshot, Table};

use crate::Paths;
use crate::feed::Open;

/// A table as a statement names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    /// One of the session's names.
    Given(String),
    /// A path in single quotes.
    Path(String),
}

#[derive(Clone)]
pub(crate) enum Entry {
    Table(Table, Ref),
    /// Rows that are no table's, and can only be read.
    Rows(Open),
}

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    /// Of two with one name, the later counts.
    pub(crate) entries: Vec<(String, Entry)>,
    /// The tables that statements have named with `LOCATION`. Clones of the session share them.
    located: Arc<Mutex<Vec<(String, Entry)>>>,
    pub(crate) paths: Option<Arc<dyn Paths>>,
    /// The lake whose tables each statement adds to the entries, and the state to take.
    pub(crate) lake: Option<(Lake, Ref)>,
    /// The branch that this state is the latest of, once a statement has read it.
    pub(crate) lake_branch: Option<Lake>,
    /// The states that stand for the latest of the lake's tables.
    pub(crate) heads: Vec<Snapshot>,
}

impl Catalog {
    pub(crate) fn find(&self, name: &Name) -> Result<Option<Entry>> {
        let path = match (name, &self.paths) {
            (Name::Path(path), Some(_)) if !self.has(path) => path.clone(),
            (Name::Given(name) | Name::Path(name), _) => {
                return Ok(self.all().remove(&name.to_lowercase()).map(|(_, entry)| entry));
            }
        };
        let paths = self.paths()?.clone();
        if !paths.names_files(&path) {
            return Ok(Some(Entry::Table(paths.table(&path)?, Ref::latest())));
        }
        let open = move || {
            let (paths, path) = (paths.clone(), path.clone());
            async move { paths.read(&path).await }.boxed()
        };
        Ok(Some(Entry::Rows(Arc::new(open))))
    }

    /// The table that `name` stands for, and the state at which the session reads it.
    pub(crate) fn table(&self, name: &Name) -> Result<(Table, Ref)> {
        match self.find(name)? {
            Some(Entry::Table(table, state)) => Ok((table, state)),
            Some(Entry::Rows(_)) => Err(Error::invalid(format!("`{name}` is not a Delta table"))),
            None => Err(self.unknown(name)),
        }
    }

    pub(crate) fn unknown(&self, name: &Name) -> Error {
        let known = Vec::from_iter(self.all().into_values().map(|(name, _)| format!("`{name}`")));
        let hints = [
            match self.lake {
                Some(_) => Some("SHOW TABLES lists those of the lake.".to_owned()),
                None => (!known.is_empty()).then(|| format!("It has {}.", known.join(", "))),
            },
            self.paths.as_ref().map(|_| "A path goes in 'single quotes'.".to_owned()),
        ];
        let error = Error::not_found(format!("the session has no table `{name}`"));
        let hint = hints.into_iter().flatten().reduce(|first, second| format!("{first} {second}"));
        hint.into_iter().fold(error, Error::with_hint)
    }

    pub(crate) fn paths(&self) -> Result<&Arc<dyn Paths>> {
        let closed = || Error::unsupported("this session opens no paths");
        self.paths.as_ref().ok_or_else(|| closed().with_hint("Allow them with `Session::paths`."))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.all().contains_key(&name.to_lowercase())
    }

    /// Each name and its entry, by the name in lower case.
    pub(crate) fn all(&self) -> BTreeMap<String, (String, Entry)> {
        let all = self.located().clone().into_iter().chain(self.entries.clone());
        all.map(|named| (named.0.to_lowercase(), named)).collect()
    }

    pub(crate) fn remember(&self, name: String, table: Table) {
        self.located().push((name, Entry::Table(table, Ref::latest())));
    }

    fn located(&self) -> MutexGuard<'_, Vec<(String, Entry)>> {
        self.located.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Name {
    pub(crate) fn as_str(&self) -> &str {
        let (Self::Given(text) | Self::Path(text)) = self;
        text
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.all().into_values().map(|(name, _)| name)).finish()
    }
}
