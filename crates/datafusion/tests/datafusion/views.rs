//! Every operator, held against DataFusion's own answer under random changes to its sources.
//!
//! `PRODELTA_SEEDS=100 cargo test views` runs more histories. A failure names its seed.

use prodelta::{Result, TableOptions};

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

/// Inserts, updates or deletes some rows of `name`, or leaves it.
async fn change(lake: &mut Lake, name: &str, size: i64) -> Result<()> {
    let (table, modulus) = (lake.table(name), lake.random.i64(2..6));
    let some = format!("id % {modulus} = {}", lake.random.i64(0..modulus));
    match lake.random.u8(..12) {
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
            assert_eq!(outcome.map_err(|error| error.prefixed(sql))?.warnings, [""; 0], "{sql}");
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

#[tokio::test(flavor = "multi_thread")]
async fn work_of_many_blocks_and_parts_beyond_the_memory_limit() {
    let lake = Lake::new(1, TableOptions::new().memory_limit(4 << 20));
    let joined = "SELECT a.id, b.id AS other FROM a FULL JOIN b ON a.k = b.id - 34000";
    let grouped =
        "SELECT k, s, max(x) AS hi, array_agg(id ORDER BY id) AS ids FROM a GROUP BY k, s";
    hold(&[joined, grouped, ORDERED[4]], lake, 34_000, 1).await.unwrap();
}
