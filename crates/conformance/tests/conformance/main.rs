//! The program, as its users run it.

#![allow(clippy::unwrap_used)]

mod writers;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use prodelta_conformance::model::Feature;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Cases(TempDir);

impl Cases {
    fn generate(options: &str) -> Self {
        let cases = Self(TempDir::new().unwrap());
        let (status, _, said) = cases.program("generate", &Vec::from_iter(options.split(' ')));
        assert_eq!(status, 0, "{said}");
        cases
    }

    fn only(feature: &str) -> Self {
        Self::generate(&format!("--features {feature} --mixtures 0"))
    }

    /// The status, the standard output and the standard error.
    fn program(&self, command: &str, arguments: &[&str]) -> (i32, String, String) {
        let mut program = Command::new(env!("CARGO_BIN_EXE_prodelta-conformance"));
        let output = program.arg(command).arg(self.0.path()).args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    /// The status, and each verdict once, with the first reason given for it.
    fn verdicts(&self, arguments: &[&str]) -> (i32, Value) {
        let (status, report, _) = self.program("run", &[&["--json"], arguments].concat());
        let (report, mut verdicts) = (serde_json::from_str::<Value>(&report).unwrap(), json!({}));
        for result in report["results"].as_array().unwrap().iter().rev() {
            verdicts[result["verdict"].as_str().unwrap()] = result["detail"].clone();
        }
        (status, verdicts)
    }

    fn path(&self, below: &str) -> PathBuf {
        self.0.path().join(below)
    }
}

fn json_at(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn prodelta_is_right_about_every_feature() {
    let cases = Cases::generate("--seed 7 --mixtures 6");
    let (status, table, said) = cases.program("run", &[]);
    assert_eq!((status, said.as_str()), (0, ""), "{table}");
    assert_eq!(table.lines().count(), 2 + Feature::all().len() + 1);
    let feeds = table.lines().find(|line| line.starts_with("| changeDataFeed ")).unwrap();
    assert_eq!(feeds.matches(" right").count(), 3, "{table}");
}

#[test]
fn each_case_has_what_it_is_named_after() {
    let cases = Cases::generate("--mixtures 0");
    for (case, parts) in [
        ("deletionVectors", &[r#""storageType":"u""#][..]),
        ("changeDataFeed", &[r#"{"cdc":"#]),
        ("columnMapping", &["RENAME COLUMN", "DROP COLUMNS", "physicalName"]),
        ("columnMapping-id", &[r#""delta.columnMapping.mode":"id""#]),
        ("typeWidening", &["delta.typeChanges"]),
        ("rowTracking", &["baseRowId"]),
        ("clustering", &["delta.clustering"]),
        ("inCommitTimestamp", &[r#""inCommitTimestamp":"#]),
        ("partitions", &[r#""zone":"a b/c=d""#, "zone=__HIVE_DEFAULT_PARTITION__"]),
        ("restore", &["RESTORE"]),
        ("log-compaction", &[".compacted.json"]),
        ("checkpoint", &[".checkpoint.parquet"]),
        ("v2Checkpoint", &[r#"{"sidecar":"#]),
    ] {
        let mut log = String::new();
        for file in fs::read_dir(cases.path(&format!("{case}_0/delta/_delta_log"))).unwrap() {
            let path = file.unwrap().path();
            log += &(path.display().to_string() + &fs::read_to_string(&path).unwrap_or_default());
        }
        parts.iter().for_each(|part| assert!(log.contains(part), "{case} lacks {part}"));
        assert_eq!(
            log.contains("00000000000000000000.json"),
            !case.ends_with("heckpoint"),
            "{case}"
        );
    }
}

#[test]
fn a_case_has_the_layout_of_the_acceptance_tests_and_follows_from_its_seed() {
    let [one, again, other] = ["basic", "basic,restore", "basic --seed 1"].map(Cases::only);
    assert_eq!(json_at(&one.path("basic_0/test_case_info.json"))["name"], "basic_0");
    assert_eq!(
        json_at(&one.path("basic_0/expected/v1/table_version_metadata.json")),
        json!({
            "version": 1,
            "properties": {"delta.checkpointInterval": "1000"},
            "min_reader_version": 1,
            "min_writer_version": 2,
        })
    );
    let rows = |cases: &Cases, name: &str| {
        fs::read(cases.path(&format!("{name}/expected/latest/table_content/part-0.parquet")))
            .unwrap()
    };
    assert!(rows(&one, "basic_0") == rows(&again, "basic_0"));
    assert!(rows(&one, "basic_0") != rows(&other, "basic_1"));
}

#[test]
fn a_table_that_lost_its_deletions_is_wrong_and_one_that_lost_a_file_is_refused() {
    let cases = Cases::only("basic");
    let log = cases.path("basic_0/delta/_delta_log");
    for path in fs::read_dir(&log).unwrap().map(|file| file.unwrap().path()) {
        let text = fs::read_to_string(&path).unwrap();
        let kept = text.split_inclusive('\n').filter(|line| !line.starts_with(r#"{"remove""#));
        match path.extension().unwrap() == "crc" {
            true => fs::remove_file(path).unwrap(),
            false => fs::write(path, String::from_iter(kept)).unwrap(),
        }
    }
    let (status, verdicts) = cases.verdicts(&[]);
    assert!(status == 1 && verdicts["wrong"].as_str().unwrap().contains("an unexpected row: id="));

    fs::remove_file(log.join("00000000000000000000.json")).unwrap();
    assert_eq!(cases.verdicts(&[]).1.as_object().unwrap().keys().collect::<Vec<_>>(), ["refused"]);
}

#[cfg(unix)]
#[test]
fn each_way_in_which_a_command_can_answer_has_its_verdict() {
    let cases = Cases::only("basic");
    for later in fs::read_dir(cases.path("basic_0/expected")).unwrap().map(Result::unwrap) {
        if later.file_name() != "v0" {
            fs::remove_dir_all(later.path()).unwrap();
        }
    }
    fs::remove_dir_all(cases.path("basic_0/expected_feeds")).unwrap();
    let rows = cases.path("basic_0/expected/v0/table_content/part-0.parquet");
    let copy = r#"cp "$0" "$(echo "$request" | sed 's/.*"output":"\([^"]*\)".*/\1/')"; echo noise"#;
    let check = |action: &str, reply: Value, status: i32, verdicts: Value| {
        let script = format!("while read -r request; do {action}; echo '{reply}'; done");
        let reader = ["--", "sh", "-c", &script, rows.to_str().unwrap()];
        assert_eq!(cases.verdicts(&reader), (status, verdicts));
    };
    let ok = json!({"status": "ok"});
    check(copy, ok.clone(), 0, json!({"right": null}));
    check(":", json!({"status": "not_offered"}), 1, json!({"not_offered": null}));
    check(":", json!({"status": "refused", "message": "no"}), 1, json!({"refused": "no"}));
    check("exit", ok.clone(), 1, json!({"broken": "the reader ended without a reply"}));
    let absent = "its output cannot be read: No such file or directory (os error 2)";
    check(":", ok, 1, json!({"broken": absent}));
    let newer = json!({"status": "ok", "min_reader_version": 3, "min_writer_version": 7});
    check(copy, newer, 1, json!({"wrong": "it read the protocol as 3/7, and not as 1/2"}));
    let half = "its reply is malformed: it has only one of the protocol's versions";
    check(copy, json!({"status": "ok", "min_reader_version": 1}), 1, json!({"broken": half}));
    let silent = cases.verdicts(&["--timeout", "0", "--", "sh", "-c", "cat >/dev/null"]);
    assert_eq!(silent, (1, json!({"broken": "no reply came in 0 s"})));
}

#[cfg(unix)]
#[test]
fn a_reader_that_ends_after_each_reply_is_started_again_and_a_link_counts_no_case_twice() {
    let cases = Cases::only("basic");
    let reader = ["--", "sh", "-c", r#"read -r request; echo '{"status":"refused"}'"#];
    assert_eq!(cases.verdicts(&reader), (1, json!({"refused": ""})));
    let once = cases.program("run", &[]);
    std::os::unix::fs::symlink(cases.path(""), cases.path("again")).unwrap();
    assert_eq!(cases.program("run", &[]), once);
}

#[test]
fn every_restore_case_restores_and_one_feature_makes_no_mixture() {
    for seed in 15..20 {
        let cases = Cases::generate(&format!("--features restore --seed {seed}"));
        assert_eq!(fs::read_dir(cases.path("")).unwrap().count(), 1);
        let case = cases.path(&format!("restore_{seed}"));
        let latest = json_at(&case.join("expected/latest/table_version_metadata.json"));
        let commit = format!("delta/_delta_log/{:020}.json", latest["version"].as_u64().unwrap());
        let commit = fs::read_to_string(case.join(commit)).unwrap();
        assert!(commit.contains("RESTORE") && commit.contains(r#"{"add":"#), "{commit}");
    }
}

#[test]
fn what_cannot_be_run_is_an_error() {
    let fails = |cases: &Cases, command: &str, arguments: &[&str], cause: &str| {
        let (status, _, said) = cases.program(command, arguments);
        assert!(status == 2 && said.contains(cause), "{said}");
    };
    fails(&Cases(TempDir::new().unwrap()), "run", &[], "there is no case");
    let cases = Cases::only("basic");
    fails(&cases, "generate", &["--features", "basic"], "exists");
    fails(&cases, "run", &["--", "no-such-reader"], "cannot start `no-such-reader`");
    for part in ["delta", "expected/latest/table_version_metadata.json", "test_case_info.json"] {
        let (there, away) = (cases.path(&format!("basic_0/{part}")), cases.path(".away"));
        fs::rename(&there, &away).unwrap();
        fails(&cases, "run", &[], "basic_0");
        fs::rename(away, there).unwrap();
    }
    let info = json!({"name": "n", "description": "", "format_version": 2});
    fs::write(cases.path("basic_0/test_case_info.json"), info.to_string()).unwrap();
    fails(&cases, "run", &[], "format version 2");
}
