//! Every operator, held against DataFusion's own answer under random changes to its sources.
//!
//! `PRODELTA_SEEDS=100 cargo test views` runs more histories. A failure names its seed.

use prodelta::{RefreshMode, Result, TableOptions};

use crate::lake::{Lake, answer};

const LINEAR: &[&str] = &[
    "SELECT id, n + 1 AS m, upper(s) AS loud, Price * 0.9 AS sale FROM a WHERE n < 5 OR s IS NULL",
    "SELECT n, s FROM a UNION ALL SELECT k, 'b' FROM b UNION ALL VALUES (7, 'constant')",
    "SELECT named_struct('n', n, 'xs', [x, -x + 1]) AS nested FROM a ORDER BY id",
    "SELECT 1 AS one FROM a",
];
const JOINS: &[&str] = &[
    "SELECT a.id, b.s FROM a JOIN b ON a.k = b.k",
    "SELECT a.n, b.x FROM a JOIN b ON a.s = b.s AND a.day = b.day AND a.x < b.x",
    "SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.k = b.k AND a.n > b.n",
    "SELECT a.s, b.id FROM a RIGHT JOIN b ON a.k + 1 = b.k",
    "SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.k = b.k AND a.n <> b.n",
    "SELECT l.id, r.id AS next, b.n FROM a l JOIN a r ON l.id + 1 = r.id LEFT JOIN b ON r.k = b.k",
    "SELECT a.id, b.id AS other FROM a JOIN b ON (a.k IS NOT DISTINCT FROM b.k)",
    "SELECT a.id, b.id AS other FROM a, b WHERE a.k > b.k + 5 AND a.n = 1 AND b.n = 2",
];
const SUBQUERIES: &[&str] = &[
    "SELECT id FROM a WHERE k IN (SELECT k FROM b WHERE n > 2)",
    "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.k = a.k AND b.x > a.x)",
    "SELECT n FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE b.k = a.k)",
    "SELECT id FROM a WHERE k NOT IN (SELECT k FROM b WHERE n = 1)",
    "SELECT id FROM a WHERE n = 0 OR EXISTS (SELECT 1 FROM b WHERE b.k = a.k)",
    "SELECT id FROM a WHERE x > (SELECT avg(x) FROM b)",
    "SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k) AS partners FROM a",
    "SELECT k, s FROM a EXCEPT SELECT k, s FROM b",
    "SELECT n FROM a INTERSECT SELECT n FROM b",
];
const GROUPS: &[&str] = &[
    "SELECT DISTINCT s, n FROM a",
    "SELECT k FROM a UNION SELECT n FROM b",
    "SELECT s, count(*) AS c, count(n) AS v, sum(n) AS t, sum(Price) AS p, sum(x) AS f FROM a GROUP BY s",
    "SELECT day, avg(n) AS n, avg(x) AS x, avg(Price) AS p FROM a GROUP BY day",
    "SELECT k, min(n) AS lo, count(DISTINCT s) AS d, max(s) AS hi, sum(DISTINCT n) AS t FROM a GROUP BY k",
    "SELECT max(x) AS hi, count(*) AS c, min(day) AS lo, count(DISTINCT k) AS d, sum(n) AS t FROM a",
    "SELECT max(n) FILTER (WHERE k = 1) AS hi, count(*) FILTER (WHERE n > 3) AS c, bool_or(n = 6) AS six FROM a",
    "SELECT a.s, sum(b.n) AS t FROM a JOIN b ON a.k = b.k GROUP BY a.s HAVING count(*) > 8",
    "SELECT c, count(*) AS keys FROM (SELECT count(*) AS c FROM a GROUP BY k) GROUP BY c",
];
const ORDERED: &[&str] = &[
    "SELECT k, array_agg(s ORDER BY n DESC NULLS LAST, id) AS texts FROM a GROUP BY k",
    "SELECT s, array_agg(DISTINCT n ORDER BY n) AS ns, string_agg(s, ', ' ORDER BY id) AS t FROM a GROUP BY s",
    "SELECT a.id, array_agg(b.id ORDER BY b.id) FILTER (WHERE b.n > 0) AS ids FROM a LEFT JOIN b ON a.k = b.k GROUP BY a.id",
    "SELECT string_agg(s, '' ORDER BY id DESC) AS text, array_agg(n ORDER BY n) AS ns FROM a",
    "SELECT s FROM a ORDER BY x DESC NULLS LAST, id LIMIT 4",
    "SELECT n FROM a ORDER BY n LIMIT 6 OFFSET 3",
    "SELECT id FROM a ORDER BY id OFFSET 20",
    "SELECT k, sum(n) AS t FROM a GROUP BY k ORDER BY t DESC, k LIMIT 3",
];
const WINDOWS: &[&str] = &[
    "SELECT k, id, s FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY day DESC, id) = 1",
    "SELECT * FROM (SELECT s, n, row_number() OVER (PARTITION BY s ORDER BY n) AS r FROM a) WHERE r <= 3",
    "SELECT s, n, rank() OVER (PARTITION BY s ORDER BY n DESC) AS r FROM a QUALIFY r < 4",
    "SELECT id, dense_rank() OVER (ORDER BY day NULLS LAST, -x) AS r FROM a QUALIFY r IN (2, 3) AND r <= 3",
    "SELECT id FROM a QUALIFY rank() OVER (PARTITION BY k % 2 ORDER BY n) = 1",
    "SELECT id, sum(n) OVER (PARTITION BY k ORDER BY id) AS t, lag(s, 2, 'none') OVER (PARTITION BY k ORDER BY id) AS l, count(*) OVER (PARTITION BY day) AS c FROM a",
    "SELECT n, avg(Price) OVER (ORDER BY n RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING) AS p, max(x) FILTER (WHERE n > 0) OVER () AS m FROM a",
    "SELECT s, sum(n) AS t, ntile(2) OVER (ORDER BY sum(n), s) AS half FROM a GROUP BY s",
    "SELECT DISTINCT ON (k) k, s, n FROM a ORDER BY k, day DESC, id",
    "SELECT DISTINCT ON (s) id FROM a ORDER BY s DESC, id LIMIT 2",
];
const STATISTICS: &[&str] = &[
    "SELECT k, s, grouping(k, s) AS g, count(*) AS c, max(x) AS hi FROM a GROUP BY ROLLUP (k, s)",
    "SELECT n % 2 AS odd, day, sum(Price) AS p FROM a GROUP BY CUBE (n % 2, day) HAVING grouping(day) = 0 OR count(*) > 3",
    "SELECT s, n, count(DISTINCT k) AS c FROM a GROUP BY s, GROUPING SETS ((n), (), (n))",
    "SELECT s, round(stddev(x), 6) AS d, round(variance(n), 6) AS v, round(var_pop(Price), 3) AS p FROM a GROUP BY s",
    "SELECT k, median(x) AS m, bit_xor(n) FILTER (WHERE x > 2) AS b, percentile_cont(0.25) WITHIN GROUP (ORDER BY x DESC) AS q FROM a GROUP BY k",
    "SELECT median(x) AS m, round(stddev_pop(n), 6) AS d, first_value(s ORDER BY id) AS f FROM a",
    "SELECT k, last_value(s ORDER BY n, id) AS l, first_value(n ORDER BY id) IGNORE NULLS AS f FROM a GROUP BY k",
    "SELECT day, max_by(s, id) AS hi, min_by(x, id * n * 1000 + id) FILTER (WHERE k > 1) AS lo FROM a GROUP BY day",
    "SELECT s, unnest([n, n + 1, NULL]) AS m FROM a",
    "SELECT k, explode(ns) AS n FROM (SELECT k, array_agg(n) FILTER (WHERE n > 1) AS ns FROM a GROUP BY k)",
];
const CORRELATED: &[&str] = &[
    "SELECT id, (SELECT s FROM b WHERE b.id = a.id + 24) AS other FROM a",
    "SELECT id, (SELECT s FROM b WHERE b.k = a.k ORDER BY b.id DESC LIMIT 1) AS latest FROM a",
    "SELECT id FROM a WHERE n > (SELECT n FROM b WHERE id = 30)",
    "SELECT id, k IN (SELECT k FROM b WHERE n = 1) AS is_in FROM a",
    "SELECT id FROM a WHERE n NOT IN (SELECT n FROM b WHERE b.k = a.k)",
    "SELECT id FROM a WHERE x = 1 OR n NOT IN (SELECT n FROM b WHERE b.k = a.k AND b.x > a.x)",
];

/// Inserts, updates or deletes some rows of `name`, or leaves it.
async fn change(lake: &mut Lake, name: &str, size: i64) -> Result<()> {
    // A view is recomputed after a change to most of a large table.
    let is_large = size > 1000;
    let (table, modulus) = (lake.table(name), lake.random.i64(if is_large { 9..12 } else { 2..6 }));
    let some = format!("id % {modulus} = {}", lake.random.i64(0..modulus));
    match lake.random.u8(if is_large { 2..9 } else { 0..12 }) {
        0..3 => table.append(lake.rows(size / 3, size / 3)).await?,
        3..5 => table.update().set("k", "n + 2").set("x", "x + 1").filter(some).await?,
        5..7 => table.update().set("n", "(n + 3) % 7").set("s", "NULL").filter(some).await?,
        7..9 => table.delete(some).await?,
        9 => table.delete(if lake.random.bool() { "true" } else { "k IS NULL OR n < 0" }).await?,
        10 => table.restore(0).await?,
        _ => return Ok(()),
    };
    Ok(())
}

async fn hold(queries: &[&str], mut lake: Lake, size: i64, steps: usize) -> Result<()> {
    for name in ["a", "b"] {
        let feature = ["DeletionVectors", "RowTracking", "ChangeDataFeed"][lake.random.usize(..3)];
        let rows = lake.rows(size, size / 3);
        lake.table(name).append(rows).property(format!("delta.enable{feature}"), "true").await?;
    }
    for step in 0..=steps {
        for (number, sql) in queries.iter().enumerate() {
            let (view, session) =
                (lake.table(&format!("v{number}")), lake.session(&format!("v{number}")));
            let outcome = match step {
                0 => {
                    view.create_view(*sql)
                        .source("a", &lake.table("a"))
                        .source("b", &lake.table("b"))
                        .await
                }
                _ => view.refresh_view().await,
            };
            let outcome = outcome.map_err(|error| error.prefixed(sql))?;
            assert_eq!(outcome.warnings, [""; 0], "{sql}");
            assert!(
                step == 0 || RefreshMode::of(&outcome) != RefreshMode::Full,
                "{sql}: {}",
                view.explain_view().await?
            );
            let (kept, wanted) =
                (answer(&session, "SELECT * FROM v").await?, answer(&session, sql).await?);
            let first = kept.iter().zip(&wanted).find(|(kept, wanted)| kept != wanted);
            assert!(
                kept == wanted,
                "step {step}, {} of {} rows, {first:?}: {sql}",
                kept.len(),
                wanted.len()
            );
        }
        for name in ["a", "b", "a"] {
            change(&mut lake, name, size).await?;
        }
    }
    Ok(())
}

async fn hold_for_seeds(queries: &'static [&str]) {
    for seed in 0..std::env::var("PRODELTA_SEEDS").map_or(3, |count| count.parse().unwrap()) {
        let options =
            TableOptions::new().memory_limit([1 << 30, 1 << 14, 1 << 10][seed as usize % 3]);
        let held = tokio::spawn(hold(queries, Lake::new(seed, options), 24, 6)).await;
        assert!(matches!(held, Ok(Ok(()))), "seed {seed}: {held:?}");
    }
}

#[tokio::test]
async fn linear_operators() {
    hold_for_seeds(LINEAR).await;
}

#[tokio::test]
async fn joins() {
    hold_for_seeds(JOINS).await;
}

#[tokio::test]
async fn subqueries_and_set_operations() {
    hold_for_seeds(SUBQUERIES).await;
}

#[tokio::test]
async fn groups() {
    hold_for_seeds(GROUPS).await;
}

#[tokio::test]
async fn collections_and_limits() {
    hold_for_seeds(ORDERED).await;
}

#[tokio::test]
async fn windows() {
    hold_for_seeds(WINDOWS).await;
}

#[tokio::test]
async fn grouping_sets_statistics_and_unnest() {
    hold_for_seeds(STATISTICS).await;
}

#[tokio::test]
async fn scalar_and_three_valued_subqueries() {
    hold_for_seeds(CORRELATED).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn work_of_many_blocks_and_parts_beyond_the_memory_limit() {
    let lake = Lake::new(1, TableOptions::new().memory_limit(4 << 20));
    let joined = "SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.k = b.id - 34000";
    let grouped =
        "SELECT k, s, max(x) AS hi, array_agg(id ORDER BY id) AS ids FROM a GROUP BY k, s";
    let hot =
        "SELECT a.id, b.id AS other FROM a LEFT JOIN b ON a.k % 2 = b.id % 34000 AND a.n <> b.n";
    hold(&[joined, grouped, hot, ORDERED[4]], lake, 34_000, 1).await.unwrap();
}
