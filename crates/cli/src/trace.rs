//! Where the library's spans and events go: to the progress line, and to a log if one is asked for.

use std::env;
use std::io::{self, IsTerminal, Write};

use prodelta::{Error, ErrorKind, Result};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::progress::Progress;
use crate::terminal;

const LOG_VARIABLE: &str = "PRODELTA_LOG";

pub(crate) fn start(is_quiet: bool) -> Result<()> {
    // Other crates' events stay out: those of an HTTP client can show credentials.
    let ours = |level: Level| Targets::new().with_target("prodelta", level);
    let log = log_level()?.map(|level| {
        let lines = tracing_subscriber::fmt::layer().with_span_events(FmtSpan::CLOSE);
        lines.with_target(false).with_writer(|| LogLine).with_filter(ours(level))
    });
    let progress = (!is_quiet && io::stderr().is_terminal()).then(|| {
        let shown =
            ours(Level::INFO).with_target(prodelta::connector::PROGRESS_TARGET, Level::TRACE);
        Progress::start().with_filter(shown)
    });
    if log.is_none() && progress.is_none() {
        return Ok(());
    }
    let subscriber = tracing_subscriber::registry().with(log).with(progress);
    tracing::subscriber::set_global_default(subscriber)
        .map_err(|e| Error::wrap(ErrorKind::Internal, e))
}

fn log_level() -> Result<Option<Level>> {
    let Some(name) = env::var(LOG_VARIABLE).ok().filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    name.parse().map(Some).map_err(|_| {
        Error::invalid(format!("{LOG_VARIABLE} is `{name}`"))
            .with_hint("Set it to warn, info, debug or trace.")
    })
}

/// Is given one whole line at a time.
struct LogLine;

impl Write for LogLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        terminal::say(String::from_utf8_lossy(line).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
