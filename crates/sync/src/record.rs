//! What the database remembers of a copy (spec/sync.md).

use prodelta::{Cursor, DataType, Error, ErrorKind, Result, Snapshot};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::database::{Database, RECORDS};

const FORMAT_VERSION: u64 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    version: u64,
    /// The URL of the table's folder.
    pub(crate) table: String,
    cursor: Value,
    pub(crate) column_mapping: Option<String>,
    pub(crate) columns: Vec<CopiedColumn>,
    /// The name that the index of the key has, or would have.
    pub(crate) key_index: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CopiedColumn {
    pub(crate) name: String,
    pub(crate) physical_name: String,
    /// As Delta's schema spells it.
    #[serde(rename = "type")]
    data_type: Value,
    pub(crate) is_key: bool,
}

impl CopiedColumn {
    pub(crate) fn data_type(&self) -> Result<DataType> {
        DataType::from_json(&self.data_type)
    }
}

impl Record {
    /// The record of a new copy that equals `state`, and has no key.
    pub(crate) fn of(state: &Snapshot, cursor: &Cursor) -> Result<Self> {
        let columns = state.schema().fields.iter().map(|field| CopiedColumn {
            name: field.name.clone(),
            physical_name: field.physical_name(state.config().mapping()).to_owned(),
            data_type: field.data_type.to_json(),
            is_key: false,
        });
        Ok(Self {
            version: FORMAT_VERSION,
            table: state.storage().url(),
            cursor: serde_json::from_str(&cursor.to_string()).map_err(damaged)?,
            column_mapping: state.properties().get("delta.columnMapping.mode").cloned(),
            columns: columns.collect(),
            key_index: format!("_prodelta_key_{}", state.storage().context().new_id().simple()),
        })
    }

    pub(crate) fn cursor(&self) -> Result<Cursor> {
        self.cursor.to_string().parse()
    }

    pub(crate) fn key(&self) -> impl Iterator<Item = &CopiedColumn> {
        self.columns.iter().filter(|column| column.is_key)
    }

    /// The stored record of the copy, if there is one.
    pub(crate) async fn load(database: &dyn Database) -> Result<Option<Self>> {
        let names = database.names();
        let query = format!("SELECT record FROM {} WHERE name = $1", names.records);
        let Some(text) = database.query(&query, &[&names.entry]).await? else { return Ok(None) };
        let json: Value = serde_json::from_str(&text).map_err(damaged)?;
        if let Some(newer) = json["version"].as_u64().filter(|it| *it != FORMAT_VERSION) {
            let message = format!("the record in `{RECORDS}` has format version {newer}");
            return Err(Error::unsupported(message).with_hint("Use a newer prodelta."));
        }
        serde_json::from_value(json).map(Some).map_err(damaged)
    }

    pub(crate) async fn store(&self, database: &dyn Database) -> Result<()> {
        let (names, text) = (database.names(), serde_json::to_string(self).map_err(damaged)?);
        let upsert = format!(
            "INSERT INTO {} (name, record) VALUES ($1, $2) \
             ON CONFLICT (name) DO UPDATE SET record = excluded.record",
            names.records
        );
        database.execute(&upsert, &[&names.entry, &text]).await.map(drop)
    }
}

/// The statement that creates the quoted table `records`.
pub(crate) fn create_records(records: &str) -> String {
    format!("CREATE TABLE IF NOT EXISTS {records} (name text PRIMARY KEY, record text NOT NULL)")
}

fn damaged(error: serde_json::Error) -> Error {
    Error::wrap(ErrorKind::Corrupt, error).prefixed(format!("the record in `{RECORDS}` is damaged"))
}
