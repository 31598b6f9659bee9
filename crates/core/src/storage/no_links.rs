//! Put-if-absent on a file system without hard links, such as exFAT or many network shares.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::copy::sync_folder;
use crate::{Error, ErrorKind, Result};

/// Whether the store failed to link a file that it could write.
pub(super) fn is_refused_link(error: &Error) -> bool {
    let mut causes = std::iter::successors(std::error::Error::source(error), |it| it.source());
    let is_refusal = |cause: &io::Error| {
        matches!(cause.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied)
    };
    // Only the text tells which step failed.
    error.message().contains("Unable to rename file")
        && causes.any(|cause| cause.downcast_ref().is_some_and(is_refusal))
}

/// Writes the file at `path` atomically, unless there is one. It blocks.
pub(super) fn create_by_renaming(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut staged = path.as_os_str().to_owned();
    staged.push(format!("#{}", fastrand::u64(..)));
    let mut file = File::create_new(&staged)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_all());
    drop(file);
    let Err(error) = written.and_then(|()| rename_if_absent(staged.as_ref(), path)) else {
        return sync_folder(path.parent().unwrap_or(path));
    };
    let _only_litter_otherwise = fs::remove_file(staged);
    Err(match error.kind() {
        io::ErrorKind::AlreadyExists => Error::new(ErrorKind::AlreadyExists, "the file exists"),
        io::ErrorKind::Unsupported | io::ErrorKind::InvalidInput => Error::unsupported(
            "the file system has neither hard links nor a rename that spares an existing file",
        ),
        _ => error.into(),
    })
}

#[cfg(target_os = "linux")]
fn rename_if_absent(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?)
}

#[cfg(not(target_os = "linux"))]
fn rename_if_absent(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_writer_gets_the_name_and_nothing_else_is_left() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("0.json");
        create_by_renaming(&path, b"first").unwrap();
        let second = create_by_renaming(&path, b"second").unwrap_err();
        assert_eq!(second.kind(), ErrorKind::AlreadyExists);
        assert_eq!(fs::read(&path).unwrap(), b"first");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
