//! What cannot be a view is refused by name, and leaves nothing.

use super::*;

#[tokio::test]
async fn a_query_that_cannot_run_is_refused_at_creation() {
    use ErrorKind::{Invalid, Unsupported};
    let folder = Folder::empty(Place::Memory);
    let source = beside(&folder, "source");
    source.append(items(&START)).await.unwrap();
    for (sql, kind, cause) in [
        ("SELECT id, (SELECT n FROM t) AS x FROM t", Invalid, "more than one row"),
        ("SELECT n FROM t except /* bag */ all SELECT id FROM t", Unsupported, "EXCEPT ALL"),
        ("SELECT a.id, b.id FROM t a, t b", Invalid, "`id`"),
        ("SELECT id FROM missing", Invalid, "`missing`, which is none of its sources"),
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
    refused(source.create_view("SELECT 1 AS x").replace().await, Invalid, "not a view");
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
