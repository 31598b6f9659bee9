//! A column with a collation is passed on, and never compared.

use prodelta::{DataType, ErrorKind, Field, Schema, TableOptions};

use crate::lake::{Lake, answer};

#[tokio::test]
async fn a_query_that_could_depend_on_a_collation_is_refused() {
    let mut lake = Lake::new(0, TableOptions::new());
    let rule = serde_json::json!({"s": "spark.UTF8_LCASE"});
    let text = Field::new("s", DataType::String).with_metadata("__COLLATIONS", rule);
    lake.table("a").create(Schema::new([Field::new("id", DataType::Integer), text])).await.unwrap();
    answer(&lake.session("v"), "INSERT INTO a VALUES (1, 'x'), (2, 'X')").await.unwrap();
    let passed_on =
        lake.queried_and_viewed("SELECT t FROM (SELECT id, s AS t FROM a) WHERE id = 2");
    assert_eq!(passed_on.await.unwrap(), ["X"]);
    for query in [
        "SELECT id FROM a WHERE s = 'x'",
        "SELECT DISTINCT s FROM a",
        "SELECT max(s) FROM a",
        "SELECT t, count(*) FROM (SELECT s AS t FROM a) GROUP BY t",
        "SELECT id FROM a ORDER BY s",
        "SELECT a.id FROM a JOIN a b USING (s)",
        "SELECT id FROM a WHERE 'x' IN (SELECT s FROM a)",
        "SELECT s FROM a INTERSECT SELECT 'x'",
    ] {
        let error = answer(&lake.session("v"), query).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{query}: {error}");
        assert!(error.message().contains("has a collation"), "{query}: {error}");
    }
}
