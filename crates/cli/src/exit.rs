//! How the program ends: the message for a failure, and the exit status.

use std::error::Error as _;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::sync::Mutex;

use prodelta::connector::redacted;
use prodelta::{Error, ErrorKind, Result};

use crate::terminal;

/// The exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    /// The arguments do not parse.
    Usage = 2,
    /// Another writer got there first, or a merge has conflicts. Nothing was committed.
    Conflict = 3,
    /// Two states differ, and the caller asked to be told this way.
    Different = 4,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Runs a command, and reports how it failed.
pub(crate) fn conclude(run: impl FnOnce() -> Result<Exit>) -> ExitCode {
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    // Decoders can panic on damaged bytes. Those panics come back as errors, which say it all.
    panic::set_hook(Box::new(|info| {
        if let (Ok(mut last), Some(place)) = (LAST_PANIC.lock(), info.location()) {
            *last = format!("{} at {place}", info.payload_as_str().unwrap_or("a failure"));
        }
    }));
    let result = panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
        Err(Error::internal(LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default()))
    });
    result.unwrap_or_else(|error| fail(&error)).into()
}

/// Prints the help, the version, or what is wrong with the arguments.
pub(crate) fn usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() {
        // The reader may have left, as `head` does.
        let _ = error.print();
        return Exit::Done.into();
    }
    // It quotes an argument that is out of place, which may be a URL with a password.
    let text = redacted(&error.render().to_string());
    let text = text.strip_prefix("error:").map(|rest| format!("Error:{rest}")).unwrap_or(text);
    text.lines().for_each(terminal::say);
    Exit::Usage.into()
}

fn fail(error: &Error) -> Exit {
    if is_closed_pipe(error) {
        return Exit::Done;
    }
    terminal::say(&format!("Error: {error}"));
    let usual_hint = match error.kind() {
        ErrorKind::Conflict => Some("Nothing was committed. It is safe to run the command again."),
        ErrorKind::Internal => Some("This is a bug in prodelta."),
        _ => None,
    };
    if let Some(hint) = hint(error).as_deref().or(usual_hint) {
        terminal::say(&format!("Hint: {hint}"));
    }
    match error.kind() {
        ErrorKind::Conflict | ErrorKind::MergeConflict => Exit::Conflict,
        _ => Exit::Failed,
    }
}

/// The hint of `error`, with our flags in place of the library's methods.
pub(crate) fn hint(error: &Error) -> Option<String> {
    let as_flag = |hint: String, method: &&str| {
        let ours = match *method {
            "retype_column" => "`prodelta alter TABLE retype-column`".to_owned(),
            _ => format!("--{}", method.replace('_', "-")),
        };
        hint.replace(&format!("`{method}`"), &ours)
    };
    Some(error.options().iter().fold(error.hint()?.to_owned(), as_flag))
}

/// Whether the reader of our output has left.
pub(crate) fn is_closed_pipe(error: &Error) -> bool {
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    error.table().is_none() && source.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}

/// False if the reader has left, which must not cost the rest of the work or the exit status.
pub(crate) fn was_read(written: Result<()>) -> Result<bool> {
    match written {
        Err(error) if is_closed_pipe(&error) => Ok(false),
        written => written.map(|()| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_of_error_picks_the_status() {
        assert_eq!(fail(&Error::new(ErrorKind::Conflict, "lost")), Exit::Conflict);
        assert_eq!(fail(&Error::invalid("wrong")), Exit::Failed);
        assert_eq!(fail(&io::Error::from(io::ErrorKind::BrokenPipe).into()), Exit::Done);
    }

    #[test]
    fn a_broken_connection_to_storage_is_a_failure() {
        let error = Error::from(io::Error::from(io::ErrorKind::BrokenPipe)).with_table("t");
        assert_eq!(fail(&error), Exit::Failed);
    }
}
