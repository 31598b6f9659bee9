//! Parsers for the values of options. What they refuse is a mistake of syntax.

use std::ffi::OsStr;
use std::ops::Range;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Command};
pub(crate) use prodelta_input::words::key_value;

/// `KEY=VALUE`, where the text may hold a secret. clap would quote it in an error.
#[derive(Clone)]
pub(crate) struct SecretSetting;

impl TypedValueParser for SecretSetting {
    type Value = (String, String);

    fn parse_ref(
        &self,
        _: &Command,
        option: Option<&Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        // In `key:c2VjcmV0==`, the secret would be a part of the key, which errors do name.
        let is_key = |key: &str| key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let pair = text.to_str().and_then(|text| key_value(text).ok());
        pair.filter(|(key, _)| is_key(key)).ok_or_else(|| {
            let name = option.and_then(Arg::get_long).unwrap_or_default();
            clap::Error::raw(ErrorKind::ValueValidation, format!("write --{name} as KEY=VALUE"))
        })
    }
}

/// One name of a list such as `a, b`.
pub(crate) fn column(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("name a column")
}

/// `TABLE=A,B`.
pub(crate) fn table_key(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (table, columns) =
        text.split_once('=').ok_or("write it as TABLE=A,B, such as orders=id")?;
    Ok((table.to_owned(), columns.split(',').map(column).collect::<Result<_, _>>()?))
}

/// `APP:N`. The name may have colons of its own.
pub(crate) fn app_version(text: &str) -> Result<(String, i64), &'static str> {
    let pair = text.rsplit_once(':').filter(|(app, _)| !app.is_empty());
    let parsed = pair.and_then(|(app, version)| Some((app.to_owned(), version.parse().ok()?)));
    parsed.ok_or("write it as APP:N, such as ingest:42")
}

/// `APP:N`, or `APP:none` for an application that has no version yet.
pub(crate) fn expected_app_version(text: &str) -> Result<(String, Option<i64>), &'static str> {
    match text.strip_suffix(":none").filter(|app| !app.is_empty()) {
        Some(app) => Ok((app.to_owned(), None)),
        None => app_version(text)
            .map(|(app, version)| (app, Some(version)))
            .map_err(|_| "write it as APP:N or APP:none, such as ingest:41"),
    }
}

/// `FROM,TO`.
pub(crate) fn two_columns(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once(',').filter(|(_, second)| !second.contains(','));
    let names = pair.and_then(|(first, second)| column(first).ok().zip(column(second).ok()));
    names.ok_or("name two columns, such as valid_from,valid_to")
}

/// `COLUMN = SQL`. The column may be in backticks, and hold anything there.
pub(crate) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let mut is_quoted = false;
    let sides = text.split_once(|c| {
        is_quoted ^= c == '`';
        c == '=' && !is_quoted
    });
    let sides = sides.map(|(column, value)| (column.trim().to_owned(), value.trim().to_owned()));
    sides
        .filter(|(column, value)| !column.is_empty() && !value.is_empty())
        .ok_or("write it as 'COLUMN = SQL'")
}

/// `FROM..TO`, half-open.
pub(crate) fn range(text: &str) -> Result<Range<i64>, &'static str> {
    let ends = text.split_once("..");
    let range = ends.and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| range.start <= range.end).ok_or("write it as FROM..TO, such as 100..200")
}

/// `X`, or `COLUMN=X`.
pub(crate) fn tolerance(text: &str) -> Result<(Option<String>, f64), &'static str> {
    let (name, amount) = text.rsplit_once('=').map_or((None, text), |(name, it)| (Some(name), it));
    let amount = amount.trim().parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    Ok((
        name.map(column).transpose()?,
        amount.ok_or("write a number of 0 or more, as in 0.01 or price=0.01")?,
    ))
}

/// A time to wait.
pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("write a number above 0, such as 0.5")
}

/// A number of bytes, such as `2GB` or `512MiB`.
pub(crate) fn size(text: &str) -> Result<usize, &'static str> {
    const WANTED: &str = "write a size such as 2GB or 512MiB";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.to_ascii_lowercase();
    let unit = unit.strip_suffix('b').unwrap_or(&unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |prefix| (prefix, 1024.0));
    let power = (0..).zip(["", "k", "m", "g", "t"]).find(|(_, known)| *known == prefix);
    let bytes =
        number.trim().parse::<f64>().map_err(|_| WANTED)? * base.powi(power.ok_or(WANTED)?.0);
    if bytes >= 1.0 { Ok(bytes as usize) } else { Err(WANTED) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!(size("2GB"), Ok(2_000_000_000));
        assert_eq!(size("1.5 kib"), Ok(1536));
        assert_eq!(size("77"), Ok(77));
        for bad in ["", "GB", "0", "-1MB", "2 apples"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn an_assignment_splits_at_the_first_sign_outside_backticks() {
        assert_eq!(assignment("`a=b`.c = d = 1"), Ok(("`a=b`.c".into(), "d = 1".into())));
        assert!(assignment("a").is_err() && assignment("a = ").is_err());
    }

    #[test]
    fn a_mistyped_secret_is_not_repeated() {
        let parse = |text| SecretSetting.parse_ref(&Command::new("c"), None, OsStr::new(text));
        assert_eq!(parse("key=hunter2==").unwrap(), ("key".into(), "hunter2==".into()));
        for bad in ["key:hunter2", "key:hunter2==", "=hunter2"] {
            assert!(!parse(bad).unwrap_err().to_string().contains("hunter2"), "{bad}");
        }
    }

    #[test]
    fn a_range_runs_forwards() {
        assert_eq!(range("3..5"), Ok(3..5));
        assert!(range("5..3").is_err() && range("5").is_err());
    }
}
