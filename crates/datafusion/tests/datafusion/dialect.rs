//! Queries that DataFusion alone gets wrong, or that come near a limit.

use std::sync::Arc;

use prodelta::arrow::datatypes::DataType;
use prodelta::{ErrorKind, Result};
use prodelta_datafusion::Session;
use prodelta_datafusion::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use prodelta_datafusion::datafusion::prelude::SessionContext;

use crate::lake::{Lake, answer};

/// The rows of `sql`, which a view of it must have too. Table `a` has `k`, `q` and a map `m`.
async fn both(sql: &str) -> Result<Vec<String>> {
    let rows = "SELECT k, q, map(['x'], [q]) AS m FROM (VALUES (1, 1), (NULL, 2), (3, 0)) t(k, q)";
    Lake::of(rows).await.queried_and_viewed(sql).await
}

/// Table `a` has a `bigint` that is an ID, an `int`, a double, a decimal, text, a date and an array.
async fn prices() -> Lake {
    Lake::of(
        "SELECT * FROM (VALUES \
           (1L, 3, 129.95D, 129.95, '3', DATE '2024-01-31', [7, 8]), \
           (2L, 7, 187782.63D, 0.01, '07', DATE '2024-02-29', [9]), \
           (3L, 0, -'NaN'::double, 0.01, NULL, NULL, NULL) \
         ) t(id, n, x, cost, s, day, items)",
    )
    .await
}

#[tokio::test]
async fn values_meet_in_sparks_types_wherever_they_meet() {
    let mut lake = prices().await;
    for (sql, wanted) in [
        ("SELECT id FROM a WHERE x = 129.95", "1"),
        ("SELECT id FROM a WHERE x > 187782.63", "3"),
        ("SELECT id FROM a WHERE n / 7 > 0", "1 2"),
        ("SELECT coalesce(x, 0.0) AS y FROM a WHERE id = 1", "129.95"),
        ("SELECT [x, 0.5] AS y FROM a WHERE array_has([x], 129.95)", "[129.95, 0.5]"),
        ("SELECT x FROM a WHERE id = 2 UNION SELECT 187782.63", "187782.63"),
        ("SELECT sum(y) AS y FROM (SELECT n / 2 AS y FROM a UNION ALL SELECT 1)", "6.0"),
        ("SELECT x FROM a INTERSECT SELECT cost FROM a", "129.95"),
        ("SELECT y FROM (VALUES (187782.63D), (0.1), (3 / 4)) t(y)", "0.1 0.75 187782.63"),
        ("SELECT y FROM (VALUES (CAST(1.7 AS int)), (0.5)) t(y)", "0.5 1.0"),
        ("SELECT a.id FROM a JOIN a b ON a.x = b.cost", "1"),
        ("SELECT a.id FROM a JOIN a b ON a.n = b.s", "1 2"),
        ("SELECT id FROM a JOIN (SELECT cost AS x FROM a) b USING (x)", "1"),
        ("SELECT id FROM a WHERE x IN (SELECT cost FROM a)", "1"),
        ("SELECT id FROM a WHERE cost IN (SELECT x FROM a b WHERE b.x > a.n)", "1"),
        (
            "SELECT id FROM (SELECT id, n / 2 AS h FROM a) o \
             WHERE EXISTS (SELECT 1 FROM a WHERE a.n + 0.5 = o.h)",
            "2",
        ),
        ("SELECT n / 2 AS h, count(*) AS c FROM a GROUP BY n / 2 HAVING n / 2 > 3", "3.5|1"),
        ("SELECT max(x) AS hi, min(x) AS lo FROM a", "NaN|129.95"),
        ("SELECT avg(cost) AS mean FROM a WHERE id <> 2", "64.980000"),
        ("SELECT avg(n + 0.0 + id % 2) AS mean FROM a", "4.00000"),
        ("SELECT avg(id % 2 * 1.0) AS mean FROM a", "0.66667"),
        ("SELECT day + INTERVAL 1 HOUR AS t FROM a WHERE id = 1", "2024-01-31T01:00:00Z"),
        ("SELECT ((((id + n) * 2 - n) * 2 - 1) * 2 - id) / 2 % 7 - 0.5 AS y FROM a", "1.0 2.0 5.5"),
        ("SELECT items[0] AS first FROM a", "7 9 null"),
        (
            "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM a b WHERE b.id = a.n HAVING count(*) = 0)",
            "2 3",
        ),
        ("SELECT count(DISTINCT (n - 5) * 0D) AS zeros, count(DISTINCT id) AS ids FROM a", "1|3"),
        ("SELECT 1 + 2 || 3 * 4 AS t, 7 div 2 AS div, 'a\\tb' 'c' AS u", "312|3|a\tbc"),
        (r#"SELECT "n" AS "a""b" FROM a WHERE "id" = 2"#, "7"),
        (r"SELECT id FROM a WHERE regexp_like(s, r'^\d$')", "1"),
        ("SELECT n <> 0 AND 21 / n > 3 AS big FROM a", "false false true"),
        ("SELECT id FROM a WHERE n = 0 OR 21 / n > 3", "1 3"),
        ("SELECT id FROM a WHERE n + 0 <> 0 AND 21 / n > 3", "1"),
    ] {
        assert_eq!(lake.queried_and_viewed(sql).await.unwrap().join(" "), wanted, "{sql}");
    }
}

#[tokio::test]
async fn sparks_aggregates_skip_nulls_and_give_no_null() {
    let mut lake = prices().await;
    for (sql, wanted) in [
        (
            "SELECT count_if(n > 2) AS c, count_if(s = '3') AS d, count_if(n > 9) AS e FROM a",
            "2|1|0",
        ),
        ("SELECT count_if(n > 2) FILTER (WHERE id > 1) AS c FROM a", "1"),
        ("SELECT count_if(n > 2) OVER (ORDER BY id) AS c FROM a", "1 2 2"),
        ("SELECT id, collect_list(s) AS l FROM a GROUP BY id", "1|[3] 2|[07] 3|[]"),
        ("SELECT array_sort(collect_list(cost)) AS l FROM a", "[0.01, 0.01, 129.95]"),
        ("SELECT array_sort(collect_set(cost)) AS l FROM a", "[0.01, 129.95]"),
        ("SELECT size(collect_set(day)) AS l FROM a", "2"),
        ("SELECT collect_list(items) FILTER (WHERE id > 1) AS l FROM a", "[[9]]"),
        ("SELECT collect_list(named_struct('n', n)) AS l FROM a WHERE id = 1", "[{n: 3}]"),
        ("SELECT collect_set(n) AS l FROM a WHERE id > 9", "[]"),
    ] {
        assert_eq!(lake.queried_and_viewed(sql).await.unwrap().join(" "), wanted, "{sql}");
    }
}

#[tokio::test]
async fn what_would_wrap_around_or_be_misread_is_an_error() {
    let mut lake = prices().await;
    for (sql, cause) in [
        ("SELECT 9223372036854775807 + id AS y FROM a", "overflows bigint"),
        ("SELECT sum(9223372036854775807 - id) AS y FROM a", "to bigint"),
        ("SELECT sum(99999999999999999999999999999999999999 - id) AS y FROM a", "Decimal128"),
        ("SELECT x / n AS y FROM a", "division by zero"),
        ("SELECT items[1] AS y FROM a", "outside an array"),
        (r"SELECT id FROM a WHERE regexp_like(s, '\d')", "lose a backslash"),
        ("SELECT ltrim(s, '0') AS y FROM a", "ambiguous"),
        (r#"SELECT id FROM a WHERE s = "3""#, "No field named"),
        ("SELECT date_format(day, 'YYYY-MM') AS y FROM a", "YYYY"),
        ("SELECT id FROM a WHERE EXISTS (SELECT count(*) FROM a b WHERE b.n = a.id)", "EXISTS"),
        (
            "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM a b WHERE b.id = a.n HAVING count(*) = a.n)",
            "EXISTS",
        ),
    ] {
        let error = lake.queried_and_viewed(sql).await.unwrap_err();
        assert!(error.message().contains(cause), "{sql}: {error}");
    }
}

#[tokio::test]
async fn what_only_a_query_can_have_is_typed_too() {
    let session = prices().await.session("v");
    for (sql, wanted) in [
        (
            "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n / 2 < 1.5) \
             SELECT * FROM r",
            "1 2 3",
        ),
        (
            "SELECT row_number() OVER (ORDER BY x) / 2, sum(id) OVER (ORDER BY x) FROM a",
            "0.5|1 1.0|3 1.5|6",
        ),
        (
            "SELECT n % 2, grouping(n % 2), sum(id) FROM a GROUP BY ROLLUP (n % 2)",
            "0|0|3 1|0|3 null|1|6",
        ),
        (
            "SELECT h, y FROM (SELECT n / 2 AS h FROM a) o, LATERAL (SELECT n AS y FROM a WHERE n + 0.5 = o.h) i",
            "3.5|3",
        ),
        ("SELECT unnest([n / 2, 1]) FROM a WHERE id = 1", "1.0 1.5"),
        ("SELECT DISTINCT ON (n % 2) id FROM a ORDER BY n % 2, id", "1 3"),
        (
            "SELECT id FROM a WHERE \
             (SELECT sum(b.id) FROM a b WHERE b.id = a.id GROUP BY b.id HAVING sum(b.id) > 2) > 0",
            "3",
        ),
        (
            "SELECT count(*) OVER (PARTITION BY z), rank() OVER (ORDER BY z) \
             FROM (SELECT (n - 5) * 0D AS z FROM a)",
            "3|1 3|1 3|1",
        ),
        ("SELECT arrow_typeof(-9223372036854775808)", "Int64"),
        ("SELECT id FROM a WHERE x = ANY (SELECT cost FROM a)", "1"),
        ("SELECT sum(y) > 0 FROM (VALUES ('inf'::double), ('-inf'::double)) t(y)", "true"),
        ("SELECT id FROM (VALUES (1, 0D), (2, -0D)) t(id, y) ORDER BY y, id LIMIT 1", "1"),
        ("SELECT DATE '2024-03-01' - day FROM a WHERE id = 2", "1"),
    ] {
        assert_eq!(answer(&session, sql).await.unwrap().join(" "), wanted, "{sql}");
    }
}

#[tokio::test]
async fn a_session_keeps_the_grammar_and_the_functions_of_its_state() {
    let config = prodelta_sql::config();
    let context = SessionContext::new_with_config(
        config.set_str("datafusion.sql_parser.dialect", "postgresql"),
    );
    let own = Arc::new(|_: &[ColumnarValue]| Ok(ColumnarValue::Scalar(42.into())));
    context.register_udf(create_udf(
        "abs",
        vec![DataType::Int64],
        DataType::Int32,
        Volatility::Immutable,
        own,
    ));
    let session = Session::from_state(context.state()).table("a", &prices().await.table("a"));
    let sql = "WITH h AS MATERIALIZED (SELECT n / 2 AS h FROM a) SELECT max(h), abs(1) FROM h";
    assert_eq!(answer(&session, sql).await.unwrap(), ["3.5|42"]);
}

#[tokio::test]
async fn conversions_leave_filters_pushed_and_joins_hashed() {
    let session = prices().await.session("v");
    for (sql, wanted) in [
        ("SELECT id FROM a WHERE x = 129.95", "filter=x = 129.95D"),
        ("SELECT id FROM a WHERE n < 2.5 AND id IN (1, '2', 3, 4, 5)", "filter=n < 3 AND id IN"),
        ("SELECT id FROM a WHERE day >= '2024-2-1'", "filter=day >= DATE '2024-02-01'"),
        ("SELECT a.id FROM a JOIN a b ON a.x = b.cost AND a.n + 1 = b.id", "HashJoinExec"),
    ] {
        let plan = answer(&session, &format!("EXPLAIN {sql}")).await.unwrap().concat();
        assert!(plan.contains(wanted) && !plan.contains("FilterExec"), "{plan}");
    }
    let rows =
        session.rows("SELECT n + 1, sum(id), max(items[0]) FROM a GROUP BY 1").await.unwrap();
    let names = Vec::from_iter(rows.schema().fields().iter().map(|field| field.name().clone()));
    assert_eq!(names, ["a.n + Int64(1)", "sum(a.id)", "max(a.items[Int64(0)])"]);
}

#[tokio::test]
async fn the_answers_are_those_of_standard_sql() {
    for (sql, wanted) in [
        ("SELECT a.q FROM a JOIN a m ON a.k = m.k JOIN a z ON z.q IS NOT DISTINCT FROM a.q", "0 1"),
        (
            "SELECT a.q FROM a JOIN a m ON a.k IS NOT DISTINCT FROM m.k JOIN a z ON z.q = a.q",
            "0 1 2",
        ),
        ("SELECT a.q FROM a JOIN a m ON a.q IS NOT DISTINCT FROM m.q WHERE a.k = m.k", "0 1"),
        ("SELECT k FROM a z LEFT JOIN (SELECT k FROM a WHERE q = 1) b USING (k)", "1 3 null"),
        ("SELECT m['x'] AS x, m['y'] AS y FROM a WHERE m['x'] > 1", "2|null"),
    ] {
        assert_eq!(both(sql).await.unwrap().join(" "), wanted, "{sql}");
    }
}

#[tokio::test]
async fn a_chain_is_answered_up_to_the_limit_and_then_refused() {
    let chains: [fn(usize) -> String; 3] = [
        |links| format!("SELECT q{} AS x FROM a", " + k".repeat(links)),
        |links| {
            format!(
                "SELECT q FROM a WHERE q = 1{}",
                String::from_iter((0..links).map(|n| format!(" OR k + q < {n}")))
            )
        },
        |links| {
            format!(
                "SELECT q FROM a WHERE q IN (SELECT 1{})",
                " UNION ALL SELECT 2".repeat(links * 3 / 4)
            )
        },
    ];
    for chain in chains {
        assert!(!both(&chain(195)).await.unwrap().is_empty());
        assert_eq!(both(&chain(5000)).await.unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[tokio::test]
async fn a_deep_graph_runs() {
    let steps = (1..160).map(|n| format!(", t{n} AS (SELECT q + q - q AS q FROM t{})", n - 1));
    let sql =
        format!("WITH t0 AS (SELECT q FROM a){} SELECT q FROM t159", String::from_iter(steps));
    assert_eq!(both(&sql).await.unwrap(), ["0", "1", "2"]);
}
