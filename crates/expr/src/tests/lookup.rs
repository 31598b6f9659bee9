//! What a predicate requires its columns to hold.

use super::*;
use crate::col;

fn rows() -> RecordBatch {
    let columns =
        [("a", column("int", ["1"])), ("b", column("int", ["2"])), ("s", column("string", ["3"]))];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn terms(predicate: &BoundExpr) -> String {
    let Some(lookup) = predicate.lookup() else { return "none".to_owned() };
    let terms = lookup.terms().iter().map(|(path, values)| {
        assert_eq!(values.data_type(), rows().column(path.column).data_type());
        format!("{}:{}", ["a", "b", "s"][path.column], show(values))
    });
    terms.collect::<Vec<_>>().join(" ")
}

#[test]
fn only_equalities_that_every_match_needs_are_looked_up() {
    let cases = [
        ("5 = a", "a:5"),
        ("a <=> 5L", "a:5"),
        ("a IN (7, 5, NULL, 3000000000)", "a:5|7"),
        ("a = 1 OR a BETWEEN 2 AND 2", "a:1|2"),
        ("a = 1 AND b > 2 AND s = 'x'", "a:1 s:x"),
        ("a = 1 OR b = 2", "a:1 b:2"),
        ("a = 1 OR b > 2", "none"),
        ("a BETWEEN 1 AND 2", "none"),
        ("a >= 1 AND b <= 1", "none"),
        ("a <=> NULL", "none"),
        ("a = b", "none"),
        ("NOT a = 1", "none"),
        ("a NOT IN (1, 2)", "none"),
        ("a + 1 = 2", "none"),
        ("s = 3", "none"),
        ("CAST(a AS float) = 16777216", "none"),
    ];
    for (predicate, expected) in cases {
        assert_eq!(terms(&bind(predicate, &rows()).unwrap()), expected, "{predicate}");
    }
}

#[test]
fn terms_combine_as_in_the_predicate() {
    let lookup = bind("a = 1 AND (b = 2 OR s = 'x')", &rows()).unwrap().lookup().unwrap();
    for bits in 0..8 {
        let found @ [a, b, s] = [1, 2, 4].map(|bit| bits & bit > 0);
        assert_eq!(lookup.may_match(&found), a && (b || s));
    }
}

#[test]
fn a_hint_is_looked_up_but_passes_every_row() {
    let widened = bind(col("a"), &rows()).unwrap().cast_to(&ArrowType::Int64).unwrap();
    let hint = widened.hint_in(column("bigint", ["8", "3000000000", "9"]));
    assert_eq!(terms(&hint), "a:8|9");
    assert_eq!(hint.matches(&rows()).unwrap().count_set_bits(), 1);
}
