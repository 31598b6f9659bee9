//! What cannot be a view is refused by name, and leaves nothing.

use super::*;

#[tokio::test]
async fn what_cannot_be_maintained_is_refused_at_creation() {
    use ErrorKind::{Invalid, Unsupported};
    let folder = Folder::empty(Place::Memory);
    let source = beside(&folder, "source");
    source.append(items(&START)).await.unwrap();
    let recursive =
        "WITH RECURSIVE r AS (SELECT id FROM t UNION ALL SELECT id + 1 FROM r) SELECT * FROM r";
    for (sql, kind, cause) in [
        ("SELECT id, now() AS at FROM t", Unsupported, "`now()`"),
        (
            "SELECT id FROM t WHERE id IN (SELECT id FROM t WHERE random() < 0.5)",
            Unsupported,
            "`random()`",
        ),
        ("SELECT current_date AS day", Unsupported, "`current_date()`"),
        ("SELECT rank() OVER (ORDER BY n) AS r FROM t", Unsupported, "window function `rank`"),
        (recursive, Unsupported, "recursive query `r`"),
        ("SELECT id, (SELECT n FROM t WHERE id = 1) AS x FROM t", Unsupported, "several rows"),
        ("SELECT median(n) AS m FROM t", Unsupported, "median"),
        ("SELECT p, count(*) AS c FROM t GROUP BY ROLLUP (p)", Unsupported, "ROLLUP"),
        ("SELECT n FROM t except /* bag */ all SELECT id FROM t", Unsupported, "EXCEPT ALL"),
        ("SELECT * FROM generate_series(1, 3)", Unsupported, "generate_series"),
        ("SELECT a.id, b.id FROM t a, t b", Invalid, "`id`"),
        ("SELECT id FROM missing", Invalid, "missing"),
        ("SELECT id FROM", Invalid, "EOF"),
        ("DELETE FROM t", Invalid, "must be a query"),
        ("SELECT 1 / (n - 20) AS x FROM t", Invalid, "zero"),
    ] {
        let error = folder.table().create_view(sql).source("t", &source).await.unwrap_err();
        assert_error(&error, kind, &[cause]);
        assert_eq!(folder.files(), [""; 0], "{sql}");
    }
    refused(source.refresh_view().await, Invalid, "not a view");
    refused(source.create_view("SELECT 1 AS x").await, ErrorKind::AlreadyExists, "already");
}

#[tokio::test]
async fn a_long_query_is_maintained_or_refused() {
    let union = |parts| vec!["SELECT n FROM t WHERE id = 1"; parts].join(" UNION ALL ");
    let (folder, view, source) = view_of(&union(40), &[]).await;
    assert_eq!(rows_of(&view).await.len(), 40);
    let create = beside(&folder, "long").create_view(union(190)).source("t", &source);
    refused(create.await, ErrorKind::Unsupported, "steps");
}

#[tokio::test]
async fn a_view_on_a_server_reads_no_local_source_unless_allowed() {
    let (folder, local) = (Folder::empty(Place::Memory), Folder::empty(Place::Disk));
    local.table().append(items(&START)).await.unwrap();
    folder.table().create_view(TOTALS).source("t", &local.table()).await.unwrap();
    local.table().delete("id = 1").await.unwrap();
    let error = folder.table().refresh_view().await.unwrap_err();
    assert_error(&error, ErrorKind::Invalid, &["source `t`", "`allow_path`"]);
    let allowed = folder.table_with(TableOptions::new().allow_path(local.url()));
    assert!(allowed.refresh_view().await.unwrap().committed);
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (folder, _, _) = view_of(TOTALS, &[]).await;
    let mut domain = logged(&folder, 0, "domainMetadata").remove(0);
    domain["configuration"] = r#"{"formatVersion":3}"#.into();
    folder.commit(1, &[serde_json::json!({"domainMetadata": domain})]);
    refused(folder.table().refresh_view().await, ErrorKind::Unsupported, "format version 3");
}
