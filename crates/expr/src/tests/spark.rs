//! Our answers against those that `spark/record.py` got from Spark.

use arrow::array::RecordBatch;
use prodelta_core::{ErrorKind, Result};

use super::{bind, run, show, table};
use crate::types::type_name;

/// Where we differ on purpose, with our answer. `docs/expressions.md` lists them.
const DIFFERENCES: &[(&str, &str)] = &[
    ("iff(b, 1, 2)", "int\t[1|2|1|2]"),
    ("charindex('b', s)", "int\t[2|0|0|NULL]"),
    ("day - NULL", "date\t[NULL]"),
    ("CAST(l AS float)", "float\t[10.0|-9.223372E18|9.007199E15|NULL]"),
    ("CAST(ts AS float)", "float\t[1.7066592E9|-1.0E-6|2.5340227E11|NULL]"),
    ("length(string(X'FF'))", "error"),
    ("timestamp('epoch')", "error"),
    ("timestamp('12:00:00') IS NULL", "error"),
    ("nullif(z, 0) + 1 / z", "error"),
    ("nullif(z, 0) > 1 / z", "error"),
    ("'true' AND b", "error"),
    ("CAST(1.000000000000000000001 AS decimal(38,37)) > sign(z)::bigint", "boolean\t[true]"),
];

/// What Spark answers and we refuse, because our answer could differ.
const REFUSED: &[&str] = &[
    "from_unixtime(l)",
    "try_add(day, i)",
    "regexp_extract('aa', '(a*)+')",
    "regexp_replace('😀a😀', 'a', '_', 2)",
    r#"get_json_object(r'{"a":"\ud83d"}', '$.a')"#,
    "to_json(st, map('pretty', 'true'))",
    "from_json(j, 'a int, _corrupt_record string')",
    "initcap('ᾳa ŉa')",
    "transform(arr, 1)",
    "to_csv(struct(arr))",
    "to_csv(struct(bin))",
    r#"from_csv('a,"b', 'x string, y string')"#,
    "hex(lpad(bin, 3, 'x'))",
    "aggregate(arr, named_struct('a', 0), (p, x) -> named_struct('b', p.a + 1))",
    "xpath_int('<a><b>1</b></a>', 'a/b + 1')",
    "xpath_string('<a><b>1</b></a>', '/')",
    "to_number('-1', 'S9PR')",
    "try_add(INTERVAL 1 DAY, day)",
    "'2024-01-31' + make_interval(1)",
    "parse_url('http://a/?x=1', 'QUERY', t)",
    "regexp_replace('aaa', 'a{2,}?|^*', '_')",
];

/// In the form in which `record.py` writes Spark's.
fn answer(sql: &str, batch: &RecordBatch) -> Result<String> {
    let expr = bind(sql, batch)?;
    let values = expr.evaluate(batch)?;
    assert_eq!(values.data_type(), expr.data_type(), "{sql}");
    let mut rows = Vec::from_iter((0..values.len()).map(|row| show(&values.slice(row, 1))));
    if rows.iter().all(|row| *row == rows[0]) {
        rows.truncate(1);
    }
    let escapes = [('\t', "␉"), ('\n', "␊"), ('\r', "␍"), ('\0', "␀")];
    let shown = escapes.iter().fold(rows.join("|"), |text, (c, sign)| text.replace(*c, sign));
    Ok(format!("{}\t[{shown}]", type_name(expr.data_type())))
}

/// Whether `sql` calls a function that libraries round differently, and the doubles are that close.
fn differs_in_a_last_digit(sql: &str, found: &str, expected: &str) -> bool {
    let is_close = |(ours, theirs): (&str, &str)| match (ours.parse::<f64>(), theirs.parse::<f64>())
    {
        (Ok(ours), Ok(theirs)) if ours.is_normal() => (1.0 - theirs / ours).abs() < 1e-15,
        _ => ours == theirs,
    };
    let [ours, theirs] =
        [found, expected].map(|it| Vec::from_iter(it.split(['[', '|', ',', ' ', ']'])));
    ["ln(", "log", "sinh(", "cosh(", "tanh(", "cbrt(", "hypot("].iter().any(|it| sql.contains(it))
        && ours.len() == theirs.len()
        && ours.into_iter().zip(theirs).all(is_close)
}

pub(super) fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("../../spark/answers.tsv").lines().map(|line| line.split_once('\t').unwrap())
}

#[test]
fn types_values_and_errors_are_those_of_spark() {
    let table = table();
    let mut wrong = Vec::new();
    for (sql, spark) in cases() {
        let difference = DIFFERENCES.iter().find(|(known, _)| *known == sql);
        let expected = difference.map_or(spark, |(_, ours)| ours);
        let expected = if REFUSED.contains(&sql) { "error" } else { expected };
        match answer(sql, &table) {
            Ok(found) if found == expected || differs_in_a_last_digit(sql, &found, expected) => {}
            Err(error) if expected == "error" && error.kind() != ErrorKind::Internal => {}
            found => wrong.push(format!("{sql}\n  expected {expected}\n  found    {found:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_slice_of_a_batch_gives_a_slice_of_the_answer() {
    let table = table();
    for (sql, _) in cases() {
        let Ok(whole) = bind(sql, &table).and_then(|expr| expr.evaluate(&table)) else { continue };
        for (start, len) in [(0, 0), (1, 1), (1, 3), (3, 1)] {
            let part = run(sql, &table.slice(start, len)).unwrap();
            assert_eq!(part, show(&whole.slice(start, len)), "{sql}");
        }
    }
}
