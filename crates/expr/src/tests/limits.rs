//! Hostile input gives an answer or an error, on a small stack.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use prodelta_core::{ErrorKind, Result};

use super::{bind, run, show, table};
use crate::syntax::MAX_DEPTH;
use crate::types::MAX_NESTING;
use crate::{ColumnPath, ColumnStatistics, Expr, Statistics, col, function_names, lit, parse_type};

struct Partitions(ArrayRef);

impl Statistics for Partitions {
    fn containers(&self) -> usize {
        self.0.len()
    }

    fn column(&self, path: &ColumnPath) -> Option<ColumnStatistics> {
        (path.column == 0).then(|| ColumnStatistics::Constant(self.0.clone()))
    }
}

/// Half of what Rust gives a thread, which leaves the other half to the caller.
fn on_small_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(1 << 20);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// Takes a predicate over `p` and `x`, both 0 and 7, through everything that walks a tree.
fn exercise(predicate: impl Into<Expr> + Send) -> Result<String> {
    on_small_stack(|| {
        let values: ArrayRef = Arc::new(Int32Array::from(vec![0, 7]));
        let batch = RecordBatch::try_from_iter([("p", values.clone()), ("x", values.clone())])?;
        let bound = bind(predicate.into().clone(), &batch)?.reindex(|column| column);
        assert!(bound.statistics_needs().len() <= 2);
        let verdict = bound.prune(&Partitions(values))?;
        assert!(!(&bound.matches(&batch)? & &!&verdict.may_match).has_true());
        Ok(show(&bound.evaluate(&batch)?))
    })
}

fn nest(before: &str, core: &str, after: &str, depth: usize) -> String {
    format!("{}{core}{}", before.repeat(depth), after.repeat(depth))
}

const NESTINGS: [(&str, &str, &str); 12] = [
    ("(", "x", ")"),
    ("- - ", "x", ""),
    ("", "x", " + 0.0"),
    ("", "p", " + 0"),
    ("", "x", "::bigint::double"),
    ("abs(", "x", ")"),
    ("array(", "x", ")[0]"),
    ("named_struct('a', ", "x", ").a"),
    ("round(", "x", ", -1)"),
    ("CAST(", "x", " AS int)"),
    ("CASE WHEN x <> 0 THEN 7 / x * ", "x", " END"),
    ("coalesce(NULL, ", "x", ")"),
];

#[test]
fn deep_nesting_is_an_error() {
    for (before, core, after) in NESTINGS {
        let error = exercise(nest(before, core, after, 10_000) + " > 1").unwrap_err();
        assert!(error.message().contains("levels deep"), "{before}{after}: {error}");
    }
    assert!(exercise(nest("NOT ", "x > 1", "", 100_000)).is_err());
    assert!(exercise(nest("", "x", " + 1", 100_000)).is_err());
    assert!(exercise(nest("array(", "x", ")", 100) + " IS NULL").is_err());
    assert!(exercise(format!("NULL::{} IS NULL", nest("array<", "int", ">", 190))).is_err());
    assert!(on_small_stack(|| parse_type(&nest("array<", "int", ">", 10_000))).is_err());
    assert!(exercise((0..100_000).fold(col("x"), |sum, _| sum + lit(1)).gt(lit(1))).is_err());
}

#[test]
fn the_deepest_nesting_that_is_allowed_works() {
    for (before, core, after) in NESTINGS {
        let answers = (1..=MAX_DEPTH).rev().step_by(3);
        let mut answers = answers.map(|depth| exercise(nest(before, core, after, depth) + " > 1"));
        assert!(answers.find_map(Result::ok).unwrap().ends_with("|true"), "{before}{after}");
    }
    let [ints, longs] = ["x", "7L"].map(|core| nest("array(", core, ")", MAX_NESTING));
    assert_eq!(exercise(format!("{ints} = {longs}")).unwrap(), "false|true");
    let alternating = nest("x = 0 OR (x > 1 AND (", "7 / x = 1", "))", MAX_DEPTH / 4 - 1);
    assert_eq!(exercise(alternating).unwrap(), "true|true");
    assert_eq!(exercise(nest("", "x > 1", " = true", MAX_DEPTH - 2)).unwrap(), "false|true");
}

#[test]
fn long_chains_and_lists_work() {
    let terms: Vec<_> = (1..=100_000).map(|n| format!("x = {n}")).collect();
    assert_eq!(exercise(terms.join(" OR ")).unwrap(), "false|true");
    assert!(exercise(terms.join(" OR ") + " OR").is_err());
    assert_eq!(exercise(col("x").is_in((1..=100_000).map(lit))).unwrap(), "false|true");
    let built = (1..=10_000).fold(lit(true), |all, n| all.and(col("x").not_eq(lit(n))));
    assert_eq!(exercise(built).unwrap(), "true|false");
}

#[test]
fn short_text_cannot_demand_huge_work() {
    let doubling = exercise(nest("nullif(", "x", ", 1)", 60) + " > 1").unwrap_err();
    assert!(doubling.message().contains("parts"), "{doubling}");
    let long_text = exercise("repeat('ab', 2000000000) = ''").unwrap_err();
    assert!(long_text.message().contains("GiB"), "{long_text}");
}

#[test]
fn huge_results_are_refused_before_they_are_made() {
    for (sql, cause) in [
        ("space(2000000000 + x)", "GiB"),
        ("lpad('a', 1000000000 + x, '€')", "GiB"),
        ("array_repeat(space(1000000), 100000 + x)", "elements"),
        ("transform(sequence(x, 100000), k -> space(1000000))", "elements"),
        ("sequence(x, 2000000000)", "elements"),
        ("array_repeat(x, 2000000000)", "elements"),
        ("array_insert(array(x), -2000000000, 1)", "elements"),
        ("array_repeat(sequence(x, 100000), 100000)", "elements"),
        ("transform(sequence(x, 100000), k -> sequence(k, 100000))", "elements"),
        ("transform(sequence(x, 100000), k -> sequence(1, 100000))", "elements"),
        ("levenshtein(space(1000000 + x), space(1000000))", "too long"),
        ("format_number(x, 2000000000)", "places"),
        ("format_string('%2000000000d', x)", "not supported"),
    ] {
        let error = exercise(format!("{sql} IS NULL")).unwrap_err();
        assert!(error.message().contains(cause), "{sql}: {error}");
    }
    let doubled = |core: &str| nest("nullif(", core, ", 1)", 12);
    let hidden = doubled(&format!("transform(array(x), k -> {})[0]", doubled("k")));
    assert!(exercise(hidden + " > 1").unwrap_err().message().contains("parts"));
}

#[test]
fn documents_patterns_and_lambdas_have_a_deepest_nesting() {
    for (outer, [before, core, after], deepest) in [
        ("string(parse_json('#'))", ["[", "1", "]"], 127),
        ("get_json_object('#', '$')", [r#"{"a":"#, "1", "}"], 127),
        ("xpath_int('#', '.')", [r#"<a b="/>"><!-- </a> -->"#, "1", "</a>"], 64),
        ("regexp_extract('a', '#')", ["(", "a", ")"], 50),
        ("#", ["transform(array(x), k -> ", "k", ")[0]"], 6),
    ] {
        let test = |depth| outer.replace('#', &nest(before, core, after, depth)) + " IS NULL";
        assert_eq!(exercise(test(deepest)).unwrap(), "false|false", "{outer}");
        for depth in [deepest + 1, 10_000] {
            assert!(exercise(test(depth)).unwrap_err().message().contains("deep"), "{outer}");
        }
    }
}

#[test]
fn mangled_text_never_panics() {
    let table = table();
    let cases = include_str!("../../spark/answers.tsv").lines();
    let cases: Vec<_> = cases.filter_map(|line| line.split('\t').next()).collect();
    let words: Vec<_> = cases.iter().flat_map(|sql| sql.split_inclusive([' ', '(', ','])).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut parts: Vec<_> =
            random.choice(&cases).unwrap().split_inclusive([' ', '(', ',']).collect();
        let at = random.usize(..parts.len());
        parts[at] = random.choice(&words).unwrap();
        let sql = parts.concat();
        if ["pad(", "repeat(", "space("].iter().any(|name| sql.contains(name)) {
            continue;
        }
        let outcome = bind(&sql, &table).and_then(|expr| expr.evaluate(&table));
        assert_ne!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Internal), "{sql}");
    }
    assert!(run("", &table).is_err());
}

#[test]
fn any_function_on_any_arguments_gives_its_type_or_an_error() {
    let table = table();
    let constants = "NULL;0;-1;2;1.5;-2147483648;'';'a';'é';'$.a';'a int';'%s';'9';'UTF-8';X'FF';\
        array();array(NULL);map();struct();array(st, NULL);array(arr, NULL);array(m);array(v);\
        INTERVAL 1 DAY;x -> x;x -> x IS NULL;(x, k) -> k;(x, k) -> x = k;(x, k, e) -> e";
    let schema = table.schema();
    let columns = schema.fields().iter().map(|field| field.name().as_str());
    let (pool, names) = (Vec::from_iter(columns.chain(constants.split(';'))), function_names());
    let mut random = fastrand::Rng::with_seed(1);
    for name in names {
        for _ in 0..100 {
            let args = (0..random.usize(..5)).map(|_| *random.choice(&pool).unwrap());
            let sql = format!("{name}({})", Vec::from_iter(args).join(", "));
            let outcome = bind(&sql, &table).and_then(|expr| {
                let values = expr.evaluate(&table)?;
                assert_eq!((values.data_type(), values.len()), (expr.data_type(), 4), "{sql}");
                Ok(())
            });
            assert_ne!(outcome.err().map(|error| error.kind()), Some(ErrorKind::Internal), "{sql}");
        }
    }
}
