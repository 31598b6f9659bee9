//! Tables and their changes in a `SessionContext` of the caller's.

use prodelta_datafusion::Session;
use prodelta_datafusion::datafusion::error::Result;
use prodelta_datafusion::datafusion::prelude::SessionContext;

use crate::lake::Lake;

async fn count(context: &SessionContext, sql: &str) -> Result<usize> {
    context.sql(sql).await?.count().await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_registered_table_follows_its_commits_and_has_changes() {
    let (lake, context) = (Lake::of("SELECT 1 AS n, 1 AS m").await, SessionContext::new());
    let session =
        Session::new().table("a", &lake.table("a")).table_at("first", &lake.table("a"), 0);
    session.register(&context).await.unwrap();
    context.sql("INSERT INTO a VALUES (2, 2)").await.unwrap().collect().await.unwrap();
    session.execute("INSERT INTO a VALUES (3, 3)").await.unwrap();
    for (from, wanted) in [("a", 3), ("first", 1), ("changes('a', 0)", 2), ("diff(a, 1, 2)", 1)] {
        assert_eq!(
            count(&context, &format!("SELECT * FROM {from}")).await.unwrap(),
            wanted,
            "{from}"
        );
    }
    session.execute("ALTER TABLE a ALTER COLUMN m TYPE string").await.unwrap();
    assert_eq!(count(&context, "SELECT n FROM a WHERE n > 1").await.unwrap(), 2);
    let error = count(&context, "SELECT n FROM a WHERE m > 1").await.unwrap_err();
    assert!(error.to_string().contains("column `m` has changed"), "{error}");
}

#[tokio::test]
async fn a_function_that_would_block_the_only_thread_is_refused() {
    let (lake, context) = (Lake::of("SELECT 1 AS n").await, SessionContext::new());
    Session::new().table("a", &lake.table("a")).register(&context).await.unwrap();
    let error = count(&context, "SELECT * FROM changes('a')").await.unwrap_err();
    assert!(error.to_string().contains("multi-threaded"), "{error}");
}
