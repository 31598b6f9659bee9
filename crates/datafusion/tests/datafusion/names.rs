//! Names ignore case, in queries and in views.

use prodelta::ErrorKind;

use crate::lake::{Lake, answer};

async fn lake() -> Lake {
    let rows = "SELECT column1 AS OrderId, column2 AS Total, named_struct('City', column3) AS Address \
                FROM VALUES (1, 30, 'Oslo'), (2, 10, 'Rome'), (3, 20, 'Oslo')";
    let lake = Lake::of(rows).await;
    let other = lake.session("v").rows("SELECT 2 AS ORDERID, 'x' AS note").await.unwrap();
    lake.table("b").append(other).await.unwrap();
    lake
}

#[tokio::test]
async fn a_name_in_any_case_finds_its_column() {
    let mut lake = lake().await;
    for (sql, wanted) in [
        ("SELECT orderid FROM A WHERE a.TOTAL > 20", &["1"][..]),
        ("SELECT address.CITY AS c, sum(total) AS s FROM a GROUP BY C HAVING S > 10", &["Oslo|50"]),
        (
            "WITH Big AS (SELECT * EXCEPT (address) FROM a) SELECT BIG.orderID FROM big WHERE total = 10",
            &["2"],
        ),
        ("SELECT X.n FROM (SELECT total AS N FROM a) x WHERE n < 20", &["10"]),
        ("SELECT NOTE FROM a JOIN b ON A.orderid = B.orderid", &["x"]),
        // The subquery's own column comes before the outer one, which is spelled as it is written.
        ("SELECT total FROM a WHERE OrderId IN (SELECT OrderId FROM b)", &["10"]),
        (
            "SELECT total FROM a o WHERE EXISTS (SELECT 1 FROM b WHERE b.orderid = O.ORDERID)",
            &["10"],
        ),
    ] {
        assert_eq!(lake.queried_and_viewed(sql).await.expect(sql), wanted, "{sql}");
    }
}

#[tokio::test]
async fn an_alias_hides_a_column_only_in_order_by() {
    let session = lake().await.session("v");
    for (sql, wanted) in [
        ("SELECT -Total AS total FROM a ORDER BY Total LIMIT 1", "-30"),
        ("SELECT -Total AS total FROM a WHERE total = 10", "-10"),
        ("SELECT orderid FROM a UNION SELECT orderid FROM b ORDER BY ORDERID DESC LIMIT 1", "3"),
        (
            "SELECT count(*) FROM net_changes('a') WHERE _CHANGE_TYPE = 'insert' AND orderid > 1",
            "2",
        ),
        ("INSERT INTO a (orderid, TOTAL) VALUES (4, 0)", "1"),
    ] {
        assert_eq!(answer(&session, sql).await.expect(sql), [wanted], "{sql}");
    }
    let error = answer(&session, "SELECT orderid FROM a, a c").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Invalid && error.message().contains("mbiguous"), "{error}");
}

#[tokio::test]
async fn a_lambda_tells_its_parameter_from_a_column() {
    let session = Lake::of("SELECT array(1, 2, 3) AS x, 10 AS Step").await.session("v");
    let sql = "SELECT transform(x, x -> x * step), exists(x, v -> v > 2 AND step > 0) FROM a";
    assert_eq!(answer(&session, sql).await.unwrap(), ["[10, 20, 30]|true"]);
}
