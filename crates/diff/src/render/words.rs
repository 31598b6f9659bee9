//! Numbers as people read them.

/// "1,200".
pub(super) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// "1 row", "1,200 rows".
pub(super) fn counted(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

/// A share that is rounded to neither nothing nor everything.
pub(super) fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole as f64 {
        _ if part == 0 => "0%".to_owned(),
        _ if part == whole => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        99.9.. => ">99.9%".to_owned(),
        share => format!("{share:.1}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_never_rounded_to_nothing_or_everything() {
        let shares = [0, 1, 5000, 99_999, 100_000].map(|part| percent(part, 100_000));
        assert_eq!(shares, ["0%", "<0.1%", "5.0%", ">99.9%", "100%"]);
        assert_eq!([grouped(0), counted(1_002_003, "row")], ["0", "1,002,003 rows"]);
    }
}
