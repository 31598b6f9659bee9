//! `branch`, `tag` and `merge`.

use serde_json::{Value, json};

use crate::support::{Shell, text};

/// Both sides edit row 1 differently, and the source edits row 2, which the target deletes.
fn diverged() -> Shell {
    let shell = Shell::new();
    shell.write("rows.csv", "id,name\n1,a\n2,b\n3,c\n");
    shell.ok("write t rows.csv --property prodelta.key=id");
    shell.ok("branch create t work");
    shell.ok(r#"update t --set "name = concat(name, ']')" --branch work"#);
    shell.ok("update t --set \"name = 'x\u{1b}'\" --where 'id = 1' --branch main");
    shell.ok("delete t --where 'id = 2'");
    shell
}

#[test]
fn the_manuals_write_audit_publish_example_runs() {
    Shell::new().check_page(include_str!("../../../../docs/branches.md"));
}

#[test]
fn branches_and_tags_are_listed_and_deleted() {
    diverged().check(
        "
        $ prodelta tag create t v1 --at work
        Created tag `v1` at work@1.
        $ prodelta branch list t
        name  version  from    files   created
        [..]
        work        1  main@0  shared  2[..]Z
        $ prodelta branch create t v1
        ! Error: tag `v1` already exists[..]
        ! Hint: Choose another name, or delete the tag.
        [exit 1]
        $ prodelta branch delete t work
        ! Error: tag `v1` needs branch `work`[..]
        ! Hint: Delete that tag first.
        [exit 1]
        $ prodelta tag delete t v1
        Deleted tag `v1`.
        $ prodelta branch delete t work --force
        Deleted branch `work`.
        $ prodelta tag list t --json
        [
        ]
        ",
    );
}

#[test]
fn conflicts_exit_with_3_and_are_in_the_json() {
    let shell = diverged();
    for flags in ["", "--dry-run"] {
        let output = shell.run(&format!("merge t work --json {flags}"));
        assert_eq!(output.status.code(), Some(3));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let mut conflicts = report["conflicts"].as_array().unwrap().clone();
        conflicts.sort_by_key(|conflict| conflict["key"]["id"].as_i64());
        let deleted = json!({
            "key": {"id": 2}, "columns": ["name"],
            "base": {"id": 2, "name": "b"}, "source": {"id": 2, "name": "b]"}, "target": null,
        });
        assert_eq!((&conflicts[1], &report["version"]), (&deleted, &json!(2)));
        assert_eq!(conflicts[0]["target"]["name"], "x\u{1b}");
    }
    let shown = text(&shell.run("merge t work --dry-run").stdout);
    assert!(shown.contains(r"x\u001b") && shown.contains("2 conflicts:"), "{shown}");
    assert_eq!(shell.json("merge t work --strategy source")["conflicts"], json!([]));
}

#[test]
fn conflicts_are_written_out_edited_and_given_back() {
    let shell = diverged();
    assert_eq!(shell.run("merge t work --conflicts c.csv").status.code(), Some(3));
    shell.fails("merge t work --resolutions c.csv", "several rows with id");
    shell.fails("merge t work --resolutions c.csv --conflicts ./c.csv", "would be overwritten");
    let written = text(&shell.read("c.csv"));
    let is_kept =
        |line: &&str| ["id,", "1,a],source", "2,,target"].iter().any(|s| line.starts_with(s));
    let kept = Vec::from_iter(written.lines().filter(is_kept)).join("\n");
    shell.write("c.csv", kept.replace("a]", "007"));
    shell.check(
        "
        $ prodelta merge t work --resolutions c.csv
        Committed version 3: 2 rows modified, 2 conflicts settled.
        $ prodelta scan t | sort-rows
        id,name
        1,007
        3,c]
        $ prodelta merge t main --into work
        Committed version 2: [..]
        $ prodelta merge t main --branch work
        Nothing to commit: all of it has been merged. The table stays at version 2.
        ",
    );
}

#[test]
fn a_branch_or_tag_is_shallow_only_when_asked() {
    let shell = diverged();
    for kind in ["branch", "tag"] {
        assert_eq!(shell.json(&format!("{kind} create t thin-{kind} --shallow"))["shallow"], true);
        assert_eq!(shell.json(&format!("{kind} create t safe-{kind}"))["shallow"], false);
    }
}
