//! `sync`. The crate `prodelta-sync` tests what becomes of rows and columns.

use crate::support::{Shell, text};

#[test]
fn the_manuals_example_runs() {
    Shell::new().check_page(include_str!("../../../../docs/sync.md"));
}

#[test]
fn no_message_has_the_password() {
    let shell = Shell::new();
    shell.write("a.csv", "id\n1\n");
    shell.ok("write t a.csv");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url =
        format!("postgres://me:hunter2@{}/db?connect_timeout=1", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for operands in [
        format!("t {url}"),
        format!("{url} t"),
        format!("t my{url}"),
        format!("t {url}&x=1"),
        format!("t copy {url}"),
    ] {
        let output = shell.run(&format!("sync {operands} --into copy --once"));
        assert!(!output.status.success());
        assert!(!text(&output.stderr).contains("hunter2"), "{}", text(&output.stderr));
    }
}

mod stores {
    use std::env;
    use std::time::{Duration, Instant};

    use tokio_postgres::error::SqlState;
    use tokio_postgres::{Client, NoTls};

    use super::*;

    /// The version in the copy's record with the copy's rows, read in one statement.
    async fn stored(client: &Client) -> Option<(String, String)> {
        let query = "SELECT record::json #>> '{cursor,tableVersion}', \
                     (SELECT string_agg(id || ',' || n, ' ' ORDER BY id || ',' || n) FROM killed) \
                     FROM _prodelta_sync WHERE name = 'killed'";
        match client.query_opt(query, &[]).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => None,
            found => found.unwrap().map(|row| (row.get(0), row.get(1))),
        }
    }

    #[tokio::test]
    #[ignore = "needs .ci/with-servers"]
    async fn a_sync_that_is_killed_at_random_always_holds_a_whole_version() {
        let (shell, mut random) = (Shell::new(), fastrand::Rng::with_seed(1));
        let [url, admin] = ["PRODELTA_TEST_POSTGRES", "PRODELTA_TEST_POSTGRES_ADMIN"]
            .map(|name| format!("{}/postgres", env::var(name).unwrap()));
        let (client, connection) = tokio_postgres::connect(&admin, NoTls).await.unwrap();
        tokio::spawn(connection);
        let rows_at = |version: &str| {
            let mut lines = shell.sorted_lines(&format!("scan t --at {version}"));
            lines.retain(|line| line != "id,n");
            lines.join(" ")
        };
        let load = |ids: std::ops::Range<u32>| {
            shell.write(
                "a.csv",
                String::from_iter(
                    ["id,n\n".to_owned()].into_iter().chain(ids.map(|id| format!("{id},0\n"))),
                ),
            );
            shell.ok("write t a.csv");
        };
        load(0..3000);
        // Without a key, no index would refuse a change that is applied twice.
        let sync = format!("sync t {url} --into killed");
        let start = Instant::now();
        shell.ok(&format!("sync t {url} --into timed --once"));
        let (round, mut behind) = (start.elapsed(), 0);
        for step in 1..=30 {
            load(step * 3000..step * 3000 + 200);
            shell.ok(&format!("update t --set n=n+1 --where 'id % 7 = {}'", step % 7));
            let mut child = shell.command(&sync).spawn().unwrap();
            std::thread::sleep(round.mul_f64(random.f64() * 2.0) + Duration::from_millis(1));
            child.kill().unwrap();
            child.wait().unwrap();
            let found = stored(&client).await;
            behind += u32::from(
                found.as_ref().is_none_or(|(version, _)| *version != (2 * step).to_string()),
            );
            assert!(found.is_none_or(|(version, rows)| rows == rows_at(&version)), "step {step}");
        }
        shell.ok(&format!("{sync} --once"));
        assert_eq!(stored(&client).await, Some(("60".to_owned(), rows_at("60"))));
        assert!(behind > 0, "no kill came before a commit");
    }
}
