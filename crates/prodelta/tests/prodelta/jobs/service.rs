//! The example service, killed again and again.

#[path = "../../../examples/ingest_service/service.rs"]
mod example;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;

use super::*;

const TEST: &str = "jobs::service::every_event_arrives_once_however_often_the_service_is_killed";
/// Tells a copy of this test to be the service, in that folder.
const FOLDER: &str = "PRODELTA_SERVICE_FOLDER";
const PARTITIONS: i64 = 3;
const EVENTS: i64 = 2000;

fn is_bad(offset: i64) -> bool {
    offset % 500 == 250
}

fn write_source(folder: &Path) {
    fs::create_dir(folder).unwrap();
    for partition in 0..PARTITIONS {
        let event = |offset| match (partition * EVENTS + offset, offset > EVENTS / 2) {
            _ if is_bad(offset) => "{\"id\": \"broken\n".to_owned(),
            (id, false) => format!("{{\"id\": {id}}}\n"),
            (id, true) => format!("{{\"id\": {id}, \"added\": true}}\n"),
        };
        fs::write(folder.join(partition.to_string()), String::from_iter((0..EVENTS).map(event)))
            .unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_event_arrives_once_however_often_the_service_is_killed() {
    if let Some(folder) = env::var_os(FOLDER) {
        let (folder, table) = (Path::new(&folder), Table::new(Path::new(&folder).join("table")));
        example::serve(&folder.join("source"), &table.unwrap(), &folder.join("rejects"))
            .await
            .unwrap();
        return;
    }
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    write_source(&folder.path().join("source"));
    let table = Table::new(folder.path().join("table")).unwrap();
    let commits = async || table.snapshot().await.map_or(0, |state| state.version() + 1);
    let mut kills = 0;
    loop {
        let mut service = Command::new(env::current_exe().unwrap());
        let service = service.args([TEST, "--exact"]).env(FOLDER, folder.path());
        let (fatal, mut service) =
            (commits().await + rng.u64(0..6), service.stdout(Stdio::null()).spawn().unwrap());
        while commits().await < fatal && service.try_wait().unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        tokio::time::sleep(Duration::from_micros(rng.u64(..30_000))).await;
        if let Some(status) = service.try_wait().unwrap() {
            assert!(status.success());
            break;
        }
        service.kill().unwrap();
        service.wait().unwrap();
        kills += 1;
    }
    assert!(kills > 0);

    let all = 0..PARTITIONS * EVENTS;
    let (bad, good): (Vec<_>, Vec<_>) = all.partition(|id| is_bad(id % EVENTS));
    assert_eq!(int64s(&scan(&table).await.unwrap(), "id"), good);
    assert!(table.snapshot().await.unwrap().schema().field("added").is_some());
    let rejects = fs::read_to_string(folder.path().join("rejects")).unwrap();
    let rejected =
        rejects.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).map(|it| {
            it["partition"].as_str().unwrap().parse::<i64>().unwrap() * EVENTS
                + it["offset"].as_i64().unwrap()
        });
    assert_eq!(BTreeSet::from_iter(rejected), BTreeSet::from_iter(bad));
}
