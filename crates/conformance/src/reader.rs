//! The reader under test: prodelta, or a command that answers requests.

use std::fs::{self, File};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::ipc::reader::StreamReader;
use prodelta::{Algorithm, Error, Result, Table};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::case::{FORMAT_VERSION, Protocol, read_parquet};
use crate::process::{Exchange, External};
use crate::question::Question;

#[derive(Debug)]
pub enum Answer {
    Rows(RecordBatch, Option<Protocol>),
    /// With the reader's reason.
    Refused(String),
    /// It has no way to be asked this.
    NotOffered,
    /// It died, hung or broke the rules of the exchange.
    Broken(String),
}

pub trait Reader {
    /// An error means that no question can be asked.
    fn ask(&mut self, table: &Path, question: &Question) -> Result<Answer>;
}

#[derive(Debug)]
pub struct Prodelta(pub Runtime);

impl Reader for Prodelta {
    fn ask(&mut self, table: &Path, question: &Question) -> Result<Answer> {
        let answer = self.0.block_on(async {
            let table = Table::new(table)?;
            let mut protocol = None;
            if let Question::Rows { version } = question {
                let (min_reader_version, min_writer_version) =
                    table.at(*version).await?.protocol_versions();
                protocol = Some(Protocol { min_reader_version, min_writer_version });
            }
            Ok(Answer::Rows(question.put_to(&table, Algorithm::Auto).await?, protocol))
        });
        Ok(answer.unwrap_or_else(|error: Error| Answer::Refused(error.to_string())))
    }
}

#[derive(Serialize)]
struct Request<'a> {
    format_version: u32,
    table: &'a Path,
    output: &'a Path,
    #[serde(flatten)]
    question: &'a Question,
}

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Reply {
    Ok {
        min_reader_version: Option<i32>,
        min_writer_version: Option<i32>,
    },
    Refused {
        #[serde(default)]
        message: String,
    },
    NotOffered,
}

impl Reader for External {
    fn ask(&mut self, table: &Path, question: &Question) -> Result<Answer> {
        // A reader that was too late for an earlier question may still write there.
        let scratch = TempDir::new()?;
        let output = &scratch.path().join("answer");
        let request = Request { format_version: FORMAT_VERSION, table, output, question };
        let answer = match self.exchange(&request)? {
            Exchange::Reply(line) => answer_of(&line, output).unwrap_or_else(Answer::Broken),
            Exchange::Ended { was_used: true } => return self.ask(table, question),
            Exchange::Ended { .. } => Answer::Broken("the reader ended without a reply".to_owned()),
            Exchange::Late(what) => Answer::Broken(what),
        };
        if matches!(answer, Answer::Broken(_)) {
            self.stop();
        }
        Ok(answer)
    }
}

fn answer_of(line: &str, output: &Path) -> Result<Answer, String> {
    let malformed = |what: &str| format!("its reply is malformed: {what}");
    let protocol = match serde_json::from_str(line).map_err(|e| malformed(&e.to_string()))? {
        Reply::Refused { message } => return Ok(Answer::Refused(message)),
        Reply::NotOffered => return Ok(Answer::NotOffered),
        Reply::Ok { min_reader_version: None, min_writer_version: None } => None,
        Reply::Ok { min_reader_version: Some(reader), min_writer_version: Some(writer) } => {
            Some(Protocol { min_reader_version: reader, min_writer_version: writer })
        }
        Reply::Ok { .. } => return Err(malformed("it has only one of the protocol's versions")),
    };
    let rows = read_rows(output).map_err(|e| format!("its output cannot be read: {}", e.message()));
    Ok(Answer::Rows(rows?, protocol))
}

fn read_rows(path: &Path) -> Result<RecordBatch> {
    match fs::read(path)? {
        bytes if bytes.starts_with(b"PAR1") => return read_parquet(path),
        bytes if bytes.starts_with(b"ARROW1") => {
            return Err(Error::invalid("it is an Arrow IPC file, and not a stream"));
        }
        _ => {}
    }
    let batches = StreamReader::try_new_buffered(File::open(path)?, None)?;
    Ok(concat_batches(&batches.schema(), &batches.collect::<Result<Vec<_>, _>>()?)?)
}
