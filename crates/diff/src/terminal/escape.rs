//! Showing text from tables and files without letting it act on the terminal.

use std::borrow::Cow;

/// `text` on one line, with control characters spelled out as in JSON.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_active)
}

/// Like [`printable`], keeping line ends and tabs. JSON keeps its meaning.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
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
