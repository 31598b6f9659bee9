//! Checking what an error says.

use prodelta::{Error, ErrorKind};

/// Asserts the kind of `error`, and that it or its hint has each of `parts`.
#[track_caller]
pub(crate) fn assert_error(error: &Error, kind: ErrorKind, parts: &[&str]) {
    let said = format!("{error}\n{}", error.hint().unwrap_or_default());
    assert_eq!(error.kind(), kind, "{said}");
    for part in parts {
        assert!(said.contains(part), "`{part}` is not in: {said}");
    }
}
