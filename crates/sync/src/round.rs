//! One round: a database transaction that takes the copy to the table's latest state.

use prodelta::{ChangePlan, Cursor, Error, ErrorKind, Images, Result, Snapshot};

use crate::database::{Database, Occupant, RECORDS, quoted};
use crate::record::Record;
use crate::schema::{Evolution, create};
use crate::{DatabaseSync, SyncMode, Synced, changes};

pub(crate) async fn run(sync: &DatabaseSync) -> Result<(Synced, Cursor)> {
    let database = &*sync.address.begin(&sync.into, sync.table.runtime()).await?;
    // The state is read under the lock, or a rival sync could take the copy past it.
    let state = sync.table.snapshot().await?;
    let cursor = Cursor::of(&state).await?;
    let stored = stored_record(database, &state, &sync.into).await?;
    let key = key_columns(sync, &state, &cursor, stored.as_ref())?;
    let record = Record::of(&state, &cursor, &key)?;
    record.columns.iter().try_for_each(|column| database.check_name(&column.name))?;

    let round = Round { sync, database, state: &state, record: &record };
    let synced = match &stored {
        Some(stored) if *stored == record => {
            return Ok((Synced::new(state.version(), SyncMode::Unchanged), cursor));
        }
        Some(stored) => round.follow(stored).await?,
        None => round.create().await?,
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
    if database.names().entry == RECORDS {
        return Err(Error::invalid(format!("`{RECORDS}` is the name of the table of records")));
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
    cursor: &Cursor,
    stored: Option<&Record>,
) -> Result<Vec<usize>> {
    let names = match &sync.key {
        Some(names) => Vec::from_iter(names.iter().map(String::as_str)),
        None => {
            let keyless = Record::of(state, cursor, &[])?;
            let kept = stored.and_then(|stored| Evolution::new(stored, &keyless).old_key());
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
    async fn create(&self) -> Result<Synced> {
        let last_step = create(self.record, self.database).await?;
        let synced = self.load().await?;
        if let Some(statement) = last_step {
            self.database.execute(&statement, &[]).await?;
        }
        Ok(synced)
    }

    async fn load(&self) -> Result<Synced> {
        let columns = Vec::from_iter(self.record.columns.iter().map(|it| quoted(&it.name)));
        let rows = self.state.scan().stream().await?;
        let inserted = self.database.load(&self.database.names().copy, &columns, rows).await?;
        Ok(Synced { inserted, ..Synced::new(self.state.version(), SyncMode::Full) })
    }

    /// Brings the copy on from `stored`, by as small a change as will do.
    async fn follow(&self, stored: &Record) -> Result<Synced> {
        let (database, evolution) = (self.database, Evolution::new(stored, self.record));
        let copy = &database.names().copy;
        if let reload_reason @ Some(_) = evolution.reason_to_rebuild(database)? {
            database.execute(&format!("DROP TABLE {copy}"), &[]).await?;
            return Ok(Synced { reload_reason, ..self.create().await? });
        }
        let plan = match evolution.reason_to_reload(database)? {
            Some(reason) => Err(reason),
            None => self.plan(&stored.cursor()?).await?,
        };
        let reason = match plan {
            Ok(plan) => {
                evolution.alter(database, false).await?;
                let mut synced = Synced::new(self.state.version(), SyncMode::Incremental);
                if changes::apply(plan.stream(), self.record, database, &mut synced).await? {
                    return Ok(synced);
                }
                database.execute(&database.truncate(copy), &[]).await?;
                "the copy did not have the rows that it should".to_owned()
            }
            Err(reason) => {
                database.execute(&database.truncate(copy), &[]).await?;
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
