//! Our answers against those that `spark/record.py` got from Spark.

use arrow::array::RecordBatch;
use prodelta_core::{ErrorKind, Result};

use super::{bind, run, show, table};
use crate::types::type_name;

/// Where we differ on purpose, with our answer. `docs/expressions.md` lists them.
const DIFFERENCES: &[(&str, &str)] = &[
    ("'it''s'", "string\t[it's|it's|it's|it's]"),
    ("CAST(l AS float)", "float\t[10.0|-9.223372E18|9.007199E15|NULL]"),
    ("CAST(ts AS float)", "float\t[1.7066592E9|-1.0E-6|2.5340227E11|NULL]"),
    ("length(string(X'FF'))", "error"),
    ("timestamp('epoch')", "error"),
    ("timestamp('12:00:00') IS NULL", "error"),
    ("nullif(z, 0) + 1 / z", "error"),
    ("nullif(z, 0) > 1 / z", "error"),
    ("'true' AND b", "error"),
    (
        "CAST(1.000000000000000000001 AS decimal(38,37)) > sign(z)::bigint",
        "boolean\t[true|true|true|true]",
    ),
];

fn answer(sql: &str, batch: &RecordBatch) -> Result<String> {
    let expr = bind(sql, batch)?;
    let values = expr.evaluate(batch)?;
    assert_eq!(values.data_type(), expr.data_type(), "{sql}");
    Ok(format!("{}\t[{}]", type_name(expr.data_type()), show(&values)))
}

fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("../../spark/answers.tsv").lines().map(|line| line.split_once('\t').unwrap())
}

#[test]
fn types_values_and_errors_are_those_of_spark() {
    let table = table();
    let mut wrong = Vec::new();
    for (sql, spark) in cases() {
        let difference = DIFFERENCES.iter().find(|(known, _)| *known == sql);
        let expected = difference.map_or(spark, |(_, ours)| ours);
        match answer(sql, &table) {
            Ok(found) if found == expected => {}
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
