//! A lake's folder, its tables, and its creation.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::DeltaLog;
use prodelta_refs::lake::{Intent, LakeRecord, LakeRef, LakeStore, VersionRange, check_table_name};
use prodelta_refs::{MAIN, RefKind, RefStatus, TableHandle, check_name};
use prodelta_write::list_subfolders;

use crate::LakeOutcome;

/// One branch of a lake, which need not exist. Cheap to clone.
#[derive(Debug, Clone)]
pub struct LakeHandle {
    /// The lake's folder as if it were a table. Its tables are opened with the same options.
    root: DeltaLog,
    pub(crate) store: LakeStore,
    pub(crate) branch: String,
}

impl LakeHandle {
    /// The `main` of the lake in the folder of `root`. No request is made.
    pub fn new(root: DeltaLog) -> Result<Self> {
        if root.storage().is_named() {
            return Err(Error::unsupported(
                "a lake is a folder, and cannot be a name in a catalog",
            ));
        }
        Ok(Self { store: LakeStore::new(root.storage().clone()), root, branch: MAIN.to_owned() })
    }

    /// The branch `name`, or `main`. No request is made.
    pub fn on(&self, name: &str) -> Result<Self> {
        if name != MAIN {
            check_name(name)?;
        }
        Ok(Self { branch: name.to_owned(), ..self.clone() })
    }

    /// The lake's folder, as a log that has the options of its tables.
    pub fn root(&self) -> &DeltaLog {
        &self.root
    }

    /// The table `name` on this branch, which need not exist.
    pub fn table(&self, name: &str) -> Result<TableHandle> {
        check_table_name(name)?;
        let storage = self.root.storage().below(name)?;
        if storage.local_folder()?.is_some_and(|folder| folder.is_symlink()) {
            return Err(Error::invalid(format!(
                "`{name}` is a link, which may lead out of the lake"
            )));
        }
        TableHandle::new(self.root.of_table(storage)).on(&self.branch)
    }

    /// The same lake, whose tables' commits do not set out to finish a lake commit themselves.
    pub(crate) fn for_committing(&self) -> Self {
        Self { root: self.root.clone().with_lake_recovery(None), ..self.clone() }
    }

    /// The names of the folders that may hold a table.
    pub(crate) async fn folders(&self) -> Result<BTreeSet<String>> {
        let folders = list_subfolders(self.root.storage()).await?;
        Ok(folders.into_iter().filter(|name| check_table_name(name).is_ok()).collect())
    }

    /// Runs `work`, one future for each of some tables, side by side. Every one runs to its end, so
    /// that nothing is still being written when a failure is cleaned up.
    pub(crate) fn each<F: Future, W: IntoIterator<Item = F>>(
        &self,
        work: W,
    ) -> impl Future<Output = Vec<F::Output>> + use<F, W> {
        const MAX_TABLES_AT_ONCE: usize = 32;
        let width = self.root.storage().concurrency().min(MAX_TABLES_AT_ONCE);
        stream::iter(Vec::from_iter(work.into_iter().map(Box::pin))).buffered(width).collect()
    }

    /// Whether the folder holds a lake.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.store.last_record().await?.is_some())
    }

    /// The newest lake commit, finished or not.
    pub(crate) async fn last_record(&self) -> Result<LakeRecord> {
        self.store.last_record().await?.ok_or_else(|| self.no_lake())
    }

    fn no_lake(&self) -> Error {
        Error::not_found(format!("there is no lake at {}", self.root))
            .with_hint("Check the path, or create the lake. That changes none of its tables.")
    }

    /// The branch or tag `name`, whatever its status.
    pub(crate) async fn any_ref(&self, name: &str) -> Result<LakeRef> {
        if let Some(found) = self.store.lake_ref(name).await? {
            return Ok(found);
        }
        self.last_record().await?;
        Err(Error::not_found(format!("the lake has no branch or tag `{name}`")))
    }

    /// The branch or tag `name`, which must be ready. `None` for `main`.
    pub(crate) async fn ready_ref(&self, name: &str) -> Result<Option<LakeRef>> {
        if name == MAIN {
            return Ok(None);
        }
        let found = self.any_ref(name).await?;
        let doing = match found.status {
            RefStatus::Ready => return Ok(Some(found)),
            RefStatus::Creating => "created",
            RefStatus::Deleting => "deleted",
        };
        Err(Error::not_found(format!("the lake's {} `{name}` is being {doing}", found.kind))
            .with_hint(format!("If that was interrupted, delete the {}.", found.kind)))
    }

    /// This branch, as the target of a commit. `None` for `main`.
    pub(crate) async fn target(&self) -> Result<Option<LakeRef>> {
        match self.ready_ref(&self.branch).await? {
            Some(LakeRef { kind: RefKind::Tag, name, .. }) => Err(Error::invalid(format!(
                "`{name}` is a tag, not a branch"
            ))
            .with_hint("A tag never changes. Read it as a state, or create a branch from it.")),
            branch => Ok(branch),
        }
    }

    /// The work of `Lake::create`.
    #[tracing::instrument(name = "create_lake", skip_all, fields(lake = %self.root))]
    pub async fn create(&self) -> Result<LakeOutcome> {
        let (lake, context) = (self.on(MAIN)?, self.root.storage().context());
        if self.root.segment_for(None).await?.latest().is_some() {
            return Err(Error::invalid(format!(
                "{} is a table, and a lake is a folder of tables",
                self.root
            ))
            .with_hint("Give the folder that it lies in."));
        }
        let names = lake.folders().await?;
        let latest = names.iter().map(|name| async { lake.table(name)?.latest_if_exists().await });
        let mut intent = Intent {
            lake: context.new_id().to_string(),
            id: context.new_id().to_string(),
            time: context.now_ms(),
            operation: "CREATE LAKE".to_owned(),
            branch: MAIN.to_owned(),
            user: context.user(),
            ..Intent::default()
        };
        let mut warnings = Vec::new();
        for (name, state) in names.iter().zip(lake.each(latest).await) {
            match state? {
                Some(state) => {
                    let range = VersionRange::single(state.table_id(), state.version());
                    intent.adopted.insert(name.clone(), range);
                }
                None => warnings.push(format!(
                    "the folder `{name}` is no table. Only the tables directly in the lake belong to it"
                )),
            }
        }
        if !self.store.propose(0, &intent).await? {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("{} is a lake already", self.root),
            ));
        }
        Ok(LakeOutcome { warnings, ..LakeOutcome::committed(0, &intent.adopted) })
    }
}
