//! Queries that DataFusion alone gets wrong, or that come near a limit.

use prodelta::{ErrorKind, Result, TableOptions};

use crate::lake::{Lake, answer};

/// The rows of `sql`, which a view of it must have too. Table `a` has `k`, `q` and a map `m`.
async fn both(sql: &str) -> Result<Vec<String>> {
    let lake = Lake::new(0, TableOptions::new());
    let rows = "SELECT k, q, map(['x'], [q]) AS m FROM (VALUES (1, 1), (NULL, 2), (3, 0)) t(k, q)";
    lake.table("a").append(lake.session("v").rows(rows).await?).await?;
    lake.table("v").create_view(sql).source("a", &lake.table("a")).await?;
    let (session, queried) = (lake.session("v"), answer(&lake.session("v"), sql).await?);
    assert_eq!(answer(&session, "SELECT * FROM v").await?, queried, "{sql}");
    Ok(queried)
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
