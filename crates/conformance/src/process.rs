//! A program under test, which answers each line of JSON with another.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use prodelta::{Error, ErrorKind, Result};
use serde::Serialize;

/// One process takes all requests, as some engines take long to start.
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

/// What came of a request.
#[derive(Debug)]
pub(crate) enum Exchange {
    Reply(String),
    /// The process ended without a reply. `was_used` if it had answered before.
    Ended {
        was_used: bool,
    },
    /// Says how long the wait was.
    Late(String),
}

impl External {
    pub fn new(program: &str, arguments: &[String], patience: Duration) -> Self {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { command, patience, running: None }
    }

    /// Starts the program if it is not running. An error means that it cannot be started.
    pub(crate) fn exchange(&mut self, request: &impl Serialize) -> Result<Exchange> {
        let request =
            serde_json::to_string(request).map_err(|e| Error::wrap(ErrorKind::Invalid, e))?;
        let was_used = self.running.is_some();
        let mut running = self.running.take().map_or_else(|| self.start(), Ok)?;
        // A program that has gone shows in the lack of a reply.
        let _ = running.child.stdin.as_mut().map(|input| writeln!(input, "{request}"));
        Ok(match running.replies.recv_timeout(self.patience) {
            Ok(line) => {
                self.running = Some(running);
                Exchange::Reply(line)
            }
            Err(RecvTimeoutError::Disconnected) => Exchange::Ended { was_used },
            Err(RecvTimeoutError::Timeout) => {
                Exchange::Late(format!("no reply came in {} s", self.patience.as_secs()))
            }
        })
    }

    /// Ends a process that broke the rules, as it may be out of step.
    pub(crate) fn stop(&mut self) {
        self.running = None;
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

/// The end of its input asks the program to stop.
impl Drop for Running {
    fn drop(&mut self) {
        const GRACE: Duration = Duration::from_secs(3);
        drop(self.child.stdin.take());
        let _ends_when_its_output_closes = self.replies.recv_timeout(GRACE);
        let _may_be_gone = self.child.kill().and_then(|()| self.child.wait());
    }
}
