//! One text has one meaning in a filter, in a query and in a view.
//!
//! `PRODELTA_SEEDS=100 cargo test random_expressions` tries more. A failure names its seed.

use std::sync::Arc;

use fastrand::Rng;
use prodelta::arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch};
use prodelta::arrow::compute::{concat, concat_batches};
use prodelta::arrow::datatypes::{DataType as ArrowType, Int32Type};
use prodelta::{DataType, ErrorKind, Expr, Result, RowStream, TableOptions};
use prodelta_expr::{BoundExpr, Scope};

use crate::lake::Lake;

/// Of the expressions whose answers were recorded, those that a query refuses.
const ONLY_IN_FILTERS: &str = include_str!("only_in_filters.txt");

/// The functions that keep DataFusion's meaning in a query, and differ from Spark's in some case.
/// `docs/sql.md` lists them.
const OWN_MEANING: &str = "acosh array_append array_compact array_distinct array_intersect \
    array_join array_max array_position array_remove array_repeat array_sort arrays_overlap \
    arrays_zip asinh atan2 chr cosh element_at flatten from_unixtime initcap log log2 map nanvl \
    regexp_replace sinh struct substring_index translate";

/// Whether a query is meant to give Spark's answer to `sql`.
fn is_shared(sql: &str) -> bool {
    let before_brackets = sql.split_inclusive('(').filter_map(|part| part.strip_suffix('('));
    let mut called = before_brackets
        .filter_map(|part| part.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
    let has_shift = ["<<", ">>"].iter().any(|operator| sql.contains(operator));
    !has_shift && !called.any(|name| OWN_MEANING.split(' ').any(|own| own == name))
}

/// The rows on which Spark's answers were recorded, numbered in `id`.
fn recorded_rows() -> RecordBatch {
    let lines = include_str!("../../../expr/spark/rows.tsv").lines();
    let columns = ["id\tint\t0\t1\t2\t3"].into_iter().chain(lines).map(|line| {
        let mut cells = line.split('\t');
        let (name, data_type) = (cells.next().unwrap(), cells.next().unwrap());
        let values = Vec::from_iter(cells.map(|value| {
            let value = Expr::from(format!("CAST({value} AS {data_type})"));
            let one_row =
                RecordBatch::try_from_iter([("x", Arc::new(NullArray::new(1)) as _)]).unwrap();
            value.bind(&Scope::default()).unwrap().evaluate(&one_row).unwrap()
        }));
        (name, concat(&Vec::from_iter(values.iter().map(AsRef::as_ref))).unwrap())
    });
    RecordBatch::try_from_iter(columns).unwrap()
}

/// The type and the values, as Spark prints them.
fn show(values: &ArrayRef) -> String {
    let data_type = DataType::from_arrow(values.data_type()).unwrap();
    let column = RecordBatch::try_from_iter([("x", values.clone())]).unwrap();
    let text = BoundExpr::operand(0, data_type.to_arrow(), None).cast_to(&ArrowType::Utf8View);
    let text = text.and_then(|text| text.evaluate(&column)).unwrap();
    let text = Vec::from_iter(text.as_string_view().iter().map(|text| text.unwrap_or("NULL")));
    format!("{data_type}\t[{}]", text.join("|"))
}

async fn first_column(rows: Result<RowStream>) -> Result<ArrayRef> {
    let rows = rows?;
    Ok(concat_batches(&rows.schema(), &rows.into_batches().await?)?.column(0).clone())
}

struct Engines {
    lake: Lake,
    rows: RecordBatch,
}

impl Engines {
    async fn new(seed: u64) -> Self {
        let (lake, rows) = (Lake::new(seed, TableOptions::new()), recorded_rows());
        lake.table("a").append(rows.clone()).await.unwrap();
        Self { lake, rows }
    }

    fn evaluated(&self, sql: &str) -> Result<ArrayRef> {
        Expr::from(sql).bind(&Scope::new(&self.rows.schema()))?.evaluate(&self.rows)
    }

    async fn query(&self, view: &str, sql: &str) -> Result<ArrayRef> {
        first_column(self.lake.session(view).rows(sql).await).await
    }

    async fn selected(&self, sql: &str) -> Result<ArrayRef> {
        self.query("v", &format!("SELECT {sql} AS x FROM a ORDER BY id")).await
    }

    /// The first column of a view whose second is `id`.
    async fn viewed(&mut self, sql: &str) -> Result<ArrayRef> {
        let name = format!("v{}", self.lake.random.u64(..));
        self.lake.table(&name).create_view(sql).source("a", &self.lake.table("a")).await?;
        self.query(&name, "SELECT x FROM v ORDER BY id").await
    }

    /// Checks the rows that `predicate` keeps in a scan, a query and a view.
    async fn filter(&mut self, predicate: &str, verdicts: &ArrayRef) -> Result<()> {
        let verdicts = (0..).zip(verdicts.as_boolean());
        let wanted = Vec::from_iter(verdicts.filter_map(|(id, kept)| kept?.then_some(id)));
        let scan = self.lake.table("a").snapshot().await?.scan().filter(predicate);
        let sql = format!("SELECT id AS x, id FROM a WHERE {predicate} ORDER BY id");
        let scanned = first_column(scan.stream().await).await?;
        for ids in [scanned, self.query("v", &sql).await?, self.viewed(&sql).await?] {
            assert_eq!(ids.as_primitive::<Int32Type>().values()[..], wanted, "{predicate}");
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_query_gives_sparks_recorded_answers_or_refuses() {
    let engines = Engines::new(0).await;
    let (mut wrong, mut refused) = (Vec::new(), Vec::new());
    let lines = include_str!("../../../expr/spark/answers.tsv").lines();
    for sql in lines.map(|line| line.split('\t').next().unwrap()).filter(|sql| is_shared(sql)) {
        match (engines.evaluated(sql), engines.selected(sql).await) {
            (Ok(wanted), Ok(found)) if show(&wanted) == show(&found) => {}
            (Err(_), Err(error)) if error.kind() != ErrorKind::Internal => {}
            (Ok(_), Err(error)) if error.kind() != ErrorKind::Internal => {
                refused.push(sql);
            }
            // DataFusion has a meaning for some of what a filter refuses by its types.
            (Err(_), Ok(_))
                if Expr::from(sql).bind(&Scope::new(&engines.rows.schema())).is_err() => {}
            (wanted, found) => {
                let [wanted, found] = [wanted, found].map(|values| values.map(|it| show(&it)));
                wrong.push(format!("{sql}\n  wanted {wanted:?}\n  found  {found:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(refused, Vec::from_iter(ONLY_IN_FILTERS.lines()));
}

const NUMBERS: &str = "i;z;l;y;f;d;n;w;st.a;st.b;id;0;1;2;-7;24;127;2147483647;3000000000;0.1;3.4;\
    23.99;-0.05;1e3;1e-1;3.4F;2L;1Y;1.5BD;'12';NULL;double('NaN');-0.0D";
const TEXTS: &str = r"s;t;'';'12';'x';'Ab%c';' 7 ';'it\'s';NULL";
const TIMES: &str = "day;ts;ntz;'2024-01-31';DATE '2021-01-03';TIMESTAMP '2024-01-31 00:00:00';\
    TIMESTAMP_NTZ '2024-02-29 12:00:00';NULL";

/// In a form, `N` stands for a number, `S` for text, `T` for a time and `B` for a boolean.
const NUMBER_FORMS: &str = "(N + N);(N - N);(N * N);(N / N);(N % N);(N div N);N * N + N;(- N);abs(N);\
    round(N, 1);floor(N);coalesce(N, N);nullif(N, N);greatest(N, N);least(N, N);\
    CASE WHEN B THEN N ELSE N END;CASE N WHEN N THEN N END;CAST(N AS int);CAST(N AS double);\
    TRY_CAST(N AS decimal(5, 1));TRY_CAST(S AS bigint);CAST(N AS float);length(S);year(T)";
const TEXT_FORMS: &str =
    "(S || S);concat(S, S);upper(S);substr(S, -2);coalesce(S, S);CAST(T AS string)";
const TIME_FORMS: &str = "coalesce(T, T);CAST(T AS date);CAST(T AS timestamp);(day + z)";
const TEST_FORMS: &str = "(N = N);(N <> N);(N < N);(N >= N);(N <=> N);(N IS DISTINCT FROM N);\
    (N IN (N, N));(N NOT IN (N, N, N, N));(N BETWEEN N AND N);(N NOT BETWEEN N AND N);(N IS NULL);\
    (S = S);(S < S);(S IN (S, S));(S LIKE 'Ab_c%');(S NOT ILIKE '%Ö%');(T = T);(T > T);\
    (T IN (T, T));(B AND B);(B OR B);(B AND B OR B);(NOT B);(B IS NOT TRUE);(B = B)";

fn random(kind: char, depth: u8, rng: &mut Rng) -> String {
    let (leaves, forms) = match kind {
        'N' => (NUMBERS, NUMBER_FORMS),
        'S' => (TEXTS, TEXT_FORMS),
        'T' => (TIMES, TIME_FORMS),
        _ => ("b;(z <> 0);(i > 0);(d < 1)", TEST_FORMS),
    };
    let is_leaf = depth == 0 || (kind != 'B' && rng.bool());
    let chosen =
        rng.choice(Vec::from_iter(if is_leaf { leaves } else { forms }.split(';'))).unwrap();
    let words = chosen.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    let filled = words.map(|word| match word.trim_end_matches([' ', ',', ')']) {
        hole @ ("N" | "S" | "T" | "B") => {
            random(hole.chars().next().unwrap(), depth - 1, rng) + &word[1..]
        }
        _ => word.to_owned(),
    });
    filled.collect()
}

#[tokio::test]
async fn random_expressions_mean_the_same_everywhere() {
    let (mut compared, mut refused) = (0, 0);
    for seed in 0..std::env::var("PRODELTA_SEEDS").map_or(2, |count| count.parse().unwrap()) {
        let mut engines = Engines::new(seed).await;
        for kind in ['B', 'N', 'B'].into_iter().cycle().take(150) {
            let sql = random(kind, 3, &mut engines.lake.random);
            // An optimizer may spare a row an error, so only answers are compared.
            let Ok(wanted) = engines.evaluated(&sql) else { continue };
            let context = format!("seed {seed}: {sql}");
            let found = match engines.selected(&sql).await {
                Err(error) if error.message().contains("Error during planning") => {
                    refused += 1;
                    continue;
                }
                found => found.expect(&context),
            };
            assert_eq!(show(&found), show(&wanted), "{context}");
            let kept =
                engines.viewed(&format!("SELECT {sql} AS x, id FROM a")).await.expect(&context);
            // A view has one zero.
            let [kept, shown] = [&kept, &wanted].map(|it| show(it).replace("-0.0", "0.0"));
            assert_eq!(kept, shown, "{context}");
            if kind == 'B' {
                engines.filter(&sql, &wanted).await.expect(&context);
            }
            compared += 1;
        }
    }
    assert!(compared > 20 * refused.max(1), "{compared} compared, {refused} refused");
}
