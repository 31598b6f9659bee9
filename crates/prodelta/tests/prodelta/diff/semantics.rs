//! What a diff's rows, counts and timeline mean.

use futures::TryStreamExt;
use prodelta::{DataType, Field, Identity, Ref, Schema, SchemaChange};

use super::{MAPPED, changes, edited, people, sums};
use crate::support::actions::{metadata, protocol};
use crate::support::{Folder, Place, batch, doubles, ids, longs};

#[tokio::test]
async fn without_a_key_rows_pair_by_the_property_or_row_ids_or_not_at_all() {
    for (property, identity, wanted, key) in [
        (("prodelta.key", "id"), Identity::Key(vec!["id".into()]), [1, 1, 1, 1], " id=2"),
        (("delta.enableRowTracking", "true"), Identity::RowId, [1, 1, 1, 1], " _row_id=1"),
        (MAPPED, Identity::WholeRow, [2, 0, 2, 1], ""),
    ] {
        let (_folder, table) = edited(property).await;
        let report = table.diff(0, 3).report().await.unwrap();
        assert_eq!((sums(&report), report.identity), (wanted, identity));
        let last = changes(table.diff(0, 1)).await.pop().unwrap();
        assert!(last.contains(&format!("\"{key} _changed_columns")), "{last}");
        assert!(last.contains(r#"before={id=2 name="b" n=9}"#), "{last}");
    }
}

#[tokio::test]
async fn a_filters_column_is_compared_but_not_shown() {
    let (_folder, table) = edited(MAPPED).await;
    let diff = table.diff(0, 1).key(["ID"]).columns(["Name"]);
    assert!(!diff.clone().report().await.unwrap().differs());
    let diff = diff.filter("n >= 5");
    assert_eq!(
        changes(diff.clone()).await,
        [
            r#"_change="modified" id=2 _changed_columns=["n"] before={id=2 name="b"} after={id=2 name="b"}"#
        ]
    );
    // Row 2 has left the filter, so it must not be taken from the one row that still passes.
    assert_eq!(sums(&diff.report().await.unwrap()), [0, 1, 0, 1]);
}

#[tokio::test]
async fn a_dropped_column_keeps_its_old_values_beside_a_new_one_of_its_name() {
    let (_folder, table) = edited(MAPPED).await;
    table.alter().drop_column("name").await.unwrap();
    table.alter().add_column("name", DataType::Long).await.unwrap();
    let diff = |to| table.diff(1, to).key(["id"]).filter("id = 3");
    let before = async |diff| changes(diff).await[0].split("before=").nth(1).unwrap().to_owned();
    assert_eq!(before(diff(5)).await, r#"{id=3 n=5 name=null name (dropped)="c"} after=null"#);
    assert_eq!(before(diff(4).columns(["name"])).await, r#"{id=3 name="c"} after=null"#);
    assert_eq!(before(diff(4).columns(["n"])).await, "{id=3 n=5} after=null");
    assert!(!table.diff(3, 4).columns(["n"]).report().await.unwrap().differs());
    assert!(table.diff(3, 4).report().await.unwrap().differs());
}

#[tokio::test]
async fn nested_schema_changes_are_named_by_their_paths() {
    let table = Folder::empty(Place::Memory).table();
    let inner = Schema::new(["a", "b"].map(|name| Field::new(name, DataType::Integer)));
    let schema = Schema::new([Field::new("s", DataType::Struct(inner))]);
    table.create(schema).property(MAPPED.0, MAPPED.1).await.unwrap();
    table.alter().rename_column("s.a", "x").drop_column("s.b").await.unwrap();
    assert_eq!(
        table.diff(0, 1).report().await.unwrap().schema_changes,
        [
            SchemaChange::Renamed { column: "s.x".into(), from: "s.a".into() },
            SchemaChange::Dropped { column: "s.b".into(), data_type: DataType::Integer },
        ]
    );
}

#[tokio::test]
async fn nan_null_and_signed_zeros_equal_themselves() {
    let table = Folder::empty(Place::Memory).table();
    for (zero, n) in [(0.0, 1), (-0.0, 2)] {
        let x = doubles([Some(f64::NAN), None, Some(zero)]);
        table
            .overwrite(batch([("id", longs(0..3)), ("x", x), ("n", longs([n; 3]))]))
            .await
            .unwrap();
    }
    let columns = table.diff(0, 1).key(["id"]).report().await.unwrap().columns;
    assert_eq!(columns.iter().map(|c| (&*c.name, c.rows)).collect::<Vec<_>>(), [("n", 3)]);
}

#[tokio::test]
async fn either_state_may_be_empty() {
    let (_folder, table) = edited(MAPPED).await;
    let (empty, last) = (Ref::empty(), Ref::latest());
    for (from, to, wanted, steps) in [
        (&empty, &last, [3, 0, 0, 0], 4),
        (&last, &empty, [0, 0, 3, 0], 4),
        (&empty, &empty, [0; 4], 0),
        (&last, &last, [0, 0, 0, 3], 0),
    ] {
        let report = table.diff(from.clone(), to.clone()).key(["id"]).report().await.unwrap();
        assert_eq!((sums(&report), report.timeline.unwrap().len()), (wanted, steps));
    }
}

#[tokio::test]
async fn unchanged_rows_are_counted_without_statistics() {
    let folder = Folder::empty(Place::Memory);
    let file = |name, range| folder.data_file(name, &ids(range));
    folder.commit(0, &[protocol(), metadata(&[("id", "long")]), file("a.parquet", 0..5)]);
    folder.commit(1, &[file("b.parquet", 5..7)]);
    assert_eq!(sums(&folder.table().diff(0, 1).report().await.unwrap()), [2, 0, 0, 5]);
}

#[tokio::test]
async fn a_step_that_cannot_be_compared_has_no_counts() {
    let (_folder, table) = edited(MAPPED).await;
    table.append(people(&[(8, "x", 0), (8, "y", 0)])).await.unwrap();
    table.delete("name = 'y'").await.unwrap();
    let report = table.diff(2, 5).key(["id"]).report().await.unwrap();
    assert_eq!(sums(&report), [2, 0, 0, 2]);
    let steps = report.timeline.unwrap();
    let steps =
        steps.iter().map(|s| (s.operation.as_deref().unwrap(), s.counts.map(|c| c.total())));
    assert_eq!(
        steps.collect::<Vec<_>>(),
        [("WRITE", Some(1)), ("WRITE", None), ("DELETE", Some(1))]
    );
}

#[tokio::test]
async fn one_pass_gives_the_rows_and_the_same_report() {
    let (_folder, table) = edited(MAPPED).await;
    let diff = table.diff(0, 3).key(["id"]);
    let mut rows = diff.clone().start().await.unwrap();
    assert!(!rows.differs_so_far());
    rows.try_next().await.unwrap().unwrap();
    assert!(rows.differs_so_far());
    assert_eq!(rows.report().await.unwrap(), diff.report().await.unwrap());
}
