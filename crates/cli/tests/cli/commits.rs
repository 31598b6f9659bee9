//! The conditions and the records of a commit.

use serde_json::json;

use crate::support::Shell;

fn with_table() -> Shell {
    let shell = Shell::new();
    shell.write("a.csv", "id,n\n1,0\n");
    shell.ok("write t a.csv");
    shell
}

#[test]
fn every_command_takes_conditions_and_records_its_user_and_metadata() {
    let shell = with_table();
    shell.ok("branch create t side --user ann");
    assert_eq!(shell.json("history t --at side")[0]["user"], "ann");
    shell.ok("update t --set n=7 --branch side");
    let commands = [
        "merge t side",
        "write t a.csv",
        "optimize t",
        "upsert t a.csv --key id",
        "update t --set n=5",
        "delete t --where true",
        "restore t --to 0",
        "alter t set owner=me",
        "commit t --txn job:1",
    ];
    for (version, command) in commands.into_iter().enumerate() {
        for unmet in [format!("--if-version {}", version + 1), "--if-txn job:0".to_owned()] {
            let status = shell.run(&format!("{command} {unmet}")).status;
            assert_eq!(status.code(), Some(3), "{command} {unmet}");
        }
        shell.ok(&format!(
            "{command} --if-version {version} --if-txn job:none --retries 0 \
             --user bo --metadata run={version} --metadata 'why=a=b'"
        ));
        let entry = &shell.json("history t")[0];
        let metadata = json!({"run": version.to_string(), "why": "a=b"});
        assert_eq!(
            [&entry["version"], &entry["user"], &entry["metadata"]],
            [&json!(version + 1), &json!("bo"), &metadata],
            "{command}"
        );
    }
    assert!(shell.ok("history t --limit 1").contains("run=8; why=a=b"));
    shell.fails("write t a.csv --metadata operation=x", "`operation`");
}

#[test]
fn offsets_can_be_committed_alone_and_compared() {
    let shell = with_table();
    shell.check(
        "
        $ prodelta commit t --txn s3://p0:10 --txn p1:20 --if-txn s3://p0:none
        Committed version 1.
        $ prodelta commit t --txn s3://p0:10 --txn p1:20 --if-txn s3://p0:none
        Nothing to commit: this --txn has been committed before. The table stays at version 1.
        $ prodelta commit t --txn p1:30 --if-txn p1:19
        ! Error: application `p1` is at version 20, and not at version 19 (table t)
        ! Hint: [..]
        [exit 3]
        $ prodelta commit t --txn p1:30 --if-txn p1:20
        Committed version 2.
        $ prodelta scan t
        id,n
        1,0
        ",
    );
    assert_eq!(shell.json("info t")["transactions"], json!({"p1": 30, "s3://p0": 10}));
    assert!(shell.ok("info t").ends_with("Transactions\n  p1       30\n  s3://p0  10\n"));
    shell.fails("commit nowhere --txn p1:1", "nowhere");
    for command in ["commit t", "commit t --txn a:1 --if-txn a", "commit t --txn a:1 --user ''"] {
        assert_eq!(shell.run(command).status.code(), Some(2), "{command}");
    }
}

#[test]
fn an_audit_has_the_user_and_the_message() {
    let shell = with_table();
    shell.ok("delete t --where true --user ann --message gone");
    assert!(shell.ok("changes t --since 0 --audit").ends_with(",DELETE,ann,gone\n"));
}

#[cfg(feature = "sql")]
#[test]
fn views_and_inserts_record_their_user() {
    let shell = with_table();
    shell.ok("view create v --source t=t --sql 'SELECT id FROM t' --user ann");
    shell.ok("sql 'INSERT INTO t VALUES (2, 2)' --table t=t --user bo");
    assert_eq!(shell.run("view refresh v --if-version 1").status.code(), Some(3));
    assert_eq!(shell.run("view refresh v --if-version 0 --follow").status.code(), Some(2));
    shell.ok("view refresh v --user cy --if-version 0");
    let (view, table) = (shell.json("history v"), shell.json("history t"));
    assert_eq!([&view[1]["user"], &table[0]["user"], &view[0]["user"]], ["ann", "bo", "cy"]);
}
