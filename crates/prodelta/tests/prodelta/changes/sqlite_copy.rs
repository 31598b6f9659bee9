//! The example that keeps a copy in SQLite.

#[path = "../../../examples/sqlite_copy/copy.rs"]
mod copy;

use rusqlite::Connection;
use tempfile::TempDir;

use self::copy::SqliteCopy;
use super::common::*;

fn rows_in(database: &Connection) -> Vec<(i64, i64)> {
    let mut query = database.prepare("SELECT id, n FROM copy ORDER BY id").unwrap();
    query.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).unwrap().map(Result::unwrap).collect()
}

#[tokio::test]
async fn a_copy_that_is_cut_off_within_a_commit_resumes_exactly() {
    let ((_folder, table), home) = (three_rows(&[]).await, TempDir::new().unwrap());
    let (key, connect) = (["id".to_owned()], || Connection::open(home.path().join("db")).unwrap());
    let mut copy = SqliteCopy::open(&table, connect(), &key).await.unwrap();
    assert_eq!(copy.apply_next().await.unwrap(), Some(0));

    table.overwrite(pairs([(2, 21), (3, 30), (4, 40)])).await.unwrap();
    let database = connect();
    let trap = "CREATE TRIGGER trap BEFORE INSERT ON copy WHEN NEW.id = 4
                BEGIN SELECT RAISE(FAIL, 'cut off'); END";
    database.execute(trap, []).unwrap();
    assert!(copy.apply_next().await.is_err());
    assert_eq!(rows_in(&database), [(1, 10), (2, 20), (3, 30)]);

    database.execute("DROP TRIGGER trap", []).unwrap();
    let mut copy = SqliteCopy::open(&table, connect(), &key).await.unwrap();
    assert_eq!(copy.apply_next().await.unwrap(), Some(1));
    assert_eq!(rows_in(&database), [(2, 21), (3, 30), (4, 40)]);
}
