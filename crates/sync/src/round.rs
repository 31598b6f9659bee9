//! One round: a database transaction that takes the copy to the table's latest state.

use prodelta::{ChangePlan, Cursor, Error, ErrorKind, Images, Result, Snapshot};

use crate::database::{Database, Occupant, quoted};
use crate::record::Record;
use crate::schema::{Evolution, create, create_index, empty};
use crate::{DatabaseSync, SyncMode, Synced, changes};

pub(crate) async fn run(sync: &DatabaseSync) -> Result<(Synced, Cursor)> {
    let database = &*sync.address.begin(&sync.into, sync.table.runtime()).await?;
    // The state is read under the lock, or a rival sync could take the copy past it.
    let state = sync.table.snapshot().await?;
    let cursor = Cursor::of(&state).await?;
    let stored = stored_record(database, &state, &sync.into).await?;
    let mut record = Record::of(&state, &cursor)?;
    for at in key_columns(sync, &state, &record, stored.as_ref())? {
        record.columns[at].is_key = true;
    }
    stored.iter().for_each(|stored| record.key_index.clone_from(&stored.key_index));
    record.columns.iter().try_for_each(|column| database.check_name(&column.name))?;

    let round = Round { sync, database, state: &state, record: &record };
    let synced = match &stored {
        Some(stored) if *stored == record && !sync.reloads => {
            return Ok((Synced::new(state.version(), SyncMode::Unchanged), cursor));
        }
        Some(stored) => round.follow(stored).await?,
        None => {
            create(&record, database).await?;
            round.load().await?
        }
    };
    record.store(database).await?;
    database.execute("COMMIT", &[]).await?;
    Ok((synced, cursor))
}

/// The record of the copy, or `None` if there is no such table. Fails if the table is not ours.
async fn stored_record(
    database: &dyn Database,
    state: &Snapshot,
    into: &str,
) -> Result<Option<Record>> {
    let taken = |message: String| {
        Error::new(ErrorKind::AlreadyExists, message)
            .with_hint("It is left as it is. Choose another name, or drop it first.")
    };
    if database.names().entry.starts_with("_prodelta") {
        return Err(Error::invalid("names that start with `_prodelta` are a sync's own"));
    }
    let record = match database.occupant().await? {
        Occupant::Nothing => return Ok(None),
        Occupant::Copy => Record::load(database).await?,
        Occupant::Other => None,
    };
    let record =
        record.ok_or_else(|| taken(format!("`{into}` exists, and no sync has made it")))?;
    // A table that was moved keeps its ID, and one that was replaced keeps its place.
    if record.table != state.storage().url() && record.cursor()?.table_id() != state.table_id() {
        return Err(taken(format!("`{into}` is a copy of another table, {}", record.table)));
    }
    Ok(Some(record))
}

fn key_columns(
    sync: &DatabaseSync,
    state: &Snapshot,
    keyless: &Record,
    stored: Option<&Record>,
) -> Result<Vec<usize>> {
    let names = match &sync.key {
        Some(names) => Vec::from_iter(names.iter().map(String::as_str)),
        None => {
            let kept = stored.and_then(|stored| Evolution::new(stored, keyless).old_key());
            match kept.filter(|key| !key.is_empty()) {
                Some(key) => return Ok(key),
                None => state.config().key_names().collect(),
            }
        }
    };
    names.into_iter().map(|name| state.schema().require(name)).collect()
}

struct Round<'a> {
    sync: &'a DatabaseSync,
    database: &'a dyn Database,
    state: &'a Snapshot,
    /// The record that the copy will have.
    record: &'a Record,
}

impl Round<'_> {
    async fn load(&self) -> Result<Synced> {
        let columns = Vec::from_iter(self.record.columns.iter().map(|it| quoted(&it.name)));
        let rows = self.state.scan().stream().await?;
        let inserted = self.database.load(&self.database.names().copy, &columns, rows).await?;
        create_index(self.record, self.database).await?;
        Ok(Synced { inserted, ..Synced::new(self.state.version(), SyncMode::Full) })
    }

    /// Brings the copy on from `stored`, by as small a change as will do.
    async fn follow(&self, stored: &Record) -> Result<Synced> {
        let (database, evolution) = (self.database, Evolution::new(stored, self.record));
        let plan = match evolution.reason_to_reload(database)? {
            Some(reason) => Err(reason),
            None if self.sync.reloads => Err("that was asked for".to_owned()),
            None => self.plan(&stored.cursor()?).await?,
        };
        let reason = match plan {
            Ok(plan) => {
                evolution.alter(database, false).await?;
                let mut synced = Synced::new(self.state.version(), SyncMode::Incremental);
                if changes::apply(plan.stream(), self.record, database, &mut synced).await? {
                    return Ok(synced);
                }
                empty(self.record, database).await?;
                "the copy did not have the rows that it should".to_owned()
            }
            Err(reason) => {
                empty(self.record, database).await?;
                evolution.alter(database, true).await?;
                reason
            }
        };
        Ok(Synced { reload_reason: Some(reason), ..self.load().await? })
    }

    /// The net change since `cursor`, or else why there can be none.
    async fn plan(&self, cursor: &Cursor) -> Result<Result<ChangePlan, String>> {
        let changes = self.sync.table.changes().since(cursor.version()).until(self.state.version());
        let key = Vec::from_iter(self.record.key().map(|column| &column.name));
        let changes = match key.is_empty() {
            true => changes.net(),
            false => changes.net().key(key).images(Images::After),
        };
        let planned = async { cursor.check(self.state).await.and(Ok(changes))?.plan().await };
        match planned.await {
            // A restore can narrow a column, which the feed then has in its wider type.
            Ok(plan) if !self.has_columns_of(&plan) => {
                Ok(Err("a column's type changed".to_owned()))
            }
            Ok(plan) => Ok(Ok(plan)),
            Err(error) if error.is_from_storage() => Err(error),
            Err(error) => Ok(Err(error.message().to_owned())),
        }
    }

    fn has_columns_of(&self, plan: &ChangePlan) -> bool {
        let (ours, theirs) = (&self.state.schema().fields, plan.schema());
        ours.iter()
            .zip(theirs.fields())
            .all(|(ours, theirs)| ours.data_type.to_arrow() == *theirs.data_type())
    }
}
