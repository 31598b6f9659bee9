//! Creating, listing and deleting branches and tags.

use super::*;

fn data_files(folder: &Folder, prefix: &str) -> usize {
    folder.files().iter().filter(|file| file.starts_with(&format!("{prefix}part-"))).count()
}

#[tokio::test]
async fn a_branch_copies_no_data_and_leaves_the_main_log_alone() {
    let (folder, main) = table_of(items(&START), &[], &[VECTORS]).await;
    let main_log = |folder: &Folder| -> Vec<String> {
        folder.files().into_iter().filter(|file| file.starts_with("_delta_log")).collect()
    };
    let before = main_log(&folder);
    let work = fork(&main, "work").await;
    assert_eq!((main_log(&folder), data_files(&folder, "_branches/work/")), (before, 0));
    assert_items(&work, &START).await;

    let log = folder.read("_branches/work/_delta_log/00000000000000000000.json");
    let log = String::from_utf8(log).unwrap();
    assert!(log.contains(r#""path":"../../part-"#) && log.contains("prodeltaBranch"), "{log}");
    assert!(!log.contains(&format!(r#""id":{}"#, logged(&folder, 0, "metaData")[0]["id"])));
}

#[tokio::test]
async fn a_deep_branch_stands_without_its_parents_files() {
    let (folder, main) = table_of(items(&START), &["p"], &[VECTORS]).await;
    main.delete("id = 1").await.unwrap();
    main.create_branch("copy").deep().await.unwrap();
    for file in folder.files().iter().filter(|file| !file.starts_with('_')) {
        folder.delete(file);
    }
    assert_items(&main.branch("copy").unwrap(), &START[1..]).await;
    let log = folder.read("_branches/copy/_delta_log/00000000000000000001.json");
    assert!(!String::from_utf8(log).unwrap().contains("prodeltaBranch"));
}

#[tokio::test]
async fn lists_say_where_each_began() {
    let (_folder, main, work) = forked(&[]).await;
    work.delete("id = 1").await.unwrap();
    main.create_branch("older").from(at("work@0")).await.unwrap();
    main.create_tag("v1", at("work")).await.unwrap();
    let branches = work.branches().await.unwrap();
    let listed = branches.iter().map(|b| (b.name.as_str(), b.version, b.from.to_string()));
    assert_eq!(
        Vec::from_iter(listed),
        [("older", Some(0), "work@0".to_owned()), ("work", Some(1), "main@0".to_owned())]
    );
    let tags = main.tags().await.unwrap();
    assert_eq!((&*tags[0].name, &*tags[0].branch, tags[0].version), ("v1", "work", 1));
}

#[tokio::test]
async fn of_two_racing_creations_one_wins() {
    let (folder, main) = table_of(items(&START), &[], &[]).await;
    main.delete("id = 1").await.unwrap();
    let winner = folder.table().create_branch("work").from(0);
    folder.spy().on_next(When::Before, Kind::Put, "_refs/work", async move {
        winner.await.unwrap();
        Ok(())
    });
    refused(main.create_branch("work").await, ErrorKind::AlreadyExists, "branch `work`");
    refused(main.create_tag("work", 1).await, ErrorKind::AlreadyExists, "branch `work`");
    assert_items(&main.branch("work").unwrap(), &START).await;
}

#[tokio::test]
async fn a_creation_that_fails_at_any_write_leaves_nothing() {
    // A commit is sent three times before its failure counts.
    let commit = "work/_delta_log/00000000000000000000.j";
    for (path, failures) in [("_refs/", 1), ("_pins/", 1), ("checkpoint.parquet", 1), (commit, 3)] {
        let (folder, main) = table_of(items(&START), &[], &[]).await;
        let before = folder.files();
        for _ in 0..failures {
            folder.spy().fail_next(When::Before, Kind::Put, path);
        }
        assert_eq!(main.create_branch("work").await.unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!(folder.files(), before, "{path}");
        assert_items(&fork(&main, "work").await, &START).await;
    }
}

#[tokio::test]
async fn a_write_creates_no_branch_and_changes_no_tag() {
    let (folder, main, _) = forked(&[]).await;
    main.create_tag("v1", 0).await.unwrap();
    let before = folder.files();
    let error = main.branch("wrok").unwrap().append(items(&START)).await.unwrap_err();
    assert_error(&error, ErrorKind::NotFound, &["`wrok`", "branch `work`"]);
    refused(main.branch("v1").unwrap().delete("true").await, ErrorKind::Invalid, "is a tag");
    for name in ["7", "2026-03-01", "../x", "main"] {
        refused(main.create_branch(name).await, ErrorKind::Invalid, "cannot name");
    }
    refused(main.delete_branch("main").await, ErrorKind::Invalid, "the table itself");
    refused(main.delete_branch("v1").await, ErrorKind::Invalid, "is a tag");
    assert_eq!(folder.files(), before);
}

#[tokio::test]
async fn a_branch_whose_files_others_need_is_not_deleted() {
    let (folder, main, work) = forked(&[]).await;
    work.append(items(&[(4, "c", 40)])).await.unwrap();
    fork(&work, "child").await;
    main.create_tag("v1", at("work")).await.unwrap();
    refused(main.delete_branch("work").force().await, ErrorKind::Invalid, "branch `child` needs");
    main.delete_branch("child").await.unwrap();
    refused(main.delete_branch("work").force().await, ErrorKind::Invalid, "tag `v1` needs");
    main.delete_tag("v1").await.unwrap();
    main.delete_branch("work").force().await.unwrap();
    let left = folder.files();
    assert!(left.iter().all(|f| f.starts_with("_delta_log") || f.starts_with("part-")), "{left:?}");
    refused(work.append(items(&START)).await, ErrorKind::NotFound, "`work`");
}

#[tokio::test]
async fn a_name_that_is_used_again_is_a_new_branch() {
    let (_folder, main, work) = forked(&[]).await;
    set(&work, 1, "n", "11").await;
    merge(&main, "work").await.unwrap();
    main.delete_branch("work").await.unwrap();
    main.create_branch("work").from(0).await.unwrap();
    // The old handle holds version 1 of the deleted log.
    set(&main.branch("work").unwrap(), 2, "n", "21").await;
    assert_items(&work, &[(1, "a", 10), (2, "a", 21), (3, "b", 30)]).await;
    merge(&main, "work").await.unwrap();
    assert_items(&main, &[(1, "a", 11), (2, "a", 21), (3, "b", 30)]).await;
}

#[tokio::test]
async fn a_record_of_a_newer_format_is_refused_and_stops_vacuum() {
    let (folder, main, _) = forked(&[]).await;
    let record = String::from_utf8(folder.read("_refs/work.json")).unwrap();
    folder.write("_refs/work.json", record.replace(r#""formatVersion":1"#, r#""formatVersion":2"#));
    refused(rows_at(&main, "work").await, ErrorKind::Unsupported, "format version 2");
    refused(main.vacuum().await, ErrorKind::Unsupported, "format version 2");
    assert_items(&main, &START).await;
}

#[tokio::test]
async fn two_names_never_differ_only_in_case() {
    let (_folder, main, work) = forked(&[]).await;
    refused(main.create_branch("Work").await, ErrorKind::AlreadyExists, "only in case");
    refused(main.create_tag("WORK", 0).await, ErrorKind::AlreadyExists, "only in case");
    refused(main.delete_branch("Work").await, ErrorKind::NotFound, "`Work`");
    assert_items(&work, &START).await;
}
