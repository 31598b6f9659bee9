//! Branches and tags that release 0.1.0 stored. testdata/README.md says how they were made.

use super::*;

const MERGED: [(i64, &str, i64); 3] = [(1, "a", 11), (2, "a", 21), (4, "c", 40)];

#[tokio::test]
async fn they_are_read_merged_and_deleted() {
    for place in Place::ALL {
        let folder = Folder::copy_of("../released/branches", place);
        let main = folder.table();
        assert!(main.tags().await.unwrap()[0].shallow && main.branches().await.unwrap()[0].shallow);
        set(&main, 2, "n", "21").await;
        main.optimize().await.unwrap();
        vacuum(&main).await;
        merge(&main, "work").await.unwrap();
        assert_items(&main, &MERGED).await;
        assert_eq!(rows_at(&main, "v1").await.unwrap(), rows(&[items(&START[..2])]));
        assert_sound(&main).await;
        main.delete_branch("work").await.unwrap();
        main.delete_tag("v1").await.unwrap();
    }
}

#[tokio::test]
async fn a_new_tag_or_branch_of_one_outlasts_another_engines_vacuum() {
    let folder = Folder::copy_of("../released/branches", Place::Disk);
    let main = folder.table();
    main.create_tag("v2", at("v1")).await.unwrap();
    main.create_branch("more").from(at("work")).await.unwrap();
    main.overwrite(items(&MERGED)).await.unwrap();
    vacuum_as_another_engine(&folder, "").await;
    assert_eq!(rows_at(&main, "v1").await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(rows_at(&main, "v2").await.unwrap(), rows(&[items(&START[..2])]));
    assert_items(&main.branch("more").unwrap(), &[MERGED[0], START[1], MERGED[2]]).await;
}
