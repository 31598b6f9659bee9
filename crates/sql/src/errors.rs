//! Errors on their way into DataFusion, and out of it.

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use prodelta_core::{Error, ErrorKind};

/// Wraps an error of ours for DataFusion. [`from_datafusion`] recovers it unchanged.
pub fn external(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The error of ours that `error` wraps, or else a new one that has `error` as its source.
pub fn from_datafusion(error: DataFusionError) -> Error {
    let first: &dyn std::error::Error = &error;
    let mut causes = std::iter::successors(Some(first), |cause| cause.source());
    // Clone our error: DataFusion may share it among the readers of a stream, so it cannot be moved
    // out.
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let root = error.find_root();
    let kind = match root {
        DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
        DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => ErrorKind::Unavailable,
        DataFusionError::Internal(_) => ErrorKind::Internal,
        _ => ErrorKind::Invalid,
    };
    let message = root.strip_backtrace();
    // Drop DataFusion's advice to change this setting, which users cannot reach.
    let lines = message.lines().filter(|line| !line.contains("enable_ident_normalization"));
    let ours = Error::new(kind, Vec::from_iter(lines.map(str::trim)).join(" "));
    let ours = match root {
        DataFusionError::SchemaError(cause, _)
            if matches!(**cause, SchemaError::FieldNotFound { .. }) =>
        {
            ours.with_hint("If that is meant as a string, put it in 'single quotes'.")
        }
        DataFusionError::NotImplemented(text) if is_unplanned_subquery(text) => {
            Error::unsupported("this correlated subquery is not supported").with_hint(
                "Write it as a join. Under an aggregate or LIMIT 1, a subquery must be tied to the \
                 query next above it by `=`.",
            )
        }
        DataFusionError::NotImplemented(text) if text.contains("expression OuterReferenceColumn") => {
            Error::unsupported("this lateral join or correlated subquery is not supported").with_hint(
                "Write `SELECT id, unnest(items) FROM t`, or a join with QUALIFY in place of LIMIT.",
            )
        }
        _ => ours,
    };
    ours.with_source(error)
}

/// Whether `message` reports a subquery that the optimizer could not turn into a join.
fn is_unplanned_subquery(message: &str) -> bool {
    message.strip_prefix("Physical plan does not support logical expression ").is_some_and(|expr| {
        ["ScalarSubquery", "Exists", "InSubquery"].iter().any(|kind| expr.starts_with(kind))
    })
}
