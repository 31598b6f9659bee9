//! The one error type of every prodelta crate.

use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

use crate::Version;
use crate::storage::{is_denied_by_system, redacted, refusal_hint};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong, in terms of what the caller can do about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The table, version or file does not exist, or no longer does.
    NotFound,
    /// The thing to be created is there already.
    AlreadyExists,
    /// Another writer got there first. Nothing was committed; running the operation again is safe.
    Conflict,
    /// The table or request needs something that prodelta does not implement.
    Unsupported,
    /// Stored bytes are damaged or break the Delta protocol.
    Corrupt,
    /// The request or its input data is wrong.
    Invalid,
    /// Storage failed. A later attempt may succeed.
    Unavailable,
    /// A bug in prodelta.
    Internal,
    /// Storage turned the request down, as with HTTP 401, 403 or 501. It will do so again until the
    /// credentials, the permissions or the store change.
    Refused,
    /// Both sides of a branch merge changed the same rows or columns. Nothing was committed, and
    /// the merge fails again until the conflicts are resolved.
    MergeConflict,
}

/// A failure, with its [kind](Error::kind) and the table, version, file and column concerned.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    options: Vec<&'static str>,
    table: Option<String>,
    version: Option<Version>,
    file: Option<String>,
    column: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    is_in_doubt: bool,
}

impl Error {
    /// An error of `kind`. The message is a lower-case phrase that names the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            hint: None,
            options: Vec::new(),
            table: None,
            version: None,
            file: None,
            column: None,
            source: None,
            is_in_doubt: false,
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause in words, without the table, version and file.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What would work instead.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The methods that the [hint](Self::hint) names in backticks, such as `merge_schema`. A front
    /// end can put its own names for them in their place.
    pub fn options(&self) -> &[&'static str] {
        &self.0.options
    }

    /// The location of the table concerned.
    pub fn table(&self) -> Option<&str> {
        self.0.table.as_deref()
    }

    /// The table version concerned.
    pub fn version(&self) -> Option<Version> {
        self.0.version
    }

    /// The file concerned.
    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// The column concerned.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// Whether a commit, or a new branch or tag, was sent and storage never told what became of it:
    /// it may have landed, or may yet. After any other error, nothing was committed.
    pub fn is_in_doubt(&self) -> bool {
        self.0.is_in_doubt
    }
}

/// Context is added on the way up, and the innermost value of each kind stays.
impl Error {
    /// An error of `kind` that says what `source` says, and keeps it.
    pub fn wrap(kind: ErrorKind, source: impl Into<Cause>) -> Self {
        let source = source.into();
        Self::new(kind, source.to_string()).with_source(source)
    }

    /// An error of kind [`NotFound`](ErrorKind::NotFound).
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An error of kind [`Unsupported`](ErrorKind::Unsupported).
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An error of kind [`Corrupt`](ErrorKind::Corrupt).
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// An error of kind [`Invalid`](ErrorKind::Invalid).
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// An error of kind [`Internal`](ErrorKind::Internal).
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// Says what would work instead, in whole sentences.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint.get_or_insert_with(|| hint.into());
        self
    }

    /// Like [`Self::with_hint`], but in place of any hint that it has.
    pub fn with_new_hint(mut self, hint: impl Into<String>) -> Self {
        (self.0.hint, self.0.options) = (Some(hint.into()), Vec::new());
        self
    }

    /// Adds to its [`options`](Self::options).
    pub fn with_option(mut self, method: &'static str) -> Self {
        self.0.options.push(method);
        self
    }

    /// The same failure as one of `kind`.
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Names the table.
    pub fn with_table(mut self, table: impl fmt::Display) -> Self {
        self.0.table.get_or_insert_with(|| table.to_string());
        self
    }

    /// The same failure, without the name of a table that the caller does not know.
    #[doc(hidden)]
    pub fn without_table(mut self) -> Self {
        (self.0.table, self.0.version) = (None, None);
        self
    }

    /// Names the version.
    pub fn with_version(mut self, version: Version) -> Self {
        self.0.version.get_or_insert(version);
        self
    }

    /// Names the file.
    pub fn with_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file.get_or_insert_with(|| file.to_string());
        self
    }

    /// Names the column.
    pub fn with_column(mut self, column: impl Into<String>) -> Self {
        self.0.column.get_or_insert_with(|| column.into());
        self
    }

    /// Keeps the error that caused this one.
    pub fn with_source(mut self, source: impl Into<Cause>) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// Marks it as [in doubt](Self::is_in_doubt).
    pub fn in_doubt(mut self) -> Self {
        self.0.is_in_doubt = true;
        self
    }

    /// Whether storage gave no answer, so that nothing is known of the files that were asked for.
    pub fn is_from_storage(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Unavailable | ErrorKind::Refused)
    }

    /// Puts `what` before the message: "`what`: message".
    pub fn prefixed(mut self, what: impl fmt::Display) -> Self {
        self.0.message = format!("{what}: {}", self.0.message);
        self
    }

    /// Blames stored bytes for what would otherwise be the caller's mistake.
    pub fn into_corrupt(mut self) -> Self {
        if self.0.kind == ErrorKind::Invalid {
            self.0.kind = ErrorKind::Corrupt;
        }
        self
    }

    /// Recovers an error of ours that travelled through another library.
    fn from_external(source: Cause, kind: ErrorKind) -> Self {
        match source.downcast::<Self>() {
            Ok(ours) => *ours,
            Err(other) => Self::wrap(kind, other),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, table, version, file, .. } = &*self.0;
        let place: Vec<String> = [
            file.as_ref().map(|file| format!("file {file}")),
            version.map(|version| format!("version {version}")),
            table.as_ref().map(|table| format!("table {table}")),
        ]
        .into_iter()
        .flatten()
        .collect();
        match place.as_slice() {
            [] => f.write_str(message),
            _ => write!(f, "{message} ({})", place.join(", ")),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(source) => Self::from_external(source, ErrorKind::Invalid),
            ArrowError::IoError(_, source) => source.into(),
            // Arrow would call it an "argument error", which blames the caller.
            ArrowError::ParquetError(message) => Self::invalid(message),
            other => Self::wrap(ErrorKind::Invalid, other),
        }
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        Self::ExternalError(Box::new(error))
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(source) => Self::from_external(source, ErrorKind::Invalid),
            ParquetError::NYI(what) => Self::unsupported(what),
            other => Self::wrap(ErrorKind::Invalid, other),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            _ if is_denied_by_system(&error) => ErrorKind::Refused,
            _ => ErrorKind::Unavailable,
        };
        Self::wrap(kind, error)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        use object_store::Error as Store;
        const NO_BUCKET: [&str; 2] = ["<Code>NoSuchBucket<", "<Code>ContainerNotFound<"];
        // A source of credentials fails with an error of ours.
        let mut causes = std::iter::successors(std::error::Error::source(&error), |it| it.source());
        if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        let said = error.to_string();
        let shown = redacted(&said);
        let ours = match error {
            Store::NotFound { .. } if NO_BUCKET.iter().any(|code| said.contains(code)) => {
                Self::not_found("the bucket or container does not exist")
            }
            Store::NotFound { .. } => Self::not_found("the file does not exist"),
            Store::AlreadyExists { .. } => Self::new(ErrorKind::AlreadyExists, "the file exists"),
            Store::NotImplemented { .. } | Store::NotSupported { .. } => {
                Self::unsupported(format!("the store cannot do this: {shown}"))
            }
            Store::InvalidPath { .. } | Store::UnknownConfigurationKey { .. } => {
                Self::invalid(&shown)
            }
            _ => match refusal_hint(&error) {
                Some(hint) => {
                    let message = format!("storage refused the request: {shown}");
                    Self::new(ErrorKind::Refused, message).with_hint(hint)
                }
                None => Self::new(ErrorKind::Unavailable, format!("storage failed: {shown}")),
            },
        };
        // Whoever prints the source would get what was taken out.
        if shown == said { ours.with_source(error) } else { ours }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_context_is_shown() {
        let error = Error::corrupt("bad").with_file("a").with_version(3).with_file("b");
        assert_eq!(error.with_table("t").to_string(), "bad (file a, version 3, table t)");
    }

    #[test]
    fn an_error_survives_a_trip_through_arrow() {
        let error = Error::from(ArrowError::from(Error::unsupported("no").with_hint("yes")));
        assert_eq!((error.kind(), error.hint()), (ErrorKind::Unsupported, Some("yes")));
    }
}
