//! A `char(n)` compares without the blanks at its end.

use prodelta::{DataType, Field, Schema, TableOptions};

use crate::lake::{Lake, answer};

fn char_of(name: &str, width: usize) -> Field {
    let declared = format!("char({width})");
    Field::new(name, DataType::String).with_metadata("__CHAR_VARCHAR_TYPE_STRING", declared)
}

async fn codes() -> Lake {
    let lake = Lake::new(0, TableOptions::new());
    let nested = Field::new("st", DataType::Struct(Schema::new([char_of("c", 4)])));
    let (id, text) = (Field::new("id", DataType::Integer), Field::new("s", DataType::String));
    let schema = Schema::new([id, char_of("code", 5), char_of("short", 3), text, nested]);
    lake.table("a").create(schema).await.unwrap();
    let rows = "(1, 'ab   ', 'ab ', 'ab', {c: 'ab  '}), (2, 'abcde', 'abc', 'x', {c: 'x   '})";
    answer(&lake.session("v"), &format!("INSERT INTO a VALUES {rows}")).await.unwrap();
    lake
}

#[tokio::test]
async fn in_queries_and_views_as_in_a_filter() {
    let mut lake = codes().await;
    for (filter, wanted) in [
        ("code = 'ab'", "1"),
        ("code = 'ab        '", "1"),
        ("code <> 'ab'", "2"),
        ("code <= 'ab'", "1"),
        ("code < 'abcdef'", "1 2"),
        ("code IN ('ab', 'x', 'y', 'z')", "1"),
        ("code BETWEEN 'a' AND 'ab'", "1"),
        ("code = short", "1"),
        ("code = s", "1"),
        ("st.c = 'x'", "2"),
        ("CASE short WHEN 'ab' THEN true END", "1"),
        ("code LIKE 'ab'", ""),
        ("code LIKE 'ab %' AND length(code) = 5", "1"),
    ] {
        let found = lake.queried_and_viewed(&format!("SELECT id FROM a WHERE {filter}")).await;
        assert_eq!(found.unwrap().join(" "), wanted, "{filter}");
        let scan = lake.table("a").snapshot().await.unwrap().scan().filter(filter);
        let batches = scan.stream().await.unwrap().into_batches().await.unwrap();
        let rows: usize = batches.iter().map(|batch| batch.num_rows()).sum();
        assert_eq!(rows, wanted.split_whitespace().count(), "{filter}");
    }
}

#[tokio::test]
async fn in_joins_groups_and_what_is_made_of_it() {
    let mut lake = codes().await;
    for sql in [
        "SELECT a.id FROM a JOIN a b ON a.code = b.short",
        "SELECT id FROM a JOIN (SELECT s AS code FROM a) b USING (code)",
        "SELECT id FROM a WHERE short IN (SELECT code FROM a)",
        "SELECT count(*) AS n FROM a GROUP BY code HAVING code = 'ab'",
        "SELECT id FROM (SELECT id, code AS renamed FROM a) WHERE renamed = 'ab'",
    ] {
        assert_eq!(lake.queried_and_viewed(sql).await.unwrap(), ["1"], "{sql}");
    }
    let view = lake.table("v").create_view("SELECT * FROM a");
    view.source("a", &lake.table("a")).await.unwrap();
    lake.table("a").alter().add_column("more", DataType::Long).await.unwrap();
    assert_eq!(lake.table("v").refresh_view().await.unwrap().warnings.len(), 1);
    for sql in [
        "SELECT id FROM v WHERE code = 'ab'",
        "SELECT id FROM changes('a') WHERE code = 'ab'",
        "SELECT after.id FROM diff('a', 0, 1) WHERE after.code = 'ab'",
        "SELECT count(*) FROM (SELECT code FROM a UNION ALL SELECT s FROM a) WHERE code = 'ab'",
    ] {
        assert_eq!(answer(&lake.session("v"), sql).await.unwrap(), ["1"], "{sql}");
    }
    let plan = answer(&lake.session("v"), "EXPLAIN SELECT id FROM a WHERE code = 'ab'").await;
    assert!(plan.unwrap().concat().contains("filter=code = 'ab   '"));
}
