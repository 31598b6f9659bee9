//! Merging changes to columns and properties.

use prodelta::DataType;

use super::*;

async fn schema_conflicts(main: &Table) -> String {
    let report = merge(main, "work").attempt().await.unwrap();
    assert!(!report.outcome.committed);
    Vec::from_iter(report.schema_conflicts.into_iter().map(|conflict| conflict.reason)).join("; ")
}

#[tokio::test]
async fn one_sides_columns_carry_over_to_the_others_rows() {
    for source_alters in [true, false] {
        let (folder, main, work) = forked(&[MAPPING]).await;
        let (altered, edited) = if source_alters { (&work, &main) } else { (&main, &work) };
        let alter = altered.alter().rename_column("n", "m").drop_column("p");
        alter.add_column("p", DataType::Long).set_property("owner", "ops").await.unwrap();
        set(altered, 1, "p", "7").await;
        set(edited, 1, "n", "11").await;
        set(edited, 2, "p", "'dropped'").await;
        edited.append(items(&[(4, "c", 40)])).await.unwrap();
        let warnings = merge(&main, "work").await.unwrap().outcome.warnings;
        assert!(warnings.len() == 1 && warnings[0].contains("values of `p`"), "{warnings:?}");
        let expected =
            ["id=1 m=11 p=7", "id=2 m=20 p=null", "id=3 m=30 p=null", "id=4 m=40 p=null"];
        assert_eq!(rows_of(&folder.table()).await, expected);
        assert_sound(&main).await;
    }
}

#[tokio::test]
async fn a_widened_column_takes_both_sides_values() {
    let (_folder, main) = table_of(items(&START), &[], &[]).await;
    main.alter().add_column("k", DataType::Integer).await.unwrap();
    let work = fork(&main, "work").await;
    let widen = work.alter().set_property("delta.enableTypeWidening", "true");
    widen.widen_column("k", DataType::Long).await.unwrap();
    set(&work, 1, "k", "9000000000").await;
    set(&main, 2, "k", "2").await;
    let report = merge(&main, "work").await.unwrap();
    assert!(report.schema_changes[0].starts_with("change column `k`"), "{report:?}");
    let values = rows_of(&main).await;
    assert!(values[0].ends_with("k=9000000000") && values[1].ends_with("k=2"), "{values:?}");
}

#[tokio::test]
async fn both_sides_may_add_columns_unless_their_ids_collide() {
    for mapping in [&[][..], &[MAPPING]] {
        let (_folder, main, work) = forked(mapping).await;
        main.alter().add_column("ours", DataType::Long).await.unwrap();
        work.alter().add_column("theirs", DataType::Long).await.unwrap();
        set(&work, 1, "theirs", "1").await;
        if mapping.is_empty() {
            merge(&main, "work").await.unwrap();
            assert_eq!(rows_of(&main).await[0], r#"id=1 p="a" n=10 ours=null theirs=1"#);
        } else {
            assert!(schema_conflicts(&main).await.contains("the ID 4, which both sides gave out"));
        }
    }
}

#[tokio::test]
async fn incompatible_changes_are_conflicts() {
    let (_folder, main, work) = forked(&[]).await;
    main.alter().add_column("x", DataType::Long).set_property("owner", "a").await.unwrap();
    work.alter().add_column("x", DataType::String).set_property("owner", "b").await.unwrap();
    let reasons = schema_conflicts(&main).await;
    assert!(reasons.contains("column `x`") && reasons.contains("property `owner`"), "{reasons}");

    let (_folder, main, work) = forked(&[MAPPING]).await;
    main.alter().rename_column("n", "a").drop_column("p").await.unwrap();
    work.alter().rename_column("n", "b").rename_column("p", "q").await.unwrap();
    let reasons = schema_conflicts(&main).await;
    assert!(reasons.contains("is `b` in the source") && reasons.contains("dropped"), "{reasons}");
    refused(merge(&main, "work").await, ErrorKind::MergeConflict, "the definitions conflict");
}

#[tokio::test]
async fn a_feature_carries_over_and_the_branchs_own_does_not() {
    for target_changes in [false, true] {
        let (folder, main, work) = forked(&[]).await;
        work.alter().set_property(VECTORS.0, VECTORS.1).await.unwrap();
        work.delete("id = 1").await.unwrap();
        if target_changes {
            set(&main, 2, "n", "21").await;
        }
        let version = merge(&main, "work").await.unwrap().outcome.version;
        let protocol = logged(&folder, version, "protocol")[0].to_string();
        assert!(
            protocol.contains("deletionVectors") && !protocol.contains("prodelta"),
            "{protocol}"
        );
        assert_eq!(rows_of(&main).await.len(), 2);
    }
}
