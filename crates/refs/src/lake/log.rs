//! Reading and writing the lake's log. Every file of it is written once, with put-if-absent.

use bytes::Bytes;
use prodelta_core::storage::Location;
use prodelta_core::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Decision, Intent, LAKE_FOLDER, LakeRecord, LakeStore, Versions, check_table_name};

const INTENT: &str = "json";
const DECISION: &str = "decision.json";
const UNDONE: &str = "undone.json";
const HINT: &str = "last.json";
const STAGED: &str = "staged";
/// The hint is renewed so often that one page of a listing reaches the log's end.
const HINT_INTERVAL: u64 = 100;

/// Spares readers a listing of the whole log.
#[derive(Serialize, Deserialize)]
struct Hint {
    number: u64,
}

#[derive(Serialize, Deserialize)]
struct Undone {
    tables: Versions,
}

fn path(number: u64, kind: &str) -> String {
    format!("log/{number:020}.{kind}")
}

impl LakeStore {
    /// The newest lake commit, finished or not. `None` if the folder is no lake.
    pub async fn last_record(&self) -> Result<Option<LakeRecord>> {
        let hinted = match self.read::<Hint>(HINT).await {
            Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
            hint => hint.ok().flatten().map_or(0, |hint| hint.number),
        };
        let mut last = self.last_number(hinted).await?;
        if last.is_none() && hinted > 0 {
            last = self.last_number(0).await?;
        }
        match last {
            Some(number) => self.record(number).await.map(Some),
            None => Ok(None),
        }
    }

    /// The number of the newest lake commit, if that is `first` or a later one.
    pub async fn last_number(&self, first: u64) -> Result<Option<u64>> {
        let after = if first == 0 { String::new() } else { format!("{first:020}") };
        let listed = self.root.list_folder(&format!("{LAKE_FOLDER}/log"), &after).await?;
        let numbers = listed.iter().filter_map(|(name, _)| match name.split_once('.')? {
            (digits, INTENT | DECISION | UNDONE) if digits.len() == 20 => {
                digits.parse::<u32>().ok()
            }
            _ => None,
        });
        Ok(numbers.max().map(u64::from))
    }

    /// The lake commit `number`, which must exist.
    pub async fn record(&self, number: u64) -> Result<LakeRecord> {
        let missing = || Error::corrupt(format!("the lake's log lacks commit {number}"));
        let file = self.file(&path(number, INTENT))?;
        self.record_if_exists(number).await?.ok_or_else(|| missing().with_file(file))
    }

    pub(super) async fn record_if_exists(&self, number: u64) -> Result<Option<LakeRecord>> {
        let (intent, decision) = (path(number, INTENT), path(number, DECISION));
        let (intent, mut decision) =
            futures::try_join!(self.read::<Intent>(&intent), self.read(&decision))?;
        let Some(intent) = intent else { return Ok(None) };
        // The names become paths.
        let mut names = intent.tables.keys().chain(intent.adopted.keys());
        names.try_for_each(|name| check_table_name(name)).map_err(Error::into_corrupt)?;
        if number == 0 {
            decision = Some(Decision::Committed { tables: intent.adopted.clone() });
        }
        let undone: Option<Undone> = match decision {
            Some(Decision::Aborted { .. }) => self.read(&path(number, UNDONE)).await?,
            _ => None,
        };
        Ok(Some(LakeRecord { number, intent, decision, undone: undone.map(|it| it.tables) }))
    }

    /// Makes `intent` the lake commit `number`, and returns false if another has that number. The
    /// commit before must be finished.
    pub async fn propose(&self, number: u64, intent: &Intent) -> Result<bool> {
        Ok(self.create(&path(number, INTENT), intent.clone()).await?.id == intent.id)
    }

    /// Records `decision`, unless another writer has decided first. Returns the one that holds.
    pub async fn decide(&self, number: u64, decision: Decision) -> Result<Decision> {
        self.create(&path(number, DECISION), decision).await
    }

    /// Records that the aborted commit `number` is undone in every table.
    pub async fn record_undone(&self, number: u64, tables: Versions) -> Result<Versions> {
        Ok(self.create(&path(number, UNDONE), Undone { tables }).await?.tables)
    }

    /// Stores one table's `actions` for the lake commit `number`, and returns their ID.
    pub async fn stage_actions(&self, number: u64, actions: Bytes) -> Result<String> {
        let id = self.root.context().new_id().to_string();
        self.staged_file(number, &id)?.write(actions).await.map(|()| id)
    }

    /// The file of the [staged](Self::stage_actions) actions `id`.
    pub fn staged_file(&self, number: u64, id: &str) -> Result<Location> {
        Uuid::try_parse(id).map_err(|_| Error::corrupt(format!("`{id}` is no file's ID")))?;
        self.file(&format!("{STAGED}/{number:020}.{id}.json"))
    }

    /// Deletes the staged actions up to those of the finished commit `number`, and renews the hint.
    pub async fn tidy(&self, number: u64) -> Result<()> {
        let next = format!("{:020}", number + 1);
        let finished = self.names_in(STAGED).await?.into_iter().filter(|name| *name < next);
        let deletions =
            finished.map(async |name| self.file(&format!("{STAGED}/{name}"))?.delete().await);
        futures::future::try_join_all(Vec::from_iter(deletions)).await?;
        match number.is_multiple_of(HINT_INTERVAL) {
            true => self.write(HINT, &Hint { number }).await,
            false => Ok(()),
        }
    }

    /// Whether the table `name` has a part in an unfinished lake commit. False if the folder may not
    /// be read, as a writer's rights often end at its own table.
    pub async fn is_committing(&self, name: &str) -> Result<bool> {
        match self.last_record().await {
            Err(error) if error.kind() == ErrorKind::Refused => Ok(false),
            last => {
                Ok(last?.is_some_and(|it| !it.is_finished() && it.intent.tables.contains_key(name)))
            }
        }
    }
}
