//! What a branch or a tag may be called.

use prodelta_core::{Error, Result};

/// The name of the table itself.
pub const MAIN: &str = "main";
const MAX_NAME_CHARS: usize = 100;

/// Refuses a name that could be read as anything else, or that some store could not keep.
pub fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_in_times = |c: char| !c.is_ascii_alphabetic() || "TZ".contains(c.to_ascii_uppercase());
    let fault = if name.is_empty() || name.len() > MAX_NAME_CHARS {
        "it must have 1 to 100 characters"
    } else if !name.chars().all(is_plain) {
        "it may only have ASCII letters, digits, `-`, `_` and `.`"
    } else if name.starts_with(['-', '_', '.']) || name.ends_with('.') || name.contains("..") {
        "it could be read as a path or an option"
    } else if name.starts_with(|c: char| c.is_ascii_digit()) && name.chars().all(is_in_times) {
        "it could be read as a version or a time"
    } else if [MAIN, "empty"].iter().any(|reserved| name.eq_ignore_ascii_case(reserved)) {
        "it is reserved"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("`{name}` cannot name a branch or tag: {fault}"))
        .with_hint("Names such as backfill, v1.2 and 2026-q1 will do."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_no_version_time_or_path() {
        for good in ["backfill", "v1.2", "2026-q1", "T", "a_b"] {
            check_name(good).unwrap();
        }
        let times = ["7", "1.0", "2026-03-01", "2026-03-01T10", "20260301T1000Z"];
        let paths = ["a/b", "..", "a..b", ".a", "a.", "_a", "a\\b", "s3:a", "a%2Fb"];
        let others = ["", "main", "Empty", "a@1", "-a", "a b", "é", &"a".repeat(101)];
        for bad in times.iter().chain(&paths).chain(&others) {
            assert!(check_name(bad).is_err(), "{bad}");
        }
    }
}
