//! Branches, tags and merge bases outlast the vacuum of an engine that does not know them.

use super::*;

const OTHER: [(i64, &str, i64); 1] = [(9, "z", 90)];

/// A partitioned table with a deletion vector, whose first commit is Spark's. It has `START[1..]`.
async fn shared_with_spark(place: Place) -> (Folder, Table) {
    let (ours, table) = table_of(items(&START), &["p"], &[VECTORS]).await;
    table.delete("id = 1").await.unwrap();
    let folder = Folder::empty(place);
    for file in ours.files().iter().filter(|file| !file.ends_with(".crc")) {
        folder.write(file, ours.read(file));
    }
    let mut first = folder.actions(0);
    first[0]["commitInfo"]["engineInfo"] = "Apache-Spark/4.0.1 Delta-Lake/4.0.1".into();
    folder.commit(0, &first);
    let table = folder.table();
    (folder, table)
}

fn kept_files(folder: &Folder) -> Vec<String> {
    folder.files().into_iter().filter(|file| file.starts_with("_kept/")).collect()
}

async fn overwrite_and_vacuum(folder: &Folder) {
    folder.table().overwrite(items(&OTHER)).await.unwrap();
    vacuum_as_another_engine(folder, "").await;
    assert!(!folder.files().iter().any(|file| file.starts_with("p=a")));
}

#[tokio::test]
async fn tags_and_branches_share_kept_files_until_the_last_is_deleted() {
    for place in Place::ALL {
        let (folder, main) = shared_with_spark(place).await;
        assert!(!main.create_tag("v1", 1).await.unwrap().shallow);
        assert!(!main.create_branch("work").await.unwrap().shallow);
        assert_eq!(kept_files(&folder).len(), 3, "two data files and a deletion vector");
        overwrite_and_vacuum(&folder).await;
        vacuum(&main).await;
        assert_eq!(rows_at(&main, "v1").await.unwrap(), rows(&[items(&START[1..])]));
        main.delete_tag("v1").await.unwrap();
        assert_items(&main.branch("work").unwrap(), &START[1..]).await;
        assert_sound(&main).await;
        main.delete_branch("work").await.unwrap();
        assert_eq!(kept_files(&folder), [""; 0]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn on_a_file_system_a_kept_file_is_a_hard_link() {
    use std::os::unix::fs::MetadataExt;
    let folder = Folder::empty(Place::Disk);
    folder.table().append(items(&START)).await.unwrap();
    folder.table().create_tag("v1", 0).await.unwrap();
    assert_eq!(folder.path_of(&kept_files(&folder)[0]).metadata().unwrap().nlink(), 2);
}

#[tokio::test]
async fn nothing_is_copied_if_that_is_asked_for_or_no_other_engine_writes() {
    let (folder, main) = shared_with_spark(Place::Memory).await;
    assert!(main.create_shallow_tag("v1", 1).await.unwrap().shallow);
    assert!(main.create_branch("work").shallow().await.unwrap().shallow);
    set(&main, 2, "n", "21").await;
    merge(&main.branch("work").unwrap(), "main").await.unwrap();
    assert_eq!(kept_files(&folder), [""; 0]);
    refused(main.create_branch("both").deep().shallow().await, ErrorKind::Invalid, "both deep");

    let (folder, main, _) = forked(&[]).await;
    assert!(main.create_tag("v1", 0).await.unwrap().shallow);
    assert_eq!(kept_files(&folder), [""; 0]);
}

#[tokio::test]
async fn merge_bases_survive() {
    for place in Place::ALL {
        let (folder, main) = shared_with_spark(place).await;
        let work = fork(&main, "work").await;
        for round in 0..3 {
            set(&work, 2, "n", "n + 1").await;
            main.overwrite(items(&[START[1], (3, "b", round)])).await.unwrap();
            vacuum_as_another_engine(&folder, "").await;
            merge(&work, "main").await.unwrap();
        }
        assert_items(&work, &[(2, "a", 23), (3, "b", 2)]).await;
    }
}

#[tokio::test]
async fn a_vacuum_of_a_deep_branch_leaves_its_tag_and_its_merge_base() {
    let (folder, main) = shared_with_spark(Place::Disk).await;
    main.create_branch("copy").deep().await.unwrap();
    let copy = main.branch("copy").unwrap();
    set(&copy, 3, "n", "31").await;
    main.create_tag("v1", at("copy")).await.unwrap();
    copy.overwrite(items(&[START[1], (3, "b", 32)])).await.unwrap();
    vacuum_as_another_engine(&folder, "_branches/copy/").await;
    set(&main, 2, "n", "21").await;
    merge(&main, "copy").await.unwrap();
    assert_items(&main, &[(2, "a", 21), (3, "b", 32)]).await;
    copy.restore(at("v1")).await.unwrap();
    assert_items(&copy, &[START[1], (3, "b", 31)]).await;
    assert_sound(&copy).await;
}

#[tokio::test]
async fn a_restore_brings_a_tags_files_back_under_their_own_paths() {
    for place in Place::ALL {
        let (folder, main) = shared_with_spark(place).await;
        main.create_tag("v1", 1).await.unwrap();
        main.append(items(&OTHER)).await.unwrap();
        assert_eq!(main.restore(at("v1")).await.unwrap().metrics["numRestoredFiles"], 0);
        overwrite_and_vacuum(&folder).await;
        main.restore(at("v1")).await.unwrap();
        main.delete_tag("v1").await.unwrap();
        assert_eq!(kept_files(&folder), [""; 0]);
        assert_items(&main, &START[1..]).await;
    }
}

#[tokio::test]
async fn a_comparison_and_a_merge_read_no_file_that_the_sides_share() {
    let (folder, main) = shared_with_spark(Place::Memory).await;
    main.create_tag("v1", 1).await.unwrap();
    let work = fork(&main, "work").await;
    work.append(items(&OTHER)).await.unwrap();
    folder.spy().take_requests();
    for old in ["main", "v1"] {
        let changes = work.changes().since(at(old)).net().stream().await.unwrap();
        assert_eq!(rows(&changes.into_batches().await.unwrap()).len(), 1);
    }
    assert!(merge(&main, "work").await.unwrap().counts.is_none(), "a fast-forward");
    let requests = folder.spy().take_requests();
    let shared = requests.iter().find(|r| r.kind == Kind::Get && r.path.contains("p=a/"));
    assert!(shared.is_none(), "{shared:?}");
    assert_eq!((logged(&folder, 2, "add").len(), logged(&folder, 2, "remove").len()), (1, 0));
}

#[tokio::test]
async fn a_vacuum_leaves_the_files_of_a_pin_that_is_being_made() {
    let (folder, main) = shared_with_spark(Place::Memory).await;
    let rival = folder.table();
    // The first is the record, and the second the pin.
    folder.spy().on_next(When::Before, Kind::Put, ".json", async { Ok(()) });
    folder.spy().on_next(When::Before, Kind::Put, ".json", async move {
        assert_eq!(vacuum(&rival).await, [""; 0]);
        Ok(())
    });
    main.create_tag("v1", 1).await.unwrap();
    assert!(folder.spy().all_hooks_ran());
    overwrite_and_vacuum(&folder).await;
    assert_eq!(rows_at(&main, "v1").await.unwrap(), rows(&[items(&START[1..])]));
}

#[tokio::test]
async fn a_state_that_lacks_a_file_is_refused_and_leaves_nothing() {
    for place in Place::ALL {
        let (folder, main) = shared_with_spark(place).await;
        main.overwrite(items(&OTHER)).await.unwrap();
        folder.delete_matching("p=b");
        let before = folder.files();
        refused(main.create_tag("v1", 1).await, ErrorKind::NotFound, "is gone");
        assert_eq!(folder.files(), before);
    }
}

#[tokio::test]
async fn kept_files_that_are_freed_while_a_tag_comes_to_share_them_are_made_again() {
    let (folder, main) = shared_with_spark(Place::Memory).await;
    main.create_tag("old", 1).await.unwrap();
    let rival = folder.table();
    folder.spy().on_next(When::Before, Kind::Put, ".parquet", async move {
        rival.delete_tag("old").await.unwrap();
        Ok(())
    });
    main.create_tag("new", 1).await.unwrap();
    assert!(folder.spy().all_hooks_ran());
    overwrite_and_vacuum(&folder).await;
    assert_eq!(rows_at(&main, "new").await.unwrap(), rows(&[items(&START[1..])]));
}
