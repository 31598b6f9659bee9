//! One statement sees one version of a table, and undoes no commit that lands while it runs.

use std::sync::Arc;

use prodelta::object_store::memory::InMemory;
use prodelta::{ErrorKind, Ref, Result, Table, TableOptions};
use prodelta_datafusion::datafusion::prelude::SessionContext;
use prodelta_datafusion::{DeltaProvider, Session};

use crate::lake::answer;
use crate::spy::{Kind, SpyStore, When};

/// The table has a file for each of the IDs 1 and 2. The session calls it `t` and `alias`.
struct Race {
    store: Arc<SpyStore>,
    session: Session,
}

fn table_in(store: &Arc<SpyStore>, name: &str) -> Table {
    let options = TableOptions::new().object_store(store.clone());
    Table::with_options(format!("memory://lake/{name}"), options).unwrap()
}

async fn append(table: Table, id: i32) -> Result<()> {
    table.append(Session::new().rows(&format!("SELECT {id} AS id")).await?).await.map(drop)
}

impl Race {
    async fn new() -> Self {
        let store = SpyStore::new(Arc::new(InMemory::new()));
        for (name, id) in [("t", 1), ("t", 2), ("other", 0)] {
            append(table_in(&store, name), id).await.unwrap();
        }
        let session = Session::new()
            .table("t", &table_in(&store, "t"))
            .table_at("alias", &table_in(&store, "t"), Ref::named("main"))
            .table("other", &table_in(&store, "other"));
        Self { store, session }
    }

    fn rival(&self) -> Table {
        table_in(&self.store, "t")
    }

    /// Runs `sql`, with `rival` between its planning and its execution.
    async fn run<T>(&self, sql: &str, rival: impl IntoFuture<Output = Result<T>>) -> Result<()> {
        let planned = self.session.rows(sql).await.unwrap();
        rival.await.unwrap();
        planned.into_batches().await.map(drop)
    }

    async fn ids(&self) -> String {
        answer(&self.session, "SELECT id FROM t").await.unwrap().join(" ")
    }
}

#[tokio::test]
async fn a_write_that_read_its_table_conflicts_from_the_version_that_it_read() {
    for sql in [
        "INSERT OVERWRITE t SELECT id + 10 FROM t",
        "INSERT OVERWRITE t VALUES (10)",
        "INSERT INTO t SELECT id + 10 FROM t",
        "INSERT INTO t SELECT count(*) FROM alias",
        "INSERT INTO t SELECT (SELECT max(id) FROM t) + 1",
        "INSERT INTO t SELECT id FROM other WHERE id NOT IN (SELECT id FROM t)",
        "INSERT INTO t SELECT id FROM table_at('t', 'main')",
        "INSERT INTO t SELECT id FROM net_changes('t')",
    ] {
        let race = Race::new().await;
        let error = race.run(sql, append(race.rival(), 3)).await.expect_err(sql);
        assert_eq!((error.kind(), error.is_in_doubt()), (ErrorKind::Conflict, false), "{sql}");
        let error = race.run(sql, race.rival().delete("id = 1")).await.expect_err(sql);
        assert_eq!(
            (error.kind(), race.ids().await.as_str()),
            (ErrorKind::Conflict, "2 3"),
            "{sql}"
        );
        race.run(sql, async { Ok(()) }).await.expect(sql);
    }
}

#[tokio::test]
async fn an_append_that_did_not_read_the_latest_state_goes_on_top() {
    for rows in ["VALUES (1)", "SELECT id + 1 FROM other", "SELECT id FROM table_at('t', 0)"] {
        let race = Race::new().await;
        race.run(&format!("INSERT INTO t {rows}"), append(race.rival(), 3)).await.unwrap();
        assert_eq!(race.ids().await, "1 1 2 3", "{rows}");
    }
}

#[tokio::test]
async fn an_overwrite_keeps_a_blind_append_where_the_table_allows_the_race() {
    let race = Race::new().await;
    race.rival().alter().set_property("delta.isolationLevel", "WriteSerializable").await.unwrap();
    race.run("INSERT OVERWRITE t SELECT id + 10 FROM t", append(race.rival(), 3)).await.unwrap();
    assert_eq!(race.ids().await, "11 12 3");
}

#[tokio::test]
async fn every_use_of_a_table_in_a_statement_sees_one_version() {
    for again in [
        "alias",
        "T",
        "table_at('t', 'main')",
        "changes('t')",
        "net_changes('alias', NULL, '2999-01-01')",
        "diff('t', 'empty', 'main')",
    ] {
        let race = Race::new().await;
        let rival = append(race.rival(), 3);
        race.store.on_next(When::After, Kind::List, "t/_delta_log", async move {
            rival.await.unwrap();
            Ok(())
        });
        let sql = format!("SELECT (SELECT count(*) FROM t) a, count(*) FROM {again}");
        let counts = answer(&race.session, &sql).await.unwrap();
        assert_eq!(counts, ["2|2"], "{again}");
        assert!(race.store.all_hooks_ran());
    }
}

#[tokio::test]
async fn a_provider_in_another_context_undoes_no_commit() {
    let (race, context) = (Race::new().await, SessionContext::new());
    let provider = DeltaProvider::open(&race.rival(), Ref::latest()).await.unwrap();
    context.register_table("t", Arc::new(provider)).unwrap();
    let run = async |sql| context.sql(sql).await.unwrap().collect().await;
    run("INSERT INTO t VALUES (3)").await.unwrap();
    let error = run("INSERT OVERWRITE t SELECT * FROM t").await.unwrap_err();
    assert!(error.to_string().contains("concurrent"), "{error}");
    assert_eq!(race.ids().await, "1 2 3");
    run("INSERT OVERWRITE t VALUES (4)").await.unwrap();
    assert_eq!(race.ids().await, "4");
}

#[tokio::test]
async fn an_insert_whose_commit_may_have_landed_says_so() {
    let race = Race::new().await;
    (0..3).for_each(|_| race.store.fail_next(When::Before, Kind::Put, "2.json"));
    let error = answer(&race.session, "INSERT INTO t VALUES (3)").await.unwrap_err();
    assert_eq!((error.kind(), error.is_in_doubt()), (ErrorKind::Unavailable, true), "{error}");
    assert!(error.table().is_some_and(|table| table.contains("lake/t")), "{error:?}");
}

#[tokio::test]
async fn two_names_for_a_source_of_a_view_see_one_version() {
    let race = Race::new().await;
    let rival = append(race.rival(), 3);
    // The second name is looked up while the first waits for the rival.
    race.store.on_next(When::Before, Kind::List, "t/_delta_log", async move {
        rival.await.unwrap();
        Ok(())
    });
    let view = table_in(&race.store, "view");
    let create = view.create_view("SELECT count(*) AS pairs FROM a, b");
    create.source("a", &race.rival()).source("b", &race.rival()).await.unwrap();
    assert!(race.store.all_hooks_ran());
    assert_eq!(answer(&Session::new().table("v", &view), "SELECT * FROM v").await.unwrap(), ["9"]);
}
