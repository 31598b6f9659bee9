//! `changes` and `follow`.

use serde_json::{Value, json};

use crate::support::Shell;

#[test]
fn changes_come_by_commit_or_net_on_a_table_without_the_feed() {
    Shell::with_table("copy_on_write").check(
        "
        $ prodelta changes t --since 0 --until 1 --columns id,amount --where 'id = 2' --audit | sort-rows
        id,amount,_change_type,_commit_version,_commit_timestamp,_commit_operation,_commit_user,_commit_message
        2,-1,insert,1,[..]Z,UPDATE,,
        2,20,delete,1,[..]Z,UPDATE,,
        $ prodelta changes t --since 2 --until 3 --net --key id
        id,part,name,amount,_change_type
        9,1,name-9,90,update_preimage
        9,2,name-9,90,update_postimage
        $ prodelta changes t --since 2 --until 3 --net --key id --images keys --algorithm full
        id,_change_type
        9,update_postimage
        $ prodelta changes t --since 4 --net
        id,part,name,amount,_change_type
        $ prodelta changes t --since 3 --until 2
        ! Error: `since` (3) comes after `until` (2) (table t)
        ! Hint: [..]
        [exit 1]
        ",
    );
}

#[test]
fn a_plan_is_text_or_json() {
    let shell = Shell::with_table("deletion_vectors");
    shell.check(
        "
        $ prodelta changes t --since 0 --until 1 --net --key id --plan
        Versions   0 to 1
        Identity   key id
        Algorithm  files
        To read    at most [..] kB in 2 files
        Kept       0 files

        masked [..] +0  part=[..].parquet
        masked [..] +0  part=[..].parquet
        ",
    );
    let plan = shell.json("changes t --since 0 --until 1 --net --plan");
    assert_eq!((&plan["algorithm"], &plan["identity"]), (&json!("files"), &json!("whole row")));
    let went: Vec<_> = plan["files"].as_array().unwrap().iter().map(|f| &f["rows_went"]).collect();
    assert!(went.contains(&&json!([[0, 1], [8, 24], [29, 30]])), "{went:?}");
    assert_eq!(shell.run("changes t --json").status.code(), Some(2));
}

fn position(shell: &Shell) -> Value {
    serde_json::from_slice::<Value>(&shell.read("c")).unwrap()["tableVersion"].clone()
}

#[test]
fn follow_resumes_from_its_cursor() {
    let shell = Shell::with_table("copy_on_write");
    shell.check(
        "
        $ prodelta follow t --cursor c --once --until 2 --snapshot --columns part --key id --where 'id = 9'
        id,part,_change_type,_commit_version,_commit_timestamp
        9,1,insert,2,[..]
        $ prodelta follow t --cursor c --once --columns part --key id --where 'id = 9' --images after
        id,part,_change_type,_commit_version,_commit_timestamp
        9,2,update_postimage,3,[..]
        $ prodelta follow t --cursor c --once --columns id
        id,_change_type,_commit_version,_commit_timestamp
        ",
    );
    assert_eq!(position(&shell), 4);
}

#[test]
fn follow_does_not_advance_past_rows_that_nobody_took() {
    let shell = Shell::with_table("copy_on_write");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    shell.command("follow t --cursor c --since 0 --once").stdout(writer).output().unwrap();
    assert_eq!(position(&shell), 0);
    assert!(!shell.run("follow t --cursor c --once -o missing/rows.csv").status.success());
    assert_eq!(position(&shell), 0);
    shell.ok("follow t --cursor c --once -o rows.parquet");
    assert_eq!(position(&shell), 4);
}

#[cfg(unix)]
#[test]
fn follow_advances_only_past_commits_on_which_the_command_succeeded() {
    let shell = Shell::with_table("copy_on_write");
    shell.check(
        "
        $ prodelta follow t --cursor c --since 0 --once --exec 'grep -c insert; test $PRODELTA_VERSION != 3'
        2
        0
        1
        ! Error: the command failed on version 3: exit status: 1
        ! Hint: [..]
        [exit 1]
        $ prodelta follow t --cursor c --once --where 'id = 9' --columns id --key id --format jsonl --exec cat
        $ prodelta follow t --cursor d --since 2 --once --net --where 'id = 9' --key id --images keys --format jsonl --exec cat
        {\"id\":9,\"_change_type\":\"update_postimage\"}
        ",
    );
    assert_eq!(position(&shell), 4);
}
