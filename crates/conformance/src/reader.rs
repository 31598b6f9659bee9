//! The reader under test: prodelta, or a command that answers requests.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::ipc::reader::StreamReader;
use prodelta::{Algorithm, Error, ErrorKind, Result, Table};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::case::{FORMAT_VERSION, Protocol, read_parquet};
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

/// One process answers all questions, as some engines take long to start.
#[derive(Debug)]
pub struct External {
    command: Command,
    patience: Duration,
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    child: Child,
    replies: Receiver<String>,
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

impl External {
    pub fn new(program: &str, arguments: &[String], patience: Duration) -> Self {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { command, patience, running: None }
    }

    fn start(&mut self) -> Result<Running> {
        let program = self.command.get_program().display().to_string();
        let started = self.command.spawn().map_err(Error::from);
        let mut child =
            started.map_err(|error| error.prefixed(format!("cannot start `{program}`")))?;
        let (sender, replies) = mpsc::channel();
        let output = child.stdout.take().ok_or_else(|| Error::internal("there is no pipe"))?;
        std::thread::spawn(move || {
            let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            // Engines print all sorts of things.
            let mut replies = lines.filter(|line| line.starts_with(b"{"));
            replies.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Ok(Running { child, replies })
    }
}

impl Reader for External {
    fn ask(&mut self, table: &Path, question: &Question) -> Result<Answer> {
        // A reader that was too late for an earlier question may still write there.
        let scratch = TempDir::new()?;
        let output = &scratch.path().join("answer");
        let request = Request { format_version: FORMAT_VERSION, table, output, question };
        let request =
            serde_json::to_string(&request).map_err(|e| Error::wrap(ErrorKind::Invalid, e))?;
        let is_used = self.running.is_some();
        let mut running = self.running.take().map_or_else(|| self.start(), Ok)?;
        let answer = match running.exchange(&request, self.patience) {
            Ok(line) => answer_of(&line, output).unwrap_or_else(Answer::Broken),
            Err(RecvTimeoutError::Disconnected) if is_used => return self.ask(table, question),
            Err(RecvTimeoutError::Disconnected) => {
                Answer::Broken("the reader ended without a reply".to_owned())
            }
            Err(RecvTimeoutError::Timeout) => {
                Answer::Broken(format!("no reply came in {} s", self.patience.as_secs()))
            }
        };
        // One that broke the rules may be out of step.
        self.running = Some(running).filter(|_| !matches!(answer, Answer::Broken(_)));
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

impl Running {
    fn exchange(&mut self, request: &str, patience: Duration) -> Result<String, RecvTimeoutError> {
        // A reader that has gone shows in the lack of a reply.
        let _ = self.child.stdin.as_mut().map(|input| writeln!(input, "{request}"));
        self.replies.recv_timeout(patience)
    }
}

/// The end of its input asks the reader to stop.
impl Drop for Running {
    fn drop(&mut self) {
        const GRACE: Duration = Duration::from_secs(3);
        drop(self.child.stdin.take());
        let _ends_when_its_output_closes = self.replies.recv_timeout(GRACE);
        let _may_be_gone = self.child.kill().and_then(|()| self.child.wait());
    }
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
