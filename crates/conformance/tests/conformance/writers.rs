//! The kit's test of writers: it passes prodelta, and catches writers with planted faults.

use std::fs;
use std::path::Path;

use prodelta::Result;
use prodelta_conformance::generate::recipes;
use prodelta_conformance::model::Feature;
use prodelta_conformance::operation::Operation;
use prodelta_conformance::reader::Prodelta;
use prodelta_conformance::report::Verdict;
use prodelta_conformance::trial::Trial;
use prodelta_conformance::writer::{Reply, Writer};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::Cases;

/// A writer that is a function of prodelta.
struct Faulty<F>(Prodelta, F);

impl<F: FnMut(&mut Prodelta, &Path, Operation) -> Reply> Writer for Faulty<F> {
    fn perform(&mut self, table: &Path, operation: &Operation) -> Result<Reply> {
        Ok(self.1(&mut self.0, table, operation.clone()))
    }
}

fn trial(feature: Feature, fault: impl FnMut(&mut Prodelta, &Path, Operation) -> Reply) -> Trial {
    let (folder, mut writer) =
        (TempDir::new().unwrap(), Faulty(Prodelta(Runtime::new().unwrap()), fault));
    Trial::of(&mut writer, folder.path(), recipes(0, &[feature], 0)).unwrap()
}

/// Asserts that the case ends at a wrong operation of `kind`, with `words` in the reason.
fn assert_caught(trial: &Trial, kind: &str, words: &str) {
    let last = json!(trial.results.last().unwrap());
    assert_eq!((&last["verdict"], &last["kind"]), (&json!("wrong"), &json!(kind)), "{last}");
    assert!(last["detail"].as_str().unwrap().contains(words), "{last}");
    assert_eq!(trial.failures().count(), 1);
}

/// A writer that edits the text of its commits of `kind`.
fn editing(
    kind: &str,
    edit: impl Fn(&str) -> String,
) -> impl FnMut(&mut Prodelta, &Path, Operation) -> Reply {
    move |prodelta, table, operation| {
        let reply = prodelta.perform(table, &operation).unwrap();
        if json!(operation)["kind"] == kind {
            let log = fs::read_dir(table.join("_delta_log")).unwrap().map(|f| f.unwrap().path());
            let commit = log.filter(|f| f.extension().is_some_and(|e| e == "json")).max().unwrap();
            fs::write(&commit, edit(&fs::read_to_string(&commit).unwrap())).unwrap();
            fs::remove_file(commit.with_extension("crc")).unwrap();
        }
        reply
    }
}

fn without(start: &str) -> impl Fn(&str) -> String {
    move |commit| commit.split_inclusive('\n').filter(|line| !line.starts_with(start)).collect()
}

#[test]
fn prodelta_writes_every_feature_rightly() {
    let cases = Cases(TempDir::new().unwrap());
    let (status, table, said) = cases.program("write", &["--seed", "7"]);
    assert_eq!((status, said.as_str()), (0, ""), "{table}");
    assert_eq!(table.matches(" right").count(), Feature::all().len() + 1, "{table}");
    let (status, _, said) = cases.program("write", &["--seed", "7"]);
    assert!(status == 2 && said.contains("the table exists already"), "{said}");
}

#[test]
fn the_model_catches_wrong_rows_types_and_properties() {
    let changed = |feature, change: fn(&mut Operation)| {
        trial(feature, |prodelta, table, mut operation| {
            change(&mut operation);
            prodelta.perform(table, &operation).unwrap()
        })
    };
    let short = changed(Feature::Basic, |operation| {
        if let Operation::Append { rows } = operation {
            *rows = rows.slice(1, rows.num_rows() - 1);
        }
    });
    assert_caught(&short, "append", "a missing row");
    let plain = changed(Feature::RowTracking, |operation| {
        if let Operation::Create { properties, .. } = operation {
            properties.remove("delta.enableRowTracking");
        }
    });
    assert_caught(&plain, "create", "`delta.enableRowTracking` is not `true`");
    let idle = |feature, kind: &str| {
        trial(feature, |prodelta, table, operation| match json!(operation)["kind"] == kind {
            true => Reply::Ok,
            false => prodelta.perform(table, &operation).unwrap(),
        })
    };
    assert_caught(&idle(Feature::Basic, "delete"), "delete", "an unexpected row");
    assert_caught(&idle(Feature::TypeWidening, "widen_column"), "widen_column", "count bigint");
    assert_caught(&idle(Feature::Checkpoint, "checkpoint"), "checkpoint", "the log has no file");
}

#[test]
fn verify_catches_breaches_that_leave_the_right_rows() {
    let quiet =
        editing("delete", |text| text.replace(r#""dataChange":true"#, r#""dataChange":false"#));
    assert_caught(&trial(Feature::Basic, quiet), "delete", "Add File and Remove File");
    let undated = editing("append", without(r#"{"commitInfo""#));
    assert_caught(&trial(Feature::InCommitTimestamp, undated), "append", "In-Commit Timestamps");
}

#[test]
fn a_feed_that_shows_updates_as_deletes_and_inserts_is_wrong() {
    let unnamed = |text: &str| without(r#"{"cdc""#)(text).replace("MERGE", "WRITE");
    let found = trial(Feature::ChangeDataFeed, editing("upsert", unnamed));
    assert_caught(&found, "upsert", "in the change data feed");
}

#[test]
fn a_case_goes_on_after_a_refusal_unless_the_table_changed() {
    let refusing = |acts: bool| {
        trial(Feature::Basic, move |prodelta, table, operation| {
            let is_delete = matches!(operation, Operation::Delete { .. });
            if acts || !is_delete {
                prodelta.perform(table, &operation).unwrap();
            }
            if is_delete { Reply::Refused { message: "no".into() } } else { Reply::Ok }
        })
    };
    let honest = refusing(false);
    let count = |verdict| honest.results.iter().filter(|r| r.verdict == verdict).count();
    assert_eq!((count(Verdict::Right), count(Verdict::Refused)), (7, 3));
    assert_caught(&refusing(true), "delete", "it declined, but left a missing row");
}

#[cfg(unix)]
#[test]
fn each_way_in_which_a_command_can_reply_has_its_verdict() {
    for (action, verdict, detail) in [
        (r#"echo '{"status":"ok"}'"#, "wrong", "the table cannot be read"),
        (r#"echo '{"status":"refused","message":"no"}'"#, "refused", "no"),
        (r#"echo '{"status":"not_offered"}'"#, "not_offered", ""),
        (r#"echo '{"status":"broken"}'"#, "broken", "its reply is malformed"),
        ("exit", "broken", "the writer ended without a reply"),
    ] {
        let script = format!("while read -r request; do {action}; done");
        let arguments = ["--features", "basic", "--json", "--", "sh", "-c", &script];
        let (status, report, _) = Cases(TempDir::new().unwrap()).program("write", &arguments);
        let report: Value = serde_json::from_str(&report).unwrap();
        let [only] = &report["results"].as_array().unwrap()[..] else { panic!("{report}") };
        assert_eq!(
            (status, &only["kind"], &only["verdict"]),
            (1, &json!("create"), &json!(verdict))
        );
        assert!(only["detail"].as_str().unwrap_or_default().contains(detail), "{only}");
    }
}
