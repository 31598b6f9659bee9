//! Verdicts from statistics against the rows that they describe.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{nullif, take};
use fastrand::Rng;

use super::{bind, column};
use crate::eval::{comparator, nan_rows};
use crate::{Bounds, ColumnPath, ColumnStatistics, Statistics};

const NUMBERS: &str = "-300;-2;0;1;2;100;NULL";
const FLOATS: &str = "'-inf';-2;'-0.0';0;0.1;1;3.4;1e30;'NaN';-double('NaN');NULL";
const TEXTS: &str = "'';'1';'a';'a%';'ab';'abc';'b';'é';NULL";
const TIMES: &str = "'1969-12-31 23:59:59';'2024-01-01';'2024-01-01 00:00:01';'2024-02-01';NULL";

/// Name, type and the values to draw from. `p` and `q` are partition columns.
const COLUMNS: [(&str, &str, &str); 11] = [
    ("p", "int", NUMBERS),
    ("q", "string", TEXTS),
    ("i", "int", NUMBERS),
    ("l", "bigint", "-2;0;1;9007199254740992;9007199254740993;NULL"),
    ("n", "decimal(6,2)", "-2;-0.5;0;0.05;1;1.5;300;NULL"),
    ("f", "float", FLOATS),
    ("d", "double", FLOATS),
    ("s", "string", TEXTS),
    ("b", "boolean", "true;false;NULL"),
    ("day", "date", TIMES),
    ("ts", "timestamp", TIMES),
];

/// Operands that can be compared with each other, and constants for them.
const FAMILIES: [(&str, &str); 3] = [
    (
        "p;i;l;n;f;d;i;f;d;2 / p;i + 1;int(q);int(d);float(d);tinyint(i);int(n);\
         TRY_CAST(f AS tinyint);CAST(n AS decimal(2,1));CAST(d AS decimal(9,0))",
        "-2;0;-0.0D;1;1.5;0.1;3.4;3.4F;100L;9007199254740992D;double('NaN');NULL",
    ),
    ("s;s;q;upper(q);string(i)", TEXTS),
    (
        "day;ts;date(ts);ts::timestamp_ntz",
        "'2024-01-01';DATE '2024-01-01';TIMESTAMP '2024-01-01 00:00:01';NULL",
    ),
];

struct Containers {
    rows: Vec<RecordBatch>,
    columns: Vec<ColumnStatistics>,
}

impl Statistics for Containers {
    fn containers(&self) -> usize {
        self.rows.len()
    }

    fn column(&self, path: &ColumnPath) -> Option<ColumnStatistics> {
        self.columns.get(path.column).cloned()
    }
}

impl Containers {
    /// `blur` says when to forget a fact.
    fn new(rows: Vec<RecordBatch>, mut blur: impl FnMut() -> bool) -> Self {
        let schema = rows[0].schema();
        let columns = schema.fields().iter().enumerate().map(|(index, field)| {
            let arrays: Vec<_> = rows.iter().map(|batch| batch.column(index).clone()).collect();
            match field.name().as_str() {
                "p" | "q" => ColumnStatistics::Constant(join(arrays.iter().map(|a| a.slice(0, 1)))),
                _ => ColumnStatistics::Bounds(bounds(&arrays, &mut blur)),
            }
        });
        Self { columns: columns.collect(), rows }
    }
}

fn join(arrays: impl Iterator<Item = ArrayRef>) -> ArrayRef {
    let arrays: Vec<_> = arrays.collect();
    arrow::compute::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

fn bounds(arrays: &[ArrayRef], blur: &mut impl FnMut() -> bool) -> Bounds {
    let mut extreme = |greatest: bool| {
        let values = join(arrays.iter().map(|array| {
            let (order, nans) = (comparator(array, array).unwrap(), nan_rows(array));
            let rows = (0..array.len()).filter(|row| array.is_valid(*row) && !nans.value(*row));
            let row = rows.reduce(|a, b| if order(a, b).is_gt() == greatest { a } else { b });
            array.slice(row.unwrap_or(0), 1)
        }));
        nullif(&values, &arrays.iter().map(|_| Some(blur())).collect::<BooleanArray>()).unwrap()
    };
    let (min, max) = (extreme(false), extreme(true));
    let mut flags =
        |test: fn(&ArrayRef) -> bool| arrays.iter().map(|a| test(a) || blur()).collect();
    Bounds {
        min,
        max,
        may_have_null: flags(|array| array.null_count() > 0),
        may_have_value: flags(|array| array.null_count() < array.len()),
        may_have_nan: flags(|array| nan_rows(array).has_true()),
    }
}

fn random_rows(random: &mut Rng, pools: &[ArrayRef]) -> RecordBatch {
    let len = random.usize(1..4);
    let columns = COLUMNS.iter().zip(pools).map(|((name, ..), pool)| {
        // Neighbouring values, so that bounds are narrow enough to decide something.
        let spread = if matches!(*name, "p" | "q") { 1 } else { random.u32(1..5) };
        let (start, size) = (random.u32(..100), pool.len() as u32);
        let picks =
            UInt32Array::from_iter_values((0..len).map(|_| (start + random.u32(..spread)) % size));
        (*name, take(pool, &picks, None).unwrap())
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

fn pick<'a>(random: &mut Rng, choices: &'a str) -> &'a str {
    random.choice(choices.split(';').collect::<Vec<_>>()).unwrap()
}

fn random_predicate(random: &mut Rng, depth: usize) -> String {
    if depth > 0 {
        let mut inner = || {
            let depth = random.usize(..depth);
            random_predicate(random, depth)
        };
        let (a, b) = (inner(), inner());
        return match random.u8(..5) {
            0 => format!("NOT ({a})"),
            1 => format!("({a}) {}", pick(random, "IS NULL;IS TRUE;IS NOT FALSE")),
            _ => format!("({a}) {} ({b})", pick(random, "AND;AND;AND;OR;OR;OR;=;<;<=>")),
        };
    }
    let (operands, constants) = FAMILIES[random.usize(..5).saturating_sub(2)];
    let (x, y) = (pick(random, operands), pick(random, operands));
    let (a, b) = (pick(random, constants), pick(random, constants));
    let (operator, not) = (pick(random, "=;<>;<;<=;>;>=;<=>"), pick(random, ";NOT"));
    match random.u8(..10) {
        0 => format!("{x} {operator} {y}"),
        1 => format!("{x} IS {not} NULL"),
        2 => format!("{x} {not} BETWEEN {a} AND {b}"),
        3 => format!("{x} {not} IN ({a}, {b})"),
        4 => format!("s {not} LIKE '{}'", pick(random, r"%;a%;ab%;a\%%;a_;a%c;é%;b")),
        5 => pick(random, "b;b = true;startswith(s, q);startswith(q, s);startswith('ab', s)")
            .to_owned(),
        6 => format!("{a} {operator} {x}"),
        _ => format!("{x} {operator} {a}"),
    }
}

#[test]
fn no_verdict_contradicts_a_row() {
    let pools: Vec<_> =
        COLUMNS.iter().map(|(_, kind, values)| column(kind, values.split(';'))).collect();
    let (mut tested, mut skipped, mut certain) = (0, 0, 0);
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let rows = (0..20).map(|_| random_rows(&mut random, &pools)).collect();
        let containers = Containers::new(rows, || random.u8(..8) == 0);
        for _ in 0..100 {
            let depth = random.usize(..4);
            let sql = random_predicate(&mut random, depth);
            let predicate = bind(&sql, &containers.rows[0]).unwrap();
            let verdict = predicate.prune(&containers).unwrap();
            for (index, rows) in containers.rows.iter().enumerate() {
                let (may, must) = (verdict.may_match.value(index), verdict.must_match.value(index));
                for row in 0..rows.num_rows() {
                    let row = rows.slice(row, 1);
                    let is_true = predicate.matches(&row).is_ok_and(|matches| matches.value(0));
                    assert!(if is_true { may } else { !must }, "seed {seed}: {sql} on {row:?}");
                }
                tested += 1;
                skipped += usize::from(!may);
                certain += usize::from(must);
            }
        }
    }
    assert!(skipped > tested / 5 && certain > tested / 10, "{skipped} and {certain} of {tested}");
}

/// Three containers of two rows.
fn example() -> Containers {
    let columns = [
        ("p", "int", ["0;0", "1;1", "2;2"]),
        ("i", "int", ["1;5", "7;7", "9;NULL"]),
        ("f", "float", ["1;'NaN'", "3.4;3.4", "NULL;NULL"]),
        ("s", "string", ["'a';'ab'", "'ab';'abz'", "'b';'c'"]),
        ("ts", "timestamp", ["'2023';'2024'", "'2024';'2024-01-01 23:00'", "'2025';'2026'"]),
    ];
    let batch = |index: usize| {
        let columns =
            columns.map(|(name, kind, rows)| (name, column(kind, rows[index].split(';'))));
        RecordBatch::try_from_iter(columns).unwrap()
    };
    Containers::new((0..3).map(batch).collect(), || false)
}

/// For each container: `-` if no row matches, `+` if all do, and otherwise `?`.
fn marks(may: &BooleanBuffer, must: &BooleanBuffer) -> String {
    may.iter()
        .zip(must)
        .map(|(may, must)| {
            if must {
                '+'
            } else if may {
                '?'
            } else {
                '-'
            }
        })
        .collect()
}

#[test]
fn verdicts_are_as_sharp_as_the_statistics_allow() {
    let containers = example();
    for (sql, expected) in [
        ("i > 6", "-+?"),
        ("NOT i <> 7", "-+-"),
        ("i < 5.5", "+--"),
        ("i IN (0, 6, 7, 8)", "-+-"),
        ("i NOT IN (7, NULL)", "---"),
        ("i BETWEEN 5 AND 7", "?+-"),
        ("i IS NULL", "--?"),
        ("i <=> 9", "--?"),
        ("i > p", "++?"),
        ("f > 5", "?--"),
        ("f = 5", "---"),
        ("f > 3.4", "?+-"),
        ("s LIKE 'ab%'", "?+-"),
        ("s LIKE 'ab%z'", "??-"),
        ("date(ts) = '2024-01-01'", "?+-"),
        ("p % 2 = 1 OR i = 9", "-+?"),
        ("2 / p = 2", "?+-"),
        ("p <> 0 AND 2 / p = 2", "-+-"),
        ("p = 0 OR i / p > 1", "+??"),
        ("i + 1 > 0 OR p = 0", "???"),
    ] {
        let verdict = bind(sql, &containers.rows[0]).unwrap().prune(&containers).unwrap();
        assert_eq!(marks(&verdict.may_match, &verdict.must_match), expected, "{sql}");
    }
    let key = |n| Arc::new(arrow::array::Int32Array::from(vec![n]));
    let in_range = bind("i", &containers.rows[0]).unwrap().between(key(6), key(8));
    let verdict = in_range.prune(&containers).unwrap();
    assert_eq!(marks(&verdict.may_match, &verdict.must_match), "-+-");
}

#[test]
fn bounds_are_needed_only_where_they_can_decide() {
    let predicate = bind("i < 1.5 AND s IS NULL AND abs(f) > p", &example().rows[0]).unwrap();
    let needs: Vec<_> =
        predicate.statistics_needs().iter().map(|n| (n.path.column, n.bounds)).collect();
    assert_eq!(needs, [(1, true), (3, false), (2, false), (0, true)]);
}
