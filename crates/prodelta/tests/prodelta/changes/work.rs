//! Scans and feeds in parts that travel as bytes.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::{StreamExt, stream};
use prodelta::{ChangePlan, ErrorKind, Ref, RowStream, Shuffle, ShuffleReceiver, Table, WorkItem};

use super::common::*;
use super::histories::history;
use crate::support::{Folder, Place, assert_error};

async fn run(table: &Table, items: &[WorkItem]) -> Vec<RecordBatch> {
    let mut batches = Vec::new();
    for item in items {
        let item = WorkItem::from_bytes(&item.to_bytes().unwrap()).unwrap();
        batches.extend(table.run_work_item(item).await.unwrap().into_batches().await.unwrap());
    }
    batches
}

fn in_order(batches: &[RecordBatch]) -> Vec<String> {
    let mut lines = words(batches);
    lines.sort();
    lines
}

/// The senders' parcels by bucket, each as a batch of one row.
async fn parcels(table: &Table, shuffle: &Shuffle) -> BTreeMap<i64, Vec<RecordBatch>> {
    let mut buckets = BTreeMap::<_, Vec<_>>::new();
    for sent in run(table, &shuffle.senders).await {
        for (row, bucket) in sent["bucket"].as_primitive::<Int64Type>().values().iter().enumerate()
        {
            buckets.entry(*bucket).or_default().push(sent.slice(row, 1));
        }
    }
    buckets
}

async fn receive(
    table: &Table,
    receiver: &ShuffleReceiver,
    parcels: Vec<RecordBatch>,
) -> prodelta::Result<Vec<RecordBatch>> {
    let receiver = ShuffleReceiver::from_bytes(&receiver.to_bytes()?)?;
    let parcels = RowStream::new(parcels[0].schema(), stream::iter(parcels).map(Ok));
    table.run_receiver(receiver, parcels)?.into_batches().await
}

/// Holds both ways to split `plan` against its own rows, and tells how many buckets were used.
async fn check_parts(table: &Table, plan: ChangePlan) -> usize {
    let whole = sorted(plan.stream()).await;
    for size in [1, u64::MAX] {
        assert_eq!(in_order(&run(table, &plan.work_items(size)).await), whole);
        assert_eq!(plan.work_items(size).iter().map(WorkItem::size).sum::<u64>(), plan.size());
    }
    let shuffle = plan.shuffle(1, 5).unwrap();
    let (mut found, buckets) = (run(table, &shuffle.items).await, parcels(table, &shuffle).await);
    // One worker takes the even buckets, and another the odd ones.
    for worker in 0..2 {
        let its_own = buckets.iter().filter(|(bucket, _)| *bucket % 2 == worker);
        let its_own = Vec::from_iter(its_own.flat_map(|(_, parcels)| parcels.clone()));
        if !its_own.is_empty() {
            found.extend(receive(table, &shuffle.receiver, its_own).await.unwrap());
        }
    }
    assert_eq!(in_order(&found), whole);
    buckets.len()
}

#[tokio::test]
async fn the_parts_of_a_feed_give_its_rows_in_random_histories() {
    let mut buckets = 0;
    for seed in crate::support::seeds(16) {
        println!("seed {seed}");
        let table = history(seed).await;
        let since = table.changes().since(0);
        let filtered = since.clone().net().key(["id"]).filter("n = 1");
        for changes in [table.changes().key(["id"]), since.clone(), since.net(), filtered] {
            buckets += check_parts(&table, changes.plan().await.unwrap()).await;
        }
    }
    assert!(buckets > 0);
}

#[tokio::test]
async fn the_parts_of_a_feed_give_its_rows_in_sparks_tables() {
    for name in ["deletion_vectors", "row_tracking", "column_mapping_name", "type_widening"] {
        let folder = Folder::copy_of(name, Place::Memory);
        let all = folder.table().changes().filter("id <> 3");
        for changes in [all.clone(), all.clone().since(0).net().key(["id"]), all.net()] {
            check_parts(&folder.table(), changes.plan().await.unwrap()).await;
        }
    }
}

#[tokio::test]
async fn the_parts_of_a_scan_give_its_rows() {
    for name in ["deletion_vectors", "row_tracking", "column_mapping_name", "type_widening"] {
        let table = Folder::copy_of(name, Place::Memory).table();
        let scan = table.snapshot().await.unwrap().scan();
        for scan in [scan.clone(), scan.columns(["id"]).filter("id <> 3")] {
            let items = WorkItem::of_scan(scan.clone(), 1).await.unwrap();
            let whole = sorted(scan.stream().await.unwrap()).await;
            assert_eq!(in_order(&run(&table, &items).await), whole, "{name}");
        }
    }
}

#[tokio::test]
async fn a_scan_is_split_by_size_and_never_with_a_limit() {
    let (_folder, table) = three_rows(&[]).await;
    table.append(pairs([(4, 40)])).await.unwrap();
    let scan = table.snapshot().await.unwrap().scan();
    assert_eq!(WorkItem::of_scan(scan.clone(), 1).await.unwrap().len(), 2);
    assert_eq!(WorkItem::of_scan(scan.clone(), 1 << 30).await.unwrap().len(), 1);
    assert_eq!(WorkItem::of_scan(scan.clone().filter("id > 3"), 1).await.unwrap().len(), 1);
    let refusal = WorkItem::of_scan(scan.limit(1), 1).await.unwrap_err();
    assert_error(&refusal, ErrorKind::Invalid, &["limit"]);
}

#[tokio::test]
async fn a_shuffle_refuses_no_buckets_and_parcels_that_are_unsorted_or_foreign() {
    let (_folder, table) = table_of(pairs((0..50).map(|id| (id, 0))), &[]).await;
    set(&table, "1", "id > 5").await;
    let plan = table.changes().since(0).net().key(["id"]).plan().await.unwrap();
    assert_error(&plan.shuffle(1, 0).unwrap_err(), ErrorKind::Invalid, &["one bucket"]);

    let shuffle = plan.shuffle(1, 4).unwrap();
    let backwards = parcels(&table, &shuffle).await.into_values().rev().flatten().collect();
    for (rows, cause) in [(backwards, "order"), (vec![pairs([(1, 1)])], "not parcels")] {
        let refusal = receive(&table, &shuffle.receiver, rows).await.unwrap_err();
        assert_error(&refusal, ErrorKind::Invalid, &[cause]);
    }
}

#[tokio::test]
async fn a_work_item_that_is_damaged_or_of_another_table_is_refused() {
    let ((_ours, table), (_theirs, other)) = (three_rows(&[]).await, three_rows(&[]).await);
    let item = table.changes().plan().await.unwrap().work_items(1).remove(0);
    let text = String::from_utf8(item.to_bytes().unwrap()).unwrap();
    for (damaged, kind) in [
        (text[..text.len() / 2].to_owned(), ErrorKind::Corrupt),
        (text.replace(r#""origin":0"#, r#""origin":1"#), ErrorKind::Corrupt),
        (text.replacen(r#""version":2"#, r#""version":3"#, 1), ErrorKind::Unsupported),
    ] {
        assert_error(&WorkItem::from_bytes(damaged.as_bytes()).unwrap_err(), kind, &["work item"]);
    }
    let of_first_format = text.replacen(r#""version":2"#, r#""version":1"#, 1);
    let of_first_format = of_first_format.replace(r#","message":null"#, "");
    assert_eq!(
        WorkItem::from_bytes(of_first_format.as_bytes()).unwrap().to_bytes().unwrap(),
        text.as_bytes()
    );
    let refusal = other.run_work_item(item).await.unwrap_err();
    assert_error(&refusal, ErrorKind::Invalid, &["another table"]);
}

#[tokio::test]
async fn a_pinned_reference_names_a_version_or_a_tag() {
    let (_folder, table) = three_rows(&[]).await;
    table.create_tag("first", 0).await.unwrap();
    table.create_branch("side").await.unwrap();
    table.delete("id = 1").await.unwrap();
    let side = table.branch("side").unwrap().snapshot().await.unwrap().version();
    for (moving, fixed) in [
        (Ref::latest(), "1".to_owned()),
        (Ref::named("main"), "main@1".to_owned()),
        (Ref::named("side"), format!("side@{side}")),
        (Ref::named("first"), "first".to_owned()),
        (Ref::empty(), "empty".to_owned()),
        ("2999-01-01".parse().unwrap(), "1".to_owned()),
    ] {
        let pinned = table.pin(moving).await.unwrap();
        assert_eq!(pinned.to_string(), fixed);
    }
}
