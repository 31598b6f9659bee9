//! A table is created only where no vacuum takes what is not its own.

use std::sync::Arc;

use prodelta::{DataType, ErrorKind, Field, Schema, TableOptions};

use super::*;
use crate::support::{Kind, When};

const ROW: [(i64, &str, i64); 1] = [(1, "a", 10)];

fn below(folder: &Folder, path: &str) -> Table {
    let options = match folder {
        Folder::Disk(_) => TableOptions::new(),
        Folder::Memory { spy, .. } => TableOptions::new().object_store(Arc::new(spy.clone())),
    };
    Table::with_options(format!("{}{path}", folder.url()), options).unwrap()
}

async fn assert_no_way_creates(table: &Table, cause: &str) {
    let (_folder, source) = table_of(items(&ROW), &[], &[]).await;
    let schema = Schema::new(vec![Field::new("id", DataType::Long)]);
    refused(table.append(items(&ROW)).await, ErrorKind::Invalid, cause);
    refused(table.overwrite(items(&ROW)).await, ErrorKind::Invalid, cause);
    refused(table.create(schema).await, ErrorKind::Invalid, cause);
    let view = table.create_view("SELECT id FROM t").source("t", &source);
    refused(view.await, ErrorKind::Invalid, cause);
}

#[tokio::test]
async fn no_table_is_made_among_other_files() {
    for place in Place::ALL {
        for file in ["thesis.tex", "a/b/part-00000-old.parquet", "_p=1/f", "_change_data/f"] {
            let folder = Folder::empty(place);
            folder.write(file, "mine");
            assert_no_way_creates(&folder.table(), file).await;
            assert_eq!(folder.files(), [file]);
        }
    }
}

#[tokio::test]
async fn no_table_is_made_above_another() {
    for place in Place::ALL {
        let folder = Folder::empty(place);
        below(&folder, "sales/orders").append(items(&ROW)).await.unwrap();
        assert_no_way_creates(&folder.table(), "another table, `sales/orders`").await;
    }
}

#[tokio::test]
async fn no_table_is_made_where_the_vacuum_of_another_reaches() {
    for place in Place::ALL {
        let folder = Folder::empty(place);
        folder.table().append(items(&ROW)).partition_by(["p"]).await.unwrap();
        for path in ["p=a", "p=new/deep/_er", "inner", "_change_data/t", "_kept/t"] {
            assert_no_way_creates(&below(&folder, path), "inside the table").await;
        }
        refused(below(&folder, "p=a").convert().await, ErrorKind::Invalid, "inside the table");
        below(&folder, "_mine/t").append(items(&ROW)).await.unwrap();
    }
}

#[tokio::test]
async fn hidden_files_and_the_leavings_of_a_killed_write_are_no_obstacle() {
    let leaving = "p=a/part-0b0e6f0c-5c0d-4e57-a1a4-3a1f7f1d2c3b.snappy.parquet";
    for place in Place::ALL {
        let folder = Folder::empty(place);
        for file in [".DS_Store", "_SUCCESS", "a/.keep", ".git/HEAD", "Thumbs.db", leaving] {
            folder.write(file, "x");
        }
        if place == Place::Disk {
            folder.write(&format!("{leaving}#1"), "x");
            std::fs::create_dir_all(folder.path_of("empty/too")).unwrap();
        }
        folder.table().append(items(&ROW)).await.unwrap();
        assert_items(&folder.table(), &ROW).await;
    }
}

#[tokio::test]
async fn a_parent_that_may_not_be_listed_is_no_obstacle() {
    let folder = Folder::empty(Place::Memory);
    folder.spy().on_next(When::Before, Kind::List, "table/_delta_log", async {
        Err(object_store::Error::PermissionDenied { path: "table".into(), source: "403".into() })
    });
    below(&folder, "t").append(items(&ROW)).await.unwrap();
    assert!(folder.spy().all_hooks_ran());
}
