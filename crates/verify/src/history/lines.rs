//! The text of a commit, which shows what parsing forgives: repeated actions and missing fields.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::clause::{Clause, Findings};

/// The fields that each action must have, beyond those without which it does not parse. Early
/// versions of Spark leave `schemaString` out until the table has columns.
const REQUIRED: [(&str, &[&str], Clause); 5] = [
    ("add", &["partitionValues", "size", "modificationTime", "dataChange"], Clause::ADD_AND_REMOVE),
    ("remove", &["dataChange"], Clause::ADD_AND_REMOVE),
    ("cdc", &["partitionValues", "size", "dataChange"], Clause::ADD_CDC_FILE),
    ("metaData", &["id", "format", "partitionColumns", "configuration"], Clause::CHANGE_METADATA),
    ("domainMetadata", &["configuration", "removed"], Clause::DOMAIN_METADATA),
];

/// The actions that a commit may have only once, or once for each value of a field.
const UNIQUE: [(&str, Option<&str>, Clause); 4] = [
    ("protocol", None, Clause::LOG_ENTRIES),
    ("metaData", None, Clause::LOG_ENTRIES),
    ("txn", Some("appId"), Clause::LOG_ENTRIES),
    ("domainMetadata", Some("domain"), Clause::RECONCILIATION),
];

/// What only the text tells of a commit.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Outline {
    pub(super) starts_with_commit_info: bool,
}

/// Checks a commit that has been parsed without an error.
pub(super) fn check(bytes: &[u8], found: &mut Findings) -> Outline {
    let (mut outline, mut seen) = (None, HashSet::new());
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let lines = (1..).zip(bytes.split(|byte| *byte == b'\n'));
    for (number, line) in lines.filter(|(_, line)| !line.trim_ascii().is_empty()) {
        let Ok(mut actions) = serde_json::from_slice::<Map<String, Value>>(line) else {
            found.add(Clause::LOG_ENTRIES, format!("line {number} is not one whole action"));
            break;
        };
        actions.retain(|_, body| !body.is_null());
        let starts_with_commit_info = actions.contains_key("commitInfo");
        outline.get_or_insert(Outline { starts_with_commit_info });
        for (kind, body) in &actions {
            check_fields(kind, body, number, found);
            let Some((_, key, clause)) = UNIQUE.iter().find(|(name, ..)| name == kind) else {
                continue;
            };
            let subject = key.map(|key| format!(" for {}", body[key])).unwrap_or_default();
            let what = format!("the commit has more than one `{kind}` action{subject}");
            if !seen.insert(what.clone()) {
                found.add(*clause, what);
            }
        }
    }
    outline.unwrap_or_default()
}

fn check_fields(kind: &str, body: &Value, line: u64, found: &mut Findings) {
    let mut broken = |clause, fault: &str| {
        found.add(clause, format!("the `{kind}` action in line {line} {fault}"));
    };
    if matches!(kind, "sidecar" | "checkpointMetadata") {
        broken(Clause::RECONCILIATION, "belongs only in a checkpoint");
    }
    let Some(&(_, required, clause)) = REQUIRED.iter().find(|(name, ..)| *name == kind) else {
        return;
    };
    let promised = match body["extendedFileMetadata"] == true {
        true => &["partitionValues", "size"][..],
        false => &[],
    };
    for field in required.iter().chain(promised).filter(|field| body[**field].is_null()) {
        broken(clause, &format!("lacks `{field}`"));
    }
    if body["size"].as_i64().is_some_and(|size| size < 0) {
        broken(clause, "has a negative size");
    }
    if kind == "cdc" && body["dataChange"] == true {
        broken(clause, "has `dataChange: true`");
    }
    if let Some(path) = body["path"].as_str().filter(|path| !is_uri(path)) {
        broken(clause, &format!("has the path `{path}`, which is not encoded as a URI"));
    }
}

/// Whether Spark can parse `path`. It takes letters beyond ASCII as they are.
fn is_uri(path: &str) -> bool {
    let is_excluded = |c: char| c.is_control() || " \"<>\\^`{|}".contains(c);
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !path.is_empty() && !path.contains(is_excluded) && path.split('%').skip(1).all(is_escape)
}
