//! Making work items, and running them.

use futures::stream;
use prodelta_core::versioned::Format;
use prodelta_core::{Error, ErrorKind, Result, Version};
use prodelta_log::actions::DataFile;
use prodelta_refs::{RefStore, TableHandle};
use prodelta_snapshot::read::FileRead;
use prodelta_snapshot::{Choice, RowStream, Scan, Snapshot};
use serde::{Deserialize, Serialize};

use super::feed_part::{FeedPart, StoredConfiguration};
use crate::change_plan::ChangePlan;
use crate::plan::{Step, packed};
use crate::run::shuffle::{self, Buckets};

const FORMAT: Format = Format { name: "the work item", field: "version", versions: 1..=2 };

/// A part of a scan or of a [`ChangePlan`], for `Table::run_work_item` on any machine.
/// It holds no rows and no credentials.
#[derive(Debug, Clone)]
pub struct WorkItem(Stored);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stored {
    /// `main` or a branch, which has the ID `table_id` at version `until`.
    log: String,
    until: Version,
    table_id: String,
    task: Task,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Task {
    Scan {
        #[serde(rename = "definition")]
        config: StoredConfiguration,
        choice: Choice,
        files: Vec<DataFile>,
    },
    /// A part of a feed. With `buckets`, it is a sender and gives shuffle blocks.
    Changes { feed: FeedPart, step: Step, buckets: Option<Buckets> },
}

impl ChangePlan {
    /// Parts that can run apart from each other, and together give the rows of
    /// [`stream`](Self::stream). Those of earlier commits come first.
    ///
    /// Each opens about `size` bytes of files. But rows that must be paired stay in one item,
    /// however many they are: [`shuffle`](Self::shuffle) splits those too.
    pub fn work_items(&self, size: u64) -> Vec<WorkItem> {
        self.steps.iter().flat_map(|(_, step)| self.items_of(step, size)).collect()
    }

    pub(super) fn items_of(&self, step: &Step, size: u64) -> impl Iterator<Item = WorkItem> {
        let keeps_together = !step.rows_stand_alone() && !step.is_empty();
        let parts = if keeps_together { vec![step.clone()] } else { step.split(size) };
        parts.into_iter().map(|part| self.item(part, None))
    }

    pub(super) fn item(&self, mut step: Step, buckets: Option<Buckets>) -> WorkItem {
        let feed = FeedPart::for_step(&self.feed, &mut step);
        WorkItem::new(&self.until, Task::Changes { feed, step, buckets })
    }
}

/// Implements `Table::run_work_item`.
pub async fn run_work_item(item: WorkItem, table: &TableHandle) -> Result<RowStream> {
    let Stored { log, until, table_id, task, .. } = item.0;
    let log = table.on(&log)?;
    let state = match log.at(&until.into()).await {
        // A tag's version may have been cleaned from the log. The latest state has the table's ID
        // too.
        Err(error) if error.kind() == ErrorKind::NotFound => log.latest().await?,
        state => state?,
    };
    if state.table_id() != table_id {
        let error = Error::invalid("the work item was planned for another table");
        return Err(error.with_table(table.storage()));
    }
    match task {
        Task::Scan { config, choice, files } => {
            let (reader, _) = choice.bind(log.storage(), &config.into_config()?)?;
            let reads = stream::iter(files.into_iter().map(FileRead::live).map(Ok));
            Ok(RowStream::new(reader.schema(), reader.read_all(reads)))
        }
        Task::Changes { feed, step, buckets } => {
            let feed = feed.into_feed(table)?;
            match buckets {
                Some(buckets) => shuffle::send(&feed.prepared, step, buckets).await,
                None => Ok(RowStream::new(feed.schema.clone(), feed.rows(step))),
            }
        }
    }
}

impl WorkItem {
    fn new(state: &Snapshot, task: Task) -> Self {
        Self(Stored {
            log: RefStore::name_of(state.storage()),
            until: state.version(),
            table_id: state.table_id().to_owned(),
            task,
        })
    }

    /// Parts that together give the rows of `scan`, which must have no limit. Each opens about
    /// `size` bytes of files.
    pub async fn of_scan(scan: Scan, size: u64) -> Result<Vec<Self>> {
        let (state, choice, files) = scan.into_files().await?;
        let items = packed(files, size, |file| file.size).into_iter().map(|files| {
            let (config, choice) = (StoredConfiguration::of(state.config()), choice.clone());
            Self::new(&state, Task::Scan { config, choice, files })
        });
        Ok(items.collect())
    }

    /// The size in bytes of the data files that it opens.
    pub fn size(&self) -> u64 {
        match &self.0.task {
            Task::Scan { files, .. } => files.iter().map(|f| f.size).fold(0, u64::saturating_add),
            Task::Changes { step, .. } => step.bytes(),
        }
    }

    /// The form in which it travels.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        FORMAT.to_json(&self.0).map(String::into_bytes)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let stored: Stored = FORMAT.from_json(bytes)?;
        match &stored.task {
            Task::Changes { feed, step, .. } if step.is_empty() || !feed.can_run(step) => {
                Err(Error::corrupt("the work item is damaged: its parts do not fit together"))
            }
            _ => Ok(Self(stored)),
        }
    }
}
