//! Delta Lake tables by their names in Unity Catalog, as `uc://CATALOG.SCHEMA.TABLE`.
//!
//! The catalog says where a table is and vends the credentials for it. For a table with the feature
//! `catalogManaged` it also orders the commits (spec/catalog.md).
//!
//! This crate is a part of `prodelta`, which is the one to depend on.

mod api;
mod client;
mod commit;
mod create;
#[cfg(feature = "http")]
mod http;
mod name;
#[cfg(feature = "http")]
mod settings;
mod table;
mod updates;
mod vending;

use std::sync::Arc;

use prodelta_core::storage::{Storage, StorageConfig, StoreOptions};
use prodelta_core::{Error, Result};
use prodelta_log::{Catalog, DeltaLog};
use prodelta_refs::{BRANCH_FOLDER, RefStore};

use self::client::Client;
pub use self::client::{Reply, Request, Transport};
use self::name::{SCHEME, TableName};
use self::table::UnityTable;

/// What the storage options that are meant for the catalog start with.
const OPTION_PREFIXES: [&str; 2] = ["unity_catalog_", "databricks_"];

/// The way to a catalog, and to the stores of its tables. No request is made until one is used.
#[derive(Debug, Clone)]
pub struct UnityCatalog {
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "they are for the HTTP client"))]
    options: StoreOptions,
    /// The starts of the names that the log of a remote table may give.
    allowed_names: Vec<String>,
    storage: StorageConfig,
    transport: Option<Arc<dyn Transport>>,
}

impl UnityCatalog {
    /// Takes the options and allowed paths that concern the catalog out of `config`. A `transport`
    /// stands in for HTTP.
    pub fn take_from(config: &mut StorageConfig, transport: Option<Arc<dyn Transport>>) -> Self {
        let is_ours = |key: &str| OPTION_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
        let pairs = config.options.pairs.extract_if(.., |(key, _)| is_ours(key)).collect();
        let allowed_names = config.allowed_paths.extract_if(.., |it| is_name(it)).collect();
        let options = StoreOptions { pairs, credentials: None };
        Self { options, allowed_names, storage: config.clone(), transport }
    }

    /// The log of the table that `location` names.
    pub fn open(&self, location: &str) -> Result<DeltaLog> {
        self.open_with(location, self.storage.clone())
    }

    fn open_with(&self, location: &str, config: StorageConfig) -> Result<DeltaLog> {
        let folder = format!("/{BRANCH_FOLDER}/");
        let (table, branch) = location.split_once(&folder).unzip();
        let name = TableName::parse(table.unwrap_or(location))?;
        let storage = Storage::named(&name.to_string(), config.clone())?;
        let transport = self.transport.clone().map_or_else(|| self.connect(&config), Ok)?;
        let client = Client::new(transport, config.context.clone());
        let log = DeltaLog::new(storage, Arc::new(UnityTable::new(client, name, config)));
        branch.map_or(Ok(log.clone()), |branch| RefStore::of(&log).log(branch))
    }

    #[cfg(feature = "http")]
    fn connect(&self, config: &StorageConfig) -> Result<Arc<dyn Transport>> {
        let settings = settings::Settings::find(&self.options, |name| std::env::var(name).ok())?;
        Ok(Arc::new(http::Http::new(settings, config.context.clone())?))
    }

    #[cfg(not(feature = "http"))]
    fn connect(&self, _: &StorageConfig) -> Result<Arc<dyn Transport>> {
        Err(Error::unsupported("`uc://` URLs are not supported")
            .with_hint("Use a path, or build with the feature `cloud`."))
    }
}

/// Whether `location` is a name in a catalog, and not a path or the URL of a folder.
pub fn is_name(location: &str) -> bool {
    location.get(..SCHEME.len()).is_some_and(|start| start.eq_ignore_ascii_case(SCHEME))
}

impl Catalog for UnityCatalog {
    fn open_for(&self, referrer: &Storage, location: &str) -> Option<Result<DeltaLog>> {
        if !is_name(location) {
            return None;
        }
        // Whoever can write that log could otherwise have our rights copy any table into their bucket.
        let is_allowed = self.allowed_names.iter().any(|start| name::lies_in(location, start));
        if !(is_allowed || referrer.is_local() || referrer.is_named()) {
            let error =
                Error::invalid(format!("the log points outside the table's store: {location}"))
                    .with_hint("If you trust the table, allow that name with `allow_path`.");
            return Some(Err(error.with_option("allow_path")));
        }
        let context = referrer.context().clone();
        Some(self.open_with(location, StorageConfig { context, ..self.storage.clone() }))
    }
}
