//! Messages on standard error, and the size of the terminal.

use std::io::{self, IsTerminal, Write};

pub(crate) use prodelta::terminal::{printable, printable_lines};

use crate::progress;

/// Writes one line to standard error.
pub(crate) fn say(line: &str) {
    // With standard error gone there is nowhere left to complain.
    progress::make_way(|| drop(writeln!(io::stderr().lock(), "{}", printable(line))));
}

/// Says that something may not be as the user wants it.
pub(crate) fn warn(line: &str) {
    say(&format!("Warning: {line}"));
}

/// The width of the terminal on standard output, if it is one.
pub(crate) fn width() -> Option<usize> {
    io::stdout().is_terminal().then(|| size().0)
}

/// The columns and lines of the terminal on standard output.
pub(crate) fn size() -> (usize, usize) {
    const USUAL_SIZE: (usize, usize) = (80, 24);
    let size = terminal_size::terminal_size_of(io::stdout());
    size.map_or(USUAL_SIZE, |(width, height)| (width.0.into(), height.0.into()))
}
