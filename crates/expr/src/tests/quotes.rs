//! A string in double quotes that reads as a name.

use super::{run, show, table};
use crate::{Expr, Scope};

#[test]
fn it_is_refused_if_it_spells_a_column_or_is_tested_against_none() {
    let table = table();
    let scope = Scope::qualified(&[("source", &table.schema())]);
    for sql in [
        r#""S" <> 'x'"#,
        r#"t = "s""#,
        r#"length("st.A")"#,
        r#"length("`st`.a")"#,
        r#"length("Source.st.b")"#,
        r#""st"."a" = 1"#,
        r#""misspelt" != 'open'"#,
        r#""misspelt" NOT IN ('a', 'b')"#,
        r#""misspelt" IS NOT NULL"#,
    ] {
        let error = Expr::from(sql).bind(&scope).expect_err(sql);
        assert!(error.hint().is_some_and(|hint| hint.contains("backticks")), "{sql}: {error}");
    }
}

#[test]
fn otherwise_it_is_a_string() {
    let table = table();
    assert_eq!(run(r#"t = "x""#, &table).unwrap(), "false|true|false|NULL");
    assert_eq!(run(r#"concat("st.c", r"s", 's')"#, &table.slice(0, 1)).unwrap(), "st.css");
    let stored = Expr::from(r#""s""#).bind(&Scope::new(&table.schema()).stored()).unwrap();
    assert_eq!(show(&stored.evaluate(&table).unwrap()), "s|s|s|s");
}
