//! Creating a managed table: the catalog sets a folder aside, and takes it once it has a commit.

use std::collections::BTreeMap;

use prodelta_core::storage::Storage;
use prodelta_core::{Error, ErrorKind, Result};
use prodelta_log::actions::Actions;
use prodelta_log::configuration::property;
use prodelta_log::segment::commit_name;
use prodelta_log::{CommitOutcome, PreparedCommit};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Api;
use crate::client::MAX_SENDS;
use crate::commit::{give_up, publish};
use crate::name::escaped;
use crate::table::{UnityTable, is_main, replaced};
use crate::vending::Vendor;
use crate::{Request, updates};

const TABLE_ID: &str = "io.unitycatalog.tableId";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct StagingTable {
    table_id: String,
    location: String,
    required_protocol: Features,
    /// Without a value, it is one that a writer makes up by itself.
    required_properties: BTreeMap<String, Option<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Features {
    reader_features: Option<Vec<String>>,
    writer_features: Option<Vec<String>>,
}

impl StagingTable {
    fn properties(&self) -> Vec<(String, String)> {
        let Features { reader_features, writer_features } = &self.required_protocol;
        let features = reader_features.iter().chain(writer_features).flatten();
        let features = features
            .map(|name| (format!("{}{name}", property::FEATURE_PREFIX), "supported".into()));
        let given = self
            .required_properties
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
        features.chain(given).chain([(TABLE_ID.to_owned(), self.table_id.clone())]).collect()
    }
}

impl UnityTable {
    /// Makes `table` lead to a folder for the new table, and gives the properties that it must have.
    pub(crate) async fn stage_table(&self, table: &Storage) -> Result<Vec<(String, String)>> {
        if !is_main(table) {
            return Ok(Vec::new());
        }
        let mut staging = self.staging.lock().await;
        if self.known().is_some() {
            return Err(self.why_no_log(table).await?);
        }
        if let Some(staging) = &*staging {
            return Ok(staging.properties());
        }
        if self.api().await? != Api::Delta {
            return Err(Error::unsupported(
                "the catalog lacks the API for creating managed tables",
            )
            .with_hint("Create the table in a folder, and register it as an external table."));
        }
        let path = format!("{}/staging-tables", self.name.schema_path());
        let new: StagingTable = match self.client.post(path, json!({"name": self.name.table})).await
        {
            Err(failure) if failure.status == 409 => return Err(created_meanwhile()),
            other => other?,
        };
        let vendor = Vendor::Staging(format!("delta/v1/staging-tables/{}", escaped(&new.table_id)));
        match self.bind_staging(table, &new.location, vendor)? {
            true => Ok(staging.insert(new).properties()),
            false => Err(created_meanwhile()),
        }
    }

    /// The error for creating a table that the catalog has been seen to have.
    async fn why_no_log(&self, table: &Storage) -> Result<Error> {
        Ok(match self.load(table).await? {
            None => replaced(),
            Some(entry) if entry.tail.is_some() => created_meanwhile(),
            Some(entry) => {
                Error::not_found(format!("the table's folder {} has no log", entry.location))
                    .with_hint("Create the table there by its path.")
            }
        })
    }

    pub(crate) async fn create(
        &self,
        table: &Storage,
        commit: &PreparedCommit,
        actions: &Actions,
    ) -> Result<CommitOutcome> {
        // The lock keeps the name from being led to another folder meanwhile.
        let mut staging = self.staging.lock().await;
        // Found first: once the table is known, the name leads to its folder, which may be a rival's.
        let file = table.file(&commit_name(0))?;
        let id = actions.metadata.as_ref().and_then(|it| it.configuration.get(TABLE_ID));
        // A folder takes one first commit, whatever becomes of it.
        let staged = staging.take_if(|staged| Some(&staged.table_id) == id);
        let staged = match (staged, self.known()) {
            (_, Some(_)) => return Ok(CommitOutcome::Conflict),
            (Some(staged), None) => staged,
            (None, None) => {
                return Err(Error::new(ErrorKind::Conflict, "the new table's folder was given up"));
            }
        };
        let body = self.definition(&staged, actions)?;
        let request =
            Request { path: format!("{}/tables", self.name.schema_path()), body: Some(body) };
        publish(&file, commit.bytes.clone()).await?;
        self.register(table, &staged, request).await
    }

    /// Sends `request` until the name has a table, which is ours if it has the ID of `staged`.
    async fn register(
        &self,
        table: &Storage,
        staged: &StagingTable,
        request: Request,
    ) -> Result<CommitOutcome> {
        let (mut is_in_doubt, mut sends) = (false, 0);
        loop {
            let Err(failure) = self.send_change(table, &request).await else {
                // The server may have accepted a rival too, which leaves both out of reach.
                return match self.load(table).await {
                    Err(error) if error.kind() == ErrorKind::Corrupt => Err(error),
                    _ => Ok(CommitOutcome::Committed),
                };
            };
            is_in_doubt |= failure.leaves_doubt();
            match self.load(table).await {
                Ok(Some(entry)) if entry.id == staged.table_id => {
                    return Ok(CommitOutcome::Committed);
                }
                Ok(Some(_)) => return Ok(CommitOutcome::Conflict),
                Ok(None) => {}
                // The refusal may have answered a second sending.
                Err(_) => is_in_doubt = true,
            }
            sends += 1;
            if sends == MAX_SENDS || !failure.may_pass() {
                return give_up(failure, is_in_doubt);
            }
            self.client.pause(sends).await;
        }
    }

    fn definition(&self, staged: &StagingTable, actions: &Actions) -> Result<Value> {
        let (Some(protocol), Some(metadata)) = (&actions.protocol, &actions.metadata) else {
            return Err(Error::invalid("a first commit needs a protocol and metadata"));
        };
        Ok(json!({
            "name": self.name.table,
            "table-type": "MANAGED",
            "location": staged.location,
            "comment": metadata.description,
            "columns": updates::columns(metadata)?,
            "partition-columns": metadata.partition_columns,
            "properties": *metadata.configuration,
            "protocol": updates::protocol(protocol),
            "domain-metadata": updates::domains(actions)?,
            "last-commit-timestamp-ms": updates::timestamp(actions)?,
        }))
    }
}

fn created_meanwhile() -> Error {
    Error::new(ErrorKind::Conflict, "another writer created the table")
}
