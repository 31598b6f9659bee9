//! Finding the tables that a view's query names.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::DeltaLog;
use prodelta_log::commits::was_replaced;
use prodelta_refs::lake::LakeStore;
use prodelta_refs::{MAIN, RefStore, TableHandle, lake_branch_around};
use prodelta_snapshot::Snapshot;
use prodelta_write::is_dropped;

use crate::metadata::{SourceVersion, ViewMetadata};

/// A snapshot of each source, by the name that the query uses for it.
pub(crate) type Snapshots = BTreeMap<String, Snapshot>;

/// The source tables that a caller supplies, by name. Names are matched without regard to case.
#[derive(Debug, Clone, Default)]
pub(crate) struct GivenSources(Vec<(String, TableHandle)>);

impl GivenSources {
    pub(crate) fn add(&mut self, name: String, table: TableHandle) {
        self.0.push((name, table));
    }

    /// Refuses a table that is given under none of `names`.
    pub(crate) fn check_used(&self, names: &[String]) -> Result<()> {
        match self.0.iter().find(|(given, _)| !names.iter().any(|name| same_name(name, given))) {
            Some((given, _)) => Err(Error::invalid(format!("the view has no source `{given}`"))
                .with_hint(format!("Its sources are {}.", names.join(", ")))),
            None => Ok(()),
        }
    }

    /// The latest snapshot of each table in `names`. A table that the caller did not supply is
    /// opened at the location in `metadata`. A view on a lake's branch reads the lake's other tables
    /// on that branch.
    pub(crate) async fn latest(
        &self,
        names: &[String],
        view: &DeltaLog,
        metadata: Option<&ViewMetadata>,
    ) -> Result<Snapshots> {
        let (mut tables, branch) = (Vec::new(), lake_branch_around(view).await?);
        for name in names {
            let mut recorded = metadata.iter().flat_map(|metadata| &metadata.sources);
            let recorded = recorded.find(|(known, _)| same_name(known, name));
            let table = match (self.named(name)?, recorded) {
                (Some(table), _) => table.clone(),
                (None, Some((_, source))) => TableHandle::new(source.log(view, name)?),
                (None, None) => continue,
            };
            let table = match &branch {
                Some(branch) if is_main_beside(&table, view) => table.on(&branch.name)?,
                _ => table,
            };
            tables.push((name.clone(), table));
        }
        let snapshots = tables.into_iter().map(|(name, table)| async move {
            let snapshot = table.latest().await.map_err(|error| {
                let error = error.prefixed(format!("source `{name}`"));
                match error.kind() == ErrorKind::NotFound && metadata.is_some() {
                    true => error
                        .with_new_hint(
                            "If it is elsewhere now, give it as a `source` of the refresh.",
                        )
                        .with_option("source"),
                    false => error,
                }
            })?;
            if is_dropped(&snapshot).await? {
                return Err(Error::not_found(format!("source `{name}` was dropped from its lake"))
                    .with_hint("Create it again, or replace or drop the view."));
            }
            Ok((name, snapshot))
        });
        let snapshots: Vec<(String, Snapshot)> = try_join_all(snapshots).await?;
        // Two names for one table must see one version of it.
        let newest = |snapshot: &Snapshot| {
            let seen =
                snapshots.iter().map(|(_, seen)| seen).filter(|seen| seen.is_same_table(snapshot));
            let newer = seen.filter(|seen| seen.version() > snapshot.version());
            newer.max_by_key(|seen| seen.version()).unwrap_or(snapshot).clone()
        };
        Ok(snapshots.iter().map(|(name, snapshot)| (name.clone(), newest(snapshot))).collect())
    }

    fn named(&self, name: &str) -> Result<Option<&TableHandle>> {
        let mut found = self.0.iter().filter(|(given, _)| same_name(given, name));
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(_, table)| table)),
            _ => Err(Error::invalid(format!("source `{name}` is given twice"))),
        }
    }
}

/// Whether `table` is the `main` of a table in the same folder as `view`.
fn is_main_beside(table: &TableHandle, view: &DeltaLog) -> bool {
    let folders = LakeStore::around(table.storage()).zip(LakeStore::around(view.storage()));
    RefStore::name_of(table.storage()) == MAIN
        && folders.is_some_and(|((one, _), (other, _))| one.root().is_same_folder(other.root()))
}

fn same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

impl SourceVersion {
    fn log(&self, view: &DeltaLog, name: &str) -> Result<DeltaLog> {
        view.other_table(&self.location).map_err(|error| error.prefixed(format!("source `{name}`")))
    }
}

impl ViewMetadata {
    /// Refuses a source that another table has replaced, even if the view is rebuilt anyway.
    pub(crate) fn check_table_ids(&self, latest: &Snapshots) -> Result<()> {
        let replaced = latest.iter().find(|(name, latest)| {
            self.sources.get(*name).is_some_and(|known| known.table_id != latest.table_id())
        });
        replaced.map_or(Ok(()), |(name, _)| Err(with_source_name(another_table(), name)))
    }

    /// The snapshots that the view was last refreshed to, one for each source in `latest`.
    pub(crate) async fn snapshots(&self, latest: &Snapshots) -> Result<Snapshots> {
        let snapshots = latest.iter().map(|(name, latest)| async move {
            let snapshot = async {
                let known =
                    self.sources.get(name).filter(|known| known.version <= latest.version());
                let known = known.filter(|known| known.table_id == latest.table_id());
                let known = known.ok_or_else(another_table)?;
                if was_replaced(latest.log(), known.version, known.commit).await? {
                    let version = known.version;
                    let message = format!("its commit {version} is not the one that the view has");
                    return Err(Error::not_found(message));
                }
                match known.version == latest.version() {
                    true => Ok(latest.clone()),
                    false => Snapshot::load(latest.log(), Some(known.version)).await,
                }
            };
            Ok((name.clone(), snapshot.await.map_err(|error| with_source_name(error, name))?))
        });
        try_join_all(Vec::from_iter(snapshots)).await.map(Snapshots::from_iter)
    }
}

fn another_table() -> Error {
    Error::not_found("it is not the table that the view was built from")
}

/// Names the source, and says what to do if its history is gone.
pub(crate) fn with_source_name(error: Error, name: &str) -> Error {
    let error = error.prefixed(format!("source `{name}`"));
    match error.kind() {
        // The error's own hint is about change feeds, and would not help with a view.
        ErrorKind::NotFound => error.with_new_hint(
            "The view needs the version that it was last refreshed to. If that was vacuumed, or the \
             table was replaced or came back from a backup, refresh the view with `full`.").with_option("full"),
        _ => error,
    }
}
