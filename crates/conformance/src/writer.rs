//! The writer under test: prodelta, or a command that takes requests.

use std::path::{Path, PathBuf};

use prodelta::{Error, ErrorKind, Result, Schema, Table};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use crate::case::{FORMAT_VERSION, write_parquet};
use crate::operation::Operation;
use crate::process::{Exchange, External};
use crate::reader::Prodelta;

#[derive(Debug, Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Reply {
    Ok,
    Refused {
        #[serde(default)]
        message: String,
    },
    /// It has no way to be asked this.
    NotOffered,
    /// It died, hung or broke the rules of the exchange.
    #[serde(skip)]
    Broken(String),
}

pub trait Writer {
    /// An error means that nothing can be asked.
    fn perform(&mut self, table: &Path, operation: &Operation) -> Result<Reply>;
}

impl Writer for Prodelta {
    fn perform(&mut self, table: &Path, operation: &Operation) -> Result<Reply> {
        let done = self.0.block_on(async { operation.clone().perform(&Table::new(table)?).await });
        Ok(done.map_or_else(|error| Reply::Refused { message: error.to_string() }, |_| Reply::Ok))
    }
}

#[derive(Serialize)]
struct Request<'a> {
    format_version: u32,
    table: &'a Path,
    #[serde(flatten)]
    operation: &'a Operation,
    #[serde(flatten)]
    input: Option<Input>,
}

#[derive(Serialize)]
struct Input {
    /// A Parquet file.
    rows: PathBuf,
    /// As in the log. Parquet alone does not tell a variant from a struct.
    schema: Value,
}

impl Writer for External {
    fn perform(&mut self, table: &Path, operation: &Operation) -> Result<Reply> {
        let scratch = TempDir::new()?;
        let mut input = None;
        if let Some(batch) = operation.rows() {
            let rows = scratch.path().join("rows.parquet");
            write_parquet(&rows, batch)?;
            let schema = Schema::from_arrow(&batch.schema())?.to_json_string();
            let schema = serde_json::from_str(&schema);
            let schema = schema.map_err(|error| Error::wrap(ErrorKind::Internal, error))?;
            input = Some(Input { rows, schema });
        }
        let request = Request { format_version: FORMAT_VERSION, table, operation, input };
        Ok(match self.exchange(&request)? {
            Exchange::Reply(line) => serde_json::from_str(&line).unwrap_or_else(|error| {
                self.stop();
                Reply::Broken(format!("its reply is malformed: {error}"))
            }),
            // Unlike a question, an operation is not sent again: it may have been committed.
            Exchange::Ended { .. } => Reply::Broken("the writer ended without a reply".to_owned()),
            Exchange::Late(what) => Reply::Broken(what),
        })
    }
}
