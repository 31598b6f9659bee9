//! The keys that change capture has deleted, so that a late event cannot bring one back.
//!
//! They are runs of Parquet files under `_deleted_keys/`. A `txn` action names the current list of
//! runs, so they change with the commit and need no table feature. See `spec/deleted-keys.md`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::{StreamExt, TryStreamExt, stream};
use prodelta_core::arrays::with_columns_appended;
use prodelta_core::storage::Storage;
use prodelta_core::tasks::TryStream;
use prodelta_core::versioned::Format;
use prodelta_core::{DataType, Error, ErrorKind, Field, Result, Schema};
use prodelta_expr::{BoundExpr, col, lit};
use prodelta_log::DeltaLog;
use prodelta_log::actions::{AppTransaction, DataFile, Metadata};
use prodelta_log::configuration::{TableConfiguration, property};
use prodelta_log::protocol::Protocol;
use prodelta_refs::{MAIN, RefStore};
use prodelta_snapshot::read::{FileRead, ReadColumn, RowReader, bind_filter};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::DAY_MS;
use crate::folder::{self, Entry};
use crate::rows::Spool;
use crate::transaction::TransactionState;

/// How the application of a list of deleted keys starts.
pub const DELETED_KEYS_PREFIX: &str = "prodelta.deletedKeys.";
const FOLDER: &str = "_deleted_keys";
const EXPIRES: &str = "expires";
const DEFAULT_RETENTION_MS: i64 = 30 * DAY_MS;
const FORMAT: Format =
    Format { name: "the list of deleted keys", field: "version", versions: 1..=1 };

#[derive(Debug, Default, Serialize, Deserialize)]
struct RunList {
    /// Oldest first.
    runs: Vec<Run>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    /// When its last mark has expired.
    expires: i64,
    rows: u64,
    files: Vec<RunFile>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct RunFile {
    path: String,
    size: u64,
}

/// The marks for one key and one sequence column. A mark is a key, and the sequence value with
/// which it was deleted.
#[derive(Debug)]
pub(crate) struct DeletedKeys {
    app_id: String,
    folder: Storage,
    /// Describes the files: the key's columns, the sequence, and when the mark expires.
    config: Arc<TableConfiguration>,
    list: RunList,
    /// The number of the list. It is also the time at which all in it has expired.
    number: i64,
    now_ms: i64,
    retention_ms: i64,
}

impl DeletedKeys {
    /// Reads the list for `columns` of the table: those of the key, then that of the sequence.
    pub(crate) async fn open(
        transaction: &mut TransactionState,
        columns: &[usize],
    ) -> Result<Self> {
        let table = transaction.config()?.clone();
        let fields = || columns.iter().map(|&column| &table.schema().fields[column]);
        let names: Vec<_> = fields().map(|field| field.physical_name(table.mapping())).collect();
        let app_id = format!("{DELETED_KEYS_PREFIX}{}", json!(names));
        let retention_ms = table.duration_ms(property::DELETED_KEY_RETENTION)?;
        let retention_ms = retention_ms.unwrap_or(DEFAULT_RETENTION_MS);
        let number = transaction.read_app_version(&app_id).await?.unwrap_or(0);
        let (folder, now_ms) = (folder_of(transaction.log())?, transaction.context().now_ms());
        let list = match retention_ms {
            0 => RunList::default(),
            _ => RunList::read(&folder, number).await?,
        };
        let config = Arc::new(file_config(fields())?);
        Ok(Self { app_id, folder, config, list, number, now_ms, retention_ms })
    }

    /// The expressions for the key's columns, from which a filter for [`Self::read`] is built.
    pub(crate) fn key_columns(&self) -> Result<Vec<BoundExpr>> {
        let scope = prodelta_expr::Scope::new(&self.config.schema().to_arrow());
        let key = self.config.schema().fields.iter().take(self.width() - 1);
        key.map(|field| col(&field.name).bind(&scope)).collect()
    }

    /// The unexpired marks for which `filter` is true.
    pub(crate) fn read(&self, filter: BoundExpr) -> Result<TryStream<RecordBatch>> {
        self.read_runs(&self.list.runs, self.width(), filter)
    }

    /// Adds the `rows` marks in `marks` as a run, which takes in the last runs while they are not
    /// much larger. There are so few runs, and each mark is rewritten only a few times.
    pub(crate) async fn add(
        mut self,
        marks: Spool,
        rows: u64,
        transaction: &mut TransactionState,
    ) -> Result<()> {
        if rows == 0 || self.retention_ms == 0 {
            return Ok(());
        }
        let (mut merged, mut size) = (Vec::new(), rows);
        while let Some(run) = self.list.runs.pop_if(|run| run.rows <= 2 * size) {
            size += run.rows;
            merged.push(run);
        }
        let expires = self.now_ms.saturating_add(self.retention_ms);
        let new = marks.stream().map(move |marks| {
            let marks = marks?;
            let expires: ArrayRef = Arc::new(Int64Array::from_value(expires, marks.num_rows()));
            with_columns_appended(&marks, [expires])
        });
        let mut all = self.read_runs(&merged, self.width() + 1, BoundExpr::all(vec![]))?.chain(new);
        let number = expires.max(self.number.saturating_add(1));
        let home = self.folder.below(&number.to_string())?;
        let mut writer = transaction.side_file_writer(&home, &self.config)?;
        while let Some(batch) = all.try_next().await? {
            writer.push(batch).await?;
        }
        let files = writer.finish().await?;
        let file = |it: &DataFile| RunFile { path: format!("{number}/{}", it.path), size: it.size };
        self.list.runs.push(Run {
            expires: number,
            rows: files.iter().filter_map(DataFile::num_records).sum(),
            files: files.iter().map(file).collect(),
        });
        self.list.publish(self.app_id, number, transaction).await
    }

    /// The number of a mark's columns.
    fn width(&self) -> usize {
        self.config.schema().fields.len() - 1
    }

    fn read_runs(
        &self,
        runs: &[Run],
        width: usize,
        filter: BoundExpr,
    ) -> Result<TryStream<RecordBatch>> {
        let unexpired = bind_filter(&self.config, &col(EXPIRES).gt(lit(self.now_ms)), self.now_ms)?;
        let (columns, filter) = ((0..width).map(ReadColumn::Table), vec![filter, unexpired]);
        let reader = RowReader::new(
            &self.folder,
            &self.config,
            columns.collect(),
            Some(BoundExpr::all(filter)),
        );
        let files = runs.iter().flat_map(|run| &run.files).map(|RunFile { path, size }| {
            Ok(FileRead::live(DataFile { path: path.clone(), size: *size, ..DataFile::default() }))
        });
        Ok(reader.read_all(stream::iter(files.collect::<Vec<_>>())).map_err(unreadable).boxed())
    }
}

impl RunList {
    /// The unexpired runs of list `number`.
    async fn read(folder: &Storage, number: i64) -> Result<Self> {
        let now_ms = folder.context().now_ms();
        if number <= now_ms {
            return Ok(Self::default());
        }
        let file = folder.file(&list_path(number))?;
        let mut list: Self = FORMAT.from_json(&file.read().await.map_err(unreadable)?)?;
        list.runs.retain(|run| run.expires > now_ms);
        Ok(list)
    }

    /// Stores this under the first free number from `number` on, and has the commit name it.
    async fn publish(
        &self,
        app_id: String,
        mut number: i64,
        transaction: &mut TransactionState,
    ) -> Result<()> {
        let (folder, json) = (folder_of(transaction.log())?, FORMAT.to_json(self)?);
        while let Err(error) = folder.file(&list_path(number))?.create(json.clone().into()).await {
            let is_taken = error.kind() == ErrorKind::AlreadyExists;
            number = number.checked_add(1).filter(|_| is_taken).ok_or(error)?;
        }
        let last_updated = Some(transaction.context().now_ms());
        transaction.set_transaction(AppTransaction { app_id, version: number, last_updated });
        Ok(())
    }
}

/// Has a merge of branches keep the marks of both, whose lists for `app_id` have these `numbers`.
pub async fn combine_deleted_keys(
    transaction: &mut TransactionState,
    app_id: String,
    numbers: [i64; 2],
) -> Result<()> {
    let folder = folder_of(transaction.log())?;
    let (mut all, mut other) =
        futures::try_join!(RunList::read(&folder, numbers[0]), RunList::read(&folder, numbers[1]))?;
    other.runs.retain(|run| !all.runs.contains(run));
    if other.runs.is_empty() {
        return Ok(());
    }
    all.runs.extend(other.runs);
    all.publish(app_id, numbers[0].max(numbers[1]), transaction).await
}

/// The files of the main table `log` in which every mark had expired at `time_ms`.
pub(crate) async fn list_expired(log: &DeltaLog, time_ms: i64) -> Result<Vec<Entry>> {
    if RefStore::name_of(log.storage()) != MAIN {
        return Ok(Vec::new());
    }
    let has_expired = move |name: &str| name.parse().is_ok_and(|number: i64| number < time_ms);
    let files: Vec<Entry> = folder::list(&folder_of(log)?, has_expired).try_collect().await?;
    let in_folders = files.into_iter().filter(|(path, _)| path.contains('/'));
    Ok(in_folders.map(|(path, file)| (format!("{FOLDER}/{path}"), file)).collect())
}

/// Branches share the main table's folder, as they start with its lists.
fn folder_of(log: &DeltaLog) -> Result<Storage> {
    RefStore::of(log).main().below(FOLDER)
}

fn list_path(number: i64) -> String {
    format!("{number}/runs.json")
}

fn file_config<'a>(fields: impl Iterator<Item = &'a Field>) -> Result<TableConfiguration> {
    let columns = fields.enumerate().map(|(at, field)| {
        Ok(Field::new(format!("c{at}"), DataType::from_arrow(&field.data_type.to_arrow())?))
    });
    let columns = columns.chain([Ok(Field::new(EXPIRES, DataType::Long))]);
    let schema_string = Schema::new(columns.collect::<Result<Vec<_>>>()?).to_json_string();
    TableConfiguration::new(
        Protocol::lowest(&[]),
        Metadata { schema_string, ..Metadata::default() },
    )
}

fn unreadable(error: Error) -> Error {
    if error.is_from_storage() {
        return error;
    }
    error.prefixed("the table's deleted keys cannot be read").with_new_hint(format!(
        "Restore `{FOLDER}` from a backup. To go on without them, set {} to `0 seconds`.",
        property::DELETED_KEY_RETENTION
    ))
}
