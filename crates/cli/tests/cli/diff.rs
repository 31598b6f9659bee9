//! `prodelta diff`

use serde_json::json;

use crate::support::{Shell, text};

/// Version 1 modifies row 2, 2 deletes row 3, and 3 adds row 4 and a column.
fn edited() -> Shell {
    let shell = Shell::new();
    shell.write("a.csv", "id,name,n\n1,a,1\n2,雪,9\n3,c,5\n");
    shell.write("b.csv", "id,name,n,note\n4,d,7,new\n");
    shell.ok("write t a.csv");
    shell.ok("update t --set 'n = 10' --where 'id = 2'");
    shell.ok("delete t --where 'id = 3'");
    shell.ok("write t b.csv --merge-schema");
    shell
}

#[test]
fn the_report_has_bars_a_timeline_a_heat_map_and_a_sample() {
    edited().check(
        "
        $ prodelta diff t 0 main --key id
        t: version 0 → main (version 3)
        Rows paired by id

        Rows
          unchanged  1  25.0%  ██████████
          modified   1  25.0%  ██████████
          added      1  25.0%  ██████████
          deleted    1  25.0%  ██████████

        Schema
          added  note  string

        Over time
          1  [..]  UPDATE  ~1          ~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~
          2  [..]  DELETE          -1  --------------------------------------
          3  [..]  WRITE       +1      ++++++++++++++++++++++++++++++++++++++

        Modified columns, in steps from 1 to 3
          n  1  100%  ██····
          No change in 2 other columns.

        Changes
             id  name    n  note
          <   2  雪     *9  NULL
          >   2  雪    *10  NULL
          +   4  d       7  new
          -   3  c       5  NULL
        $ prodelta diff t 1 0 --key id --stat --steps 0 --exit-code
        t: version 1 → version 0
        Rows paired by id

        Rows
          unchanged  2  66.7%  ██████████████████████████▊
          modified   1  33.3%  █████████████▍
          added      0     0%
          deleted    0     0%

        Modified columns
          n  1  100%  ████████████████████████████████████████
          No change in 1 other column.
        [exit 4]
        ",
    );
}

#[test]
fn rows_come_in_any_format_and_set_the_exit_code() {
    edited().check(
        r#"
        $ prodelta diff t 0 2 --key id --columns n --format csv --exit-code | sort-rows
        _change,id,_changed_columns,before,after
        deleted,3,[],"{""id"":3,""n"":5}",
        modified,2,"[""n""]","{""id"":2,""n"":9}","{""id"":2,""n"":10}"
        [exit 4]
        $ prodelta diff t 0 3 --key id --columns n --where 'id = 1' --format jsonl --exit-code
        $ prodelta diff t 0 3 --key id -o rows.parquet
        $ prodelta write copy rows.parquet
        Committed version 0: 3 rows written[..]
        $ prodelta scan copy --columns id --where "after.note = 'new'"
        id
        4
        "#,
    );
}

#[test]
fn json_has_the_changes_unless_only_counts_are_wanted() {
    let shell = edited();
    let mut whole = shell.json("diff t 3 2 --key id");
    assert_eq!(whole["summary"], json!({"added": 0, "modified": 0, "deleted": 1, "unchanged": 2}));
    assert_eq!(
        whole["schema_changes"],
        json!([{"change": "dropped", "column": "note", "type": "string"}])
    );
    assert_eq!(whole["timeline"][0]["deleted"], 1);
    let before = json!({"id": 4, "name": "d", "n": 7, "note": "new"});
    assert_eq!(
        whole.as_object_mut().unwrap().remove("changes").unwrap(),
        json!([{"_change": "deleted", "id": 4, "_changed_columns": [], "before": before, "after": null}])
    );
    assert_eq!(shell.json("diff t 3 2 --key id --stat"), whole);
    assert_eq!(shell.json("diff t 1 1")["changes"], json!([]));
}

#[test]
fn the_page_is_the_same_beside_any_output_and_a_closed_pipe() {
    let shell = edited();
    shell.ok("diff t 0 3 --key id --html first.html");
    assert!(text(&shell.read("first.html")).contains("<ins>10</ins>"));
    for (page, output) in ["", "--json", "--format csv"].into_iter().enumerate() {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let arguments = format!("diff t 0 3 --key id --exit-code --html {page}.html {output}");
        let ended = shell.command(&arguments).stdout(writer).output().unwrap();
        assert_eq!((ended.status.code(), text(&ended.stderr)), (Some(4), String::new()));
        assert_eq!(shell.read(&format!("{page}.html")), shell.read("first.html"));
    }
}

#[test]
fn the_environment_sets_colours_and_width() {
    let shell = edited();
    let report = |no_color| {
        let mut command = shell.command("diff t 0 3 --key id");
        command.envs([("CLICOLOR_FORCE", "1"), ("NO_COLOR", no_color), ("COLUMNS", "30")]);
        text(&command.output().unwrap().stdout)
    };
    assert!(report("").contains("\x1b[7;32m10\x1b[0m"));
    assert!(!report("1").contains('\x1b'));
    assert_eq!(report("1").lines().map(|line| line.chars().count()).max(), Some(30));
}

#[test]
fn bad_input_is_explained_and_leaves_no_file() {
    let shell = edited();
    shell.ok("write t b.csv");
    shell.check(
        "
        $ prodelta diff t 0 4 --key id --html page.html -o rows.csv
        ! Error: [..]the key is not unique: more than one new row has id = 4[..]
        ! Hint: Add columns to the key until it identifies a row, or compare whole rows.
        [exit 1]
        $ prodelta diff t 0 3 --key di
        ! Error: [..]`di`[..]
        ! Hint: [..]
        [exit 1]
        $ prodelta diff t 0 3 --html nowhere/page.html
        ! Error: cannot write `nowhere/page.html`[..]
        [exit 1]
        ",
    );
    assert!(!shell.path("page.html").exists() && !shell.path("rows.csv").exists());
    assert_eq!(shell.run("diff t 0 3 --stat --format csv").status.code(), Some(2));
}
