//! Finding the tables that a view's query names.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::DeltaLog;
use prodelta_log::commits::was_replaced;
use prodelta_refs::TableHandle;
use prodelta_snapshot::Snapshot;

use crate::record::{Record, SourceState};

/// States by the names that the query has for their tables.
pub(crate) type States = BTreeMap<String, Snapshot>;

/// The tables that a caller gives, by names in which case does not count.
#[derive(Debug, Clone, Default)]
pub(crate) struct Given(Vec<(String, TableHandle)>);

impl Given {
    pub(crate) fn add(&mut self, name: String, table: TableHandle) {
        self.0.push((name, table));
    }

    /// The latest state of each table in `names`: the one given, or else the one recorded.
    pub(crate) async fn latest(
        &self,
        names: &[String],
        view: &DeltaLog,
        record: Option<&Record>,
    ) -> Result<States> {
        let is_unused =
            |given: &&String| !names.iter().any(|name| name.to_lowercase() == given.to_lowercase());
        if let Some(given) =
            self.0.iter().map(|(name, _)| name).find(is_unused).filter(|_| record.is_some())
        {
            return Err(Error::invalid(format!("the view has no source `{given}`"))
                .with_hint(format!("Its sources are {}.", names.join(", "))));
        }
        let mut tables = Vec::new();
        for name in names {
            let recorded = record.and_then(|record| record.sources.get(name));
            let table = match (self.named(name)?, recorded) {
                (Some(table), _) => table.clone(),
                (None, Some(source)) => TableHandle::new(source.log(view, name)?),
                (None, None) => continue,
            };
            tables.push((name.clone(), table));
        }
        let states = tables.into_iter().map(|(name, table)| async move {
            let state =
                table.latest().await.map_err(|error| error.prefixed(format!("source `{name}`")))?;
            Ok::<_, Error>((name, state))
        });
        let states: Vec<(String, Snapshot)> = try_join_all(states).await?;
        // Two names for one table must see one version of it.
        let newest = |state: &Snapshot| {
            let seen = states.iter().map(|(_, seen)| seen).filter(|seen| seen.is_same_table(state));
            let newer = seen.filter(|seen| seen.version() > state.version());
            newer.max_by_key(|seen| seen.version()).unwrap_or(state).clone()
        };
        Ok(states.iter().map(|(name, state)| (name.clone(), newest(state))).collect())
    }

    fn named(&self, name: &str) -> Result<Option<&TableHandle>> {
        let mut found =
            self.0.iter().filter(|(given, _)| given.to_lowercase() == name.to_lowercase());
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(_, table)| table)),
            _ => Err(Error::invalid(format!("source `{name}` is given twice"))),
        }
    }
}

impl SourceState {
    fn log(&self, view: &DeltaLog, name: &str) -> Result<DeltaLog> {
        let folder = view.storage().other_table(&self.location);
        folder
            .map(|folder| view.of_table(folder))
            .map_err(|error| error.prefixed(format!("source `{name}`")))
    }
}

impl Record {
    /// The states that the view was last refreshed to, of the tables whose `latest` are given.
    pub(crate) async fn states(&self, latest: &States) -> Result<States> {
        let states = latest.iter().map(|(name, latest)| async move {
            let state = async {
                let anew = || Error::not_found("it is not the table that the view was built from");
                let known =
                    self.sources.get(name).filter(|known| known.version <= latest.version());
                let known =
                    known.filter(|known| known.table_id == latest.table_id()).ok_or_else(anew)?;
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
            Ok((name.clone(), state.await.map_err(|error| with_source_name(error, name))?))
        });
        try_join_all(Vec::from_iter(states)).await.map(States::from_iter)
    }
}

/// Names the source, and says what to do if its history is gone.
pub(crate) fn with_source_name(error: Error, name: &str) -> Error {
    let error = error.prefixed(format!("source `{name}`"));
    match error.kind() {
        // Its own hint would speak of feeds.
        ErrorKind::NotFound => error.with_new_hint(
            "The view needs the state that it was last refreshed to. If that was vacuumed, or the \
             table was replaced or came back from a backup, refresh the view with `full`.").with_option("full"),
        _ => error,
    }
}
