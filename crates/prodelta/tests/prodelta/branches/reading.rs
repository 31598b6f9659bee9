//! References, diffs and feeds across branches.

use super::*;
use crate::support::int64s;

#[tokio::test]
async fn a_branchs_history_before_its_fork_is_its_parents() {
    let (_folder, main) = table_of(items(&START), &[], &[]).await;
    main.delete("id = 1").await.unwrap();
    let work = fork(&main, "work").await;
    main.delete("id = 2").await.unwrap();
    assert_eq!(work.delete("id = 3").await.unwrap().version, 2);
    for (reference, expected) in [
        ("work@0", &START[..]),
        ("work@1", &START[1..]),
        ("work@2", &START[1..2]),
        ("work", &START[1..2]),
        ("main@2", &START[2..]),
    ] {
        assert_eq!(
            rows_at(&main, reference).await.unwrap(),
            rows(&[items(expected)]),
            "{reference}"
        );
    }
    assert_eq!(rows_at(&work, "2").await.unwrap(), rows(&[items(&START[1..2])]));
    assert_eq!(rows_at(&main, "work@3").await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_diff_between_branches_reads_no_shared_file() {
    let (folder, main, work) = forked(&[]).await;
    let shared = folder.files().into_iter().find(|file| file.starts_with("part-")).unwrap();
    main.append(items(&[(4, "c", 40)])).await.unwrap();
    work.append(items(&[(4, "c", 41), (5, "c", 50)])).await.unwrap();
    folder.spy().take_requests();
    let diff = main.diff(at("main"), at("work")).key(["id"]).report().await.unwrap();
    let diff: serde_json::Value = serde_json::from_str(&diff.to_json()).unwrap();
    let summary = serde_json::json!({"added": 1, "modified": 1, "deleted": 0, "unchanged": 3});
    assert_eq!((&diff["summary"], diff["timeline"].is_null()), (&summary, true));
    assert!(folder.spy().take_requests().iter().all(|request| !request.path.contains(&shared)));
}

#[tokio::test]
async fn a_feed_follows_one_log_and_a_net_change_crosses_two() {
    let (_folder, main, work) = forked(&[VECTORS]).await;
    work.delete("id = 1").await.unwrap();
    main.delete("id = 2").await.unwrap();
    let ids = async |changes: prodelta::Changes| -> Result<Vec<i64>> {
        Ok(int64s(&changes.stream().await?.into_batches().await?, "id"))
    };
    assert_eq!(ids(work.changes().since(0)).await.unwrap(), [1]);
    assert_eq!(ids(main.changes().since(0).until(at("work"))).await.unwrap(), [1]);
    let across = || main.changes().since(at("main")).until(at("work"));
    assert_eq!(ids(across().net()).await.unwrap(), [1, 2]);
    assert_error(&ids(across()).await.unwrap_err(), ErrorKind::Invalid, &["`net`"]);
}

#[tokio::test]
async fn a_restore_to_a_branch_brings_its_files_home() {
    for properties in [&[VECTORS][..], &[VECTORS, TRACKING]] {
        let (_folder, main, work) = forked(properties).await;
        set(&work, 1, "n", "11").await;
        main.delete("id = 3").await.unwrap();
        main.restore(at("work")).await.unwrap();
        main.delete_branch("work").force().await.unwrap();
        assert_items(&main, &[(1, "a", 11), (2, "a", 20), (3, "b", 30)]).await;
        assert_sound(&main).await;
    }
}
