//! A view that cannot be maintained, or not cheaply, is recomputed, and gets only the difference.

use std::sync::atomic::{AtomicI64, Ordering};

use super::*;

#[tokio::test]
async fn any_query_is_a_view_and_its_explanation_says_why_it_is_recomputed() {
    let recursive = "WITH RECURSIVE r AS (SELECT id FROM t UNION ALL SELECT id - 1 FROM r WHERE id > 1) SELECT id FROM r";
    let long = vec!["SELECT id FROM t WHERE id = 4"; 190].join(" UNION ALL ");
    for (sql, why, inserted) in [
        (recursive, "recursive query `r`", 4),
        ("SELECT id FROM t, generate_series(1, 3)", "generate_series", 3),
        (&long, "500 steps", 190),
    ] {
        let (_folder, view, source) = view_of(sql, &[]).await;
        assert!(view.explain_view().await.unwrap().contains(why), "{sql}");
        assert!(!view.refresh_view().await.unwrap().committed);
        source.append(items(&[(4, "a", 40)])).await.unwrap();
        let outcome = view.refresh_view().await.unwrap();
        assert_eq!(RefreshMode::of(&outcome), RefreshMode::Full);
        let counts =
            ["numTargetRowsInserted", "numTargetRowsDeleted"].map(|it| outcome.metrics[it]);
        assert_eq!(counts, [inserted, 0], "{sql}");
        assert_sound(&view).await;
    }
}

#[tokio::test]
async fn a_view_of_the_date_changes_without_its_sources() {
    let (folder, day) = (Folder::empty(Place::Memory), Arc::new(AtomicI64::new(20_000)));
    let today = day.clone();
    let view = folder
        .table_with(TableOptions::new().clock(move || today.load(Ordering::Relaxed) * 86_400_000));
    view.create_view("SELECT CAST(current_date AS string) AS day").await.unwrap();
    assert!(!view.refresh_view().await.unwrap().committed);
    day.fetch_add(1, Ordering::Relaxed);
    assert_sound(&view).await;
    assert!(view.refresh_view().await.unwrap().committed);
    assert_eq!(rows_of(&view).await, [r#"day="2024-10-05""#]);

    view.create_view("SELECT random() AS x").replace().await.unwrap();
    refused(view.verify_view().await, ErrorKind::Unsupported, "other rows each time");
}

#[tokio::test]
async fn a_change_to_most_rows_is_recomputed_and_the_next_one_is_not() {
    let (_folder, view, source) = view_of(TOTALS, &[]).await;
    source.append(items(&Vec::from_iter((4..10_000).map(|id| (id, "b", 1))))).await.unwrap();
    let outcome = view.refresh_view().await.unwrap();
    assert_eq!(RefreshMode::of(&outcome), RefreshMode::Full);
    assert_eq!(outcome.metrics["numTargetRowsDeleted"], 1);
    source.delete("id < 100").await.unwrap();
    assert_eq!(RefreshMode::of(&view.refresh_view().await.unwrap()), RefreshMode::Incremental);
    assert_eq!(rows_of(&view).await, [r#"p="b" rows=9900 total=9900 least=1"#]);
    assert_sound(&view).await;
}
