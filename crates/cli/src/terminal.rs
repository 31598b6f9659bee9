//! Showing text from tables and files without letting it act on the terminal.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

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
    const USUAL_WIDTH: u16 = 80;
    let size = || terminal_size::terminal_size_of(io::stdout());
    io::stdout().is_terminal().then(|| size().map_or(USUAL_WIDTH, |(width, _)| width.0).into())
}

/// `text` on one line, with control characters spelled out as in JSON.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_active)
}

/// Like [`printable`], keeping line ends and tabs. JSON keeps its meaning.
pub(crate) fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_active(c) && !matches!(c, '\n' | '\t'))
}

/// Whether `c` moves the cursor, starts an escape sequence or reorders the text around it.
fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, is_escaped: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&is_escaped) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_escaped(c) => escaped.push(c),
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push_str("\\t"),
            _ => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_direction_marks_are_spelled_out() {
        let text = "é\u{1b}[2J\u{9b}\u{202e}\n";
        assert_eq!(printable(text), r"é\u001b[2J\u009b\u202e\n");
        assert_eq!(printable_lines(text), "é\\u001b[2J\\u009b\\u202e\n");
    }
}
