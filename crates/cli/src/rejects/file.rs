//! The file of rejects.
//!
//! It gets its name before the commit is sent. In the other order, a crash between the two would
//! lose the rows for good, as a second run with the same `--txn` reads nothing. The file of an
//! earlier run waits under another name, and comes back if nothing is committed.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use prodelta::{Error, Result};
use prodelta_input::Rejects;

use crate::output::Destination;
use crate::terminal::{self, printable};

#[derive(Debug)]
pub(super) struct RejectsFile {
    /// As the user gave it.
    pub(super) path: PathBuf,
    pub(super) rows: Rejects,
    /// The path with its links resolved. None for a device or a pipe, which is not replaced.
    target: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Opened at the start, so that a path that cannot be written fails before any work is done.
    out: Option<Destination>,
    /// How many rows the file has, once it has its name.
    published: Option<u64>,
    /// Where the file of an earlier run is.
    earlier: Option<PathBuf>,
}

impl RejectsFile {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let out = Destination::file(path)?;
        let target = out.final_path().map(Path::to_owned);
        let state = Mutex::new(State { out: Some(out), ..State::default() });
        Ok(Self { path: path.to_owned(), rows: Rejects::new()?, target, state })
    }

    /// Puts all rows so far on disk, under the file's name.
    pub(super) fn publish(&self) -> Result<()> {
        let (mut state, count) = (self.state(), self.rows.count());
        if state.published == Some(count) {
            return Ok(());
        }
        let mut out = state.out.take().map_or_else(|| Destination::file(&self.path), Ok)?;
        let is_terminal = out.is_terminal();
        self.rows.for_each(|line| {
            let line = if is_terminal { printable(line) } else { line.into() };
            writeln!(out, "{line}").map_err(|error| self.cannot_write(&error))
        })?;
        out.flush().map_err(|error| self.cannot_write(&error))?;
        if let Some(target) = self.target.as_ref().filter(|_| state.published.is_none()) {
            state.earlier = move_aside(target).map_err(|error| self.cannot_write(&error))?;
        }
        out.finish()?;
        state.published = Some(count);
        let synced = self.target.as_deref().map_or(Ok(()), sync_name);
        synced.map_err(|error| self.cannot_write(&error))
    }

    pub(super) fn discard_earlier(&self) {
        if let Some(earlier) = self.state().earlier.take()
            && let Err(error) = fs::remove_file(&earlier)
        {
            terminal::warn(&format!("cannot delete `{}`: {error}", earlier.display()));
        }
    }

    /// Undoes [`publish`](Self::publish).
    pub(super) fn restore_earlier(&self) {
        let mut state = self.state();
        // Tasks of the failed write may still hold `self` when the process ends.
        state.out = None;
        let restored = match (&self.target, &state.earlier, state.published) {
            (Some(target), Some(earlier), _) => fs::rename(earlier, target),
            (Some(target), None, Some(_)) => fs::remove_file(target),
            _ => Ok(()),
        };
        drop(state);
        if let Err(error) = restored {
            terminal::warn(&format!("cannot restore `{}`: {error}", self.path.display()));
            self.keep_both();
        }
    }

    /// Says where the file of the earlier run is.
    pub(super) fn keep_both(&self) {
        if let Some(earlier) = &self.state().earlier {
            let (path, earlier) = (self.path.display(), earlier.display());
            terminal::warn(&format!("what `{path}` had before this run is now in `{earlier}`."));
        }
    }

    /// The error has no source: a closed pipe would else pass for a reader that has seen enough.
    fn cannot_write(&self, error: &io::Error) -> Error {
        Error::invalid(format!("cannot write `{}`: {error}", self.path.display()))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Renames `file`, if it exists, to `NAME.RANDOM.old` beside it.
fn move_aside(file: &Path) -> io::Result<Option<PathBuf>> {
    let (Some(folder), Some(name), true) = (file.parent(), file.file_name(), file.exists()) else {
        return Ok(None);
    };
    let prefix = format!("{}.", name.display());
    let aside = tempfile::Builder::new().prefix(&prefix).suffix(".old").tempfile_in(folder)?;
    let mut aside = aside.into_temp_path();
    fs::rename(file, &aside)?;
    aside.disable_cleanup(true);
    Ok(Some(aside.to_path_buf()))
}

/// Makes the name of `file` survive a loss of power. Only Unix can sync a folder.
fn sync_name(file: &Path) -> io::Result<()> {
    match file.parent() {
        Some(folder) if cfg!(unix) => fs::File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_published_file_can_be_taken_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bad.jsonl");
        for earlier in [None, Some("earlier\n")] {
            earlier.inspect(|text| fs::write(&path, text).unwrap());
            let file = RejectsFile::create(&path).unwrap();
            file.publish().unwrap();
            file.publish().unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), "");
            file.restore_earlier();
            assert_eq!(fs::read_to_string(&path).ok().as_deref(), earlier);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), earlier.iter().len());
        }
    }
}
