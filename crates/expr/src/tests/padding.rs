//! `char(n)`: comparisons without the blanks, and verdicts from statistics with or without them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use arrow::datatypes::{Field, Schema};
use prodelta_core::schema::keys;

use super::{bind, column, run};
use crate::{Bounds, ColumnPath, ColumnStatistics, Statistics};

fn declared(columns: &[(&str, &str, ArrayRef)]) -> RecordBatch {
    let fields = columns.iter().map(|(name, declared, values)| {
        let metadata = [(keys::CHAR_VARCHAR, *declared)];
        Field::new(*name, values.data_type().clone(), true).with_metadata(metadata)
    });
    let values = columns.iter().map(|(.., values)| values.clone()).collect();
    RecordBatch::try_new(Arc::new(Schema::new(Vec::from_iter(fields))), values).unwrap()
}

#[test]
fn the_shorter_side_is_padded() {
    let nested = ["named_struct('n', 1, 'c', array('ab'))", "NULL", "NULL"];
    let batch = declared(&[
        ("c", "char(4)", column("string", ["'ab  '", "'ab'", "'abc'"])),
        ("d", "char(3)", column("string", ["'ab '", "'b'", "'abc'"])),
        ("v", "varchar(4)", column("string", ["'ab'", "'ab '", "NULL"])),
        (
            "st",
            "struct<n:decimal(3,1),c:array<char(3)>>",
            column("struct<n:int,c:array<string>>", nested),
        ),
    ]);
    for (sql, wanted) in [
        ("c = 'ab'", "true|true|false"),
        ("'ab      ' = c", "true|true|false"),
        ("c > 'ab'", "false|false|true"),
        (r"c > 'ab   \t'", "true|true|true"),
        ("c IN ('abc', 'longer')", "false|false|true"),
        ("c = d", "true|false|true"),
        ("c <=> v", "true|true|false"),
        ("v = 'ab'", "true|false|NULL"),
        ("st.c[0] = 'ab '", "true|NULL|NULL"),
        ("c LIKE 'ab'", "false|false|false"),
        ("c || '.'", "ab  .|ab  .|abc ."),
    ] {
        assert_eq!(run(sql, &batch).unwrap(), wanted, "{sql}");
    }
}

/// One container, whose least and greatest values these are.
struct Between(&'static str, &'static str);

impl Statistics for Between {
    fn containers(&self) -> usize {
        1
    }

    fn column(&self, _: &ColumnPath) -> Option<ColumnStatistics> {
        let [min, max] = [self.0, self.1].map(|it| Arc::new(StringViewArray::from(vec![it])) as _);
        let [yes, no] = [true, false].map(|bit| crate::eval::uniform(bit, 1));
        let (may_have_null, may_have_nan) = (no.clone(), no);
        Some(ColumnStatistics::Bounds(Bounds {
            min,
            max,
            may_have_null,
            may_have_value: yes,
            may_have_nan,
        }))
    }
}

#[test]
fn a_verdict_holds_for_values_that_are_stored_with_or_without_blanks() {
    let mut values =
        ["", " ", "a", "a\t", "a\t ", "a ", "a  ", "a!", "ab", "ab\t", "ab ", "abc", "b"];
    values.sort_unstable();
    let all = declared(&[("c", "char(3)", Arc::new(StringViewArray::from(values.to_vec())))]);
    let constants = values.into_iter().chain(["a    ", "ab \t", "abcd"]);
    let forms = ["= '?'", "<> '?'", "< '?'", ">= '?'", "> '?'", "IN ('?', 'x')", "LIKE '?%'"];
    for sql in constants.flat_map(|text| forms.map(|form| format!("c {}", form.replace('?', text))))
    {
        let test = bind(&sql, &all).unwrap();
        for (first, last) in (0..values.len()).flat_map(|last| (0..=last).map(move |at| (at, last)))
        {
            let verdict = test.prune(&Between(values[first], values[last])).unwrap();
            let kept = test.matches(&all.slice(first, last + 1 - first)).unwrap();
            assert!(verdict.may_match.value(0) || !kept.has_true(), "{sql:?} {first} {last}");
            assert!(!verdict.must_match.value(0) || !kept.has_false(), "{sql:?} {first} {last}");
        }
    }
    let test = bind("c = 'b'", &all).unwrap();
    for skipped in [Between("a", "ab"), Between("a  ", "ab "), Between("c", "d")] {
        assert!(!test.prune(&skipped).unwrap().may_match.value(0));
    }
    assert!(test.statistics_needs()[0].bounds);
}
