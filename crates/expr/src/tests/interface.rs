//! Builders, scopes, and what the other crates ask of a bound expression.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, Int32Array, Int32Builder, MapBuilder, RecordBatch,
    RecordBatchOptions, StringBuilder, StringViewArray, StructArray,
};
use arrow::datatypes::{DataType as ArrowType, Field, Schema};
use chrono::NaiveDate;
use prodelta_core::ErrorKind;

use super::{bind, column, run, show, table};
use crate::{
    BoundExpr, ColumnPath, Expr, Literal, Scope, cast_text, col, lit, parse_assignment,
    parse_column_path, parse_type, try_cast_text,
};

fn arrow_type(sql: &str) -> ArrowType {
    parse_type(sql).unwrap().to_arrow()
}

#[test]
fn a_built_expression_prints_as_sql_with_the_same_meaning() {
    let table = table();
    let noon = NaiveDate::from_ymd_opt(2024, 2, 29).unwrap().and_hms_opt(12, 0, 0).unwrap();
    let built = [
        (col("z") - (col("z") - lit(-1))) * lit(2_i64) % lit(5_u8) / lit(0.5_f32),
        !(col("b").or(col("i").is_null()).and("z > 1 -- note".into())),
        col("i").is_not_null().eq(col("z").between(lit(1), lit(2) + lit(1))),
        col("st").field("a").is_in([lit(1), lit(None::<i32>), col("z")]),
        col("s").not_eq(lit(r#"it's \ "%" \_"#)).null_safe_eq(col("i").is_in([])),
        col("d").lt(lit(f64::NAN)).and(col("d").gt(lit(f64::NEG_INFINITY))),
        col("d").lt_eq(lit(1e-7)).or(col("n").gt_eq(lit(Literal::decimal(-5, 2).unwrap()))),
        col("ntz").eq(lit(noon)).and(col("ts").lt(lit(noon.and_utc()))),
        col("day").lt(lit(noon.date())).and(col("bin").eq(lit(vec![0, 255]))),
        lit(r"a'\n"),
    ];
    for expr in built {
        let text = expr.to_string();
        let (built, parsed) = (bind(expr, &table).unwrap(), bind(&text, &table).unwrap());
        assert_eq!(format!("{built:?}"), format!("{parsed:?}"), "{text}");
        assert_eq!(&built.evaluate(&table).unwrap(), &parsed.evaluate(&table).unwrap(), "{text}");
    }
}

#[test]
fn built_names_are_never_read_as_sql() {
    let names = ["a.b", "x` OR `y", "null", "current_date"];
    let batch = RecordBatch::try_from_iter(names.map(|name| (name, column("int", ["7"])))).unwrap();
    for name in names {
        assert_eq!(run(col(name), &batch).unwrap(), "7");
        assert_eq!(run(col(name).to_string(), &batch).unwrap(), "7");
    }
}

#[test]
fn errors_say_what_is_wrong() {
    let table = table();
    for (sql, kind, message) in [
        ("i = = 1", ErrorKind::Invalid, "expected an expression, found `=` at character 5"),
        ("nope > 1", ErrorKind::Invalid, "no column `nope`"),
        ("day = 'soon'", ErrorKind::Invalid, "cannot cast 'soon' to date"),
        ("day > 5", ErrorKind::Invalid, "date and int have no common type"),
        ("now()", ErrorKind::Invalid, "current time"),
        ("sentences(s)", ErrorKind::Unsupported, "`sentences`"),
        ("s COLLATE de", ErrorKind::Unsupported, "`collate`"),
        ("i IN (SELECT 1)", ErrorKind::Unsupported, "subqueries"),
        ("day - day", ErrorKind::Unsupported, "interval"),
        ("date_format(ts, 'YYYY')", ErrorKind::Unsupported, "'YYYY'"),
        ("s RLIKE 'a(?=b)'", ErrorKind::Unsupported, "'a(?=b)'"),
        ("split(s, r'(a)\\1')", ErrorKind::Unsupported, "back-reference"),
        ("to_json(st, map('pretty', 'true'))", ErrorKind::Unsupported, "option 'pretty'"),
        ("j:a", ErrorKind::Invalid, "expected a variant, found string"),
        ("transform(arr, 1)", ErrorKind::Invalid, "must be a lambda"),
    ] {
        let error = bind(sql, &table).unwrap_err();
        assert!(error.kind() == kind && error.message().contains(message), "{sql}: {error:?}");
    }
    let scope = Scope::new(&table.schema());
    assert!(Expr::from("i").bind_predicate(&scope).is_err());
    assert_eq!(Expr::from("NULL").bind_predicate(&scope).unwrap().data_type(), &ArrowType::Boolean);
}

#[test]
fn aliases_number_columns_across_tables() {
    let schema = |names: [&str; 2]| {
        Schema::new(names.map(|n| Field::new(n, ArrowType::Int32, true)).to_vec())
    };
    let scope = Scope::qualified(&[("t", &schema(["id", "a"])), ("s", &schema(["id", "b"]))]);
    let on = Expr::from("T.id <=> s.ID + 0L AND b > a").bind_predicate(&scope).unwrap();
    assert_eq!(on.columns(), [0, 1, 2, 3]);
    let (left, right, null_safe) = on.conjuncts()[0].as_equality().unwrap();
    assert_eq!((left.columns(), right.columns(), null_safe), (vec![0], vec![2], true));
    assert_eq!(left.data_type(), right.data_type());
    assert!(on.conjuncts()[1].as_equality().is_none());
    assert_eq!(col("id").bind(&scope).unwrap_err().hint(), Some("Write `t.id` or `s.id`."));
    assert_eq!(col("t").field("b").bind(&scope).unwrap_err().column(), Some("t.b"));
}

#[test]
fn a_reindexed_expression_runs_on_a_projection() {
    let table = table();
    let expr = bind("st.a + z > 1", &table).unwrap();
    let columns = expr.columns();
    assert_eq!(expr.column_paths()[0], ColumnPath { column: columns[1], fields: vec![0] });
    let projected = expr.reindex(|old| columns.binary_search(&old).unwrap());
    assert_eq!(
        projected.matches(&table.project(&columns).unwrap()).unwrap(),
        vec![false, false, true, false].into()
    );
}

#[test]
fn a_lambda_reads_the_columns_that_it_captures_from_a_projection() {
    let table = table();
    let expr = bind("exists(arr, x -> exists(words, w -> length(w) = x + z))", &table).unwrap();
    let (columns, schema) = (expr.columns(), table.schema());
    assert_eq!(
        Vec::from_iter(columns.iter().map(|at| schema.field(*at).name())),
        ["z", "arr", "words"]
    );
    let projected = expr.reindex(|old| columns.binary_search(&old).unwrap());
    let answers = projected.evaluate(&table.project(&columns).unwrap()).unwrap();
    assert_eq!(show(&answers), "true|false|false|NULL");
}

#[test]
fn a_lambda_that_captures_a_long_array_is_called_in_chunks() {
    let batch = RecordBatch::try_from_iter([("a", column("array<int>", ["sequence(1, 1500)"; 2]))]);
    let reversed = "transform(a, x -> element_at(a, -x)) = reverse(a)";
    assert_eq!(run(reversed, &batch.unwrap()).unwrap(), "true|true");
}

#[test]
fn a_malformed_variant_is_an_error() {
    let ArrowType::Struct(fields) = arrow_type("variant") else { panic!() };
    let part = |bytes: &[u8]| Arc::new(BinaryArray::from(vec![bytes])) as ArrayRef;
    let variants = StructArray::new(fields, vec![part(&[1, 0, 0]), part(&[2, 9])], None);
    let batch = RecordBatch::try_from_iter([("v", Arc::new(variants) as ArrayRef)]).unwrap();
    assert_eq!(run("v:a", &batch).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn constants_fill_a_batch_without_columns() {
    let options = RecordBatchOptions::new().with_row_count(Some(2));
    let batch =
        RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &options).unwrap();
    let scope = Scope::new(&batch.schema()).with_now(86_400_000_001);
    let clock = Expr::from("concat(current_date, '/', now())").bind(&scope).unwrap();
    assert_eq!(
        show(&clock.evaluate(&batch).unwrap()),
        ["1970-01-02/1970-01-02 00:00:00.000001"; 2].join("|")
    );
    assert_eq!(BoundExpr::all(vec![]).matches(&batch).unwrap().count_set_bits(), 2);
    assert_eq!(BoundExpr::any(vec![]).matches(&batch).unwrap().count_set_bits(), 0);
}

#[test]
fn a_filter_drops_a_row_at_its_first_null_conjunct() {
    let batch = RecordBatch::try_from_iter([
        ("a", column("int", ["NULL", "1"])),
        ("d", column("int", ["0", "1"])),
    ])
    .unwrap();
    let expr = bind("a > 0 AND 1 / d > 0", &batch).unwrap();
    assert_eq!(expr.matches(&batch).unwrap(), vec![false, true].into());
    assert!(expr.evaluate(&batch).is_err());
}

#[test]
fn the_constant_is_cast_rather_than_the_column() {
    let table = table();
    for sql in ["n < 24", "10 >= y", "i IN (1L, 2.5)", "f = 0.5", "day > TIMESTAMP '2024-01-01'"] {
        assert!(bind(sql, &table).unwrap().args()[0].as_column().is_some(), "{sql}");
    }
}

#[test]
fn assignment_converts_only_what_spark_stores() {
    let table = table();
    let assign =
        |sql: &str, to: &str| bind(sql, &table)?.assign_to(&arrow_type(to))?.evaluate(&table);
    assert_eq!(show(&assign("n", "int").unwrap()), "23|0|24|NULL");
    assert_eq!(show(&assign("'2024-01-31'", "date").unwrap().slice(0, 1)), "2024-01-31");
    assert_eq!(assign("i", "tinyint").unwrap_err().message(), "cannot cast 2147483647 to tinyint");
    assert!(assign("t", "int").unwrap_err().hint().unwrap().contains("CAST"));
    assert!(assign("b", "int").is_err());
    assert!(assign("v:a", "string").unwrap_err().hint().unwrap().contains("CAST"));
    assert!(assign("'{}'", "variant").unwrap_err().hint().unwrap().contains("parse_json"));
    let reordered = assign("st", "struct<B:float,a:bigint>").unwrap();
    assert_eq!(show(reordered.as_struct().column(1)), "1|NULL|3|NULL");
    assert!(assign("st", "struct<x:int,b:double>").is_err());
}

#[test]
fn maps_are_indexed_measured_and_cast() {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    for (key, value, is_valid) in [("a", 1, true), ("b", 2, true), ("a", 999, false)] {
        maps.keys().append_value(key);
        maps.values().append_value(value);
        maps.append(is_valid).unwrap();
    }
    let batch = RecordBatch::try_from_iter([("m", Arc::new(maps.finish()) as ArrayRef)]).unwrap();
    assert_eq!(run("m['a']", &batch).unwrap(), "1|NULL|NULL");
    assert_eq!(run("CAST(m AS map<string,tinyint>).b + size(m)", &batch).unwrap(), "NULL|3|NULL");
    assert!(run("m = m", &batch).is_err());
}

#[test]
fn what_lies_under_a_null_struct_is_null() {
    let hidden: ArrayRef = Arc::new(Int32Array::from(vec![1000, 1]));
    let fields = vec![Field::new("a", ArrowType::Int32, true)];
    let parent = StructArray::new(fields.into(), vec![hidden], Some(vec![false, true].into()));
    let batch = RecordBatch::try_from_iter([("s", Arc::new(parent) as ArrayRef)]).unwrap();
    assert_eq!(run("s.a", &batch).unwrap(), "NULL|1");
    assert_eq!(run("CAST(s AS struct<a:tinyint>).a", &batch).unwrap(), "NULL|1");
}

#[test]
fn types_paths_and_assignments_parse() {
    let nested =
        parse_type("MAP<string, array<struct<`a b`: dec(5,1) NOT NULL, c long>>>").unwrap();
    assert_eq!(nested.to_string(), "map<string,array<struct<a b:decimal(5,1),c:bigint>>>");
    assert!(parse_type("decimal(39,0)").is_err() && parse_type("int int").is_err());
    assert_eq!(parse_column_path("a.`b ``c`._d").unwrap(), ["a", "b `c", "_d"]);
    let (path, value) = parse_assignment("a.`x=y` = b = 1").unwrap();
    assert_eq!((path.join("/"), value.to_string()), ("a/x=y".to_owned(), "b = 1".to_owned()));
    assert!(parse_assignment("a").is_err() && parse_assignment("a == 1").is_err());
}

#[test]
fn text_that_does_not_fit_is_named_or_null() {
    let texts = StringViewArray::from(vec![Some("1E+2"), None, Some("1E+3")]);
    let to = arrow_type("decimal(4,1)");
    assert_eq!(cast_text(&texts, &to).unwrap_err().message(), "cannot cast '1E+3' to decimal(4,1)");
    assert_eq!(show(&try_cast_text(&texts, &to).unwrap()), "100.0|NULL|NULL");
}
