//! Waiting for the library's futures without holding the GIL.

use std::pin::pin;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::prelude::*;
use tokio::runtime::Runtime;

use crate::errors::to_python;

/// How often a wait looks for Ctrl-C.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// This process's runtime. Threads do not survive a fork, so a child makes its own.
///
/// It takes the GIL's token because a fork holds the GIL, and so never finds the lock taken.
pub(crate) fn runtime(_: Python<'_>) -> PyResult<&'static Runtime> {
    static CURRENT: Mutex<Option<(u32, &Runtime)>> = Mutex::new(None);
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    match *current {
        Some((process, runtime)) if process == std::process::id() => Ok(runtime),
        _ => Ok(current.insert((std::process::id(), Box::leak(Box::new(Runtime::new()?)))).1),
    }
}

/// Runs `work` to its end. If a signal handler raises first, the work is dropped.
pub(crate) fn wait<T: Send>(
    py: Python<'_>,
    work: impl IntoFuture<Output = prodelta::Result<T>, IntoFuture: Send>,
) -> PyResult<T> {
    let runtime = runtime(py)?;
    let _context = runtime.enter();
    let mut work = pin!(work.into_future());
    loop {
        match py.detach(|| runtime.block_on(tokio::time::timeout(TICK, &mut work))) {
            Ok(result) => return result.map_err(to_python),
            Err(_) => py.check_signals()?,
        }
    }
}
