//! Views that read views.

use super::*;

/// `top` takes `left` from `right`, which both count the rows of `source`.
struct Diamond {
    folder: Folder,
    source: Table,
    left: Table,
    right: Table,
    top: Table,
}

async fn diamond() -> Diamond {
    let count = "SELECT count(*) AS c FROM t";
    let (folder, left, source) = view_of(count, &[]).await;
    let (right, top, unused) =
        (beside(&folder, "right"), beside(&folder, "top"), beside(&folder, "missing"));
    right.create_view(count).source("t", &source).await.unwrap();
    let create = top.create_view("SELECT r.c AS c, r.c - l.c AS gap FROM l, r");
    create.source("L", &left).source("r", &right).source("unused", &unused).await.unwrap();
    source.append(items(&[(4, "a", 1)])).await.unwrap();
    Diamond { folder, source, left, right, top }
}

async fn freshness(view: &Table) -> Vec<bool> {
    view.view_status().await.unwrap().iter().map(|status| status.is_fresh()).collect()
}

#[tokio::test]
async fn a_refresh_reaches_the_views_below_unless_it_is_alone() {
    let Diamond { left, top, .. } = &diamond().await;
    assert!(!top.refresh_view().alone().await.unwrap().committed);
    left.refresh_view().await.unwrap();
    assert_eq!(freshness(top).await, [true, false, false]);
    let all = top.refresh_view().after(left).each().await.unwrap();
    assert_eq!(Vec::from_iter(all.iter().map(|it| it.outcome.committed)), [false, true, true]);
    assert_eq!(rows_of(top).await, ["c=4 gap=0"]);
    assert_eq!(freshness(top).await, [true; 3]);
}

#[tokio::test]
async fn both_sides_of_a_diamond_see_one_version_whatever_lands_between_them() {
    for (is_overtaken, expected) in [(false, "c=4 gap=0"), (true, "c=5 gap=0")] {
        let Diamond { folder, source, right, top, .. } = diamond().await;
        folder.spy().on_next(
            When::After,
            Kind::Put,
            "table/_delta_log/00000000000000000001.json",
            async move {
                source.append(items(&[(5, "a", 1)])).await.unwrap();
                if is_overtaken {
                    right.refresh_view().await.unwrap();
                }
                Ok(())
            },
        );
        assert_eq!(top.refresh_view().await.unwrap().version, 1);
        assert!(folder.spy().all_hooks_ran());
        assert_eq!(rows_of(&top).await, [expected]);
    }
}

#[tokio::test]
async fn a_replaced_query_keeps_its_sources_and_readers_but_makes_no_cycle() {
    let Diamond { left, top, .. } = &diamond().await;
    left.create_view("SELECT max(n) AS c, 1 AS more FROM T").replace().await.unwrap();
    top.refresh_view().await.unwrap();
    assert_eq!(rows_of(top).await, ["c=4 gap=-26"]);
    let cycle = left.create_view("SELECT c FROM top").source("top", top).replace();
    refused(cycle.await, ErrorKind::Invalid, "would read itself");
    assert_sound(left).await;
}

#[tokio::test]
async fn a_copied_folder_reads_its_own_tables() {
    let folder = Folder::empty(Place::Disk);
    let table = |path: &str| Table::new(folder.path_of(path).to_str().unwrap()).unwrap();
    table("old/t").append(items(&START)).await.unwrap();
    table("old/gold/v")
        .create_view("SELECT count(*) AS c FROM t")
        .source("t", &table("old/t"))
        .await
        .unwrap();
    for file in folder.files() {
        folder.write(&file.replacen("old/", "new/", 1), folder.read(&file));
    }
    table("old/t").delete("true").await.unwrap();
    table("new/t").delete("id = 1").await.unwrap();
    table("new/gold/v").refresh_view().await.unwrap();
    assert_eq!(rows_of(&table("new/gold/v")).await, ["c=2"]);
}
