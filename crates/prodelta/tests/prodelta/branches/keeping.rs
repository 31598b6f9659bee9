//! What vacuum and log clean-up must leave.

use super::*;

const OTHER: [(i64, &str, i64); 1] = [(9, "z", 90)];

#[tokio::test]
async fn a_branch_and_a_tag_keep_files_until_they_are_deleted() {
    let (_folder, main) = table_of(items(&START), &[], &[VECTORS]).await;
    main.delete("id = 1").await.unwrap();
    let work = fork(&main, "work").await;
    main.create_tag("v1", 1).await.unwrap();
    main.overwrite(items(&OTHER)).await.unwrap();
    assert_eq!(vacuum(&main).await, [""; 0]);
    assert_items(&work, &START[1..]).await;
    main.delete_branch("work").await.unwrap();
    assert_eq!(vacuum(&main).await, [""; 0]);
    assert_eq!(rows_at(&main, "v1").await.unwrap(), rows(&[items(&START[1..])]));
    main.delete_tag("v1").await.unwrap();
    assert_eq!(vacuum(&main).await.len(), 2, "the data file and its deletion vector");
}

#[tokio::test]
async fn a_vacuum_of_a_branch_deletes_only_its_own_files() {
    let (_folder, main, work) = forked(&[]).await;
    work.overwrite(items(&OTHER)).await.unwrap();
    work.overwrite(items(&START[..1])).await.unwrap();
    let deleted = vacuum(&work).await;
    assert!(deleted.len() == 1 && deleted[0].starts_with("part-"), "{deleted:?}");
    assert_items(&main, &START).await;
    assert_items(&work, &START[..1]).await;
}

#[tokio::test]
async fn a_merge_base_and_a_tag_outlive_vacuum_and_the_loss_of_old_commits() {
    let (folder, main, work) = forked(&[]).await;
    main.create_tag("first", 0).await.unwrap();
    for round in 1..3 {
        set(&work, 1, "n", "n + 1").await;
        set(&main, 1, "p", &format!("'{round}'")).await;
        for (table, log) in [(&main, "_delta_log/"), (&work, "_branches/work/_delta_log/")] {
            let kept = format!("{log}{:020}", table.checkpoint().await.unwrap().version);
            let old = folder.files().into_iter().filter(|f| f.starts_with(log) && *f < kept);
            old.filter(|file| file.contains("/0")).for_each(|file| folder.delete(&file));
            vacuum(table).await;
        }
        merge(&folder.table(), "work").await.unwrap();
    }
    assert_items(&main, &[(1, "2", 12), START[1], START[2]]).await;
    assert_eq!(rows_at(&main, "first").await.unwrap(), rows(&[items(&START)]));
    let pins = folder.files().into_iter().filter(|f| f.starts_with("_pins") && f.ends_with("json"));
    assert_eq!(pins.count(), 3, "two of the tagged fork, and the newest base's");
}

#[tokio::test]
async fn a_branch_created_during_a_vacuum_is_kept_or_refused() {
    let moments = [
        (When::Before, Kind::Put, "_pins/deleting", true),
        (When::After, Kind::Put, "_pins/deleting", false),
        (When::Before, Kind::Delete, "part-", false),
        (When::After, Kind::Delete, "part-", false),
    ];
    for (when, kind, path, is_created) in moments {
        let (folder, main) = table_of(items(&START), &[], &[]).await;
        main.overwrite(items(&OTHER)).await.unwrap();
        let create = folder.table().create_branch("late").from(0);
        folder.spy().on_next(when, kind, path, async move {
            assert_eq!(create.await.is_ok(), is_created, "{when:?} {kind:?}");
            Ok(())
        });
        assert_eq!(vacuum(&main).await.is_empty(), is_created);
        assert!(folder.spy().all_hooks_ran());
        assert_eq!(rows_at(&main, "late").await.ok(), is_created.then(|| rows(&[items(&START)])));
        assert_eq!(main.branches().await.unwrap().len(), usize::from(is_created));
    }
}

#[tokio::test]
async fn verify_finds_what_another_engines_vacuum_took_from_a_branch() {
    let (folder, main, _) = forked(&[]).await;
    let shared = folder.files().into_iter().find(|file| file.starts_with("part-")).unwrap();
    main.overwrite(items(&OTHER)).await.unwrap();
    folder.delete(&shared);
    let problems = main.verify().await.unwrap().problems;
    assert_error(&problems[0], ErrorKind::NotFound, &["branch `work`", &shared]);
}

#[tokio::test]
async fn expiring_transactions_do_not_forget_a_merge() {
    let expiry = ("delta.setTransactionRetentionDuration", "interval 0 seconds");
    let (folder, main, work) = forked(&[expiry]).await;
    set(&work, 1, "n", "11").await;
    merge(&main, "work").await.unwrap();
    set(&main, 1, "n", "12").await;
    main.checkpoint().await.unwrap();
    assert!(!merge(&folder.table(), "work").await.unwrap().outcome.committed);
}

#[tokio::test]
async fn a_merge_in_doubt_keeps_its_source_until_it_is_given_up() {
    let (folder, main, work) = forked(&[]).await;
    set(&work, 1, "n", "0").await;
    (0..3).for_each(|_| folder.spy().fail_next(When::Before, Kind::Put, "table/_delta_log/"));
    assert!(merge(&main, "work").await.unwrap_err().is_in_doubt());
    refused(main.delete_branch("work").await, ErrorKind::Invalid, "an unfinished merge of work@1");
    main.delete_branch("work").force().await.unwrap();
    assert_items(&main, &START).await;
}

#[tokio::test]
async fn a_creation_whose_last_reply_is_lost_leaves_a_whole_branch_or_tag() {
    let (folder, main) = table_of(items(&START), &[], &[]).await;
    for name in ["work", "v1"] {
        let record = format!("_refs/{name}");
        folder.spy().on_next(When::After, Kind::Put, &record, async { Ok(()) });
        folder.spy().fail_next(When::After, Kind::Put, &record);
    }
    assert!(main.create_branch("work").await.unwrap_err().is_in_doubt());
    assert!(main.create_tag("v1", 0).await.unwrap_err().is_in_doubt());
    main.overwrite(items(&OTHER)).await.unwrap();
    vacuum(&main).await;
    for name in ["work", "v1"] {
        assert_eq!(rows_at(&main, name).await.unwrap(), rows(&[items(&START)]));
    }
}

#[tokio::test]
async fn a_vacuum_goes_on_when_a_branch_is_deleted_under_it() {
    let (folder, main, work) = forked(&[]).await;
    set(&work, 1, "n", "0").await;
    main.overwrite(items(&OTHER)).await.unwrap();
    let rival = folder.table();
    folder.spy().on_next(
        When::Before,
        Kind::Get,
        "work/_delta_log/00000000000000000001.json",
        async move {
            rival.delete_branch("work").force().await.unwrap();
            Ok(())
        },
    );
    vacuum(&main).await;
    assert!(folder.spy().all_hooks_ran());
    assert_items(&main, &OTHER).await;
}

#[tokio::test]
async fn a_deep_branch_that_is_half_deleted_is_no_damage() {
    let (folder, main) = table_of(items(&START), &[], &[]).await;
    main.create_branch("copy").deep().await.unwrap();
    folder.spy().fail_next(When::After, Kind::Delete, "copy/part-");
    assert_eq!(main.delete_branch("copy").await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_sound(&main).await;
    main.delete_branch("copy").await.unwrap();
}

#[tokio::test]
async fn a_vacuum_of_the_main_table_honours_the_longer_retention_of_a_branch() {
    let retention = "delta.deletedFileRetentionDuration";
    let (_folder, main, work) = forked(&[(retention, "interval 0 seconds")]).await;
    work.alter().set_property(retention, "interval 7 days").await.unwrap();
    work.overwrite(items(&OTHER)).await.unwrap();
    main.overwrite(items(&START)).await.unwrap();
    merge(&main, "work").await.unwrap();
    main.vacuum().await.unwrap();
    assert_eq!(rows_at(&main, "work@1").await.unwrap(), rows(&[items(&START)]));
}

#[tokio::test]
async fn a_cache_does_not_give_a_tag_the_kept_files_of_an_earlier_one() {
    let (folder, cache) = (Folder::empty(Place::Disk), prodelta::Cache::default());
    let main = folder.table_with(prodelta::TableOptions::new().cache(&cache));
    main.append(items(&START)).await.unwrap();
    for name in ["first", "second"] {
        main.create_tag(name, 0).await.unwrap();
        let files = main.at(name.parse::<prodelta::Ref>().unwrap()).await.unwrap().files();
        let files: Vec<_> = futures::TryStreamExt::try_collect(files).await.unwrap();
        assert_eq!(rows_at(&folder.table(), name).await.unwrap(), rows(&[items(&START)]));
        assert!(folder.files().contains(&files[0].path), "{files:?}");
        main.delete_tag(name).await.unwrap();
    }
}
