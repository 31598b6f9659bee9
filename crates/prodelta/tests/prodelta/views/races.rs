//! No change is applied twice, whatever races with a refresh or cuts it short.

use super::*;

const MOMENTS: [(Kind, &str); 7] = [
    (Kind::Get, "_view/"),
    (Kind::Get, "source/part-"),
    (Kind::Put, "table/part-"),
    (Kind::Put, "_view/"),
    (Kind::Put, "1.json"),
    (Kind::Put, "1.crc"),
    (Kind::Delete, "_view/"),
];

/// A view whose next refresh will merge runs, and so delete state files.
async fn stale_view() -> (Folder, Table) {
    let (folder, view, source) = view_of(TOTALS, &[]).await;
    source.append(items(&[(4, "a", 5)])).await.unwrap();
    // No refresh will ever use this.
    folder.write("_view/00000000000000000001-killed.runs", "");
    (folder, view)
}

async fn assert_applied_once(folder: &Folder) {
    let view = folder.table();
    assert_eq!(view.refresh_view().await.unwrap().version, 1);
    assert_eq!(rows_of(&view).await[0], r#"p="a" rows=3 total=35 least=5"#);
    assert_sound(&view).await;
}

#[tokio::test]
async fn a_state_file_that_a_kill_left_half_written_on_disk_is_deleted() {
    let (folder, source) = (Folder::empty(Place::Disk), Folder::empty(Place::Disk));
    source.table().append(items(&START)).await.unwrap();
    folder.table().create_view(TOTALS).source("t", &source.table()).await.unwrap();
    source.table().append(items(&[(4, "a", 5)])).await.unwrap();
    // A refresh that is still running may be writing the second.
    let staged = [1, 2].map(|version| format!("_view/{version:020}-killed.runs#1"));
    staged.iter().for_each(|file| folder.write(file, ""));
    assert_eq!(folder.table().refresh_view().await.unwrap().warnings, [""; 0]);
    assert_eq!(staged.map(|file| state_files(&folder).contains(&file)), [false, true]);
    assert_applied_once(&folder).await;
}

#[tokio::test]
async fn of_two_racing_refreshes_one_applies_the_change() {
    for (kind, path) in MOMENTS {
        let (folder, view) = stale_view().await;
        let rival = folder.table().refresh_view();
        folder.spy().on_next(When::Before, kind, path, async move {
            rival.await.unwrap();
            Ok(())
        });
        assert_eq!(view.refresh_view().await.unwrap().version, 1, "{kind:?} {path}");
        assert!(folder.spy().all_hooks_ran(), "{kind:?} {path}");
        assert_applied_once(&folder).await;
        assert_eq!(state_files(&folder).len(), 2, "{kind:?} {path}");
    }
}

#[tokio::test]
async fn a_refresh_whose_state_a_rival_has_deleted_starts_over() {
    let (folder, view) = stale_view().await;
    let rival = folder.table().refresh_view().full();
    folder.spy().on_next(When::Before, Kind::Get, "_view/", async move {
        rival.await.unwrap();
        Ok(())
    });
    assert!(!view.refresh_view().await.unwrap().committed);
    assert_applied_once(&folder).await;
}

#[tokio::test]
async fn a_refresh_that_is_killed_at_any_request_is_made_up_for() {
    for ((kind, path), when) in
        MOMENTS.into_iter().flat_map(|at| [(at, When::Before), (at, When::After)])
    {
        let (folder, view) = stale_view().await;
        let (reached, is_reached) = tokio::sync::oneshot::channel();
        folder.spy().on_next(when, kind, path, async move {
            reached.send(()).unwrap();
            std::future::pending().await
        });
        let refresh = tokio::spawn(view.refresh_view().into_future());
        is_reached.await.unwrap();
        refresh.abort();
        assert!(refresh.await.unwrap_err().is_cancelled());
        assert_applied_once(&folder).await;
    }
}

#[tokio::test]
async fn a_lost_reply_to_the_commit_keeps_the_state() {
    let (folder, view) = stale_view().await;
    folder.spy().fail_next(When::After, Kind::Put, "1.json");
    assert!(view.refresh_view().await.unwrap().committed);
    assert_applied_once(&folder).await;
}
