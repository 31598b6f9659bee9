//! Logs with planted mistakes.

use arrow::array::RecordBatch;
use prodelta::Verification;
use serde_json::{Value, json};

use crate::maintenance::with_properties;
use crate::support::actions::{Edit, field, metadata_of};
use crate::support::{Folder, Place, ids};

/// A folder whose data files stay while a test tries one log after another.
pub(super) struct Planted(pub(super) Folder);

impl Planted {
    pub(super) fn new() -> Self {
        Self(Folder::empty(Place::Memory))
    }

    /// The action that adds a new file, with its row count.
    pub(super) fn file(&self, name: &str, rows: &RecordBatch) -> Value {
        self.0.data_file(name, rows).with_stats(json!({"numRecords": rows.num_rows()}))
    }

    pub(super) fn ids(&self, name: &str, values: &[i64]) -> Value {
        self.file(name, &ids(values.iter().copied()))
    }

    /// The first action of a `kind` in a commit that is there.
    pub(super) fn logged(&self, version: u64, kind: &str) -> Value {
        self.0.actions(version).into_iter().find(|action| action.get(kind).is_some()).unwrap()
    }

    pub(super) fn write_log(&self, commits: &[&[&Value]]) {
        let log = self.0.files().into_iter().filter(|file| file.starts_with("_delta_log/"));
        log.for_each(|file| self.0.delete(&file));
        for (version, actions) in (0..).zip(commits) {
            self.0.commit(version, &Vec::from_iter(actions.iter().copied().cloned()));
        }
    }

    pub(super) async fn verify(&self, commits: &[&[&Value]]) -> Verification {
        self.write_log(commits);
        self.0.table().verify().deep().await.unwrap()
    }

    pub(super) async fn assert_sound(&self, commits: &[&[&Value]]) {
        let found = self.verify(commits).await;
        assert!(found.problems.is_empty() && found.unchecked.is_empty(), "{found:#?}");
    }

    /// Asserts that there is one problem, which has `words` and cites `clause`.
    pub(super) async fn assert_breaks(&self, commits: &[&[&Value]], clause: &str, words: &str) {
        self.write_log(commits);
        self.assert_finds(&[(clause, words)]).await;
    }

    /// Asserts that the log as it is has just these problems, as (clause, words).
    pub(super) async fn assert_finds(&self, expected: &[(&str, &str)]) {
        let problems = self.0.table().verify().deep().await.unwrap().problems;
        let messages = Vec::from_iter(problems.iter().map(|problem| problem.message()));
        let is_expected = |(message, (clause, words)): (&&str, &(&str, &str))| {
            message.contains(words) && message.contains(&format!("(PROTOCOL.md, \"{clause}"))
        };
        assert!(
            messages.len() == expected.len() && messages.iter().zip(expected).all(is_expected),
            "expected {expected:?}, and found {messages:#?}"
        );
    }
}

pub(super) const FILES: &str = "Add File and Remove File";
pub(super) const CONSISTENCY: &str = "Consistency Between Table Metadata and Data Files";

pub(super) fn versions(reader: i32, writer: i32) -> Value {
    json!({"protocol": {"minReaderVersion": reader, "minWriterVersion": writer}})
}

/// The metadata of a table with the one column `id`.
pub(super) fn plain() -> Value {
    with_properties(json!({}))
}

/// The metadata of a table whose one column `id` has this `metadata`.
pub(super) fn marked(metadata: Value) -> Value {
    metadata_of(vec![field("id", json!("long"), metadata)])
}

pub(super) fn tracked() -> Value {
    with_properties(json!({
        "delta.enableRowTracking": "true",
        "delta.rowTracking.materializedRowIdColumnName": "_id",
        "delta.rowTracking.materializedRowCommitVersionColumnName": "_version",
    }))
}

pub(super) fn domain(name: &str, configuration: Value) -> Value {
    json!({"domainMetadata": {"domain": name, "configuration": configuration.to_string(), "removed": false}})
}

pub(super) fn operation(name: &str) -> Value {
    json!({"commitInfo": {"operation": name}})
}

/// `action` with some of its fields set.
pub(super) fn edited(action: &Value, fields: Value) -> Value {
    let fields = fields.as_object().unwrap().iter();
    fields.fold(action.clone(), |action, (key, value)| action.with(key, value.clone()))
}

/// `action` with `dataChange: false`.
pub(super) fn quiet(action: &Value) -> Value {
    edited(action, json!({"dataChange": false}))
}
