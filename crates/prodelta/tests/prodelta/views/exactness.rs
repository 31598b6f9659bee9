//! Results that a naive way of maintaining them gets wrong.

use super::*;
use crate::support::{batch, doubles, longs};

#[tokio::test]
async fn a_float_sum_does_not_drift_and_recovers_from_nan() {
    let folder = Folder::empty(Place::Memory);
    let (view, source) = (folder.table(), beside(&folder, "source"));
    let rows = |id, x: f64| batch([("id", longs([id])), ("x", doubles([x]))]);
    source.append(rows(0, 0.1)).await.unwrap();
    let sql = "SELECT sum(x) AS total, avg(x) AS mean, CAST(min(x) AS text) AS least FROM t";
    view.create_view(sql).source("t", &source).await.unwrap();
    for passing in [1e300, f64::NAN, f64::NEG_INFINITY, -0.0] {
        source.append(rows(1, passing)).await.unwrap();
        view.refresh_view().await.unwrap();
        assert_sound(&view).await;
        // To a change feed, this is no change to a zero.
        source.update().set("x", "x + 0").filter("id = 1").await.unwrap();
        view.refresh_view().await.unwrap();
        source.delete("id = 1").await.unwrap();
        view.refresh_view().await.unwrap();
        assert_eq!(rows_of(&view).await, [r#"total=0.1 mean=0.1 least="0.1""#]);
    }
}

#[tokio::test]
async fn an_expression_never_sees_an_old_row_beside_a_new_one() {
    let sql = "SELECT 60 div (a.n - b.n) AS x FROM t a JOIN t b ON a.id + 1 = b.id AND 1 / (a.n - b.n) < 9 WHERE a.id = 1";
    let (_folder, view, source) = view_of(sql, &[]).await;
    source.update().set("n", "30 - n").filter("p = 'a'").await.unwrap();
    view.refresh_view().await.unwrap();
    assert_eq!(rows_of(&view).await, ["x=6"]);
}

#[tokio::test]
async fn a_sum_that_overflows_fails_until_the_source_is_mended() {
    let (_folder, view, source) = view_of(TOTALS, &[]).await;
    source.append(items(&[(4, "a", i64::MAX)])).await.unwrap();
    refused(view.refresh_view().await, ErrorKind::Invalid, "overflows");
    source.append(items(&[(5, "a", -i64::MAX)])).await.unwrap();
    view.refresh_view().await.unwrap();
    assert!(rows_of(&view).await[0].contains("rows=4 total=30"));
}

#[tokio::test]
async fn a_guard_keeps_a_row_from_the_expression_that_it_guards() {
    let sql = "SELECT 60 div n AS x FROM (SELECT * FROM t WHERE n <> 0) WHERE 60 / n > 4";
    let (_folder, view, source) = view_of(sql, &[]).await;
    source.append(items(&[(4, "a", 0), (5, "a", 5), (6, "a", 50)])).await.unwrap();
    view.refresh_view().await.unwrap();
    assert_eq!(rows_of(&view).await, ["x=12", "x=6"]);
}
